"""Reading the user's own logistic model."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, load_wine
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler

from featimp_mlflow.errors import InputError
from featimp_mlflow.odds.model import check_model_odds, model_odds
from featimp_mlflow.odds.table import odds_table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"age": rng.normal(40, 9, 300), "spend": rng.gamma(2, 500, 300), "tier": rng.integers(1, 4, 300)}
    )
    return X, np.where((X.age - 40) / 9 + (X.tier == 2) + rng.logistic(size=300) > 0, "yes", "no")


def coefs(record):
    return [term.coef for term in record.terms]


def test_iris_gives_the_reference_coefficients_and_says_that_it_is_separable():
    X, y = (part[:100].copy() for part in load_iris(return_X_y=True, as_frame=True))
    X.iloc[[34, 37]] = [4.9, 3.1, 1.5, 0.1]
    sd = X.std()
    model = make_pipeline(FunctionTransformer(lambda X: X / sd), LogisticRegression(solver="liblinear"))
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # liblinear is being retired
        model.fit(X, y)
    record = model_odds(model, X, y)
    table = odds_table(record).set_index("feature").loc[[*X, "(intercept)"]]
    expected = [0.444753, -1.371312, 1.544792, 1.590001, -0.102763]
    assert list(np.log(table.odds_ratio_per_sd)) == pytest.approx(expected, abs=5e-7)
    assert list(table["rank"][:4]) == [4, 3, 2, 1]
    assert table[["se", "ci_low", "p_value"]].isna().all(axis=None)
    assert record.notes[-1].startswith("The classes are separable")


def test_scaling_imputing_and_encoding_are_undone(data):
    X, y = data
    X.loc[::6, "age"] = np.nan
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    steps = make_column_transformer((numbers, ["age", "spend"]), (OneHotEncoder(), ["tier"]))
    model = make_pipeline(steps, LogisticRegression()).fit(X, y)
    age, spend = model[-1].coef_[0, :2] / model[0].transformers_[0][1][-1].scale_
    tier = model[-1].coef_[0, 2:]
    record = model_odds(model, X, y, reference={"tier": 2})
    expected = [age, age * (X.age.median() - X.age.mean()), spend, tier[0] - tier[1], tier[2] - tier[1]]
    assert coefs(record)[1:] == pytest.approx(expected)
    assert "separable" not in " ".join(record.notes)
    with pytest.raises(InputError, match=r"not linear in 'tier'.*data\.categorical"):
        model_odds(model, X, y)


def test_copied_columns_keep_the_models_own_coefficients_through_a_search_on_an_array(data):
    X, y = data
    X = X[["age"]].assign(copy=X.age)
    search = GridSearchCV(LogisticRegression(), {"fit_intercept": [False, True]}, cv=2).fit(X.to_numpy(), y)
    best = search.best_estimator_
    record = model_odds(search, X, y, positive_class="no")
    assert coefs(record) == pytest.approx(-np.append(best.intercept_, best.coef_))


def test_multiclass_outcomes_are_differences_from_the_reference_class_in_single_precision():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.astype("float32")
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    slopes = model[-1].coef_ / model[0].scale_
    found = np.reshape(coefs(model_odds(model, X, y, reference_class=1)), (2, -1))
    np.testing.assert_allclose(found[:, 1:], slopes[[0, 2]] - slopes[1], rtol=1e-3)


def test_free_text_in_the_model_leaves_the_slopes_and_takes_away_the_intercept(data):
    X, y = data
    X = X[["age"]].assign(text=[f"word{row % 7} item{row}" for row in range(len(X))])
    steps = make_column_transformer(("passthrough", ["age"]), (CountVectorizer(), "text"))
    model = make_pipeline(steps, LogisticRegression(max_iter=1000)).fit(X, y)
    assert coefs(model_odds(model, X, y)) == pytest.approx([model[-1].coef_[0, 0]])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (FunctionTransformer(np.log), "not linear in 'age'"),
        (PolynomialFeatures(interaction_only=True), "not a sum"),
    ],
)
def test_curves_and_interactions_are_refused(data, step, message):
    model = make_pipeline(step, StandardScaler(), LogisticRegression()).fit(*data)
    with pytest.raises(InputError, match=message):
        model_odds(model, *data)


@pytest.mark.parametrize(
    "final", [RandomForestClassifier(), SGDClassifier(), BaggingClassifier(LogisticRegression())]
)
def test_a_model_that_is_not_logistic_is_refused_before_it_is_fitted(final):
    with pytest.raises(InputError, match=rf"{type(final).__name__}.*odds\.fit=auto"):
        check_model_odds(GridSearchCV(make_pipeline(StandardScaler(), final), {}))
