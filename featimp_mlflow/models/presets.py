"""The built-in models: scikit-learn pipelines, shaped to the table that they will be fitted on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler

from featimp_mlflow.core.problem import Task
from featimp_mlflow.errors import InputError, did_you_mean
from featimp_mlflow.models import preprocessing as prep
from featimp_mlflow.models.hyperparameters import configure
from featimp_mlflow.models.steps import NumberedClasses

MAX_LEVELS = 255
"""The most levels of one category that a booster tells apart. The rarest share one."""


@dataclass(frozen=True)
class Preset:
    """Where a built-in model's estimators are, and what they need of the table."""

    module: str
    classifier: str
    regressor: str
    scale: bool = False
    native: bool = False
    """Splits on categories itself."""
    impute: bool = True
    defaults: Mapping[str, Any] = field(default_factory=dict)


PRESETS = {
    "linear": Preset("sklearn.linear_model", "LogisticRegression", "Ridge", scale=True),
    "svm": Preset("sklearn.svm", "SVC", "SVR", scale=True),
    "random_forest": Preset("sklearn.ensemble", "RandomForestClassifier", "RandomForestRegressor"),
    # Imputed although it takes blanks: it fails on a column that is wholly blank in a fold's training rows.
    "gradient_boosting": Preset(
        "sklearn.ensemble", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor", native=True
    ),
    "knn": Preset("sklearn.neighbors", "KNeighborsClassifier", "KNeighborsRegressor", scale=True),
    "lightgbm": Preset(
        "lightgbm",
        "LGBMClassifier",
        "LGBMRegressor",
        native=True,
        impute=False,
        # n_jobs=0 obeys the cap on OpenMP threads; the last two give one result for any number of them.
        defaults={"verbose": -1, "n_jobs": 0, "deterministic": True, "force_col_wise": True},
    ),
    "xgboost": Preset("xgboost", "XGBClassifier", "XGBRegressor", native=True, impute=False),
}


def build_preset(name: str, task: Task, X: pd.DataFrame, params: Mapping[str, Any]) -> Any:
    """Return the built-in model of this name, unfitted and unseeded.

    X holds every row that the model will meet, test rows too. Only its columns' names and types, and
    whether they have blanks, are read.
    """
    if name not in PRESETS:
        raise InputError(
            f"no built-in model is named {name!r}.{did_you_mean(name, PRESETS)} "
            f"Set model to one of {', '.join(PRESETS)}."
        )
    preset = PRESETS[name]
    estimator = _estimator(name, task, X.shape[1], params)
    kinds = prep.column_kinds(X)
    encoder = prep.ordinal(params.get("max_bins", MAX_LEVELS)) if preset.native else prep.one_hot()
    steps = prep.preprocessing(X, kinds, encoder, impute=preset.impute, scale=preset.scale)
    if steps:
        prep.refuse_settings_by_column(estimator)
    elif name in ("lightgbm", "xgboost"):
        # Both refuse column names that hold brackets or other punctuation.
        steps = [("floats", prep.to_floats())]
    if preset.native and kinds.categories:
        estimator.set_params(**_category_settings(name, len(kinds.categories), X.shape[1]))
    if name == "xgboost" and task != "regression":
        estimator = NumberedClasses(estimator)
    model = prep.assemble(steps, estimator)
    if name == "svm" and task == "regression":
        # C and epsilon are in the target's units, so their defaults suit only a standardised target.
        return TransformedTargetRegressor(model, transformer=StandardScaler(), check_inverse=False)
    return model


def _estimator(name: str, task: Task, width: int, params: Mapping[str, Any]) -> Any:
    preset = PRESETS[name]
    try:
        module = import_module(preset.module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"model={name} needs the package {error.name}, which is not installed. "
            f"Run `pip install {name}`, or `pip install '.[{name}]'` in a checkout of this project."
        ) from error
    kind = getattr(module, preset.regressor if task == "regression" else preset.classifier)
    estimator = kind(**preset.defaults)
    if name == "linear" and task != "regression":
        estimator.set_params(max_iter=5000)
    other_names: Collection[str] = ()
    if name == "lightgbm":
        # Its constructor lists a fifth of its parameters, and passes over a misspelt one in silence.
        aliases = module.basic._ConfigAliases._get_all_param_aliases()
        other_names = [alias for names in aliases.values() for alias in names]
    if name == "xgboost" and isinstance(params.get("monotone_constraints"), list):
        params = {**params, "monotone_constraints": tuple(params["monotone_constraints"])}
    configure(estimator, params, task, width, other_names)
    return estimator


def _category_settings(name: str, count: int, width: int) -> dict[str, Any]:
    """Return what tells a booster that the first `count` of its columns are categories."""
    if name == "xgboost":
        return {"enable_categorical": True, "feature_types": ["c"] * count + ["q"] * (width - count)}
    return {"categorical_column" if name == "lightgbm" else "categorical_features": list(range(count))}
