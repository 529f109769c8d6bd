"""A shortcut for large, clean CSV files, whose numbers need never be held as text."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from featimp_mlflow.data.delimited import read_head
from featimp_mlflow.data.layout import Cells, name_columns
from featimp_mlflow.data.numbers import plain_numbers, shows_mark
from featimp_mlflow.data.options import ReadOptions

LARGE = 1 << 22
_BLOCK = 1 << 18


def read_clean(file: Path, options: ReadOptions) -> Cells | None:
    """Return what `read_delimited` would, with the numbers already read; None at any doubt."""
    if options.encoding or options.header_row not in (None, 1) or options.decimal == ",":
        return None
    with file.open("rb") as stream:
        head = read_head(stream.read(LARGE // 2), options)
    if head is None:
        return None
    separator, header, columns = head
    numeric = {
        j for j, column in enumerate(columns) if plain_numbers(column) is not None and column.drop_null()
    }
    wordy = {j for j, column in enumerate(columns) if j not in numeric and _is_word(column[0].as_py())}
    point = any(shows_mark(columns[j], ".") for j in numeric)
    if separator != "," and not point:
        return None
    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings(action="ignore"):
        scan = pool.submit(_scan, file, separator)
        try:
            table = pd.read_csv(
                file,
                sep=separator,
                header=0,
                names=range(len(header)),
                # Asking for text is slower than letting pandas find it, which it does for words.
                dtype={j: "str" for j in range(len(header)) if j not in numeric | wordy},
                keep_default_na=False,
                na_values=[""],
                compression=None,
            )
        except ValueError:
            return None
        separators, padded = scan.result()

    whole = [j for j in numeric if not shows_mark(columns[j], ".")]
    if any(table[j].dtype not in (np.int64, np.float64) for j in numeric):
        return None
    if any(table[j].dtype != "str" for j in wordy):
        return None
    # pandas drops the zeros of 007, and rounds long keys.
    if (whole and padded) or any(_too_long(table[j].to_numpy()) for j in whole):
        return None
    # It also fills a short row with blanks.
    if separators != (len(table) + 1) * (len(header) - 1) and table.iloc[:, -1].hasnans:
        return None
    cells = name_columns(header, pa.table({str(j): table[j] for j in table}).columns, file.name)
    cells.separator, cells.shows_point = separator, point
    # A skipped row may have turned whole numbers into floats.
    return cells if len(next(iter(cells.columns.values()))) == len(table) else None


def _scan(file: Path, separator: str) -> tuple[int, bool]:
    """Return how many separators the file has, and whether any cell begins with 0 and a digit."""
    separators, padded = 0, False
    buffer = np.zeros(_BLOCK + 2, np.uint8)
    with file.open("rb", buffering=0) as stream:
        while size := stream.readinto(buffer[2:].data):
            block = buffer[: size + 2]
            starts = block == ord(separator)
            separators += int(np.count_nonzero(starts[2:]))
            starts |= (block == ord("\n")) | (block == ord('"'))
            padded = padded or bool(
                (starts[:-2] & (block[1:-1] == ord("0")) & (block[2:] - ord("0") < 10)).any()
            )
            buffer[:2] = block[-2:]
    return separators, padded


def _is_word(cell: str | None) -> bool:
    return bool(cell and cell[0].isalpha() and cell.strip().lower() not in ("true", "false"))


def _too_long(values: np.ndarray) -> bool:
    return bool(max(np.nanmax(values), -np.nanmin(values)) >= 2**53)
