"""How far a shortcut's base may be from the estimator's own fit, which is shifted here on purpose."""

import numpy as np
import pytest
from engines.shortcut_cases import make_design, split
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVR

from featimp_mlflow.engines import kernel, linear, logistic


def fits(shortcut, estimator, design):
    return shortcut.solver(estimator, design), estimator.fit(design.X_train, design.y_train)


@pytest.mark.parametrize(("method", "near", "far"), [("cholesky", 1e-10, 1e-6), ("lsqr", 1e-4, 1e-2)])
def test_a_direct_ridge_must_agree_to_rounding_and_an_iterative_one_nearly(method, near, far):
    design = make_design()
    solver, model = fits(linear, Ridge(solver=method, tol=1e-10), design)
    for shift, agrees in [(near, True), (far, False)]:
        model.intercept_ += shift * design.y_train.std()
        assert (linear.disagreement(solver, model, design) is None) == agrees


@pytest.mark.parametrize(
    ("shift", "finished", "agrees"), [(0.01, True, True), (0.01, False, False), (0.2, True, False)]
)
def test_a_logistic_fit_that_ran_out_of_iterations_must_be_closer(shift, finished, agrees):
    design = make_design(classes=2)
    solver, model = fits(logistic, LogisticRegression(tol=1e-8), design)
    model.intercept_ += shift
    model.max_iter = model.n_iter_.max() + finished
    assert (logistic.disagreement(solver, model, design) is None) == agrees


def test_a_logistic_fit_that_is_far_off_on_a_few_rows_disagrees():
    rng = np.random.default_rng(0)
    design = split(np.column_stack([rng.normal(size=800), np.arange(800) < 3]), rng.integers(2, size=800))
    solver, model = fits(logistic, LogisticRegression(tol=1e-8), design)
    model.coef_[0, 1] += 1.5
    assert "stops short" in logistic.disagreement(solver, model, design)


def test_a_kernel_fit_must_agree_within_a_few_tolerances():
    design = make_design()
    solver, model = fits(kernel, SVR(), design)
    assert kernel.disagreement(solver, model, design) is None
    assert "differ" in kernel.disagreement(solver, model.fit(design.X_train, design.y_train + 0.1), design)
