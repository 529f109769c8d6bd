"""Tables, models and the plain loop that the benchmarks share."""

import os
import time
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import is_classifier
from sklearn.datasets import make_classification, make_regression
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["PYTHONWARNINGS"] = "ignore"
warnings.simplefilter("ignore")
CORES = 2


def table(rows, features, classes=2, seed=0):
    """Half of the features carry signal. With no classes the target is a quantity."""
    informative = max(features // 2, 2)
    if classes:
        X, y = make_classification(
            rows, features, n_informative=informative, n_redundant=0, n_classes=classes, random_state=seed
        )
    else:
        X, y = make_regression(rows, features, n_informative=informative, noise=100, random_state=seed)
    return pd.DataFrame(X, columns=[f"x{i}" for i in range(features)]), y


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def folds(model):
    return (StratifiedKFold if is_classifier(model) else KFold)(5, shuffle=True, random_state=0)


def seconds(work, repeats=1):
    """The median wall time of `work()`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def loop(model, X, y, scoring, build=None, columns=None):
    """What people write themselves: `cross_val_score` without each column, on every core.

    `build(X)` makes the model by hand for a pipeline that names its columns.
    """
    cv, columns = folds(model), X.columns if columns is None else columns

    def score(X, column):
        left = X.drop(columns=column)
        return cross_val_score(build(left) if build else model, left, y, cv=cv, scoring=scoring).mean()

    base, *others = Parallel(CORES)(delayed(score)(X, column) for column in [[], *columns])
    return base - np.array(others)
