"""The kernel engine: build each subset's kernel by matrix products, and solve on few rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.svm import SVC, SVR
from sklearn.utils.class_weight import compute_class_weight

from featimp_mlflow.core.problem import Predictions, Response
from featimp_mlflow.engines import acceptance, svm
from featimp_mlflow.engines.interface import Design
from featimp_mlflow.engines.tables import dense, size_in_bytes

BATCH = 8

_SHARED = {"C", "cache_size", "coef0", "degree", "gamma", "kernel", "max_iter", "shrinking", "tol", "verbose"}
_CLASSES = {"break_ties", "class_weight", "decision_function_shape", "probability", "random_state"}
_KNOWN = {SVC: _SHARED | _CLASSES, SVR: _SHARED | {"epsilon"}}
_MAX_ROWS = 6000
_MAX_CELLS = 10_000_000
_MAX_KEPT = 4_000_000
_MAX_CLASSES = 50
_MIN_SCREENED = 200
_SHARE_A_CLASS = 1 / 8
_NEAR = 0.1
"""Rows within this distance of the margin may become support vectors when a column goes."""


@dataclass(frozen=True)
class _Base:
    """The base's test decisions, and what it leaves for the subsets."""

    decisions: np.ndarray
    near: np.ndarray
    """The training rows inside the margin or near it."""
    closeness: tuple[np.ndarray, ...]
    """Minus the squared distances from `near` to itself and to the other rows, if worth keeping."""
    patience: int
    """The iterations allowed on chosen rows, where libsvm can stall though it does not on all."""


@dataclass
class KernelSolver:
    """One fold's rows, and the base fitted on them."""

    estimator: Any
    X: np.ndarray
    """The training rows that have weight, sorted by class; then the test rows."""
    y: np.ndarray
    costs: np.ndarray
    """Each training row's sample weight times its class weight."""
    classes: int
    """0 for regression."""
    means: np.ndarray
    variances: np.ndarray
    """With `means`, the training columns' moments, from which gamma="scale" follows."""

    def __post_init__(self) -> None:
        self.base = self._fit_base()

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        return size_in_bytes(self.X, self.y, self.costs, self.base.decisions, *self.base.closeness)

    def predict(self, drops: Sequence[np.ndarray], needs: frozenset[Response]) -> Predictions:
        """Predict the test rows once for each array of design columns to take away."""
        decisions = np.array([self._decisions(np.asarray(drop, dtype=np.intp)) for drop in drops])
        if not self.classes:
            return {"predict": decisions[:, :, 0]}
        votes = svm.votes(decisions > 0, decisions <= 0, self.classes)
        confidence = decisions @ svm.pair_signs(self.classes).T
        scores = votes + confidence / (3 * (np.abs(confidence) + 1))
        found: Predictions = {}
        if "predict" in needs:
            found["predict"] = (scores if self.estimator.break_ties else votes).argmax(axis=2)
        if "decision_function" in needs:
            found["decision_function"] = -decisions[:, :, 0] if self.classes == 2 else scores
        return found

    def without(self, columns: np.ndarray) -> "KernelSolver":
        """Return the solver of the design less these columns."""
        keep = np.delete(np.arange(self.X.shape[1]), np.asarray(columns, dtype=np.intp))
        X = self.X.take(keep, axis=1)
        return replace(self, X=X, means=self.means[keep], variances=self.variances[keep])

    def _fit_base(self) -> _Base:
        train, every = np.arange(len(self.y)), np.arange(self.X.shape[1])
        kernel = self._kernel(every)
        machine = self._fit(kernel.square(train), train)
        values = machine.decide(kernel, train, np.arange(len(self.X)))
        near = np.flatnonzero((self._slack(values, train).min(axis=1) < _NEAR) | machine.dual.any(axis=1))
        closeness: tuple[np.ndarray, ...] = ()
        # Outside this range, distances that matter overflow or underflow in single precision.
        single = self.estimator.kernel == "rbf" and 1e-20 < self._gamma(every) < 1e20
        if single and self._screens(near) and len(near) * len(self.X) < _MAX_KEPT:
            closeness = tuple(svm.closeness(self.X, near, rows) for rows in (near, self._besides(near)))
        return _Base(values[len(train) :].copy(), near, closeness, 10_000 + 10 * int(machine.steps.max()))

    def _decisions(self, drop: np.ndarray) -> np.ndarray:
        """Return the test rows' decisions without these columns."""
        keep = np.delete(np.arange(self.X.shape[1]), drop)
        follows_columns = self.estimator.kernel != "linear" and isinstance(self.estimator.gamma, str)
        if not drop.size or not (follows_columns or self.X[:, drop].any()):
            return self.base.decisions
        kernel = cache(lambda: self._kernel(keep))
        rows, patience = self.base.near, self.base.patience
        dropped, gamma = self.X[:, drop], self._gamma(keep)
        # A solution on some rows is the solution on all, if the others lie outside its margin.
        while self._screens(rows):
            rest = self._besides(rows)
            if rows is self.base.near and self.base.closeness and self._rounding_is_small(dropped, gamma):
                within, across = self.base.closeness
                machine = self._fit(svm.rbf_without(within, dropped, gamma, rows, rows), rows, patience)
                values = machine.decisions(svm.rbf_without(across, dropped, gamma, rows, rest))
            else:
                machine = self._fit(kernel().square(rows), rows, patience)
                values = machine.decide(kernel(), rows, rest)
            others = rest[rest < len(self.y)]
            slack, decisions = self._slack(values, others), values[len(others) :]
            wrong = slack.min(axis=0) < -self.estimator.tol
            if wrong.mean() > 0.25:
                rows = np.union1d(rows, others[slack.min(axis=1) < _NEAR])
                continue
            wrong |= ~machine.anchored | (machine.steps >= patience)
            for pair in np.flatnonzero(wrong).tolist():
                decisions[:, pair] = self._exact(kernel(), self._rows_of(pair))[:, 0]
            for pair in self._close_calls(decisions) if self.classes else ():
                decisions[:, pair] = self._exact(kernel(), self._rows_of(pair))[:, 0]
            return decisions
        return self._exact(kernel(), np.arange(len(self.y)))

    def _rounding_is_small(self, dropped: np.ndarray, gamma: float) -> bool:
        """Say whether subtracting these columns in single precision moves a decision far less than `tol`."""
        of_kernel = np.finfo(np.float32).eps * (1 + 4 * gamma * np.vecdot(dropped, dropped).max())
        weight = self.estimator.C * np.linalg.norm(self.costs[self.base.near])
        return bool(of_kernel * weight < self.estimator.tol / 10)

    def _screens(self, rows: np.ndarray) -> bool:
        """Say whether solving on these rows first should save time."""
        # A close call is solved again on all the rows of its pair, which with few classes is most rows.
        share = min(0.8, max(self.classes, 2) * _SHARE_A_CLASS)
        return len(self.y) > _MIN_SCREENED and 0 < len(rows) < share * len(self.y)

    def _besides(self, rows: np.ndarray) -> np.ndarray:
        return np.delete(np.arange(len(self.X)), rows)

    def _rows_of(self, pair: int) -> np.ndarray:
        return np.flatnonzero(svm.pair_signs(self.classes)[self.y, pair] if self.classes else self.costs)

    def _gamma(self, keep: np.ndarray) -> float:
        if self.estimator.gamma == "scale":
            variance = self.variances[keep].mean() + self.means[keep].var()
            return 1 / (len(keep) * variance) if variance else 1.0
        return 1 / len(keep) if self.estimator.gamma == "auto" else self.estimator.gamma

    def _kernel(self, keep: np.ndarray) -> svm.Kernel:
        return svm.Kernel(self.estimator, self.X.take(keep, axis=1), self._gamma(keep))

    def _fit(self, matrix: np.ndarray, rows: np.ndarray, max_iter: int = -1) -> svm.Machine:
        return svm.fit(self.estimator, matrix, self.y[rows], self.costs[rows], max_iter)

    def _exact(self, kernel: svm.Kernel, rows: np.ndarray) -> np.ndarray:
        """Return the test decisions of a fit on these rows, which takes the same steps as a refit."""
        test = np.arange(len(self.y), len(self.X))
        return self._fit(kernel.square(rows), rows).decide(kernel, rows, test)

    def _slack(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return how far outside each pair's margin these rows lie; `values` starts with theirs."""
        if not self.classes:
            return self.estimator.epsilon - np.abs(values[: len(rows)] - self.y[rows, None])
        signs = svm.pair_signs(self.classes)[self.y[rows]]
        return np.where(signs, signs * values[: len(rows)] - 1, np.inf)

    def _close_calls(self, decisions: np.ndarray) -> np.ndarray:
        """Return the pairs in which the solver's tolerance could decide a test row's class."""
        close = np.abs(decisions) <= 2 * self.estimator.tol
        sure = svm.votes((decisions > 0) & ~close, (decisions < 0) & ~close, self.classes)
        possible = sure + svm.votes(close, close, self.classes)
        contested = (possible >= sure.max(axis=1, keepdims=True)).sum(axis=1) > 1
        return np.flatnonzero(close[contested].any(axis=0))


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
    if classes and not np.bincount(y, costs).all():
        return "a class has no weight"
    if classes > _MAX_CLASSES:
        return f"{classes} classes make too many pairs"
    if estimator.kernel == "rbf" and estimator.gamma != "scale":
        gamma = 1 if estimator.gamma == "auto" else estimator.gamma
        if gamma * abs(design.X_train).max() ** 2 > 1e9:
            return "the values are so large for this gamma that rounding decides the kernel"
    return acceptance.too_sparse(design.X_train, width) if sparse.issparse(design.X_train) else None


def solver(estimator: Any, design: Design) -> KernelSolver:
    """Fit the base."""
    train = dense(design.X_train)
    y, costs, classes = _targets(estimator, design)
    order = np.argsort(y, kind="stable") if classes else np.arange(len(y))
    order = order[costs[order] > 0]
    X = np.ascontiguousarray(np.vstack([train[order], dense(design.X_test)]))
    means = train.mean(axis=0)
    if estimator.kernel == "rbf":
        X -= means  # Distances stay the same, and lose fewer digits.
    return KernelSolver(clone(estimator), X, y[order], costs[order], classes, means, train.var(axis=0))


def disagreement(solver: KernelSolver, model: Any, design: Design) -> str | None:
    """Say in a clause how the base differs from the estimator's own fit, or return None."""
    ours = solver.base.decisions
    if solver.classes:
        theirs = model.set_params(decision_function_shape="ovo").decision_function(design.X_test)
        theirs = -theirs if solver.classes == 2 else theirs
    else:
        theirs = model.predict(design.X_test)
    gap = np.abs(ours - theirs.reshape(ours.shape)).max()
    if gap <= 20 * model.tol + 1e-5 * np.abs(ours).max():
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
