"""Verdicts, tolerances and heavy rows."""

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from statsmodels.stats.multitest import multipletests

from featimp_mlflow import ablate
from featimp_mlflow.core.base import FoldBase, heavy_rows
from featimp_mlflow.core.intervals import Estimates
from featimp_mlflow.core.metrics import choose_metrics
from featimp_mlflow.core.problem import Fold, Problem
from featimp_mlflow.core.records import Subset
from featimp_mlflow.core.verdicts import holm, verdicts
from featimp_mlflow.data.dataset import load_dataset
from featimp_mlflow.data.spec import DataSpec
from featimp_mlflow.errors import InputError
from featimp_mlflow.models.presets import build_preset

QUICK = {"track": False, "n_jobs": 1, "odds": False, "progress": False}
A, B = Subset("a", "feature", ("a",)), Subset("b", "feature", ("b",))
CLUSTER, GROUP = Subset("a + b", "cluster", ("a", "b")), Subset("both", "group", ("a", "b"))


def said(found, missing=(), tolerance=1):
    """The verdicts of subsets that each have a delta and its standard error."""
    mean, se = np.array(list(found.values()), dtype=float).T
    estimates = Estimates(mean, se, mean - 1.96 * se, mean + 1.96 * se, 2 * stats.norm.sf(abs(mean) / se))
    return verdicts(list(found), estimates, [*found, *missing], tolerance)


@pytest.mark.parametrize(
    ("p_values", "missing"),
    [([0.04, 0.011, 0.5, 0.016], 0), ([0.03, 0.04], 0), ([0.02, 0.05], 0), ([0.012, 0.02, 0.001], 2)],
)
def test_holm_matches_statsmodels_with_missing_subsets_as_ones(p_values, missing):
    expected = multipletests(p_values + [1] * missing, 0.05, "holm")[0]
    assert holm(np.array(p_values), len(expected)).tolist() == expected[: len(p_values)].tolist()


@pytest.mark.parametrize(
    ("delta", "se", "verdict"),
    [
        (5, 1, "important"),
        (-5, 1, "harmful"),
        (0, 0.1, "negligible"),
        (0.5, 0.001, "negligible"),
        (-0.5, 0.001, "negligible"),
        (0.5, 0.4, "inconclusive"),
        (-0.5, 0.4, "inconclusive"),
        (1.8, 1, "inconclusive"),
        (-1.8, 1, "inconclusive"),
        (5, np.nan, "inconclusive"),
    ],
)
def test_the_verdict_of_a_lone_feature(delta, se, verdict):
    assert said({A: (delta, se)}) == [verdict]


@pytest.mark.parametrize(("sign", "verdict"), [(1, "important"), (-1, "harmful")])
def test_verdicts_allow_for_every_subset_even_those_that_are_missing(sign, verdict):
    others = [Subset(str(n), "feature", (str(n),)) for n in range(9)]
    assert said({A: (sign * 2.4, 1)}, others[:4]) == [verdict]
    assert said({A: (sign * 2.4, 1)}, others) == ["inconclusive"]


@pytest.mark.parametrize(
    ("own", "cluster", "verdict"),
    [
        ((0, 0.1), (20, 1), "redundant"),
        ((0.5, 0.001), (20, 1), "redundant"),
        ((0.8, 0.01), (1.4, 0.1), "redundant"),
        ((2, 3), (20, 1), "redundant"),
        ((5, 4), (20, 1), "inconclusive"),
        ((8, 1), (20, 1), "important"),
        ((0, 0.1), (0, 0.1), "negligible"),
        ((0, 0.1), (2, 3), "inconclusive"),
    ],
)
def test_the_verdict_of_a_feature_in_a_cluster(own, cluster, verdict):
    assert said({A: own, CLUSTER: cluster})[0] == verdict


def test_a_feature_whose_cluster_failed_is_not_negligible():
    assert said({A: (0, 0.1)}, [CLUSTER]) == ["inconclusive"]


def test_nothing_stands_in_for_a_group_that_holds_its_whole_cluster():
    assert said({GROUP: (0, 0.1), CLUSTER: (20, 1)})[0] == "negligible"


@pytest.mark.parametrize("rows", [200, 600, 2000])
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        LogisticRegression(),
        RandomForestClassifier(20),
        RandomForestRegressor(10, max_features="sqrt"),
    ],
    ids=str,
)
def test_two_copies_of_a_strong_column_are_redundant_and_their_cluster_important(model, rows):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, 8))[:, [0, *range(8)]]
    y = 2 * X[:, 0] + 0.7 * X[:, 2] + rng.normal(size=rows)
    table = ablate(model, X, y > 0 if hasattr(model, "predict_proba") else y, **QUICK).importance
    found = table.drop_duplicates("feature").set_index("feature")["verdict"]
    assert found[["x0", "x1", "x0 + x1"]].tolist() == ["redundant", "redundant", "important"]


def line(noise=1.0, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return ablate(LinearRegression(), X, X[:, 0] + noise * rng.normal(size=200), **options, **QUICK)


def tolerances(study):
    return [metric.tolerance for metric in study.result.manifest.metrics]


def test_the_usual_tolerance_is_a_hundredth_of_the_loss_and_has_a_floor():
    noisy, exact = line(), line(noise=0)
    assert tolerances(noisy) == pytest.approx(0.01 * ([1, 0, 0] - noisy.scores["base_score"]))
    assert tolerances(exact) == pytest.approx(0.001 * ([1, 0, 0] - exact.scores["baseline"]))
    assert exact.importance["verdict"].tolist() == ["important", "negligible"] * 3
    assert exact.result.heavy_rows is None


def test_the_usual_tolerance_of_another_scorer_is_a_hundredth_of_the_gain():
    study = line(scoring="explained_variance")
    assert tolerances(study) == pytest.approx([0.01 * study.scores["gain"].item()])


def test_a_given_tolerance_is_for_the_first_metric_or_those_named():
    usual = tolerances(line())
    assert tolerances(line(tolerance=2)) == [2, *usual[1:]]
    assert tolerances(line(tolerance={"neg_mean_absolute_error": 0})) == [usual[0], 0, usual[2]]


@pytest.mark.parametrize("tolerance", [-1, np.nan, np.inf, "0.1", True, {"r22": 0.1}])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(InputError, match="the tolerance"):
        line(tolerance=tolerance)


def heavy(errors, scoring="r2", weights=None, again=()):
    rows, y = np.arange(len(errors)), np.arange(len(errors), dtype=float)
    folds = tuple(Fold(rows, test) for test in (rows, *again))
    problem = Problem(rows, y, "regression", (), folds, np.array([]), y, weights=weights)
    metrics, _ = choose_metrics(scoring, problem, frozenset({"predict"}))
    return heavy_rows(
        problem, metrics, [FoldBase({}, {"predict": (y + errors)[None, fold.test]}) for fold in folds]
    )


def test_heavy_rows_are_the_fewest_that_hold_a_quarter_of_the_weighted_squared_error():
    errors = np.array([10, -10, *[1] * 400])
    for scoring in ("r2", {"loss": "neg_mean_squared_error"}):
        assert (heavy(errors, scoring).rows, heavy(errors, scoring).share) == (2, pytest.approx(1 / 3))
    assert heavy(errors, again=[np.arange(2)]) == heavy(errors)
    assert heavy(errors, weights=1 / errors**2) is None
    assert heavy(errors, "neg_mean_absolute_error") is None
    assert heavy(errors[1:41] ** 2).rows == 1


@pytest.mark.parametrize("rows", [30, 60, 100, 400])
def test_normal_errors_seldom_have_heavy_rows(rows):
    assert sum(heavy(errors) is not None for errors in np.random.default_rng(0).normal(size=(100, rows))) <= 2


def wild(file, target):
    data = load_dataset(DataSpec(path=str(file), target=target))
    X = data.X.drop(columns=["Id", "customerID"], errors="ignore")
    study = ablate(build_preset("linear", data.task, X, {}), X, data.y, **QUICK)
    return study, study.importance.drop_duplicates("feature").set_index("feature")


def test_ames_has_heavy_rows_and_a_sum_of_columns_is_never_negligible(shared_data):
    study, _ = wild(shared_data / "wild" / "ames-train.csv", "SalePrice")
    assert "negligible" not in study.importance.query("feature == 'GrLivArea'")["verdict"].tolist()
    assert study.result.heavy_rows.rows <= 2 and 0.25 <= study.result.heavy_rows.share < 0.5
    assert "important" in study.result.mae_importance["verdict"].tolist()


def test_telcos_service_columns_stand_in_for_each_other(shared_data):
    _, table = wild(shared_data / "wild" / "Telco-Customer-Churn.csv", "Churn")
    [cluster] = table.query("kind == 'cluster' and members.str.contains('InternetService')").itertuples()
    assert cluster.verdict == "important"
    assert set(table.loc[["InternetService", "StreamingTV", "MonthlyCharges"], "verdict"]) == {"redundant"}
