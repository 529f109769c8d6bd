"""Which models can lose a column outright. Whatever is not known to allow it has the column held."""

from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import clone

from featimp_mlflow.engines.anatomy import by_name, kind, selected
from featimp_mlflow.engines.columnwise import COLUMNWISE, is_elementwise

HISTOGRAM_BOOSTERS = {"HistGradientBoostingClassifier", "HistGradientBoostingRegressor"}
FORESTS = {"RandomForestClassifier", "RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor"}
WRAPPERS = {
    *("TransformedTargetRegressor", "CalibratedClassifierCV", "OneVsRestClassifier", "OneVsOneClassifier"),
    *("VotingClassifier", "VotingRegressor", "StackingClassifier", "StackingRegressor"),
    *("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"),
    *("FixedThresholdClassifier", "TunedThresholdClassifierCV", "NumberedClasses"),
}
_TAKE_ANY_WIDTH = {
    *COLUMNWISE,
    *WRAPPERS,
    *HISTOGRAM_BOOSTERS,
    *("Pipeline", "FeatureUnion", "FunctionTransformer", "Normalizer", "PolynomialFeatures", "PCA"),
    *("KNNImputer", "SelectKBest", "SelectFpr", "DummyClassifier", "DummyRegressor"),
    *("LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier", "RidgeClassifierCV", "BayesianRidge"),
    *("Lasso", "LassoCV", "LassoLars", "LassoLarsCV", "LassoLarsIC", "ElasticNet", "ElasticNetCV"),
    *("LogisticRegression", "LogisticRegressionCV", "SGDClassifier", "SGDRegressor", "Perceptron"),
    *("HuberRegressor", "QuantileRegressor", "PoissonRegressor", "GammaRegressor", "TweedieRegressor"),
    *("ARDRegression", "LinearSVC", "LinearSVR", "SVC", "SVR", "NuSVC", "NuSVR", "KernelRidge"),
    *("KNeighborsClassifier", "KNeighborsRegressor", "RadiusNeighborsClassifier", "RadiusNeighborsRegressor"),
    *("NearestCentroid", "GaussianNB", "BernoulliNB", "MultinomialNB", "ComplementNB", "CategoricalNB"),
    *("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis", "MLPClassifier", "MLPRegressor"),
    *("GaussianProcessClassifier", "GaussianProcessRegressor"),
    *("DecisionTreeClassifier", "DecisionTreeRegressor", "AdaBoostClassifier", "AdaBoostRegressor"),
    *("GradientBoostingClassifier", "GradientBoostingRegressor"),
    *("LGBMClassifier", "LGBMRegressor", "XGBClassifier", "XGBRegressor"),
}
# Any other parameter that holds more than a number or a word is taken to address columns.
_NOT_ABOUT_COLUMNS = {
    *("class_weight", "priors", "class_prior", "hidden_layer_sizes", "alpha", "alphas", "Cs", "l1_ratio"),
    *("l1_ratios", "cv", "scoring", "refit", "score_func", "feature_range", "quantile_range", "dtype"),
    *("weights", "transformer_weights", "degree", "objective", "eval_metric", "random_state"),
    *("feature_name_combiner", "missing_values", "inverse_func", "transformer", "transform_input"),
}
_SHARES_OF_COLUMNS = ("max_features", "colsample_", "feature_fraction", "sub_feature")
_LISTS_IN_WORDS = ("monoton", "interaction_constraints", "cat_", "categorical_column", "forced", "mc")
_CATEGORY_SETTINGS = ("categorical_features", "categorical_feature", "categorical_column", "feature_types")
_FIXED_WIDTH_METRICS = ("precomputed", "haversine", "mahalanobis", "seuclidean")


def takes_any_width(model: Any, *, paired: bool = True) -> bool:
    """Tell whether a model is known to address no column by name, position or count.

    With `paired`, its fits are compared with each other, so it must not sample columns either:
    max_features="sqrt" would fall from 3 to 2 and make every feature look useful.
    """
    if model is None or isinstance(model, str):
        return True
    name = kind(model)
    if name not in _TAKE_ANY_WIDTH and (paired or name not in FORESTS):
        return False
    params = model.get_params(deep=False)
    if name == "TransformedTargetRegressor":
        del params["func"]
    return all(is_free(key, value, paired=paired) for key, value in params.items())


def is_free(key: str, value: Any, *, paired: bool) -> bool:
    """Tell whether a parameter's value suits a table of any width."""
    if value is None or key in _NOT_ABOUT_COLUMNS:
        return True
    if key in ("steps", "estimators", "transformer_list"):
        return all(takes_any_width(member, paired=paired) for _, member in value)
    if key in ("param_grid", "param_distributions"):
        return all(
            is_free(path.rpartition("__")[2], option, paired=paired)
            for grid in ([value] if isinstance(value, dict) else value)
            for path, options in grid.items()
            for option in ([options.median()] if hasattr(options, "median") else options)
        )
    if key == "func":
        return is_elementwise(value)
    if hasattr(value, "get_params"):
        return takes_any_width(value, paired=paired)
    if not isinstance(value, str | Number | np.bool_):
        return False
    if key.startswith(_SHARES_OF_COLUMNS):
        return not paired or (value == 1 and (isinstance(value, float) or key != "max_features"))
    if key in ("n_components", "k"):
        return value == "all" or (isinstance(value, float) and 0 < value < 1)
    if isinstance(value, str):
        listed = key.startswith(_LISTS_IN_WORDS) or key == "categorical_feature"
        return not listed and value not in _FIXED_WIDTH_METRICS
    return True


def can_remove(model: Any) -> bool:
    """Tell whether `narrowed` gives this model without some of its columns, and nothing else changed."""
    if kind(model) == "NumberedClasses":
        return can_remove(model.estimator)
    if settings := category_settings(model):
        model = clone(model).set_params(**dict.fromkeys(settings))
    return takes_any_width(model)


def category_settings(model: Any) -> dict[str, Any]:
    """Return the parameters by which a booster lists the columns that are categories."""
    if not kind(model).startswith(("HistGradientBoosting", "LGBM", "XGB")):
        return {}
    params = model.get_params(deep=False)
    return {key: params[key] for key in _CATEGORY_SETTINGS if np.ndim(params.get(key)) == 1}


def narrowed(model: Any, names: Any, count: int, keep: np.ndarray) -> Any:
    """Return a clone for the columns at `keep`, out of `count` that are named `names` if at all."""
    model = clone(model)
    booster = model.estimator if kind(model) == "NumberedClasses" else model
    for key, listed in category_settings(booster).items():
        if key == "feature_types":
            left = [listed[j] for j in keep]
        else:
            mask = np.isin(keep, selected(listed, names, count))
            left = [names[j] for j in keep[mask]] if by_name(listed) else np.flatnonzero(mask).tolist()
        booster.set_params(**{key: left or None})
    return model
