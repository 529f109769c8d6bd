import pickle
import warnings
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from engines.studies import PREDICT, PROBA, by_hand, customers, labels, numbers, problem_of, started
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from featimp_mlflow.engines import linear, pieces
from featimp_mlflow.engines.recipe import cut, fit_head
from featimp_mlflow.engines.shortcut import design_of
from featimp_mlflow.errors import InputError
from featimp_mlflow.models.presets import PRESETS, build_preset

X, y = numbers()
PROBLEM = problem_of(X, y)


class MyRidge(Ridge):
    pass


@pytest.mark.parametrize(
    ("model", "options", "name", "reason"),
    [
        (make_pipeline(StandardScaler(), Ridge()), {}, "linear", "Ridge"),
        (TransformedTargetRegressor(SVR(), transformer=StandardScaler()), {}, "kernel", "SVR"),
        (Ridge(), {"engine": "refit"}, "refit", "asked for"),
        (Ridge(), {"needs_model": True}, "refit", "scorer"),
        (MyRidge(), {}, "refit", "MyRidge"),
        (Ridge(positive=True), {}, "refit", "positive"),
        (make_pipeline(PCA(2), Ridge()), {}, "refit", "PCA"),
    ],
)
def test_the_engine_and_its_reason(model, options, name, reason):
    engine, fit = started(model, PROBLEM, **options)
    assert (engine.name, engine.threads) == (name, name != "refit")
    assert reason in engine.reason
    assert_allclose(fit.predict([()], PREDICT)["predict"][0], by_hand(model, X, PROBLEM), atol=1e-2)
    again = pickle.loads(pickle.dumps(engine)).start(PROBLEM, 0)
    assert_array_equal(again.predict([(1,)], PREDICT)["predict"], fit.predict([(1,)], PREDICT)["predict"])


def test_an_unknown_engine_setting_is_refused():
    with pytest.raises(InputError, match=r"'fast'.*'auto' or 'refit'"):
        started(Ridge(), PROBLEM, engine="fast")


def test_a_logistic_model_that_stops_short_is_refitted():
    problem, model = problem_of(X * [1, 1e3, 1e-2, 1, 1], labels(y)), LogisticRegression(max_iter=3)
    engine, fit = started(model, problem, PROBA)
    assert engine.name == "refit"
    expected = by_hand(model, problem.X, problem, "predict_proba")
    assert_allclose(fit.predict([()], PROBA)["predict_proba"][0], expected)


@pytest.mark.parametrize(("iterations", "name"), [(1, "refit"), (300, "logistic")])
def test_only_a_fit_that_is_used_warns_that_it_did_not_converge(iterations, name):
    problem = problem_of(X, labels(y))
    model = LogisticRegression(solver="sag", tol=0, max_iter=iterations)
    with pytest.warns(ConvergenceWarning):
        model.fit(X[problem.folds[0].train], problem.y[problem.folds[0].train])
    with warnings.catch_warnings(record=True) as caught:
        engine, fit = started(model, problem, PROBA)
        fit.predict([(), (1,)], PROBA)
    assert engine.name == name
    assert {each.category for each in caught} == ({ConvergenceWarning} if name == "refit" else set())


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression(), SVR(), RandomForestRegressor(2)], ids=str)
def test_a_parameter_from_a_newer_scikit_learn_goes_to_refit(monkeypatch, model):
    known = type(model).get_params
    problem = problem_of(X, labels(y) if isinstance(model, LogisticRegression) else y)
    design = design_of(fit_head(cut(model), problem, 0), 0, 0)
    shortcut = import_module(f"featimp_mlflow.engines.{started(model, problem)[0].name}")
    monkeypatch.setattr(type(model), "get_params", lambda self, deep=True: known(self, deep) | {"novel": 0})
    assert "'novel'" in shortcut.refusal(model, design)


def test_a_later_fold_that_the_shortcut_refuses_is_refitted(monkeypatch):
    engine, _ = started(Ridge(), PROBLEM)
    monkeypatch.setattr(linear, "refusal", lambda estimator, design: "no")
    monkeypatch.delattr(linear, "solver")
    found = engine.start(PROBLEM, 1).predict([(), (1,)], PREDICT, gone=(0,))["predict"]
    assert_allclose(found, [by_hand(Ridge(), X[:, first:], PROBLEM, fold=1) for first in (1, 2)])


@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_eliminated_features_stay_removed_in_any_order_of_rounds(engine):
    fit = started(Ridge(), PROBLEM, engine=engine)[1]
    for gone in [(3,), (3, 0), (3, 0, 4), (1,), ()]:
        expected = by_hand(Ridge(), np.delete(X, [*gone, 2], 1), PROBLEM)
        assert_allclose(fit.predict([(2,)], PREDICT, gone)["predict"][0], expected)


@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_taking_every_feature_away_leaves_no_skill(engine):
    weights, train = np.linspace(1, 3, len(y)), PROBLEM.folds[0].train
    fit = started(Ridge(), problem_of(X[:, :2], y, weights), engine=engine)[1]
    found = fit.predict([(0, 1), (1,), (0, 1)], PREDICT)["predict"]
    assert_allclose(found[[0, 2]], np.average(y[train], weights=weights[train]))
    assert_allclose(found[1], by_hand(Ridge(), X[:, :1], PROBLEM, sample_weight=weights[train]))
    problem = problem_of(X[:, :2], labels(y, 3))
    found = started(LogisticRegression(), problem, PROBA, engine=engine)[1].predict([(0,)], PROBA, gone=(1,))
    assert_allclose(found["predict_proba"][0, 0], np.bincount(problem.codes[train]) / len(train))


def test_a_shortcut_covers_a_class_that_the_fold_lacked():
    target = labels(y, 3)
    problem = problem_of(X, target, folds=[(np.flatnonzero(target != "bee"), np.arange(len(y)))])
    model, needs = LogisticRegression(tol=1e-10), PROBA | PREDICT
    engine, fit = started(model, problem, needs)
    found = fit.predict([(0,)], needs)
    expected = np.insert(by_hand(model, X[:, 1:], problem, "predict_proba"), 1, 0, axis=1)
    assert engine.name == "logistic"
    assert_allclose(found["predict_proba"][0], expected, atol=1e-4)
    assert_array_equal(found["predict"][0], expected.argmax(axis=1))


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_cut_at_its_estimator_and_loses_a_feature_as_if_built_without(name):
    table, target = customers()
    table["day"] = pd.date_range("2020-01-01", periods=len(table))
    problem = problem_of(table, target)
    params = {"max_iter": 3} if name == "gradient_boosting" else {}
    params |= {"n_estimators": 3} if name in ("random_forest", "lightgbm", "xgboost") else {}
    engine, fit = started(build_preset(name, "regression", table, params), problem)
    assert engine.name == {"linear": "linear", "svm": "kernel", "random_forest": "forest"}.get(name, "refit")
    assert "once per fold" in engine.removal
    assert engine.carries == (name != "random_forest")
    for subset in [(0,), (1,), (1, 4)] if engine.carries else []:
        rest = table.drop(columns=table.columns[list(subset)])
        expected = by_hand(build_preset(name, "regression", rest, params), rest, problem)
        assert_allclose(
            fit.predict([subset], PREDICT)["predict"][0], expected, atol=1e-2 if name == "svm" else 1e-6
        )


@pytest.mark.parametrize("convert", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame])
def test_lean_scaling_gives_scikit_learns_numbers(convert):
    table = convert(np.column_stack([X * [1e-6, 1, 1e9, 1, 1], np.full(len(y), 0.1)]))
    scaled = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = ColumnTransformer([("a", scaled, [5, 2, 0]), ("b", "drop", [1])], remainder="passthrough")
    data = fit_head(cut(make_pipeline(steps, Ridge())), problem_of(table, y), 0, lean=True)
    rows = PROBLEM.folds[0]
    assert data.lean and data.layout.origins.tolist() == [5, 2, 0, 3, 4]
    assert_allclose(data.X_train, steps.fit_transform(np.asarray(table)[rows.train]), atol=1e-12)
    assert_allclose(data.X_test, steps.transform(np.asarray(table)[rows.test]), atol=1e-12)


def test_a_big_mixed_table_is_prepared_in_pieces_with_the_same_result(monkeypatch):
    monkeypatch.setattr(pieces, "CELLS_AT_ONCE", 150)
    table, target = customers()
    problem, model = problem_of(table, target), build_preset("linear", "regression", table, {})
    assert fit_head(cut(model), problem, 0, lean=True).lean
    subsets = [(), *((j,) for j in range(6))]
    found, expected = (
        started(model, problem, engine=e)[1].predict(subsets, PREDICT) for e in ("auto", "refit")
    )
    assert_allclose(found["predict"], expected["predict"])


def test_a_worker_that_missed_rounds_gives_the_same_digits():
    steady, late = (started(LogisticRegression(), problem_of(X, labels(y)), PROBA)[1] for _ in range(2))
    for gone in [(1,), (1, 0)]:
        steady.predict([()], PROBA, gone)
    assert_array_equal(
        *(fit.predict([(), (2,)], PROBA, (1, 0, 4))["predict_proba"] for fit in (steady, late))
    )
