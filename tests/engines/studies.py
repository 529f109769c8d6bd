"""Small problems, and hand-built refits to compare the engines with."""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import KFold

from featimp_mlflow.core.problem import Fold, Problem, take_rows
from featimp_mlflow.engines.choice import choose_engine
from featimp_mlflow.engines.estimators import prepared

PREDICT = frozenset({"predict"})
PROBA = frozenset({"predict_proba"})


def numbers(rows=120, width=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) * rng.uniform(0.5, 3, width) + 1
    return X, X[:, :3] @ [1.0, -0.7, 0.4] + rng.normal(size=rows)


def customers(rows=120, seed=0):
    """Numbers with blanks, a column that is all blank, and categories with rare levels."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, rows),
            "plan": rng.choice(["a", "b", "c", "rare", "rarer"], rows, p=[0.4, 0.3, 0.2, 0.06, 0.04]),
            "void": np.nan,
            "spend": np.where(rng.random(rows) < 0.2, np.nan, rng.gamma(2, size=rows)),
            "city": pd.Categorical(rng.choice(["x", "y"], rows)),
            "calls": rng.integers(0, 9, rows),
        },
        index=rng.permutation(rows) + 1000,
    )
    y = X.age / 20 + (X.plan == "a") + X.spend.fillna(5) / 2 + (X.city == "x") + rng.normal(size=rows)
    return X, y.to_numpy()


def labels(y, classes=2):
    edges = np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1])
    return np.array(["ant", "bee", "cat", "dog"], dtype=object)[np.digitize(y, edges)]


def problem_of(X, y, weights=None, folds=None):
    folds = tuple(Fold(*rows) for rows in folds or KFold(3, shuffle=True, random_state=0).split(y))
    features = tuple(map(str, range(X.shape[1])))
    if y.dtype.kind == "f":
        return Problem(X, y, "regression", features, folds, np.array([]), y, weights=weights)
    classes, codes = np.unique(y, return_inverse=True)
    task = "binary" if len(classes) == 2 else "multiclass"
    return Problem(X, y, task, features, folds, classes, codes, weights=weights)


def started(model, problem, needs=PREDICT, **options):
    return choose_engine(prepared(model, 0), problem, needs, **options)


def by_hand(model, X, problem, method="predict", fold=0, **fit_params):
    rows = problem.folds[fold]
    with warnings.catch_warnings(action="ignore"):
        fitted = clone(model).fit(take_rows(X, rows.train), problem.y[rows.train], **fit_params)
        return getattr(fitted, method)(take_rows(X, rows.test))


def held_by_hand(X, column, problem):
    X = X.copy()
    train = np.sort(X[problem.folds[0].train, column])
    X[:, column] = train[(len(train) - 1) // 2]
    return X
