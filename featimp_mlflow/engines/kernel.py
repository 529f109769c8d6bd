"""The kernel engine: build each subset's kernel by matrix products, and solve on few rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.svm import SVC, SVR
from sklearn.utils.class_weight import compute_class_weight

from featimp_mlflow.core.problem import Predictions, Response
from featimp_mlflow.engines import acceptance
from featimp_mlflow.engines.chunks import dense, row_chunks, size_in_bytes
from featimp_mlflow.engines.interface import Design

BATCH = 8

_SHARED = {"C", "cache_size", "coef0", "degree", "gamma", "kernel", "max_iter", "shrinking", "tol", "verbose"}
_CLASSES = {"break_ties", "class_weight", "decision_function_shape", "probability", "random_state"}
_KNOWN = {SVC: _SHARED | _CLASSES, SVR: _SHARED | {"epsilon"}}
_MAX_ROWS = 6000
_MAX_CELLS = 10_000_000
_NEAR = 0.1
"""Rows within this distance of the margin may become support vectors when a column goes."""


class _Kernel:
    """The estimator's kernel on some columns, as a function of one matrix product."""

    def __init__(self, estimator: Any, X: np.ndarray, gamma: float) -> None:
        self.estimator = estimator
        ones = np.ones((len(X), 1))
        if estimator.kernel == "rbf":
            half_norms = -0.5 * np.vecdot(X, X)[:, None]
            self.left = np.hstack([X, half_norms, ones])
            self.right = 2 * gamma * np.hstack([X, ones, half_norms])
        elif estimator.kernel == "poly":
            self.left, self.right = np.hstack([X, ones]), np.hstack([gamma * X, estimator.coef0 * ones])
        else:
            self.left = self.right = X

    def matrix(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the kernel between two sets of rows."""
        left, right = self.left[rows], self.right[columns].T
        matrix = np.empty((len(rows), len(columns)))
        for chunk in row_chunks(*matrix.shape, least=96):
            part = np.matmul(left[chunk], right, out=matrix[chunk])
            if self.estimator.kernel == "rbf":
                np.exp(part, out=part)
            elif self.estimator.kernel == "poly":
                factor = part.copy()  # NumPy's power is many times slower than repeated products.
                part.fill(1)
                for _ in range(self.estimator.degree):
                    part *= factor
        return matrix


@dataclass(frozen=True)
class _Machine:
    """A fitted support vector machine, with one decision for each pair of classes."""

    kernel: _Kernel
    support: np.ndarray
    dual: np.ndarray
    intercept: np.ndarray

    def decisions(self, rows: np.ndarray) -> np.ndarray:
        """Return (row, pair) values; a positive one votes for the pair's first class."""
        values = np.empty((len(rows), len(self.intercept)))
        for chunk in row_chunks(len(rows), len(self.support)):
            values[chunk] = self.kernel.matrix(rows[chunk], self.support) @ self.dual + self.intercept
        return values


@dataclass(frozen=True)
class KernelSolver:
    """One fold's rows, and which of them lie near the base's margin."""

    estimator: Any
    X: np.ndarray
    """The training rows, then the test rows."""
    y: np.ndarray
    costs: np.ndarray
    """Each training row's sample weight times its class weight."""
    classes: int
    """0 for regression."""
    means: np.ndarray
    variances: np.ndarray
    """With `means`, the training columns' moments, from which gamma="scale" follows."""

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        return size_in_bytes(self.X, self.y, self.costs, *self.base)

    @cached_property
    def base(self) -> tuple[np.ndarray, np.ndarray]:
        """The base's test decisions, and the training rows near its margin."""
        machine = self._fit(self._kernel(np.arange(self.X.shape[1])), self._train)
        near = self._train[self._slack(machine, self._train) < _NEAR]
        return machine.decisions(self._test), np.union1d(near, machine.support)

    def predict(self, drops: Sequence[np.ndarray], needs: frozenset[Response]) -> Predictions:
        """Predict the test rows once for each array of design columns to take away."""
        return self.responses(np.array([self._decisions(np.asarray(d, dtype=np.intp)) for d in drops]), needs)

    def without(self, columns: np.ndarray) -> "KernelSolver":
        """Return the solver of the design less these columns."""
        keep = np.delete(np.arange(self.X.shape[1]), np.asarray(columns, dtype=np.intp))
        return replace(self, X=self.X[:, keep], means=self.means[keep], variances=self.variances[keep])

    def responses(self, decisions: np.ndarray, needs: frozenset[Response]) -> Predictions:
        """Turn (subset, row, pair) decisions into the responses that are needed."""
        if not self.classes:
            return {"predict": decisions[:, :, 0]}
        votes = self._votes(decisions > 0, decisions <= 0)
        confidence = decisions @ self._signs.T
        scores = votes + confidence / (3 * (np.abs(confidence) + 1))
        found: Predictions = {}
        if "predict" in needs:
            found["predict"] = (scores if self.estimator.break_ties else votes).argmax(axis=2)
        if "decision_function" in needs:
            found["decision_function"] = -decisions[:, :, 0] if self.classes == 2 else scores
        return found

    @cached_property
    def _train(self) -> np.ndarray:
        return np.flatnonzero(self.costs)

    @cached_property
    def _test(self) -> np.ndarray:
        return np.arange(len(self.y), len(self.X))

    @cached_property
    def _signs(self) -> np.ndarray:
        """For each class and pair: 1 if it is the pair's first class, -1 if the second, else 0."""
        first, second = np.triu_indices(self.classes, 1)
        return (np.eye(self.classes)[first] - np.eye(self.classes)[second]).T

    def _votes(self, for_first: np.ndarray, for_second: np.ndarray) -> np.ndarray:
        return for_first @ np.maximum(self._signs, 0).T + for_second @ np.maximum(-self._signs, 0).T

    def _kernel(self, keep: np.ndarray) -> _Kernel:
        gamma = self.estimator.gamma
        if gamma == "scale":
            variance = self.variances[keep].mean() + self.means[keep].var()
            gamma = 1 / (len(keep) * variance) if variance else 1.0
        elif gamma == "auto":
            gamma = 1 / len(keep)
        X = self.X[:, keep]
        if self.estimator.kernel == "rbf":
            X -= self.means[keep]  # Distances stay the same, and lose fewer digits.
        return _Kernel(self.estimator, X, gamma)

    def _decisions(self, drop: np.ndarray) -> np.ndarray:
        decisions, rows = self.base
        moves_gamma = (
            drop.size and self.estimator.kernel != "linear" and isinstance(self.estimator.gamma, str)
        )
        if not moves_gamma and not self.X[:, drop].any():
            return decisions
        kernel = self._kernel(np.delete(np.arange(self.X.shape[1]), drop))
        # A solution on some rows is the solution on all, if the others lie outside its margin.
        while 100 < len(rows) < 0.8 * len(self._train):
            machine = self._fit(kernel, rows)
            others = np.setdiff1d(self._train, rows, assume_unique=True)
            slack = self._slack(machine, others)
            if slack.min() < -self.estimator.tol:
                rows = np.union1d(rows, others[slack < _NEAR])
                continue
            decisions = machine.decisions(self._test)
            if self._settled(machine, decisions):
                return decisions
            break
        return self._fit(kernel, self._train).decisions(self._test)

    def _fit(self, kernel: _Kernel, rows: np.ndarray) -> _Machine:
        names = ("C", "cache_size", "shrinking", "tol", *(() if self.classes else ("epsilon",)))
        settings = {name: getattr(self.estimator, name) for name in names}
        model = SVC(**settings, random_state=0) if self.classes else SVR(**settings)
        model.kernel = "precomputed"
        with config_context(assume_finite=True, skip_parameter_validation=True):
            model.fit(kernel.matrix(rows, rows), self.y[rows], sample_weight=self.costs[rows])
        support = rows[model.support_]
        if not self.classes:
            return _Machine(kernel, support, model.dual_coef_.T, model.intercept_)
        # libsvm packs a support vector's weights against each other class into classes - 1 rows.
        dual = np.zeros((len(support), self._signs.shape[1]))
        pairs = np.nonzero(self._signs)[1].reshape(self.classes, -1)
        np.put_along_axis(dual, pairs[self.y[support]], model.dual_coef_.T, axis=1)
        sign = -1 if self.classes == 2 else 1  # scikit-learn turns libsvm's sign round for two classes.
        return _Machine(kernel, support, sign * dual, sign * model.intercept_)

    def _slack(self, machine: _Machine, rows: np.ndarray) -> np.ndarray:
        """Return how far outside the margin each training row lies, at its nearest."""
        decisions = machine.decisions(rows)
        if not self.classes:
            return self.estimator.epsilon - np.abs(decisions[:, 0] - self.y[rows])
        signs = self._signs[self.y[rows]]
        return np.min(signs * decisions, axis=1, where=signs != 0, initial=np.inf) - 1

    def _settled(self, machine: _Machine, decisions: np.ndarray) -> bool:
        """Say whether solving on all rows would give the same intercepts and the same classes."""
        share = np.abs(machine.dual) / (self.estimator.C * self.costs[machine.support, None])
        if not ((share > 1e-6) & (share < 1 - 1e-6)).any(axis=0).all():
            return False  # With no vector on the margin itself, the other rows place the intercept.
        if not self.classes:
            return True
        doubt = 2 * self.estimator.tol
        sure = self._votes(decisions > doubt, decisions < -doubt)
        possible = self._votes(decisions >= -doubt, decisions <= doubt)
        if not self.estimator.break_ties:
            earlier_wins = np.linspace(0.5, 0, self.classes)
            sure, possible = sure + earlier_wins, possible + earlier_wins
        return bool(((possible >= sure.max(axis=1, keepdims=True)).sum(axis=1) == 1).all())


def refusal(estimator: Any, design: Design) -> str | None:
    """Say in a clause why this engine cannot, or should not, take this estimator and design."""
    if reason := acceptance.unknown_estimator(estimator, _KNOWN):
        return reason
    if estimator.kernel not in ("rbf", "linear", "poly") or (
        estimator.kernel == "poly" and estimator.coef0 < 0
    ):
        return "it takes only the rbf and linear kernels, and poly with coef0 of 0 or more"
    if estimator.max_iter != -1:
        return "max_iter may stop the fit short of the optimum"
    if getattr(estimator, "probability", False) not in (False, "deprecated"):
        return "probability=True calibrates on random folds of its own"
    if getattr(estimator, "decision_function_shape", "ovr") != "ovr":
        return "it takes only decision_function_shape='ovr'"
    rows, width = design.X_train.shape
    if rows > _MAX_ROWS or (rows + design.X_test.shape[0]) * width > _MAX_CELLS:
        return f"the kernel of {rows:,} rows and {width:,} columns would need too much memory"
    if reason := acceptance.unusable_data(estimator, design):
        return reason
    y, costs, classes = _targets(estimator, design)
    if classes and (costs.min() < 0 or not np.bincount(y, costs).all()):
        return "a class has no weight"
    return acceptance.too_sparse(design.X_train, width)


def solver(estimator: Any, design: Design) -> KernelSolver:
    """Fit the base."""
    train = dense(design.X_train)
    X = np.vstack([train, dense(design.X_test)])
    y, costs, classes = _targets(estimator, design)
    return KernelSolver(clone(estimator), X, y, costs, classes, train.mean(axis=0), train.var(axis=0))


def disagreement(solver: KernelSolver, estimator: Any, design: Design) -> str | None:
    """Say in a clause how the base differs from the estimator's own fit, or return None."""
    model = acceptance.own_fit(estimator, design.X_train, design.y_train, design.weights)
    ours = solver.base[0]
    if solver.classes:
        theirs = model.set_params(decision_function_shape="ovo").decision_function(design.X_test)
        theirs = -theirs if solver.classes == 2 else theirs
    else:
        theirs = model.predict(design.X_test)
    gap = np.abs(ours - theirs.reshape(ours.shape)).max()
    if gap <= 20 * estimator.tol + 1e-5 * np.abs(ours).max():
        return None
    return f"the estimator's own decision values differ by up to {gap:.2g}"


def _targets(estimator: Any, design: Design) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the target as numbers, the rows' weights, and the number of classes."""
    y = design.y_train
    costs = np.ones(len(y)) if design.weights is None else np.asarray(design.weights, dtype=float)
    if type(estimator) is SVR:
        return np.asarray(y, dtype=float), costs, 0
    classes, codes = np.unique(y, return_inverse=True)
    by_class = compute_class_weight(estimator.class_weight, classes=classes, y=y)
    return codes, costs * by_class[codes], len(classes)
