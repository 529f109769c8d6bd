"""Intervals of whole studies, against paired losses from plain scikit-learn."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer, make_scorer, mean_squared_error
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)

from featimp_mlflow import ablate
from featimp_mlflow.core.intervals import LEAN, WIDENING, bounded, deltas
from featimp_mlflow.core.ranking import falling_order
from featimp_mlflow.core.records import FoldScores, MetricInfo, Sampling
from featimp_mlflow.errors import InputError

MSE = "neg_mean_squared_error"
X = np.random.default_rng(0).normal(size=(120, 3))
Y = X @ [1, 0.4, 0] + np.random.default_rng(1).normal(size=120)


def study(scoring=MSE, model=None, y=Y, **options):
    options = {"track": False, "n_jobs": 1, "odds": False, "progress": False, **options}
    return ablate(model or LinearRegression(), X[: len(y)], y, scoring=scoring, **options)


def interval(found):
    return tuple(found.importance.set_index("feature").loc["x1", ["delta", "ci_low", "ci_high", "p_value"]])


def expected(mean, se, df, lean=LEAN):
    below, above = stats.t(df, mean, se * (1 - lean)), stats.t(df, mean, se * (1 + lean))
    p_value = 2 * min(below.cdf(0), above.sf(0))
    return pytest.approx((mean, below.ppf(0.025), above.ppf(0.975), p_value), rel=1e-7)


def loss_differences(folds):
    def losses(columns, train, test):
        model = LinearRegression().fit(X[train][:, columns], Y[train])
        return np.square(model.predict(X[test][:, columns]) - Y[test])

    return np.concatenate([losses([0, 2], *fold) - losses([0, 1, 2], *fold) for fold in folds])


@pytest.mark.parametrize(
    "folds",
    [list(KFold(5).split(X)), [(np.arange(80), np.arange(80, 120))], list(LeaveOneOut().split(X[:30]))],
    ids=["k-fold", "holdout", "leave-one-out"],
)
def test_the_interval_is_a_widened_paired_t_over_rows(folds):
    paired = loss_differences(folds)
    assert interval(study(cv=folds)) == expected(paired.mean(), WIDENING * stats.sem(paired), len(paired) - 1)


def test_repeats_are_not_new_rows():
    folds = list(KFold(4).split(X))
    assert interval(study(cv=folds * 3)) == pytest.approx(interval(study(cv=folds)))


@pytest.mark.parametrize("in_time", [False, True])
def test_groups_and_blocks_of_time_give_a_cluster_robust_interval(in_time):
    # Folds of 16 rows have blocks of 4.
    cv, groups = (TimeSeriesSplit(5, test_size=16), None) if in_time else (GroupKFold(5), np.arange(120) // 4)
    folds = list(cv.split(X, Y, groups))
    paired, units = loss_differences(folds), np.concatenate([test for _, test in folds]) // 4
    fit = sm.OLS(paired, np.ones(len(paired))).fit(cov_type="cluster", cov_kwds={"groups": units})
    found = interval(study(cv=cv, groups=groups))
    assert found == expected(fit.params[0], WIDENING * fit.bse[0], len(set(units)) - 1)


def opaque(model, X, y):
    return -mean_squared_error(y, model.predict(X))


@pytest.mark.parametrize("scoring", [opaque, make_scorer(mean_squared_error, greater_is_better=False)])
def test_other_scorers_get_the_corrected_t_over_folds(scoring):
    by_fold = loss_differences(KFold(5).split(X)).reshape(5, -1).mean(axis=1)
    found = study(scoring, cv=KFold(5))
    assert interval(found) == expected(
        by_fold.mean(), np.sqrt((1 / 5 + 1 / 4) * by_fold.var(ddof=1)), 4, lean=0
    )
    baseline = cross_val_score(DummyRegressor(), X, Y, cv=KFold(5), scoring=MSE).mean()
    assert found.scores["baseline"].item() == pytest.approx(baseline)


def test_other_scorers_get_a_jackknife_on_a_holdout():
    folds = [(np.arange(80), np.arange(80, 120))]
    blocks = loss_differences(folds).reshape(2, 20).mean(axis=0)
    se = WIDENING * stats.sem(blocks) * np.sqrt(40 / 39)
    assert interval(study(opaque, cv=folds)) == expected(blocks.mean(), se, 19)


def test_the_jackknife_leaves_whole_groups_out():
    folds = [(np.arange(80), np.arange(80, 120))]
    groups = loss_differences(folds).reshape(10, 4).mean(axis=1)
    found = interval(study(opaque, cv=folds, groups=np.arange(120) // 4))
    assert found == expected(groups.mean(), WIDENING * stats.sem(groups) * np.sqrt(10 / 9), 9)


def test_weights_reach_other_scorers():
    weights, scorer = np.exp(X[:, 0]), make_scorer(mean_squared_error, greater_is_better=False)
    fit = LinearRegression().fit(X[:80], Y[:80], weights[:80])
    found = study(scorer, cv=[(np.arange(80), np.arange(80, 120))], sample_weight=weights)
    assert found.scores["base_score"].item() == pytest.approx(
        scorer(fit, X[80:], Y[80:], sample_weight=weights[80:])
    )


def test_a_baseline_that_is_not_finite_is_left_out():
    scores = study(make_scorer(lambda y, predicted: 1.0 if np.ptp(predicted) else -np.inf)).scores
    assert scores[["baseline", "gain"]].isna().all(axis=None)


def test_one_test_row_gives_no_interval_and_no_verdict():
    table = study(cv=[(np.arange(119), [119])]).importance
    assert table[["ci_low", "ci_high", "p_value"]].isna().all(axis=None)
    assert set(table["verdict"]) == {"inconclusive"}


@pytest.mark.parametrize("answer", [{"a": 1.0}, None])
def test_a_scorer_that_returns_no_number_is_named(answer):
    with pytest.raises(InputError, match=r"the scorer 'mine' failed .* return one number"):
        study({"mine": lambda model, X, y: answer})


def test_a_scorer_that_needs_the_real_model_has_no_baseline():
    found = study(lambda model, X, y: float(model.coef_.sum()))
    assert found.complete and np.isnan(found.scores["baseline"].item())


def test_the_baseline_is_scikit_learns_weighted_dummy():
    y, weights, cv = np.where(Y > 0.7, "yes", "no"), np.where(Y > 0.7, 5.0, 1), KFold(4)
    names = ["neg_log_loss", "accuracy", "roc_auc"]
    scores = study(names, LogisticRegression(), y, cv=cv, sample_weight=weights).scores
    for name, baseline in zip(names, scores["baseline"], strict=True):
        dummies = ((DummyClassifier().fit(X[a], y[a], weights[a]), b) for a, b in cv.split(X))
        each = [get_scorer(name)(dummy, X[b], y[b], sample_weight=weights[b]) for dummy, b in dummies]
        assert baseline == pytest.approx(np.mean(each))


def test_the_bases_standard_error_and_gain_come_from_its_own_losses():
    own, dummy = (
        np.square(cross_val_predict(model, X, Y, cv=KFold(5)) - Y)
        for model in (LinearRegression(), DummyRegressor())
    )
    row = study(cv=KFold(5)).scores.iloc[0]
    assert row.se == pytest.approx(WIDENING * stats.sem(own))
    gain = expected((dummy - own).mean(), WIDENING * stats.sem(dummy - own), 119).expected
    assert (row.gain, row.ci_low, row.ci_high) == pytest.approx(gain[:3])


def test_a_p_value_is_below_one_in_twenty_just_when_the_interval_leaves_out_zero():
    found = bounded(np.linspace(-3, 3, 61), np.ones(61), 50, LEAN)
    assert ((found.p_value < 0.05) == ((found.low > 0) | (found.high < 0))).all()
    assert (found.high - found.mean > found.mean - found.low).all()


SAMPLING = Sampling((50, 50), 100, 100, 1, "rows")


def test_a_difference_of_rounding_is_no_delta():
    base, other = FoldScores((0.1 + 0.2,) * 2, (1, 1)), FoldScores((0.3, 0.3), (1e-34, 1e-34))
    found = deltas(base, [other], MetricInfo("r2", "rows", 0), SAMPLING)
    assert (found.mean, found.low, found.high, found.p_value) == (0, 0, 0, 1)


def test_fold_deltas_that_cancel_give_exactly_zero():
    base, other = FoldScores((0.3, 0.6), (1, 1)), FoldScores((0.4, 0.5), (1, 1))
    assert deltas(base, [other], MetricInfo("r2", "rows", 0), SAMPLING).mean == 0


def test_deltas_that_differ_by_rounding_keep_the_columns_order():
    assert falling_order(np.array([0.3, 0.1, 0.1 + 0.2, 0.5]), 1).tolist() == [3, 0, 2, 1]


def test_no_changed_prediction_is_not_certainty():
    same = FoldScores((0.9, 0.9), (0, 0))
    found = deltas(same, [same], MetricInfo("accuracy", "rows", 0, stepwise=True), SAMPLING)
    assert 2 / 100 < found.high[0] < 3 / 100  # The rule of three bounds a rate that was never seen.


@pytest.fixture
def calibration(monkeypatch):
    path = Path(__file__).resolve().parents[2] / "benchmarks" / "calibration.py"
    spec = importlib.util.spec_from_file_location("calibration", path)
    calibration = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "calibration", calibration)
    spec.loader.exec_module(calibration)
    return calibration


def test_neighbours_need_the_widening(calibration):
    design = calibration.DESIGNS["tuning"][0]
    studies = calibration.simulate(design, "neighbours", 50)
    plain, widened = (
        calibration.judge(design, studies, widening, LEAN).query("real")["covered"].mean()
        for widening in (1, WIDENING)
    )
    assert plain < 0.93 <= widened


def test_least_squares_meets_the_calibration_targets(calibration):
    studies = calibration.simulate(calibration.WEAK, "linear", 60)
    judged = calibration.judge(calibration.WEAK, studies, WIDENING, LEAN).query("ranks")
    assert 0.93 <= judged.query("real")["covered"].mean() < 1
    assert judged.query("not real").groupby("seed")["important"].any().mean() <= 0.05
    assert judged.query("feature == 3")["important"].mean() >= 0.68
    for seed, (manifest, table) in enumerate(studies[:10]):
        own = table[table["metric"] == "r2"].set_index("feature").loc[list(manifest.features), "verdict"]
        assert (own == "important").tolist() == judged[judged["seed"] == seed]["important"].tolist()
