import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from featimp_mlflow.data.files import find_file, read_table, read_tables
from featimp_mlflow.data.options import ReadOptions
from featimp_mlflow.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = pd.DataFrame(
    {
        "Größe": [1.5, 1234.25, np.nan, -3.0, 0.125, 7.5],
        "visits": [1, 20, 3000, 4, 5, 6],
        "city": ["Zürich", "São Paulo", "Köln, Nord", "Zürich", None, "NA"],
        "churn": ["yes", "no", "no", "yes", "no", "yes"],
    }
)
CSV = CLEAN.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",")

SAME_TABLE = {
    "clean": CSV,
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234,25", "1.234,25").replace("3000", "3.000"),
    "thousands commas": CSV.replace("1234.25", '"1,234.25"').replace("3000", '"3,000"'),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "pipes": CLEAN.to_csv(index=False, sep="|"),
    "windows-1252": GERMAN.encode("cp1252"),
    "utf-16": CSV.encode("utf-16"),
    "bom": CSV.encode("utf-8-sig"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "title": "Customers, by city\n\n" + CSV,
    "title of two lines": '"Customers\nby city",,,\n' + CSV,
    "padded title": "Customers;;;\nExported:;2024-01-05;;\n;;;\n" + GERMAN,
    "details": "Exported by,Ann,today\n" + CSV,
    "details as wide as the table": "By,Ann,on,Monday\n\n" + CSV,
    "comments": "# a, b, c, d\n# e\n" + CSV,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": f"\n{HEADER}\n\n,,,\n{BODY}  \n,,\n",
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "empty last column": CSV.replace("\n", ",\n"),
    "spaces": CSV.replace(",", ", ").replace(",  ", ", "),
    "question marks": CLEAN.to_csv(index=False, na_rep="?"),
    "lone spaces": CLEAN.to_csv(index=False, na_rep=" "),
    "units": f"{HEADER}\nkg,per day,,\n{BODY}",
    "totals": CSV + "Total,3036,,\n",
    "footer": CSV + "\nSource: our own survey\n",
    "repeated header": CSV.replace("-3.0", HEADER + "\n-3.0"),
    "nul padding": CSV.replace("Paulo", "Paulo\0\0"),
    "letter case": CSV.replace("no\n", "No \n", 1),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_exports_give_the_clean_table(write, content):
    assert_frame_equal(read_table(write(content)), CLEAN)


def zipped(data, names=("table.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("t.CSV.GZ", gzip.compress),
        ("t.csv.bz2", bz2.compress),
        ("t.csv.xz", lzma.compress),
        ("t.zip", zipped),
        ("t.csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("t.PARQUET", lambda _: CLEAN.set_axis([5, 3, 9, 1, 0, 2]).astype({"city": "category"}).to_parquet()),
        ("t.parquet.gz", lambda _: gzip.compress(CLEAN.to_parquet())),
    ],
)
def test_compressed_and_parquet_files_give_the_clean_table(write, name, pack):
    assert_frame_equal(read_table(write(pack(CSV.encode()), name)), CLEAN)


def test_workbook_is_read_below_its_title_and_past_its_cover(tmp_path):
    table = CLEAN.assign(day=pd.date_range("2024-01-30", periods=6, unit="us"), on=[True, False] * 3)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["made up"]}).to_excel(book, sheet_name="Cover", index=False)
        table.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Customers"
    assert_frame_equal(read_table((tmp_path / "t.xlsx").rename(tmp_path / "t.XLSX")), table)


@pytest.mark.parametrize("extension", ["xls", "xlsb", "ods"])
def test_other_workbook_formats_are_read(extension):
    # Written by xlwt, SheetJS and odfpy, each with a title above the header.
    expected = {
        "Größe": [1.5, np.nan, -3.25],
        "visits": [1, 20, 3000],
        "city": ["Zürich", "NA", None],
        "day": pd.to_datetime(["2024-01-30 00:00", "2024-02-29 14:30", None]),
        "on": [True, False, True],
    }
    path = Path(__file__).parent / "workbooks" / f"customers.{extension}"
    assert_frame_equal(read_table(path), pd.DataFrame(expected))


def test_two_sheets_with_tables_need_the_sheet_key(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        CLEAN[:4].to_excel(book, sheet_name="2023", index=False)
        CLEAN.to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(InputError, match=r"'2023', '2024'.*data\.sheet"):
        read_table(path)
    assert_frame_equal(read_table(path, sheet="2024"), CLEAN)
    assert len(read_table(path, sheet=1)) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b", "no rows"),
        ("a,b,a\n1,2,3\n", "repeats 'a'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 .* count of 2"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "line 3 .* count of 4"),
        ("a,b,c\n1,2,3\nsome words\n6,7,8\n", "line 3 "),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3 .* never closes"),
        ("1.5,2\n3.5,4\n", "data.header_row"),
        ("a;b\n1.234;x\n2.500;y\n", r"'1.234' in column 'a'.*data\.decimal"),
        ("a\tb\n1,234\tx\n2,500\ty\n", r"data\.decimal"),
        ("a,b\n01/02/2024,x\n03/04/2024,y\n", r"'01/02/2024' in column 'a'.*data\.date_order"),
        (np.random.default_rng(0).bytes(5000), "is not text"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x02", "is not text"),
        (b"PK\x03\x04 cut off", "workbook"),
        (b"PAR1 cut off PAR1", "Parquet"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_broken_or_ambiguous_files_are_refused_with_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write(content))


def test_paths_that_are_no_table_are_refused(write, tmp_path):
    write(CSV, "churn.csv")
    for path, message in [
        (tmp_path, "is a folder"),
        (tmp_path / "chrun.csv", "Did you mean 'churn.csv'"),
        (write(gzip.compress(CSV.encode())[:40], "cut.csv.gz"), "cannot be read"),
        (write(zipped(CSV, ["a.csv", "b.csv"]), "two.zip"), "holds 2 files"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(path)


def test_file_that_unpacks_past_memory_is_refused(write, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=100_000))
    with pytest.raises(InputError, match="unpacked, needs"):
        read_table(write(gzip.compress(b"a,b\n" + b"1,2\n" * 50_000), "t.csv.gz"))


def test_home_folder_is_expanded(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(CSV, "données (1).csv")
    assert_frame_equal(read_table("~/données (1).csv"), CLEAN)


@pytest.mark.parametrize(
    ("content", "options", "first"),
    [
        ("a;b\n1.234;x\n2.500;y\n", {"decimal": "comma"}, 1234),
        ("a;b\n1.234;x\n2.500;y\n", {"decimal": "."}, 1.234),
        ("a,b\n01/02/2024,x\n", {"date_order": "dmy"}, pd.Timestamp(2024, 2, 1)),
        ("a,b\n01/02/2024,x\n", {"date_order": "mdy"}, pd.Timestamp(2024, 1, 2)),
        ("1.5,2\n3.5,4\n", {"header_row": 0}, 1.5),
        ("p,q\na,b\n7,8\n", {"header_row": 2}, 7),
        ("a  b\n1   2\n", {"separator": "space"}, 1),
        ("город,b\nМосква,1\n".encode("cp1251"), {"encoding": "windows-1251"}, "Москва"),  # noqa: RUF001
    ],
)
def test_keys_settle_an_ambiguous_file(write, content, options, first):
    assert read_table(write(content), **options).iloc[0, 0] == first


@pytest.mark.parametrize(
    "options",
    [{"separator": "::"}, {"decimal": "x"}, {"date_order": "day"}, {"header_row": 99}, {"encoding": "nope"}],
)
def test_bad_keys_are_named(write, options):
    with pytest.raises(InputError, match=f"data.{next(iter(options))}"):
        read_table(write(CSV), **options)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(",;"))
def test_floats_are_read_exactly(tmp_path_factory, values, separator):
    path = tmp_path_factory.mktemp("floats") / "t.csv"
    table = pd.DataFrame({"a": [0.25, *values], "b": "x"})
    table.to_csv(path, index=False, sep=separator, decimal="." if separator == "," else ",")
    assert read_table(path).a.tolist() == table.a.tolist()


@given(st.text("äöüßéèàçñ€’œ", min_size=1, max_size=4), st.sampled_from(["utf-8", "cp1252"]), st.booleans())
def test_a_few_accents_survive_anywhere_in_a_file(tmp_path_factory, accents, encoding, long):
    # A few runs of Windows-1252 bytes are valid UTF-8 too, and no reader can tell which was meant.
    assume(encoding == "utf-8" or "\ufffd" in accents.encode(encoding).decode(errors="replace"))
    path = tmp_path_factory.mktemp("accents") / "t.csv"
    rows = "1.5,plain\n" * (3000 if long else 1)
    path.write_bytes(f"a,b\n{rows}2.5,Caf{accents}e\n{rows * 2}".encode(encoding))
    assert set(read_table(path).b) == {"plain", f"Caf{accents}e"}


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("Москва", "cp1251"),
        ("Αθήνα", "cp1253"),
        ("北京", "gbk"),
        ("サイタマ", "shift_jis"),
        ("서울", "cp949"),
        ("Wrocław", "cp1250"),
    ],
)
def test_another_code_page_is_pointed_out_and_can_be_named(write, word, encoding):
    path = write(f"town,b\n{word},1\n".encode(encoding))
    assert "data.encoding" in " ".join(
        read_tables([find_file(path, "data.path")], ReadOptions(), frozenset())[2]
    )
    assert read_table(path, encoding=encoding).town[0] == word


def test_western_words_and_symbols_need_no_encoding(write):
    words = ["Größe", "créée", "Þórður", "jäääär", "m³/h", "€€€€", "„gut“", "SÃO", "¿Qué?", "±5°C"]
    assert read_table(write("\n".join(["a", *words]).encode("cp1252"))).a.tolist() == words


def test_a_period_in_parquet_is_the_date_of_its_start(tmp_path):
    pd.DataFrame({"m": pd.PeriodIndex(["2020-03", None], freq="M")}).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["m"].tolist() == [pd.Timestamp(2020, 3, 1), pd.NaT]
