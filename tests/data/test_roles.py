from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from featimp_mlflow.core.copies import copy_units
from featimp_mlflow.core.names import match_names
from featimp_mlflow.data.dataset import load_dataset
from featimp_mlflow.data.limits import check_limits
from featimp_mlflow.data.remarks import remarks
from featimp_mlflow.data.roles import chosen_columns, plan_features
from featimp_mlflow.data.spec import DataSpec
from featimp_mlflow.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

N = 200
rng = np.random.default_rng(0)
REAL = {
    "weight": rng.normal(size=N),
    "area": np.sort(rng.choice(5000, N, replace=False)),
    "amount_paid": rng.choice(10**6, N, replace=False),
    "built": np.arange(1820, 1820 + N),
    "day": np.arange(N),
    "rank": rng.permutation(N),
    "date": pd.date_range("2024-01-01", periods=N),
    "store_id": rng.integers(0, 12, N),
    "town": [f"town {i % 40}" for i in range(N)],
    "constant": 1,
}
NOT_FEATURES = {
    "n": np.arange(1, N + 1),
    "Unnamed: 0": rng.permutation(N),
    "CustomerID": rng.choice(10**6, N, replace=False),
    "account number": rng.choice(10**6, N, replace=False),
    "email": [f"{i}@example.org" for i in range(N)],
    "comment": [f"it broke after only {i} days" if i % 4 == 0 else None for i in range(N)],
}
X = pd.DataFrame(REAL | NOT_FEATURES)


def plan(table=X, **keys):
    return plan_features(table, DataSpec(**keys))


@pytest.mark.parametrize("share", [1, 0.8])
def test_ids_counters_and_free_text_are_set_aside_and_real_features_stay(share):
    made = plan(X.sample(frac=share, random_state=0))
    assert made.columns == tuple(REAL)
    assert all(
        repr(name) in note and "data.include" in note
        for name, note in zip(NOT_FEATURES, made.notes, strict=True)
    )


def test_naming_a_column_brings_it_back_but_a_glob_of_features_does_not():
    assert plan(include=["em*"]).columns == (*REAL, "email")
    assert plan(categorical=["n"]).columns == (*REAL, "n")
    assert plan(features=["email", "*t"]).columns == ("weight", "built", "constant", "email")


def test_numbered_categories_become_text_and_blanks_stay_blank():
    table = pd.DataFrame({"size": [1.0, np.nan, 2.5], "x": [1, 2, 3]})
    applied = plan(table[:1], categorical=["size"]).apply(table)
    pd.testing.assert_frame_equal(applied, table.assign(size=["1", None, "2.5"]))
    assert table["size"].dtype == float


def test_a_typo_among_numbers_is_refused_rather_than_made_a_category():
    table = pd.DataFrame({"dose": [*map(str, range(50)), "12..5"]})
    with pytest.raises(InputError, match=r"'dose'.*'12\.\.5'"):
        plan(table)
    assert plan(table, categorical=["dose"]).columns == ("dose",)


DAYS = pd.date_range("2024-01-01", periods=60)


@pytest.mark.parametrize(
    ("cells", "kind", "stray"),
    [
        (["1", "2", "3"] * 20 + ["l"], "numbers", "l"),
        (["1", "2", "NA"] * 20 + ["2x", "l"], "numbers", "2x"),
        (["0", "1"] * 500 + ["O"] * 3, "numbers", "O"),
        (["1.5", "2.5", "3.5", "4.5", "about 5"], "numbers", "about 5"),
        (["1", "2", "3"] * 20 + ["2-3"], "numbers", "2-3"),
        ([*map(str, range(60, 75)), "90+"], "numbers", r"90\+"),
        ([*map(str, range(50_000, 50_040)), "51000X"], "numbers", "51000X"),
        (["1.5", "2.5"] * 20 + ["1,5"], "numbers", "1,5"),
        ([*map(str, range(30))] + ["unlimited"] * 70, "numbers", "unlimited"),
        ([f"{n} kg" for n in range(100)] + ["500 g"], "numbers in kg", "500 g"),
        ([f"{n} kg" for n in range(15)] + ["heavy"], "numbers", "heavy"),
        ([f"${n}" for n in range(30)] + ["€5"], "numbers in .", "€5"),
        ([*map(str, range(30)), "2m"], "plain numbers", "2m"),
        ([*DAYS.strftime("%Y-%m-%d"), "last May"], "dates", "last May"),
        ([*DAYS.strftime("%d/%m/%Y"), "31/02/2024"], "dates", "31/02/2024"),
        ([*DAYS.strftime("%d/%m/%Y"), "01/25/2024"], "dates", "01/25/2024"),
    ],
)
def test_a_stray_cell_is_refused_even_in_the_test_rows(cells, kind, stray):
    for train in (slice(None), slice(4)):
        with pytest.raises(InputError, match=f"holds {kind}, but also '{stray}'"):
            plan_features(pd.DataFrame({"a": cells}), DataSpec(), train)


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1", "2", "3+"],
        ["2", "4", "more"],
        ["6 months", "1 year"],
        ["2010-11", "2011-12", "2012-13"],
        ["10-20-30", "15-15-15"],
    ],
)
def test_levels_that_resemble_numbers_or_dates_are_no_strays(levels):
    assert plan(pd.DataFrame({"a": levels * 20})).columns == ("a",)


def numerals(start, stop):
    return [*map(str, range(start, stop))]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *(("a", numerals(0, 5) * 4 + [level]) for level in ("5+", "5 or more", ">4", "5-9", "3a", "XL")),
        ("a", numerals(4, 7) * 400 + ["rotary"] * 10),
        ("a", [f"{n} years" for n in range(2, 15)] * 4 + ["15+ years"]),
        ("a", (numerals(21_000, 21_050) + [f"2100{n}B" for n in range(4)]) * 3),
        ("a", [f"{year}-{year - 1999:02}" for year in range(2000, 2012)] * 2 + ["2012-13"]),
        ("grade", numerals(1, 9) * 2 + ["K"]),
        ("ZipCode", numerals(10_000, 10_040) * 3 + ["10001-2044"]),
        ("house_number", numerals(1, 40) * 3 + ["12b"]),
        ("chromosome", [*numerals(1, 23), "X", "Y"] * 3),
        ("diag_1", [*numerals(390, 420), "250.1", "V57"] * 3),
        ("app version", ["1.0", "1.1", "2.0"] * 9 + ["2.0.1"]),
    ],
)
def test_codes_and_rare_levels_among_numbers_are_a_category(name, cells):
    assert plan(pd.DataFrame({name: cells})).columns == (name,)


@pytest.mark.parametrize("name", ["Ticket", "phone", "sku", "claim_no", "customer_id"])
def test_an_id_with_a_few_letters_is_set_aside(name):
    table = pd.DataFrame({name: [*numerals(17_000, 17_040), "PC 17599"], "x": 1})
    assert plan(table).columns == ("x",)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("ticket", [f"{n}.50" for n in range(30)]),
        ("ticket_price", numerals(0, 30)),
        ("diagnosis", ["0", "1"] * 9),
        ("grade", numerals(1, 6) * 4),
    ],
)
def test_a_name_excuses_no_typo_in_a_quantity(name, cells):
    with pytest.raises(InputError, match="but also 'O'"):
        plan(pd.DataFrame({name: [*cells, "O"]}))


def test_an_exact_name_wins_over_a_glob():
    names = ["a1", "a[1]", "b", "Prüfung"]
    assert match_names(["a[1]"], names, "key") == ["a[1]"]
    assert match_names(["Pru\u0308fung", "a*"], names, "key") == ["a1", "a[1]", "Prüfung"]
    with pytest.raises(InputError, match=r"data\.exclude.*Did you mean 'Prüfung'"):
        chosen_columns(names, DataSpec(exclude=["Prufung"]))


def test_chosen_columns_uses_no_heuristic():
    assert chosen_columns(["id", "a", "b"], DataSpec(target="y", exclude=["b", "y"])) == ["id", "a"]
    with pytest.raises(InputError, match="no feature"):
        chosen_columns(["a"], DataSpec(exclude=["*"]))


def test_tables_past_a_limit_are_refused(monkeypatch):
    with pytest.raises(InputError, match="20,001 features"):
        check_limits(np.empty((1, 20_001)), 2)
    with pytest.raises(InputError, match="1,001 classes"):
        check_limits(X, 1001)
    with pytest.raises(InputError, match="100,001 levels"):
        plan(pd.DataFrame({"a": np.arange(100_001)}), categorical=["a"])
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=100_000))
    with pytest.raises(InputError, match="200 rows and 49 columns"):
        plan()


@pytest.mark.parametrize(
    ("file", "target", "task", "aside", "blanks", "copies"),
    [
        ("bank.csv", "y", "binary", [], {}, 0),
        ("winequality-red.csv", "quality", "multiclass", [], {}, 240),
        ("Telco-Customer-Churn.csv", "Churn", "binary", ["customerID"], {"TotalCharges": 11}, 0),
        ("titanic-train.csv", "Survived", "binary", ["PassengerId", "Name", "Ticket"], {"Age": 177}, 0),
        (
            "ames-train.csv",
            "SalePrice",
            "regression",
            ["Id"],
            {"LotFrontage": 259, "MasVnrArea": 8, "GarageYrBlt": 81},
            0,
        ),
        ("Auto.csv", "mpg", "regression", ["name"], {"horsepower": 5}, 0),
    ],
)
def test_outside_files_need_only_a_path_and_a_target(shared_data, file, target, task, aside, blanks, copies):
    spec = DataSpec(path=str(shared_data / "wild" / file), target=target)
    data = load_dataset(spec)
    table = plan_features(data.X, spec).apply(data.X)
    units = copy_units(table, data.y)
    assert data.task == task
    assert [name for name in data.X if name not in table] == aside
    assert table.select_dtypes("number").isna().sum()[lambda counts: counts > 0].to_dict() == blanks
    assert (0 if units is None else len(units) - len(set(units))) == copies
    assert remarks(table, data.y, task) == ()
