"""Drawn pipelines and tables, against the same pipeline built by hand without a feature."""

import numpy as np
import pytest
from engines.studies import PREDICT, by_hand, customers, labels, problem_of, started
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)

from featimp_mlflow.core.problem import take_columns
from featimp_mlflow.engines.restrict import restrict

NUMERIC, TEXT = ["spend", "void", "age", "calls"], ["city", "plan"]
NUMBER_STEPS = {
    "scale": StandardScaler,
    "robust": RobustScaler,
    "log": lambda: FunctionTransformer(np.log1p, feature_names_out="one-to-one"),
    "spline": lambda: SplineTransformer(n_knots=3, include_bias=False),
    "bins": lambda: KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
    "variance": lambda: VarianceThreshold(0.5),
    "union": lambda: make_union(StandardScaler(), MaxAbsScaler()),
}
ENCODERS = {
    "dummies": lambda dense: OneHotEncoder(handle_unknown="ignore", sparse_output=not dense),
    "first": lambda dense: OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=not dense),
    "rare": lambda dense: OneHotEncoder(
        drop="if_binary", max_categories=3, handle_unknown="infrequent_if_exist", sparse_output=not dense
    ),
    "ordinal": lambda dense: OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    "target": lambda dense: TargetEncoder(random_state=0),
}
recipes = st.fixed_dictionaries(
    {
        "numbers": st.sampled_from(list(NUMBER_STEPS)),
        "encoder": st.sampled_from(list(ENCODERS)),
        "indicator": st.booleans(),
        "select": st.sampled_from(["name", "position", "mask", "function"]),
        "remainder": st.booleans(),
        "pandas": st.booleans(),
        "nested": st.booleans(),
    }
)


def build(recipe, columns, final):
    def selector(wanted):
        names = [name for name in wanted if name in columns]
        return {
            "name": names,
            "position": [columns.index(name) for name in names],
            "mask": [name in names for name in columns],
            "function": lambda X: names,
        }[recipe["select"]]

    numbers = make_pipeline(
        SimpleImputer(add_indicator=recipe["indicator"]), NUMBER_STEPS[recipe["numbers"]]()
    )
    branches = [("text", ENCODERS[recipe["encoder"]](recipe["pandas"]), selector(TEXT))]
    if recipe["remainder"]:
        prepare = ColumnTransformer(branches, remainder=numbers, sparse_threshold=0)
    else:
        prepare = ColumnTransformer([*branches, ("numbers", numbers, selector(NUMERIC))], sparse_threshold=0)
    steps = [prepare, "passthrough", MaxAbsScaler()]
    model = make_pipeline(make_pipeline(*steps), final) if recipe["nested"] else make_pipeline(*steps, final)
    return model.set_output(transform="pandas") if recipe["pandas"] else model


@settings(max_examples=30)
@given(
    recipe=recipes,
    seed=st.integers(0, 1000),
    subset=st.sets(st.sampled_from([0, 1, 2, 3, 4]), min_size=1, max_size=3),
    classes=st.sampled_from([0, 3]),
    engine=st.sampled_from(["auto", "refit"]),
)
def test_taking_features_away_equals_building_the_pipeline_without_them(
    recipe, seed, subset, classes, engine
):
    X, y = customers(90, seed)
    problem = problem_of(X, labels(y, classes) if classes else y)
    final, method = (RidgeClassifier(), "decision_function") if classes else (Ridge(), "predict")
    keep = [j for j in range(X.shape[1]) if j not in subset]
    model, rest = build(recipe, list(X), final), take_columns(X, keep)
    expected = by_hand(build(recipe, list(rest), final), rest, problem, method)

    chosen, fit = started(model, problem, frozenset({method}), engine=engine)
    assert chosen.name == ("linear" if engine == "auto" else "refit")
    assert_allclose(fit.predict([tuple(subset)], frozenset({method}))[method][0], expected, atol=1e-7)
    restricted = restrict(model, X, keep)
    assert "PutBack" not in repr(restricted)
    assert_allclose(by_hand(restricted, rest, problem, method), expected, atol=1e-7)


@pytest.mark.parametrize("threshold", [0, 1])
def test_a_second_selector_by_position_is_not_shifted(threshold):
    X, y = customers()
    first = ColumnTransformer(
        [("city", OneHotEncoder(), ["city"]), ("n", "passthrough", ["age", "calls"])],
        sparse_threshold=threshold,
    )
    model = make_pipeline(first, ColumnTransformer([("last", "passthrough", [0, 3])]), Ridge(tol=1e-12))
    problem = problem_of(X, y)
    found = started(model, problem)[1].predict([(4,), (0,), ()], PREDICT)["predict"]
    assert_allclose(found[0], by_hand(Ridge(), X[["calls"]], problem))
    assert_allclose(found[1], found[2])
