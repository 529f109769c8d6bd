"""What a study learns from its base alone: the no-skill baseline, tolerances and heavy rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from featimp_mlflow.core.intervals import ROUNDING
from featimp_mlflow.core.metrics import Metric
from featimp_mlflow.core.no_skill import no_skill, prior_of
from featimp_mlflow.core.problem import Predictions, Problem, take_rows
from featimp_mlflow.core.records import BaseRecord, FoldScores, HeavyRows, MetricInfo
from featimp_mlflow.core.scoring import FoldScorer, Measures, Paired
from featimp_mlflow.errors import InputError, did_you_mean

SQUARED = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error")
_BLOCKS, _BLOCK_UNITS = 20, 5
_HEAVY_PAIR = 24
"""The two largest of a hundred squared normal errors seldom add up to this many average ones."""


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
        [{name: (own.score, own.variance) for name, own in base.measures.items()} for base in bases]
    )


def base_record(problem: Problem, metrics: Sequence[Metric], bases: Sequence[FoldBase]) -> BaseRecord:
    """Reduce the base to what is stored."""
    return BaseRecord(
        metrics=own_scores(bases),
        baseline=fold_scores(
            [paired_baseline(problem, metrics, fold, base) for fold, base in enumerate(bases)]
        ),
        block_sums={
            metric.name: tuple(_block_sums(base.measures[metric.name].influence) for base in bases)
            for metric in metrics
        },
    )


def _block_sums(influence: np.ndarray) -> tuple[float, ...]:
    count = min(_BLOCKS, len(influence) // _BLOCK_UNITS)
    return tuple(np.bincount(np.arange(len(influence)) % count, influence).tolist()) if count > 1 else ()


def paired_baseline(problem: Problem, metrics: Sequence[Metric], fold: int, base: FoldBase) -> Paired:
    """Score the no-skill model on one fold, against a model's scores there."""
    train, test = problem.folds[fold].train, problem.folds[fold].test
    predictions = no_skill(prior_of(problem, train), len(test), base.predictions)
    fitted = None
    if not all(metric.response for metric in metrics):
        dummy = DummyRegressor() if problem.task == "regression" else DummyClassifier()
        weights = None if problem.weights is None else problem.weights[train]
        fitted = dummy.fit(train[:, None], problem.y[train], weights), take_rows(problem.X, test)
    scorer, paired = FoldScorer(problem, fold), {}
    for metric in metrics:
        # A user's scorer may ask for what only the real model has.
        with suppress(InputError):
            paired.update(scorer.pair([metric], predictions, base.measures, fitted)[0])
    return {name: pair for name, pair in paired.items() if np.isfinite(pair).all()}


def heavy_rows(problem: Problem, metrics: Sequence[Metric], bases: Sequence[FoldBase]) -> HeavyRows | None:
    """Find whether two rows, or one in two hundred, hold a quarter of the squared error that ranks."""
    if metrics[0].standard not in SQUARED:
        return None
    errors, scored = np.zeros((2, len(problem.y)))
    for fold, base in zip(problem.folds, bases, strict=True):
        errors[fold.test] += np.square(base.predictions["predict"][0] - problem.codes[fold.test])
        scored[fold.test] += 1
    weights = scored > 0 if problem.weights is None else problem.weights * (scored > 0)
    errors = np.sort((errors * weights / scored.clip(1))[weights > 0])[::-1]
    shares = np.cumsum(errors[: max(2, len(errors) // 200)]) / max(errors.sum(), np.finfo(float).tiny)
    # In a small table, two rows of ordinary errors hold a quarter by chance.
    needed = max(0.25, _HEAVY_PAIR / len(errors))
    if shares[-1] < needed or errors[0] <= ROUNDING**2 * np.square(problem.codes).max():
        return None
    rows = int(np.searchsorted(shares, needed)) + 1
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
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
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
            metric.definition,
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
