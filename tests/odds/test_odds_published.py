"""Tables printed by R and Stata."""

import json

import numpy as np
import pandas as pd
import pytest

from featimp_mlflow.odds.fit import fit_odds
from featimp_mlflow.odds.table import odds_table


@pytest.mark.parametrize(
    ("name", "options", "method", "errors", "limits"),
    [
        # R finds profile limits by interpolation, to about four places.
        ("ucla_admissions", {"categorical": ["rank"], "interval": "profile"}, "maximum", 2e-6, 1e-4),
        ("endometrial", {}, "Firth", 5e-6, 5e-7),
        ("anes96", {}, "maximum", 1e-8, 5e-6),
    ],
)
def test_published_table_is_reproduced(shared_data, name, options, method, errors, limits):
    cases = json.loads((shared_data / "published" / "tables.json").read_text())
    case = next(case for case in cases if case["id"] == name)
    data = pd.read_csv(shared_data / "published" / case["csv"])
    record = fit_odds(data[case["features"]], data[case["target"]], **options)
    terms = {(t.outcome, t.feature + (f"={t.level}" if t.level else "")): t for t in record.terms}
    assert record.method.startswith(method)
    assert len(terms) == len(case["coefficients"])
    for row in case["coefficients"]:
        term = terms[row.get("outcome", "1"), row["term"].replace("(Intercept)", "(intercept)")]
        assert term.coef == pytest.approx(row["coef"], abs=5e-7)
        assert term.se == pytest.approx(row["se"], abs=errors)
        assert (term.low, term.high) == pytest.approx((row["ci_low"], row["ci_high"]), abs=limits)


def test_wald_interval_includes_one_where_the_profile_does_not(shared_data):
    data = pd.read_csv(shared_data / "published" / "endometrial.csv")
    y = data.pop("HG")
    wald, profile = (
        odds_table(fit_odds(data, y, interval=interval)).set_index("feature").loc["NV"]
        for interval in ("wald", "auto")
    )
    assert wald.ci_low < 1 < profile.ci_low
    assert profile.p_value < 0.05 < wald.p_value
    assert profile.note == "separates the classes"


def test_telco_monthly_charges_is_marked_and_repeated_dummies_are_inestimable(shared_data):
    data = pd.read_csv(shared_data / "wild" / "Telco-Customer-Churn.csv", na_values=[" "])
    record = fit_odds(data, data.pop("Churn"))
    table = odds_table(record)
    charges = table.set_index("feature").loc["MonthlyCharges"]
    assert charges.vif == pytest.approx(865, abs=2)
    assert "near-collinear" in charges.note
    assert set(table.level[np.isnan(table.coef)]) == {"No internet service", "No phone service"}
    assert "customerID" in " ".join(record.notes)
