import pandas as pd
import pytest

from featimp_mlflow.data.files import read_table
from featimp_mlflow.data.rereading import Rereading

pytestmark = pytest.mark.filterwarnings("error")


def reader(levels):
    return Rereading({})(pd.DataFrame({"a": levels}), {"a": levels})["a"]


@pytest.mark.parametrize("read", [pd.read_csv, read_table])
@pytest.mark.parametrize(
    "levels",
    [["0", "1", "2+"], ["5%", "10%", "free"], [f"{n} months" for n in (6, 12, 24, 36, 48, 60)]],
)
def test_rows_that_lack_the_last_level_keep_their_levels(write, read, levels):
    new = read(write("a,b\n" + "".join(f"{level},x\n" for level in levels[:-1])))
    assert reader(levels).read(new.a).tolist() == levels[:-1]
    assert not reader(levels).keeps_type


def test_words_are_text_to_every_reader():
    assert reader(["north", "south"]).keeps_type


def test_a_number_that_two_units_share_is_refused():
    with pytest.raises(ValueError, match="'6 months' or '6 years'"):
        reader(["6 months", "6 years"]).read(pd.Series([6], name="a"))
