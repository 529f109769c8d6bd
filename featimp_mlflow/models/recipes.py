"""Complete a user's estimator, and tell what a model is made of."""

from collections.abc import Iterator
from contextlib import suppress
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags

from featimp_mlflow.core.parts import parts
from featimp_mlflow.models import preprocessing as prep
from featimp_mlflow.models.steps import NumberedClasses

_KNOWN_STEPS = ("sklearn.", "featimp_mlflow.", "xgboost.", "lightgbm.")
# By name and through base classes, so that nothing is imported to ask and subclasses count too.
_HOLD_ROWS = {
    "BaseLibSVM",
    "NeighborsBase",
    "KernelDensity",
    "KernelRidge",
    "GaussianProcessClassifier",
    "GaussianProcessRegressor",
    "KNNImputer",
    "Nystroem",
    "KernelPCA",
    "Isomap",
    "LocallyLinearEmbedding",
    "BaseLabelPropagation",
    "AffinityPropagation",
    "DBSCAN",
    "UMAP",
}


def prepares_its_columns(model: Any) -> bool:
    """Say whether a model does its own preprocessing."""
    return any(isinstance(part, Pipeline | ColumnTransformer) for part in parts(model, frozen=True))


def columns_asked_for(model: Any, columns: pd.Index) -> list[str]:
    """Return the columns that a model picks by name or position, or may pick in code of the user's own."""
    asked: set[str] = set()
    for part in parts(model, frozen=True):
        foreign = hasattr(part, "transform") and not type(part).__module__.startswith(_KNOWN_STEPS)
        if foreign or isinstance(part, FunctionTransformer):
            return list(columns)
        for _, step, picks in part.transformers if isinstance(part, ColumnTransformer) else ():
            asked.update(() if step == "drop" else _picked(picks, columns))
    return [name for name in columns if name in asked]


def first_picks(model: Any, columns: pd.Index) -> list[list[str]]:
    """Return the columns that each branch of the model's first step picks by name or position."""
    return [_picked(picks, columns) for _, _, picks in _first_branches(model)]


def _first_branches(model: Any) -> list[Any]:
    while hasattr(model, "get_params") and not isinstance(model, ColumnTransformer):
        inner = getattr(model, "estimator", getattr(model, "regressor", None))
        model = model[0] if isinstance(model, Pipeline) else inner
    return model.transformers if isinstance(model, ColumnTransformer) else []


def numbers_as_levels(model: Any, X: pd.DataFrame) -> list[str]:
    """Return the columns of numbers, such as postcodes, that the model's first step one-hot encodes."""
    encoded: list[str] = []
    for _, branch, picks in _first_branches(model):
        steps = [step for _, step in branch.steps] if isinstance(branch, Pipeline) else [branch]
        if isinstance(
            next((step for step in steps if not isinstance(step, SimpleImputer)), None), OneHotEncoder
        ):
            encoded += _picked(picks, X.columns)
    return [name for name in encoded if X[name].dtype.kind in "iuf"]


def learned_levels(fitted: Any, columns: Any = (), outer: tuple[int, ...] = ()) -> dict[str, list[str]]:
    """Return the text that a fitted model's encoders learned, by the name of the column that it came from.

    A step before the encoder may have changed that column's values.
    """
    columns = getattr(fitted, "feature_names_in_", columns)
    encodes = isinstance(fitted, OneHotEncoder | OrdinalEncoder | TargetEncoder)
    if encodes and len(categories := getattr(fitted, "categories_", ())) == len(columns):
        texts = ([level for level in levels.tolist() if isinstance(level, str)] for levels in categories)
        return {name: levels for name, levels in zip(columns, texts, strict=True) if levels}
    learned: dict[str, list[str]] = {}
    # A step of the user's own may point back at what holds it.
    for part in () if id(fitted) in outer else _held(getattr(fitted, "__dict__", {})):
        learned |= learned_levels(part, columns if isinstance(fitted, Pipeline) else (), (*outer, id(fitted)))
        # Later steps of a Pipeline get arrays, whose columns these may have moved.
        if isinstance(part, ColumnTransformer | Pipeline | FeatureUnion):
            columns = ()
    return learned


def _held(value: Any) -> Iterator[Any]:
    """Yield the estimators among an object's attributes, which `parts` cannot when they are fitted clones."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _held(item)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value


def _picked(picks: Any, columns: pd.Index) -> list[str]:
    positions, names = pd.Series(columns, index=columns), list[str]()
    for pick in [] if callable(picks) else _each_pick(picks):
        with suppress(LookupError, TypeError):
            names += np.atleast_1d(
                positions.loc[pick] if isinstance(pick, str) else positions.iloc[pick]
            ).tolist()
    return names


def _each_pick(picks: Any) -> list[Any]:
    is_list = isinstance(picks, list | tuple) and not any(isinstance(pick, bool) for pick in picks)
    return list(picks) if is_list else [picks]


def restore_tuples(model: Any) -> None:
    """Turn lists into tuples where a setting's default is one, such as `ngram_range`: YAML has only lists."""
    for part in parts(model, frozen=True):
        for name, parameter in signature(type(part)).parameters.items():
            if isinstance(parameter.default, tuple) and isinstance(value := getattr(part, name, None), list):
                setattr(part, name, tuple(value))


def with_preprocessing(estimator: Any, X: Any) -> Any:
    """Return a bare estimator behind the encoding and imputing that it needs for X, if any."""
    # With no parts it is no estimator, which the study reports in the user's own terms.
    if (
        not isinstance(X, pd.DataFrame)
        or not list(parts(estimator, frozen=True))
        or prepares_its_columns(estimator)
    ):
        return estimator
    kinds = prep.column_kinds(X)
    if not kinds.dates and _takes_categories(estimator, X.dtypes.iloc[kinds.categories]):
        return estimator
    takes_blanks = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.allow_nan
    steps = prep.preprocessing(X, kinds, prep.one_hot(), impute=not takes_blanks, scale=False)
    if steps:
        prep.refuse_settings_by_column(estimator)
    return prep.assemble(steps, estimator)


def _takes_categories(estimator: Any, dtypes: pd.Series) -> bool:
    """Say whether this is a booster that reads columns of these types as they are."""
    params = estimator.get_params(deep=False)
    listed = params.get("categorical_features", params.get("cat_features"))
    if listed is not None and not isinstance(listed, str):
        return True
    by_dtype = listed or params.get("enable_categorical") or type(estimator).__module__.startswith("lightgbm")
    return bool(by_dtype) and all(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes)


def with_log_target(model: Any) -> Any:
    """Return the model fitted on the target's logarithm, predicting on the target's own scale."""
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp, check_inverse=False)


def model_name(model: Any) -> str:
    """Return the class name of the final estimator."""
    if isinstance(model, Pipeline):
        return model_name(model[-1])
    if isinstance(model, TransformedTargetRegressor) and model.regressor is not None:
        return model_name(model.regressor)
    if isinstance(model, NumberedClasses):
        return model_name(model.estimator)
    return type(model).__name__


def holds_rows(model: Any) -> str | None:
    """Say in a clause why the fitted model would contain training rows, or return None."""
    for part in parts(model, frozen=True):
        if any(base.__name__ in _HOLD_ROWS for base in type(part).__mro__):
            return f"a fitted {type(part).__name__} contains training rows"
    return None
