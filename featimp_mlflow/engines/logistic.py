"""The logistic engine: every subset starts from the base's optimum and Hessian."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight

from featimp_mlflow.core.problem import Predictions, Response
from featimp_mlflow.engines import acceptance, newton
from featimp_mlflow.engines.chunks import dense, informative_columns, size_in_bytes
from featimp_mlflow.engines.interface import Design
from featimp_mlflow.engines.log_loss import LogLoss, sigmoid_of_minus, softmax

BATCH = 128

_KNOWN = {
    LogisticRegression: {
        *("C", "alpha", "class_weight", "dual", "fit_intercept", "intercept_scaling", "l1_ratio", "max_iter"),
        *("n_jobs", "penalty", "random_state", "solver", "tol", "verbose", "warm_start"),
    }
}
_MAX_UNKNOWNS = 2500
_SMALL_CELLS = 2_000_000


@dataclass(frozen=True)
class LogisticSolver:
    """One fold's optimum."""

    estimator: Any
    design: Design
    loss: LogLoss
    columns: np.ndarray
    """For each column still present, its place in the design."""
    terms: np.ndarray
    """For each term of the loss, whether it is fitted; constant and removed columns are not."""
    base: newton.Optimum | None
    """None when there is no optimum, as under separation with no penalty."""

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        loss, design = self.loss, self.design
        tables = [design.X_train, design.X_test, design.y_train, loss.codes, loss.weights, loss.moments]
        if sparse.issparse(design.X_train) and not sparse.issparse(loss.X):
            tables.append(loss.X)
        return size_in_bytes(*tables) + (self.base.inverse.nbytes if self.base else 0)

    def predict(self, drops: Sequence[np.ndarray], needs: frozenset[Response]) -> Predictions:
        """Predict the test rows once for each array of design columns to take away."""
        drops = [self._fitted(drop) for drop in drops]
        changed = [i for i, drop in enumerate(drops) if drop.size]
        classes = self.loss.classes
        scores = np.empty((len(drops), 1 if classes == 2 else classes, self.design.X_test.shape[0]))
        if len(changed) < len(drops):
            # On its own, because a matrix product rounds differently with the size of the batch.
            scores[:] = self._scores(self.base, self.terms)
        doubtful: dict[int, np.ndarray | None] = dict.fromkeys(changed)
        if self.base and changed:
            coef, converged = newton.minimise_subsets(self.loss, self.base, [drops[i] for i in changed])
            scores[changed] = self.loss.scores(coef, self.design.X_test)
            doubtful = {changed[i]: coef[i] for i in np.flatnonzero(~converged)}
        for i, start in doubtful.items():
            terms = self._less(drops[i])
            # With no optimum for the base, its subsets must stop where the estimator stops too.
            optimum = self.base and newton.minimise(self.loss, np.flatnonzero(terms), start)
            scores[i] = self._scores(optimum, terms)
        return _responses(scores, needs)

    def without(self, columns: np.ndarray) -> "LogisticSolver":
        """Return the solver of the design less these columns."""
        drop, base = self._fitted(columns), self.base
        terms = self._less(drop)
        if drop.size:
            start = newton.downdate(self.loss, base, drop) if base else None
            base = newton.minimise(self.loss, np.flatnonzero(terms), start)
        left = np.delete(self.columns, np.asarray(columns, dtype=np.intp))
        return replace(self, columns=left, terms=terms, base=base)

    def _fitted(self, drop: np.ndarray) -> np.ndarray:
        places = self.columns[np.asarray(drop, dtype=np.intp)]
        return places[self.terms[places]]

    def _less(self, drop: np.ndarray) -> np.ndarray:
        terms = self.terms.copy()
        terms[drop] = False
        return terms

    def _scores(self, optimum: newton.Optimum | None, terms: np.ndarray) -> np.ndarray:
        """Score the test rows at the optimum or, lacking one, with the estimator's own fit."""
        design = self.design
        if optimum:
            return self.loss.scores(optimum.coef[None], design.X_test)[0]
        keep = self.columns[terms[self.columns] == self.terms[self.columns]]
        model = acceptance.own_fit(self.estimator, design.X_train[:, keep], design.y_train, design.weights)
        return np.atleast_2d(model.decision_function(design.X_test[:, keep]).T)


def refusal(estimator: Any, design: Design) -> str | None:
    """Say in a clause why this engine cannot, or should not, take this estimator and design."""
    if reason := acceptance.unknown_estimator(estimator, _KNOWN):
        return reason
    if _strength(estimator) is None:
        return "it takes only an L2 penalty or none"
    if reason := acceptance.unusable_data(estimator, design):
        return reason
    unknowns = (design.X_train.shape[1] + 1) * (len(np.unique(design.y_train)) - 1)
    if unknowns > _MAX_UNKNOWNS:
        return f"the Hessian of {unknowns:,} coefficients would cost more than it saves"
    # Unlike a ridge refit, a logistic one forms no Gram matrix, so this holds for dense dummies too.
    return acceptance.too_sparse(design.X_train, unknowns)


def solver(estimator: Any, design: Design) -> LogisticSolver:
    """Fit the base."""
    X, y = design.X_train, design.y_train
    classes = np.unique(y)
    codes = np.searchsorted(classes, y)
    weights = np.ones(len(y)) if design.weights is None else np.asarray(design.weights, dtype=float)
    if estimator.class_weight is not None:
        by_class = compute_class_weight(estimator.class_weight, classes=classes, y=y, sample_weight=weights)
        weights = weights * by_class[codes]
    if sparse.issparse(X):
        X = dense(X) if X.shape[0] * X.shape[1] <= max(_SMALL_CELLS, 4 * X.nnz) else sparse.csr_array(X)

    penalty = np.full(X.shape[1] + 1, _strength(estimator))
    # liblinear's intercept is the penalised coefficient of a column that holds intercept_scaling.
    penalty[-1] *= (
        _setting(estimator, "intercept_scaling", 1) ** -2.0 if estimator.solver == "liblinear" else 0
    )
    intercept = bool(estimator.fit_intercept)
    terms = np.append(informative_columns(X, intercept and not penalty[-1]), intercept)
    loss = LogLoss(X, codes, weights, penalty, len(classes))
    base = newton.minimise(loss, np.flatnonzero(terms))
    return LogisticSolver(estimator, design, loss, np.arange(X.shape[1]), terms, base)


def disagreement(solver: LogisticSolver, model: Any, design: Design) -> str | None:
    """Say in a clause how the base differs from the estimator's own fit, or return None."""
    if solver.base is None:
        return "no optimum was found, as when the classes are separable and little is penalised"
    X = acceptance.probe_rows(design)
    ours = _responses(solver.loss.scores(solver.base.coef[None], X), frozenset({"predict_proba"}))
    gaps = np.abs(ours["predict_proba"][0] - model.predict_proba(X)).max(axis=1)
    finished = model.n_iter_.max() < model.max_iter
    # At its default tolerance, a fit that ends by itself on scaled features stays within these.
    if gaps.mean() <= (0.01 if finished else 3e-4) and gaps.max() <= 0.15:
        return None
    return (
        f"the estimator's own fit stops short of the optimum, by up to {gaps.max():.2g} in probability "
        "(scaling the features usually cures this)"
    )


def _strength(estimator: Any) -> float | None:
    """Return the L2 penalty's strength, or None for another kind of penalty."""
    # scikit-learn 1.10 has alpha, which is 1 / C, and reads C only where it is set.
    C = _setting(estimator, "C", None)
    strength = float(estimator.alpha if C is None else 1 / C)
    penalty = _setting(estimator, "penalty", "elasticnet" if estimator.l1_ratio else "l2")
    if penalty is None or not strength:
        return 0.0
    return strength if penalty == "l2" else None


def _setting(estimator: Any, name: str, default: Any) -> Any:
    """Return a parameter that scikit-learn is retiring, or the default where it is unset or gone."""
    value = getattr(estimator, name, "deprecated")
    return default if value == "deprecated" else value


def _responses(scores: np.ndarray, needs: frozenset[Response]) -> Predictions:
    """Turn (subset, class, row) scores into the responses that are needed."""
    binary = scores.shape[1] == 1
    found: Predictions = {}
    if "predict" in needs:
        found["predict"] = (scores[:, 0] > 0).astype(np.intp) if binary else scores.argmax(axis=1)
    if "decision_function" in needs:
        found["decision_function"] = scores[:, 0] if binary else scores.transpose(0, 2, 1)
    if "predict_proba" in needs:
        if binary:
            chances = np.empty((len(scores), 2, scores.shape[2]))
            sigmoid_of_minus(np.negative(scores[:, 0], out=chances[:, 1]))
            np.subtract(1, chances[:, 1], out=chances[:, 0])
        else:
            chances = softmax(scores.copy())
        found["predict_proba"] = chances.transpose(0, 2, 1)
    return found
