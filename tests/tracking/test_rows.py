"""A child written in one transaction, against the same child written through MLflow's client."""

import math
from pathlib import Path

import pytest
import sqlalchemy
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.dbmodels.models import SqlRun
from tracking.cases import study

from featimp_mlflow.tracking import journal, rows
from featimp_mlflow.tracking.runs import Child
from featimp_mlflow.tracking.store import Place, open_store

NAME = "x'); DROP TABLE runs; -- %s :x 雪\0"
CHILDREN = [
    Child(
        "ablation", NAME, [1.5], {"score": 0.1, "delta": 0, "low": math.nan}, {"a": NAME}, tags={"b": NAME}
    ),
    Child("round", "failed", [], {}, {}, "an error", files={"importance.csv": "a,b\n"}),
]


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.shares("server"))])
def place(request, store, tmp_path):
    uri = store.tracking_uri if request.param == "sqlite" else request.getfixturevalue("server").database
    opened = open_store(uri)
    experiment = opened.client.create_experiment(tmp_path.name, (tmp_path / "artifacts").as_uri())
    return Place(opened, experiment, parent_id="parent")


def everything_about(place, run_id):
    """Each row of any table that names the run, less its id and clock times."""
    engine, tables, found = sqlalchemy.create_engine(place.store.uri), sqlalchemy.MetaData(), []
    tables.reflect(engine)
    with engine.connect() as connection:
        for table in tables.tables.values():
            for row in connection.execute(table.select()).mappings():
                if run_id in row.values():
                    cells = {key: bool(value) if "time" in key else value for key, value in row.items()}
                    found.append(f"{table.name} {cells}".replace(run_id, "ID"))
    engine.dispose()
    files = {path.name: path.read_text() for path in Path("artifacts", run_id, "artifacts").iterdir()}
    return sorted(found), files


@pytest.mark.parametrize("child", CHILDREN, ids=["finished", "failed"])
def test_the_rows_are_those_that_mlflows_client_writes(place, child, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(place.store.client, "create_run", None)
        direct = journal.write_child(place, child)
    monkeypatch.setattr(rows, "accepts", lambda store: False)
    assert everything_about(place, direct) == everything_about(place, journal.write_child(place, child))
    info = place.store.client.get_run(direct).info
    assert 0 <= info.end_time - info.start_time < 60_000


def test_a_deleted_experiment_takes_no_child(place):
    place.store.client.delete_experiment(place.experiment_id)
    with pytest.raises(MlflowException, match="was deleted"):
        journal.write_child(place, CHILDREN[0])


def test_a_release_with_another_table_of_runs_is_written_through_the_client(store):
    column = sqlalchemy.Column("run_uuid", sqlalchemy.ForeignKey("runs.run_uuid"))
    added = sqlalchemy.Table("run_summaries", SqlRun.metadata, column)
    rows._tables.cache_clear()
    try:
        assert not rows.accepts(open_store(None))
        assert study().complete
    finally:
        SqlRun.metadata.remove(added)
        rows._tables.cache_clear()
