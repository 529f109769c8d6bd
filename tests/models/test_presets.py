import sys

import numpy as np
import pandas as pd
import pytest
from models.awkward import TASKS, awkward_table
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from featimp_mlflow.errors import InputError
from featimp_mlflow.models.presets import PRESETS, build_preset

pytestmark = pytest.mark.filterwarnings("error")
HAS_ALPHA = "alpha" in LogisticRegression().get_params()

QUICK = {
    "random_forest": {"n_estimators": 20, "random_state": 0},
    "gradient_boosting": {"max_iter": 20},
    "lightgbm": {"n_estimators": 20},
    "xgboost": {"n_estimators": 20},
}
BOOSTERS = ["gradient_boosting", "lightgbm", "xgboost"]
NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b[0]", "c, d"])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", PRESETS)
def test_preset_learns_from_an_awkward_table(name, task):
    X, y = awkward_table(task)
    before = X.copy()
    model = clone(build_preset(name, task, X, QUICK.get(name, {}))).fit(X[:120], y[:120])
    no_skill = (DummyRegressor() if task == "regression" else DummyClassifier()).fit(X[:120], y[:120])
    assert len(model.predict(X[120:])) == 40
    assert model.score(X[:120], y[:120]) > no_skill.score(X[:120], y[:120]) + 0.05
    pd.testing.assert_frame_equal(X, before)


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize("columns", [["a", "b[0]", "c, d"], [7, 0, 3]])
@pytest.mark.parametrize("last", ["Int64", "bool", "str"])
def test_preset_takes_any_column_labels(name, columns, last):
    X = NUMBERS.assign(**{"c, d": pd.Series([0, 1, None] * 20, dtype="Int64" if last == "bool" else last)})
    if last == "bool":
        X["c, d"] = X["c, d"].notna().to_numpy()
    y = NUMBERS["a"]
    X = X.set_axis(columns, axis=1)
    assert build_preset(name, "regression", X, QUICK.get(name, {})).fit(X, y).score(X, y) > 0.4


def test_linear_equals_a_ridge_on_a_table_prepared_by_hand():
    X, y = awkward_table("regression")
    X = X[["size [m², net]", "city", "joined"]]
    numbers = X[["size [m², net]"]].assign(days=(X["joined"] - pd.Timestamp("1970-01-01")).dt.days)
    scaled = StandardScaler().fit_transform(np.c_[numbers.fillna(numbers.mean()), numbers.isna()])
    design = np.c_[scaled, pd.get_dummies(X["city"], dummy_na=True)]
    model = build_preset("linear", "regression", X, {"alpha": 3}).fit(X, y)
    np.testing.assert_allclose(model.predict(X), Ridge(alpha=3).fit(design, y).predict(design))


def test_complete_table_of_numbers_gets_only_the_steps_it_needs():
    linear = build_preset("linear", "binary", NUMBERS, {})
    assert [type(step).__name__ for step in linear] == ["StandardScaler", "LogisticRegression"]
    assert type(build_preset("random_forest", "binary", NUMBERS, {})).__name__ == "RandomForestClassifier"


def test_svm_regression_does_not_depend_on_the_targets_unit():
    model = build_preset("svm", "regression", NUMBERS, {})
    in_metres = clone(model).fit(NUMBERS, NUMBERS["a"]).predict(NUMBERS)
    in_microns = clone(model).fit(NUMBERS, NUMBERS["a"] * 1e6).predict(NUMBERS)
    np.testing.assert_allclose(in_microns / 1e6, in_metres, atol=1e-2)


@pytest.mark.parametrize("name", BOOSTERS)
def test_booster_separates_alternating_levels_in_one_split(name):
    level = np.arange(2000) % 10
    X = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=2000), "level": level.astype(str)})
    stump = {"max_iter" if name == "gradient_boosting" else "n_estimators": 1, "max_depth": 1}
    model = build_preset(name, "regression", X, {**stump, "learning_rate": 1.0})
    assert model.fit(X, level % 2).score(X, level % 2) > 0.99


@pytest.mark.parametrize(
    ("name", "params", "width"),
    [
        ("linear", {}, 100),
        ("gradient_boosting", {"max_iter": 2}, 1),
        ("gradient_boosting", {"max_iter": 2, "max_bins": 16}, 1),
    ],
)
def test_category_with_many_levels_is_capped(name, params, width):
    X = pd.DataFrame({"shop": [None, *(f"s{i}" for i in range(399))]})
    model = build_preset(name, "regression", X, params).fit(X, np.arange(400.0))
    assert model[-1].n_features_in_ == width


@pytest.mark.parametrize(
    ("name", "task", "params", "message"),
    [
        ("randomforest", "binary", {}, "Did you mean 'random_forest'"),
        ("random_forest", "binary", {"max_dept": 3}, "Did you mean 'max_depth'"),
        ("random_forest", "binary", {"max_depth": -1}, "max_depth=-1.*range"),
        ("linear", "regression", {"C": 1}, "ridge, which takes alpha"),
        pytest.param(
            "linear",
            "binary",
            {"alpha": 1},
            "takes C",
            marks=pytest.mark.skipif(HAS_ALPHA, reason="it is taken"),
        ),
        ("linear", "binary", {"alpha": 2, "C": 2}, "not both" if HAS_ALPHA else "takes C"),
        ("linear", "binary", {"l1_ratio": 1, "solver": "lbfgs"}, "lbfgs"),
        ("linear", "multiclass", {"solver": "liblinear"}, "liblinear"),
        ("svm", "regression", {"kernel": "rfb"}, "kernel='rfb'.*'rbf'"),
        ("lightgbm", "binary", {"num_leafs": 3}, "Did you mean 'num_lea"),
        ("lightgbm", "binary", {"num_leaves": 1}, "num_leaves=1"),
        ("xgboost", "binary", {"max_depth": "deep"}, "max_depth='deep'"),
        ("xgboost", "regression", {"n_estimators": 0}, "above 0"),
    ],
)
def test_bad_hyperparameter_is_refused_with_the_way_out(name, task, params, message):
    with pytest.raises(InputError, match=message):
        build_preset(name, task, NUMBERS, params)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("random_forest", {"max_depth": None, "max_features": 0.5}),
        ("gradient_boosting", {"interaction_cst": [[0, 1], [2]], "monotonic_cst": {"a": 1}}),
        ("linear", {"class_weight": {"no": 1, "yes": 3}, **({"alpha": 0.1} if HAS_ALPHA else {"C": 10})}),
        ("lightgbm", {"min_gain_to_split": 0.1, "monotone_constraints": [1, 0, 0]}),
        ("xgboost", {"monotone_constraints": [1, 0, 0], "n_estimators": 5}),
        ("xgboost", {"monotone_constraints": "(1,0,0)", "n_estimators": 5}),
    ],
)
def test_values_from_yaml_are_taken(name, params):
    y = np.where(NUMBERS["a"] > 0, "yes", "no")
    assert build_preset(name, "binary", NUMBERS, params).fit(NUMBERS, y).score(NUMBERS, y) > 0.85


def test_setting_by_position_is_refused_where_encoding_moves_the_columns():
    with pytest.raises(InputError, match=r"monotonic_cst.*moves them"):
        build_preset("gradient_boosting", "binary", NUMBERS.assign(t="x"), {"monotonic_cst": [1, 0, 0, 0]})


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_missing_extra_gets_the_install_command(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=f"pip install {name}"):
        build_preset(name, "binary", NUMBERS, {})
