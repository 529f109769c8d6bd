"""The logistic engine: every subset starts from the base's optimum and Hessian."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight

from featimp_mlflow.core.problem import Predictions, Response
from featimp_mlflow.engines import acceptance, newton
from featimp_mlflow.engines.interface import Design
from featimp_mlflow.engines.log_loss import LogLoss, sigmoid_of_minus, softmax
from featimp_mlflow.engines.tables import at_hand, dense, informative_columns, size_in_bytes

BATCH = 128

_KNOWN = {
    LogisticRegression: {
        *("C", "alpha", "class_weight", "dual", "fit_intercept", "intercept_scaling", "l1_ratio", "max_iter"),
        *("n_jobs", "penalty", "random_state", "solver", "tol", "verbose", "warm_start"),
    }
}
_MAX_UNKNOWNS = 2500
_SMALL_CELLS = 2_000_000
_LONG = 8000
"""From this many training rows, single features are fitted ahead of being asked for."""


@dataclass(frozen=True)
class LogisticFit:
    """What has been worked out on one fold. It holds no rows."""

    estimator: Any
    columns: np.ndarray
    """For each column still present, its place in the design."""
    terms: np.ndarray
    """Those of the loss; constant and removed columns are not among them."""
    base: newton.Optimum | None
    """None when there is no optimum, as under separation with no penalty."""
    ahead: dict[bytes, tuple[np.ndarray, bool]] = field(default_factory=dict)
    """For the terms of single features, the coefficients without them and whether those converged."""

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        return self.base.inverse.nbytes + self.base.moments.nbytes if self.base else 0

    def on(self, design: Design) -> "LogisticSolver":
        """Return the solver, given the fold's rows again."""
        return LogisticSolver(self, design, _loss(self.estimator, design).keeping(self.terms))


@dataclass(frozen=True)
class LogisticSolver:
    """One fold's optimum, with its rows."""

    progress: LogisticFit
    design: Design
    loss: LogLoss

    def __reduce__(self) -> tuple[Any, ...]:
        return LogisticSolver, (self.progress, self.design, self.loss)

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        loss, design = self.loss, self.design
        tables = [design.X_train, design.X_test, design.y_train, loss.codes, loss.weights]
        if sparse.issparse(design.X_train) and not sparse.issparse(loss.X):
            tables.append(loss.X)
        return size_in_bytes(*tables) + self.progress.nbytes

    def predict(self, drops: Sequence[np.ndarray], needs: frozenset[Response]) -> Predictions:
        """Predict the test rows once for each array of design columns to take away."""
        base, loss, X_test = self.progress.base, self.loss, at_hand(self.design.X_test)
        scores = np.empty((len(drops), 1 if loss.classes == 2 else loss.classes, X_test.shape[0]))
        if base is None:
            # With no optimum for the base, its subsets must stop where the estimator stops too.
            scores[:] = [self._own_scores(drop) for drop in drops]
            return _responses(scores, needs)
        terms = [self._terms(drop) for drop in drops]
        changed = [i for i, own in enumerate(terms) if own.size]
        if len(changed) < len(drops):
            # On its own, because a matrix product rounds differently with the size of the batch.
            scores[:] = loss.scores(base.coef[None], X_test)
        if changed:
            coef, converged = zip(*self._subsets(base, [terms[i] for i in changed]), strict=True)
            scores[changed] = loss.scores(np.array(coef), X_test)
            for i in compress(changed, np.logical_not(converged)):
                alone = self.without(drops[i])
                if own := alone.progress.base:
                    scores[i] = alone.loss.scores(own.coef[None], X_test)
                else:
                    scores[i] = self._own_scores(drops[i])
        return _responses(scores, needs)

    def without(self, columns: np.ndarray) -> "LogisticSolver":
        """Return the solver of the design less these columns."""
        drop, base = self._terms(columns), self.progress.base
        loss = self.loss.keeping(np.delete(np.arange(len(self.loss.terms)), drop))
        if drop.size:
            base = newton.minimise_without(self.loss, base, drop) if base else newton.minimise(loss)
        left = np.delete(self.progress.columns, np.asarray(columns, dtype=np.intp))
        return LogisticSolver(LogisticFit(self.progress.estimator, left, loss.terms, base), self.design, loss)

    def _subsets(self, base: newton.Optimum, drops: list[np.ndarray]) -> list[tuple[np.ndarray, bool]]:
        """Fit the base less each array of terms."""

        def fit(batch: list[np.ndarray]) -> dict[bytes, tuple[np.ndarray, bool]]:
            outcomes = zip(*newton.minimise_subsets(self.loss, base, batch), strict=True)
            return dict(zip(map(np.ndarray.tobytes, batch), outcomes, strict=True))

        keys, ahead = [drop.tobytes() for drop in drops], self.progress.ahead
        for key in keys:
            if key not in ahead and key in self._companions:
                batch, lock = self._companions[key]
                with lock:
                    if key not in ahead:
                        ahead.update(fit(batch))
        others = [drop for drop, key in zip(drops, keys, strict=True) if key not in ahead]
        found = fit(others) if others else {}
        return [found.get(key) or ahead[key] for key in keys]

    @cached_property
    def _companions(self) -> dict[bytes, tuple[list[np.ndarray], threading.Lock]]:
        """For a feature's terms, those of the features to fit along with it, and a lock to fit them once.

        A long table's predictions are asked for a few at a time, but a pass over its rows costs little
        more for many fits than for a few. The batches are fixed, so the order of asking changes no digit.
        """
        if self.design.origins is None or len(self.design.y_train) < _LONG:
            return {}
        origins = self.design.origins[self.progress.columns]
        features = (
            self._terms(np.flatnonzero(origins == origin)) for origin in np.unique(origins[origins >= 0])
        )
        fitted = [terms for terms in features if 0 < len(terms) < len(self.loss.terms)]
        batches = (
            (fitted[start : start + BATCH], threading.Lock()) for start in range(0, len(fitted), BATCH)
        )
        return {terms.tobytes(): (batch, lock) for batch, lock in batches for terms in batch}

    def _terms(self, drop: np.ndarray) -> np.ndarray:
        """Return the places of these columns among the loss's terms."""
        places = self._places[np.asarray(drop, dtype=np.intp)]
        return places[places >= 0]

    @cached_property
    def _places(self) -> np.ndarray:
        columns, terms = self.progress.columns, self.loss.terms
        return np.where(np.isin(columns, terms), np.searchsorted(terms, columns), -1)

    def _own_scores(self, drop: np.ndarray) -> np.ndarray:
        """Score the test rows with the estimator's own fit."""
        design, keep = self.design, np.delete(self.progress.columns, np.asarray(drop, dtype=np.intp))
        X_train, X_test = at_hand(design.X_train)[:, keep], at_hand(design.X_test)[:, keep]
        model = acceptance.own_fit(self.progress.estimator, X_train, design.y_train, design.weights)
        return np.atleast_2d(model.decision_function(X_test).T)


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
    loss, intercept = _loss(estimator, design), bool(estimator.fit_intercept)
    fitted = np.append(informative_columns(loss.X, intercept and not loss.penalty[-1]), intercept)
    loss = loss.keeping(np.flatnonzero(fitted))
    fit = LogisticFit(estimator, np.arange(loss.X.shape[1]), loss.terms, newton.minimise(loss))
    return LogisticSolver(fit, design, loss)


def _loss(estimator: Any, design: Design) -> LogLoss:
    """Return the estimator's objective, with a term for every column and for the intercept."""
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
    return LogLoss(X, codes, weights, len(classes), np.arange(len(penalty)), penalty)


def disagreement(solver: LogisticSolver, model: Any, design: Design) -> str | None:
    """Say in a clause how the base differs from the estimator's own fit, or return None."""
    if (base := solver.progress.base) is None:
        return "no optimum was found, as when the classes are separable and little is penalised"
    X = acceptance.probe_rows(design)
    ours = _responses(solver.loss.scores(base.coef[None], X), frozenset({"predict_proba"}))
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
