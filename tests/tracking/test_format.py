import json
import os
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.store.db.utils import _upgrade_db
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sqlalchemy import create_engine
from tracking.cases import Watched, all_runs, artifact, assert_same, children, study, table

from featimp_mlflow import ablate, summarize
from featimp_mlflow.errors import InputError

FOUR = ("importance.csv", "importance.png", "odds_ratios.csv", "odds_ratios.png")


def test_a_study_is_stored_whole_and_summarized_from_its_children_alone(client, featimp):
    X, y = table(3)
    X.rename(columns={"x2": "it's (50%), a=b"}).assign(churn=np.where(y > 0, "yes", "no")).to_csv(
        "d.csv", index=False
    )
    labels = ["tracking.run_name=review", "+tracking.tags.round=3"]
    assert featimp("data.path=d.csv", "data.target=churn", *labels).returncode == 0
    assert set(os.listdir()) <= {"d.csv", "mlflow.db", "mlruns"}
    [parent] = [run for run in all_runs(client) if run.data.tags["featimp.role"] == "study"]
    run_id, found = parent.info.run_id, children(client, parent.info.run_id)

    assert (parent.info.run_name, parent.data.tags["round"]) == ("review", "3")
    assert set(found) == {"base", "odds", "without x0", "without x1", "without it's (50%), a=b"}
    assert {(run.info.status, run.data.tags["featimp.format"]) for run in all_runs(client)} == {
        ("FINISHED", "1")
    }
    assert {file.path for file in client.list_artifacts(run_id)} == {
        *FOUR, "report.html", "config.yaml", "study.json"
    }  # fmt: skip
    child, base = found["without x0"].data, found["base"].data
    assert (child.tags["featimp.role"], child.tags["featimp.feature"]) == ("ablation", "x0")
    assert {"score", "delta", "ci_low", "ci_high", "neg_brier_score", "roc_auc"} <= set(child.metrics)
    assert child.metrics["delta"] == pytest.approx(base.metrics["score"] - child.metrics["score"])
    manifest = json.loads(artifact(client, run_id, "study.json"))
    assert manifest["run_id"] == run_id
    assert {"data", "folds", "model"} <= set(manifest["fingerprints"])
    assert [each.dataset.name for each in parent.inputs.dataset_inputs] == ["d.csv"]

    before = {name: artifact(client, run_id, name) for name in FOUR if name.endswith(".csv")}
    os.remove("d.csv")
    for name in FOUR:
        client._tracking_client._get_artifact_repo(run_id).delete_artifacts(name)
    assert len(client.list_artifacts(run_id)) == 3
    assert featimp("summarize", run_id).returncode == 0
    assert {name: artifact(client, run_id, name) for name in before} == before
    assert len(client.list_artifacts(run_id)) == 7


def test_a_childs_fold_scores_keep_every_digit(client):
    X, y = table()
    found = study(cv=KFold(3), scoring="r2")
    child = children(client, found.run_id)["without x1"]
    stored = json.loads(artifact(client, child.info.run_id, "fold_scores.json"))["metrics"]["r2"]["scores"]
    expected = cross_val_score(Watched(), X.drop(columns="x1"), y, cv=KFold(3))
    np.testing.assert_allclose(stored, expected, rtol=1e-12)
    assert_same(found.importance, study(cv=KFold(3), scoring="r2", track=False).importance)


def test_the_base_model_is_fitted_on_all_rows_and_loads_as_pyfunc(client):
    X, y = table(2)
    base = children(client, study(Ridge(), (X, y), models="base").run_id)["base"]
    [output] = client.get_run(base.info.run_id).outputs.model_outputs
    loaded = mlflow.pyfunc.load_model(client.get_logged_model(output.model_id).artifact_location)
    np.testing.assert_allclose(loaded.predict(X), Ridge().fit(X, y).predict(X))
    assert loaded.metadata.get_input_schema().input_names() == ["x0", "x1"]


@pytest.mark.parametrize(("models", "expected"), [("none", set()), ("all", {"base", "without x0"})])
def test_models_go_to_the_children_asked_for_and_a_failed_one_keeps_its_error(store, models, expected):
    found = study(Watched(needs="x1"), table(2), models=models)
    runs = children(store, found.run_id)
    logged = {model.source_run_id for model in store.search_logged_models([found.location.experiment_id])}
    assert {name for name, run in runs.items() if run.info.run_id in logged} == expected
    assert [runs[name].info.status for name in ("without x0", "without x1")] == ["FINISHED", "FAILED"]
    assert "no x1" in runs["without x1"].data.tags["featimp.error"]
    assert "hunter2" not in str(runs["without x1"].data.tags)
    assert store.get_run(found.run_id).info.status == "FAILED"


def test_a_model_that_cannot_be_saved_does_not_stop_the_study(store):
    class Unsavable(Watched):
        def fit(self, X, y):
            self.rows_ = (row for row in ())
            return super().fit(X, y)

    found = study(Unsavable(), table(2), models="base")
    assert found.complete
    assert "not logged" in children(store, found.run_id)["base"].data.tags["featimp.model"]


def test_a_neighbour_model_is_not_logged_and_no_row_reaches_the_store(store):
    X, y = table(2)
    X.iloc[7, 0] = 0.31415926535
    found = study(KNeighborsRegressor(), (X, y), models="base")
    assert "training rows" in children(store, found.run_id)["base"].data.tags["featimp.model"]
    assert any("training rows" in note for note in found.notes)
    everything = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"31415926" not in everything
    assert X.iloc[7, 0].tobytes() not in everything


def test_summarize_names_a_missing_child(client, featimp):
    found = study()
    client.delete_run(children(client, found.run_id)["without x2"].info.run_id)
    done = featimp("summarize", found.run_id)
    assert done.returncode == 1
    assert "without x2" in done.stdout
    assert b"without x2" in artifact(client, found.run_id, "report.html")
    assert b"missing" in artifact(client, found.run_id, "importance.csv")


def test_1200_children_read_back_whole(store, monkeypatch):
    from featimp_mlflow.api import summarizer

    # Only the searching is under test, so the charts are spared.
    monkeypatch.setattr(summarizer, "write_files", lambda *given: None)
    groups = {f"g{number}": [f"x{n}" for n in range(11) if number >> n & 1] for number in range(1, 1190)}
    found = study(Ridge(), table(11), feature_groups=groups, scoring="r2")
    assert found.complete
    assert found.importance["run_id"].nunique() == 1200


def test_a_newer_format_is_refused_by_name(store):
    run = store.create_run("0", tags={"featimp.role": "study", "featimp.format": "2"})
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        summarize(run.info.run_id)


def test_a_description_that_someone_edited_is_kept(store):
    found = study()
    assert "x0" in store.get_run(found.run_id).data.tags["mlflow.note.content"]
    store.set_tag(found.run_id, "mlflow.note.content", "Reviewed.")
    summarize(found.run_id)
    assert store.get_run(found.run_id).data.tags["mlflow.note.content"] == "Reviewed."


def test_a_study_nests_in_the_users_run_and_leaves_mlflow_and_autolog_as_they_were(store, monkeypatch):
    import mlflow.sklearn

    X, y = table(2)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
    try:
        with mlflow.start_run(experiment_id=store.create_experiment("mine")) as mine:
            environment = dict(os.environ)
            found = ablate(LogisticRegression(), X, y > 0, cv=2, engine="refit", n_jobs=1)
            assert dict(os.environ) == environment
            assert mlflow.active_run() is mine
            assert store.get_run(mine.info.run_id).data.params == {}
            LogisticRegression().fit(X, y > 0)
            assert "C" in store.get_run(mine.info.run_id).data.params
    finally:
        mlflow.sklearn.autolog(disable=True)
    assert [run.info.run_id for run in children(store, mine.info.run_id).values()] == [found.run_id]
    assert len(all_runs(store)) == 6


def test_the_committed_format_1_store_is_still_summarized(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "format_1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    _upgrade_db(create_engine(f"sqlite:///{tmp_path}/mlflow.db"))
    tables = {path: pd.read_csv(path) for path in Path("mlruns").glob("*/artifacts/*.csv")}
    parents = json.loads(Path("parents.json").read_text())
    assert set(parents) == {"study", "elimination", "sweep"}
    for run_id in parents.values():
        own = [path for path in tables if run_id in path.parts]
        assert own
        for path in own:
            path.unlink()
        assert summarize(run_id).complete
        for path in own:
            pd.testing.assert_frame_equal(pd.read_csv(path)[tables[path].columns], tables[path])
