"""A model that misbehaves in a worker. As a script, a tracked study that waits to be stopped."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin


class Fragile(RegressorMixin, BaseEstimator):
    """Least squares that notes its process in `folder`, and meets its `fate` without the column x2."""

    def __init__(self, folder=None, fate=None):
        self.folder = folder
        self.fate = fate

    def fit(self, X, y):
        if self.folder:
            Path(self.folder, f"pid-{os.getpid()}").touch()
        if self.fate and ("x2" not in X or X["x2"].nunique() < 2):
            met = Path(self.folder, "met")
            first = not met.exists()
            met.touch()
            if self.fate == "dies" or (self.fate == "dies once" and first):
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fate == "hangs":
                time.sleep(120)
        self.coef_ = np.linalg.lstsq(np.asarray(X), y)[0]
        return self

    def predict(self, X):
        return np.asarray(X) @ self.coef_


def table():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(80, 5))).add_prefix("x")
    return X, (2 * X["x0"] + X["x1"] + random.normal(size=80)).to_numpy()


def pids(folder):
    return {int(path.name.removeprefix("pid-")) for path in Path(folder).glob("pid-*")}


if __name__ == "__main__":
    from featimp_mlflow import ablate

    try:
        ablate(Fragile(os.getcwd(), "hangs"), *table(), cv=2, n_jobs=2, models="none", progress=False)
    except KeyboardInterrupt:
        sys.exit(130)
