"""Imputing and scaling a table of plain numbers with no blanks, in one copy of it.

scikit-learn's steps copy such a table several times over, and take longer than a shortcut engine's fits.
"""

from typing import Any

import numpy as np

from featimp_mlflow.core.algebra import row_chunks
from featimp_mlflow.core.problem import Fold, Table
from featimp_mlflow.engines.anatomy import branches, is_skipped, kind
from featimp_mlflow.engines.pieces import Matrices

_Plan = tuple[np.ndarray, np.ndarray]
"""For each output column: its position in the table, and whether it is standardized."""


def standardized(steps: list[Any], X: Table, fold: Fold) -> Matrices | None:
    """Return the training rows, test rows and origins that the steps would give, or None if in doubt."""
    if not (isinstance(X, np.ndarray) or hasattr(X, "iloc")):
        return None
    plan = _chain(steps, (np.arange(X.shape[1]), np.zeros(X.shape[1], dtype=bool)), X)
    if plan is None or not len(plan[0]):
        return None
    columns, scaled = plan
    dtypes = set(X.dtypes.iloc[columns]) if hasattr(X, "iloc") else {X.dtype}
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    train, test = _gathered(X, columns, fold)
    n, eps = len(train), np.finfo(float).eps
    mean = train.mean(axis=0)
    if not np.isfinite(mean.sum() + test.sum()):
        return None
    if scaled.any():
        mean[~scaled] = 0
        train -= mean
        variance = np.einsum("ij,ij->j", train, train) / n
        constant = variance <= (n * mean * eps) ** 2  # StandardScaler's bound on rounding error
        scale = np.where(scaled & ~constant, np.sqrt(variance), 1)
        train /= scale
        test -= mean
        test /= scale
    return train, test, columns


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


def _gathered(X: Table, columns: np.ndarray, fold: Fold) -> list[np.ndarray]:
    sides = (fold.train, fold.test)
    if isinstance(X, np.ndarray) and not X.flags.f_contiguous:
        whole = np.array_equal(columns, np.arange(X.shape[1]))
        tables = [np.empty((len(rows), len(columns))) for rows in sides]
        for table, rows in zip(tables, sides, strict=True):
            for chunk in row_chunks(len(rows), X.shape[1]):
                table[chunk] = X[rows[chunk]] if whole else X[rows[chunk]][:, columns]
        return tables
    tables = [np.empty((len(rows), len(columns)), order="F") for rows in sides]
    for target, j in enumerate(columns):
        values = np.ascontiguousarray(X.iloc[:, j].to_numpy() if hasattr(X, "iloc") else X[:, j], dtype=float)
        for table, rows in zip(tables, sides, strict=True):
            values.take(rows, out=table[:, target], mode="wrap")  # the default mode goes through a buffer
    return tables
