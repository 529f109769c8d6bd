"""Numerical steps that the engines and the odds ratios share. `terms` has the shape (term, table's row)."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from featimp_mlflow.core.problem import Table

_CELLS = 2**16  # Half a megabyte, which stays in a core's own cache between passes.

Secant = tuple[np.ndarray, np.ndarray]
"""A step and the gradient's change along it, scaled so that their product is 1. Zeros teach nothing."""


def row_chunks(rows: int, width: int, least: int = 256) -> list[slice]:
    """Cut `rows` rows into slices, for work that needs `width` numbers for each row."""
    step = max(least, _CELLS // max(width, 1))
    return [slice(start, start + step) for start in range(0, rows, step)]


def gram(terms: Table, weights: np.ndarray) -> np.ndarray:
    """Return the weighted products of the terms. No weight may be negative."""
    rooted = terms * np.sqrt(weights)  # A product with itself takes half the time.
    product = rooted @ rooted.T
    return product.toarray() if sparse.issparse(product) else product


def add_information(total: np.ndarray, terms: Table, chances: np.ndarray, weights: np.ndarray) -> None:
    """Add these rows to a logistic fit's Fisher information, of shape (outcome, term, outcome, term).

    `chances` has each class's probability in each row, and the outcomes are the classes after the first.
    The information is a sum over pairs of classes, so nothing cancels when a class is certain.
    """
    for a, b in combinations(range(len(chances)), 2):
        product = gram(terms, weights * chances[a] * chances[b])
        total[b - 1, :, b - 1] += product
        if a:
            total[a - 1, :, a - 1] += product
            total[a - 1, :, b - 1] -= product
            total[b - 1, :, a - 1] -= product


def secant(step: np.ndarray, change: np.ndarray) -> Secant:
    """Return what a step teaches about a convex function, from the change in its gradient."""
    curvature = np.vecdot(step, change)[..., None]
    scale = np.where(curvature > 0, curvature, np.inf) ** -0.5
    return step * scale, change * scale


def bfgs_product(
    vector: np.ndarray, history: Sequence[Secant], first: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Multiply by the inverse Hessian that `history` makes of `first`, for one fit or a row for each.

    Nocedal and Wright, Numerical Optimization, algorithm 7.4.
    """
    vector, shares = vector.copy(), []
    for step, change in reversed(history):
        shares.append(np.vecdot(step, vector))
        vector -= shares[-1][..., None] * change
    vector = first(vector)
    for step, change in history:
        vector += (shares.pop() - np.vecdot(change, vector))[..., None] * step
    return vector
