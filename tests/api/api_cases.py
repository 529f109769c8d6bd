"""Small tables, and the plain scikit-learn loops that the public functions must agree with."""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import featimp_mlflow

FOLDS = KFold(3, shuffle=True, random_state=1)
BOOSTERS = [
    LGBMClassifier(n_estimators=5, min_child_samples=5, min_data_per_group=5, verbose=-1, n_jobs=1),
    XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1),
]
QUIET = {"track": False, "n_jobs": 1}


def ablate(model, X, y, **options):
    return featimp_mlflow.ablate(model, X, y, **{**QUIET, "clusters": False, "odds": False, **options})


def eliminate(model, X, y, *rule, **options):
    return featimp_mlflow.eliminate(model, X, y, *rule, **{**QUIET, **options})


def tight():
    return LogisticRegression(tol=1e-10, max_iter=2000)


def table(task="regression", rows=120, columns=4, seed=0):
    """Columns a, b, c, ... of falling strength; those after the third are noise."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, columns)), columns=list("abcdefghijklmnop"[:columns]))
    y = (2 * X["a"] + 1.3 * X["b"] + 0.8 * X["c"]).to_numpy() + random.normal(size=rows)
    labels = {"binary": np.where(y > 0, "yes", "no"), "multiclass": np.digitize(y, [-1, 1])}
    return X, labels.get(task, y)


def customers(rows=150, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.normal(40, 10, rows),
            "plan": random.choice(["free", "basic", "pro"], rows),
            "spend": random.normal(size=rows),
            "note": random.choice(["very happy", "not happy", "wants refund now", "very slow"], rows),
        }
    )
    risk = (X["age"] - 40) / 6 + 2 * (X["plan"] == "free") + 2 * X["note"].str.contains("refund") - 1
    return X, (risk + random.logistic(size=rows) > 0).to_numpy().astype(int)


def named_pipeline(columns, final=None, encoder=None):
    """A Pipeline that lists whichever of the customers' columns it is given."""
    numbers = [name for name in columns if name in ("age", "spend")]
    texts = [name for name in columns if name in ("plan", "note")]
    encoder = encoder or OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = ColumnTransformer([("numbers", StandardScaler(), numbers), ("texts", encoder, texts)])
    return make_pipeline(prepare, tight() if final is None else final)


def loop_score(model, X, y, folds, scoring, weights=None):
    scores = []
    for train, test in folds:
        fit, score = ({} if weights is None else {"sample_weight": weights[rows]} for rows in (train, test))
        fitted = clone(model).fit(X.iloc[train], y[train], **fit)
        scores.append(get_scorer(scoring)(fitted, X.iloc[test], y[test], **score))
    return np.mean(scores)


def loop_deltas(model, X, y, cv, scoring, weights=None):
    """`model` is an estimator, or a function that builds one for a list of columns."""
    folds = list(cv.split(X, y)) if hasattr(cv, "split") else cv
    build = model if callable(model) else lambda columns: model

    def score(rest):
        return loop_score(build(list(rest)), rest, y, folds, scoring, weights)

    base = score(X)
    return {name: base - score(X.drop(columns=name)) for name in X}


def deltas(study, metric=None):
    rows = study.importance
    rows = rows[rows["metric"] == (metric or rows["metric"].iloc[0])]
    return dict(zip(rows["feature"], rows["delta"], strict=True))
