"""Peak memory and time as rows and features grow, and against the joblib loop.

Each case runs in a process of its own. Memory is the proportional set size of it and its workers, sampled
every 20 ms, so that shared pages count once.
"""

import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import psutil
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC
from workloads import CORES, loop, scaled, seconds, table

from featimp_mlflow import ablate
from featimp_mlflow.models.presets import build_preset

GROWTH = [(100_000, 50), (1_000_000, 50), (20_000, 100), (20_000, 1000)]
AGAINST_LOOP = {
    "ridge": (scaled(Ridge()), (50_000, 100, 0), "r2"),
    "logistic": (scaled(LogisticRegression()), (20_000, 100), "neg_log_loss"),
    "forest": (RandomForestClassifier(), (5000, 25), "neg_log_loss"),
    "SVC": (SVC(), (4000, 25), "accuracy"),
    "boosting": (HistGradientBoostingClassifier(), (20_000, 40), "neg_log_loss"),
}


def megabytes():
    total, me = 0, psutil.Process()
    for process in (me, *me.children(recursive=True)):
        try:
            total += process.memory_full_info().pss
        except psutil.Error:
            continue
    return total / 1e6


def peak(work):
    """The most memory that `work()` holds, and its seconds."""
    seen, done = [megabytes()], threading.Event()

    def watch():
        while not done.wait(0.02):
            seen.append(megabytes())

    threading.Thread(target=watch, daemon=True).start()
    taken = seconds(work)
    done.set()
    return max(seen), taken


def drawn(rows, features, task):
    """A table made with no second copy, which would count towards the peak."""
    random = np.random.default_rng(0)
    X = random.standard_normal((features, rows)).T
    y = X @ random.normal(0, features**-0.5, features) + random.standard_normal(rows)
    return pd.DataFrame(X, copy=False).add_prefix("x"), y if task == "regression" else y > 0


def growth(rows, features, task):
    def study(X, y):
        return ablate(build_preset("linear", task, X, {}), X, y, track=False, n_jobs=CORES, progress=False)

    study(*drawn(500, 5, task))
    imports = megabytes()
    X, y = drawn(rows, features, task)
    most, taken = peak(lambda: study(X, y))
    size = 8 * rows * features / 1e6
    print(f"linear, {task}, {rows:,} × {features:,}: {taken:.1f} s, {(most - imports) / size:.1f}× the table")


def against_loop(name, tool):
    model, shape, scoring = AGAINST_LOOP[name]
    X, y = table(*shape)
    if tool == "ours":
        settings = {"track": False, "clusters": False, "odds": False, "progress": False}
        print(peak(lambda: ablate(model, X, y, scoring=scoring, n_jobs=CORES, **settings))[0])
    else:
        # The loop's peak comes with its first columns.
        print(peak(lambda: loop(model, X, y, scoring, columns=X.columns[:3]))[0])


def apart(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


if __name__ == "__main__":
    if len(sys.argv) == 4:
        growth(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    elif len(sys.argv) == 3:
        against_loop(*sys.argv[1:])
    else:
        for task in ("regression", "binary"):
            for shape in GROWTH:
                print(apart(*shape, task), flush=True)
        for name in AGAINST_LOOP:
            ours, theirs = float(apart(name, "ours")), float(apart(name, "loop"))
            print(f"{name}: {ours:.0f} MB; the loop: {theirs:.0f} MB ({ours / theirs:.2f}×)", flush=True)
