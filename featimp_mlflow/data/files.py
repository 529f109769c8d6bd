"""A user's file as a typed DataFrame."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from featimp_mlflow.core.names import plain_name, some_names
from featimp_mlflow.data.columns import type_columns
from featimp_mlflow.data.delimited import read_delimited
from featimp_mlflow.data.large import LARGE, read_clean
from featimp_mlflow.data.layout import Cells, check_distinct
from featimp_mlflow.data.limits import check_memory
from featimp_mlflow.data.options import ReadOptions
from featimp_mlflow.errors import InputError, did_you_mean, one_line

_SMALLER = "Give a file with fewer rows or columns."
_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(str(path), compression="zstd"),
    ".zip": lambda path: _only_member(path),
}


class Reading(NamedTuple):
    """The rows of one or more files."""

    table: pd.DataFrame
    n_first: int
    """How many of the rows the first file has."""
    notes: tuple[str, ...]
    ways: dict[str, str]
    doubts: dict[str, str]
    """Both as in `Cells`."""

    def check(self, used: Iterable[str | None]) -> None:
        """Refuse the first of these columns that could be read in two ways."""
        for name in used:
            if name in self.doubts:
                raise InputError(self.doubts[name])


def read_table(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header_row: int | None = None,
    date_order: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file as the command line does.

    The keyword arguments are needed only where the file is ambiguous, and the error then says which.

    Parameters
    ----------
    path : str or path
        The file, which may be compressed (.gz, .bz2, .xz, .zst, .zip).
    separator : str, optional
        The character between cells.
    decimal : {".", ","}, optional
        The decimal mark, for columns of numbers such as 1.234.
    encoding : str, optional
        For text that is not UTF-8, UTF-16 or Windows-1252.
    sheet : str or int, optional
        A sheet's name, or its number counted from 1.
    header_row : int, optional
        The row of the column names, counted from 1; 0 if there is none.
    date_order : {"dmy", "mdy", "ymd"}, optional
        For dates such as 01/02/2024.

    Returns
    -------
    DataFrame
        Numbers, booleans, ``datetime64`` dates and ``str`` text.

    Raises
    ------
    InputError
        If the file is missing, broken or ambiguous.
    """
    options = ReadOptions(separator, decimal, encoding, sheet, header_row, date_order)
    reading = read_tables([find_file(path, "data.path")], options)
    reading.check(reading.table.columns)
    return reading.table


def find_file(path: str | os.PathLike[str], key: str) -> Path:
    """Return the file that the setting `key` names."""
    file = Path(os.path.expanduser(path))
    if os.path.isdir(file):
        raise InputError(f"{str(path)!r} is a folder. Set {key} to a CSV, TSV, Excel or Parquet file.")
    if not os.path.exists(file):
        near = (
            os.listdir(file.parent) if os.path.isdir(file.parent) and os.access(file.parent, os.R_OK) else []
        )
        raise InputError(
            f"there is no file {str(path)!r}.{did_you_mean(file.name, sorted(near))} "
            f"Set {key} to a CSV, TSV, Excel or Parquet file on this machine."
        )
    return file.absolute()


def read_tables(
    files: Sequence[Path], options: ReadOptions, verbatim: Collection[str] = (), text: Collection[str] = ()
) -> Reading:
    """Return the files' rows in one table.

    The files are typed together, so that a column means the same in each. Text in the `verbatim`
    columns is left as `pandas.read_csv` gives it. Those in `text` stay text even where they hold numbers.
    """
    cells = _read_cells(files[0], options, text)
    n_first = len(next(iter(cells.columns.values())))
    for file in files[1:]:
        more = _read_cells(file, options, text)
        if missing := [name for name in cells.columns if name not in more.columns]:
            raise InputError(
                f"{file.name} lacks {some_names(missing)}. "
                f"Set split.test_path to a file with all the columns of {files[0].name}, the target too."
            )
        cells.columns = {name: _append(column, more.columns[name]) for name, column in cells.columns.items()}
        cells.notes += more.notes
        cells.ready = {}
    table = type_columns(cells, options, verbatim, text)
    return Reading(table, n_first, tuple(cells.notes), cells.ways, cells.doubts)


def _read_cells(file: Path, options: ReadOptions, text: Collection[str]) -> Cells:
    size = file.stat().st_size
    check_memory(size, file.name, _SMALLER)
    plain = file.suffix.lower() in (".csv", ".tsv", ".txt") and os.access(file, os.R_OK)
    if plain and size > LARGE and (cells := read_clean(file, options, text)):
        return cells
    data = _read_bytes(file)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or file.suffix.lower() == ".parquet"):
        return _read_parquet(data, file.name)
    if data.startswith((_ZIP, _OLD_EXCEL)):
        from featimp_mlflow.data.workbook import read_workbook

        return read_workbook(data, options, file.name)
    return read_delimited(data, options, file.name)


def _read_bytes(file: Path) -> bytes:
    try:
        if (opener := _OPENERS.get(file.suffix.lower())) is None:
            return file.read_bytes()
        unpacked = io.BytesIO()
        with opener(file) as stream:
            while block := stream.read(1 << 24):
                unpacked.write(block)
                check_memory(unpacked.tell(), f"{file.name}, unpacked,", _SMALLER)
        return unpacked.getvalue()
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file.name} cannot be read ({one_line(error)}). "
            "Check that it is whole, that you may read it, and that its extension is right."
        ) from error


def _only_member(file: Path) -> Any:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise InputError(
                f"{file.name} holds {len(names)} files ({some_names(names)}). Unpack it and give one of them."
            )
        return archive.open(names[0])


def _read_parquet(data: bytes, source: str) -> Cells:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        size = 8 * file.metadata.num_rows * file.metadata.num_columns
        check_memory(size, source, _SMALLER)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} cannot be read as Parquet ({one_line(error)}). Save it again.") from error
    names = [plain_name(name) for name in table.column_names]
    check_distinct(names, source)
    # pandas stores the row labels of a filtered frame under such a name.
    pairs = zip(names, table.columns, strict=True)
    columns = {name: column for name, column in pairs if not name.startswith("__index_level_")}
    if not columns or not len(table):
        raise InputError(f"{source} is empty. Give a file with rows of data.")
    return Cells(columns)


def _append(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        both = pa.concat_tables([pa.table({"": first}), pa.table({"": second})], promote_options="permissive")
        return both.column(0)
    except pa.ArrowException:
        return pa.chunked_array(first.cast(pa.string()).chunks + second.cast(pa.string()).chunks, pa.string())
