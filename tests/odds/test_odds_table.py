import numpy as np
import pandas as pd
import pytest

from featimp_mlflow.core.records import OddsRecord, OddsTerm
from featimp_mlflow.odds.table import odds_table

pytestmark = pytest.mark.filterwarnings("error")


def table(*terms):
    built = tuple(
        OddsTerm(name, None, None, "yes", coef, 0.1, coef and coef - 0.2, coef and coef + 0.2, 0.5, sd, 1.0)
        for name, coef, sd in terms
    )
    return odds_table(OddsRecord(built, "a method", "no", 100))


def test_rows_rank_by_size_per_sd_with_ties_in_column_order_and_the_intercept_last():
    result = table(
        ("(intercept)", 9.0, None), ("gone", None, 0.0), ("a", 2.0, 0.1), ("b", -0.3, 1.0), ("c", 0.1, 3.0)
    )
    assert " ".join(result) == (
        "feature level reference outcome coef se odds_ratio ci_low ci_high odds_ratio_per_sd "
        "p_value vif rank method note"
    )
    assert list(result.feature) == ["b", "c", "a", "gone", "(intercept)"]
    pd.testing.assert_extension_array_equal(result["rank"].array, pd.array([1, 2, 3, None, None], "Int64"))
    first = result.loc[0, ["odds_ratio", "ci_low", "ci_high", "odds_ratio_per_sd"]]
    assert list(first) == pytest.approx(np.exp([-0.3, -0.5, -0.1, -0.3]))


def test_a_ratio_per_tiny_unit_is_capped_and_points_to_the_ratio_per_sd():
    row = table(("tiny", 1000.0, 0.001)).iloc[0]
    assert (row.coef, row.odds_ratio_per_sd) == pytest.approx((1000, np.e))
    assert [row.odds_ratio, row.ci_low, row.ci_high] == pytest.approx([1e12] * 3)
    assert row.note == "capped at a trillion to one: read it per SD"


def test_an_effect_past_the_cap_per_sd_keeps_its_rank_and_says_so():
    result = table(("large", -40.0, 1.0), ("larger", 900.0, 1.0))
    assert list(result.feature) == ["larger", "large"]
    assert list(np.log10(result.odds_ratio_per_sd)) == pytest.approx([12, -12])
    assert set(result.note) == {"capped at a trillion to one"}


def test_a_failed_fit_gives_an_empty_table():
    assert table().shape == (0, 15)
