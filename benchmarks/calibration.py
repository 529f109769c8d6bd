"""Check by simulation how often intervals cover, noise is called important, and a weak feature is found.

Choose WIDENING and LEAN on the `tuning` designs, and report on the `reporting` ones; the `splits` designs
try other splits, weights and scorers. With --keep, the studies are kept in a folder, so that other constants
(--widening, --lean) can be tried with no refit.
"""

import argparse
import zlib
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import signal, stats
from sklearn import ensemble, linear_model, neighbors, tree
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, TimeSeriesSplit

from featimp_mlflow import ablate
from featimp_mlflow.core.intervals import LEAN, WIDENING, bounded
from featimp_mlflow.core.verdicts import verdicts


@dataclass(frozen=True)
class Design:
    """A way to draw tables. Features past the coefficients are noise, independent of everything."""

    name: str
    rows: int
    coefficients: tuple[float, ...]
    noise: int = 3
    classes: int = 0
    shift: float = 0
    """Added to the log-odds, to make one class rare."""
    correlation: float = 0
    skewed: bool = False
    curved: bool = False
    group_size: int = 1
    memory: float = 0
    """Each row's correlation with the one before it, in the features and in the error."""
    weighted: bool = False
    cv: Any = 5
    scoring: Any = None
    effort: float = 1
    """Scales the number of data sets."""


def own_r2(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """A scorer that gives no per-row losses."""
    return model.score(X, y)


HOLDOUT, IN_TIME = ShuffleSplit(1, test_size=0.2), TimeSeriesSplit(5)
WEAK = Design("weak feature", 500, (1, 0.7, 0.5, 0.3, 0.2), noise=4)
"""Its fourth feature is the weak one."""
DESIGNS = {
    "tuning": [
        Design("plain 150", 150, (1, 0.6, 0.3)),
        Design("skewed, correlated 400", 400, (0.8, 0.5, 0.3), correlation=0.5, skewed=True),
        Design("binary, curved 250", 250, (1.5, 1, 0.6), classes=2, curved=True),
        Design("binary, imbalanced 1,000", 1000, (1.2, 0.8, 0.5), classes=2, shift=-2, effort=0.7),
        Design("grouped 300", 300, (1, 0.6, 0.4), group_size=5),
    ],
    "reporting": [
        Design("curved 100", 100, (1.2, 0.8, 0.5, 0.3), curved=True),
        Design("correlated 500", 500, (1, 0.7, 0.4, 0.2), correlation=0.7),
        Design("skewed 300", 300, (1, 0.6, 0.4, 0.2), skewed=True),
        Design("plain 5,000", 5000, (0.8, 0.4, 0.2, 0.1), noise=2, effort=0.4),
        Design("wide 200", 200, (1, 0.7, 0.5), noise=30, effort=0.6),
        Design("binary 120", 120, (2, 1.2, 0.8, 0.5), classes=2),
        Design("binary, imbalanced 800", 800, (1.5, 1, 0.7, 0.4), classes=2, shift=-3.3),
        Design("binary, grouped 600", 600, (1.5, 1, 0.7, 0.4), classes=2, group_size=10),
        Design("three classes 400", 400, (1.5, 1, 0.6), noise=2, classes=3, correlation=0.3, effort=0.6),
    ],
    "splits": [
        Design("holdout 500", 500, (1, 0.7, 0.4, 0.2), cv=HOLDOUT),
        Design("binary, holdout 800", 800, (1.5, 1, 0.7, 0.4), classes=2, cv=HOLDOUT),
        Design("three repeats 200", 200, (1, 0.7, 0.4, 0.2), cv=RepeatedKFold(n_repeats=3), effort=0.6),
        Design("time 600", 600, (1, 0.7, 0.4, 0.2), memory=0.7, cv=IN_TIME),
        Design("binary, time 900", 900, (1.5, 1, 0.7, 0.4), classes=2, memory=0.5, cv=IN_TIME),
        Design("weights 500", 500, (1, 0.7, 0.4, 0.2), weighted=True),
        Design("binary, weights 600", 600, (1.5, 1, 0.7, 0.4), classes=2, weighted=True),
        Design("own scorer 300", 300, (1, 0.7, 0.4), scoring=own_r2, effort=0.6),
        Design("own scorer, holdout 500", 500, (1, 0.7, 0.4), scoring=own_r2, cv=HOLDOUT),
    ],
}
DATA_SETS = {"linear": 150, "neighbours": 60, "tree": 60, "forest": 50, "boosting": 30}


def learner(name: str, classify: bool) -> Any:
    regressor, classifier, settings = {
        "linear": (linear_model.LinearRegression, linear_model.LogisticRegression, {}),
        "neighbours": (neighbors.KNeighborsRegressor, neighbors.KNeighborsClassifier, {"n_neighbors": 10}),
        "tree": (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier, {"min_samples_leaf": 5}),
        "forest": (
            ensemble.RandomForestRegressor,
            ensemble.RandomForestClassifier,
            {"n_estimators": 25, "max_features": "sqrt"},
        ),
        "boosting": (
            ensemble.HistGradientBoostingRegressor,
            ensemble.HistGradientBoostingClassifier,
            {"max_iter": 15, "learning_rate": 0.25, "max_leaf_nodes": 6, "max_bins": 32},
        ),
    }[name]
    return (classifier if classify else regressor)(**settings)


def draw(design: Design, seed: int) -> dict[str, Any]:
    """Return one data set, as arguments of `ablate`."""
    rng = np.random.default_rng([zlib.crc32(design.name.encode()), seed])
    real, groups = len(design.coefficients), np.arange(design.rows) // design.group_size

    def normal(columns: int) -> np.ndarray:
        """Half of each column's variance is shared within a group."""
        own, shared = rng.normal(size=(2, design.rows, columns))
        fresh = (own + shared[groups]) / np.sqrt(2)
        fresh[1:] *= np.sqrt(1 - design.memory**2)
        return signal.lfilter([1], [1, -design.memory], fresh, axis=0)

    X, error = normal(real + design.noise), normal(1)[:, 0]
    X[:, :real] = np.sqrt(1 - design.correlation) * X[:, :real] + np.sqrt(design.correlation) * normal(1)
    if design.skewed:
        X, error = (stats.lognorm(0.7).ppf(stats.norm.cdf(each)) for each in (X, error))
    mean = X[:, :real] @ design.coefficients + design.curved * X[:, 0] * X[:, 1] / 2
    y = mean + error
    if design.classes:
        latent = mean + design.shift + stats.logistic.ppf(stats.norm.cdf(error))
        y = np.digitize(latent, [0] if design.classes == 2 else [-1, 1])
    return {
        "X": X,
        "y": y,
        "groups": groups if design.group_size > 1 else None,
        "sample_weight": rng.lognormal(0, 0.8, design.rows) if design.weighted else None,
        "cv": design.cv,
        "scoring": design.scoring,
    }


def simulate(design: Design, name: str, count: int) -> list[tuple[Any, pd.DataFrame]]:
    """Return each data set's manifest and importance table, with standard errors before any widening."""
    studies = []
    for seed in range(count):
        model = learner(name, design.classes > 0)
        study = ablate(
            model, **draw(design, seed), odds=False, n_jobs=1, random_state=seed, track=False, progress=False
        )
        manifest, table = study.result.manifest, study.importance
        quantile = stats.t.ppf(0.975, manifest.sampling.distinct_units - 1)
        se = (table["ci_high"] - table["ci_low"]) / (2 * quantile * WIDENING)
        studies.append((manifest, table.assign(se=se)))
    return studies


def judge(
    design: Design, studies: list[tuple[Any, pd.DataFrame]], widening: float, lean: float
) -> pd.DataFrame:
    """One row for each data set, metric and feature: whether it is covered, and whether important."""
    rows = []
    for seed, (manifest, table) in enumerate(studies):
        df, subsets = manifest.sampling.distinct_units - 1, manifest.subsets
        place = {key: at for at, key in enumerate(zip(table["metric"], table["feature"], strict=True))}
        for order, metric in enumerate(manifest.metrics):
            own = [place[metric.name, subset.name] for subset in subsets]
            delta, se, low, high, said = (
                table[name].to_numpy()[own] for name in ("delta", "se", "ci_low", "ci_high", "verdict")
            )
            if (widening, lean) != (WIDENING, LEAN) and design.scoring is None:
                found = bounded(delta, widening * se, df, lean)
                low, high, said = found.low, found.high, verdicts(subsets, found, subsets, metric.tolerance)
            for at in range(len(manifest.features)):
                numbers = delta[at], low[at], high[at]
                rows.append((seed, metric.name, order == 0, at, *numbers, said[at] == "important"))
    columns = ["seed", "metric", "ranks", "feature", "delta", "low", "high", "important"]
    judged = pd.DataFrame(rows, columns=columns)
    # The truth is the mean delta. Each delta is part of that mean, which would flatter it: hence the stretch.
    mean = judged.groupby(["metric", "feature"])["delta"].transform("mean")
    truth = judged["delta"] + (mean - judged["delta"]) * np.sqrt(len(studies) / (len(studies) - 1))
    covered = truth.between(judged["low"], judged["high"])
    return judged.assign(covered=covered, real=judged["feature"] < len(design.coefficients))


def report(judged: pd.DataFrame) -> None:
    real, noise = judged[judged["real"]], judged[~judged["real"] & judged["ranks"]]
    alarms = noise.groupby(["design", "learner", "seed"])["important"].any()
    by_design = real[real["ranks"]].groupby(["design", "learner"])["covered"].mean().unstack()
    by_metric = real.groupby(["metric", "design", "learner"])["covered"].mean()
    summary = {
        "data sets": alarms.groupby("learner").size(),
        "coverage (target 0.93)": by_design.mean(),
        "noise called important (target 0.05)": alarms.groupby("learner").mean(),
    }
    for title, table in {
        "By the metric that ranks": pd.DataFrame(summary),
        "Coverage by design": by_design,
        "Noise called important, by design": alarms.groupby(["design", "learner"]).mean().unstack(),
        "Coverage by metric": by_metric.groupby(["metric", "learner"]).mean().unstack(),
    }.items():
        print(f"{title}\n{table.round(3).to_string()}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", choices=DESIGNS, nargs="?", default="reporting")
    parser.add_argument("--widening", type=float, nargs="+", default=[WIDENING])
    parser.add_argument("--lean", type=float, nargs="+", default=[LEAN])
    parser.add_argument("--effort", type=float, default=1, help="scales the number of data sets")
    parser.add_argument("--keep", type=Path, help="a folder; empty it when the product changes")
    options = parser.parse_args()
    run = Memory(options.keep, verbose=0).cache(simulate)

    studies = {
        (design, name): run(design, name, max(2, round(count * design.effort * options.effort)))
        for design in DESIGNS[options.designs]
        for name, count in DATA_SETS.items()
        # Neighbours take no weights.
        if not (design.weighted and name == "neighbours")
    }
    # The tuning run draws other data sets of the weak feature's design.
    weak_design = replace(WEAK, name=f"{WEAK.name}, {options.designs}")
    weak = run(weak_design, "linear", max(2, round(400 * options.effort)))
    for widening, lean in product(options.widening, options.lean):
        print(f"WIDENING = {widening}, LEAN = {lean}\n")
        judged = {
            (design.name, name): judge(design, own, widening, lean) for (design, name), own in studies.items()
        }
        report(pd.concat(judged, names=["design", "learner"]).reset_index(level=[0, 1]))
        found = judge(weak_design, weak, widening, lean).query("ranks and feature == 3")["important"]
        print(f"The weak feature is important in {found.mean():.3f} of {len(found)} (target 0.68)\n")


if __name__ == "__main__":
    main()
