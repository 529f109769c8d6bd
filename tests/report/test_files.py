import csv
from dataclasses import replace

import pandas as pd
import pytest
from report.made_results import HOSTILE, IMPORTANCE, comparison, elimination, hostile_study, study, term

from featimp_mlflow.report.files import write_files


@pytest.mark.parametrize(
    ("result", "names"),
    [
        (study(), "importance.csv importance.png odds_ratios.csv odds_ratios.png report.html"),
        (study(terms=[]), "importance.csv importance.png report.html"),
        (elimination(), "path.csv path.png report.html selected.csv"),
        (comparison(), "comparison.csv comparison.png report.html"),
    ],
)
def test_each_result_writes_its_files(result, names, tmp_path):
    write_files(result, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == names.split()


def test_numbers_come_back_exactly_and_the_bytes_repeat(tmp_path):
    result = study(deltas=[1 / 3, 1e-17, -0.1 - 0.2])
    for name in "ab":
        write_files(result, tmp_path / name)
    assert (tmp_path / "a/importance.csv").read_bytes() == (tmp_path / "b/importance.csv").read_bytes()
    table = pd.read_csv(tmp_path / "a/importance.csv", dtype=str)[:3]
    assert [float(text) for text in table["delta"]] == [1 / 3, 1e-17, -0.1 - 0.2]
    assert table["rank"].tolist() == ["1", "2", "3"]


def test_no_cell_is_a_formula_and_other_names_are_untouched(tmp_path):
    write_files(hostile_study(), tmp_path)
    path = tmp_path / "importance.csv"
    table = pd.read_csv(path, keep_default_na=False)
    assert list(table.columns) == IMPORTANCE
    guarded = {"=1+1", "@SUM(1,2)", "-2+3"}
    assert table["feature"].tolist()[: len(HOSTILE)] == ["'" * (name in guarded) + name for name in HOSTILE]
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_class_named_minus_one_stays_a_number(tmp_path):
    write_files(study(terms=[term(" =cmd", -0.5, outcome="-1")]), tmp_path)
    with (tmp_path / "odds_ratios.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["feature"], row["outcome"], row["coef"], row["level"]) == ("' =cmd", "-1", "-0.5", "")


def test_an_unfinished_study_says_so_in_each_csv(tmp_path):
    write_files(replace(study(), missing=("without x", "without y")), tmp_path)
    table = pd.read_csv(tmp_path / "importance.csv")
    assert table["feature"][table["verdict"] == "missing"].tolist() == ["without x", "without y"]
    assert "unfinished" in pd.read_csv(tmp_path / "odds_ratios.csv")["note"].iloc[-1]


def test_an_unfinished_elimination_says_so_in_each_csv(tmp_path):
    write_files(replace(elimination(), selected=(), test=None, missing=("round 8",)), tmp_path)
    for name in ("path.csv", "selected.csv"):
        assert "“round 8”" in pd.read_csv(tmp_path / name)["note"].iloc[-1]
