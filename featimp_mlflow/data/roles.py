"""Which columns are features: the user's choice, less ids, row counters and free text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featimp_mlflow.core.labels import label_text
from featimp_mlflow.core.names import match_names, plain_name
from featimp_mlflow.data.limits import check_encoded_size, check_limits
from featimp_mlflow.data.numbers import stray_text
from featimp_mlflow.data.spec import DataSpec
from featimp_mlflow.errors import InputError

# These match a name's words, in lower case with spaces between.
_ID = re.compile(
    r"^id\b|\b(id|uu?id|guid|identifier)$"
    r"|^(customer|cust|client|user|patient|account|order|member|employee|record|row|sample|subject)id$"
)
_SERIAL = re.compile(r"\b(no|nr|number|key|code|ssn|phone)$|^(index|idx|row|rownames|unnamed \d+|)$")
_MEASURE = re.compile(r"\b(year|yr|month|week|day|date|hour|time|period|age|dose|jahr)s?\b")


@dataclass(frozen=True)
class FeaturePlan:
    """The columns that a study uses, and why the others are left out."""

    columns: tuple[str, ...]
    notes: tuple[str, ...]
    categorical: tuple[str, ...] = ()

    def apply(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the planned columns, with numbered categories as text."""
        X = X[list(self.columns)]
        for name in self.categorical:
            codes, levels = pd.factorize(X[name])
            labels = pd.array([label_text(level) for level in levels.tolist()], dtype="str")
            X[name] = labels.take(codes, allow_fill=True)
        return X


def chosen_columns(names: Sequence[str], spec: DataSpec) -> list[str]:
    """Return the names that `data.features` and `data.exclude` leave, in column order."""
    names = list(names)
    chosen = names if spec.features is None else _named(spec, "features", names)
    excluded = set(_named(spec, "exclude", names))
    if not (chosen := [name for name in chosen if name not in excluded]):
        raise InputError("data.features and data.exclude leave no feature. Let at least one column through.")
    return chosen


def plan_features(X: pd.DataFrame, y: np.ndarray, spec: DataSpec) -> FeaturePlan:
    """Choose the features from the training rows alone."""
    names = list(X.columns)
    categorical = set(_named(spec, "categorical", names))
    # A glob such as "customer*" does not say that customer_id is meant too.
    vouched = {*map(plain_name, [*(spec.features or ()), *spec.categorical]), *_named(spec, "include", names)}
    chosen = chosen_columns(names, spec)
    check_limits(pd.DataFrame(columns=chosen), 0)
    columns, notes = [], []
    for name in chosen:
        column = X[name]
        if name not in vouched and (reason := _why_not(column)):
            notes.append(f"Set aside {name!r}: {reason}. List it in data.include to bring it back.")
            continue
        if column.dtype == "str" and name not in categorical and (stray := stray_text(column)):
            raise InputError(
                f"column {name!r} holds numbers, but also {stray[:60]!r}. Correct or empty such cells, "
                "or list the column in data.categorical or data.exclude."
            )
        columns.append(name)
    if not columns:
        raise InputError(f"no feature is left. {' '.join(notes[:3])}")
    plan = FeaturePlan(tuple(columns), tuple(notes), tuple(name for name in columns if name in categorical))
    check_encoded_size(plan.apply(X))
    return plan


def _named(spec: DataSpec, key: str, names: Sequence[str]) -> list[str]:
    """Return the columns that a setting names. Naming the target or the weights there is harmless."""
    taken = {plain_name(name) for name in (spec.target, spec.weight) if name is not None} - set(names)
    patterns = [pattern for pattern in getattr(spec, key) if plain_name(pattern) not in taken]
    return match_names(patterns, names, f"data.{key}")


def _why_not(column: pd.Series) -> str | None:
    """Return why a column is no feature, or None if it is one."""
    values = column.dropna()
    text = column.dtype == "str"
    if len(values) < 5 or not (text or _whole(values)):
        return None
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column.name)))).lower()
    rows, distinct = len(column), values.nunique()
    counted = f"{distinct:,} different values in {rows:,} rows"
    if not text and distinct == rows and not _MEASURE.search(words) and _counts_rows(values):
        return "it counts the rows"
    if _ID.search(words) and (distinct == rows or distinct > min(max(20, rows / 5), 1000)):
        hint = "" if distinct > 0.9 * rows else " (split=group keeps each one's rows together)"
        return f"an id, with {counted}{hint}"
    if not text:
        serial = _SERIAL.search(words) and not _MEASURE.search(words) and distinct > max(20, 0.95 * rows)
        return f"an id, with {counted}" if serial else None
    varied = distinct > 30 and 2 * distinct > len(values)
    if varied and values[:1000].str.count(r"\s+").mean() >= 4:
        return f"free text, with {counted}"
    # A column that is mostly blank stays: having a value at all may matter.
    if (distinct == rows or (varied and 2 * distinct > rows)) and not stray_text(values):
        return f"an id or a name, with {counted}"
    return None


def _whole(values: pd.Series) -> bool:
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu"
    numbers = values.to_numpy()
    return all((part == np.floor(part)).all() for part in (numbers[:64], numbers))


def _counts_rows(values: pd.Series) -> bool:
    """Return whether different whole numbers go up by one with the rows, some of which may be left out."""
    numbers = values.sort_index().to_numpy(np.float64)
    steps = np.diff(numbers)
    # From 18 it may be an age, and from 1950 a year.
    start = 0 <= numbers[0] <= 5 or numbers[0] > 2100 or (numbers[0] in (1000, 1001) and len(numbers) > 20)
    return bool(start and len(numbers) >= 10 and steps.min() > 0 and np.mean(steps == 1) > 0.6)
