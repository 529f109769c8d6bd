"""Common metrics on a whole matrix of predictions, each with every row's influence on the score.

A score less its expectation is, to first order, the sum of its rows' influences. So the variance of a
difference between two models is the sum of the squared differences of their influences.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

Scored: TypeAlias = tuple[np.ndarray, np.ndarray]
"""A score for each subset, and an influence for each subset and row."""
EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Truth:
    """One fold's test rows."""

    y: np.ndarray
    """Values, or positions in the classes."""
    weights: np.ndarray
    n_classes: int
    positive: int


def _mean(truth: Truth, values: np.ndarray) -> Scored:
    # Not einsum or a matrix product: how those round a long row depends on the other rows of the batch.
    influence = values * truth.weights
    total = truth.weights.sum()
    scores = influence.sum(axis=1) / total
    np.subtract(values, scores[:, None], out=influence)
    influence *= truth.weights / total
    return scores, influence


def _chance_of_truth(truth: Truth, probabilities: np.ndarray) -> np.ndarray:
    cells = np.arange(len(truth.y)) * truth.n_classes + truth.y
    return probabilities.reshape(len(probabilities), -1).take(cells, axis=1)


def brier(truth: Truth, probabilities: np.ndarray) -> Scored:
    if truth.n_classes == 2:
        return _mean(truth, -np.square(probabilities[:, :, 1] - truth.y))
    errors = probabilities - (truth.y[:, None] == np.arange(truth.n_classes))
    return _mean(truth, -np.einsum("snk,snk->sn", errors, errors))


def log_loss(truth: Truth, probabilities: np.ndarray) -> Scored:
    return _mean(truth, np.log(np.clip(_chance_of_truth(truth, probabilities), EPS, 1 - EPS)))


def accuracy(truth: Truth, predicted: np.ndarray) -> Scored:
    return _mean(truth, (predicted == truth.y).astype(np.float64))


def squared_error(truth: Truth, predicted: np.ndarray) -> Scored:
    return _mean(truth, -np.square(predicted - truth.y))


def absolute_error(truth: Truth, predicted: np.ndarray) -> Scored:
    return _mean(truth, -np.abs(predicted - truth.y))


def percentage_error(truth: Truth, predicted: np.ndarray) -> Scored:
    return _mean(truth, -np.abs(predicted - truth.y) / np.maximum(np.abs(truth.y), EPS))


def root_squared_error(truth: Truth, predicted: np.ndarray) -> Scored:
    scores, influence = squared_error(truth, predicted)
    root = np.sqrt(-scores)
    return -root, influence / np.where(root > 0, 2 * root, 1)[:, None]


def r2(truth: Truth, predicted: np.ndarray) -> Scored:
    error, influence = squared_error(truth, predicted)
    spread, spread_influence = squared_error(truth, np.average(truth.y, weights=truth.weights)[None, None])
    ratio = error / spread
    return 1 - ratio, (ratio[:, None] * spread_influence - influence) / spread


def _delong(is_positive: np.ndarray, weights: np.ndarray, values: np.ndarray) -> Scored:
    """The AUC and DeLong's placement values (DeLong, DeLong and Clarke-Pearson, 1988), with weights."""
    # Each row's share of its own class: of the negatives in the real part, of the positives in the other.
    # One gather and one running sum then serve both.
    shares = np.where(is_positive, 1j / weights[is_positive].sum(), 1 / weights[~is_positive].sum()) * weights
    order = np.argsort(values, axis=1)
    running = np.zeros((len(values), values.shape[1] + 1), dtype=complex)
    np.cumsum(shares.take(order), axis=1, out=running[:, 1:])
    # Twice the share that lies below each value, counting half of those tied with it.
    below = running[:, :-1] + running[:, 1:]
    order += np.arange(0, values.size, values.shape[1])[:, None]
    ordered = values.take(order)
    tied = ordered[:, 1:] == ordered[:, :-1]
    for subset in np.flatnonzero(tied.any(axis=1)):
        edges = np.flatnonzero(np.concatenate([[True], ~tied[subset], [True]]))
        below[subset] = np.repeat(running[subset, edges[:-1]] + running[subset, edges[1:]], np.diff(edges))
    placed = np.empty(values.shape, dtype=complex)
    placed.ravel()[order.ravel()] = below.ravel()
    influence = np.where(is_positive, placed.real, 2 - placed.imag)
    scores = (influence * shares.imag).sum(axis=1)
    influence -= scores[:, None]
    influence *= (shares.real + shares.imag) / 2
    return np.where(np.isnan(ordered[:, -1]), np.nan, scores / 2), influence


def auc(truth: Truth, values: np.ndarray) -> Scored:
    return _delong(truth.y == 1, truth.weights, values[:, :, 1].copy() if values.ndim == 3 else values)


def auc_against_rest(truth: Truth, probabilities: np.ndarray, weighted: bool = False) -> Scored:
    sizes = np.bincount(truth.y, truth.weights) if weighted else np.ones(truth.n_classes)
    scores, influence = np.zeros(len(probabilities)), np.zeros(probabilities.shape[:2])
    for label, share in enumerate(sizes / sizes.sum()):
        own = _delong(truth.y == label, truth.weights, np.ascontiguousarray(probabilities[:, :, label]))
        scores += share * own[0]
        influence += share * own[1]
        if weighted:
            # A row also moves its class's share.
            influence += own[0][:, None] * (((truth.y == label) - share) * truth.weights / sizes.sum())
    return scores, influence


Counted: TypeAlias = Callable[[Truth, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""A score from each class's share of hits, of predictions and of true labels (the last axis)."""


def from_counts(formula: Counted, truth: Truth, predicted: np.ndarray) -> Scored:
    """Score a function of the confusion matrix; its gradient comes from a complex step."""
    k, step = truth.n_classes, 1e-30
    shares = truth.weights / truth.weights.sum()
    scores, influence = np.empty(len(predicted)), np.empty(predicted.shape)
    for subset, guess in enumerate(predicted.astype(np.intp)):
        hit = guess == truth.y
        counts = [np.bincount(truth.y, shares * hit, k), np.bincount(guess, shares, k)]
        counts.append(np.bincount(truth.y, shares, k))
        nudged = formula(truth, *np.split(np.concatenate(counts) + 1j * step * np.eye(3 * k), 3, axis=1))
        by_hit, by_guess, by_label = np.split(nudged.imag / step, 3)
        slopes = by_hit[truth.y] * hit + by_guess[guess] + by_label[truth.y]
        scores[subset], influence[subset] = nudged[0].real, shares * (slopes - slopes @ shares)
    return scores, influence


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.where(bottom.real > 0, top / np.where(bottom.real > 0, bottom, 1), 0)


_PER_CLASS = {
    "precision": lambda hits, guesses, labels: _ratio(hits, guesses),
    "recall": lambda hits, guesses, labels: _ratio(hits, labels),
    "f1": lambda hits, guesses, labels: _ratio(2 * hits, guesses + labels),
    "jaccard": lambda hits, guesses, labels: _ratio(hits, guesses + labels - hits),
}


def _averaged(
    name: str, average: str, truth: Truth, hits: np.ndarray, guesses: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    if average == "micro":
        return _PER_CLASS[name](hits.sum(-1), guesses.sum(-1), labels.sum(-1))
    per_class = _PER_CLASS[name](hits, guesses, labels)
    if average == "binary":
        return per_class[:, truth.positive]
    sizes = {"weighted": labels, "macro": (guesses + labels).real > 0, "present": labels.real > 0}[average]
    return (per_class * sizes).sum(-1) / sizes.sum(-1)


def _matthews(truth: Truth, hits: np.ndarray, guesses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    total = labels.sum(-1)
    spread = (total**2 - (guesses**2).sum(-1)) * (total**2 - (labels**2).sum(-1))
    varied = min(np.count_nonzero(guesses[0].real), np.count_nonzero(labels[0].real)) > 1
    return _ratio(hits.sum(-1) * total - (guesses * labels).sum(-1), np.sqrt(spread) * varied)


COUNTED: dict[str, Counted] = {
    "balanced_accuracy": partial(_averaged, "recall", "present"),
    "matthews_corrcoef": _matthews,
    **{name: partial(_averaged, name, "binary") for name in _PER_CLASS},
    **{
        f"{name}_{average}": partial(_averaged, name, average)
        for name in _PER_CLASS
        for average in ("macro", "micro", "weighted")
    },
}
