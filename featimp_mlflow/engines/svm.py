"""Support vector machines on chosen rows, with the kernel built by matrix products."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

# SVC.fit's checks would take as long as a small fit, and hold the interpreter's lock meanwhile.
from sklearn.svm import _libsvm

from featimp_mlflow.core.algebra import row_chunks

_C_SVC, _EPSILON_SVR = 0, 3


class Kernel:
    """The estimator's kernel, as a function of one matrix product."""

    def __init__(self, estimator: Any, X: np.ndarray, gamma: float) -> None:
        self.estimator = estimator
        if estimator.kernel == "rbf":
            self.left, self.right = _distance_factors(X, gamma)
        elif estimator.kernel == "poly":
            ones = np.ones((len(X), 1))
            self.left, self.right = np.hstack([X, ones]), np.hstack([gamma * X, estimator.coef0 * ones])
        else:
            self.left = self.right = X

    def matrix(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the kernel between two sets of rows."""
        return self._of(self.left[rows] @ self.right[columns].T)

    def square(self, rows: np.ndarray) -> np.ndarray:
        """Return the kernel among these rows, working out only one triangle."""
        left, right, matrix = self.left[rows], self.right[rows].T, np.empty((len(rows), len(rows)))
        for chunk in row_chunks(len(rows), len(rows), least=32):
            part = self._of(left[chunk] @ right[:, : chunk.stop])
            matrix[: chunk.stop, chunk] = part.T
            matrix[chunk, : chunk.stop] = part
        if self.estimator.kernel == "rbf":
            # libsvm reads only the diagonal in double precision, and its last digit breaks ties in steps.
            np.fill_diagonal(matrix, 1)
        return matrix

    def _of(self, products: np.ndarray) -> np.ndarray:
        if self.estimator.kernel == "rbf":
            return np.exp(products, out=products)
        if self.estimator.kernel == "linear":
            return products
        # NumPy's power is many times slower than repeated products.
        return math.prod([products] * self.estimator.degree, start=np.ones_like(products))


def closeness(X: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return minus the squared distances between two sets of rows, in single precision."""
    left, right = _distance_factors(X, 1.0)
    return (left[rows] @ right[columns].T).astype(np.float32)


def rbf_without(
    known: np.ndarray, dropped: np.ndarray, gamma: float, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return the RBF kernel less some features, given their values and the `closeness` on all."""
    left, right = _distance_factors(dropped, 1.0)
    left, right = left[rows].astype(known.dtype), right[columns].T.astype(known.dtype)
    matrix = np.empty_like(known)
    for chunk in row_chunks(len(rows), len(columns), least=16):
        part = np.matmul(left[chunk], right, out=matrix[chunk])
        part -= known[chunk]
        part *= -float(gamma)
        np.exp(part, out=part)
    return matrix


@dataclass(frozen=True)
class Machine:
    """A fitted machine. It makes one decision for each pair of classes, or one for a quantity."""

    dual: np.ndarray
    """Each row's weight against each other class."""
    intercept: np.ndarray
    groups: list[tuple[slice, np.ndarray]]
    """For each class, its rows and the pairs that it is in."""
    anchored: np.ndarray
    """Whether each pair has a row on the margin itself. If not, any row may move its intercept."""
    steps: np.ndarray
    """Each pair's iterations."""

    def decisions(self, matrix: np.ndarray) -> np.ndarray:
        """Turn a (fitted row, new row) kernel into (new row, pair) values, positive for the first class."""
        values = np.tile(self.intercept[:, None], matrix.shape[1])
        for rows, pairs in self.groups:
            values[pairs] += self.dual[rows].T.astype(matrix.dtype) @ matrix[rows]
        return values.T

    def decide(self, kernel: Kernel, fitted: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Return the `decisions` for new rows, building the kernel of support vectors only."""
        values = np.tile(self.intercept[:, None], len(new))
        for rows, pairs in self.groups:
            support = self.dual[rows].any(axis=1)
            dual, vectors = self.dual[rows][support].T, fitted[rows][support]
            for chunk in row_chunks(len(new), len(vectors)):
                values[pairs, chunk] += dual @ kernel.matrix(vectors, new[chunk])
        return values.T


def fit(estimator: Any, matrix: np.ndarray, y: np.ndarray, costs: np.ndarray, max_iter: int) -> Machine:
    """Fit a kernel matrix with libsvm. `y` holds sorted class codes, or floats to regress on."""
    regression = y.dtype.kind == "f"
    _libsvm.set_verbosity_wrap(0)
    support, _, _, packed, intercept, *_, steps = _libsvm.fit(
        matrix.astype(float, copy=False),
        y.astype(float),
        svm_type=_EPSILON_SVR if regression else _C_SVC,
        kernel="precomputed",
        sample_weight=costs,
        max_iter=max_iter,
        epsilon=getattr(estimator, "epsilon", 0.0),
        **{name: getattr(estimator, name) for name in ("C", "cache_size", "shrinking", "tol")},
    )
    dual = np.zeros((len(y), len(packed)))
    dual[support] = packed.T
    groups = [(slice(None), np.arange(1))]
    if not regression:
        starts = np.unique(y, return_index=True)[1]
        rows = map(slice, starts, [*starts[1:], None])
        groups = list(zip(rows, map(np.flatnonzero, pair_signs(len(starts))), strict=True))
    share = np.abs(dual) / (estimator.C * costs[:, None])
    on_margin = (share > 1e-6) & (share < 1 - 1e-6)
    anchored = np.zeros(len(intercept), dtype=bool)
    for group, pairs in groups:
        anchored[pairs] |= on_margin[group].any(axis=0)
    return Machine(dual, intercept, groups, anchored, steps)


@cache
def pair_signs(classes: int) -> np.ndarray:
    """For each class and pair: 1 if it is the pair's first class, -1 if the second, else 0."""
    first, second = np.triu_indices(classes, 1)
    return (np.eye(classes)[first] - np.eye(classes)[second]).T


def votes(for_first: np.ndarray, for_second: np.ndarray, classes: int) -> np.ndarray:
    """Count each class's votes, given along the last axis which pairs vote which way."""
    signs = pair_signs(classes).T
    return for_first @ np.maximum(signs, 0) + for_second @ np.maximum(-signs, 0)


def _distance_factors(X: np.ndarray, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """Return L and R such that `L @ R.T` is -gamma times the rows' squared distances."""
    X = X * np.sqrt(2 * gamma)
    half_norms, ones = -0.5 * np.vecdot(X, X)[:, None], np.ones((len(X), 1))
    return np.hstack([X, half_norms, ones]), np.hstack([X, ones, half_norms])
