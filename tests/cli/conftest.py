import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from mlflow.artifacts import download_artifacts
from mlflow.entities import ViewType


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    """The command adds the working folder to it."""
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def churn(store):
    """`churn.csv` in the working folder. Only `tenure` and `plan` predict `churn`."""
    rng = np.random.default_rng(0)
    tenure, plan = rng.normal(size=120).round(3), rng.choice(["basic", "plus"], 120)
    signal = 2 * tenure + (plan == "plus")
    table = pd.DataFrame({"tenure": tenure, "plan": plan, "noise": rng.normal(size=120).round(3)})
    table["churn"] = np.where(signal + rng.logistic(size=120) > 0.5, "yes", "no")
    table.to_csv("churn.csv", index=False)
    return table


@pytest.fixture
def quick():
    """Overrides for a small study of `churn.csv`."""
    return ["data.path=churn.csv", "data.target=churn", "compute.n_jobs=1", "tracking.models=none"]


class Stored:
    """What the store holds, read with MLflow alone."""

    def __init__(self, client):
        self.client = client

    def runs(self, role=None):
        experiments = [each.experiment_id for each in self.client.search_experiments()]
        found = self.client.search_runs(experiments, "", ViewType.ACTIVE_ONLY, order_by=["start_time ASC"])
        return [run for run in found if role in (None, run.data.tags.get("featimp.role"))]

    def text(self, name, run=None):
        run = run or self.runs("study")[-1]
        return Path(download_artifacts(f"{run.info.artifact_uri}/{name}")).read_text(encoding="utf-8")

    def table(self, name="importance.csv", run=None):
        return pd.read_csv(io.StringIO(self.text(name, run)), dtype={"feature": str})

    def deltas(self, run=None):
        table = self.table(run=run)
        first = table[(table["metric"] == table["metric"][0]) & (table["kind"] == "feature")]
        return first.set_index("feature")

    def config(self, run=None):
        return yaml.safe_load(self.text("config.yaml", run))


@pytest.fixture
def stored(store):
    return Stored(store)


@pytest.fixture
def shell(tmp_path):
    """Run a real command, with this environment's programs first on the path."""

    def run(*words, wait=True, env=(), **options):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": tmp_path, **options}
        options |= {"env": {**os.environ, "PATH": path, **dict(env)}, "text": True}
        return subprocess.run(words, timeout=180, **options) if wait else subprocess.Popen(words, **options)

    return run
