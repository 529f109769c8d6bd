"""Backward elimination against scikit-learn's SequentialFeatureSelector, on the same folds and two cores."""

import tempfile

from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from workloads import CORES, folds, scaled, seconds, table

from featimp_mlflow import eliminate

LOSS = "neg_log_loss"
WORK = [
    ("scaler + logistic", scaled(LogisticRegression()), (5000, 30, 2), 10, LOSS),
    ("scaler + ridge", scaled(Ridge()), (5000, 30, 0), 10, "r2"),
    ("neighbours", scaled(KNeighborsClassifier()), (2000, 20, 2), 10, "accuracy"),
    ("SVC", scaled(SVC()), (1000, 15, 2), 8, "accuracy"),
    ("one tree", DecisionTreeClassifier(random_state=0), (2000, 15, 2), 8, "accuracy"),
    ("forest of 30 trees", RandomForestClassifier(30, random_state=0), (1000, 12, 2), 8, LOSS),
    ("boosting, 30 rounds", HistGradientBoostingClassifier(max_iter=30), (2000, 12, 2), 8, LOSS),
]


def times(model, X, y, keep, scoring, uri):
    shared = {"cv": folds(model), "scoring": scoring, "n_jobs": CORES}
    selector = SequentialFeatureSelector(model, n_features_to_select=keep, direction="backward", **shared)
    ours = {"n_features": keep, "test": 0, "progress": False, **shared}
    return (
        seconds(lambda: selector.fit(X, y)),
        seconds(lambda: eliminate(model, X, y, track=False, **ours)),
        seconds(lambda: eliminate(model, X, y, tracking_uri=uri, **ours)),
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        uri = f"sqlite:///{folder}/mlflow.db"
        for name, model, shape, keep, scoring in WORK:
            times(model, *table(100, 4, shape[2]), 3, scoring, uri)  # Imports and workers, for both.
            peer, untracked, tracked = times(model, *table(*shape), keep, scoring, uri)
            print(
                f"{name}, {shape[0]:,} × {shape[1]} down to {keep}: selector {peer:.1f} s, "
                f"untracked {untracked:.2f} s ({peer / untracked:.1f}×), "
                f"tracked {tracked:.2f} s ({peer / tracked:.1f}×)",
                flush=True,
            )


if __name__ == "__main__":
    main()
