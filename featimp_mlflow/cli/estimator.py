"""The model that a config names."""

import os
import sys
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from sklearn.base import clone

from featimp_mlflow.cli.composing import as_text
from featimp_mlflow.cli.schema import ModelConfig
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.engines.estimators import final_estimator
from featimp_mlflow.errors import InputError, one_line
from featimp_mlflow.models.recipes import restore_tuples


def see_own_modules() -> None:
    """Let a model's classes come from the working folder, as they would for a script there."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def built(value: Any) -> Any:
    """Settings with every `_target_` in them made into its object."""
    try:
        return instantiate({"value": as_text(value)}, _convert_="all")["value"]
    except InstantiationException as error:
        said = redact(one_line(error.__cause__ or error)).partition(" Are you sure")[0]
        raise InputError(
            f"the model cannot be built ({said}). Check model._target_, that its package is installed, "
            "and the names in model.params; a step's setting is model.params.STEP__NAME."
        ) from None


def own_model(config: ModelConfig) -> Any:
    """The estimator at `_target_`."""
    nested = {name: value for name, value in config.params.items() if "__" in name}
    arguments = {name: value for name, value in config.params.items() if name not in nested}
    model = built({"_target_": config._target_, **arguments})
    restore_tuples(model)
    return with_params(model, nested)


def with_params(model: Any, params: dict[str, Any]) -> Any:
    """A copy of a model with these hyperparameters. A plain name is one of its last step."""
    if not params:
        return model
    try:
        model = clone(model)
        for name, value in built(params).items():
            (model if "__" in name else final_estimator(model)).set_params(**{name: value})
    except (TypeError, ValueError) as error:
        raise InputError(f"model.params does not fit the model. {error} Change model.params.") from None
    restore_tuples(model)
    return model
