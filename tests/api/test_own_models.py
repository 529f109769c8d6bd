from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from api.api_cases import (
    BOOSTERS,
    FOLDS,
    ablate,
    customers,
    deltas,
    eliminate,
    loop_deltas,
    loop_score,
    named_pipeline,
    table,
    tight,
)
from pytest import approx
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestRegressor, StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, Ridge
from sklearn.metrics import log_loss, make_scorer, median_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from featimp_mlflow import odds_ratios

pytestmark = pytest.mark.usefixtures("silence")


def with_text(columns):
    branches = {
        "age": (StandardScaler(), ["age"]),
        "spend": ("passthrough", ["spend"]),
        "plan": (OneHotEncoder(), ["plan"]),
        "note": (TfidfVectorizer(), "note"),
    }
    return make_pipeline(ColumnTransformer([(name, *branches[name]) for name in columns]), tight())


IN_ORDER = {"cv": 3, "shuffle": False} if sklearn.__version__.startswith("1.8.") else {"cv": KFold(3)}
PIPELINES = {
    "named": named_pipeline,
    "text": with_text,
    "target encoder": partial(named_pipeline, encoder=TargetEncoder(**IN_ORDER)),
    "search": partial(
        named_pipeline, final=GridSearchCV(tight(), {"class_weight": [None, "balanced"]}, cv=2)
    ),
    "calibrated": partial(named_pipeline, final=CalibratedClassifierCV(LinearSVC(tol=1e-8), cv=2)),
    "stacked": partial(
        named_pipeline,
        final=StackingClassifier([("linear", tight()), ("bayes", GaussianNB())], tight(), cv=2),
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_equals_the_one_built_by_hand_without_each_feature(name):
    (X, y), build, cv = customers(), PIPELINES[name], KFold(2)
    study = ablate(build(list(X)), X, y, cv=cv, scoring="neg_log_loss")
    assert deltas(study) == approx(loop_deltas(build, X, y, cv, "neg_log_loss"), abs=1e-5)


@pytest.mark.parametrize(
    "model",
    BOOSTERS,
    ids=["lightgbm", "xgboost"],
)
def test_boosters_keep_their_native_categories(model):
    X, y = customers()
    X = X.astype({"plan": "category", "note": "category"})
    study = ablate(model, X, y, cv=FOLDS, scoring="neg_log_loss")
    assert deltas(study) == approx(loop_deltas(model, X, y, FOLDS, "neg_log_loss"), abs=1e-6)
    assert set(study.result.manifest.settings) <= {
        "seed",
        *(f"model.params.{key}" for key, value in model.get_params().items() if value is not None),
    }


class Product(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.column_stack([X["a"], X["b"], X["c"] * X["d"]])


def test_a_custom_step_gets_the_column_held_at_its_training_median():
    (X, y), model = table(rows=121), make_pipeline(Product(), Ridge())
    folds = [(np.arange(81), np.arange(81, 121))]
    held = {name: X.assign(**{name: X[name][:81].median()}) for name in X}
    base = loop_score(model, X, y, folds, "r2")
    expected = {name: base - loop_score(model, held[name], y, folds, "r2") for name in X}
    assert deltas(ablate(model, X, y, cv=folds)) == approx(expected)


def test_a_list_keeps_its_numbers_beside_its_text():
    X, y = customers()
    prepare = ColumnTransformer([("n", "passthrough", [2]), ("t", OneHotEncoder(), [1, 3])])
    model = make_pipeline(prepare, tight())
    listed, framed = (deltas(ablate(model, each, y)) for each in (X.to_numpy().tolist(), X))
    assert list(listed.values()) == approx(list(framed.values()))


@pytest.mark.parametrize(
    ("final", "task", "engine", "within"),
    [
        (Ridge(), "regression", "linear", 1e-8),
        (tight(), "multiclass", "logistic", 1e-5),
        (SVC(tol=1e-6), "binary", "kernel", 1e-3),
        (SVR(tol=1e-6), "regression", "kernel", 1e-3),
    ],
)
def test_a_shortcut_gives_the_table_that_refitting_gives(final, task, engine, within):
    (X, y), model = table(task), make_pipeline(StandardScaler(), final)
    fast, slow = (
        ablate(model, X, y, engine=each, feature_groups={"ab": "[ab]"}) for each in ("auto", "refit")
    )
    assert (fast.engine, slow.engine) == (engine, "refit")
    fast, slow = (each.importance.set_index(["metric", "feature"]).sort_index() for each in (fast, slow))
    numbers = ["base_score", "delta", "ci_low", "ci_high"]
    np.testing.assert_allclose(fast[numbers], slow[numbers], atol=within)


def test_the_forest_engine_has_the_refits_base_and_its_leading_features():
    model = RandomForestRegressor(20, random_state=0)
    fast, slow = (ablate(model, *table(rows=200), cv=2, engine=each) for each in ("auto", "refit"))
    assert fast.engine == "forest" and fast.scores["base_score"][0] == approx(slow.scores["base_score"][0])
    assert list(deltas(fast))[:2] == list(deltas(slow))[:2] == ["a", "b"]


def test_scorers_may_be_names_made_scorers_or_functions():
    X, y = table()
    scoring = {
        "name": "neg_median_absolute_error",
        "made": make_scorer(median_absolute_error, greater_is_better=False),
        "function": lambda model, X, y: -median_absolute_error(y, model.predict(X)),
    }
    study = ablate(Ridge(), X, y, cv=FOLDS, scoring=scoring)
    expected = loop_deltas(Ridge(), X, y, FOLDS, "neg_median_absolute_error")
    assert [deltas(study, name) for name in scoring] == [approx(expected)] * 3


def coefficients(odds):
    return {
        (row.feature, row.level if isinstance(row.level, str) else ""): row.coef for row in odds.itertuples()
    }


def test_a_studys_odds_ratios_on_text_columns_are_statsmodels():
    X, y = customers()
    X = X.drop(columns="note")
    design = pd.get_dummies(X, dtype=float).drop(columns="plan_pro")
    expected = sm.Logit(y, sm.add_constant(design)).fit(disp=0).params
    study = ablate(named_pipeline(list(X)), X, y, odds={"reference": {"plan": "pro"}})
    for odds in (study.odds_ratios, odds_ratios(X, y, reference={"plan": "pro"})):
        found = coefficients(odds)
        assert [found["age", ""], found["plan", "free"]] == approx(list(expected[["age", "plan_free"]]))


@pytest.mark.parametrize("fit", ["auto", "model"])
@pytest.mark.parametrize(
    "form", [np.asarray, lambda X: X.set_axis([4, 2, 0, 9], axis="columns"), pd.DataFrame]
)
def test_odds_follow_the_positive_class_on_any_table(form, fit):
    X, y = table("binary")
    own = tight().fit(X, y).coef_[0, 0] if fit == "model" else None
    expected = own or sm.Logit(y == "yes", sm.add_constant(X)).fit(disp=0).params["a"]
    for positive, sign in ((None, 1), ("no", -1)):
        odds = ablate(tight(), form(X), y, odds={"fit": fit}, positive_class=positive).odds_ratios
        assert odds["coef"][odds["rank"] == 1].item() == approx(sign * expected, abs=1e-5)


def test_odds_settings_take_integer_column_names():
    X, y = table("binary")
    X = X.assign(d=X.index % 3).set_axis(range(4), axis="columns")
    odds = odds_ratios(X, y, categorical=[3], reference={3: 2})
    assert set(odds["reference"][odds["feature"] == "3"]) == {"2"}


def test_the_base_score_of_text_labels_is_scikit_learns():
    X, y = table("binary")
    train, test = np.arange(80), np.arange(80, 120)
    expected = log_loss(y[test], tight().fit(X[:80], y[train]).predict_proba(X[80:]))
    study = ablate(tight(), X, y, cv=[(train, test)], scoring="neg_log_loss", positive_class="no")
    assert study.scores["base_score"][0] == approx(-expected, abs=1e-5)


@pytest.mark.parametrize(
    "wrap", [lambda model: model, CalibratedClassifierCV, lambda model: make_pipeline(model)]
)
def test_a_frozen_learner_is_retrained_and_not_scored_on_its_own_rows(wrap):
    X, y = table("binary")
    tree = DecisionTreeClassifier(random_state=0)
    frozen = wrap(FrozenEstimator(clone(tree).fit(X, y)))
    study = ablate(frozen, X, y, cv=FOLDS, scoring="accuracy")
    assert study.scores["base_score"][0] == approx(loop_score(wrap(tree), X, y, FOLDS.split(X), "accuracy"))
    assert "frozen DecisionTreeClassifier" in " ".join(study.notes) and "Frozen" in repr(frozen)


@pytest.mark.parametrize(
    "build",
    [
        lambda cv: GridSearchCV(Ridge(), {"alpha": [0.1, 3, 10, 30]}, cv=cv),
        lambda cv: make_pipeline(StandardScaler(), LassoCV(cv=cv)),
    ],
)
def test_an_inner_group_splitter_gets_the_training_rows_groups(build):
    X, y = table()
    groups, scores = np.arange(len(y)) % 12, []
    for train, test in GroupKFold(3).split(X, y, groups):
        inner = list(GroupKFold(2).split(train, groups=groups[train]))
        scores.append(build(inner).fit(X.iloc[train], y[train]).score(X.iloc[test], y[test]))
    model = build(GroupKFold(2))
    study = ablate(model, X, y, cv=GroupKFold(3), groups=groups)
    assert study.complete and study.scores["base_score"][0] == approx(np.mean(scores))
    assert eliminate(model, X, y, 3, cv=2, groups=groups, test=table(seed=1)).selected == ["a", "b", "c"]


def test_a_fit_that_breaks_down_on_a_held_column_gives_no_verdict():
    class Standardizing(Ridge):
        def predict(self, X):
            return super().predict(X) / np.asarray(X).std(axis=0).clip(1e-15, 0.1).min() / 10

    study = ablate(Standardizing(), *table(), cv=FOLDS)
    assert set(study.importance["verdict"]) == {"failed"}
    assert "broke down" in study.failures[0][1] and "held constant" in study.failures[0][1]
