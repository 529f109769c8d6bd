"""Column-wise steps run on a big table a few columns at a time, so that their copies of it stay small."""

from collections.abc import Callable
from typing import Any

import numpy as np

from featimp_mlflow.core.problem import Table
from featimp_mlflow.engines.anatomy import branches, kind
from featimp_mlflow.engines.removal import takes_any_width

Matrices = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Training rows, test rows, and the origin of each column."""

CELLS_AT_ONCE = 2_000_000


def in_pieces(steps: list[Any], X: Table, fit: Callable[[list[Any], np.ndarray], Any]) -> Matrices | None:
    """Return the columns that the steps would give, in some order, or None if this does not apply.

    `fit` runs steps on the table's columns at some positions.
    """
    if X.shape[0] * X.shape[1] <= 4 * CELLS_AT_ONCE or not (isinstance(X, np.ndarray) or hasattr(X, "iloc")):
        return None
    train, test, origins = np.empty((0, 0)), np.empty((0, 0)), []
    try:
        for piece in _pieces(steps, X):
            *blocks, origin = fit(*piece)
            for table, block in zip((train, test), blocks, strict=True):
                _append(table, np.asarray(block, dtype=float))
            origins.append(origin)
    except (ValueError, TypeError, LookupError):  # sparse output, or a piece that a step leaves empty
        return None
    return (train.T, test.T, np.concatenate(origins)) if origins else None


def _pieces(steps: list[Any], X: Table) -> list[tuple[list[Any], np.ndarray]]:
    routes: list[tuple[list[Any], np.ndarray]] = [([], np.arange(X.shape[1]))]
    if steps and kind(steps[0]) == "ColumnTransformer" and not steps[0].transformer_weights:
        found = branches(steps[0], X)
        if any(np.isscalar(selector) for _, selector, _ in found):
            return []
        routes = [([inner], columns) for inner, _, columns in found if inner != "drop" and len(columns)]
        steps = steps[1:]
    if not all(takes_any_width(step) for step in steps):
        return []
    pieces = []
    for first, columns in routes:
        width = max(1, CELLS_AT_ONCE // X.shape[0]) if all(map(takes_any_width, first)) else len(columns)
        pieces += [([*first, *steps], columns[j : j + width]) for j in range(0, len(columns), width)]
    return pieces


def _append(transposed: np.ndarray, block: np.ndarray) -> None:
    """Add columns in place. Joining the blocks at the end would hold the table twice."""
    start = len(transposed)
    transposed.resize((start + block.shape[1], len(block)), refcheck=False)
    transposed[start:] = block.T
