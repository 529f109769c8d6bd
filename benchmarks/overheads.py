"""What a study costs beyond its fits: the refit engine, intervals and clusters, and a child run.

python benchmarks/overheads.py [--uri http://127.0.0.1:5000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import mlflow
from sklearn.linear_model import LogisticRegression, Ridge
from workloads import CORES, folds, loop, scaled, seconds, table

from featimp_mlflow import ablate
from featimp_mlflow.core.clusters import find_clusters
from featimp_mlflow.core.inputs import labelled, make_problem
from featimp_mlflow.core.metrics import choose_metrics
from featimp_mlflow.core.scoring import FoldScorer
from featimp_mlflow.core.splitting import Splitting
from featimp_mlflow.tracking import journal

CHILDREN = 100


def refit():
    model, (X, y) = scaled(LogisticRegression()), table(20_000, 40)
    settings = {"cv": folds(model), "engine": "refit", "track": False, "odds": False, "n_jobs": CORES}

    def study():
        return ablate(model, X, y, progress=False, **settings)

    study(), loop(model, X.iloc[:100, :3], y[:100], "neg_log_loss")
    ours, theirs = seconds(study, 3), seconds(lambda: loop(model, X, y, "neg_log_loss"), 3)
    print(f"refit, four metrics: {ours:.2f} s; the loop, one metric: {theirs:.2f} s ({theirs / ours:.1f}×)")

    # Scoring with intervals stands in for the intervals alone, so this is an upper bound.
    data = labelled(X, y, None, True)
    problem = make_problem(data, Splitting().draw(data), 0)
    metrics, _ = choose_metrics(None, problem, frozenset({"predict", "predict_proba"}))
    fitted, rows = model.fit(X, y), X.iloc[problem.folds[0].test]
    predictions = {name: getattr(fitted, name)(rows)[None] for name in ("predict", "predict_proba")}
    scorer = FoldScorer(problem, 0)
    base = scorer.measure(metrics, predictions)
    scoring = seconds(lambda: scorer.pair(metrics, predictions, base), 21) * 5 * X.shape[1] / CORES
    clusters = seconds(lambda: find_clusters(X), 3)
    print(
        f"scores with intervals, and clusters: {(scoring + clusters) / (ours - scoring - clusters):.1%} more"
    )


def idiom(folder):
    """A nested run as MLflow's guides write it, with what one of our children holds."""
    with mlflow.start_run(nested=True, run_name="without x"):
        mlflow.set_tag("feature", "x")
        for name in ("feature", "kind", "model", "metric"):
            mlflow.log_param(name, "x")
        for name in ("score", "delta", "ci_low", "ci_high", "r2", "mae", "rmse"):
            mlflow.log_metric(name, 0.5)
        mlflow.log_artifact(folder / "fold_scores.json")


def child(uri, folder):
    mlflow.set_tracking_uri(uri)
    mlflow.set_experiment("overheads")
    (folder / "fold_scores.json").write_text("0.123456789," * 60)
    written, write = [], journal.write_child
    # Collect a real study's children, then time writing them again with nothing else running.
    journal.write_child = lambda *child: written.append(child) or write(*child)
    ablate(scaled(Ridge()), *table(500, CHILDREN, 0), clusters=False, progress=False)
    journal.write_child, ours, theirs = write, 0.0, 0.0
    with mlflow.start_run():
        for each in written:
            start = time.perf_counter()
            write(*each)
            ours += time.perf_counter() - start
            theirs += seconds(lambda: idiom(folder))
    each = 1000 / len(written)
    print(
        f"a child: {ours * each:.1f} ms; the nested idiom: {theirs * each:.1f} ms ({ours / theirs:.2f} of it)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--uri", help="time only the child run, against this server")
    given = parser.parse_args().uri
    with tempfile.TemporaryDirectory() as scratch:
        if not given:
            refit()
        child(given or f"sqlite:///{scratch}/mlflow.db", Path(scratch))
