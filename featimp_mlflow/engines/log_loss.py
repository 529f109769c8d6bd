"""The objective of a logistic regression, with its derivatives, for many fits at once."""

from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from featimp_mlflow.core.problem import Table
from featimp_mlflow.engines.chunks import dense, row_chunks


@dataclass
class LogLoss:
    """Weighted log loss plus half of `penalty` times each squared coefficient.

    Coefficients have the shape (fit, contrast, term). Two classes have one contrast, the log-odds.
    The terms are X's columns, then the intercept.
    """

    X: Table
    codes: np.ndarray
    weights: np.ndarray
    penalty: np.ndarray
    classes: int

    def __post_init__(self) -> None:
        # Beyond two classes the optimal scores sum to zero. An orthonormal basis of such scores
        # keeps the penalty as it is and makes the Hessian invertible.
        self.contrasts = np.linalg.qr(np.ones((self.classes, 1)), mode="complete").Q[:, 1:]
        chunks = self._chunks(self.X.shape[1])
        self.moments: np.ndarray = reduce(
            np.add, (_gram(self.X[rows], self.weights[rows]) for rows in chunks)
        )

    def scores(self, coef: np.ndarray, X: Table) -> np.ndarray:
        """Return (fit, class, row) scores; for two classes, only the second's log-odds."""
        if self.classes > 2:
            coef = self.contrasts @ coef
        flat = coef.reshape(-1, coef.shape[2])
        scores = np.ascontiguousarray(flat[:, :-1] @ X.T)
        scores += flat[:, -1:]
        return scores.reshape(*coef.shape[:2], -1)

    def value(self, coef: np.ndarray) -> float:
        """Return the objective of one fit."""
        total = 0.5 * np.sum(self.penalty * coef**2)
        for rows in self._chunks(self.classes):
            scores, codes = self.scores(coef[None], self.X[rows])[0], self.codes[rows]
            if self.classes == 2:
                against = scores[0] * (1 - 2 * codes)
                losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
            else:
                scores -= scores.max(axis=0)
                losses = np.log(np.exp(scores).sum(axis=0)) - scores[codes, np.arange(len(codes))]
            total += self.weights[rows] @ losses
        return float(total)

    def gradients(self, coef: np.ndarray) -> np.ndarray:
        """Return every fit's gradient, from two matrix products."""
        outputs = 1 if self.classes == 2 else self.classes
        total = np.zeros((len(coef) * outputs, coef.shape[2]))
        for rows in self._chunks(len(total)):
            X, codes, weights = self.X[rows], self.codes[rows], self.weights[rows]
            if self.classes == 2:
                residuals = sigmoid_of_minus(self.scores(-coef, X), weights)
                residuals -= weights * codes
            else:
                residuals = softmax(self.scores(coef, X), weights)
                residuals -= weights * (codes == np.arange(outputs)[:, None])
            residuals = residuals.reshape(len(total), -1)
            total[:, :-1] += residuals @ X
            total[:, -1] += residuals.sum(axis=1)
        by_class = total.reshape(len(coef), outputs, -1)
        return (by_class if self.classes == 2 else self.contrasts.T @ by_class) + self.penalty * coef

    def hessian(self, coef: np.ndarray) -> np.ndarray:
        """Return one fit's Hessian, over its flattened coefficients."""
        count, terms = coef.shape
        if not coef.any():
            hessian = np.kron(np.eye(count), self.moments / (4 if self.classes == 2 else self.classes))
        else:
            blocks = np.zeros((count, terms, count, terms))
            for rows in self._chunks(terms):
                X = self.X[rows]
                scores = self.scores(coef[None], X)
                if self.classes == 2:
                    odds = np.exp(-np.abs(scores[0, 0]))
                    blocks[0, :, 0] += _gram(X, self.weights[rows] * odds / (1 + odds) ** 2)
                    continue
                chances = softmax(scores)[0]
                means = self.contrasts.T @ chances
                for a, b in combinations_with_replacement(range(count), 2):
                    covariance = (self.contrasts[:, a] * self.contrasts[:, b]) @ chances - means[a] * means[b]
                    blocks[a, :, b] += _gram(X, self.weights[rows] * covariance)
                    blocks[b, :, a] = blocks[a, :, b]
            hessian = blocks.reshape(coef.size, coef.size)
        hessian[np.diag_indices(coef.size)] += np.tile(self.penalty, count)
        return hessian

    def _chunks(self, width: int) -> list[slice]:
        least = 2**14 if sparse.issparse(self.X) else max(256, self.X.shape[1])
        return list(row_chunks(len(self.codes), width, least))


def sigmoid_of_minus(scores: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
    """Overwrite scores with `scale / (1 + exp(scores))`; several times faster than SciPy's expit."""
    with np.errstate(over="ignore", under="ignore"):
        np.exp(scores, out=scores)
        scores += 1
        return np.divide(scale, scores, out=scores)


def softmax(scores: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
    """Overwrite (fit, class, row) scores with their probabilities times `scale`."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores *= scale / scores.sum(axis=1, keepdims=True)
    return scores


def _gram(X: Table, weights: np.ndarray) -> np.ndarray:
    """Return the weighted Gram matrix of X with a last column of ones."""
    gram = np.empty((X.shape[1] + 1, X.shape[1] + 1))
    if weights.min() >= 0:
        rooted = X * np.sqrt(weights)[:, None]  # A product with itself takes half the time.
        gram[:-1, :-1] = dense(rooted.T @ rooted)
    else:
        gram[:-1, :-1] = dense(X.T @ (X * weights[:, None]))
    gram[-1, :-1] = gram[:-1, -1] = weights @ X
    gram[-1, -1] = weights.sum()
    return gram
