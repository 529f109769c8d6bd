"""What a study is about: a table, a target and fixed folds."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

Task: TypeAlias = Literal["binary", "multiclass", "regression"]
Table: TypeAlias = Any
"""A DataFrame, a two-dimensional array or a CSR matrix."""
Columns: TypeAlias = tuple[int, ...]
"""Positions of the table's columns that are taken away together. `()` is the base."""
Response: TypeAlias = Literal["predict", "predict_proba", "decision_function"]
Predictions: TypeAlias = dict[Response, np.ndarray]
"""Held-out predictions; the first axis is the subset and the second the test row.

`predict` holds values, or positions in the sorted classes. `predict_proba` has a third axis with
every class, also for two. `decision_function` has a third axis only for more than two classes.
"""


@dataclass(frozen=True)
class Fold:
    """Row positions to train on and to score."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Problem:
    """A table and target, checked, with the folds that the base and every subset share."""

    X: Table
    y: np.ndarray
    """The target as the user's model expects it: labels, or numbers."""
    task: Task
    features: tuple[str, ...]
    """One distinct name for each column of X."""
    folds: tuple[Fold, ...]
    classes: np.ndarray
    """`np.unique(y)`; empty for regression."""
    codes: np.ndarray
    """Each row's position in `classes`; for regression, `y` as floats."""
    positive: int = 1
    """Position in `classes` of the positive class of a binary target."""
    weights: np.ndarray | None = None
    units: np.ndarray | None = None
    """An integer for each row, shared by rows that are not independent. None when all are."""
    seed: int = 0

    def units_of(self, rows: np.ndarray) -> np.ndarray | None:
        """The units of these rows."""
        return None if self.units is None else self.units[rows]


def take_rows(X: Table, rows: np.ndarray) -> Table:
    """Return the rows at these positions."""
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def take_columns(X: Table, columns: Any) -> Table:
    """Return the columns at these positions."""
    return X.iloc[:, list(columns)] if hasattr(X, "iloc") else X[:, list(columns)]
