"""A model cut in two: what is fitted once per fold, and the rest, which is fitted for every subset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from featimp_mlflow.core.no_skill import no_skill, prior_of
from featimp_mlflow.core.parts import parts
from featimp_mlflow.core.problem import (
    Columns,
    Fold,
    Predictions,
    Problem,
    Response,
    Table,
    take_columns,
    take_rows,
)
from featimp_mlflow.engines.anatomy import is_skipped, kind, wrapped
from featimp_mlflow.engines.columnwise import NO_FEATURE, is_columnwise, trace
from featimp_mlflow.engines.estimators import quiet
from featimp_mlflow.engines.pieces import in_pieces
from featimp_mlflow.engines.removal import can_remove
from featimp_mlflow.engines.standardize import standardized

Steps = list[tuple[str, Any]]


@dataclass(frozen=True)
class Recipe:
    """An unfitted model, cut after its last column-wise step."""

    head: Steps
    """Column-wise steps and target transformations, in the order in which they apply."""
    rest: Any
    name: str
    """What the user's Pipeline calls the rest."""
    removes: bool
    """Whether the rest loses a feature's columns, rather than having them held."""


def is_target_step(step: Any) -> bool:
    """Tell whether a step of the head transforms the target."""
    return kind(step) == "TransformedTargetRegressor"


def cut(model: Any) -> Recipe:
    """Cut a model after the steps that are known to work column by column."""
    head: Steps = []
    steps = _flattened("model", model)
    while True:
        name, step = steps[0]
        if len(steps) > 1 and is_columnwise(step):
            head.append(steps.pop(0))
        elif len(steps) == 1 and is_target_step(step):
            head.append((name, step))
            steps = _flattened(name, wrapped(step))
        else:
            rest = step if len(steps) == 1 else Pipeline(distinct(steps))
            return Recipe(head, rest, name, can_remove(rest))


def _flattened(name: str, model: Any) -> Steps:
    if kind(model) != "Pipeline":
        return [] if is_skipped(model) else [(name, model)]
    return [step for inner in model.steps for step in _flattened(*inner)]


def distinct(steps: Steps) -> Steps:
    """Number the steps whose names are taken, as happens when nested Pipelines are laid end to end."""
    names = [name for name, _ in steps]
    return [(f"{name}-{i}" if name in names[:i] else name, step) for i, (name, step) in enumerate(steps)]


@dataclass(frozen=True)
class Layout:
    """The small part of a fold that outlives its tables."""

    head: Steps
    """Fitted. On a lean fold, only the target transformations are."""
    origins: np.ndarray
    """For each column that the head puts out, the position of its feature."""
    n_features: int
    n_test: int
    prior: np.ndarray
    """The training rows' class shares, or their mean target."""

    def columns_of(self, features: Columns) -> np.ndarray:
        """Return a mask of the columns that these features produced."""
        chosen = np.zeros(self.n_features + 1, dtype=bool)  # the last answers for NO_FEATURE
        chosen[list(features)] = True
        return chosen[self.origins]

    def leaves_nothing(self, taken: np.ndarray) -> bool:
        """Tell whether taking these columns away leaves the model no feature."""
        return bool((taken | (self.origins == NO_FEATURE)).all())

    def no_skill(self, needs: frozenset[Response]) -> Predictions:
        """Predict as a model with no feature would."""
        return no_skill(self.prior, self.n_test, needs)

    def in_target_units(self, predictions: Predictions) -> Predictions:
        """Undo the target transformations."""
        for _, step in reversed(self.head):
            if is_target_step(step) and "predict" in predictions:
                with quiet():
                    rows = [
                        step.transformer_.inverse_transform(row[:, None]) for row in predictions["predict"]
                    ]
                predictions = {"predict": np.stack([np.asarray(row, dtype=float).ravel() for row in rows])}
        return predictions


@dataclass(frozen=True)
class FoldData:
    """One fold as the rest of the model receives it."""

    layout: Layout
    X_train: Table
    X_test: Table
    y_train: np.ndarray
    weights: np.ndarray | None
    lean: bool


def fit_head(
    recipe: Recipe, problem: Problem, fold: int, *, lean: bool = False, defer: bool = False
) -> FoldData:
    """Fit the head on a fold's training rows.

    With `lean`, it may save time and memory by giving the same columns only to rounding, in another order.
    With `defer` as well, they may be `Deferred`.
    """
    X, rows = problem.X, problem.folds[fold]
    y, weights = problem.y[rows.train], None if problem.weights is None else problem.weights[rows.train]
    head: Steps = []
    targets = []  # what each transformer is fitted against
    with quiet():
        for name, step in recipe.head:
            if is_target_step(step):
                step, y = _fit_target(step, y)
            else:
                step = clone(step)
                targets.append(y)
            head.append((name, step))
        steps = [step for _, step in head if not is_target_step(step)]

        def fit_piece(piece: list[Any], columns: np.ndarray) -> tuple[Table, Table, np.ndarray]:
            piece = [clone(step, safe=False) for step in piece]
            return _fit_steps(piece, targets, take_columns(X, columns), rows, columns)

        lean = lean and not any(map(_selects_by_values, parts(steps)))
        ready = (
            (standardized(steps, X, rows, defer=defer) or in_pieces(steps, X, fit_piece)) if lean else None
        )
        fitted: tuple[Table, Table, np.ndarray] = ready or _fit_steps(
            steps, targets, X, rows, np.arange(X.shape[1])
        )
    train, test, origins = fitted
    if sparse.issparse(train):
        train, test = train.tocsr(), test.tocsr()
    layout = Layout(head, origins, X.shape[1], len(rows.test), prior_of(problem, rows.train))
    return FoldData(layout, train, test, y, weights, lean=ready is not None)


def _selects_by_values(step: Any) -> bool:
    """A user's selector function may read the cells, so it must see the training rows alone."""
    selectors = (
        [selector for _, _, selector in step.transformers] if kind(step) == "ColumnTransformer" else []
    )
    return any(callable(selector) and not kind(selector) for selector in selectors)


def _fit_steps(
    steps: list[Any], targets: list[np.ndarray], X: Table, rows: Fold, origins: np.ndarray
) -> tuple[Table, Table, np.ndarray]:
    train, test = take_rows(X, rows.train), take_rows(X, rows.test)
    for step, y in zip(steps, targets, strict=True):
        if is_skipped(step):
            continue
        train = step.fit_transform(train, y)  # not fit, then transform: a target encoder cross-fits
        test = step.transform(test)
        origins = trace(step, origins)
        if len(origins) != train.shape[1]:
            raise RuntimeError(f"{type(step).__name__} gave {train.shape[1]} columns, not {len(origins)}")
    return train, test, origins


def _fit_target(wrapper: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
    from sklearn.dummy import DummyRegressor

    wrapper = clone(wrapper).set_params(regressor=DummyRegressor()).fit(np.zeros((len(y), 1)), y)
    return wrapper, np.asarray(wrapper.transformer_.transform(y.astype(float)[:, None])).reshape(len(y))


def stacked(predictions: list[Predictions]) -> Predictions:
    """Join predictions along the axis of subsets."""
    if len(predictions) == 1:
        return predictions[0]
    return {name: np.concatenate([each[name] for each in predictions]) for name in predictions[0]}
