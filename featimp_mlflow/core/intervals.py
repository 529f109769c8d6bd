"""Intervals and p-values from fold scores and their variances."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from featimp_mlflow.core.records import FoldScores, MetricInfo, Sampling

WIDENING = 1.25
"""Rows of different folds are not quite independent, since each trains the others' models, and a fit has
noise of its own. This factor on the standard error is chosen by benchmarks/calibration.py."""
LEAN = 0.1
"""A delta that comes out too low has too small a standard error as well. So its interval is longer above
by this share, and as much shorter below. Chosen by the same benchmark."""
JACKKNIFE_BLOCKS = 20
ROUNDING = 1e-12
"""Differences below this share of the scores are rounding."""


@dataclass(frozen=True)
class Estimates:
    """Means over folds with their 95% intervals. NaN where the folds allow none."""

    mean: np.ndarray
    se: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_value: np.ndarray
    """Two-sided, and not adjusted for the number of features."""


def estimate(
    values: np.ndarray,
    variances: np.ndarray,
    metric: MetricInfo,
    sampling: Sampling,
    df: float | None = None,
    lean: float = 0,
) -> Estimates:
    """Combine per-fold values (a row for each subset) and their within-fold variances."""
    folds = values.shape[1]
    mean = values.mean(axis=1)
    spread = np.square(values - mean[:, None])
    if metric.interval == "corrected_t":
        # Nadeau and Bengio (2003).
        df = folds - 1
        se = np.sqrt((1 / folds + sampling.test_to_train) * spread.sum(axis=1) / max(df, 1))
    else:
        units = np.array(sampling.units)
        if df is None:
            df = sampling.distinct_units - 1
            df = min(df, JACKKNIFE_BLOCKS - 1) if metric.interval == "jackknife" else df
        # The spread of units about the mean of all folds; a unit that is scored again is no new evidence.
        total = (variances + spread / units).sum(axis=1) / folds**2
        total *= units.sum() / max(sampling.distinct_units - 1, 1)
        if metric.stepwise:
            # No changed prediction in n rows leaves room for a few in the next n.
            total += 1 / sampling.test_rows**2
        se = WIDENING * np.sqrt(total)
    return bounded(mean, se, df, 0 if metric.interval == "corrected_t" else lean)


def bounded(mean: np.ndarray, se: np.ndarray, df: float, lean: float) -> Estimates:
    """Give means their t intervals, and p-values that are below 0.05 just when those leave out zero."""
    if df < 1:
        se, df = np.full_like(mean, np.nan), 1
    below, above, quantile = (1 - lean) * se, (1 + lean) * se, stdtrit(df, 0.975)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where((mean == 0) & (se == 0), 0, mean / np.where(mean > 0, below, above))
    return Estimates(mean, se, mean - quantile * below, mean + quantile * above, 2 * stdtr(df, -np.abs(t)))


def deltas(base: FoldScores, others: list[FoldScores], metric: MetricInfo, sampling: Sampling) -> Estimates:
    """Estimate how far each of the others scores below the base."""
    shape = (len(others), len(base.scores))
    differences = np.array(base.scores) - np.array([other.scores for other in others]).reshape(shape)
    variances = np.array([other.variances for other in others]).reshape(shape)
    noise = ROUNDING * max(map(abs, base.scores))
    differences[np.abs(differences) <= noise] = 0
    variances[variances <= noise**2] = 0
    found = estimate(differences, variances, metric, sampling, lean=LEAN)
    found.mean[np.abs(found.mean) <= noise] = 0
    return found


def standard_error(base: FoldScores, metric: MetricInfo, sampling: Sampling) -> float:
    """The standard error of the base's own score."""
    return float(estimate(np.array([base.scores]), np.array([base.variances]), metric, sampling).se[0])
