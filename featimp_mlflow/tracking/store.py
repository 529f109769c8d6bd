"""Finding, creating and opening the tracking store."""

import logging
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import mlflow
import psutil
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.utils.autologging_utils import disable_autologging

from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError, StoppedError, one_line

_SQLITE = "sqlite:///"
_SERVERS = ("http://", "https://")
_DATABASES = ("postgresql", "mysql", "mssql")
_KEY = "tracking.uri (tracking_uri in Python)"
_ANSWER_SECONDS, _REPEATS = 5, 2
_OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}
"""Without it, the UI opens the experiment on a page about traces."""
_DRAFT = ".featimp-draft-"
_LOCATIONS = {
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "experiments": "artifact_location",
}
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Store:
    """An open store."""

    client: MlflowClient
    uri: str

    @property
    def database(self) -> Path | None:
        """The SQLite file, if the store is one."""
        return _database(self.uri)

    @property
    def is_server(self) -> bool:
        """Whether the store is an MLflow server."""
        return self.uri.startswith(_SERVERS)

    @property
    def address(self) -> str:
        """The URI without its credentials."""
        return str(redact(self.uri))


@dataclass(frozen=True)
class Place:
    """Where a new run goes, and how the user labels it."""

    store: Store
    experiment_id: str
    tags: Mapping[str, Any] = field(default_factory=dict)
    parent_id: str | None = None
    adopted_id: str | None = None
    """A run that already exists and becomes ours, as the one that `mlflow run` makes."""


def _database(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE).partition("?")[0]) if uri.startswith(_SQLITE) else None


def resolve_uri(uri: str | os.PathLike[str] | None) -> str:
    """The given URI, else MLflow's own setting, else `mlflow.db` here. A SQLite path is made absolute."""
    chosen = str(uri) if uri else mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else "mlflow.db"
    if "://" not in chosen and chosen.lower().endswith((".db", ".sqlite", ".sqlite3")):
        chosen = _SQLITE + chosen
    if database := _database(chosen):
        return f"{_SQLITE}{database.expanduser().absolute()}{''.join(chosen.partition('?')[1:])}"
    return chosen


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Keep MLflow from logging our fits as runs of their own, and from printing as runs end."""
    logger, printing = logging.getLogger("mlflow"), "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"
    level, before = logger.level, os.environ.get(printing)
    logger.setLevel(logging.CRITICAL)
    os.environ[printing] = "true"
    try:
        with disable_autologging():
            yield
    finally:
        logger.setLevel(level)
        if before is None:
            os.environ.pop(printing, None)
        else:
            os.environ[printing] = before


def open_store(uri: str | os.PathLike[str] | None, create: bool = False) -> Store:
    """Open the store, failing within seconds where MLflow would retry for minutes."""
    resolved = resolve_uri(uri)
    database = _database(resolved)
    if database and not create and not database.exists():
        raise InputError(f"there is no store at {database}. Work in the study's folder, or set {_KEY}.")
    try:
        if database and not database.exists():
            _create(database)
        elif database:
            _clear_drafts(database)
            _follow_move(database)
        elif resolved.startswith(_SERVERS):
            _knock(resolved)
        elif resolved.startswith(_DATABASES):
            import sqlalchemy

            waiting = {} if resolved.startswith("mssql") else {"connect_timeout": _ANSWER_SECONDS}
            sqlalchemy.create_engine(
                resolved, connect_args=waiting, poolclass=sqlalchemy.NullPool
            ).connect().close()
        return Store(MlflowClient(resolved, registry_uri=_registry(resolved)), resolved)
    except Exception as error:
        raise refusal(resolved, error) from None


@contextmanager
def visit(uri: str | os.PathLike[str] | None) -> Iterator[Store]:
    """Open the store for work that can simply be repeated if the store or the disk gives out."""
    store = open_store(uri)
    try:
        yield store
    except (OSError, MlflowException) as error:
        raise StoppedError(
            f"reading or writing stopped ({reason(error)}). "
            "Check the store and the room on the disk, and try again."
        ) from None


def despite_drops(work: Callable[P, T]) -> Callable[P, T]:
    """Do work again when a dying server drops the connection.

    MLflow waits for a server that is down, but gives up on a request that was under way. The work must be
    safe to repeat: reading back deletes the half-written or second child that this can leave.
    """

    @wraps(work)
    def again(*given: P.args, **named: P.kwargs) -> T:
        for _ in range(_REPEATS):
            try:
                return work(*given, **named)
            except (MlflowException, OSError) as error:
                if not re.search("Connection (aborted|broken)", str(error)):
                    raise
        return work(*given, **named)

    return again


def reason(error: BaseException) -> str:
    """The first cause of an error, without credentials: MLflow wraps a database's few words in its SQL."""
    return reason(error.__cause__) if error.__cause__ else str(redact(one_line(error)))


def refusal(uri: str, error: Exception) -> InputError:
    """The message for a store that cannot be used."""
    return InputError(
        f"the tracking store at {redact(uri)} cannot be used ({redact(one_line(error, 300))}). "
        f"Check that it is up and lets you in, or set {_KEY} to another."
    )


def _registry(uri: str) -> str:
    return os.environ.get("MLFLOW_REGISTRY_URI") or uri


def _knock(uri: str) -> None:
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request_safe

    endpoint, once = "/api/2.0/mlflow/experiments/search", {"max_retries": 0, "timeout": _ANSWER_SECONDS}
    http_request_safe(get_default_host_creds(uri), endpoint, "POST", json={"max_results": 1}, **once)


def _create(database: Path) -> None:
    """Build the database under another name: two builders at once, or Ctrl-C, would break it for good."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    database.parent.mkdir(parents=True, exist_ok=True)
    _clear_drafts(database)
    with tempfile.TemporaryDirectory(prefix=f"{_DRAFT}{os.getpid()}-", dir=database.parent) as folder:
        draft = Path(folder, database.name)
        SqlAlchemyStore(f"{_SQLITE}{draft}", _artifacts(database)).engine.dispose()
        with suppress(FileExistsError):
            os.link(draft, database)
    # Connections to a deleted file of the same name would swallow what is written.
    if stale := SqlAlchemyStore._engine_map.get(f"{_SQLITE}{database}"):
        stale.dispose()


def _clear_drafts(database: Path) -> None:
    """Remove what builders that were killed have left."""
    for folder in database.parent.glob(f"{_DRAFT}*-*"):
        builder = folder.name.removeprefix(_DRAFT).partition("-")[0]
        if builder.isdecimal() and not psutil.pid_exists(int(builder)):
            shutil.rmtree(folder, ignore_errors=True)


def _follow_move(database: Path) -> None:
    """Point a store that was moved or copied with its `mlruns` at that folder.

    MLflow keeps absolute paths and has no call that changes them: it would find no artifact, and write
    new ones to the old place. Only an experiment of ours has a location that ends in `/mlruns`.
    """
    here = _artifacts(database)
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'logged_models'").fetchall():
            return
        elsewhere = connection.execute(
            "SELECT artifact_location, run_uuid FROM experiments JOIN runs USING (experiment_id) "
            "WHERE artifact_location LIKE 'file:%/mlruns' AND artifact_location != ?",
            [here],
        ).fetchall()
        for old in {old for old, run_id in elsewhere if (database.parent / "mlruns" / run_id).is_dir()}:
            for table, column in _LOCATIONS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old) = 1 AND experiment_id IN "
                    "(SELECT experiment_id FROM experiments WHERE artifact_location = :old)",
                    {"here": here, "old": old},
                )


def _artifacts(database: Path) -> str:
    return (database.parent / "mlruns").as_uri()


def find_place(store: Store, experiment: str | None, tags: Mapping[str, Any] | None) -> Place:
    """Choose the experiment, and nest under the user's active run when it is in this store."""
    active = mlflow.active_run() if resolve_uri(None) == store.uri else None
    try:
        experiment_id = (
            active.info.experiment_id if active and not experiment else _experiment(store, experiment)
        )
    except MlflowException as error:
        raise refusal(store.uri, error) from None
    nested = active is not None and active.info.experiment_id == experiment_id
    return Place(store, experiment_id, dict(tags or {}), active.info.run_id if active and nested else None)


def _experiment(store: Store, name: str | None) -> str:
    if not name and resolve_uri(None) == store.uri:
        chosen = sys.modules["mlflow.tracking.fluent"]._active_experiment_id
        if chosen or ("MLFLOW_EXPERIMENT_NAME" not in os.environ and os.environ.get("MLFLOW_EXPERIMENT_ID")):
            name = store.client.get_experiment(chosen or os.environ["MLFLOW_EXPERIMENT_ID"]).name
    name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "featimp"
    found = store.client.get_experiment_by_name(name)
    if found is None:
        try:
            # Beside the database, wherever the command was typed.
            location = store.database and _artifacts(store.database)
            return str(store.client.create_experiment(name, location, _OPENS_ON_RUNS))
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            found = store.client.get_experiment_by_name(name)
    if found.lifecycle_stage != "active":
        raise InputError(
            f"the experiment {name!r} was deleted, and MLflow keeps its name. Restore it with "
            f"`mlflow experiments restore -x {found.experiment_id}`, or set tracking.experiment to another."
        )
    return str(found.experiment_id)
