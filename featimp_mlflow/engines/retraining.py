"""Parts of a model that would otherwise not be retrained on a fold: frozen learners and group splitters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from featimp_mlflow.core.parts import parts
from featimp_mlflow.engines.anatomy import kind, wrapped


def frozen_learners(model: Any) -> list[Any]:
    """Return each FrozenEstimator that has learned from a target, perhaps that of the rows to be scored."""
    return [
        part
        for part in parts(model)
        if kind(part) == "FrozenEstimator"
        and any(
            hasattr(inner, "__sklearn_tags__") and get_tags(inner).target_tags.required
            for inner in parts(part.estimator, frozen=True)
        )
    ]


def thawed(value: Any) -> Any:
    """Put an unfitted clone in the place of each frozen learner. This changes `value`, so give it a clone."""
    if not frozen_learners(value):
        return value
    if isinstance(value, dict):
        return {key: thawed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(thawed, value))
    if kind(value) == "FrozenEstimator":
        return thawed(clone(value.estimator))
    params = value.get_params(deep=False)
    return value.set_params(**{key: thawed(item) for key, item in params.items() if frozen_learners(item)})


@contextmanager
def inner_folds(model: Any, y: np.ndarray, groups: np.ndarray | None) -> Iterator[None]:
    """While the model is fitted, stand a list of folds in for each splitter that needs the rows' groups.

    Every estimator with a `cv` takes a list, whereas few take `groups` without metadata routing.
    """
    holders = [] if groups is None else [(part, part.cv) for part in _splitting_by_group(model)]
    try:
        for part, splitter in holders:
            part.cv = list(splitter.split(y, y, groups))
        yield
    finally:
        for part, splitter in holders:
            part.cv = splitter


def _splitting_by_group(model: Any) -> Iterator[Any]:
    """Yield those that are fitted on all of the model's rows."""
    if hasattr(model, "cv"):
        if "Group" in kind(model.cv):
            yield model
    elif hasattr(model, "steps"):
        for _, step in model.steps:
            yield from _splitting_by_group(step)
    elif (inner := wrapped(model)) is not None:
        yield from _splitting_by_group(inner)
