import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from engines.shortcut_cases import DROPS, answers, as_sparse, less, make_design, quirks, refits, seeds, split
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeClassifier

from featimp_mlflow.engines import linear
from featimp_mlflow.engines.acceptance import checked_solver


def check(estimator, design, drops=DROPS, reference=None, response="predict"):
    assert linear.refusal(estimator, design) is None
    found = answers(linear.solver(estimator, design), drops, response)
    assert_allclose(found, refits(reference or estimator, design, drops, response), rtol=0, atol=1e-8)


@settings(max_examples=60)
@given(seeds, quirks("scales"), st.sampled_from([1e-3, 1, 100]), st.booleans())
def test_ridge_matches_refits(seed, quirks, alpha, intercept):
    check(Ridge(alpha, fit_intercept=intercept), make_design(seed, quirks))


@settings(max_examples=60)
@given(seeds, quirks("scales"), st.booleans())
def test_least_squares_matches_refits_whatever_the_rank(seed, quirks, intercept):
    check(LinearRegression(fit_intercept=intercept), make_design(seed, quirks))


@settings(max_examples=40)
@given(seeds, quirks("duplicate", "wide"), st.sampled_from([Ridge(), LinearRegression()]))
def test_scales_from_a_millionth_to_a_billion_match_refits(seed, quirks, estimator):
    design = make_design(seed, quirks | {"scales"})
    assume(checked_solver(linear, estimator, design)[1] is None)
    check(estimator, design)


@given(seeds, quirks("scales"), st.integers(2, 4), st.sampled_from([None, "balanced", {"a": 3}]))
def test_ridge_classifier_matches_refits(seed, quirks, classes, class_weight):
    for response in ("decision_function", "predict"):
        check(
            RidgeClassifier(class_weight=class_weight), make_design(seed, quirks, classes), response=response
        )


def test_a_level_unseen_in_training_gets_the_shortest_solution():
    design = make_design(1, {"dummies", "duplicate"})
    X_test = design.X_test.copy()
    X_test[:, :4] = 0
    X_test[:, 8] += 1
    check(LinearRegression(), replace(design, X_test=X_test))


def test_nearly_collinear_columns_match_refits():
    design = make_design(2)
    X = design.X_train.copy()
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    check(LinearRegression(), replace(design, X_train=X, X_test=X[:20]))


def test_a_sparse_design_matches_a_tightly_converged_refit():
    design = as_sparse(make_design(3, {"dummies", "weights"}))
    check(Ridge(), design, reference=Ridge(tol=1e-14))
    assert checked_solver(linear, Ridge(), design)[1] is None


@pytest.mark.parametrize("estimator", [Ridge(), LinearRegression()])
@pytest.mark.parametrize("varying", [0, 1])
def test_only_constant_columns_left_predict_the_mean(estimator, varying):
    X = np.ones((40, 3))
    X[:, 0] += varying * np.arange(40)
    check(estimator, split(X, np.arange(40.0) ** 0.5), DROPS[:3])


@given(seeds, quirks("scales"), st.sampled_from([Ridge(), LinearRegression()]))
def test_without_gives_the_solver_of_the_smaller_design(seed, quirks, estimator):
    design = make_design(seed, quirks)
    solver = linear.solver(estimator, design).without(np.array([1, 6])).without(np.array([2]))
    expected = refits(estimator, less(design, [1, 3, 6]), DROPS[:7], "predict")
    assert_allclose(answers(pickle.loads(pickle.dumps(solver)), DROPS[:7], "predict"), expected, atol=1e-8)


def test_an_all_zero_column_gives_exactly_the_base_in_any_batch():
    solver = linear.solver(Ridge(), make_design(0, {"zero"}))
    assert_array_equal(answers(solver, DROPS, "predict")[8], answers(solver, DROPS[:1], "predict")[0])


def test_the_training_rows_are_neither_copied_nor_kept():
    X = np.random.default_rng(0).normal(size=(100_000, 20))
    design = split(X, X[:, 0])
    tracemalloc.start()
    solver = linear.solver(Ridge(), design)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < design.X_train.nbytes / 4
    assert len(pickle.dumps(solver)) == pytest.approx(solver.nbytes, rel=0.01)
    assert solver.nbytes < 1.1 * design.X_test.nbytes


def test_a_solver_that_stops_early_is_a_different_model():
    design, estimator = make_design(0, {"dummies"}), Ridge(solver="lsqr", max_iter=1)
    assert "exact solution" in checked_solver(linear, estimator, design)[1]


class MyRidge(Ridge):
    pass


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (MyRidge(), "takes only"),
        (Lasso(), "takes only"),
        (Ridge(positive=True), "positive"),
        (Ridge(alpha=-1), "refuses"),
        (Ridge(alpha=np.ones(1)), "single number"),
    ],
)
def test_other_models_are_refused(estimator, reason):
    assert reason in linear.refusal(estimator, make_design())


def test_a_parameter_from_a_newer_scikit_learn_is_refused(monkeypatch):
    monkeypatch.setattr(Ridge, "get_params", lambda self, deep=True: {"alpha": 1.0, "novel": 1})
    assert "'novel'" in linear.refusal(Ridge(), make_design())


def test_unusable_data_is_refused():
    design = make_design()
    blank = design.X_test.copy()
    blank[-1, -1] = np.nan
    assert "blank" in linear.refusal(Ridge(), replace(design, X_test=blank))
    assert "blank" in linear.refusal(Ridge(), as_sparse(replace(design, X_test=blank)))
    assert "target" in linear.refusal(Ridge(), replace(design, y_train=design.y_train * np.inf))
    assert "weights" in linear.refusal(Ridge(), replace(design, weights=-np.ones(120)))


@pytest.mark.parametrize(("size", "reason"), [(3000, "mostly zeros"), (50_000, "memory")])
def test_huge_sparse_designs_are_refused(size, reason):
    assert reason in linear.refusal(Ridge(), split(sparse.eye(size, format="csr"), np.arange(size)))
