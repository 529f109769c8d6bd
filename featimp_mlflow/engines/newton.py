"""Minimise a logistic objective: one fit by Newton's method, then its subsets all together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from featimp_mlflow.core.algebra import Secant, bfgs_product, secant
from featimp_mlflow.engines.log_loss import LogLoss

_TOLERANCE = 1e-6
"""A fit ends with a step that moves the log-odds by less than this, in root mean square."""
_NEAR = 1e-3
"""A step shorter than this needs neither a line search nor a fresh Hessian."""
_DAMPING = 1e-10
"""Added to the Hessian's diagonal, so that collinear columns slow no step and bias no optimum."""
_ROUNDS = 100
_MEMORY = 20
_MOST_NOISE = 2e-6
"""Subsets are fitted in single precision, at twice the speed, where it is this close to the optimum."""
_SINGLE_CELLS = 20_000
"""On fewer cells than this, single precision saves nothing."""


@dataclass(frozen=True)
class Optimum:
    """A converged fit."""

    coef: np.ndarray
    inverse: np.ndarray
    """The inverse Hessian."""
    moments: np.ndarray
    """The weighted products of the terms."""
    noise: float = np.inf
    """The length of step that rounding causes in single precision."""


def minimise(loss: LogLoss) -> Optimum | None:
    """Fit tightly. Return None if no optimum is found."""
    loss = replace(loss)  # The converted rows that it caches are then let go.
    moments = loss.moments()
    return _newton(loss, moments, *_approach(loss, moments), np.inf)


def minimise_without(loss: LogLoss, base: Optimum, drop: np.ndarray) -> Optimum | None:
    """Fit the base less these terms tightly, starting from the base."""
    [start], [converged] = minimise_subsets(loss, base, [drop], _NEAR / 10)
    keep = np.delete(np.arange(len(loss.terms)), drop)
    return _newton(
        loss.keeping(keep), base.moments[np.ix_(keep, keep)], start[:, keep], converged, base.noise
    )


def minimise_subsets(
    loss: LogLoss, base: Optimum, drops: Sequence[np.ndarray], tolerance: float = _TOLERANCE
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the base less each array of terms. Return the coefficients, and which fits converged."""
    single = base.noise < _MOST_NOISE
    loss = replace(loss, precision=np.float32 if single else np.float64)
    inverses = _Inverses(base, drops, loss.precision)
    start = inverses.project(np.tile(base.coef.ravel(), (len(drops), 1)), np.arange(len(drops)))
    tolerance = max(tolerance, 2 * base.noise) if single else tolerance
    return _descend(loss, base.moments, start, inverses.times, tolerance, _ROUNDS)


def _newton(
    loss: LogLoss, moments: np.ndarray, coef: np.ndarray, converged: bool, noise: float
) -> Optimum | None:
    """Take Newton steps from where a descent ended. `noise` is that of a fit with more terms, if any."""
    if not converged and not loss.value(coef) < loss.weights.sum() * np.log(loss.classes):
        coef = np.zeros_like(coef)
    value, length = None, np.inf
    # Under separation each step adds about 1 to the log-odds, and near 37 the gradient rounds to zero.
    for _ in range(100 if loss.penalty.any() else 25):
        if length > _NEAR:
            hessian = loss.hessian(coef)
            if not (hessian.diagonal() > 0).all():
                return None
            inverse = _inverted(hessian)
            del hessian
        gradient = loss.gradients(coef[None])
        step = -(inverse @ gradient.ravel()).reshape(coef.shape)
        length = _lengths(loss, moments, step[None])[0]
        if length < _TOLERANCE / 10:
            optimum = Optimum(coef + step, inverse, moments)
            return replace(optimum, noise=noise if noise < _TOLERANCE / 4 else _noise(loss, optimum))
        if length > _NEAR:
            value = loss.value(coef) if value is None else value
            for _ in range(60):
                if (trial := loss.value(coef + step)) <= value:
                    break
                step /= 2
            else:
                return None
            value = trial
        coef = coef + step
    return None


def _approach(loss: LogLoss, moments: np.ndarray) -> tuple[np.ndarray, bool]:
    """Descend from zero with gradients alone, which cost far less than Hessians."""
    zero = np.zeros((loss.classes - 1, len(loss.terms)))
    at_zero = moments / (4 if loss.classes == 2 else loss.classes) + np.diag(loss.penalty)
    # With no penalty, only Newton's own pace tells separation from an optimum.
    if not (loss.penalty.any() and (at_zero.diagonal() > 0).all()):
        return zero, False
    inverse = _inverted(at_zero)
    del at_zero

    def first(_: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return (vectors.reshape(zero.shape) @ inverse).reshape(vectors.shape)

    [coef], [converged] = _descend(loss, moments, zero.reshape(1, -1), first, _NEAR / 10, 30)
    return coef, converged


def _descend(
    loss: LogLoss,
    moments: np.ndarray,
    coef: np.ndarray,
    first: Callable[[np.ndarray, np.ndarray], np.ndarray],
    tolerance: float,
    rounds: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Run L-BFGS from each row of `coef`. `first(fits, vectors)` multiplies by their first inverse Hessians.

    The fits share only the matrix products, so none depends on the others.
    """

    def shaped(coef: np.ndarray) -> np.ndarray:
        return coef.reshape(len(coef), loss.classes - 1, len(loss.terms))

    def gradients(coef: np.ndarray) -> np.ndarray:
        return loss.gradients(shaped(coef)).reshape(coef.shape).astype(loss.precision, copy=False)

    active: np.ndarray = np.arange(len(coef))
    result, converged = coef.copy(), np.zeros(len(coef), dtype=bool)
    gradient, moments = gradients(coef), moments.astype(loss.precision, copy=False)
    reach: np.ndarray = np.ones(len(coef), loss.precision)
    # A row's curvature is about a quarter at most, so a step that promises more than this is too long.
    promise = loss.weights.sum() * tolerance**2 / 4
    history: list[Secant] = []
    for _ in range(rounds):
        step = bfgs_product(-gradient, history, partial(first, active))
        done = -np.vecdot(gradient, step) < promise
        done[done] = _lengths(loss, moments, shaped(step[done])) < tolerance
        if done.any():
            result[active[done]], converged[active[done]], going = coef[done] + step[done], True, ~done
            active, coef, gradient, step, reach = (a[going] for a in (active, coef, gradient, step, reach))
            history = [(step[going], change[going]) for step, change in history]
        if not active.size:
            break
        step *= reach[:, None]
        ahead = coef + step
        slope = gradients(ahead)
        change = slope - gradient
        history.append(secant(step, change))
        del history[:-_MEMORY]
        # A step far past its line's minimum is not taken, but still teaches the curvature.
        back = ~(np.vecdot(change, step) < -1.8 * np.vecdot(gradient, step))
        ahead[back], slope[back] = coef[back], gradient[back]
        coef, gradient = ahead, slope
        reach = np.where(back, reach / 2, np.minimum(1, 4 * reach))
    result[active] = coef
    return shaped(result), converged


def _noise(loss: LogLoss, base: Optimum) -> float:
    """Return how far single precision steps away from this optimum; infinity where it is not to be used."""
    spreads = np.sqrt(base.moments.diagonal())
    if len(loss.codes) * base.coef.size < _SINGLE_CELLS or not (1e-6 < spreads.min() <= spreads.max() < 1e12):
        return np.inf
    # The subsets of two equal columns must tie to the last digits.
    if np.count_nonzero(np.abs(base.moments) > (1 - 1e-9) * np.outer(spreads, spreads)) > len(spreads):
        return np.inf
    gradient = replace(loss, precision=np.float32, once=True).gradients(base.coef[None])
    step = (base.inverse @ gradient.ravel()).reshape(gradient.shape)
    # Among collinear terms a step can be long, and yet move no training row.
    if np.linalg.norm(step * spreads) > _NEAR * np.sqrt(loss.weights.sum()):
        return np.inf
    return float(_lengths(loss, base.moments, step)[0])


class _Inverses:
    """Each subset's inverse Hessian, as the base's less a term of low rank."""

    def __init__(self, base: Optimum, drops: Sequence[np.ndarray], precision: type) -> None:
        self.inverse: np.ndarray = base.inverse.astype(precision, copy=False)
        self.sizes = np.array([len(drop) for drop in drops])
        self.places = np.zeros(len(drops), dtype=np.intp)
        self.held = np.zeros((len(drops), base.coef.size), dtype=bool)
        firsts = np.arange(0, base.coef.size, base.coef.shape[1])[:, None]
        # Subsets of one size are stacked, so that a round costs a few calls however many there are.
        self.stacks: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for size in np.unique(self.sizes):
            members = np.flatnonzero(self.sizes == size)
            self.places[members] = np.arange(len(members))
            held = (firsts + np.array([drops[i] for i in members.tolist()])[:, None]).reshape(
                len(members), -1
            )
            self.held[members[:, None], held] = True
            block = base.inverse[held[:, :, None], held[:, None, :]]
            moves = np.linalg.solve(block, base.inverse[held])
            self.stacks[size] = held, moves.astype(precision, copy=False)

    def times(self, subsets: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Multiply each vector by its subset's inverse Hessian."""
        return self.project(np.where(self.held[subsets], 0, vectors) @ self.inverse, subsets)

    def project(self, vectors: np.ndarray, subsets: np.ndarray) -> np.ndarray:
        """Move each vector, in place, to where its subset's terms are zero, by the base's shortest way."""
        for size, (held, moves) in self.stacks.items():
            rows = np.flatnonzero(self.sizes[subsets] == size)
            places = self.places[subsets[rows]]
            cells = rows[:, None], held[places]
            vectors[rows] -= np.einsum("ij,ijk->ik", vectors[cells], moves[places])
            vectors[cells] = 0
        return vectors


def _inverted(hessian: np.ndarray) -> np.ndarray:
    """Return the damped inverse of a Hessian, which is overwritten."""
    scale = hessian.diagonal() ** -0.5
    hessian *= np.outer(scale, scale)
    hessian[np.diag_indices(len(hessian))] += _DAMPING
    inverse = np.linalg.inv(hessian)
    inverse *= np.outer(scale, scale, out=hessian)
    return inverse


def _lengths(loss: LogLoss, moments: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return how far each step moves the log-odds; the penalty covers what no training row sees."""
    flat = steps.reshape(len(steps) * steps.shape[1], len(moments))
    squares = np.vecdot(flat @ moments + loss.penalty * flat, flat).reshape(steps.shape[:2]).sum(axis=1)
    return np.sqrt(np.abs(squares) / loss.weights.sum())
