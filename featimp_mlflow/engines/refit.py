"""The reference engine: fit the rest of the user's model again for every subset."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from featimp_mlflow.core.parts import parts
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
from featimp_mlflow.engines.anatomy import kind
from featimp_mlflow.engines.boosting import Boosted, can_resume
from featimp_mlflow.engines.estimators import fit_in_place, fit_model, quiet, respond
from featimp_mlflow.engines.holding import held, typical
from featimp_mlflow.engines.recipe import FoldData, Recipe, Steps, distinct, is_target_step, stacked
from featimp_mlflow.engines.removal import narrowed
from featimp_mlflow.engines.tables import size_in_bytes

# A booster's subsets come out the same to the bit with or without its base at hand. So a worker fits one
# only when that is likely to pay: it has been asked for several subsets of the fold, and more are to come.
_ASKED_BEFORE_BASE = 2
_FEATURES_TO_RESUME = 16
_FEATURES_TO_SKIP = 100

TakeAway = Callable[[Table], Table]


@dataclass(frozen=True)
class _Base:
    gone: Columns
    needs: frozenset[Response]
    predictions: Predictions
    unused: np.ndarray
    """A mask of the columns that it is known not to use."""
    boosted: Boosted | None


class Refit:
    """One fold, with its column-wise steps fitted."""

    def __init__(self, recipe: Recipe, problem: Problem, fold: int, data: FoldData) -> None:
        self._recipe, self._problem, self._fold, self._data = recipe, problem, fold, data
        self._layout = data.layout
        self._train, self._test = data.X_train, data.X_test
        self._base: _Base | None = None
        self._asked: Counter[Columns] = Counter()
        self._lock = threading.Lock()
        self._validated = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Refit, (self._recipe, self._problem, self._fold, self._data)

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        if hasattr(self._train, "iloc"):
            return int(self._train.memory_usage().sum() + self._test.memory_usage().sum())
        return size_in_bytes(self._train, self._test)

    @quiet()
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
        inert = not taken.any() or self._inert[taken].all()
        base = self._base_for(gone, needs, required=inert or self._wants_base(gone))
        if base and (inert or base.unused[taken].all()):
            return {name: values.copy() for name, values in base.predictions.items()}
        model, take_away = self._plan(before | taken)
        fit = partial(self._fit, take_away)
        model = base.boosted.resume(model, ~taken[~before], fit) if base and base.boosted else fit(model)
        return self._respond(model, take_away, needs)

    def _wants_base(self, gone: Columns) -> bool:
        if not self._reports_unused:
            return False
        # A lasso's refit equals its base only to the solver's tolerance, so every worker must ask.
        if kind(self._recipe.rest) in known.LASSOS:
            return True
        self._asked[gone] += 1
        enough = _FEATURES_TO_RESUME if can_resume(self._recipe.rest) else _FEATURES_TO_SKIP
        return self._asked[gone] > _ASKED_BEFORE_BASE and self._layout.n_features - len(gone) >= enough

    def _base_for(self, gone: Columns, needs: frozenset[Response], *, required: bool) -> _Base | None:
        with self._lock:
            if self._base and (self._base.gone, self._base.needs) == (gone, needs):
                return self._base
            if not required:
                return None
            unused = self._layout.columns_of(gone)
            kept = ~unused
            model, take_away = self._plan(unused)
            fit, boosted = partial(self._fit, take_away), None
            if self._recipe.removes and can_resume(model):
                boosted = Boosted(model, fit)
                unused[kept] = boosted.unused
            else:
                model = fit(model)
                if self._reports_unused:
                    unused[kept] = known.unused_columns(model, int(kept.sum()))
            self._base = _Base(gone, needs, self._respond(model, take_away, needs), unused, boosted)
            return self._base

    @cached_property
    def _reports_unused(self) -> bool:
        rest = self._recipe.rest
        return self._recipe.removes and (
            kind(rest) in known.LASSOS or known.is_greedy_booster(rest, self._train.shape[0])
        )

    @cached_property
    def _inert(self) -> np.ndarray:
        if self._recipe.removes and not known.ignores_constants(self._recipe.rest, self._train.shape[0]):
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

    def _plan(self, taken: np.ndarray) -> tuple[Any, TakeAway]:
        """Return the rest, to be fitted without these columns, and what takes them from a table."""
        rest = self._recipe.rest
        if not taken.any():
            return clone(rest), _unchanged
        if not self._recipe.removes:
            return clone(rest), partial(held, values=typical(self._train, np.flatnonzero(taken).tolist()))
        keep = np.flatnonzero(~taken)
        model = narrowed(rest, getattr(self._train, "columns", None), len(taken), keep)
        return model, partial(_kept, keep)

    def _fit(self, take_away: TakeAway, model: Any) -> Any:
        data, groups = self._data, self._problem.units_of(self._problem.folds[self._fold].train)
        with config_context(assume_finite=self._finite, skip_parameter_validation=self._validated):
            model = fit_in_place(model, take_away(self._train), data.y_train, data.weights, groups)
        self._validated = True
        return model

    def _respond(self, model: Any, take_away: TakeAway, needs: frozenset[Response]) -> Predictions:
        return self._layout.in_target_units(
            respond(model, take_away(self._test), needs, self._problem.classes)
        )

    @quiet()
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
        model, take_away = self._plan(taken)
        model = self._fit(take_away, model)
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
    return take_columns(X.tocsr() if sparse.issparse(X) else X, keep)
