"""Steps that treat each column on its own, and which input each of their output columns came from."""

from typing import Any

import numpy as np

from featimp_mlflow.engines.anatomy import is_skipped, kind, selected

NO_FEATURE = -1
"""The origin of a column that no feature produced."""

_ONE_TO_ONE = {
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PowerTransformer"),
    *("QuantileTransformer", "Binarizer", "OrdinalEncoder", "SampleSDScaler"),
}
COLUMNWISE = _ONE_TO_ONE | {
    *("SimpleImputer", "MissingIndicator", "OneHotEncoder", "TargetEncoder", "KBinsDiscretizer"),
    *("SplineTransformer", "VarianceThreshold"),
}
_ELEMENTWISE = (None, np.nan_to_num, np.clip, np.round, np.asarray, np.array, np.float32, np.float64)


def is_columnwise(step: Any) -> bool:
    """Tell whether every output column of an unfitted step is known to depend on one input column."""
    if step is None or isinstance(step, str):
        return True
    if getattr(step, "_sklearn_output_config", {}).get("transform") == "polars":  # no engine reads it
        return False
    match kind(step):
        case "Pipeline":
            return all(is_columnwise(inner) for _, inner in step.steps)
        case "FeatureUnion":
            return all(is_columnwise(inner) for _, inner in step.transformer_list)
        case "ColumnTransformer":
            return is_columnwise(step.remainder) and all(
                _picks_at_most_one(selector) or is_columnwise(inner)
                for _, inner, selector in step.transformers
            )
        case "FunctionTransformer":
            return is_elementwise(step.func)
        case name:
            return name in COLUMNWISE or name == "PutBack"


def is_elementwise(function: Any) -> bool:
    """Tell whether a function is known to map each cell to one cell."""
    if isinstance(function, np.ufunc):
        return function.nin == function.nout == 1 and function.signature is None
    return any(function is known for known in _ELEMENTWISE)


def _picks_at_most_one(selector: Any) -> bool:
    if callable(selector) or isinstance(selector, slice):
        return False
    keys = np.atleast_1d(selector)
    return (keys.sum() if keys.dtype == bool else keys.size) <= 1


def trace(step: Any, origins: np.ndarray) -> np.ndarray:
    """Given the origin of each input column of a fitted column-wise step, return those of its output."""
    if is_skipped(step):
        return origins
    if isinstance(step, str):  # "drop"
        return origins[:0]
    match kind(step):
        case "Pipeline":
            for _, inner in step.steps:
                origins = trace(inner, origins)
            return origins
        case "FeatureUnion":
            return np.concatenate([trace(inner, origins) for _, inner in step.transformer_list])
        case "ColumnTransformer":
            return _trace_branches(step, origins)
        case "SimpleImputer":
            # A column that is blank in every training row has no statistic, and is dropped.
            kept = origins if step.keep_empty_features else origins[step.statistics_ == step.statistics_]
            return np.concatenate([kept, trace(step.indicator_, origins)]) if step.add_indicator else kept
        case "MissingIndicator":
            return origins[step.features_]
        case "OneHotEncoder":
            return np.repeat(origins, _dummy_counts(step))
        case "TargetEncoder" if step.target_type_ == "multiclass":
            return np.repeat(origins, len(step.classes_))
        case "KBinsDiscretizer" if step.encode != "ordinal":
            return np.repeat(origins, step.n_bins_)
        case "SplineTransformer":
            return np.repeat(origins, step.n_features_out_ // len(origins))
        case "VarianceThreshold":
            return origins[step.get_support()]
        case "PutBack":
            restored = np.full(step.template.shape[1], NO_FEATURE)
            restored[list(step.keep)] = origins
            return restored
    return origins


def _trace_branches(step: Any, origins: np.ndarray) -> np.ndarray:
    traced = [origins[:0]]
    for name, inner, selector in step.transformers_:
        span = step.output_indices_[name]
        if width := span.stop - span.start:
            inputs = origins[selected(selector, getattr(step, "feature_names_in_", None), len(origins))]
            traced.append(np.repeat(inputs, width) if len(inputs) == 1 else trace(inner, inputs))
    return np.concatenate(traced)


def _dummy_counts(encoder: Any) -> np.ndarray:
    counts = np.array([len(levels) for levels in encoder.categories_])
    for column, rare in enumerate(getattr(encoder, "infrequent_categories_", ())):
        if rare is not None:
            counts[column] -= len(rare) - 1
    if encoder.drop_idx_ is not None:
        counts -= np.array([index is not None for index in encoder.drop_idx_])
    return counts
