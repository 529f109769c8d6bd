"""The reference engine: fit the rest of the user's model again for every subset."""

import copy
import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from featimp_mlflow.core.problem import (
    Columns,
    Predictions,
    Problem,
    Response,
    Table,
    take_columns,
    take_rows,
)
from featimp_mlflow.engines import known
from featimp_mlflow.engines.anatomy import kind, parts
from featimp_mlflow.engines.estimators import fit_in_place, fit_model, quiet, respond
from featimp_mlflow.engines.holding import held, typical
from featimp_mlflow.engines.recipe import FoldData, Recipe, Steps, distinct, is_target_step, stacked
from featimp_mlflow.engines.removal import narrowed

_WIDE = 100
"""From this many columns on, a booster leaves enough of them unused to repay a base fit in each worker."""


class Refit:
    """One fold, with its column-wise steps fitted."""

    def __init__(self, recipe: Recipe, problem: Problem, fold: int, data: FoldData) -> None:
        self._recipe, self._problem, self._fold, self._data = recipe, problem, fold, data
        self._layout = data.layout
        self._train, self._test = data.X_train, data.X_test
        self._bases: dict[tuple[Columns, frozenset[Response]], tuple[Predictions, np.ndarray]] = {}
        self._lock = threading.Lock()
        self._validated = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Refit, (self._recipe, self._problem, self._fold, self._data)

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        return _nbytes(self._train) + _nbytes(self._test)

    def predict(
        self, subsets: Sequence[Columns], needs: frozenset[Response], gone: Columns = ()
    ) -> Predictions:
        """Predict the test rows once for each subset, with the features in `gone` taken away as well."""
        return stacked([self._without(subset, needs, tuple(gone)) for subset in subsets])

    def _without(self, subset: Columns, needs: frozenset[Response], gone: Columns) -> Predictions:
        before = self._layout.columns_of(gone)
        taken = self._layout.columns_of(subset) & ~before
        if self._layout.leaves_nothing(before | taken):
            return self._layout.no_skill(needs)
        if self._changes_nothing(taken, needs, gone):
            return {name: values.copy() for name, values in self._base(needs, gone)[0].items()}
        return self._respond(*self._fit(before | taken), needs)

    def _changes_nothing(self, taken: np.ndarray, needs: frozenset[Response], gone: Columns) -> bool:
        if not taken.any() or not (taken & ~self._inert).any():
            return True
        rest = self._recipe.rest
        # A booster's refit equals its base to the bit, so results do not depend on who holds the base.
        # A lasso's only equals it to the solver's tolerance, so a lasso always asks.
        worth_asking = kind(rest) in known.LASSOS or (
            self._reports_unused and ((gone, needs) in self._bases or len(taken) >= _WIDE)
        )
        return self._recipe.removes and worth_asking and bool(self._base(needs, gone)[1][taken].all())

    def _base(self, needs: frozenset[Response], gone: Columns) -> tuple[Predictions, np.ndarray]:
        """Return the base's predictions and a mask of the columns that it does not use."""
        with self._lock:
            if (gone, needs) not in self._bases:
                unused = self._layout.columns_of(gone)
                model, take_away = self._fit(unused)
                if self._reports_unused:
                    kept = ~unused
                    unused[kept] = known.unused_columns(model, int(kept.sum()))
                self._bases = {(gone, needs): (self._respond(model, take_away, needs), unused)}
            return self._bases[gone, needs]

    @cached_property
    def _reports_unused(self) -> bool:
        rest = self._recipe.rest
        return self._recipe.removes and (kind(rest) in known.LASSOS or known.is_greedy_booster(rest))

    @cached_property
    def _inert(self) -> np.ndarray:
        if self._recipe.removes and not known.ignores_constants(self._recipe.rest):
            return np.zeros(self._train.shape[1], dtype=bool)
        return known.constant_columns(self._train, self._test)

    @cached_property
    def _finite(self) -> bool:
        """Whether a lone estimator gets only finite numbers, which it then need not check at every fit."""
        return (
            len(list(parts(self._recipe.rest))) == 1
            and bool(kind(self._recipe.rest))
            and all(
                isinstance(X, np.ndarray) and X.dtype.kind == "f" and np.isfinite(X.sum())
                for X in (self._train, self._test)
            )
        )

    def _fit(self, taken: np.ndarray) -> tuple[Any, Callable[[Table], Table]]:
        """Fit the rest without these columns. Also return the function that takes them from a table."""
        take_away: Callable[[Table], Table]
        if not taken.any():
            model, take_away = clone(self._recipe.rest), _unchanged
        elif self._recipe.removes:
            keep = np.flatnonzero(~taken)
            model = narrowed(self._recipe.rest, getattr(self._train, "columns", None), len(taken), keep)
            take_away = partial(_kept, keep)
        else:
            model = clone(self._recipe.rest)
            take_away = partial(_held, typical(self._train, np.flatnonzero(taken).tolist()))
        with quiet(), config_context(assume_finite=self._finite, skip_parameter_validation=self._validated):
            model = fit_in_place(model, take_away(self._train), self._data.y_train, self._data.weights)
        self._validated = True
        return model, take_away

    def _respond(
        self, model: Any, take_away: Callable[[Table], Table], needs: frozenset[Response]
    ) -> Predictions:
        return self._layout.in_target_units(
            respond(model, take_away(self._test), needs, self._problem.classes)
        )

    def fitted(self, subset: Columns) -> tuple[Any, Table]:
        """Return the whole model, fitted without a subset, and the test rows as the user gave them.

        The model takes the subset away itself, so a scorer that reads a price from X reads the real one.
        """
        problem, rows = self._problem, self._problem.folds[self._fold]
        X_test, taken = take_rows(problem.X, rows.test), self._layout.columns_of(subset)
        if self._layout.leaves_nothing(taken):
            from sklearn.dummy import DummyClassifier, DummyRegressor

            dummy = DummyRegressor() if problem.task == "regression" else DummyClassifier()
            return fit_model(dummy, self._train, problem.y[rows.train], self._data.weights), X_test
        model, take_away = self._fit(taken)
        steps: Steps = list(model.steps) if kind(model) == "Pipeline" else [(self._recipe.name, model)]
        if taken.any():
            steps.insert(0, ("ablation", FunctionTransformer(take_away)))
        for name, step in reversed(self._layout.head):
            if is_target_step(step):
                step = copy.copy(step)
                step.regressor_, steps = _joined(steps), []
            steps.insert(0, (name, step))
        return _joined(steps), X_test


class _Ablated(Pipeline):
    """A Pipeline that shows its last step's fitted attributes, as a user's lone estimator would."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not name.endswith("_"):
            raise AttributeError(name)
        return getattr(self.steps[-1][1], name)


def _joined(steps: Steps) -> Any:
    return steps[0][1] if len(steps) == 1 else _Ablated(distinct(steps))


def _unchanged(X: Table) -> Table:
    return X


def _kept(keep: np.ndarray, X: Table) -> Table:
    return take_columns(_as_fitted(X), keep)


def _held(values: dict[int, Any], X: Table) -> Table:
    return held(_as_fitted(X), values)


def _as_fitted(X: Table) -> Table:
    return X.tocsr() if sparse.issparse(X) else X


def _nbytes(X: Table) -> int:
    if sparse.issparse(X):
        return int(X.data.nbytes + X.indices.nbytes + X.indptr.nbytes)
    return int(X.memory_usage().sum() if hasattr(X, "iloc") else X.nbytes)
