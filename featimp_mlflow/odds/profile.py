"""Intervals and p-values from the profile likelihood, penalised or not."""

import numpy as np
from scipy.special import ndtr, ndtri

from featimp_mlflow.odds.likelihood import Likelihood, Point
from featimp_mlflow.odds.newton import maximise

Z = float(ndtri(0.975))
_MAX_STEPS = 60


def profile(likelihood: Likelihood, top: Point, contrast: np.ndarray) -> tuple[float, float, float]:
    """Return the 95% interval of `contrast @ beta` and the likelihood-ratio p-value of its being zero."""
    estimate = contrast @ top.beta
    low, below = _limit(likelihood, top, -contrast)
    high, above = _limit(likelihood, top, contrast)
    # Starting from the nearest point already solved keeps the test on the same ridge as the interval.
    near = min((top, below, above), key=lambda point: abs(contrast @ point.beta))
    null = _slide(likelihood, near, contrast, 0.0, _precision(likelihood))
    p_value = (
        2 * ndtr(-_root_deviance(top, null)) if abs(contrast @ null.beta) <= 1e-6 * (low + high) else np.nan
    )
    return estimate - low, estimate + high, p_value


def _limit(likelihood: Likelihood, top: Point, contrast: np.ndarray) -> tuple[float, Point]:
    """Return how far the contrast rises before the root deviance reaches Z, and the last point solved."""
    estimate = contrast @ top.beta
    inside, outside = 0.0, np.inf
    distance = Z * np.sqrt(contrast @ top.covariance @ contrast)
    point, tolerance, fine = top, 1e-2, _precision(likelihood)
    for _ in range(_MAX_STEPS):
        point = _slide(likelihood, point, contrast, estimate + distance, tolerance)
        distance = contrast @ point.beta - estimate
        root = _root_deviance(top, point)
        fall = -point.gradient @ _ridge(point, contrast)
        # Newton's step on the root deviance, which is nearly straight.
        ahead = distance + (Z - root) * root / fall if fall > 0 and root > 0 else np.inf
        gap = abs(Z - root)
        if gap > 20 * tolerance:
            inside, outside = (distance, outside) if root < Z else (inside, distance)
        bracketed = inside <= ahead <= min(outside, 2 * distance)
        if not bracketed:
            ahead = min((inside + outside) / 2, 2 * distance)
        if (gap < 2 * np.sqrt(fine) and tolerance == fine) or abs(outside - inside) < 1e-3 * distance:
            return ahead, point
        distance, tolerance = ahead, 1e-3 if gap > 0.3 else fine
    return np.nan, top


def _slide(
    likelihood: Likelihood, point: Point, contrast: np.ndarray, wanted: float, tolerance: float
) -> Point:
    """Return the best point where the contrast has the wanted value, in stages when it is far."""
    for _ in range(_MAX_STEPS):
        step = _ridge(point, contrast) * (wanted - contrast @ point.beta)
        for halvings in range(30):
            moved = likelihood.at(point.beta + step / 2**halvings)
            if moved is not None and moved.value > point.value - 20 - abs(point.value):
                break
        else:
            break
        point = maximise(likelihood, moved, 1e-2 if halvings else tolerance, contrast)
        if not halvings:
            break
    return point


def _precision(likelihood: Likelihood) -> float:
    """Return the log-likelihood that may be left to gain. 1e-6 puts a limit within 1e-5 standard errors."""
    return 1e-10 if likelihood.matrix.size <= 5000 else 1e-6


def _ridge(point: Point, contrast: np.ndarray) -> np.ndarray:
    """Return the step that raises the contrast by one at the least cost."""
    along = point.covariance @ contrast
    return along / (contrast @ along)


def _root_deviance(top: Point, point: Point) -> float:
    return float(np.sqrt(2 * max(top.value - point.value, 0)))
