"""The design matrix, and what it says about each term before any fit."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from featimp_mlflow.core.algebra import gram, row_chunks
from featimp_mlflow.odds.inputs import Inputs

_ALIASED = 1e-10


@dataclass(frozen=True)
class Design:
    """The terms, the intercept first. Each array has one entry for each term."""

    names: tuple[tuple[str, str | None, str | None], ...]
    """Feature, level and reference."""
    matrix: np.ndarray
    """One row for each estimable term: `(value - centre) / sd`."""
    estimable: np.ndarray
    centre: np.ndarray
    sd: np.ndarray
    vif: np.ndarray
    fewest: np.ndarray
    """For each class, the fewest rows that the term's contrast rests on."""
    class_rows: np.ndarray
    """One entry for each class."""

    def contrasts(self) -> np.ndarray:
        """Return the matrix that turns fitted coefficients into those per original unit."""
        sd, centre = self.sd[self.estimable], self.centre[self.estimable]
        contrasts = np.diag(1 / sd)
        contrasts[0] -= centre / sd
        return contrasts


def build_design(inputs: Inputs, weights: np.ndarray, counts: np.ndarray) -> Design:
    """Return the design. `counts` says how many observations each row stands for."""
    n_classes = len(inputs.classes)
    names: list[tuple[str, str | None, str | None]] = [("(intercept)", None, None)]
    matrix = np.empty((inputs.n_terms, len(weights)))
    matrix[0] = 1
    centre = np.zeros(len(matrix))
    by_class = (inputs.codes[:, None] == np.arange(n_classes)) * counts[:, None]
    class_rows = by_class.sum(axis=0)
    fewest = np.zeros((len(matrix), n_classes))
    for column in inputs.columns:
        start = len(names)
        names += [(column.name, *term) for term in column.terms()]
        own = slice(start, len(names))
        matrix[own] = column.expand(weights)
        if not column.levels:
            # A median keeps the digits of the other rows when one is far out, and keeps zeros exact.
            sample = np.sort(matrix[start, :: 1 + len(weights) // 1000])
            centre[start] = sample[len(sample) // 2]
            matrix[start] -= centre[start]
        fewest[own] = (matrix[own] != 0) @ by_class
        if column.levels:
            fewest[own] = np.minimum(fewest[own], class_rows - fewest[own].sum(axis=0))

    products = np.zeros((len(matrix), len(matrix)))
    for rows in row_chunks(len(weights), len(matrix), least=512):
        products += gram(matrix[:, rows], weights[rows])
    total = weights.sum()
    scatter = products - np.outer(products[0], products[0]) / total
    scatter[0, :] = scatter[:, 0] = 0
    scatter[0, 0] = total - 1
    sd = np.sqrt(scatter.diagonal().clip(0) / (total - 1))
    scale = np.where(sd > 0, sd, 1)
    estimable, vif = _inflation(scatter / np.outer(scale, scale) / (total - 1))
    for place, term in enumerate(np.flatnonzero(estimable)):
        np.divide(matrix[term], sd[term], out=matrix[place])
    return Design(tuple(names), matrix[: estimable.sum()], estimable, centre, sd, vif, fewest, class_rows)


def _inflation(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which terms add something to those before them, and their variance inflation factors."""
    factor = np.zeros_like(correlation)
    for term in range(len(factor)):
        rest = correlation[term:, term] - factor[term:, :term] @ factor[term, :term]
        if rest[0] > _ALIASED:
            factor[term:, term] = rest / np.sqrt(rest[0])
    kept = factor.diagonal() > 0
    inverse = solve_triangular(factor[np.ix_(kept, kept)], np.eye(kept.sum()), lower=True)
    vif = np.full(len(factor), np.nan)
    vif[kept] = (inverse**2).sum(axis=0)
    vif[0] = np.nan
    return kept, vif
