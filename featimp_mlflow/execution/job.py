"""What a worker does: fit one fold's subsets, score them, and return only the scores."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from threadpoolctl import ThreadpoolController

from featimp_mlflow.core.base import FoldBase
from featimp_mlflow.core.inputs import narrowed
from featimp_mlflow.core.metrics import Metric
from featimp_mlflow.core.problem import Columns, Predictions, Problem, Response, Table
from featimp_mlflow.core.scoring import FoldScorer, Measures, Paired
from featimp_mlflow.engines.choice import Engine, FoldFit
from featimp_mlflow.engines.estimators import respond
from featimp_mlflow.errors import one_line

_ABSURD = 1e6
_HELD = (
    " [The feature was held constant, since the model may address columns by name, position or count. "
    "If a step cannot take that, give it a ColumnTransformer branch for each column.]"
)


@dataclass(frozen=True)
class Reference:
    """What subsets are compared with: the base on each fold."""

    metrics: tuple[Metric, ...]
    measures: tuple[Measures, ...]
    gone: Columns


def needs_of(metrics: Sequence[Metric]) -> frozenset[Response]:
    """The predictions that these metrics read."""
    return frozenset(metric.response for metric in metrics if metric.response)


class Job:
    """A problem and its engine. Each process that holds it keeps the folds that it has prepared."""

    def __init__(self, problem: Problem, engine: Engine, keeps_folds: bool, config: dict[str, Any]) -> None:
        self.problem, self.engine, self.keeps_folds, self.config = problem, engine, keeps_folds, config
        self.fits: dict[int, FoldFit] = {}
        self._locks = [threading.Lock() for _ in problem.folds]
        self.threads = ThreadpoolController()

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.problem, self.engine, self.keeps_folds, self.config)

    def fit(self, fold: int) -> FoldFit:
        """Prepare a fold, unless it is at hand."""
        with self._locks[fold]:
            fit = self.fits.pop(fold, None) or self.engine.start(self.problem, fold)
            if self.keeps_folds:
                self.fits[fold] = fit
            return fit

    def predict(
        self, fit: FoldFit, metrics: Sequence[Metric], subsets: Sequence[Columns], gone: Columns
    ) -> tuple[Predictions, tuple[Any, Table] | None]:
        """One set of fits serves every metric, also when a scorer needs the fitted model."""
        needs = needs_of(metrics)
        if all(metric.response for metric in metrics):
            return fit.predict(subsets, needs, gone), None
        [subset] = subsets
        fitted = fit.fitted((*gone, *subset))
        return respond(*fitted, needs, self.problem.classes) if needs else {}, fitted


class Narrowing:
    """Stands for a job on some columns of a table that the workers already hold."""

    def __init__(self, keep: list[int], job: Job) -> None:
        self._keep, self._settings = keep, (job.engine, job.keeps_folds, job.config)
        self._job: Job | None = None

    def of(self, whole: Job) -> Job:
        """The job, made once in each worker."""
        self._job = self._job or Job(narrowed(whole.problem, self._keep), *self._settings)
        return self._job


def perform(work: Callable[..., Any], job: Job, *arguments: Any) -> Any:
    """Do one task on one thread, under the caller's scikit-learn settings."""
    with job.threads.limit(limits=1), sklearn.config_context(**job.config):
        return work(job, *arguments)


def perform_apart(work: Callable[..., Any], job: Job, *arguments: Any) -> tuple[Any, list[tuple[str, Any]]]:
    """Do one task in another process, and bring its warnings back instead of printing them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        value = perform(work, job, *arguments)
    return value, list({(str(each.message), each.category): None for each in caught})


def fit_base(job: Job, metrics: Sequence[Metric], fold: int, gone: Columns) -> tuple[FoldBase, float]:
    """Score the base on one fold, and time it."""
    start = time.perf_counter()
    predictions, fitted = job.predict(job.fit(fold), metrics, [()], gone)
    measures = FoldScorer(job.problem, fold).measure(metrics, predictions, fitted)
    for name, measured in measures.items():
        _check(name, measured.score, fold)
    return FoldBase(measures, predictions), time.perf_counter() - start


def fit_subsets(
    job: Job, reference: Reference, fold: int, batches: Sequence[Sequence[Columns]]
) -> list[Paired | str]:
    """Score each subset on one fold, or give its error."""
    fit, scorer = job.fit(fold), FoldScorer(job.problem, fold)

    # Not recursive: a function that names itself would keep the fold alive until garbage is collected.
    def score(batch: Sequence[Columns]) -> Sequence[Paired | str]:
        try:
            predictions, fitted = job.predict(fit, reference.metrics, batch, reference.gone)
            paired = scorer.pair(reference.metrics, predictions, reference.measures[fold], fitted)
            for own in paired:
                for name, (value, _) in own.items():
                    _check(name, value, fold)
                    if abs(value) > _ABSURD * abs(reference.measures[fold][name].score):
                        _check_size(predictions, job.problem, fold)
            return paired
        except Exception as error:
            return [one_line(error) + ("" if job.engine.carries else _HELD)]

    outcomes: list[Paired | str] = []
    for batch in batches:
        together = score(batch)
        outcomes += together if len(together) == len(batch) else [score([subset])[0] for subset in batch]
    return outcomes


def on_problem(job: Job, work: Callable[[Problem], Any]) -> Any:
    """Do other work that needs the table, such as fitting the model to log."""
    return work(job.problem)


def _check(name: str, score: float, fold: int) -> None:
    if not math.isfinite(score):
        raise FloatingPointError(f"{name} is {score} on fold {fold + 1}")


def _check_size(predictions: Predictions, problem: Problem, fold: int) -> None:
    """A fit that divided by rounding error, as PLS does with a constant column, says nothing of a feature."""
    if problem.task == "regression" and "predict" in predictions:
        largest = np.abs(predictions["predict"]).max()
        if largest > _ABSURD * np.abs(problem.codes).max():
            raise FloatingPointError(f"the fit broke down on fold {fold + 1}, and predicts {largest:.0e}")
