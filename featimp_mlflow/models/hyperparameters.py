"""Set a built-in model's hyperparameters, refusing bad ones before the study fits anything."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from featimp_mlflow.core.problem import Task
from featimp_mlflow.errors import InputError, did_you_mean, one_line

_INSTEAD = {
    ("Ridge", "C"): " For regression, model=linear is a ridge, which takes alpha (larger is stronger).",
    ("LogisticRegression", "alpha"): " For classes, model=linear is logistic and takes C (larger is weaker).",
}
# These check some values only while fitting. The settings keep that trial quick and free of the data.
_TRIALS: dict[str, dict[str, Any]] = {
    "LogisticRegression": {"max_iter": 1, "class_weight": None},
    "Ridge": {},
    "LGBMClassifier": {"n_estimators": 1, "class_weight": None},
    "LGBMRegressor": {"n_estimators": 1},
    "XGBClassifier": {"n_estimators": 1},
    "XGBRegressor": {"n_estimators": 1},
}


def configure(
    estimator: Any, params: Mapping[str, Any], task: Task, width: int, other_names: Collection[str]
) -> None:
    """Set `params` on the estimator, which takes `other_names` beside those that it lists."""
    name = type(estimator).__name__
    known = sorted(estimator.get_params())
    for key in params:
        if key not in known and key not in other_names:
            hint = _INSTEAD.get((name, key)) or did_you_mean(key, [*known, *other_names])
            raise InputError(
                f"model.params.{key} is not a hyperparameter of {name}.{hint} It takes: {', '.join(known)}."
            )
    estimator.set_params(**params)
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
        if params and name in _TRIALS:
            _trial_fit(clone(estimator), _TRIALS[name], task, width)
    except Exception as error:
        given = ", ".join(f"{key}={value!r}" for key, value in params.items())
        rule = one_line(error).partition(" Stack trace:")[0].rstrip(".")
        raise InputError(f"{name} refuses {given}. {rule}. Change model.params to fit that rule.") from error


def _trial_fit(estimator: Any, settings: Mapping[str, Any], task: Task, width: int) -> None:
    rounds = estimator.get_params().get("n_estimators")
    if rounds is not None and not (isinstance(rounds, int) and rounds > 0):
        raise ValueError("n_estimators must be a whole number above 0")
    X = np.zeros((200, width))
    # Between 0 and 1, where every regression objective is defined.
    X[:, 0] = np.linspace(0.1, 0.9, 200)
    y = X[:, 0] if task == "regression" else np.arange(200) % (3 if task == "multiclass" else 2)
    with warnings.catch_warnings(action="ignore"):
        estimator.set_params(**settings).fit(X, y)
