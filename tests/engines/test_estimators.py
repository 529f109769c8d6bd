import pickle
import warnings

import numpy as np
import pytest
from engines.studies import labels, numbers
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor, StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.svm import SVC
from xgboost import XGBClassifier

from featimp_mlflow.engines.estimators import (
    check_weights,
    final_estimator,
    fit_model,
    prepared,
    respond,
    responses,
)
from featimp_mlflow.errors import InputError

X, y = numbers()
WEIGHTS = np.random.default_rng(1).uniform(0.1, 5, len(y))


def test_prepared_seeds_nested_estimators_and_splitters_and_leaves_the_original():
    forest = RandomForestRegressor(n_jobs=-1, warm_start=True, verbose=2)
    model = GridSearchCV(make_pipeline(StandardScaler(), forest), {}, cv=KFold(shuffle=True), n_jobs=4)
    before = pickle.dumps(model)
    ready = prepared(model, 7)
    inner = final_estimator(ready)
    assert (inner.random_state, inner.n_jobs, inner.warm_start, inner.verbose) == (7, 1, False, 0)
    assert (ready.cv.random_state, ready.n_jobs) == (7, 1)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(3, random_state=np.random.RandomState(0)),
        make_pipeline(TargetEncoder(), Ridge()),
        GridSearchCV(make_pipeline(Ridge()), {"ridge": [RandomForestRegressor(2)]}, cv=2),
    ],
)
def test_prepared_models_fit_the_same_every_time(model):
    first, second = (fit_model(prepared(model, 0), X.round(), y, None).predict(X.round()) for _ in range(2))
    assert_array_equal(first, second)


@pytest.mark.skipif("shuffle" not in TargetEncoder().get_params(), reason="scikit-learn has retired shuffle")
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_target_encoder_that_does_not_shuffle_fits_as_it_would_alone():
    model = make_pipeline(TargetEncoder(shuffle=False), Ridge())
    ours = fit_model(prepared(model, 0), X.round(), y, None).predict(X.round())
    assert_array_equal(ours, model.fit(X.round(), y).predict(X.round()))


def test_a_given_seed_is_kept_and_unseeded_twins_differ():
    members = [("a", RandomForestRegressor()), ("b", RandomForestRegressor()), ("c", Ridge(random_state=42))]
    assert [m.random_state for _, m in prepared(VotingRegressor(members), 0).estimators] == [0, 1, 42]


def test_a_frozen_step_is_left_alone():
    scaler = StandardScaler(copy=False).fit(X)
    prepared(make_pipeline(FrozenEstimator(scaler), Ridge()), 0)
    assert scaler.copy is False


def test_a_global_pandas_output_setting_travels_with_the_model():
    with config_context(transform_output="pandas"):
        named = ColumnTransformer([("one", "passthrough", ["x1"])])
        model = prepared(make_pipeline(StandardScaler(), named, Ridge()), 0)
    assert list(fit_model(model, X, y, None)[-1].feature_names_in_) == ["one__x1"]


@pytest.mark.parametrize("model", [Ridge, "ridge", None, StandardScaler()])
def test_what_cannot_be_retrained_is_refused(model):
    with pytest.raises(InputError, match="Pass "):
        prepared(model, 0)


def test_boosters_print_and_warn_of_nothing(capfd):
    with warnings.catch_warnings(action="error"):
        fitted = fit_model(prepared(LGBMRegressor(n_estimators=3), 0), X, y, None)
        respond(fitted, X, responses(fitted), np.array([]))
    assert capfd.readouterr() == ("", "")


def test_a_step_that_writes_into_its_input_leaves_the_table_alone():
    def double(table):
        table *= 2
        return table

    table = X.copy()
    fit_model(make_pipeline(FunctionTransformer(double), Ridge()), table, y, None)
    assert_array_equal(table, X)


PIPE = make_pipeline(StandardScaler(), Ridge(alpha=30))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        PIPE,
        make_pipeline(StandardScaler(), make_pipeline(Ridge(alpha=30))),
        TransformedTargetRegressor(PIPE),
        GridSearchCV(PIPE, {"ridge__alpha": [30]}, cv=2),
        VotingRegressor([("pipe", PIPE)]),
    ],
)
def test_weights_reach_the_final_estimator_only(model, routing):
    expected = clone(PIPE).fit(X, y, ridge__sample_weight=WEIGHTS).predict(X)
    check_weights(model)
    with config_context(enable_metadata_routing=routing):
        assert_allclose(fit_model(model, X, y, WEIGHTS).predict(X), expected)


def test_weights_reach_a_calibrated_pipeline():
    target = labels(y)
    model = CalibratedClassifierCV(make_pipeline(FunctionTransformer(), LogisticRegression()), cv=2)
    plain = CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, target, sample_weight=WEIGHTS)
    assert_allclose(fit_model(model, X, target, WEIGHTS).predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("wrap", [make_pipeline, lambda knn: StackingRegressor([("knn", knn)])])
def test_a_model_that_takes_no_weights_is_named(wrap):
    with pytest.raises(InputError, match="KNeighborsRegressor cannot"):
        check_weights(wrap(KNeighborsRegressor()))


def test_xgboost_takes_text_labels():
    target, model = labels(y, 3), XGBClassifier(n_estimators=3, n_jobs=1)
    classes, codes = np.unique(target, return_inverse=True)
    fitted = fit_model(make_pipeline(FunctionTransformer(), model), X, target, WEIGHTS)
    assert_array_equal(
        fitted.predict(X), classes[clone(model).fit(X, codes, sample_weight=WEIGHTS).predict(X)]
    )


@pytest.mark.parametrize("model", [LogisticRegression(), RandomForestClassifier(4, random_state=0), SVC()])
@pytest.mark.parametrize("classes", [3, 4])
def test_predictions_cover_a_class_that_training_lacked(model, classes):
    target = labels(y, classes)
    known = np.unique(target)
    fitted = clone(model).fit(X[target != "bee"], target[target != "bee"])
    found = respond(fitted, X, responses(model), known)
    assert_array_equal(known[found["predict"][0]], fitted.predict(X))
    if "predict_proba" in found:
        assert_allclose(found["predict_proba"][0], np.insert(fitted.predict_proba(X), 1, 0, axis=1))
    if "decision_function" in found:
        assert (found["decision_function"][0].argmin(axis=1) == 1).all()
