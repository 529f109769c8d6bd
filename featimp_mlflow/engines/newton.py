"""Minimise a logistic objective: one fit by Newton's method, then its subsets all together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featimp_mlflow.engines.log_loss import LogLoss

_TOLERANCE = 1e-6
"""A fit ends with a step that moves the log-odds by less than this, in root mean square."""
_DAMPING = 1e-10
"""Added to the Hessian's diagonal, so that collinear columns slow no step and bias no optimum."""
_ROUNDS = 100
_MEMORY = 40


@dataclass(frozen=True)
class Optimum:
    """A converged fit."""

    coef: np.ndarray
    inverse: np.ndarray
    """The inverse Hessian, with zeros for the terms that are held at zero."""


def minimise(loss: LogLoss, terms: np.ndarray, start: np.ndarray | None = None) -> Optimum | None:
    """Fit these terms tightly, with the others at zero. Return None if no optimum is found."""
    coef = np.zeros((loss.classes - 1, len(loss.penalty)))
    value = loss.value(coef)
    if start is not None and (warm := loss.value(start)) < value:
        coef, value = start, warm
    free = _flat(loss, terms)
    length = np.inf
    # Under separation each step adds about 1 to the log-odds, and near 37 the gradient rounds to zero.
    for _ in range(100 if loss.penalty.any() else 25):
        if length > 1e-3:
            hessian = loss.hessian(coef)[np.ix_(free, free)]
            if not (hessian.diagonal() > 0).all():
                return None
            scale = hessian.diagonal() ** -0.5
            hessian *= np.outer(scale, scale)
            hessian[np.diag_indices(len(free))] += _DAMPING
        gradient = loss.gradients(coef[None]).ravel()[free]
        step = np.zeros_like(coef)
        step.flat[free] = -scale * np.linalg.solve(hessian, scale * gradient)
        length = _lengths(loss, step[None])[0]
        if length < _TOLERANCE / 10:
            inverse = np.zeros((coef.size, coef.size))
            inverse[np.ix_(free, free)] = np.linalg.inv(hessian) * np.outer(scale, scale)
            return Optimum(coef + step, inverse)
        if length > 1e-3:
            for _ in range(60):
                if (trial := loss.value(coef + step)) <= value:
                    break
                step /= 2
            else:
                return None
            value = trial
        coef = coef + step
    return None


def downdate(loss: LogLoss, base: Optimum, drop: np.ndarray) -> np.ndarray:
    """Return the minimum of the base's quadratic model with these terms at zero."""
    start = _Inverses(loss, base, [drop]).project(base.coef.reshape(1, -1), np.arange(1))
    return start.reshape(base.coef.shape)


def minimise_subsets(
    loss: LogLoss, base: Optimum, drops: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the base less each array of terms. Return the coefficients, and which fits converged.

    Each fit is its own L-BFGS run that starts from the base's Hessian. They share only the matrix
    products, so none depends on the others.
    """
    shape = (-1, *base.coef.shape)
    inverses = _Inverses(loss, base, drops)
    active: np.ndarray = np.arange(len(drops))
    coef = inverses.project(np.tile(base.coef.ravel(), (len(drops), 1)), active)
    result, converged = coef.copy(), np.zeros(len(drops), dtype=bool)

    def gradients(coef: np.ndarray) -> np.ndarray:
        return loss.gradients(coef.reshape(shape)).reshape(coef.shape)

    gradient = gradients(coef)
    reach: np.ndarray = np.ones(len(drops))
    history: list[tuple[np.ndarray, ...]] = []
    for _ in range(_ROUNDS):
        step = -_two_loops(gradient, history, inverses, active)
        lengths = _lengths(loss, step.reshape(shape))
        result[active] = coef + step
        converged[active] = lengths < _TOLERANCE
        if not (going := lengths >= _TOLERANCE).all():
            active, coef, gradient, step, reach = (a[going] for a in (active, coef, gradient, step, reach))
            history = [tuple(a[going] for a in pair) for pair in history]
        if not active.size:
            break
        step *= reach[:, None]
        change = gradients(coef + step) - gradient
        slope, curvature = np.vecdot(gradient, step), np.vecdot(change, step)
        history.append((step, change, np.divide(1, curvature, out=np.zeros_like(slope), where=curvature > 0)))
        del history[:-_MEMORY]
        # A step far past its line's minimum is not taken, but still teaches the curvature.
        taken = curvature < -1.8 * slope
        coef = coef + step * taken[:, None]
        gradient = gradient + change * taken[:, None]
        reach = np.where(taken, np.minimum(1, 4 * reach), reach / 2)
    return result.reshape(shape), converged


class _Inverses:
    """Each subset's inverse Hessian, as the base's less a term of low rank."""

    def __init__(self, loss: LogLoss, base: Optimum, drops: Sequence[np.ndarray]) -> None:
        self.inverse = base.inverse
        self.sizes = np.array([len(drop) for drop in drops])
        self.places = np.zeros(len(drops), dtype=np.intp)
        self.held = np.zeros((len(drops), base.coef.size), dtype=bool)
        # Subsets of one size are stacked, so that a round costs a few calls however many there are.
        self.stacks = {}
        for size in np.unique(self.sizes):
            members = np.flatnonzero(self.sizes == size)
            self.places[members] = np.arange(len(members))
            held = np.array([_flat(loss, drops[i]) for i in members.tolist()])
            self.held[members[:, None], held] = True
            block = self.inverse[held[:, :, None], held[:, None, :]]
            self.stacks[size] = held, np.linalg.solve(block, self.inverse[held])

    def project(self, vectors: np.ndarray, subsets: np.ndarray) -> np.ndarray:
        """Move each vector to where its subset's terms are zero, by the base's shortest way."""
        vectors = vectors.copy()
        for size, (held, moves) in self.stacks.items():
            rows = np.flatnonzero(self.sizes[subsets] == size)
            places = self.places[subsets[rows]]
            cells = rows[:, None], held[places]
            vectors[rows] -= (vectors[cells][:, None] @ moves[places])[:, 0]
            vectors[cells] = 0
        return vectors


def _two_loops(
    gradient: np.ndarray, history: list[tuple[np.ndarray, ...]], inverses: _Inverses, subsets: np.ndarray
) -> np.ndarray:
    """Apply each BFGS inverse Hessian (Nocedal and Wright, Numerical Optimization, algorithm 7.4)."""
    vector, shares = gradient.copy(), []
    for step, change, reciprocal in reversed(history):
        shares.append(reciprocal * np.vecdot(step, vector))
        vector -= shares[-1][:, None] * change
    vector[inverses.held[subsets]] = 0
    vector = inverses.project(vector @ inverses.inverse, subsets)
    for step, change, reciprocal in history:
        vector += (shares.pop() - reciprocal * np.vecdot(change, vector))[:, None] * step
    return vector


def _flat(loss: LogLoss, terms: np.ndarray) -> np.ndarray:
    """Return these terms' places among the flattened coefficients."""
    return (np.arange(loss.classes - 1)[:, None] * len(loss.penalty) + terms).ravel()


def _lengths(loss: LogLoss, steps: np.ndarray) -> np.ndarray:
    """Return how far each step moves the log-odds; the penalty covers what no training row sees."""
    flat = steps.reshape(-1, steps.shape[2])
    squares = np.vecdot(flat @ loss.moments + loss.penalty * flat, flat).reshape(len(steps), -1).sum(axis=1)
    return np.sqrt(np.abs(squares) / loss.moments[-1, -1])
