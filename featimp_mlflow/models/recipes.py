"""Complete a user's estimator, and tell what a model is made of."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from featimp_mlflow.models import preprocessing as prep
from featimp_mlflow.models.steps import NumberedClasses, SampleSDScaler

__all__ = ["SampleSDScaler", "holds_rows", "model_name", "with_log_target", "with_preprocessing"]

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


def with_preprocessing(estimator: Any, X: Any) -> Any:
    """Return a bare estimator behind the encoding and imputing that it needs for X, if any."""
    prepares = [isinstance(part, Pipeline | ColumnTransformer) for part in _parts(estimator)]
    # With no parts it is no estimator, which the study reports in the user's own terms.
    if not isinstance(X, pd.DataFrame) or not prepares or any(prepares):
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
    for part in _parts(model):
        if any(base.__name__ in _HOLD_ROWS for base in type(part).__mro__):
            return f"a fitted {type(part).__name__} contains training rows"
    return None


def _parts(value: Any) -> Iterator[Any]:
    """Yield every estimator in a model, those in a search's candidates included."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        value = value.get_params(deep=False)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
