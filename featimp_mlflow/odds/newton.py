"""Find the top of a likelihood, or find that it has none."""

from collections import deque
from dataclasses import dataclass
from functools import partial

import numpy as np

from featimp_mlflow.core.algebra import Secant, bfgs_product, secant
from featimp_mlflow.odds.likelihood import Likelihood, Point

_MAX_NEWTON_STEPS = 80
_MAX_STEPS = 500
_MEMORY = 12


@dataclass(frozen=True)
class Separation:
    """A likelihood that rises without end."""

    ruled_out: np.ndarray
    """For each class and row, whether the rise takes that class's probability to zero."""


def maximum_likelihood(likelihood: Likelihood) -> Point | Separation:
    """Return the unpenalised fit by Newton's method, unless the classes are separable.

    Classes are separable, in full or in part, when some direction raises a row's margin and lowers
    none (Albert and Anderson, Biometrika, 1984). Newton's steps then settle on such a direction,
    and otherwise they shrink to nothing.
    """
    point = likelihood.at(likelihood.start())
    ruled_out = np.zeros((likelihood.n_classes, len(likelihood.weights)), dtype=bool)
    for _ in range(_MAX_NEWTON_STEPS):
        if point is None:
            break
        step = point.covariance @ point.gradient
        margins = likelihood.margins(step)
        low, high = margins.min(), margins.max()
        if max(high, -low) < 1e-8 or (max(high, -low) < 1e-3 and step @ point.gradient < 1e-16):
            return point
        leads = likelihood.margins(point.beta) > 1e-6
        if leads.sum() == leads.size - leads.shape[1]:
            return Separation(leads)
        # The fit can turn singular before its steps settle. By then it has ruled these classes out.
        ruled_out = point.probability < 1e-8
        if low >= -1e-11 * high:
            return Separation(margins > 1e-8 * high)
        point = _climb(likelihood, point, step)
    return Separation(ruled_out)


def firth_estimate(likelihood: Likelihood) -> Point | None:
    """Return the top of the penalised likelihood, or None when the terms are too collinear to start."""
    point = likelihood.at(likelihood.start())
    if point is None:
        return None
    if likelihood.size > 200:
        # With hundreds of coefficients, the digits past a hundredth of a standard error cost seconds.
        return maximise(likelihood, point, 1e-4)
    top = maximise(likelihood, point, 1e-16)
    # On a small, separable table the penalty can make several peaks, so also come in from far out.
    far = likelihood.at(5 * top.beta) if likelihood.matrix.size <= 100_000 else None
    other = top if far is None else maximise(likelihood, far, 1e-16)
    return other if other.value > top.value + 1e-6 else top


def maximise(likelihood: Likelihood, point: Point, tolerance: float, held: np.ndarray | None = None) -> Point:
    """Climb from `point` until less than `tolerance` is left to gain, keeping `held @ beta` as it is.

    The information leaves out part of the penalty's curvature, and steps by it alone crawl under
    separation. Limited-memory BFGS learns the rest from the last few gradients.
    """
    history: deque[Secant] = deque(maxlen=_MEMORY)
    gain = np.inf
    for count in range(_MAX_STEPS):
        if gain > 0.5 or count % 6 == 0:
            metric = likelihood.inverse_curvature(point)
        step = bfgs_product(point.gradient, history, partial(_along, metric, held))
        gain = step @ point.gradient / 2
        if gain < tolerance:
            break
        reached = _climb(likelihood, point, step)
        if reached is None:
            break
        moved, change = reached.beta - point.beta, point.gradient - reached.gradient
        if moved @ change > 0:
            history.append(secant(moved, change))
        else:
            history.clear()
        point = reached
    return point


def _along(metric: np.ndarray, held: np.ndarray | None, gradient: np.ndarray) -> np.ndarray:
    """Return the step for this gradient that leaves `held @ beta` as it is."""
    step = metric @ gradient
    if held is not None:
        along = metric @ held
        step -= along * (held @ step) / (held @ along)
    return step


def _climb(likelihood: Likelihood, point: Point, step: np.ndarray) -> Point | None:
    """Return the first point along ever shorter steps that is no lower, up to rounding."""
    for _ in range(20):
        reached = likelihood.at(point.beta + step)
        if reached is not None and reached.value >= point.value - 1e-12 * (1 + abs(point.value)):
            return reached
        step = step / 3
    return None
