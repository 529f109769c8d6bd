"""The tables of one study and of several, from records."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, cross_val_predict

from featimp_mlflow import ablate
from featimp_mlflow.api import study as study_module
from featimp_mlflow.core.comparison import comparison_result, labels
from featimp_mlflow.core.intervals import WIDENING
from featimp_mlflow.core.ranking import study_result

MSE = "neg_mean_squared_error"
X = np.random.default_rng(0).normal(size=(500, 3))
Y = X @ [0.6, 1, 0] + np.random.default_rng(1).normal(size=500)


@pytest.fixture
def records(monkeypatch):
    """Run a study, and return its manifest, base and ablations."""
    monkeypatch.setattr(study_module, "tables", lambda *records: records[:3])
    monkeypatch.setattr(study_module, "Study", lambda records: records)

    def run(alpha=1, rows=500, X=X, cv=None, scoring=MSE, y=Y, positive=None, **fingerprints):
        options = {"track": False, "n_jobs": 1, "progress": False, "positive_class": positive}
        model = Ridge(alpha) if positive is None else RidgeClassifier(alpha)
        manifest, *rest = ablate(model, X[:rows], y[:rows], cv or KFold(5), scoring, **options)
        fingerprints = {"data": "", "target": "", "folds": "", **fingerprints}
        return replace(manifest, fingerprints=fingerprints), *rest

    return run


def compared(**studies):
    results = {label: study_result(*own, None, None) for label, own in studies.items()}
    return comparison_result(results, {label: own[1] for label, own in studies.items()})


def extra_loss(rows=500):
    weak, good = (cross_val_predict(Ridge(alpha), X[:rows], Y[:rows], cv=KFold(5)) for alpha in (200, 1))
    return np.square(weak - Y[:rows]) - np.square(good - Y[:rows])


def test_a_study_is_paired_with_the_best_on_the_same_rows(records):
    scores = compared(weak=records(200), good=records(1)).scores
    assert scores["study"].tolist() == ["good", "weak"] and np.isnan(scores["ci_low"][0])
    paired = extra_loss()
    # Only sums over 20 blocks of each fold's rows are stored.
    blocks = paired.reshape(5, 5, 20).mean(axis=1)
    between = blocks.mean(axis=1).var() / 500
    se = WIDENING * np.sqrt((blocks.var(axis=1, ddof=1).mean() / 100 + between) * 500 / 499)
    assert se == pytest.approx(WIDENING * stats.sem(paired), rel=0.15)
    expected = (paired.mean(), *stats.t.interval(0.95, 95, paired.mean(), se))
    assert scores.loc[1, ["behind_best", "ci_low", "ci_high"]].tolist() == pytest.approx(expected)


def test_repeated_folds_do_not_narrow_the_paired_interval(records):
    once, twice = (list(KFold(5).split(X)) * repeats for repeats in (1, 2))
    bounds = [compared(a=records(200, cv=cv), b=records(cv=cv)).scores["ci_low"][1] for cv in (once, twice)]
    assert bounds[0] == pytest.approx(bounds[1])


def test_missing_ablations_count_in_the_adjustment(records):
    manifest, base, ablations = records(rows=100, scoring="r2")
    x0 = [record for record in ablations if record.position == 0]
    wide = replace(manifest, subsets=manifest.subsets * 1000)
    said = [
        study_result(each, base, x0, None, None).importance["verdict"].item() for each in (manifest, wide)
    ]
    assert said == ["important", "inconclusive"]


def test_folds_too_small_for_blocks_are_paired_by_the_corrected_t(records):
    scores = compared(weak=records(200, 40), good=records(1, 40)).scores
    by_fold = extra_loss(40).reshape(5, 8).mean(axis=1)
    expected = stats.t.interval(0.95, 4, by_fold.mean(), np.sqrt(0.45 * by_fold.var(ddof=1)))
    assert scores.loc[1, ["ci_low", "ci_high"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("key", "note"), [("folds", "The folds differ"), ("target", "The data differ")])
def test_studies_of_other_folds_or_rows_are_not_paired(records, key, note):
    result = compared(good=records(), weak=records(200, **{key: "other"}))
    assert result.scores["ci_low"].isna().all() and result.notes[0].startswith(note)


def test_studies_are_compared_on_a_metric_that_all_have(records):
    assert compared(a=records(scoring=["r2", MSE]), b=records()).metric == MSE
    apart = compared(a=records(scoring="r2"), b=records())
    assert apart.metric is None and apart.scores["behind_best"].isna().all()
    manifest, *rest = records()
    assert compared(a=records(), b=(replace(manifest, target="weight"), *rest)).metric is None


def test_features_matter_in_all_studies_some_or_none(records):
    features = compared(a=records(), b=records(X=X * [0, 1, 1])).features
    assert features[["feature", "matters"]].to_numpy().tolist() == [
        ["x1", "all"],
        ["x0", "some"],
        ["x2", "none"],
    ]


def test_studies_are_labelled_by_their_names_or_by_what_differs(records):
    manifest = records()[0]
    a, b, c = (
        replace(manifest, run_id=run_id * 8, settings={"model.params.C": C, "echo": C, "seed": "0"})
        for run_id, C in [("a", "0.123456789012345"), ("b", "10"), ("c", "10")]
    )
    assert labels([a, b], ["mine", "yours"]) == ["mine", "yours"]
    assert labels([a, b], ["same", "same"]) == ["C=0.1235", "C=10"]
    assert labels([a, b, c], [None] * 3) == ["C=0.1235", "C=10 (bbbbbb)", "C=10 (cccccc)"]


def test_a_failed_ablation_stays_as_a_row_and_a_missing_one_is_named(records):
    manifest, base, ablations = records()
    x0, x1, _ = sorted(ablations, key=lambda record: record.position)
    result = study_result(manifest, base, [replace(x1, metrics={}, error="no"), x0], None, None)
    assert result.importance[["feature", "verdict"]].to_numpy().tolist() == [
        ["x0", "important"],
        ["x1", "failed"],
    ]
    assert (result.failures, result.missing) == ((("without x1", "no"),), ("without x2",))
    ranked = study_result(manifest, base, ablations, None, None).importance
    assert ranked[["feature", "rank"]].to_numpy().tolist() == [["x1", 1], ["x0", 2], ["x2", 3]]


def scaled_error(y, predicted, scale):
    return -scale * np.abs(y - predicted).mean()


@pytest.mark.parametrize(("scale", "shared"), [(1, "scaled_error"), (2, None)])
def test_scorers_of_one_name_are_shared_only_with_the_same_settings(records, scale, shared):
    a, b = (records(scoring=make_scorer(scaled_error, scale=each)) for each in (1, scale))
    assert compared(a=a, b=b).metric == shared


@pytest.mark.parametrize(("change", "shared"), [(np.log, None), (lambda y: 1.5 * y, MSE)])
def test_a_target_in_other_units_is_another_target(records, change, shared):
    price = 1000 * np.exp(Y / 3)
    assert compared(a=records(y=price), b=records(y=change(price))).metric == shared


@pytest.mark.parametrize(("scoring", "shared"), [(["f1"], None), (["f1", "accuracy"], "accuracy")])
def test_f1_of_one_class_is_not_f1_of_the_other(records, scoring, shared):
    a, b = (records(y=Y > 0, scoring=scoring, positive=each, target=str(each)) for each in (True, False))
    found = compared(a=a, b=b)
    assert found.metric == shared and "positive class differs" in found.notes[0]
