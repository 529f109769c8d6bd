"""A shortcut engine's solver, which knows design columns, made to answer for the user's features."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_array

from featimp_mlflow.core.problem import Columns, Predictions, Problem, Response, Table
from featimp_mlflow.engines.deferred import Deferred
from featimp_mlflow.engines.estimators import quiet, widened
from featimp_mlflow.engines.interface import Design
from featimp_mlflow.engines.recipe import FoldData, Layout, Recipe, fit_head, stacked
from featimp_mlflow.engines.refit import Refit


def design_of(data: FoldData, seed: int, fold: int) -> Design | None:
    """Return a fold in the form that shortcut engines take, or None if it is not a table of numbers."""
    try:
        train, test = (
            X
            if isinstance(X, Deferred)
            else check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
            for X in (data.X_train, data.X_test)
        )
    except (TypeError, ValueError):
        return None
    return Design(train, test, data.y_train, data.weights, seed, fold, data.layout.origins)


Trail = dict[int, tuple[Any, np.ndarray, Any]]
"""For each fold: its first solver's progress, the columns removed since, and the last solver's progress."""


class Solved:
    """One fold, with its base fitted by a shortcut engine. It keeps no table that the solver does not."""

    def __init__(self, recipe: Recipe, problem: Problem, fold: int, layout: Layout, solver: Any) -> None:
        self._recipe, self._problem, self._fold, self._layout = recipe, problem, fold, layout
        self._solver = solver
        self._last = (np.zeros(len(layout.origins), dtype=bool), solver)
        self._lock = threading.Lock()
        self._trail: Trail | None = None
        codes = problem.codes[problem.folds[fold].train]
        self._seen = np.flatnonzero(np.bincount(codes)) if len(problem.classes) else np.arange(0)

    @classmethod
    def resumed(cls, recipe: Recipe, problem: Problem, fold: int, trail: Trail) -> "Solved":
        """Prepare a fold's rows again, and go on from the work that it left in `trail`."""
        data = fit_head(recipe, problem, fold, lean=True, defer=True)
        design, (first, removed, last) = design_of(data, problem.seed, fold), trail[fold]
        solved = cls(recipe, problem, fold, data.layout, first.on(design))
        solved._trail = trail
        if removed.any():
            solved._last = (removed, last.on(design))
        return solved

    def leave(self, trail: Trail) -> None:
        """Keep its work in `trail` from now on, if that of all the folds is small beside one fold's rows."""
        progress = getattr(self._solver, "progress", None)
        if progress and 2 * progress.nbytes * len(self._problem.folds) < self._solver.nbytes:
            self._trail = trail

    def __reduce__(self) -> tuple[Any, ...]:
        return Solved, (self._recipe, self._problem, self._fold, self._layout, self._solver)

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        return sum(solver.nbytes for solver in {id(s): s for s in (self._solver, self._last[1])}.values())

    def predict(
        self, subsets: Sequence[Columns], needs: frozenset[Response], gone: Columns = ()
    ) -> Predictions:
        """Predict the test rows once for each subset, with the features in `gone` removed as well."""
        layout = self._layout
        removed = layout.columns_of(gone)
        masks = [layout.columns_of(subset) for subset in subsets]
        bare = np.array([layout.leaves_nothing(removed | mask) for mask in masks])
        if bare.all():
            return stacked([layout.no_skill(needs)] * len(masks))
        drops = [np.flatnonzero(mask[~removed]) for mask, skip in zip(masks, bare, strict=True) if not skip]
        with quiet():
            solved = self._solver_without(removed).predict(drops, needs)
        solved = layout.in_target_units(widened(solved, self._seen, len(self._problem.classes)))
        if not bare.any():
            return solved
        order = np.where(bare, len(drops), np.cumsum(~bare) - 1)
        return {name: values[order] for name, values in stacked([solved, layout.no_skill(needs)]).items()}

    def _solver_without(self, removed: np.ndarray) -> Any:
        with self._lock:
            before, solver = self._last
            if (before != removed).any():
                # Not from the last round's solver: the digits would depend on which rounds a worker has seen.
                solver = self._solver.without(np.flatnonzero(removed)) if removed.any() else self._solver
            self._last = (removed, solver)
            if self._trail is not None:
                self._trail[self._fold] = (self._solver.progress, removed, solver.progress)
            return solver

    def fitted(self, subset: Columns) -> tuple[Any, Table]:
        """Return a real refit and its test rows: a solver has no model to show."""
        data = fit_head(self._recipe, self._problem, self._fold)
        return Refit(self._recipe, self._problem, self._fold, data).fitted(subset)
