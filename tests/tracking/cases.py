"""Small studies, and ways to look at what they stored."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from sklearn.base import BaseEstimator, RegressorMixin

from featimp_mlflow import ablate


class Watched(RegressorMixin, BaseEstimator):
    """Ridge regression that no shortcut engine knows. It fails without the column `needs`."""

    watcher = staticmethod(lambda: None)

    def __init__(self, alpha=1.0, needs=None):
        self.alpha = alpha
        self.needs = needs

    def fit(self, X, y):
        Watched.watcher()
        if self.needs and (self.needs not in X or X[self.needs].nunique() < 2):
            raise ValueError(f"no {self.needs} at https://ann:hunter2@example.invalid/x")
        self.means_ = np.asarray(X).mean(axis=0)
        X = np.asarray(X) - self.means_
        self.coef_ = np.linalg.solve(X.T @ X + self.alpha * np.eye(X.shape[1]), X.T @ y)
        return self

    def predict(self, X):
        return (np.asarray(X) - self.means_) @ self.coef_


def table(columns=4, rows=60):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return X, (2 * X["x0"] + X["x1"] + random.normal(size=rows)).to_numpy()


def study(model=None, data=None, **options):
    options = {"cv": 2, "n_jobs": 1, "clusters": False, "models": "none", "progress": False} | options
    return ablate(Watched() if model is None else model, *(data or table()), **options)


def model_store(folder):
    """A client of a new store in this folder, with the experiment "models"."""
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    client.create_experiment("models", (folder / "artifacts").as_uri())
    return client


def interrupt():
    raise KeyboardInterrupt


def all_runs(client):
    experiment = client.get_experiment_by_name(os.environ.get("MLFLOW_EXPERIMENT_NAME", "featimp"))
    return client.search_runs([experiment.experiment_id]) if experiment else []


def children(client, run_id):
    """A parent's children by name, none of which may be doubled."""
    found = [run for run in all_runs(client) if run.data.tags.get("mlflow.parentRunId") == run_id]
    named = {run.info.run_name: run for run in found}
    assert len(named) == len(found)
    return named


def artifact(client, run_id, name):
    Path("downloads").mkdir(exist_ok=True)
    return Path(client.download_artifacts(run_id, name, "downloads")).read_bytes()


def assert_same(found, expected):
    found, expected = (each.drop(columns="run_id", errors="ignore") for each in (found, expected))
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
