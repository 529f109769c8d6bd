"""The objective of a logistic regression, with its derivatives, for many fits at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from featimp_mlflow.core.algebra import add_information, gram, row_chunks
from featimp_mlflow.core.problem import Table
from featimp_mlflow.engines.deferred import LEAST_ROWS, Deferred
from featimp_mlflow.engines.tables import passing

_COPIED_CELLS = 2**19
"""A design of up to this many cells is converted once. A larger one is converted on each pass, in chunks,
unless it is deferred: then the converted rows are its only copy.
"""
_CERTAIN = 60
"""Log-odds are cut off here, which keeps products clear of subnormal numbers: those are very slow."""


@dataclass(frozen=True)
class LogLoss:
    """Weighted log loss plus half of `penalty` times each squared coefficient.

    Coefficients have the shape (fit, contrast, term). Two classes have one contrast, the log-odds.
    """

    X: Table
    codes: np.ndarray
    weights: np.ndarray
    classes: int
    terms: np.ndarray
    """The columns of X that are fitted, ascending. The one after X's last is the intercept."""
    penalty: np.ndarray
    precision: type = np.float64
    """That of the passes over the rows."""
    once: bool = False
    """Whether only one pass will be made, which repays no converted copy."""

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Each class's score for each contrast."""
        if self.classes == 2:
            return np.array([[0.0], [1.0]])
        # Beyond two classes the optimal scores sum to zero. An orthonormal basis of such scores
        # keeps the penalty as it is and makes the Hessian invertible.
        return np.linalg.qr(np.ones((self.classes, 1)), mode="complete").Q[:, 1:]

    def keeping(self, places: np.ndarray) -> "LogLoss":
        """Return the objective of the terms at these places."""
        return replace(self, terms=self.terms[places], penalty=self.penalty[places])

    def scores(self, coef: np.ndarray, X: Table) -> np.ndarray:
        """Return (fit, class, row) scores for other rows; for two classes, only the second's log-odds."""
        flat = self._by_class(coef)
        spread = np.zeros((len(flat), X.shape[1] + 1))
        spread[:, self.terms] = flat
        scores = np.ascontiguousarray(spread[:, :-1] @ X.T)
        scores += spread[:, -1:]
        return scores.reshape(len(coef), -1, X.shape[0])

    def moments(self) -> np.ndarray:
        """Return the weighted products of the terms."""
        total = np.zeros((len(self.terms), len(self.terms)))
        for rows, terms in self._chunks(len(self.terms)):
            total += gram(terms, self.weights[rows])
        return total

    def value(self, coef: np.ndarray) -> float:
        """Return the objective of one fit."""
        total, flat = 0.5 * np.sum(self.penalty * coef**2), self._by_class(coef[None])
        for rows, terms in self._chunks(len(flat)):
            scores, codes = flat @ terms, self.codes[rows]
            if self.classes == 2:
                losses = np.maximum(-scores[0], 0) + np.log1p(np.exp(-np.abs(scores[0])))
            else:
                scores -= scores.max(axis=0)
                losses = np.log(np.exp(scores).sum(axis=0)) - scores[codes, np.arange(len(codes))]
            total += self.weights[rows] @ losses
        return float(total)

    def gradients(self, coef: np.ndarray) -> np.ndarray:
        """Return every fit's gradient, from two matrix products."""
        flat: np.ndarray = self._by_class(coef).astype(self.precision)
        total: np.ndarray = np.zeros(flat.shape)
        for rows, terms in self._chunks(len(flat)):
            weights: np.ndarray = self.weights[rows].astype(self.precision)
            scores = np.ascontiguousarray(flat @ terms).reshape(len(coef), -1, len(weights))
            if self.classes == 2:
                residuals = sigmoid_of_minus(scores, -weights)
            else:
                residuals = softmax(scores, weights)
                residuals -= weights * (self.codes[rows] == np.arange(self.classes)[:, None])
            total += residuals.reshape(len(flat), -1) @ terms.T
        total = total.reshape(len(coef), 1 if self.classes == 2 else self.classes, len(self.terms))
        return (total if self.classes == 2 else self.contrasts.T @ total) + self.penalty * coef

    def hessian(self, coef: np.ndarray) -> np.ndarray:
        """Return one fit's Hessian, over its flattened coefficients."""
        total = np.zeros(coef.shape * 2)
        for rows, terms in self._chunks(len(self.terms)):
            scores = np.ascontiguousarray(self.contrasts @ coef @ terms)
            add_information(total, terms, softmax(scores[None])[0], self.weights[rows])
        if self.classes > 2:
            against_first = self.contrasts[1:] - self.contrasts[0]
            total = np.einsum("ak,aibj,bl->kilj", against_first, total, against_first, optimize=True)
        hessian = total.reshape(coef.size, coef.size)
        hessian[np.diag_indices(coef.size)] += np.tile(self.penalty, len(coef))
        return hessian

    def _by_class(self, coef: np.ndarray) -> np.ndarray:
        return coef[:, 0] if self.classes == 2 else np.concatenate(self.contrasts @ coef)

    def _chunks(self, outputs: int) -> Iterator[tuple[slice, Table]]:
        """Yield some rows and their terms, for work that needs `outputs` numbers for each row."""
        width, whole = len(self.terms), self._whole
        # A large design's chunks stay short, as single precision loses digits in a long sum.
        numbers = outputs if whole is not None and not isinstance(self.X, Deferred) else outputs + width
        cells = numbers * np.dtype(self.precision).itemsize // 8
        least = max(LEAST_ROWS if whole is None and isinstance(self.X, Deferred) else 256, width)
        for rows in row_chunks(len(self.codes), cells, 2**14 if sparse.issparse(self.X) else least):
            yield rows, self._terms(rows) if whole is None else whole[:, rows]

    @cached_property
    def _whole(self) -> Table | None:
        small = len(self.codes) * len(self.terms) <= _COPIED_CELLS
        deferred = isinstance(self.X, Deferred) and not self.once
        return self._terms(slice(None)) if small or deferred or sparse.issparse(self.X) else None

    def _terms(self, rows: slice) -> Table:
        """Return (term, row) values.

        Of two classes, the first's rows are negated. A score is then the lead of the row's own class,
        and a small residual keeps its digits.
        """
        X = self.X.part(rows) if isinstance(self.X, Deferred) else self.X[rows]
        codes = self.codes[rows]
        signs: np.ndarray = (2 * codes - 1 if self.classes == 2 else np.ones(len(codes))).astype(
            self.precision
        )
        if sparse.issparse(X):
            with_ones = sparse.hstack([X, np.ones((len(codes), 1))], format="csr", dtype=self.precision)
            return (sparse.csr_array(with_ones)[:, self.terms].T * signs).tocsc()
        columns = self.terms[self.terms < X.shape[1]]
        shape = len(self.terms), len(codes)
        if isinstance(X, Deferred):
            terms: np.ndarray = (np.empty if self.once else passing)(shape, self.precision)
            X.part(places=columns).fill(terms[: len(columns)].T)
        else:
            terms = np.empty_like(X.T, self.precision, shape=shape)
            terms[: len(columns)] = X.T if len(columns) == X.shape[1] else X.T[columns]
        terms[len(columns) :] = 1
        if self.classes == 2:
            terms *= signs
        return terms


def sigmoid_of_minus(scores: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
    """Overwrite scores with `scale / (1 + exp(scores))`; several times faster than SciPy's expit."""
    if scores.max() > _CERTAIN:
        np.minimum(scores, _CERTAIN, out=scores)
    np.exp(scores, out=scores)
    scores += 1
    return np.divide(scale, scores, out=scores)


def softmax(scores: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
    """Overwrite (fit, class, row) scores with their probabilities times `scale`."""
    if max(scores.max(), -scores.min()) > _CERTAIN / 2:
        scores -= scores.max(axis=1, keepdims=True)
        np.maximum(scores, -_CERTAIN, out=scores)
    np.exp(scores, out=scores)
    scores *= scale / scores.sum(axis=1, keepdims=True)
    return scores
