"""Imputing and scaling a table of plain numbers with no blanks, without copying it.

scikit-learn's steps copy such a table several times over, and take longer than a shortcut engine's fits.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from featimp_mlflow.core.problem import Fold, Table
from featimp_mlflow.engines.anatomy import branches, is_skipped, kind
from featimp_mlflow.engines.deferred import Deferred

_COPIED_CELLS = 2**19
"""The folds of a table of up to this many cells are never deferred."""

_Plan = tuple[np.ndarray, np.ndarray]
"""For each output column: its position in the table, and whether it is standardized."""


@np.errstate(invalid="ignore", over="ignore")
def standardized(
    steps: list[Any], X: Table, fold: Fold, *, defer: bool
) -> tuple[Table, Table, np.ndarray] | None:
    """Return the training rows, test rows and origins that the steps would give, or None if in doubt.

    With `defer`, a large table's rows come as `Deferred`.
    """
    if not (isinstance(X, np.ndarray) or hasattr(X, "iloc")):
        return None
    plan = _chain(steps, (np.arange(X.shape[1]), np.zeros(X.shape[1], dtype=bool)), X)
    if plan is None or not len(plan[0]):
        return None
    columns, scaled = plan
    dtypes = set(X.dtypes.iloc[columns]) if hasattr(X, "iloc") else {X.dtype}
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    train, copy = Deferred.of(X, fold.train, columns), None
    if not defer or train.scattered or X.shape[0] * len(columns) <= _COPIED_CELLS:
        copy = train[:]
    near, rest, variance = _moments(train if copy is None else Deferred.of(copy, *map(np.arange, copy.shape)))
    if not np.isfinite(variance).all():
        return None
    mean = near + rest
    constant = variance <= (len(fold.train) * mean * np.finfo(float).eps) ** 2  # StandardScaler's bound
    scale = np.where(scaled & ~constant, np.sqrt(variance), 1)
    train = replace(train, mean=np.where(scaled, mean, 0), scale=scale)
    test = replace(train, rows=fold.test)
    if copy is not None:
        values = test[:]
        return (train.convert(copy), values, columns) if np.isfinite(values).all() else None
    # Not zero: a mean far from zero is rounded by much of the column's spread.
    train = replace(train, averages=(near - train.mean + rest) / scale)
    return (train, test, columns) if np.isfinite(test.average(None)).all() else None


def _moments(X: Deferred) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each column a value near its mean, the rest of its mean, and its variance.

    Sums about such a value take one pass and lose no digits.
    """
    near = X[:: 1 + X.shape[0] // 64].mean(axis=0)
    sums, squares = np.zeros((2, X.shape[1]))
    for _, places, values in replace(X, mean=near).tiles():
        sums[places] += values.sum(axis=0)
        squares[places] += np.einsum("ij,ij->j", values, values)
    rest = sums / X.shape[0]
    return near, rest, (squares / X.shape[0] - rest**2).clip(0)


def _chain(steps: list[Any], plan: _Plan | None, X: Table | None) -> _Plan | None:
    """`X` is the table if the first step receives it as it is, and otherwise None."""
    for step in steps:
        if plan is not None and not is_skipped(step):
            plan, X = _after(step, plan, X), None
    return plan


def _after(step: Any, plan: _Plan, X: Table | None) -> _Plan | None:
    columns, scaled = plan
    match kind(step):
        case "Pipeline":
            return _chain([inner for _, inner in step.steps], plan, X)
        case "SimpleImputer" if str(step.missing_values) == "nan" and step.strategy in ("mean", "median"):
            return plan
        case "StandardScaler" if step.with_mean and step.with_std:
            return columns, np.ones_like(scaled)
        case "ColumnTransformer" if X is not None and not step.transformer_weights:
            return _branches(step, X)
    return None


def _branches(step: Any, X: Table) -> _Plan | None:
    try:
        found = branches(step, X)
    except LookupError:  # scikit-learn's message will name the missing column
        return None
    plans = []
    for inner, _, columns in found:
        if len(columns) and inner != "drop":
            if (plan := _chain([inner], (columns, np.zeros(len(columns), dtype=bool)), None)) is None:
                return None
            plans.append(plan)
    return (np.concatenate([p[0] for p in plans]), np.concatenate([p[1] for p in plans])) if plans else None
