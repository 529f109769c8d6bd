"""Which columns are features: the user's choice, less ids, row counters and free text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featimp_mlflow.core.labels import label_text
from featimp_mlflow.core.names import match_names, plain_name
from featimp_mlflow.data.headings import ID, MEASURE, SERIAL, words
from featimp_mlflow.data.limits import check_encoded_size, check_width
from featimp_mlflow.data.spec import DataSpec
from featimp_mlflow.data.strays import stray_cell
from featimp_mlflow.errors import InputError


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


def plan_features(X: pd.DataFrame, spec: DataSpec, train: np.ndarray | slice = slice(None)) -> FeaturePlan:
    """Choose the features from the training rows alone. A stray cell is refused in any row."""
    names = list(X.columns)
    categorical = set(_named(spec, "categorical", names))
    # A glob such as "customer*" does not say that customer_id is meant too.
    vouched = {*map(plain_name, [*(spec.features or ()), *spec.categorical]), *_named(spec, "include", names)}
    chosen = chosen_columns(names, spec)
    check_width(len(chosen))
    columns, notes, levels = [], [], {}
    for name in chosen:
        whole = X[name]
        column, counts = whole.iloc[train], None
        if whole.dtype == "str" or name in categorical:
            counts = whole.value_counts()
        stray = None if counts is None or name in categorical else stray_cell(counts, name)
        distinct = len(counts) if counts is not None and len(column) == len(whole) else None
        if name not in vouched and (reason := _why_not(column, distinct, stray is not None)):
            notes.append(f"Set aside {name!r}: {reason}. List it in data.include to bring it back.")
            continue
        if stray:
            raise InputError(
                f"column {name!r} holds {stray[0]}, but also {stray[1][:60]!r}. Correct or empty such cells, "
                "or list the column in data.categorical or data.exclude."
            )
        columns.append(name)
        if counts is not None:
            levels[name] = len(counts) + whole.hasnans
    if not columns:
        raise InputError(f"no feature is left. {' '.join(notes[:3])}")
    check_encoded_size(len(X), len(columns), levels)
    return FeaturePlan(tuple(columns), tuple(notes), tuple(name for name in columns if name in categorical))


def _named(spec: DataSpec, key: str, names: Sequence[str]) -> list[str]:
    """Return the columns that a setting names. Naming the target or the weights there is harmless."""
    taken = {plain_name(name) for name in (spec.target, spec.weight) if name is not None} - set(names)
    patterns = [pattern for pattern in getattr(spec, key) if plain_name(pattern) not in taken]
    return match_names(patterns, names, f"data.{key}")


def _why_not(column: pd.Series, distinct: int | None, has_stray: bool) -> str | None:
    """Return why a column is no feature, or None if it is one. `distinct` spares counting its values."""
    text = column.dtype == "str"
    if not (text or _whole(column)) or len(values := column.dropna()) < 5:
        return None
    name = words(column.name)
    if not text and not MEASURE.search(name) and len(values) == len(column) and _counts_rows(values):
        return "it counts the rows"
    if not (text or ID.search(name) or SERIAL.search(name)):
        return None
    rows, distinct = len(column), distinct or values.nunique()
    counted = f"{distinct:,} different values in {rows:,} rows"
    if ID.search(name) and (distinct == rows or distinct > min(max(20, rows / 5), 1000)):
        hint = "" if distinct > 0.9 * rows else " (split=group keeps each one's rows together)"
        return f"an id, with {counted}{hint}"
    if SERIAL.search(name) and not MEASURE.search(name) and distinct > max(20, 0.95 * rows):
        return f"an id, with {counted}"
    if not text:
        return None
    varied = distinct > 30 and 2 * distinct > len(values)
    if varied and values[:1000].str.count(r"\s+").mean() >= 4:
        return f"free text, with {counted}"
    # A column that is mostly blank stays: having a value at all may matter.
    if (distinct == rows or (varied and 2 * distinct > rows)) and not has_stray:
        return f"an id or a name, with {counted}"
    return None


def _whole(values: pd.Series) -> bool:
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu"
    numbers = values.to_numpy()
    return all(not (part > np.floor(part)).any() for part in (numbers[:64], numbers))


def _counts_rows(values: pd.Series) -> bool:
    """Return whether whole numbers go up by one with the rows, some of which may be left out."""
    numbers = values.sort_index().to_numpy(np.float64)
    steps = np.diff(numbers)
    # From 18 it may be an age, and from 1950 a year.
    start = 0 <= numbers[0] <= 5 or numbers[0] > 2100 or (numbers[0] in (1000, 1001) and len(numbers) > 20)
    return bool(start and len(numbers) >= 10 and steps.min() > 0 and np.mean(steps == 1) > 0.6)
