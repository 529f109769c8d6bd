import pickle

import numpy as np
import pandas as pd
import pytest
from engines.studies import PREDICT, by_hand, customers, numbers, problem_of, started
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVR

from featimp_mlflow.core.problem import take_columns
from featimp_mlflow.engines.restrict import restrict
from featimp_mlflow.models.presets import build_preset

VALUES, y = numbers()
X = pd.DataFrame(VALUES, columns=list("abcde"))
PROBLEM = problem_of(X, y)
KEEP = [0, 2, 3, 4]


def picking(selector, final=None, step="passthrough"):
    return make_pipeline(ColumnTransformer([("pick", step, selector)]), final or SVR())


def boosting(**params):
    return HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3, **params)


@pytest.mark.parametrize(
    ("model", "without_b"),
    [
        (RandomForestRegressor(3, max_features="sqrt", random_state=0),) * 2,
        (picking(["d", "b", "a"]), picking(["d", "a"])),
        (picking([3, 1, -1]), picking(["d", "e"])),
        (picking(slice("b", "d")), picking(["c", "d"])),
        (picking(slice(1, 3)), picking(["c"])),
        (picking([False, True, True, False, True]), picking(["c", "e"])),
        (picking(make_column_selector("[abc]")), picking(["a", "c"])),
        (picking(lambda table: ["b", "c"]), picking(["c"])),
        (make_pipeline(SimpleImputer(), picking([1, 2, 4])), picking(["c", "e"])),
        (boosting(monotonic_cst=[1, 0, -1, 0, 0]), boosting(monotonic_cst=[1, -1, 0, 0])),
        (boosting(monotonic_cst={"b": 1, "c": -1}), boosting(monotonic_cst={"c": -1})),
        (TransformedTargetRegressor(picking([1, 2])), picking(["c"])),
        (VotingRegressor([("one", picking([1, 2]))]), picking(["c"])),
        (GridSearchCV(picking(["b", "c"]), {"svr__C": [1.0]}, cv=2), picking(["c"])),
    ],
)
def test_a_column_is_really_removed_where_the_model_allows(model, without_b):
    before = repr(model)
    restricted, rest = restrict(model, X, KEEP), X.drop(columns="b")
    assert b"featimp_mlflow" not in pickle.dumps(restricted)
    assert_allclose(by_hand(restricted, rest, PROBLEM), by_hand(without_b, rest, PROBLEM))
    assert repr(model) == before


def test_columns_may_be_kept_in_another_order():
    restricted = restrict(picking([0, 1, 4]), VALUES, [4, 2, 0])
    assert_allclose(
        by_hand(restricted, VALUES[:, [4, 2, 0]], PROBLEM), by_hand(SVR(), VALUES[:, [0, 4]], PROBLEM)
    )


def test_listed_categories_are_cut_to_the_columns_left():
    table, target = customers()
    table, problem = table[["plan", "city"]], problem_of(table, target)
    model = make_pipeline(OneHotEncoder(categories=[sorted(set(table.plan)), ["x", "y"]]), SVR())
    expected = by_hand(make_pipeline(OneHotEncoder(), SVR()), table[["city"]], problem)
    assert_allclose(by_hand(restrict(model, table, [1]), table[["city"]], problem), expected)


@pytest.mark.parametrize("name", ["gradient_boosting", "lightgbm", "xgboost"])
def test_a_boosting_preset_equals_one_built_for_the_columns_left(name):
    table, target = customers()
    params = {"max_iter" if name == "gradient_boosting" else "n_estimators": 3}
    problem, rest = problem_of(table, target), take_columns(table, [0, 3, 4])
    restricted = restrict(build_preset(name, "regression", table, params), table, [0, 3, 4])
    expected = by_hand(build_preset(name, "regression", rest, params), rest, problem)
    assert "PutBack" not in repr(restricted)
    assert_allclose(by_hand(restricted, rest, problem), expected)


@pytest.mark.parametrize(
    ("table", "step"),
    [
        (X, lambda t: t.assign(ratio=t.a * t.b)),
        (VALUES, lambda t: np.column_stack([t, t[:, 0] * t[:, 1]])),
        (sparse.csr_matrix(VALUES), lambda t: t[:, 1:3]),
    ],
)
def test_a_custom_step_gets_the_missing_columns_back_as_constants(table, step):
    model, constant = make_pipeline(FunctionTransformer(step), SVR()), VALUES.copy()
    constant[:, [1, 4]] = 0 if sparse.issparse(table) else np.sort(VALUES[:, [1, 4]], axis=0)[59]
    constant = pd.DataFrame(constant, columns=X.columns) if table is X else constant
    expected = by_hand(model, sparse.csr_matrix(constant) if sparse.issparse(table) else constant, PROBLEM)
    at_once = restrict(model, table, [0, 2, 3])
    in_turn = restrict(restrict(model, table, KEEP), take_columns(table, KEEP), [0, 1, 2])
    for restricted in (at_once, in_turn):
        assert_allclose(by_hand(restricted, take_columns(table, [0, 2, 3]), PROBLEM), expected)


def test_a_model_with_columns_put_back_keeps_its_shortcut():
    table = X.round()
    model = make_pipeline(TargetEncoder(random_state=0), picking([0, 1, 2], Ridge(), StandardScaler()))
    restricted, problem = restrict(model, table, KEEP), problem_of(take_columns(table, KEEP), y)
    assert "PutBack" in repr(restricted)
    engine, fit = started(restricted, problem)
    assert engine.name == "linear"
    assert_allclose(fit.predict([()], PREDICT)["predict"][0], by_hand(restricted, problem.X, problem))


def test_the_constants_put_back_name_nobody():
    names = [f"Surname{i}, Ms. Given" for i in range(len(X))]
    table = X.assign(name=names, account=pd.Categorical(names), kept=names)
    step = FunctionTransformer(
        lambda t: np.column_stack([t.a, [len(name.split(", ")[1]) for name in t.name]])
    )
    restricted = restrict(make_pipeline(step, Ridge()), table, [0, 7])
    assert b"Surname" not in pickle.dumps(restricted[0])
    assert_allclose(by_hand(restricted, table[["a", "kept"]], PROBLEM), by_hand(Ridge(), X[["a"]], PROBLEM))
