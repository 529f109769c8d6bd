"""Folds whose rows stay in the user's table, as those of a large table of plain numbers do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from engines.studies import PREDICT, PROBA, by_hand, labels, numbers, problem_of, started
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featimp_mlflow.engines import newton, standardize
from featimp_mlflow.engines.deferred import Deferred
from featimp_mlflow.engines.recipe import cut, fit_head

# Long enough for several chunks of rows, and for the logistic engine to fit features ahead.
X, y = numbers(13_000)
WEIGHTS = np.random.default_rng(0).uniform(0, 2, len(y))
LAYOUTS = {
    "row order": np.array,
    "column order": np.asfortranarray,
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "single precision": lambda X: np.asfortranarray(X, np.float32),
    "frame": pd.DataFrame,
    "frame in row order": lambda X: pd.DataFrame(X, copy=False),
    "frame reversed": lambda X: pd.DataFrame(X).iloc[:, ::-1].set_axis(range(X.shape[1]), axis=1),
    "frame of several types": lambda X: pd.DataFrame(X).astype({1: int, 2: np.float32, 3: bool}),
}


@pytest.fixture(autouse=True)
def _every_table_is_large(monkeypatch):
    monkeypatch.setattr(standardize, "_COPIED_CELLS", 0)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("columns", [[0, 1, 2, 3, 4], [1, 2], [4, 0, 2]])
def test_deferred_rows_are_those_that_scikit_learn_gives(layout, columns):
    table = LAYOUTS[layout](X)
    steps = ColumnTransformer([("a", StandardScaler(), columns[:-1]), ("b", "passthrough", columns[-1:])])
    problem, plain = problem_of(table, y), np.array(table, dtype=float)
    data = fit_head(cut(make_pipeline(steps, Ridge())), problem, 0, lean=True, defer=True)
    train, rows = data.X_train, problem.folds[0]
    expected = steps.fit_transform(plain[rows.train])
    assert isinstance(train, Deferred)
    assert_allclose(train[:], expected, atol=1e-12)
    assert_allclose(train.fill(np.empty(train.shape)), expected, atol=1e-12)
    assert_allclose(data.X_test[:], steps.transform(plain[rows.test]), atol=1e-12)
    for weights in (None, WEIGHTS[rows.train]):
        assert_allclose(train.average(weights), np.average(expected, 0, weights), atol=1e-12)
    assert_array_equal(np.array(table, dtype=float), plain)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("final", "classes"),
    [(Ridge(), 0), (LinearRegression(), 0), *((LogisticRegression(tol=1e-10), count) for count in (2, 3))],
)
def test_subsets_match_refits(final, classes, weights):
    table = np.column_stack([X, np.full(len(y), 0.1)])
    problem = problem_of(pd.DataFrame(table), labels(y, classes) if classes else y, weights)
    needs, rows = PROBA if classes else PREDICT, problem.folds[0].train
    [method], model = needs, scaled(final)
    engine, fit = started(model, problem, needs)
    assert engine.name == ("logistic" if classes else "linear")
    params = {} if weights is None else {f"{model.steps[-1][0]}__sample_weight": weights[rows]}
    for subset, gone in [((), ()), ((1,), ()), ((5,), ()), ((0, 3), ()), ((2,), (0,))]:
        expected = by_hand(model, np.delete(table, subset + gone, axis=1), problem, method, **params)
        assert_allclose(
            fit.predict([subset], needs, gone)[method][0], expected, atol=1e-5 if classes else 1e-9
        )


def test_a_column_far_from_zero_keeps_the_exact_ridge():
    engine, _ = started(scaled(Ridge()), problem_of(X + np.array([1e12, 0, 0, 0, 0]), y))
    assert engine.name == "linear"


@pytest.mark.parametrize("side", ["train", "test"])
def test_a_blank_on_either_side_is_left_to_the_imputer(side):
    table, model = X.copy(), make_pipeline(SimpleImputer(), StandardScaler(), Ridge())
    problem = problem_of(table, y)
    table[getattr(problem.folds[0], side)[1], 0] = np.nan
    found = started(model, problem)[1].predict([()], PREDICT)["predict"][0]
    assert_allclose(found, by_hand(model, table, problem), atol=1e-9)


def test_a_logistic_fold_keeps_no_rows_and_gives_the_same_digits_however_it_was_started():
    problem = problem_of(X, labels(y))
    engine, first = started(scaled(LogisticRegression()), problem, PROBA)
    assert first.nbytes < X.nbytes / 2
    fits = [engine.start(problem, 0)]
    expected = first.predict([(), (1,)], PROBA)["predict_proba"]
    fits += [engine.start(problem, 0), pickle.loads(pickle.dumps(first))]
    for fit in fits:
        assert_array_equal(fit.predict([(), (1,)], PROBA)["predict_proba"], expected)


def test_a_subset_with_no_optimum_gets_the_estimators_own_fit(monkeypatch):
    problem, model = problem_of(X, labels(y)), scaled(LogisticRegression())
    engine, _ = started(model, problem, PROBA)
    monkeypatch.setattr(newton, "minimise", lambda loss: None)
    found = engine.start(problem, 1).predict([(1,)], PROBA)["predict_proba"][0]
    assert_allclose(found, by_hand(model, np.delete(X, 1, axis=1), problem, "predict_proba", 1), atol=1e-8)
