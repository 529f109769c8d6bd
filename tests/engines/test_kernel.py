import pickle
from dataclasses import replace

import numpy as np
import pytest
from engines.shortcut_cases import DROPS, answers, as_sparse, less, make_design, quirks, refits, seeds, split
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC, SVR, NuSVC

from featimp_mlflow.engines import kernel, svm
from featimp_mlflow.engines.acceptance import checked_solver
from featimp_mlflow.engines.interface import Design

TOL = 1e-5  # libsvm holds its kernel in single precision, and may stall on a smaller one.
gammas = st.sampled_from(["scale", "auto", 0.05])


def check(estimator, design, drops=DROPS, atol=1e-3):
    assert kernel.refusal(estimator, design) is None
    solver = kernel.solver(estimator, design)
    assert checked_solver(kernel, estimator, design)[1] is None
    response = "decision_function" if solver.classes else "predict"
    assert_allclose(answers(solver, drops, response), refits(estimator, design, drops, response), atol=atol)
    if solver.classes:
        assert_array_equal(answers(solver, drops, "predict"), refits(estimator, design, drops, "predict"))
    return solver


@given(seeds, quirks(), st.integers(2, 4), gammas, st.sampled_from([None, "balanced"]), st.booleans())
def test_svc_matches_refits(seed, quirks, classes, gamma, class_weight, break_ties):
    gamma = "scale" if "scales" in quirks else gamma
    estimator = SVC(gamma=gamma, class_weight=class_weight, break_ties=break_ties, tol=TOL)
    check(estimator, make_design(seed, quirks, classes))


@given(seeds, quirks(), gammas)
def test_svr_matches_refits(seed, quirks, gamma):
    check(SVR(gamma="scale" if "scales" in quirks else gamma, tol=TOL), make_design(seed, quirks))


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (SVC(C=10), 2),
        (SVC(C=10, class_weight={"b": 2}), 3),
        (SVC(kernel="linear", C=0.2), 3),
        (SVC(kernel="poly", degree=2, coef0=1), 2),
        (SVR(epsilon=0.5), 0),
    ],
    ids=str,
)
def test_solving_on_the_rows_near_the_margin_matches_refits(estimator, classes, monkeypatch):
    monkeypatch.setattr(kernel, "_SHARE_A_CLASS", 1)
    design = make_design(0, {"strong", "weights"}, classes, rows=600)
    solver = check(estimator.set_params(tol=TOL), design)
    assert solver._screens(solver.base.near)


@pytest.mark.parametrize(("C", "scale", "single"), [(1, 1, True), (1e4, 1, False), (1, 1e4, False)])
def test_single_precision_is_used_only_where_it_stays_within_the_tolerance(C, scale, single, monkeypatch):
    monkeypatch.setattr(kernel, "_SHARE_A_CLASS", 1)
    design, scales = make_design(0, {"strong"}, 3, rows=600), np.where(np.arange(9) == 1, scale, 1)
    design = replace(design, X_train=design.X_train * scales, X_test=design.X_test * scales)
    estimator, drops, used = SVC(C=C, gamma=0.05), [np.array([1])], []
    real = svm.rbf_without
    monkeypatch.setattr(svm, "rbf_without", lambda *given: used.append(1) or real(*given))
    found = answers(kernel.solver(estimator, design), drops, "decision_function")
    assert bool(used) == single
    assert_allclose(found, refits(estimator, design, drops, "decision_function"), atol=2e-3)


def test_a_solve_that_stalls_on_the_near_rows_is_done_on_all(monkeypatch):
    monkeypatch.setattr(kernel, "_SHARE_A_CLASS", 1)
    check(SVC(kernel="linear", C=0.2, tol=1e-6), make_design(0, {"strong", "weights"}, 3, rows=600))


def test_removing_a_column_that_dwarfs_the_rest_matches_a_refit(monkeypatch):
    monkeypatch.setattr(kernel, "_SHARE_A_CLASS", 1)
    design = make_design(0, {"strong"}, 2, rows=600)
    scales = np.where(np.arange(9) == 4, 1e9, 1)
    check(SVC(tol=TOL), replace(design, X_train=design.X_train * scales, X_test=design.X_test * scales))


def test_values_whose_squares_overflow_single_precision_match_refits():
    X, y = make_blobs(600, 8, centers=3, cluster_std=3.2, random_state=0)
    check(SVC(), split(X * 1e18, y), [np.array([0]), np.array([5])], atol=5e-3)


def test_a_solve_on_all_rows_stops_where_a_refit_does_at_the_default_tolerance(monkeypatch):
    monkeypatch.setattr(kernel, "_SHARE_A_CLASS", 0)
    design = split(*make_blobs(600, 8, centers=7, cluster_std=3.2, random_state=0))
    check(SVC(C=10), design, [DROPS[0], np.array([7])], atol=1e-9)


def test_every_digits_pixel_gives_the_predictions_of_a_refit():
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
    design = Design(X_train, X_test, y_train, None, 0, 0)
    drops = [DROPS[0], *np.arange(64)[:, None]]
    found = answers(kernel.solver(SVC(), design), drops, "predict")
    assert (found[0] == y_test).sum() == 355
    assert_array_equal(found, refits(SVC(), design, drops, "predict"))


def test_a_sparse_design_matches_refits():
    check(SVC(tol=TOL), as_sparse(make_design(0, {"dummies"}, 3)))


def test_without_gives_the_solver_of_the_smaller_design():
    estimator, design = SVR(tol=TOL), make_design()
    solver = pickle.loads(pickle.dumps(kernel.solver(estimator, design).without(np.array([1, 6]))))
    expected = refits(estimator, less(design, [1, 6]), DROPS[:7], "predict")
    assert_allclose(answers(solver, DROPS[:7], "predict"), expected, atol=1e-3)


def test_with_a_fixed_gamma_an_all_zero_column_gives_exactly_the_base():
    found = answers(kernel.solver(SVR(gamma=0.1), make_design(0, {"zero"})), DROPS, "predict")
    assert_array_equal(found[8], found[0])


def test_a_solver_of_another_model_disagrees():
    design = make_design(classes=2)
    assert "differ" in kernel.disagreement(
        kernel.solver(SVC(C=10), design), SVC().fit(design.X_train, design.y_train), design
    )


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (NuSVC(), "takes only"),
        (SVC(kernel="sigmoid"), "kernels"),
        (SVC(kernel="poly", coef0=-1), "kernels"),
        (SVC(probability=True), "probability"),
        (SVC(max_iter=10), "max_iter"),
        (SVC(decision_function_shape="ovo"), "ovr"),
        (SVC(class_weight={"a": 0}), "no weight"),
        (SVC(gamma=1e9), "rounding"),
    ],
)
def test_other_models_are_refused(estimator, reason):
    assert reason in kernel.refusal(estimator, make_design(classes=2))


def test_a_kernel_too_large_for_memory_is_refused():
    assert "memory" in kernel.refusal(SVR(), split(np.ones((20_000, 2)), np.arange(20_000)))
