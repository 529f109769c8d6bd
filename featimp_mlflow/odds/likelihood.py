"""The multinomial logistic likelihood, with or without Firth's penalty. Two classes are its simplest case."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import lapack

from featimp_mlflow.core.algebra import add_information, row_chunks


@dataclass(frozen=True)
class Point:
    """The log-likelihood and its derivatives at `beta`, which runs through the terms of each outcome."""

    beta: np.ndarray
    value: float
    gradient: np.ndarray
    covariance: np.ndarray
    """The inverse of Fisher's information."""
    residuals: np.ndarray
    """For each outcome and row, the derivative with respect to the log odds."""
    probability: np.ndarray
    totals: np.ndarray
    """Each row's weight, with the observations that the penalty adds to it."""


class Likelihood:
    """The weighted log-likelihood of classes `codes`, with class 0 as the reference.

    Firth's penalty is half the log determinant of the information (Firth, Biometrika, 1993).
    """

    def __init__(self, matrix: np.ndarray, codes: np.ndarray, weights: np.ndarray, *, firth: bool) -> None:
        self.matrix, self.weights, self.firth = matrix, weights, firth
        self.n_classes = int(codes.max()) + 1
        self.size = len(matrix) * (self.n_classes - 1)
        self._observed = (codes == np.arange(self.n_classes)[:, None]) * weights
        self._own = codes * len(codes) + np.arange(len(codes))
        self._chunks = row_chunks(len(codes), len(matrix), least=512)
        self._block = [slice((k - 1) * len(matrix), k * len(matrix)) for k in range(self.n_classes)]

    def start(self) -> np.ndarray:
        """Return the coefficients that predict each class's share."""
        shares = np.log(self._observed.sum(axis=1))
        beta = np.zeros((self.n_classes - 1, len(self.matrix)))
        beta[:, 0] = shares[1:] - shares[0]
        return beta.ravel()

    def log_odds(self, beta: np.ndarray) -> np.ndarray:
        """Return each class's log odds against the reference, for each row."""
        log_odds = np.zeros(self._observed.shape)
        np.matmul(beta.reshape(self.n_classes - 1, -1), self.matrix, out=log_odds[1:])
        return log_odds

    def margins(self, beta: np.ndarray) -> np.ndarray:
        """Return by how much each row's own class leads each class."""
        log_odds = self.log_odds(beta)
        return log_odds.take(self._own) - log_odds

    def at(self, beta: np.ndarray) -> Point | None:
        """Return the point at `beta`, or None where the information is singular."""
        log_odds = self.log_odds(beta)
        log_odds -= log_odds.max(axis=0)
        # The floor keeps products clear of subnormal numbers, which are very slow.
        probability = np.exp(np.maximum(log_odds, -150))
        total = probability.sum(axis=0)
        probability /= total
        value = self.weights @ (log_odds.take(self._own) - np.log(total))
        inverted = _invert(self._information(probability, self.weights))
        if inverted is None:
            return None
        covariance, half_log_determinant = inverted
        counts, totals = self._observed, self.weights
        if self.firth:
            value += half_log_determinant
            counts = counts + self._leverage(probability, covariance) / 2
            totals = counts.sum(axis=0)
        residuals = counts[1:] - probability[1:] * totals
        gradient = (residuals @ self.matrix.T).ravel()
        return Point(beta, float(value), gradient, covariance, residuals, probability, totals)

    def inverse_curvature(self, point: Point) -> np.ndarray:
        """Return the inverse information with the penalty's observations counted in.

        Steps by the plain information overshoot several times over on rows of high leverage.
        """
        inverted = _invert(self._information(point.probability, point.totals)) if self.firth else None
        return point.covariance if inverted is None else inverted[0]

    def _information(self, probability: np.ndarray, weights: np.ndarray) -> np.ndarray:
        information = np.zeros((self.n_classes - 1, len(self.matrix)) * 2)
        for rows in self._chunks:
            add_information(information, self.matrix[:, rows], probability[:, rows], weights[rows])
        return information.reshape(self.size, self.size)

    def _leverage(self, probability: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Return each row's leverage on each class. The penalty acts as half that many more observations."""
        leverage = np.zeros(probability.shape)
        for a, b in combinations(range(self.n_classes), 2):
            first, second = self._block[a], self._block[b]
            spread = covariance[second, second]
            if a:
                spread = spread + covariance[first, first] - 2 * covariance[first, second]
            for rows in self._chunks:
                terms = self.matrix[:, rows]
                part = (
                    np.einsum("ij,ij->j", spread @ terms, terms) * probability[a, rows] * probability[b, rows]
                )
                leverage[a, rows] += part
                leverage[b, rows] += part
        return leverage * self.weights


def _invert(matrix: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Return a symmetric matrix's inverse and half its log determinant, or None when it is singular."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        return None
    half_log_determinant = np.log(factor.diagonal()).sum()
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return inverse.T @ inverse, half_log_determinant
