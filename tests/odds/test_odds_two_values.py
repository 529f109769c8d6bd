"""A number with just two values is read as one against the other."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

from featimp_mlflow import ablate
from featimp_mlflow.odds.fit import fit_odds
from featimp_mlflow.report import odds


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (0.5, 20)])
def test_the_chart_and_the_sentence_compare_the_two_values(low, high):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"smoker": rng.integers(2, size=600), "age": rng.normal(size=600)})
    y = (1.5 * X["smoker"] + 0.3 * X["age"] + rng.logistic(size=600) > 1).astype(int)
    expected = np.exp(sm.Logit(y, sm.add_constant(X)).fit(disp=0).params["smoker"])
    X["smoker"] = np.where(X["smoker"], high, low)
    study = ablate(LogisticRegression(), X, y, track=False, progress=False, n_jobs=1)

    smoker, age = odds.forest(study.result).rows
    assert (smoker.cells[0].text, smoker.cells[2].text) == (f"{expected:.2f}", f"{high} against {low}")
    assert age.cells[2].text.startswith("per SD")
    sentence = odds.reading(study.result)
    assert f"“smoker” being {high} rather than {low} multiplies" in sentence
    assert f"by {expected:.2f}" in sentence
    stored = study.odds_ratios.iloc[0]
    assert stored[["level", "reference"]].isna().all()
    assert stored["odds_ratio"] == pytest.approx(expected ** (1 / (high - low)))


def test_a_blank_is_no_third_value():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"two": rng.choice([0, 1, np.nan], 200), "three": rng.choice(3, 200), "none": np.nan})
    terms = fit_odds(X, rng.integers(2, size=200)).terms
    assert [(term.feature, term.level, term.two_values) for term in terms if term.two_values] == [
        ("two", None, (0, 1))
    ]
