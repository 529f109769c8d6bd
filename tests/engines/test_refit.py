import pickle

import numpy as np
import pandas as pd
import pytest
from engines.studies import (
    PREDICT,
    PROBA,
    by_hand,
    customers,
    held_by_hand,
    labels,
    numbers,
    problem_of,
    started,
)
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from featimp_mlflow.engines.boosting import can_resume
from featimp_mlflow.engines.holding import held, typical

X, y = numbers()
PROBLEM = problem_of(X, y)


class SecondTimesThird(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        return np.column_stack([X, X[:, 1] * X[:, 2]])


class MyRidge(Ridge):
    pass


def count_fits(monkeypatch, cls):
    calls, fit = [], cls.fit
    monkeypatch.setattr(cls, "fit", lambda self, *args, **kw: calls.append(self) or fit(self, *args, **kw))
    return calls


@pytest.mark.parametrize(
    "model",
    [
        SVR(),
        KNeighborsRegressor(),
        make_pipeline(StandardScaler(), PolynomialFeatures(), Ridge(alpha=20)),
        make_pipeline(PCA(0.9), Ridge()),
        GridSearchCV(make_pipeline(StandardScaler(), SVR()), {"svr__C": [0.1, 10]}, cv=2),
        StackingRegressor([("a", SVR()), ("b", Ridge())], cv=2),
        TransformedTargetRegressor(make_pipeline(StandardScaler(), SVR()), transformer=StandardScaler()),
        make_pipeline(
            StandardScaler(), TransformedTargetRegressor(SVR(), func=np.arcsinh, inverse_func=np.sinh)
        ),
        XGBRegressor(n_estimators=3, n_jobs=1),
    ],
)
def test_a_model_that_takes_any_width_loses_the_column(model):
    engine, fit = started(model, PROBLEM, engine="refit")
    found = fit.predict([(), (1,), (0, 3)], PREDICT)["predict"]
    assert_allclose(
        found, [by_hand(model, np.delete(X, s, 1), PROBLEM) for s in ([], [1], [0, 3])], rtol=1e-7
    )
    assert engine.carries and "removed" in engine.removal
    assert_array_equal(fit.predict([(3,)], PREDICT, gone=(0,))["predict"][0], found[2])


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SecondTimesThird(), Ridge()),
        make_pipeline(FunctionTransformer(lambda X: X[:, 1:3]), SVR()),
        make_pipeline(PCA(5), SVR()),
        make_pipeline(SelectKBest(f_regression, k=5), SVR()),
        MyRidge(fit_intercept=False),
        RandomForestRegressor(3, random_state=0),
        DecisionTreeRegressor(max_features="sqrt", random_state=0),
        HistGradientBoostingRegressor(max_iter=4, monotonic_cst=[1, -1, 1, 0, 0]),
        HistGradientBoostingRegressor(max_iter=4, interaction_cst=[[0, 1]]),
        XGBRegressor(n_estimators=3, n_jobs=1, monotone_constraints="(1,-1,1,0,0)"),
        LGBMRegressor(n_estimators=3, n_jobs=1, colsample_bytree=0.5, random_state=0, verbose=-1),
        KNeighborsRegressor(metric="seuclidean", metric_params={"V": np.arange(1.0, 6)}),
        VotingRegressor([("a", SVR()), ("b", RandomForestRegressor(2, random_state=0))]),
        GridSearchCV(DecisionTreeRegressor(random_state=0), {"max_features": [None, 2]}, cv=2),
        GridSearchCV(make_pipeline(ColumnTransformer([("a", "passthrough", [1, 2])]), SVR()), {}, cv=2),
    ],
)
def test_a_model_that_addresses_columns_has_the_column_held(model):
    engine, fit = started(model, PROBLEM, engine="refit")
    found = fit.predict([(1,)], PREDICT)["predict"][0]
    assert_allclose(found, by_hand(model, held_by_hand(X, 1, PROBLEM), PROBLEM))
    assert not engine.carries and "held" in engine.removal


def test_a_calibrated_model_loses_the_column():
    problem, model = problem_of(X, labels(y, 3)), CalibratedClassifierCV(SVC(), cv=2)
    found = started(model, problem, PROBA)[1].predict([(0,)], PROBA)["predict_proba"][0]
    assert_allclose(found, by_hand(model, X[:, 1:], problem, "predict_proba"))


def test_holding_keeps_dtypes_and_takes_a_value_that_occurs():
    table = pd.DataFrame(
        {
            "level": pd.Categorical(["b", "a", "a", None]),
            "count": pd.array([4, None, 1, 2], dtype="Int64"),
            "even": [4, 3, 2, 1],
            "text": ["x", "y", "y", None],
            "day": pd.date_range("2020-01-01", periods=4, tz="UTC"),
            "tokens": [["a"], ["b"], ["c"], ["d"]],
        }
    ).set_axis([7, 7, 8, 9])
    before = table.copy()
    result = held(table, typical(table, range(6)))
    assert result.dtypes.equals(table.dtypes)
    assert result.to_numpy().tolist() == [["a", 2, 2, "y", pd.Timestamp("2020-01-02", tz="UTC"), ["a"]]] * 4
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("model", [SVR(), MyRidge()])
def test_sparse_columns_are_removed_or_held_at_zero(model):
    dense = np.where(X > 1, X, 0)
    problem = problem_of(sparse.csr_matrix(dense), y)
    without = dense * [1, 0, 1, 1, 1] if isinstance(model, MyRidge) else np.delete(dense, 1, 1)
    found = started(model, problem, engine="refit")[1].predict([(1,)], PREDICT)["predict"][0]
    assert_allclose(found, by_hand(model, sparse.csr_matrix(without), problem))


def test_a_text_column_is_vectorised_once_and_leaves_whole(monkeypatch):
    words = np.random.default_rng(0).choice(["good", "bad", "fine", "poor"], (len(y), 3))
    table = pd.DataFrame({"note": [" ".join(row) for row in words], "a": X[:, 0], "b": X[:, 1]})
    problem = problem_of(table, y)
    model = make_pipeline(
        ColumnTransformer([("t", TfidfVectorizer(), "note")], remainder="passthrough"), SVR()
    )
    fit = started(model, problem, engine="refit")[1]
    monkeypatch.delattr(TfidfVectorizer, "fit_transform")
    assert_allclose(fit.predict([(0,)], PREDICT)["predict"][0], by_hand(SVR(), X[:, :2], problem))


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(max_iter=4),
        LGBMRegressor(n_estimators=4, n_jobs=1, min_data_per_group=5, verbose=-1),
        XGBRegressor(n_estimators=4, n_jobs=1, enable_categorical=True),
    ],
)
def test_boosters_keep_native_categories(model):
    table, target = customers()
    table = table.drop(columns="void").astype({"plan": "category"})
    problem = problem_of(table, target)
    found = started(model, problem)[1].predict([(0,), (1,)], PREDICT)["predict"]
    assert_allclose(found, [by_hand(model, table.drop(columns=name), problem) for name in ("age", "plan")])


@pytest.mark.parametrize(
    ("given", "without_first"), [([2], [1]), ([False, False, True], [1]), (["c"], ["c"]), ([0], None)]
)
def test_listed_categories_follow_their_columns(given, without_first):
    table = pd.DataFrame(np.abs(X[:, :3]).round(), columns=list("abc"))
    problem, model = problem_of(table, y), HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=3)
    engine, fit = started(clone(model).set_params(categorical_features=given), problem)
    expected = by_hand(model.set_params(categorical_features=without_first), table[["b", "c"]], problem)
    assert_array_equal(fit.predict([(0,)], PREDICT)["predict"][0], expected)
    assert engine.carries


@pytest.mark.parametrize(
    ("classes", "params"),
    [
        (0, {"loss": "absolute_error"}),
        (
            2,
            {"early_stopping": True, "n_iter_no_change": 2, "learning_rate": 0.5, "class_weight": "balanced"},
        ),
        (3, {"early_stopping": True, "validation_fraction": None, "categorical_features": "from_dtype"}),
    ],
)
def test_resumed_boosting_equals_a_fresh_fit_to_the_bit(classes, params):
    values, target = numbers(300, 6)
    table = pd.DataFrame(values.round(), columns=list("abcdef"))
    table["c"], table["e"] = table.c.astype("category"), table.e.mask(table.e > 2)
    weights = np.linspace(0.5, 2, 300)
    problem = problem_of(table, labels(target, classes) if classes else target, weights)
    booster = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    model, method = (
        booster(max_iter=10, max_depth=2, random_state=0, **params),
        "predict_proba" if classes else "predict",
    )
    assert can_resume(model), "this scikit-learn has changed what engines/boosting.py relies on"
    fit, train = started(model, problem)[1], problem.folds[0].train
    for gone, subsets in [((), [(), (0,), (2,), (3,), (4, 5)]), ((1,), [(), (2,), (4,)])]:
        found = fit.predict(subsets, frozenset({method}), gone)[method]
        for subset, predictions in zip(subsets, found, strict=True):
            rest = table.drop(columns=table.columns[[*gone, *subset]])
            assert_array_equal(
                predictions, by_hand(model, rest, problem, method, sample_weight=weights[train])
            )


@pytest.mark.parametrize(
    "model",
    [
        Lasso(alpha=1, tol=1e-12),
        HistGradientBoostingRegressor(max_iter=2, max_depth=1),
        LGBMRegressor(
            n_estimators=2, max_depth=1, n_jobs=1, subsample=0.7, subsample_freq=1, random_state=0, verbose=-1
        ),
        XGBRegressor(n_estimators=2, max_depth=1, n_jobs=1, subsample=0.7, random_state=0),
    ],
)
def test_a_feature_that_the_base_never_used_is_not_refitted(model, monkeypatch):
    expected = by_hand(model, X[:, :4], PROBLEM)
    fit = started(model, PROBLEM)[1]
    can_resume(model)  # its first call in a process fits trial models, which must not be counted
    calls = count_fits(monkeypatch, type(model))
    assert_allclose(fit.predict([(), (4,)], PREDICT)["predict"][1], expected, rtol=1e-9)
    assert len(calls) == 1


@pytest.mark.parametrize(("gamma", "fits"), [(0.1, 1), ("scale", 2)])
def test_a_constant_column_is_refitted_only_where_it_matters(gamma, fits, monkeypatch):
    problem = problem_of(np.column_stack([X, np.zeros(len(y))]), y)
    expected, fit = (
        by_hand(SVR(gamma=gamma), X, problem),
        started(SVR(gamma=gamma), problem, engine="refit")[1],
    )
    calls = count_fits(monkeypatch, SVR)
    assert_allclose(fit.predict([(), (5,)], PREDICT)["predict"][1], expected)
    assert len(calls) == fits


@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: TransformedTargetRegressor(m, transformer=StandardScaler())]
)
def test_a_scorer_gets_the_whole_model_and_the_real_test_rows(wrap):
    table, target = customers()
    problem = problem_of(table, target)

    def model(*numeric):
        steps = [("n", StandardScaler(), list(numeric)), ("c", OneHotEncoder(), ["city"])]
        return wrap(make_pipeline(ColumnTransformer(steps), SVR()))

    engine, fit = started(model("age", "calls"), problem, needs_model=True)
    estimator, X_test = fit.fitted((0,))
    test = problem.folds[0].test
    pd.testing.assert_frame_equal(X_test, table.iloc[test])
    expected = r2_score(target[test], by_hand(model("calls"), table, problem))
    assert get_scorer("r2")(estimator, X_test, target[test]) == pytest.approx(expected)
    assert engine.name == "refit"


def test_a_scorer_can_read_a_lone_estimators_attributes():
    problem = problem_of(X, labels(y))
    fit = started(LogisticRegression(), problem, needs_model=True)[1]
    estimator, X_test = fit.fitted((0,))
    assert estimator.coef_.shape == (1, 4)
    y_test = problem.y[problem.folds[0].test]
    assert get_scorer("roc_auc")(fit.fitted((0, 1, 2, 3, 4))[0], X_test, y_test) == 0.5


def test_the_users_model_and_table_are_unchanged():
    table = pd.DataFrame(X.copy())
    model = make_pipeline(StandardScaler(copy=False), PCA(2, copy=False), Ridge(copy_X=False))
    before = pickle.dumps(model)
    found = started(model, problem_of(table, y))[1].predict([(0,), (), (0,)], PREDICT)["predict"]
    assert_array_equal(found[0], found[2])
    assert_array_equal(table, X)
    assert pickle.dumps(model) == before
