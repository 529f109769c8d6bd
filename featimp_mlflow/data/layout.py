"""Where the table is in a grid of cells: its header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featimp_mlflow.core.names import plain_name, some_names
from featimp_mlflow.data.options import setting
from featimp_mlflow.data.spellings import NO_VALUE
from featimp_mlflow.errors import InputError

HEAD_ROWS = 200
"""How many rows the separator and the header are judged on."""
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)


@dataclass
class Cells:
    """A file's columns, as text wherever the file itself gives no type."""

    columns: dict[str, pa.ChunkedArray]
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    shows_point: bool = False
    """Whether numbers that are no longer text had a decimal point."""
    ready: dict[str, pd.Series] = field(default_factory=dict)
    """Columns of numbers as pandas holds them, in the same memory, which spares a large table a copy."""
    ways: dict[str, str] = field(default_factory=dict)
    """Once typed, the decimal mark or order of dates of each column that held more than plain numbers."""
    doubts: dict[str, str] = field(default_factory=dict)
    """Once typed, the error of each column that could be read in two ways, for whoever uses it."""


def filled(row: Sequence[Any]) -> list[str]:
    """Return the cells of a row that hold something."""
    return [text for cell in row if (text := str(cell).strip())]


def find_header(rows: Sequence[Sequence[Any]], header_row: int | None, source: str) -> int:
    """Return the header's position among a file's first rows, or -1 when the user says it has none."""
    cells = [filled(row) for row in rows]
    if not any(cells):
        raise InputError(f"{source} is empty. Give a file with a header and rows of data.")
    if header_row is not None:
        if header_row and (header_row > len(rows) or not cells[header_row - 1]):
            raise InputError(
                f"{setting('header_row')} is {header_row}, but that row of {source} is empty. "
                "Set it to the row with the column names, counted from 1."
            )
        return header_row - 1

    sizes = sorted(len(row) for row in cells if row)
    # Not the very fullest row, which may be a broken one.
    width = sizes[len(sizes) * 3 // 4]
    numbers = [sum(bool(_NUMBER.fullmatch(cell)) for cell in row) for row in cells]
    wide = [at for at, row in enumerate(cells) if 2 * len(row) > width]
    wide = [at for at in wide if len(cells[at]) >= width or not cells[at][0].startswith("#")]
    header = wide[0]
    # "Exported by, Ann" can pass for the header of a narrow table. The real one is then fuller, or
    # stands apart from it, and has words above numbers.
    for at in wide[1:10]:
        apart = not cells[at - 1] or cells[at - 1][0].startswith("#")
        if (apart or len(cells[header]) < width) and len(cells[at]) >= width and not numbers[at]:
            below = rows[at + 1] if at + 1 < len(rows) else ()
            if any(_names_a_number(*pair) for pair in zip(rows[at], below, strict=False)):
                header = at
                break
    names = cells[header]
    if numbers[header] == len(names) and names != [str(count) for count in range(len(names))]:
        raise InputError(
            f"row {header + 1} of {source} holds only numbers ({some_names(names, 3)}), where column names "
            f"should be. Set {setting('header_row')} to 0 if there is no header, or to the header's row."
        )
    return header


def _names_a_number(cell: Any, below: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(below).strip())) and _is_word(str(cell).strip())


def _is_word(text: str) -> bool:
    return not re.fullmatch(rf"{NO_VALUE}|None|[-?.]?|#.+", text)


def name_columns(header: Sequence[str] | None, columns: list[pa.ChunkedArray], source: str) -> Cells:
    """Return the columns by name, without empty rows, units, repeats of the header, or a footer."""
    if header is None:
        header = [f"column_{position + 1}" for position in range(len(columns))]
    named = [
        (plain_name(name) or f"Unnamed: {position}", column)
        for position, (name, column) in enumerate(zip(header, columns, strict=True))
        if name.strip() or not _holds(column, "").all()
    ]
    check_distinct([name for name, _ in named], source)
    cells = Cells(dict(named))
    keep = ~_rows_of(cells, dict.fromkeys(cells.columns, ""))
    repeats = _rows_of(cells, {name: name for name in cells.columns if not name.startswith("Unnamed: ")})
    if len(named) > 1 and repeats.any():
        keep &= ~repeats
        cells.notes.append(f"Skipped {repeats.sum():,} rows of {source} that repeat its header.")
    if keep.any() and _gives_units(cells, first := int(keep.argmax())):
        keep[first] = False
        cells.notes.append(f"Skipped the row of units ({some_names(_row(cells, first), 3)}) in {source}.")
    for row in _footer(cells, np.flatnonzero(keep)):
        keep[row] = False
        cells.notes.append(f"Skipped the row {_row(cells, row)[0][:60]!r} below the table in {source}.")
    if not keep.any():
        raise InputError(f"{source} has a header and no rows. Give a file with rows of data.")
    if not keep.all():
        cells.columns = {name: column.filter(keep) for name, column in cells.columns.items()}
    return cells


def check_distinct(names: Sequence[str], source: str) -> None:
    """Refuse repeated column names."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"the header of {source} repeats {some_names(repeated)}. Give each column its own name, "
            f"or set {setting('header_row')} if the names are on another row."
        )


def is_remark(cells: Sequence[str]) -> bool:
    """Return whether a row's filled cells are one remark, such as "Source: our survey"."""
    return len(cells) == 1 and bool(re.search(r"^#|^```|[^\W\d].* .*\w|\d rows", cells[0]))


def _gives_units(cells: Cells, row: int) -> bool:
    """Return whether a row has words such as "kg" above the numbers, and nothing that rows of data have."""
    texts = _row(cells, row)
    if any(_NUMBER.fullmatch(text) for text in texts):
        return False
    units = False
    for column in cells.columns.values():
        if not column[row].is_valid or not (text := str(column[row].as_py()).strip()):
            continue
        below = filled(column.slice(row + 1, 20).drop_null().to_pylist())
        if len(below) >= 5 and all(_NUMBER.fullmatch(cell) for cell in below):
            units |= _is_word(text) or set(texts) == {"-"}
        elif _holds(column, text).sum() != 1:
            return False
    return units


def _footer(cells: Cells, rows: np.ndarray) -> list[int]:
    """Return the last rows, where they are remarks or totals."""
    footer: list[int] = []
    for row in rows[:0:-1][:10]:
        texts = _row(cells, row)
        total = _TOTAL.fullmatch(texts[0]) and all(_NUMBER.search(text) for text in texts[1:])
        if not total and not (len(cells.columns) > 2 and is_remark(texts)):
            break
        # The same words on other rows too are a level of that column.
        if sum(_holds(column, texts[0]).sum() for column in cells.columns.values()) > 1:
            break
        footer.append(row)
    return footer


def _row(cells: Cells, row: int) -> list[str]:
    return filled([column[row].as_py() for column in cells.columns.values() if column[row].is_valid])


def _rows_of(cells: Cells, texts: dict[str, str]) -> np.ndarray:
    """Return which rows hold these texts in these columns."""
    found = np.ones(len(next(iter(cells.columns.values()))), bool)
    # Typed columns first: they rule rows out at no cost.
    for name in sorted(texts, key=lambda name: not pa.types.is_primitive(cells.columns[name].type)):
        if not found.any():
            break
        column = cells.columns[name]
        found[found] = _holds(column if found.all() else column.filter(found), texts[name])
    return found


def _holds(column: pa.ChunkedArray, text: str) -> np.ndarray:
    if column.type not in (pa.string(), pa.large_string()):
        return column.is_null().to_numpy() & (text == "")
    return pc.equal(pc.utf8_trim_whitespace(column), text).fill_null(text == "").to_numpy()
