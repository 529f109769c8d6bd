"""Check a table, a target and the odds options, and choose the rows, columns and classes to fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featimp_mlflow.core.labels import find_label, label_text, positive_position
from featimp_mlflow.errors import InputError, did_you_mean
from featimp_mlflow.odds.columns import Column, read_column

MAX_COEFFICIENTS = 2000
MAX_CELLS = 200_000_000
# Multiplications in one pass over the rows. With few rows for each coefficient, separation is the
# rule, and it takes ten times the passes.
_MAX_WORK, _MAX_WORK_FEW_ROWS = 4e10, 3e9
_FEW_ROWS = 25


class OddsUnavailable(InputError):
    """The table has no odds ratios that can be fitted. A study goes on without them."""


@dataclass(frozen=True)
class Inputs:
    """What a logistic fit is about."""

    columns: tuple[Column, ...]
    classes: tuple[Any, ...]
    """The reference class first, then the outcomes."""
    codes: np.ndarray
    rows: np.ndarray
    """Positions of the rows in use."""
    notes: tuple[str, ...]

    @property
    def n_terms(self) -> int:
        """The number of terms, with the intercept."""
        return 1 + sum(len(column.terms()) for column in self.columns)


def read_inputs(
    X: pd.DataFrame,
    y: Any,
    *,
    categorical: Iterable[object] | None = None,
    reference: Mapping[Any, object] | None = None,
    positive_class: object = None,
    reference_class: object = None,
    missing: str = "indicator",
    weights: np.ndarray | None = None,
) -> Inputs:
    """Return the usable rows and columns, or raise InputError."""
    check_choice("odds.missing", missing, ("indicator", "drop"))
    if reference is not None and not isinstance(reference, Mapping):
        raise InputError(
            f"odds.reference is {reference!r}, but it must map columns to levels, as in {{plan: basic}}."
        )
    listed = [categorical] if isinstance(categorical, str) else [] if categorical is None else categorical
    as_levels = _known_columns(listed, X, "data.categorical (categorical in Python)")
    references = {str(name): level for name, level in (reference or {}).items()}
    _known_columns(references, X, "odds.reference")
    target = one_per_row(y, len(X), "The target")

    def read(rows: np.ndarray) -> dict[str, Column | str]:
        table = X if len(rows) == len(X) else X.iloc[rows]
        return {
            str(name): read_column(
                str(name), series, categorical=str(name) in as_levels, reference=references.get(str(name))
            )
            for name, series in table.items()
        }

    notes = []
    labelled = ~pd.isna(target)
    if not labelled.all():
        notes.append(f"Rows with no target are left out of the odds ratios: {(~labelled).sum():,}.")
    rows = np.flatnonzero(labelled if weights is None else labelled & (weights > 0))
    _check_target(target[rows])
    found = read(rows)
    if missing == "drop":
        blank = np.zeros(len(rows), dtype=bool)
        for column in found.values():
            blank |= isinstance(column, Column) and column.blanks()
        if len(pd.unique(target[rows[~blank]])) < 2:
            raise InputError(
                f"odds.missing=drop leaves {(~blank).sum():,} of {len(rows):,} rows, with fewer than two "
                "classes. Set odds.missing=indicator, or exclude the columns with the most blanks."
            )
        if blank.any():
            notes.append(f"Rows with a blank are left out of the odds ratios: {blank.sum():,}.")
            rows = rows[~blank]
            found |= {name: new for name, new in read(rows).items() if isinstance(found[name], Column)}

    codes, labels = pd.factorize(target[rows], sort=True)
    order = _class_order(labels.tolist(), np.bincount(codes), positive_class, reference_class)
    columns = tuple(column for column in found.values() if isinstance(column, Column))
    if not columns:
        raise OddsUnavailable("Odds ratios need a column of numbers, dates or categories, and there is none.")
    if left_out := [f"{name} ({why})" for name, why in found.items() if isinstance(why, str)]:
        notes.append(
            f"Left out of the odds ratios, as neither numbers nor categories: {', '.join(left_out)}."
        )
    if dates := [column.name for column in columns if column.in_days]:
        notes.append(f"The unit is one day for {', '.join(dates)}.")
    return Inputs(columns, tuple(labels[order].tolist()), np.argsort(order)[codes], rows, tuple(notes))


def pass_work(rows: int, terms: int, classes: int) -> float:
    """Return about how many multiplications one pass over the rows takes, overheads included."""
    return classes * (classes - 1) / 2 * (rows + 500) * (terms + 20) ** 2


def too_large(inputs: Inputs) -> str | None:
    """Return why a fit is out of reach, in one sentence, or None."""
    rows, terms, classes = len(inputs.rows), inputs.n_terms, len(inputs.classes)
    way_out = "choose fewer columns with data.features"
    if terms > rows:
        return (
            f"Odds ratios need more rows than terms, but {rows:,} rows have {terms - 1:,} terms; {way_out}."
        )
    size = terms * (classes - 1)
    if (
        size > MAX_COEFFICIENTS
        or rows * terms > MAX_CELLS
        or pass_work(rows, terms, classes) > (_MAX_WORK_FEW_ROWS if rows < _FEW_ROWS * size else _MAX_WORK)
    ):
        return (
            f"Odds ratios for {terms - 1:,} terms and {classes:,} classes on {rows:,} rows would take too "
            f"much time or memory; {way_out}."
        )
    return None


def check_choice(key: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise InputError unless the setting has one of its values."""
    if value not in choices:
        raise InputError(
            f"{key} is {value!r}.{did_you_mean(value, choices)} Set it to {' or '.join(choices)}."
        )


def one_per_row(values: Any, n_rows: int, what: str) -> np.ndarray:
    """Return the values as a flat array, or raise InputError when they do not match the rows."""
    array = np.asarray(values)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"{what} has shape {array.shape}, but X has {n_rows:,} rows. Give one value a row.")
    return array.ravel()


def _known_columns(names: Iterable[object], X: pd.DataFrame, key: str) -> set[str]:
    known = dict.fromkeys(map(str, X.columns))
    if len(known) < X.shape[1]:
        repeated = X.columns[X.columns.map(str).duplicated()][0]
        raise InputError(f"Two columns are named {repeated!r}. Give each column its own name.")
    wanted = [str(name) for name in names]
    for name in wanted:
        if name not in known:
            raise InputError(
                f"{key} names {name!r}, which is not a feature.{did_you_mean(name, known)} "
                f"Name one of the {len(known):,} features."
            )
    return set(wanted)


def _check_target(target: np.ndarray) -> None:
    labels = pd.unique(target)
    if len(labels) < 2:
        held = f"only {label_text(labels[0])!r}" if len(labels) else "no value"
        raise InputError(f"The target holds {held}. Odds ratios need rows from two or more classes.")
    if labels.dtype.kind == "f" and len(labels) > 20 and (labels != labels.round()).any():
        raise InputError(
            f"The target is a quantity, with {len(labels):,} different values. Odds ratios need classes: "
            "cut it at a threshold, as in y > 0."
        )


def _class_order(
    labels: list[Any], counts: np.ndarray, positive_class: object, reference_class: object
) -> list[int]:
    if len(labels) > 2 and positive_class is not None:
        raise InputError(
            f"The positive class is {positive_class!r}, but the target has {len(labels)} classes and only "
            "one of two can be positive. Leave it unset; reference_class sets the class to compare with."
        )
    first = 1 - positive_position(labels, positive_class) if len(labels) == 2 else 0
    # Every ratio is against the reference class, so a rare one would make them all noise.
    if len(labels) > 2 and counts[0] < min(30, counts.max() / 10):
        first = int(counts.argmax())
    if reference_class is not None:
        wanted = find_label(reference_class, labels, "reference_class")
        if positive_class is not None and wanted != first:
            raise InputError(
                f"{label_text(labels[wanted])!r} is both the positive class and the reference class. "
                "Set only one of them."
            )
        first = wanted
    return [first, *(position for position in range(len(labels)) if position != first)]
