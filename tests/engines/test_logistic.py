import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from engines.shortcut_cases import DROPS, answers, as_sparse, less, make_design, quirks, refits, seeds, split
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import scale

from featimp_mlflow.engines import log_loss, logistic, newton
from featimp_mlflow.engines.acceptance import checked_solver


def tight(estimator):
    solver = "liblinear" if estimator.solver == "liblinear" else "newton-cg"
    return clone(estimator).set_params(solver=solver, tol=1e-11, max_iter=200)


def check(estimator, design, drops=DROPS, response="decision_function"):
    assert logistic.refusal(estimator, design) is None
    found = answers(logistic.solver(estimator, design), drops, response)
    assert_allclose(found, refits(tight(estimator), design, drops, response), rtol=0, atol=1e-5)


def objection(estimator, design):
    return checked_solver(logistic, estimator, design)[1]


@settings(max_examples=40)
@given(
    seeds, quirks("scales"), st.integers(2, 4), st.sampled_from([0.01, 1, 100]), st.booleans(), st.booleans()
)
def test_subsets_match_tightly_converged_refits(seed, quirks, classes, C, intercept, balanced):
    estimator = LogisticRegression(
        C=C, fit_intercept=intercept, class_weight="balanced" if balanced else None
    )
    check(estimator, make_design(seed, quirks, classes), response="predict_proba")


@given(seeds, quirks("wide", "strong", "rare", "scales"), st.integers(2, 3))
def test_with_no_penalty_scales_from_a_millionth_to_a_billion_change_nothing(seed, quirks, classes):
    estimator, design = LogisticRegression(C=np.inf), make_design(seed, quirks, classes, rows=400)
    scales = 10.0 ** np.random.default_rng(seed).integers(-6, 10, size=9)
    scaled = replace(design, X_train=design.X_train * scales, X_test=design.X_test * scales)
    found = answers(logistic.solver(estimator, scaled), DROPS, "predict_proba")
    assert_allclose(found, refits(tight(estimator), design, DROPS, "predict_proba"), rtol=0, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("response", ["predict", "predict_proba", "decision_function"])
def test_each_response_has_scikit_learns_layout(classes, response):
    check(LogisticRegression(class_weight={"a": 2}), make_design(1, {"weights"}, classes), response=response)


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "liblinear", "C": 0.1},
        {"solver": "liblinear", "intercept_scaling": 0.2, "class_weight": "balanced"},
        {"solver": "liblinear", "fit_intercept": False},
        {"C": np.inf},
        {"alpha": 0},
        {"alpha": 30.0},
        {"alpha": 30.0, "solver": "liblinear"},
        {"C": np.inf, "l1_ratio": 0.5},
        {"penalty": None},
        {"penalty": "l2", "C": 0.1},
    ],
    ids=str,
)
def test_each_spelling_of_the_penalty_matches_refits(settings):
    if not settings.keys() <= LogisticRegression().get_params().keys():
        pytest.skip("this scikit-learn lacks the spelling")
    check(LogisticRegression(**settings), make_design(2, {"constant", "weights"}, 2))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("small", [0, 10**6])
def test_sparse_designs_match_refits(monkeypatch, classes, small):
    monkeypatch.setattr(logistic, "_SMALL_CELLS", small)
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(12)[rng.integers(12, size=300)] for _ in range(2)])
    check(LogisticRegression(), as_sparse(split(X, rng.integers(classes, size=300))))


@pytest.mark.parametrize("classes", [2, 3])
def test_subsets_converge_in_a_few_rounds_without_fits_of_their_own(monkeypatch, classes):
    design = make_design(3, (), classes)
    solver = logistic.solver(LogisticRegression(), design)
    monkeypatch.setattr(newton, "_ROUNDS", 20)
    monkeypatch.delattr(newton, "minimise")
    expected = refits(tight(LogisticRegression()), design, DROPS, "predict_proba")
    assert_allclose(answers(solver, DROPS, "predict_proba"), expected, atol=1e-5)


def test_a_subset_that_does_not_converge_gets_a_fit_of_its_own(monkeypatch):
    monkeypatch.setattr(newton, "_ROUNDS", 1)
    check(LogisticRegression(), make_design(3, {"strong"}, 3))


def test_a_separable_fold_with_no_penalty_is_left_to_the_estimator():
    estimator, design = LogisticRegression(C=np.inf), make_design(0, {"wide"}, 2)
    assert "no optimum" in objection(estimator, design)
    found = answers(logistic.solver(estimator, design), DROPS, "predict_proba")
    assert_allclose(found, refits(estimator, design, DROPS, "predict_proba"), atol=1e-9)


def test_a_level_with_one_outcome_and_no_penalty_has_no_optimum():
    design = make_design(0, {"dummies"}, 2)
    design = replace(design, y_train=np.where(design.X_train[:, 0] == 1, "a", design.y_train))
    assert "no optimum" in objection(LogisticRegression(C=np.inf), design)


@pytest.mark.parametrize("intercept", [True, False])
def test_only_zero_columns_left_match_a_refit(intercept):
    design = less(make_design(0, {"zero"}, 2), [0, 1, 2, 3, 5, 6, 8])
    estimator = LogisticRegression(fit_intercept=intercept)
    check(estimator, design, DROPS[:3])
    found = answers(logistic.solver(estimator, design).without(DROPS[1]), DROPS[:1], "predict_proba")
    assert_allclose(found, refits(tight(estimator), design, DROPS[1:2], "predict_proba"), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_without_gives_the_solver_of_the_smaller_design(classes):
    estimator, design = LogisticRegression(), make_design(4, {"dummies", "constant"}, classes)
    solver = logistic.solver(estimator, design).without(np.array([1, 6])).without(np.array([3]))
    expected = refits(tight(estimator), less(design, [1, 4, 6]), DROPS[:7], "predict_proba")
    assert_allclose(
        answers(pickle.loads(pickle.dumps(solver)), DROPS[:7], "predict_proba"), expected, atol=1e-5
    )


@given(seeds, quirks("scales"), st.integers(2, 3))
def test_a_subset_does_not_depend_on_its_batch(seed, quirks, classes):
    solver = logistic.solver(LogisticRegression(), make_design(seed, quirks | {"zero"}, classes))
    alone = np.concatenate([answers(solver, [drop], "predict_proba") for drop in DROPS])
    together = answers(solver, DROPS, "predict_proba")
    assert_allclose(together, alone, rtol=0, atol=1e-11)
    assert_array_equal(together[8], alone[0])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("copied", [0, 10**6])
@pytest.mark.parametrize("quirks", [(), ("dummies", "weights", "constant"), ("fortran",)], ids=str)
def test_single_precision_matches_refits_on_a_larger_table(monkeypatch, classes, copied, quirks):
    monkeypatch.setattr(log_loss, "_COPIED_CELLS", copied)
    design = make_design(5, quirks, classes, rows=4000)
    assert logistic.solver(LogisticRegression(), design).progress.base.noise < 1e-6
    check(LogisticRegression(), design)


@pytest.mark.parametrize(("offset", "quirks"), [(1e4, ()), (0, ("dummies",))])
def test_a_design_that_single_precision_would_blur_keeps_double(offset, quirks):
    estimator, design = LogisticRegression(C=np.inf), make_design(5, quirks, 2, rows=4000)
    moved = replace(design, X_train=design.X_train + offset, X_test=design.X_test + offset)
    found = answers(logistic.solver(estimator, moved), DROPS, "decision_function")
    assert_allclose(found, refits(tight(estimator), design, DROPS, "decision_function"), rtol=0, atol=1e-5)


def test_a_class_of_three_rows_keeps_its_digits_on_a_larger_table():
    check(LogisticRegression(), make_design(5, {"rare"}, 3, rows=4000))


def test_two_equal_columns_tie_on_a_larger_table():
    solver = logistic.solver(LogisticRegression(), make_design(5, {"duplicate"}, 2, rows=4000))
    assert_allclose(*answers(solver, [DROPS[5], DROPS[9]], "decision_function"), rtol=0, atol=1e-12)


def test_a_long_tables_features_are_fitted_together_in_whatever_order_they_are_asked_for(monkeypatch):
    origins = np.array([0, 0, 0, 0, 1, 2, 3, 4, 5])
    estimator = LogisticRegression()
    design = replace(make_design(6, {"dummies", "zero"}, 2, rows=12_000), origins=origins)
    drops = [np.flatnonzero(origins == feature) for feature in range(6)]
    forward, backward = (logistic.solver(estimator, design) for _ in range(2))
    first, last = answers(forward, drops[:1], "predict_proba"), answers(backward, drops[5:], "predict_proba")
    monkeypatch.delattr(newton, "minimise_subsets")
    found = answers(forward, drops, "predict_proba")
    assert_array_equal(found, answers(backward, drops, "predict_proba"))
    assert_allclose(found[[0, 5]], np.concatenate([first, last]), rtol=0, atol=1e-12)
    assert_allclose(found, refits(tight(estimator), design, drops, "predict_proba"), rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "digits"])
def test_default_settings_are_accepted_scaled_and_rejected_unscaled(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert objection(LogisticRegression(), split(scale(X), y)) is None
    assert "stops short" in objection(LogisticRegression(), split(X, y))


def test_default_settings_are_accepted_on_collinear_dummies(shared_data):
    table = pd.read_csv(
        shared_data / "wild" / "Telco-Customer-Churn.csv", na_values=" ", index_col=0
    ).dropna()
    y, numbers = table.pop("Churn").to_numpy(), ["tenure", "MonthlyCharges", "TotalCharges"]
    table[numbers] = scale(table[numbers])
    assert objection(LogisticRegression(), split(pd.get_dummies(table).to_numpy(float), y)) is None


def test_an_estimator_that_cannot_fit_is_left_to_report_its_own_error():
    assert "fails" in objection(LogisticRegression(solver="liblinear"), make_design(classes=3))


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (LogisticRegressionCV(), "takes only"),
        (LogisticRegression(l1_ratio=1, solver="saga"), "L2"),
        (LogisticRegression(l1_ratio=0.5, solver="saga"), "L2"),
        (LogisticRegression(C=0), "refuses"),
        (LogisticRegression(class_weight={"z": 2}), "class_weight"),
    ],
)
def test_other_models_are_refused(estimator, reason):
    assert reason in logistic.refusal(estimator, make_design(classes=2))


def test_shapes_that_would_not_pay_are_refused():
    y = np.arange(1200) % 2
    assert "Hessian" in logistic.refusal(LogisticRegression(), split(np.ones((8, 3000)), y[:8]))
    assert "mostly zeros" in logistic.refusal(LogisticRegression(), split(np.eye(1200), y))
    assert "one class" in logistic.refusal(LogisticRegression(), split(np.eye(8), np.zeros(8)))
