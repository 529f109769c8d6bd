"""Whole studies against lofo-importance, hidimstat and a joblib loop, side by side.

    python benchmarks/peers.py                      # the five standard workloads
    python benchmarks/peers.py --shapes --peers loop
    python benchmarks/peers.py --wild FOLDER --peers loop

Two cores, five folds, one metric, clusters and odds off. Every tool is warmed up on a few rows first, so
no figure holds imports, compilation or starting workers. Tracked means SQLite, with all that a default
study logs.
"""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from workloads import CORES, folds, loop, scaled, seconds, table

from featimp_mlflow import ablate, read_table

LOSSES = {
    "r2": ("predict", metrics.mean_squared_error),
    "neg_log_loss": ("predict_proba", metrics.log_loss),
    "accuracy": ("predict", metrics.zero_one_loss),
}
WILD = {
    "Telco-Customer-Churn.csv": ("Churn", ["customerID"]),
    "ames-train.csv": ("SalePrice", ["Id"]),
    "bank.csv": ("y", []),
    "titanic-train.csv": ("Survived", ["PassengerId", "Name", "Ticket"]),
    "winequality-red.csv": ("quality", []),
}


def lofo(model, X, y, scoring):
    from lofo import Dataset, LOFOImportance

    dataset = Dataset(X.assign(y=y), "y", list(X))
    # It forks its workers, which hang once OpenMP has run. Boosting uses the cores by itself.
    n_jobs = None if isinstance(model, HistGradientBoostingClassifier) else CORES
    LOFOImportance(dataset, scoring, model=model, cv=folds(model), n_jobs=n_jobs).get_importance()


def hidimstat(model, X, y, scoring):
    from hidimstat import LOCOCV

    method, loss = LOSSES[scoring]
    LOCOCV(model, folds(model), method=method, loss=loss, n_jobs=CORES).fit_importance(X.to_numpy(), y)


PEERS = {"lofo": lofo, "hidimstat": hidimstat, "loop": loop}


def standard():
    forest = RandomForestClassifier(random_state=0)
    boosting = HistGradientBoostingClassifier(random_state=0)
    digits, labels = load_digits(return_X_y=True, as_frame=True)
    yield "scaler + ridge, 50,000 × 100", scaled(Ridge()), *table(50_000, 100, 0), "r2"
    yield "scaler + logistic, 20,000 × 100", scaled(LogisticRegression()), *table(20_000, 100), "neg_log_loss"
    yield "forest of 100 trees, 5,000 × 25", forest, *table(5000, 25), "neg_log_loss"
    yield "SVC, digits", SVC(), digits, labels.to_numpy(), "accuracy"
    yield "histogram boosting, 20,000 × 40", boosting, *table(20_000, 40), "neg_log_loss"


def shapes():
    logistic, loss = scaled(LogisticRegression(max_iter=1000)), "neg_log_loss"
    iris, species = load_iris(return_X_y=True, as_frame=True)
    yield "logistic, iris", logistic, iris, species.to_numpy(), loss
    yield "ridge, 200 × 500", scaled(Ridge()), *table(200, 500, 0), "r2"
    yield "logistic, 300 × 400", logistic, *table(300, 400), loss
    yield "logistic, 1,500 × 300", logistic, *table(1500, 300), loss
    yield "logistic, 8 classes, 5,000 × 40", logistic, *table(5000, 40, 8), loss
    yield "lasso, 5,000 × 60", scaled(Lasso(2.0)), *table(5000, 60, 0), "r2"
    yield "SVR, 2,000 × 20", scaled(SVR()), *table(2000, 20, 0), "r2"
    yield "SVC, 4,000 × 12", scaled(SVC()), *table(4000, 12), "accuracy"
    yield "neighbours, 5,000 × 30", scaled(KNeighborsClassifier()), *table(5000, 30), "accuracy"
    yield "one tree, 5,000 × 30", DecisionTreeClassifier(random_state=0), *table(5000, 30), "accuracy"
    yield "regression forest, 1,000 × 11", RandomForestRegressor(random_state=0), *table(1000, 11, 0), "r2"


def by_hand(estimator, X):
    """The pipeline that people write for a mixed table, naming its columns."""
    numbers = list(X.select_dtypes("number"))
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), [c for c in X if c not in numbers]),
    )
    return make_pipeline(prepare, clone(estimator))


def wild(folder):
    for name, (target, unused) in WILD.items():
        X = read_table(folder / name).drop(columns=unused)
        y = X.pop(target).to_numpy()
        quantity = name.startswith("ames")
        linear = Ridge() if quantity else LogisticRegression(max_iter=1000)
        forest = (RandomForestRegressor if quantity else RandomForestClassifier)(30, random_state=0)
        for kind, estimator in (("linear", linear), ("forest of 30 trees", forest)):
            yield f"{kind}, {name}", by_hand(estimator, X), X, y, "r2" if quantity else "neg_brier_score"


def measure(name, model, X, y, scoring, peers, uri):
    named = hasattr(model, "named_steps") and "columntransformer" in model.named_steps
    build = {"build": lambda left: by_hand(model[-1], left)} if named else {}
    settings = {"cv": folds(model), "scoring": scoring, "clusters": False, "odds": False, "progress": False}
    few = (
        np.concatenate([np.flatnonzero(y == c)[:25] for c in np.unique(y)])
        if is_classifier(model)
        else range(50)
    )
    small = (model, X.iloc[few] if named else X.iloc[few, :3], y[few])
    row = {"work": name}
    for peer in peers:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            loop(scaled(Ridge()), *table(50, 4, 0), "r2") if named else PEERS[peer](*small, scoring)
            row[peer] = seconds(lambda peer=peer: PEERS[peer](model, X, y, scoring, **build))
    fastest = min(row[peer] for peer in peers)
    ablate(*small, **settings, tracking_uri=uri)
    for label, tracking in (("untracked", {"track": False}), ("tracked", {"tracking_uri": uri})):

        def study(tracking=tracking):
            row["engine"] = ablate(model, X, y, n_jobs=CORES, **settings, **tracking).engine

        first = seconds(study)
        row[label] = first if first > 5 else seconds(study, repeats=3)
        row[f"{label} gain"] = fastest / row[label]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--shapes", action="store_true", help="tiny, wide and multiclass tables; other models"
    )
    parser.add_argument("--wild", type=Path, help=f"a folder that holds {', '.join(WILD)}")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--only", default="", help="only the workloads whose name holds this text")
    options = parser.parse_args()
    workloads = wild(options.wild) if options.wild else shapes() if options.shapes else standard()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for workload in workloads:
            if options.only in workload[0]:
                rows.append(measure(*workload, options.peers, f"sqlite:///{folder}/mlflow.db"))
                print(pd.DataFrame(rows[-1:]).round(2).to_csv(index=False, header=False), end="", flush=True)
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
