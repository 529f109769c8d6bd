"""Writing a whole run to a database in one transaction.

MLflow's client takes seven sessions and five commits over a run, which is most of a study with a shortcut
engine. These are the same rows, in MLflow's own tables.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from mlflow.entities import Run, RunData, RunInfo
from mlflow.exceptions import MlflowException
from mlflow.utils.time import get_current_time_millis
from mlflow.utils.uri import append_to_uri_path

from featimp_mlflow.tracking.runs import Whole
from featimp_mlflow.tracking.store import Place, Store

_NUMBER = "run_uuid key value timestamp step is_nan"
_WRITTEN = {
    "runs": "run_uuid name source_type source_name entry_point_name user_id status start_time end_time "
    "deleted_time source_version lifecycle_stage artifact_uri experiment_id",
    "tags": "run_uuid key value",
    "params": "run_uuid key value",
    "metrics": _NUMBER,
    "latest_metrics": _NUMBER,
}
_UNUSED = {"issues", "logged_model_metrics"}
"""The other tables that refer to a run. A plain run has no row in them."""


@cache
def _tables() -> dict[str, Any] | None:
    """MLflow's tables, unless this release keeps a run in some way that is not known here."""
    from mlflow.store.tracking.dbmodels.models import SqlRun

    tables = dict(SqlRun.metadata.tables)
    found = {
        name: set(table.columns.keys())
        for name, table in tables.items()
        if name == "runs" or any(key.target_fullname.startswith("runs.") for key in table.foreign_keys)
    }
    known = {name: set(columns.split()) for name, columns in _WRITTEN.items()}
    return tables if {name: found[name] for name in found.keys() - _UNUSED} == known else None


def _backend(store: Store) -> Any:
    return store.client._tracking_client.store


def accepts(store: Store) -> bool:
    """Whether the store is a database that we reach ourselves, through no plugin or subclass."""
    kind = type(_backend(store))
    plain = f"{kind.__module__}.{kind.__name__}" == "mlflow.store.tracking.sqlalchemy_store.SqlAlchemyStore"
    return plain and _tables() is not None


@contextmanager
def writing(place: Place, whole: Whole) -> Iterator[Run]:
    """Give a run to write the artifacts of. It appears afterwards, complete."""
    tables, run_id, began = _tables() or {}, uuid.uuid4().hex, get_current_time_millis()
    experiments, user = tables["experiments"], whole.tags.get("mlflow.user", "unknown")
    with _backend(place.store).ManagedSessionMaker(read_only=False) as session:
        database, number = session.connection(), int(place.experiment_id)
        experiment = database.execute(experiments.select().filter_by(experiment_id=number)).one()
        if experiment.lifecycle_stage != "active":
            raise MlflowException(f"The experiment {experiment.name!r} was deleted.")
        folder = append_to_uri_path(experiment.artifact_location, run_id, "artifacts")
        info = RunInfo(
            run_id, place.experiment_id, user, "RUNNING", began, None, "active", folder, whole.name
        )
        yield Run(info, RunData())
        now, tags = get_current_time_millis(), {**whole.tags, "mlflow.runName": whole.name}
        run = {"name": whole.name, "experiment_id": number, "artifact_uri": folder, "user_id": user}
        run |= {"status": whole.status, "start_time": began, "end_time": now, "source_type": "UNKNOWN"}
        run |= {"source_name": "", "entry_point_name": "", "source_version": ""}
        numbers = [{"key": key, "value": value, "timestamp": now} for key, value in whole.metrics.items()]
        rows: dict[str, list[dict[str, Any]]] = {
            "runs": [run],
            "tags": [{"key": key, "value": value} for key, value in tags.items()],
            "params": [{"key": key, "value": value} for key, value in whole.params.items()],
            "metrics": numbers,
            "latest_metrics": numbers,
        }
        for name, own in rows.items():
            if own:
                database.execute(tables[name].insert(), [{**row, "run_uuid": run_id} for row in own])
