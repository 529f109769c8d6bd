import json
import shlex
import tempfile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
import yaml

from featimp_mlflow.cli import requests
from featimp_mlflow.data import dataset

OPTUNA = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3"]


@pytest.fixture
def sweep(churn, quick, featimp, tmp_path_factory, monkeypatch):
    """Run a sweep, and check that it leaves no folder."""
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def command(*words):
        done = featimp("-m", *quick, "odds.enabled=false", "split.folds=2", *words)
        assert not list(scratch.glob("featimp-*/*.outcome"))
        assert not {"multirun", "outputs", ".hydra"} & {path.name for path in Path().iterdir()}
        return done

    return command


def names(stored):
    return [run.info.run_name for run in stored.runs("study")]


def test_a_sweep_is_one_run_that_compares_its_studies(sweep, stored, featimp, monkeypatch):
    readings, read = [], dataset.read_tables
    monkeypatch.setattr(dataset, "read_tables", lambda *given: readings.append(1) or read(*given))
    done = sweep("model=linear,svm", "output=out", "tracking.run_name=models", "tracking.tags.team=risk")
    assert (done.returncode, len(readings)) == (0, 1)
    [parent] = stored.runs("sweep")
    assert (parent.info.status, parent.info.run_name) == ("FINISHED", "models")
    assert names(stored) == ["model=linear", "model=svm"]
    assert {"comparison.csv", "comparison.png", "report.html"} <= {
        file.name for file in Path("out").iterdir()
    }
    assert set(stored.table("comparison.csv", parent)["study"]) == set(names(stored))

    [link] = [line for line in done.stdout.splitlines() if line.startswith("Its children")]
    found = stored.client.search_runs(
        [parent.info.experiment_id], unquote(link.partition("searchFilter=")[2])
    )
    assert {run.info.run_name for run in found} == set(names(stored))

    assert "2 studies compared" in featimp("compare", "models").stdout

    again = featimp("summarize", parent.info.run_id, "output=again")
    assert link in again.stdout
    assert Path("again/comparison.csv").read_bytes() == Path("out/comparison.csv").read_bytes()

    ids = [run.info.run_id for run in stored.runs("study")]
    for picks in (ids, names(stored), ["tag:team=risk"]):
        compared = featimp("compare", *picks)
        assert (compared.returncode, "Its children" in compared.stdout) == (0, False)
        assert stored.table("comparison.csv", stored.runs("comparison")[-1])["study"].nunique() == 2


def test_each_studys_command_repeats_it_alone(churn, sweep, stored, featimp):
    churn.rename(columns={"noise": "it's (é)", "plan": "1.10"}).to_csv("churn.csv", index=False)
    assert sweep("data.exclude=[it's (é)],[1.10]").returncode == 0
    assert names(stored) == ["data.exclude=[it's (é)]", "data.exclude=[1.10]"]
    first = stored.runs("study")[0]
    command = json.loads(stored.text("study.json", first))["command"]
    assert featimp(*shlex.split(command)[1:]).returncode == 0
    assert stored.deltas()["delta"].to_dict() == stored.deltas(first)["delta"].to_dict()
    assert len(stored.runs("sweep")) == 1


def test_a_file_can_hold_the_sweep_and_name_each_study(churn, quick, featimp, stored):
    Path("s.yaml").write_text(
        "hydra: {mode: MULTIRUN, sweeper: {params: {model.params.C: 'range(1,3)'}}}\n"
        "tracking: {run_name: 'C${model.params.C}'}"
    )
    assert featimp("-cn", "s", *quick).returncode == 0
    assert names(stored) == ["C1", "C2"]
    assert featimp("compare", "C1", "C2").returncode == 0
    command = json.loads(stored.text("study.json"))["command"]
    assert featimp(*shlex.split(command)[1:]).returncode == 0
    assert (names(stored), len(stored.runs("sweep"))) == (["C1", "C2", "C2"], 1)


def test_one_failed_job_is_named_and_loses_no_other(sweep, stored):
    done = sweep("model.params.C=-1,1")
    assert done.returncode == 1
    assert "model.params.C=-1" in done.stdout
    assert [run.info.status for run in stored.runs("study")] == ["FINISHED"]
    assert stored.runs("sweep")[0].info.status == "FAILED"


def test_credentials_reach_no_file_and_no_output(sweep, monkeypatch):
    study, seen = requests.study, []

    def look_around(config, invocation):
        seen.extend(file.read_bytes() for file in Path(tempfile.tempdir).rglob("*") if file.is_file())
        return study(config, invocation)

    monkeypatch.setattr(requests, "study", look_around)
    done = sweep("seed=0,1", "tracking.tags.api_token=hunter2", "tracking.tags.from=https://me:hunter2@db/x")
    assert done.returncode == 0
    seen += [file.read_bytes() for file in Path().rglob("*") if file.is_file()]
    assert not any(b"hunter2" in text for text in [*seen, done.stdout.encode(), done.stderr.encode()])


def test_the_joblib_launcher_runs_jobs_in_other_processes(churn, quick, shell, stored):
    done = shell(
        "featimp", "-m", *quick, "model=linear,knn", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    )
    assert done.returncode == 0, done.stderr
    assert len(done.stderr.splitlines()) == 2
    [parent] = stored.runs("sweep")
    assert sorted(names(stored)) == ["model=knn", "model=linear"]
    assert {run.data.tags["mlflow.parentRunId"] for run in stored.runs("study")} == {parent.info.run_id}


def test_optuna_raises_the_base_score(sweep, stored):
    done = sweep(*OPTUNA, "hydra.sweep.dir=kept", "model.params.C=tag(log,interval(0.001,10))")
    assert done.returncode == 0, done.stderr
    search = yaml.safe_load(Path("kept/optimization_results.yaml").read_text())
    scores = [run.data.metrics["neg_brier_score"] for run in stored.runs("study")]
    assert len(set(scores)) == 3
    assert search["best_value"] == pytest.approx(max(scores))
    assert f"Best trial:   model.params.C={search['best_params']['++model.params.C']}" in done.stdout


def test_optunas_own_database_is_refused_in_one_message(sweep):
    done = sweep(*OPTUNA, "hydra.sweeper.storage=sqlite:///trials.db", "model.params.C=1,2")
    assert (done.returncode, done.stderr[:28]) == (2, "error: hydra.sweeper.storage")
    assert not Path("trials.db").exists()


def test_optuna_weighs_unlike_models_on_one_metric(sweep):
    done = sweep(*OPTUNA, "hydra/sweeper/sampler=grid", "model=linear,svm")
    assert done.returncode == 0, done.stderr
    assert sorted(line.rpartition(" ")[0] for line in done.stderr.splitlines()) == [
        "model=linear: roc_auc",
        "model=svm: roc_auc",
    ]


def test_optuna_fails_a_trial_that_lacks_the_objective(churn, sweep):
    churn.rename(columns={"tenure": "durée (1)"}).to_csv("churn.csv", index=False)
    done = sweep(*OPTUNA, "hydra/sweeper/sampler=grid", "data.target=churn,durée (1)")
    assert done.returncode == 1, done.stderr
    assert "the search raises" in " ".join(done.stdout.split())


def test_a_comparison_notes_a_column_that_every_study_set_aside(churn, sweep):
    churn.assign(row_id=range(120)).to_csv("churn.csv", index=False)
    assert sweep("seed=0,1", "output=out").stdout.count("row_id") == 1
    assert "row_id" in Path("out/report.html").read_text(encoding="utf-8")


def test_null_is_a_choice_in_a_sweep(sweep, churn, stored):
    churn.assign(w=np.linspace(1, 2, len(churn))).to_csv("churn.csv", index=False)
    assert sweep("data.weight=null,w").returncode == 0
    assert [stored.config(run)["data"]["weight"] for run in stored.runs("study")] == [None, "w"]
