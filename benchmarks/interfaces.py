"""Each command through the command line, `mlflow run` and Python, on a small and a large file.

The floor is a process that only imports MLflow and opens the store. The Python figures hold no imports.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from workloads import scaled, seconds, table

import featimp_mlflow as featimp

PROJECT = Path(__file__).resolve().parents[1]
OPEN = "import mlflow; mlflow.MlflowClient('sqlite:///mlflow.db').search_experiments()"
SIZES = {"small": (500, 8), "large": (200_000, 60)}


def timed(*words, repeats=1):
    return seconds(lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True), repeats)


def command(*words, repeats=1):
    return timed("-m", "featimp_mlflow", *words, repeats=repeats)


def measure(size, floor):
    X, y = table(*SIZES[size], seed=7)
    X.assign(y=y).round(4).to_csv(f"{size}.csv", index=False)
    data, model = [f"data.path={size}.csv", "data.target=y"], scaled(LogisticRegression())
    one, two = (featimp.ablate(model, X, y, random_state=seed, progress=False).run_id for seed in (0, 1))
    keep = X.shape[1] // 2
    project = ["-m", "mlflow", "run", str(PROJECT), "--env-manager", "local", "-P"]
    rows = {
        "study": (data, lambda: featimp.ablate(model, X, y, progress=False)),
        "eliminate": (
            ["eliminate", *data, f"elimination.n_features={keep}"],
            lambda: featimp.eliminate(model, X, y, keep, progress=False),
        ),
        "summarize": (["summarize", one], lambda: featimp.summarize(one)),
        "compare": (["compare", one, two], lambda: featimp.compare(one, two)),
        "resume, finished": (
            ["resume", one],
            lambda: featimp.ablate(model, X, y, resume=one, progress=False),
        ),
    }
    for name, (words, function) in rows.items():
        line, run = (
            command(*words, repeats=3 if size == "small" else 1),
            timed(*project, f"overrides={' '.join(words)}"),
        )
        print(
            f"{size} {name}: command line {line:.1f} s ({line / floor:.1f}× the floor), "
            f"mlflow run {run:.1f} s, Python {seconds(function):.2f} s",
            flush=True,
        )
    print(f"{size} read_table {seconds(lambda: featimp.read_table(f'{size}.csv')):.3f} s", end=", ")
    print(f"odds_ratios {seconds(lambda: featimp.odds_ratios(X, y)):.3f} s")
    if size == "small":
        values = ",".join(f"{value:.3g}" for value in np.logspace(-2, 2, 10))
        sweep, single = command("-m", *data, f"model.params.C={values}"), command(*data)
        print(f"a sweep of ten: {sweep:.1f} s, {sweep / single / 10:.2f} of ten commands")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        print(f"the first study, which creates the store: {command('data=iris'):.1f} s")
        floor, imported = timed("-c", OPEN, repeats=3), timed("-c", "import mlflow", repeats=3)
        helped = command("--help", repeats=3)
        print(f"the floor: {floor:.1f} s; import mlflow: {imported:.1f} s; --help: {helped:.2f} s")
        for size in SIZES:
            measure(size, floor)
