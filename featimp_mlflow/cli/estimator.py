"""The model that a config names."""

from typing import Any

import pandas as pd
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from featimp_mlflow.cli.composing import as_text
from featimp_mlflow.cli.schema import ModelConfig
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError, one_line


def built(value: Any) -> Any:
    """Settings with every `_target_` in them made into its object."""
    try:
        return instantiate({"value": as_text(value)}, _convert_="all")["value"]
    except InstantiationException as error:
        raise InputError(
            f"the model cannot be built ({redact(one_line(error.__cause__ or error))}). "
            "Check model._target_, that its package is installed, and the names in model.params."
        ) from None


def own_model(config: ModelConfig) -> Any:
    """The estimator at `_target_`."""
    return built({"_target_": config._target_, **config.params})


def with_params(model: Any, config: ModelConfig) -> Any:
    """A copy of a logged model's recipe, with any hyperparameters of its last step changed."""
    from sklearn.base import clone

    from featimp_mlflow.engines.estimators import final_estimator

    if not config.params:
        return model
    model = clone(model)
    for name, value in built(config.params).items():
        try:
            (model if "__" in name else final_estimator(model)).set_params(**{name: value})
        except ValueError as error:
            raise InputError(f"model.params.{name} does not fit the logged model. {error}") from None
    return model


def takes_raw_columns(model: Any) -> bool:
    """Whether a model does its own preprocessing, and so decides for itself what its columns are for."""
    from featimp_mlflow.models.recipes import with_preprocessing

    return with_preprocessing(model, pd.DataFrame({"date": pd.to_datetime([0])})) is model
