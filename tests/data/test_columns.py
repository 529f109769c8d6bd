from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from featimp_mlflow.data.files import read_table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(write):
    def column(cells):
        return read_table(write(pd.DataFrame({"a": cells, "b": "x"}).to_csv(index=False))).a.rename(None)

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200.50", "-$3.00", "($4.25)"], [1200.5, -3, -4.25]),
        (["1.200,50 €", "3 €", "4,25- €"], [1200.5, 3, -4.25]),
        (["12%", "7.5 %", "−1%"], [12, 7.5, -1]),
        (["1 200", "1\u00a0000\u00a0000", "+5"], [1200, 1_000_000, 5]),
        (["CHF 1'200.50", "CHF 3"], [1200.5, 3]),
        (["12,34,567", "1,000"], [1_234_567, 1000]),
        (["1", "NA", "null", "#DIV/0!", "-", "None"], [1, *[np.nan] * 5]),
        (["1.5", "inf"], [1.5, np.nan]),
        (["", "NA", "?"], [np.nan] * 3),
        ([*map(str, range(30)), "refused"], [*range(30), np.nan]),
        (["1", "2", "Don't know", "not applicable", "Not rated"], [1, 2, *[np.nan] * 3]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["1 year", *(f"{n} years" for n in range(2, 20))], [*range(1, 20)]),
        ([f"{n}.5kg" for n in range(20)], np.arange(20) + 0.5),
        ([f"{n} kg" for n in range(70, 78)], [*range(70, 78)]),
        (["TRUE", "false"], [True, False]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
    ],
)
def test_numbers_are_read_as_written(read, cells, values):
    assert_series_equal(read(cells), pd.Series(values), check_exact=True)


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12", "7"],
        [*map(str, range(10_000, 10_400)), "02134"],
        ["0x1F", "0x20"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["9007199254740993", "9007199254740992", None],
        ["NA", "None", "Gd"],
        ["None", "NA"],
        ["1", "2", "3+"],
        ["0", "1", "many"],
        [*map(str, range(30)), "unlimited"],
        ["1", "\u0663"],
        ["$5", "€5"],
        ["36 months", "60 months"],
        ["1.2.10", "1.3.11"],
        ["2010-11", "2019-20"],
        ["AA", "Aa", "aa"],
        ["may", "oct"],
    ],
)
def test_codes_and_levels_stay_text(read, cells):
    assert_series_equal(read(cells), pd.Series(cells, dtype="str"))


@pytest.mark.parametrize("repeats", [1, 3000])
def test_version_1_10_is_not_version_1_1(write, monkeypatch, repeats):
    monkeypatch.setattr("featimp_mlflow.data.files.LARGE", 10_000)
    table = read_table(write("app_version,price\n" + "1.1,1.1\n1.10,1.10\n" * repeats))
    assert table[:2].to_dict("list") == {"app_version": ["1.1", "1.10"], "price": [1.1, 1.1]}


def test_spellings_of_a_level_become_the_most_frequent_one(read):
    cells = ["Yes", "yes", "yes ", "NO", "Zoe\u0308 B", "Zoë B", "zoë\u00a0b"]
    assert read(cells).tolist() == ["yes"] * 3 + ["NO"] + ["Zoë B"] * 3


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d.%m.%y",
        "%d-%b-%y",
        "%d%b%Y",
        "%d %B %Y",
        "%b %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
    ],
)
def test_dates_are_read_in_their_usual_spellings(read, layout):
    moments = pd.Series(pd.to_datetime(["2024-01-31 14:30", "2023-02-03 00:05", None]))
    expected = moments if "%M" in layout else moments.dt.normalize()
    assert_series_equal(read(moments.dt.strftime(layout)), expected)


def test_times_with_zones_become_utc(read):
    assert read(["2024-06-01 12:00+02:00", "2024-06-01 05:00-05:00"]).dt.hour.tolist() == [10, 10]


def test_another_column_settles_the_order_of_dates(write):
    table = read_table(write("start,end\n01/02/2024,25/02/2024\n"))
    assert table.start[0] == pd.Timestamp(2024, 2, 1)


def test_parquet_types_become_those_that_models_take(write):
    stored = {
        "price": [Decimal("1.10"), None],
        "count": pd.array([1, None], dtype="Int64"),
        "flag": pd.array([True, None], dtype="boolean"),
        "seen": pd.to_datetime(["2024-06-01 12:00+02:00", None]),
        "wait": pd.to_timedelta([90, None], unit="s"),
        "size": pd.Categorical(["1", "2"]),
        "tags": [["a"], None],
    }
    expected = {
        "price": [1.1, np.nan],
        "count": [1, np.nan],
        "flag": ["True", None],
        "seen": pd.to_datetime(["2024-06-01 10:00", None]),
        "wait": [90, np.nan],
        "size": ["1", "2"],
        "tags": ["['a']", None],
    }
    table = read_table(write(pd.DataFrame(stored).to_parquet(), "t.parquet"))
    assert_frame_equal(table, pd.DataFrame(expected))
