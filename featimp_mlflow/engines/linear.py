"""The linear engine: every subset of a least-squares or ridge model from one pass over the rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.utils.class_weight import compute_sample_weight

from featimp_mlflow.core.algebra import row_chunks
from featimp_mlflow.core.problem import Predictions, Response, Table
from featimp_mlflow.engines import acceptance
from featimp_mlflow.engines.deferred import LEAST_ROWS, Deferred
from featimp_mlflow.engines.interface import Design
from featimp_mlflow.engines.least_squares import LeastSquares, inflation, solve
from featimp_mlflow.engines.tables import at_hand, dense, informative_columns, size_in_bytes

BATCH = 256

_SHARED = {"copy_X", "fit_intercept", "positive", "tol"}
_RIDGE = _SHARED | {"alpha", "max_iter", "random_state", "solver"}
_KNOWN = {LinearRegression: _SHARED | {"n_jobs"}, Ridge: _RIDGE, RidgeClassifier: _RIDGE | {"class_weight"}}
_MAX_CELLS = 25_000_000
_MAX_GRAM_INFLATION = 1e5


@dataclass(frozen=True)
class LinearSolver:
    """One fold's fit. It keeps the test rows, but only a summary of the training rows."""

    fit: LeastSquares
    X_test: Table
    columns: np.ndarray
    """For each column of the fit, its place in `X_test`."""
    fitted: np.ndarray
    """For each design column, whether the fit has it; constant columns are left out."""
    x_mean: np.ndarray
    y_mean: np.ndarray
    classifies: bool

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        return size_in_bytes(self.X_test, self.fit.table) + 2 * self.fit.root.nbytes

    def predict(self, drops: Sequence[np.ndarray], needs: frozenset[Response]) -> Predictions:
        """Predict the test rows once for each array of design columns to take away."""
        drops = [self._in_fit(drop) for drop in drops]
        values = self.values(self._coefficients(drops), self.X_test)
        if unchanged := [i for i, drop in enumerate(drops) if not drop.size]:
            # On its own, because a matrix product rounds differently with the size of the batch.
            values[unchanged] = self.values(self.fit.coef.T[None], self.X_test)
        if not self.classifies:
            return {"predict": values[:, :, 0]}
        binary = values.shape[2] == 1
        found: Predictions = {}
        if "predict" in needs:
            found["predict"] = (values[:, :, 0] > 0).astype(np.intp) if binary else values.argmax(axis=2)
        if "decision_function" in needs:
            found["decision_function"] = values[:, :, 0] if binary else values
        return found

    def without(self, columns: np.ndarray) -> "LinearSolver":
        """Return the solver of the design less these columns."""
        keep = np.delete(np.arange(len(self.columns)), self._in_fit(columns))
        fitted = np.delete(self.fitted, np.asarray(columns, dtype=np.intp))
        return replace(self, fit=self.fit.keeping(keep), columns=self.columns[keep], fitted=fitted)

    def values(self, coef: np.ndarray, X: Table) -> np.ndarray:
        """Apply coefficients (subset, target, column) to X, giving (subset, row, target)."""
        subsets, targets, _ = coef.shape
        full = np.zeros((subsets, targets, X.shape[1]))
        full[:, :, self.columns] = coef
        values = np.ascontiguousarray(full.reshape(subsets * targets, -1) @ X.T).reshape(subsets, targets, -1)
        values += (self.y_mean - full @ self.x_mean)[:, :, None]
        return values.transpose(0, 2, 1)

    def _in_fit(self, drop: np.ndarray) -> np.ndarray:
        drop = np.asarray(drop, dtype=np.intp)
        return np.searchsorted(self._places, drop[self.fitted[drop]])

    @cached_property
    def _places(self) -> np.ndarray:
        return np.flatnonzero(self.fitted)

    def _coefficients(self, drops: list[np.ndarray]) -> np.ndarray:
        fit = self.fit
        width, rank = fit.root.shape
        moves = np.zeros((len(drops), len(self.y_mean), rank))
        doubtful = []
        for i, drop in enumerate(drops):
            if 0 < len(drop) < width:
                move = fit.downdate(drop)
                if move is None:
                    doubtful.append(i)
                else:
                    moves[i] = move.T
        coef = fit.coef.T - np.tensordot(moves, fit.root, axes=(2, 1))
        for i in doubtful:
            keep = np.delete(np.arange(width), drops[i])
            coef[i][:, keep] = fit.keeping(keep).coef.T
        for i, drop in enumerate(drops):
            coef[i][:, drop] = 0
        return coef


def refusal(estimator: Any, design: Design) -> str | None:
    """Say in a clause why this engine cannot, or should not, take this estimator and design."""
    if reason := acceptance.unknown_estimator(estimator, _KNOWN):
        return reason
    if estimator.positive:
        return "positive=True has no closed form"
    if np.ndim(getattr(estimator, "alpha", 0)):
        return "alpha is not a single number"
    rows, width = design.X_train.shape
    if min(rows, width) * width > _MAX_CELLS:
        return f"a design of {rows:,} rows and {width:,} columns would need too much memory"
    if sparse.issparse(design.X_train) and (reason := acceptance.too_sparse(design.X_train, width)):
        return reason
    return acceptance.unusable_data(estimator, design)


def solver(estimator: Any, design: Design) -> LinearSolver:
    """Fit the base."""
    X, (Y, weights) = design.X_train, _targets(estimator, design)
    x_mean, y_mean = np.zeros(X.shape[1]), np.zeros(Y.shape[1])
    if estimator.fit_intercept:
        shares = np.full(len(Y), 1 / len(Y)) if weights is None else weights / weights.sum()
        x_mean, y_mean = X.average(weights) if isinstance(X, Deferred) else shares @ X, shares @ Y
    fitted = informative_columns(X, estimator.fit_intercept)
    columns = np.flatnonzero(fitted)
    width = len(columns)

    def centred(least: int) -> Iterator[np.ndarray]:
        # Longer chunks are gathered faster, but only a long table has room for them.
        for rows in row_chunks(len(Y), width, max(least, min(2 * LEAST_ROWS, len(Y) // 8))):
            part = dense(X[rows])
            chunk = np.empty_like(part, shape=(len(part), width + Y.shape[1]))
            np.subtract(part if fitted.all() else part[:, columns], x_mean[columns], out=chunk[:, :width])
            chunk[:, width:] = Y[rows] - y_mean
            if weights is not None:
                chunk *= np.sqrt(weights[rows, None])
            yield chunk

    alpha = float(getattr(estimator, "alpha", 0))
    cutoff = 0.0 if alpha else max(estimator.tol if type(estimator) is LinearRegression else 0, 1e-12)
    if len(Y) < width:
        table = np.vstack(list(centred(LEAST_ROWS)))
    else:
        table, alpha = _compress(centred, width, Y.shape[1], alpha), 0.0
    fit = solve(table[:, :width], table[:, width:], alpha, cutoff)
    return LinearSolver(
        fit, at_hand(design.X_test), columns, fitted, x_mean, y_mean, type(estimator) is RidgeClassifier
    )


def disagreement(solver: LinearSolver, model: Any, design: Design) -> str | None:
    """Say in a clause how the base differs from the estimator's own fit, or return None."""
    X = acceptance.probe_rows(design)
    ours = solver.values(solver.fit.coef.T[None], X)[0]
    theirs = X @ np.atleast_2d(model.coef_).T + model.intercept_
    spread = 1.0 if solver.classifies else float(np.std(design.y_train)) or 1.0
    gap = np.sqrt(np.mean((ours - theirs) ** 2)) / spread
    # An iterative solver stops near the solution, and its refits would be no nearer.
    default = "lsqr" if sparse.issparse(design.X_train) else "svd"
    direct = getattr(model, "solver_", default) in ("cholesky", "svd")
    if gap <= (1e-8 if direct else 2e-3):
        return None
    return f"the estimator's own predictions are {gap:.1g} standard deviations from the exact solution's"


def _targets(estimator: Any, design: Design) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the columns to regress on the design, and the rows' weights."""
    y, weights = design.y_train, design.weights
    if type(estimator) is not RidgeClassifier:
        return np.asarray(y, dtype=float)[:, None], weights
    if estimator.class_weight:
        weights = compute_sample_weight(estimator.class_weight, y) * (1 if weights is None else weights)
    classes = np.unique(y)
    return np.where(y[:, None] == (classes[1:] if len(classes) == 2 else classes), 1.0, -1.0), weights


def _compress(
    chunks: Callable[[int], Iterator[np.ndarray]], width: int, targets: int, alpha: float
) -> np.ndarray:
    """Return `width` rows on which plain least squares is the penalised problem of all the rows."""
    gram = alpha * np.eye(width + targets)
    for chunk in chunks(LEAST_ROWS):
        gram += chunk.T @ chunk
    with suppress(np.linalg.LinAlgError):
        factor = np.linalg.cholesky(gram[:width, :width], upper=True)
        inverse = np.linalg.inv(factor)
        if inflation(factor, inverse) < _MAX_GRAM_INFLATION:
            return np.hstack([factor, inverse.T @ gram[:width, width:]])
    # The Gram matrix squares the condition number; the slower QR does not.
    factor = np.sqrt(alpha) * np.eye(width, width + targets)
    for chunk in chunks(4 * width + 1):
        factor = np.asarray(np.linalg.qr(np.vstack([chunk, factor]), mode="r"))
    return factor[:width]
