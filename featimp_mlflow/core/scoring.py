"""From one fold's held-out predictions to scores, and to the variances of their differences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from featimp_mlflow.core.influence import Truth
from featimp_mlflow.core.intervals import JACKKNIFE_BLOCKS
from featimp_mlflow.core.metrics import KEY, Metric
from featimp_mlflow.core.problem import Predictions, Problem, Response, Table, take_rows
from featimp_mlflow.errors import InputError, one_line

_CHUNK = 1 << 16
"""Predictions scored at once: few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Measured:
    """One model's score on one fold, with the influence of each independent unit on it."""

    score: float
    influence: np.ndarray
    variance: float
    """Of the score, among tables with these class shares: every model's score moves with those alike."""


Measures: TypeAlias = dict[str, Measured]
Paired: TypeAlias = dict[str, tuple[float, float]]
"""For each metric, a score and the variance of its difference from the base."""


class _Replay(BaseEstimator):
    """Answers a scikit-learn scorer with predictions already made. Its X is row positions."""

    def __init__(self, classes: np.ndarray, response: Response, values: np.ndarray) -> None:
        self.classes, self.response, self.values = classes, response, values
        self.classes_ = classes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if len(self.classes) else "regressor"
        return tags

    def __getattr__(self, name: str) -> Any:
        if name != self.__dict__.get("response"):
            raise AttributeError(name)
        labelled = name == "predict" and len(self.classes)

        def answer(rows: np.ndarray) -> np.ndarray:
            return self.classes[self.values[rows].astype(np.intp)] if labelled else self.values[rows]

        answer.__name__ = name
        return answer


class FoldScorer:
    """Scores predictions for one fold's test rows."""

    def __init__(self, problem: Problem, fold: int) -> None:
        rows = problem.folds[fold].test
        self._classes, self._labels = problem.classes, problem.y[rows]
        self._weights = None if problem.weights is None else problem.weights[rows]
        weights = np.ones(len(rows)) if self._weights is None else self._weights
        self.truth = Truth(problem.codes[rows], weights, len(problem.classes), problem.positive)
        self._units, self._by_unit = np.arange(len(rows)), None
        if problem.units is not None:
            self._units = np.unique(problem.units[rows], return_inverse=True)[1]
            self._by_unit = sparse.csr_array((np.ones(len(rows)), (self._units, np.arange(len(rows)))))

    def measure(
        self, metrics: Sequence[Metric], predictions: Predictions, fitted: tuple[Any, Table] | None = None
    ) -> Measures:
        """Score one model. `fitted` is the model and its test rows, for scorers that need them."""
        measures = {}
        for metric in metrics:
            scores, influence = self._score(metric, predictions, fitted)
            own = self._within_classes(influence[0]) if metric.formula else influence[0]
            both = self._of_units(metric, np.stack([influence[0], own]))
            measures[metric.name] = Measured(float(scores[0]), both[0].copy(), float(variance(both[1])))
        return measures

    def pair(
        self,
        metrics: Sequence[Metric],
        predictions: Predictions,
        base: Measures,
        fitted: tuple[Any, Table] | None = None,
    ) -> list[Paired]:
        """Score each subset's predictions against the base."""
        count = len(next(iter(predictions.values()))) if predictions else 1
        step = max(1, _CHUNK // (len(self._labels) * max(1, len(self._classes) - 1)))
        paired: list[Paired] = [{} for _ in range(count)]
        for start in range(0, count, step):
            chunk = {response: values[start : start + step] for response, values in predictions.items()}
            for metric in metrics:
                scores, influence = self._score(metric, chunk, fitted)
                variances = variance(self._of_units(metric, influence) - base[metric.name].influence)
                for own, score, spread in zip(
                    paired[start:], scores.tolist(), variances.tolist(), strict=False
                ):
                    own[metric.name] = (score, spread)
        return paired

    def _within_classes(self, influence: np.ndarray) -> np.ndarray:
        y, weights = self.truth.y, self.truth.weights
        if not self.truth.n_classes:
            return influence
        sizes = np.bincount(y, weights)
        return influence - weights * (np.bincount(y, influence) / np.where(sizes > 0, sizes, 1))[y]

    def _of_units(self, metric: Metric, influence: np.ndarray) -> np.ndarray:
        """A formula gives the influences of rows; a jackknife's blocks already keep units whole."""
        return influence if self._by_unit is None or not metric.formula else (self._by_unit @ influence.T).T

    def _score(
        self, metric: Metric, predictions: Predictions, fitted: tuple[Any, Table] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if metric.response is None:
            called = [self._call(metric, *cast(tuple[Any, Table], fitted))]
        elif metric.formula is None:
            rows = np.arange(len(self._labels))
            replays = (_Replay(self._classes, metric.response, own) for own in predictions[metric.response])
            called = [self._call(metric, replay, rows) for replay in replays]
        else:
            values = np.ascontiguousarray(predictions[metric.response], dtype=np.float64)
            return metric.formula(self.truth, values)
        return np.array([score for score, _ in called]), np.array([influence for _, influence in called])

    def _call(self, metric: Metric, model: Any, X: Table) -> tuple[float, np.ndarray]:
        def score(rows: np.ndarray) -> float:
            weights = {} if self._weights is None else {"sample_weight": self._weights[rows]}
            try:
                return float(metric.scorer(model, take_rows(X, rows), self._labels[rows], **weights))
            except Exception as error:
                raise InputError(
                    f"the scorer {metric.name!r} failed ({one_line(error)}). It must take (model, X, y), "
                    f"suit this target and return one number. Set {KEY} to another, or to a dict of several."
                ) from error

        whole = score(np.arange(len(self._labels)))
        count = min(JACKKNIFE_BLOCKS, int(self._units.max()) + 1)
        if metric.interval != "jackknife" or count < 2:
            return whole, np.zeros(0)
        without = np.array([score(np.flatnonzero(self._units % count != block)) for block in range(count)])
        return whole, (without.mean() - without) * np.sqrt((count - 1) / count)


def variance(influence: np.ndarray) -> np.ndarray:
    """The variance of a score, or of a difference of scores, with these influences (the last axis)."""
    return np.square(influence, order="C").sum(axis=-1)
