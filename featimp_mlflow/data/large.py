"""A shortcut for large, clean CSV files, whose numbers need never be held as text."""

import warnings
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from featimp_mlflow.core.names import plain_name
from featimp_mlflow.data.delimited import read_head
from featimp_mlflow.data.headings import CODE, words
from featimp_mlflow.data.layout import Cells, name_columns
from featimp_mlflow.data.numbers import has_odd_blanks, plain_numbers, shows_mark
from featimp_mlflow.data.options import ReadOptions

LARGE = 1 << 22
_BLOCK = 1 << 18


def read_clean(file: Path, options: ReadOptions, text: Collection[str] = ()) -> Cells | None:
    """Return what `read_delimited` would, with the numbers outside `text` already read; None at any doubt."""
    if options.encoding or options.header_row not in (None, 1) or options.decimal == ",":
        return None
    with file.open("rb") as stream:
        head = read_head(stream.read(LARGE // 2), options)
    if head is None:
        return None
    separator, header, first = head
    numeric = {j for j, cells in enumerate(first) if plain_name(header[j]) not in text and _are_plain(cells)}
    whole = {j for j in numeric if not shows_mark(first[j], ".")}
    # A version 1.10 is not 1.1.
    numeric -= {j for j in numeric - whole if CODE.search(words(header[j]))}
    wordy = {j for j, cells in enumerate(first) if j not in numeric and _is_word(cells[0].as_py())}
    if separator != "," and whole == numeric:
        return None
    try:
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(1) as pool:
            padded = pool.submit(lambda: bool(whole) and _has_padded_cell(file, separator))
            table = pd.read_csv(
                file,
                sep=separator,
                header=0,
                names=range(len(header)),
                # Asking for text is slower than letting pandas find it, which it does for words.
                dtype=dict.fromkeys(set(range(len(header))) - numeric - wordy, "str"),
                keep_default_na=False,
                na_values={j: ["", "NA"] if j in numeric else [""] for j in range(len(header))},
            )
    except ValueError:
        return None
    if (
        any(table[j].dtype not in (np.int64, np.float64) for j in numeric)
        or any(table[j].dtype != "str" for j in wordy)
        or padded.result()
        or any(_may_be_rounded(table[j].to_numpy()) for j in whole)
        or _filled_short_rows(table, file, separator)
    ):
        return None
    columns = [pa.array(table[j], from_pandas=table[j].hasnans) for j in table]
    cells = name_columns(header, pa.table(columns, names=header).columns, file.name)
    # A skipped row may have turned whole numbers into floats.
    if len(next(iter(cells.columns.values()))) < len(table):
        return None
    cells.separator, cells.shows_point = separator, whole != numeric
    cells.ready = {plain_name(header[j]): table[j] for j in numeric if header[j].strip()}
    return cells


def _are_plain(cells: pa.ChunkedArray) -> bool:
    return bool(cells.drop_null()) and not has_odd_blanks(cells) and plain_numbers(cells) is not None


def _is_word(cell: str | None) -> bool:
    return bool(cell and cell[0].isalpha() and cell.strip().lower() not in ("true", "false"))


def _may_be_rounded(whole: np.ndarray) -> bool:
    return bool(np.nanmax(whole) >= 2**53 or np.nanmin(whole) <= -(2**53))


def _has_padded_cell(file: Path, separator: str) -> bool:
    """Return whether any cell begins like 007, whose zeros pandas would drop."""
    for block in _blocks(file):
        zeros = (block[1:-1] == ord("0")) & (block[2:] >= ord("0"))
        # The usual starts of a cell all sort before the comma, so one comparison rules most blocks out.
        if separator <= "," and not (zeros & (block[:-2] <= ord(","))).any():
            continue
        starts = (block == ord(separator)) | (block == ord("\n")) | (block == ord('"'))
        if (zeros & starts[:-2] & (block[2:] <= ord("9"))).any():
            return True
    return False


def _filled_short_rows(table: pd.DataFrame, file: Path, separator: str) -> bool:
    """Return whether blanks in the last column may stand for cells that a row lacked."""
    if not table.iloc[:, -1].hasnans:
        return False
    separators = sum(np.count_nonzero(block[2:] == ord(separator)) for block in _blocks(file))
    return bool(separators != (len(table) + 1) * (table.shape[1] - 1))


def _blocks(file: Path) -> Iterator[np.ndarray]:
    """Yield the file in pieces that stay in the CPU's cache, each after two bytes of the one before."""
    buffer = np.zeros(_BLOCK + 2, np.uint8)
    with file.open("rb", buffering=0) as stream:
        while size := stream.readinto(buffer[2:].data):
            yield buffer[: size + 2]
            buffer[:2] = buffer[size : size + 2]
