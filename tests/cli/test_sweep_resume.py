"""A sweep that was stopped goes on where it was."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from featimp_mlflow.api import comparisons, summarizer
from featimp_mlflow.cli import requests

SMALL = ["odds.enabled=false", "split.folds=2"]
WAITING = """
import os, time
from sklearn.naive_bayes import GaussianNB

class Waiting(GaussianNB):
    def __init__(self, step=1):
        super().__init__()
        self.step = step

    def fit(self, X, y):
        while self.step > 1 and os.path.exists("hold"):
            time.sleep(0.1)
        return super().fit(X, y)
"""


@pytest.fixture
def stop(churn, quick, featimp, stored, monkeypatch):
    """Run a sweep with Ctrl-C at its second call of a function, and give the run's id and the output."""

    def command(*words, at=(summarizer, "publish_study")):
        real, calls = getattr(*at), []

        def second_is_interrupted(*given):
            calls.append(given)
            if len(calls) == 2:
                raise KeyboardInterrupt
            return real(*given)

        with monkeypatch.context() as patch:
            patch.setattr(*at, second_is_interrupted)
            done = featimp("-m", *quick, *SMALL, *words)
        assert done.returncode == 130, done.stderr
        return stored.runs("sweep")[-1].info.run_id, done.stderr

    return command


def statuses(stored, role="study"):
    return [(run.info.run_name, run.info.status) for run in stored.runs(role)]


@pytest.mark.parametrize("at", [(summarizer, "publish_study"), (requests, "study")], ids=["in", "between"])
def test_the_printed_command_ends_with_the_result_of_an_unbroken_sweep(at, stop, quick, featimp, stored):
    # Whole numbers as keys would come back as text from JSON.
    words = ["model.params.C=0.1,1,10", "model.params.class_weight={0:1,1:3}", "tracking.experiment=mine"]
    pd.read_csv("churn.csv").replace({"yes": 1, "no": 0}).to_csv("churn.csv", index=False)
    run_id, said = stop(*words, "output=out", at=at)
    assert statuses(stored, "sweep") == [("sweep over model.params.C", "KILLED")]
    before = [run.info.run_id for run in stored.runs("study")]
    partial = featimp("summarize", run_id)
    assert (partial.returncode, partial.stdout[:24]) == (1, "This sweep is unfinished")
    assert "model.params.C=10" in partial.stdout
    assert "failed" not in partial.stdout

    command = shlex.split(said.splitlines()[-1])
    assert command[:3] == ["featimp", "resume", run_id]
    done = featimp(*command[1:])
    assert done.returncode == 0, done.stderr
    assert statuses(stored) == [(f"model.params.C={c}", "FINISHED") for c in (0.1, 1, 10)]
    assert [run.info.run_id for run in stored.runs("study")][: len(before)] == before
    assert len({run.info.experiment_id for run in stored.runs()}) == 1
    assert stored.runs("sweep")[0].info.status == "FINISHED"
    assert "nothing to resume" in featimp("resume", run_id).stderr

    assert featimp("-m", *quick, *SMALL, *words, "output=unbroken").returncode == 0
    resumed, unbroken = (pd.read_csv(f"{folder}/comparison.csv") for folder in ("out", "unbroken"))
    pd.testing.assert_frame_equal(resumed.drop(columns="run_id"), unbroken.drop(columns="run_id"))


def test_a_resume_needs_neither_the_config_files_nor_the_folder(stop, featimp, stored, monkeypatch):
    Path("s.yaml").write_text("tracking: {run_name: 'job ${hydra:job.num}, C ${model.params.C}'}")
    run_id, _ = stop("-cn", "s.yaml", "model.params.C=1,2,3", "hydra.sweeper.max_batch_size=2")
    assert featimp("summarize", run_id, "-cn", "s.yaml").stdout.startswith("This sweep is unfinished")
    Path("s.yaml").unlink()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert featimp("resume", run_id, "tracking.uri=../mlflow.db").returncode == 0
    assert statuses(stored) == [(f"job {n}, C {n + 1}", "FINISHED") for n in range(3)]


def test_shuffled_and_repeated_jobs_each_run_once(stop, featimp, stored):
    run_id, _ = stop("seed=shuffle(0,1,1,2)")
    assert featimp("resume", run_id).returncode == 0
    assert sorted(stored.config(run)["seed"] for run in stored.runs("study")) == [0, 1, 1, 2]


def test_a_job_that_has_not_begun_runs_code_only_when_trusted(stop, featimp, stored):
    run_id, _ = stop("model._target_=sklearn.naive_bayes.GaussianNB", "seed=0,1", at=(requests, "study"))
    refused = featimp("resume", run_id)
    assert (refused.returncode, len(stored.runs("study"))) == (2, 1)
    assert "GaussianNB" in refused.stderr
    assert featimp("resume", run_id, "--trust").returncode == 0


def test_a_credential_is_not_stored_and_must_be_given_again(stop, featimp, stored):
    Path("remote_model.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\n"
        "class Remote(GaussianNB):\n"
        "    def __init__(self, api_key=None):\n"
        "        super().__init__()\n"
        "        self.api_key = api_key\n"
    )
    secret = "model.params.api_key=hunter2"
    run_id, said = stop("model._target_=remote_model.Remote", secret, "seed=0,1,2")
    assert "hunter2" not in said + stored.text("sweep.json", stored.runs("sweep")[0])
    refused = featimp("resume", run_id, "--trust")
    assert (refused.returncode, "model.params.api_key=" in refused.stderr) == (2, True)
    assert featimp("resume", run_id, "--trust", secret, "compute.n_jobs=1").returncode == 0


def test_changed_settings_or_data_are_refused_and_moved_data_is_not(churn, stop, featimp, stored):
    run_id, _ = stop("seed=0,1,2")
    for word in ("seed=5", "model=knn"):
        refused = featimp("resume", run_id, word)
        assert (refused.returncode, "would change the jobs" in refused.stderr) == (2, True)
    Path("churn.csv").rename("moved.csv")
    churn[1:].to_csv("churn.csv", index=False)
    refused = featimp("resume", run_id)
    assert (refused.returncode, "has changed" in refused.stderr, len(stored.runs("study"))) == (2, True, 2)
    assert featimp("resume", run_id, "data.path=moved.csv").returncode == 0


def test_a_bad_job_is_named_again_and_stops_no_other(stop, featimp, stored):
    run_id, _ = stop("seed=-1,0,1,2")
    done = featimp("resume", run_id)
    assert (done.returncode, "seed=-1" in done.stdout) == (1, True)
    assert statuses(stored) == [(f"seed={seed}", "FINISHED") for seed in range(3)]


def test_a_full_disk_at_the_end_costs_no_study(churn, quick, featimp, stored, monkeypatch):
    def full(*given):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(comparisons, "log_files", full)
        stopped = featimp("-m", *quick, *SMALL, "seed=0,1")
    assert (stopped.returncode, "No space left" in stopped.stderr) == (1, True)
    assert featimp(*stopped.stderr.splitlines()[-1].split()[1:]).returncode == 0
    assert (len(stored.runs("study")), stored.runs("sweep")[0].info.status) == (2, "FINISHED")


def test_a_search_cannot_go_on_but_its_stopped_study_can(stop, featimp, stored):
    run_id, said = stop("hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "model.params.C=interval(1,9)")
    study_id = stored.runs("study")[1].info.run_id
    assert f"featimp resume {study_id}" in said
    refused = featimp("resume", run_id)
    assert (refused.returncode, "is a search" in refused.stderr) == (2, True)
    steps = re.findall("`featimp (.*?)`", refused.stderr)
    assert [featimp(*step.split()).returncode for step in steps] == [0, 0]
    assert [status for _, status in statuses(stored)] == ["FINISHED"] * 2


@pytest.mark.parametrize("launcher", [[], ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]])
def test_a_running_sweep_is_refused_and_a_killed_one_goes_on(launcher, churn, quick, shell, featimp, stored):
    Path("waiting_model.py").write_text(WAITING)
    Path("hold").touch()
    words = ["model._target_=waiting_model.Waiting", "model.params.step=1,2,3", *launcher]
    running = shell("featimp", "-m", *quick, *SMALL, *words, wait=False)
    try:
        assert running.stderr.readline().startswith("[1/3] model.params.step=1")
        run_id = stored.runs("sweep")[0].info.run_id
        refused = featimp("resume", run_id, "--trust")
    finally:
        running.kill()
        # A worker that lived on would hold the pipes open.
        running.communicate(timeout=60)
    assert (refused.returncode, "another process" in refused.stderr) == (2, True)
    Path("hold").unlink()
    done = featimp("resume", run_id, "--trust", "compute.n_jobs=1")
    assert done.returncode == 0, done.stdout
    assert sorted(statuses(stored)) == [(f"model.params.step={step}", "FINISHED") for step in (1, 2, 3)]
