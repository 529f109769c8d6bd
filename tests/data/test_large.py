import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from featimp_mlflow.data import files
from featimp_mlflow.data.large import read_clean
from featimp_mlflow.data.options import ReadOptions
from featimp_mlflow.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "town": rng.choice(["Köln", "NA", "a b"], 500),
        "n": rng.integers(0, 10_000, 500),
        "day": pd.date_range("2024", periods=500, unit="us"),
        "x": rng.normal(size=500) * 10.0 ** rng.integers(-30, 30, 500),
    }
)
TABLE.loc[3, "x"] = np.nan


@pytest.mark.parametrize("options", [{}, {"sep": "\t"}, {"encoding": "utf-8-sig", "lineterminator": "\r\n"}])
def test_a_clean_file_takes_the_shortcut_and_is_read_exactly(tmp_path, monkeypatch, options):
    TABLE.to_csv(path := tmp_path / "t.csv", index=False, **options)
    assert read_clean(path, ReadOptions()) is not None
    monkeypatch.setattr(files, "LARGE", 0)
    assert_frame_equal(files.read_table(path), TABLE, check_exact=True)


@pytest.mark.parametrize(
    "late",
    [
        "köln ,007,2024-01-01,1",
        'Köln,"007",2024-01-01,1',
        "Köln,9007199254740993,2024-01-01,1\nKöln,,2024-01-01,1",
        "Köln,?,2024-01-01,inf",
        'Köln,1,2024-01-01,"1,234.5"',
        'Köln,1,2024-01-01,1\n"a,\nb",2,,',
        "Köln,1",
        "Köln,1,2024-01-01,1,2",
        '"Köln,1,2024-01-01,1\nKöln,1,2024-01-01,1',
        ",,,\n \nKöln,1,2024-01-01,1",
        "town,n,day,x\nKöln,1,2024-01-01,1",
        "Total,123,,4.5",
        "Source: our survey",
    ],
)
def test_a_late_flaw_is_read_as_in_a_small_file(write, monkeypatch, late):
    path = write(TABLE.to_csv(index=False) + late + "\n")

    def outcome():
        try:
            table = files.read_table(path)
        except InputError as error:
            return str(error)
        return table.to_csv(), table.dtypes.tolist()

    small = outcome()
    monkeypatch.setattr(files, "LARGE", 0)
    assert outcome() == small


def test_the_shortcuts_table_can_be_changed(write, monkeypatch):
    monkeypatch.setattr(files, "LARGE", 10_000)
    table = files.read_table(write("x,n,odd,day\n" + "0.5,1,?,2024-01-01\n1.5,2,3,2024-01-02\n" * 500))
    table.iloc[0] = table.iloc[1]
    assert table.iloc[0].tolist() == [1.5, 2, 3, pd.Timestamp(2024, 1, 2)]


def test_a_large_file_may_show_its_encoding_late(write):
    rows = "1.5," + "plain" * 200 + "\n"
    assert files.read_table(write(f"x,town\n{rows * 5000}2,Köln\n".encode("cp1252"))).town.iloc[-1] == "Köln"


def test_codes_far_below_words_keep_their_zeros(write):
    rest = ",0." + "5" * 100 + "\n"
    table = files.read_table(write("code,x\n" + f"A1{rest}" * 300 + f"007{rest}" * 150_000))
    assert set(table.code) == {"A1", "007"}
