"""What a study learns from its base alone: the no-skill baseline, tolerances and heavy rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from featimp_mlflow.core.metrics import Metric
from featimp_mlflow.core.problem import Predictions, Problem, take_rows
from featimp_mlflow.core.records import BaseRecord, FoldScores, HeavyRows, MetricInfo
from featimp_mlflow.core.scoring import FoldScorer, Measures, Paired, variance
from featimp_mlflow.errors import InputError, did_you_mean

SQUARED = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error")
_BLOCKS, _BLOCK_UNITS = 20, 5


@dataclass(frozen=True)
class FoldBase:
    """The base on one fold. It stays in memory: none of its rows is stored."""

    measures: Measures
    predictions: Predictions


def fold_scores(folds: Sequence[Paired]) -> dict[str, FoldScores]:
    """Gather each metric's scores and variances over the folds."""
    shared = [name for name in folds[0] if all(name in fold for fold in folds)]
    return {name: FoldScores(*zip(*(fold[name] for fold in folds), strict=True)) for name in shared}


def own_scores(bases: Sequence[FoldBase]) -> dict[str, FoldScores]:
    """The base's scores, each with its own variance."""
    return fold_scores(
        [
            {name: (own.score, float(variance(own.influence))) for name, own in base.measures.items()}
            for base in bases
        ]
    )


def base_record(problem: Problem, metrics: Sequence[Metric], bases: Sequence[FoldBase]) -> BaseRecord:
    """Reduce the base to what is stored."""
    return BaseRecord(
        metrics=own_scores(bases),
        baseline=fold_scores([_baseline(problem, metrics, fold, base) for fold, base in enumerate(bases)]),
        block_sums={
            metric.name: tuple(_block_sums(base.measures[metric.name].influence) for base in bases)
            for metric in metrics
        },
    )


def _block_sums(influence: np.ndarray) -> tuple[float, ...]:
    count = min(_BLOCKS, len(influence) // _BLOCK_UNITS)
    return tuple(np.bincount(np.arange(len(influence)) % count, influence).tolist()) if count > 1 else ()


def _baseline(problem: Problem, metrics: Sequence[Metric], fold: int, base: FoldBase) -> Paired:
    train, test = problem.folds[fold].train, problem.folds[fold].test
    weights = None if problem.weights is None else problem.weights[train]
    predictions = no_skill(problem, fold)
    scorer, paired = FoldScorer(problem, fold), {}
    for metric in metrics:
        # A user's scorer may ask for what only the real model has.
        with suppress(Exception if metric.formula is None else ()):  # type: ignore[arg-type]
            fitted = None
            if metric.response is None:
                dummy = DummyRegressor() if problem.task == "regression" else DummyClassifier()
                fitted = dummy.fit(train[:, None], problem.y[train], weights), take_rows(problem.X, test)
            paired.update(scorer.pair([metric], predictions, base.measures, fitted)[0])
    return {name: pair for name, pair in paired.items() if np.isfinite(pair).all()}


def no_skill(problem: Problem, fold: int) -> Predictions:
    """Predict the training rows' mean, or their class shares, for every test row."""
    train, shape = problem.folds[fold].train, (1, len(problem.folds[fold].test))
    weights = None if problem.weights is None else problem.weights[train]
    if problem.task == "regression":
        return {"predict": np.full(shape, np.average(problem.codes[train], weights=weights))}
    counts = np.bincount(problem.codes[train], weights, len(problem.classes))
    shares = np.broadcast_to(counts / counts.sum(), (*shape, len(counts)))
    margins = shares[:, :, 1] - shares[:, :, 0] if problem.task == "binary" else shares
    return {"predict": np.full(shape, counts.argmax()), "predict_proba": shares, "decision_function": margins}


def heavy_rows(problem: Problem, metrics: Sequence[Metric], bases: Sequence[FoldBase]) -> HeavyRows | None:
    """Find whether two rows, or one in two hundred, hold a quarter of the squared error that ranks."""
    if metrics[0].name not in SQUARED or metrics[0].formula is None:
        return None
    errors = np.zeros(len(problem.y))
    for fold, base in zip(problem.folds, bases, strict=True):
        errors[fold.test] += np.square(base.predictions["predict"][0] - problem.codes[fold.test])
    errors = np.sort((errors if problem.weights is None else errors * problem.weights)[errors > 0])[::-1]
    shares = np.cumsum(errors[: max(2, len(errors) // 200)]) / max(errors.sum(), np.finfo(float).tiny)
    if len(errors) < 60 or shares[-1] < 0.25:
        return None
    rows = int(np.searchsorted(shares, 0.25)) + 1
    return HeavyRows(rows, float(shares[rows - 1]))


def check_tolerance(tolerance: Any, metrics: Sequence[Metric]) -> dict[str, float]:
    """Return the tolerances that the user gave: a number for the first metric, or one for each name."""
    if tolerance is None:
        return {}
    given = dict(tolerance) if isinstance(tolerance, Mapping) else {metrics[0].name: tolerance}
    names = [metric.name for metric in metrics]
    for name, value in given.items():
        if name not in names:
            raise InputError(
                f"the tolerance names {name!r}, which is not one of the study's metrics."
                f"{did_you_mean(name, names)} Use {', '.join(names)}."
            )
        if not isinstance(value, int | float | np.number) or not 0 <= value < np.inf:
            raise InputError(f"the tolerance is {value!r}. Give a number, 0 or more, in the metric's units.")
    return {name: float(value) for name, value in given.items()}


def describe_metrics(
    metrics: Sequence[Metric], base: BaseRecord, tolerances: Mapping[str, float]
) -> tuple[MetricInfo, ...]:
    """Settle each metric's tolerance."""
    return tuple(
        MetricInfo(
            metric.name,
            metric.interval,
            tolerances.get(metric.name, _usual_tolerance(metric, base)),
            metric.stepwise,
            metric.companion,
        )
        for metric in metrics
    )


def _usual_tolerance(metric: Metric, base: BaseRecord) -> float:
    """1% of the base's loss; for a nearly perfect base, 0.1% of the no-skill model's."""
    score = float(np.mean(base.metrics[metric.name].scores))
    baseline = float(np.mean(base.baseline[metric.name].scores)) if metric.name in base.baseline else 0.0
    if metric.formula is None:
        # The perfect score is unknown, so the base's gain over no skill sets the scale.
        return 0.01 * abs(score - baseline)
    perfect = 0.0 if metric.scorer._sign < 0 else 1.0
    return max(0.01 * (perfect - score), 0.001 * (perfect - baseline))
