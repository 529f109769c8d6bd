import warnings

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from models.awkward import awkward_table
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, StackingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import KNNImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC, SVR, LinearSVC
from xgboost import XGBRegressor

from featimp_mlflow.errors import InputError
from featimp_mlflow.models.presets import build_preset
from featimp_mlflow.models.recipes import (
    holds_rows,
    model_name,
    with_log_target,
    with_preprocessing,
)
from featimp_mlflow.models.steps import SampleSDScaler

pytestmark = pytest.mark.filterwarnings("error")

TABLE = pd.DataFrame({"x": [1.0, 2.0, 4.0, 8.0], "city": ["a", "b", "a", "b"]})
BLANKS = pd.DataFrame({"x": [1.0, np.nan, 4.0, 7.0]})
CATEGORIES = TABLE.astype({"city": "category"})


def test_unscaled_svc_on_digits_gets_355_of_360():
    X, y = load_digits(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
    svc = SVC()
    assert with_preprocessing(svc, X) is svc
    assert (svc.fit(X_train, y_train).predict(X_test) == y_test).sum() == 355


def test_sample_sd_scaler_gives_the_reference_iris_coefficients():
    X, y = (part[:100] for part in load_iris(return_X_y=True))
    X[[34, 37]] = 4.9, 3.1, 1.5, 0.1  # as in the older UCI copy
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # liblinear is being retired
        model = make_pipeline(SampleSDScaler(), LogisticRegression(solver="liblinear")).fit(X, y)
    np.testing.assert_allclose(model[-1].coef_[0], [0.444753, -1.371312, 1.544792, 1.590001], atol=1e-6)
    assert model[-1].intercept_[0] == pytest.approx(-0.102763, abs=1e-6)
    assert model.predict_proba(X)[-1, 1] == pytest.approx(0.978219, abs=1e-6)


def test_sample_sd_scaler_leaves_a_constant_column():
    np.testing.assert_array_equal(SampleSDScaler().fit_transform(np.full((7, 1), 0.1)), 0.1)


@pytest.mark.parametrize(
    ("estimator", "X"),
    [
        (make_pipeline(Ridge()), TABLE),
        (GridSearchCV(make_pipeline(Ridge()), {}), TABLE),
        (Ridge(), BLANKS.to_numpy()),
        ("no estimator", TABLE),
        (RandomForestRegressor(), BLANKS),
        (HistGradientBoostingRegressor(), CATEGORIES),
        (HistGradientBoostingRegressor(categorical_features=["city"]), TABLE),
        (LGBMRegressor(), CATEGORIES),
        (XGBRegressor(enable_categorical=True), CATEGORIES),
    ],
)
def test_estimator_that_needs_nothing_is_returned_as_it_is(estimator, X):
    assert with_preprocessing(estimator, X) is estimator


@pytest.mark.parametrize(
    ("estimator", "X", "expected"),
    [
        (Ridge(), BLANKS, [[1, 0], [4, 1], [4, 0], [7, 0]]),
        (Ridge(), TABLE, [[1, 0, 1], [0, 1, 2], [1, 0, 4], [0, 1, 8]]),
        (
            RandomForestRegressor(),
            TABLE.assign(x=BLANKS["x"]),
            [[1, 0, 1], [0, 1, np.nan], [1, 0, 4], [0, 1, 7]],
        ),
    ],
)
def test_bare_estimator_gets_only_what_it_needs_and_no_scaling(estimator, X, expected):
    np.testing.assert_array_equal(with_preprocessing(estimator, X)[:-1].fit_transform(X), expected)


@pytest.mark.parametrize("estimator", [Ridge(), RandomForestRegressor(10), XGBRegressor(n_estimators=10)])
def test_bare_estimator_learns_from_an_awkward_table(estimator):
    X, y = awkward_table("regression")
    model = with_preprocessing(estimator, X.drop(columns="ends"))
    assert model.fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.9


def test_bare_estimators_setting_by_position_is_never_shifted():
    with pytest.raises(InputError, match="monotonic_cst"):
        with_preprocessing(RandomForestRegressor(monotonic_cst=[1, 0]), TABLE)


def test_log_target_predicts_on_the_original_scale():
    X = np.arange(5.0)[:, None]
    model = with_log_target(LinearRegression()).fit(X, 3 * 2 ** X[:, 0])
    assert model.predict([[10.0]])[0] == pytest.approx(3072)


def test_model_is_named_after_its_final_estimator():
    assert model_name(with_log_target(build_preset("svm", "regression", TABLE, {}))) == "SVR"
    assert model_name(build_preset("xgboost", "binary", TABLE, {})) == "XGBClassifier"
    assert model_name(make_pipeline(make_pipeline(Ridge()))) == "Ridge"


@pytest.mark.parametrize(
    ("model", "culprit"),
    [
        (with_log_target(build_preset("svm", "regression", TABLE, {})), "SVR"),
        (build_preset("knn", "binary", TABLE, {}), "KNeighborsClassifier"),
        (CalibratedClassifierCV(SVC()), "SVC"),
        (StackingRegressor([("a", Ridge()), ("b", KernelRidge())]), "KernelRidge"),
        (GaussianProcessRegressor(), "GaussianProcessRegressor"),
        (make_pipeline(make_column_transformer((KNNImputer(), [0])), Ridge()), "KNNImputer"),
        (make_pipeline(Nystroem(), Ridge()), "Nystroem"),
        (GridSearchCV(Pipeline([("model", Ridge())]), [{"model": [Ridge(), SVR()]}]), "SVR"),
    ],
)
def test_training_rows_are_found_anywhere_in_a_model(model, culprit):
    assert holds_rows(model) == f"a fitted {culprit} contains training rows"


def test_other_models_hold_no_rows():
    assert holds_rows(LinearSVC()) is None
    for name in ["linear", "random_forest", "gradient_boosting", "lightgbm", "xgboost"]:
        assert holds_rows(build_preset(name, "binary", TABLE, {})) is None
