"""What a model is made of, read without importing the libraries that it might come from."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

SEARCHES = {"GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"}
_LIBRARIES = ("sklearn.", "lightgbm.", "xgboost.", "featimp_mlflow.")


def kind(estimator: Any) -> str:
    """Return the name of a library's own class; "" for any other, since a subclass may do anything."""
    cls = type(estimator)
    return cls.__name__ if cls.__module__.startswith(_LIBRARIES) else ""


def wrapped(model: Any) -> Any:
    """Return what a Pipeline, a target transformation or a search predicts with, else None."""
    if isinstance(model, Pipeline):
        return model.steps[-1][1]
    bases = {cls.__name__ for cls in type(model).__mro__}
    if "TransformedTargetRegressor" in bases:
        if model.regressor is None:
            from sklearn.linear_model import LinearRegression

            return LinearRegression()
        return model.regressor
    return model.estimator if "BaseSearchCV" in bases else None


def is_skipped(step: Any) -> bool:
    """Tell whether a step hands its input on unchanged."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def by_name(selector: Any) -> bool:
    """Tell whether a ColumnTransformer's selector gives names, rather than positions or a mask."""
    keys = [selector.start, selector.stop] if isinstance(selector, slice) else np.atleast_1d(selector)
    return any(isinstance(key, str) for key in keys)


def selected(selector: Any, names: Any, count: int) -> np.ndarray:
    """Return the positions that a selector picks among `count` columns, named `names` if at all."""
    if selector is None:
        return np.arange(0)
    if by_name(selector):
        position = {name: index for index, name in enumerate(() if names is None else names)}
        if isinstance(selector, slice):  # a slice of names includes its end
            start = 0 if selector.start is None else position[selector.start]
            return np.arange(start, count if selector.stop is None else position[selector.stop] + 1)
        return np.array([position[name] for name in np.atleast_1d(selector)])
    if isinstance(selector, slice):
        return np.arange(count)[selector]
    keys = np.atleast_1d(selector)
    return np.arange(count)[keys if keys.dtype == bool else keys.astype(int)]


def branches(step: Any, X: Any) -> list[tuple[Any, Any, np.ndarray]]:
    """Return a ColumnTransformer's branches on X, the remainder last: transformer, selector and positions.

    A selector that is a function has been called. One that names a missing column raises LookupError.
    """
    found, unused = [], np.ones(X.shape[1], dtype=bool)
    for _, inner, given in step.transformers:
        selector = given(X) if callable(given) else given
        columns = selected(selector, getattr(X, "columns", None), X.shape[1])
        unused[columns] = False
        found.append((inner, selector, columns))
    return [*found, (step.remainder, None, np.flatnonzero(unused))]
