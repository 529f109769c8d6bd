"""Log a fitted model to a run, and load one that is already in MLflow."""

import atexit
import shutil
from ast import literal_eval
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import LoggedModelInput, LoggedModelOutput
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.store.artifact.runs_artifact_repo import RunsArtifactRepository
from mlflow.store.artifact.utils.models import get_model_name_and_version

from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError, one_line
from featimp_mlflow.models.steps import Readers
from featimp_mlflow.tracking.packaging import save_model, without_restore_step

_FLAVOURS = ("sklearn", "lightgbm", "xgboost")
_URI_FORMS = "models:/NAME/VERSION, models:/NAME@ALIAS, models:/MODEL_ID or runs:/RUN_ID/NAME"


@dataclass(frozen=True)
class LoggedModel:
    """A fitted estimator that was loaded from MLflow."""

    model: Any
    columns: tuple[str, ...] | None
    """The columns that it takes, in order, where its signature or the estimator names them."""
    uri: str
    model_id: str | None
    """None for a model that was logged as a run's plain artifacts, as before MLflow 3."""
    run_id: str | None
    text: tuple[str, ...] = ()
    """The columns that its signature gives as text."""
    respell: Callable[[Any], Any] | None = None
    """For a model that a study fitted on a file: from a table as a study reads it to what it learned."""


class UnsavableModel(Exception):
    """The fault is the model's and not the store's, so another attempt would fail too."""


def discard_models(client: MlflowClient, experiment_id: str, run_id: str) -> None:
    """Delete what an attempt that was killed had logged to the run."""
    for model in client.search_logged_models([experiment_id], f"source_run_id = '{run_id}'"):
        client.delete_logged_model(model.model_id)


def log_model(client: MlflowClient, run_id: str, fitted: Any, X: Any, readers: Readers | None = None) -> str:
    """Log a model that was fitted on X as an output of the run, and return its URI.

    MLflow's global state is neither read nor changed, so any thread may call this.
    """
    run = client.get_run(run_id)
    logged = client.create_logged_model(run.info.experiment_id, "model", run_id, params=run.data.params)
    try:
        with TemporaryDirectory() as folder:
            description = Model(run_id=run_id, model_uuid=logged.model_id, model_id=logged.model_id)
            try:
                save_model(Path(folder), fitted, X, description, readers)
            except OSError:
                raise
            except Exception as error:
                raise UnsavableModel(one_line(error)) from error
            client.log_model_artifacts(logged.model_id, folder)
    except Exception:
        # Left in place, it could be the one that runs:/RUN_ID/NAME finds after a second attempt.
        client.delete_logged_model(logged.model_id)
        raise
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    client.finalize_logged_model(logged.model_id, "READY")
    return logged.model_uri


def load_logged(client: MlflowClient, uri: str) -> LoggedModel:
    """Load the fitted estimator at a models:/ or runs:/ URI in the client's store."""
    if not uri.startswith(("models:/", "runs:/")):
        raise InputError(f"model.uri is {uri!r}, which names no logged model. Write it as {_URI_FORMS}.")
    try:
        location, model_id, run_id = _locate(client, uri)
        folder = _fetch(client, location)
        description = Model.load(Path(folder, "MLmodel"))
    except (MlflowException, OSError) as error:
        reason = redact(" ".join(str(error).split())).rstrip(".")
        raise InputError(
            f"no model could be read from {uri!r}. {reason}. Check that "
            f"tracking.uri is the store that holds it, and that model.uri reads {_URI_FORMS}."
        ) from None
    model, respell = without_restore_step(_load_estimator(folder, description, uri))
    if "xgboost" in description.flavors:
        params = client.get_run(run_id).data.params if run_id else {}
        _restore_xgboost_recipe(model, params, uri)
    inputs = description.get_input_schema() or ()
    text = tuple(str(spec.name) for spec in inputs if getattr(spec.type, "name", None) == "string")
    return LoggedModel(model, _columns(description, model), uri, model_id, run_id, text, respell)


def link_model(client: MlflowClient, run_id: str, logged: LoggedModel) -> None:
    """Record the loaded model as an input of the run."""
    client.set_tag(run_id, "featimp.model_uri", logged.uri)
    if logged.model_id:
        client.log_inputs(run_id, models=[LoggedModelInput(logged.model_id)])


def _locate(client: MlflowClient, uri: str) -> tuple[str, str | None, str | None]:
    """Return where the model's files are, its id and its run's.

    MLflow's own resolution of these URIs asks the global store, whichever client it is given.
    """
    if uri.startswith("runs:/"):
        run_id, path = RunsArtifactRepository.parse_runs_uri(uri.rstrip("/"))
        run = client.get_run(run_id)
        found = client.search_logged_models([run.info.experiment_id], f"source_run_id = '{run.info.run_id}'")
        outputs = [model for model in found if model.status == "READY"]
        if named := [model for model in outputs if model.name == path]:
            newest = max(named, key=lambda model: model.creation_timestamp)
            return newest.artifact_location, newest.model_id, run_id
        if not path or f"{path}/MLmodel" not in [file.path for file in client.list_artifacts(run_id, path)]:
            held = ", ".join(sorted({repr(model.name) for model in outputs})) or "none"
            raise InputError(
                f"run {run_id} has no model named {path or ''!r} (it has {held}). Set model.uri to a "
                "run that logged one: a study keeps its model on its child run 'base'."
            )
        return f"{run.info.artifact_uri}/{path}", None, run_id
    if uri.startswith("models:/"):
        key = get_model_name_and_version(client, uri)
        if len(key) == 1:
            model = client.get_logged_model(key[0])
            return model.artifact_location, model.model_id, model.source_run_id
        version = client.get_model_version(*key)
        location, model_id, run_id = _locate(client, version.source)
        return location, model_id, run_id or version.run_id or None
    return uri, None, None


def _fetch(client: MlflowClient, location: str) -> str:
    """Return a local folder that holds the model's files."""
    repository = get_artifact_repository(location, tracking_uri=client.tracking_uri)
    if isinstance(repository, LocalArtifactRepository):
        return repository.download_artifacts("")
    # Kept until exit, since workers import the model's custom steps from its code folder.
    folder = mkdtemp(prefix="featimp-model-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return repository.download_artifacts("", folder)


def _load_estimator(folder: str, description: Model, uri: str) -> Any:
    flavour = next((name for name in _FLAVOURS if name in description.flavors), None)
    way_out = (
        "A study retrains the model, so it needs a scikit-learn estimator: log one with mlflow.sklearn, "
        "or log the scikit-learn classes of LightGBM or XGBoost with their own flavours."
    )
    if flavour is None:
        raise InputError(f"{uri!r} has only the flavours {', '.join(description.flavors)}. {way_out}")
    try:
        model = import_module(f"mlflow.{flavour}").load_model(folder)
    except Exception as error:
        raise InputError(
            f"the model at {uri!r} does not load here. {one_line(error).rstrip('.')}. "
            "Install the packages in its requirements.txt, and make any custom step importable."
        ) from error
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise InputError(f"{uri!r} holds a {type(model).__name__}, which has no recipe to clone. {way_out}")
    return model


def _restore_xgboost_recipe(model: Any, params: dict[str, str], uri: str) -> None:
    """Set the hyperparameters from the run's parameters, since XGBoost's file keeps only the trees."""
    recorded = {key: text for key, text in params.items() if key in model.get_params()}
    if not recorded:
        raise InputError(
            f"{uri!r} was saved in XGBoost's own format, which drops the hyperparameters, and its run has "
            "none, so it cannot be retrained as it was. Log them to that run with "
            "mlflow.log_params(model.get_params()), or log the model with mlflow.sklearn."
        )
    rounds = getattr(model, "best_iteration", model.get_booster().num_boosted_rounds() - 1) + 1
    # base_score was estimated from all its training rows, and each fold must estimate its own.
    recipe = {"n_estimators": rounds, "base_score": None}
    for key, text in recorded.items():
        try:
            value = float(text) if text == "nan" else literal_eval(text)
        except (ValueError, SyntaxError):
            value = text
        # A study has no evaluation set to stop on, so it grows as many trees as the model uses.
        if value is not None and key not in ("n_estimators", "early_stopping_rounds", "callbacks"):
            recipe[key] = value
    # Not set_params, which would also rewrite the fitted booster's settings.
    vars(model).update(recipe)


def _columns(description: Model, model: Any) -> tuple[str, ...] | None:
    schema = description.get_input_schema()
    if schema and schema.has_input_names() and not schema.is_tensor_spec():
        return tuple(map(str, schema.input_names()))
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else tuple(map(str, names))
