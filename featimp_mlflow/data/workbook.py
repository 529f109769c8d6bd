"""A spreadsheet as columns of cells."""

import io
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from featimp_mlflow.core.labels import label_text
from featimp_mlflow.core.names import some_names
from featimp_mlflow.data.layout import HEAD_ROWS, Cells, find_header, name_columns
from featimp_mlflow.data.options import ReadOptions, setting
from featimp_mlflow.errors import InputError, did_you_mean, one_line


def read_workbook(data: bytes, options: ReadOptions, source: str) -> Cells:
    """Return the cells of a workbook's table."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _choose_sheet(book, options.sheet, source)
        rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(
            f"{source} cannot be read as a workbook ({one_line(error)}). Save it again, without a password."
        ) from error
    at = find_header(rows[: HEAD_ROWS + (options.header_row or 0)], options.header_row, source)
    columns = [_column([row[position] for row in rows[at + 1 :]]) for position in range(len(rows[0]))]
    cells = name_columns([label_text(name) for name in rows[at]] if at >= 0 else None, columns, source)
    if len(book.sheet_names) > 1 and options.sheet is None:
        cells.notes.append(f"Read the sheet {sheet!r} of {source}; data.sheet chooses another.")
    return cells


def _choose_sheet(book: CalamineWorkbook, wanted: str | int | None, source: str) -> str:
    names = book.sheet_names
    if wanted is not None:
        by_number = {str(number): name for number, name in enumerate(names, start=1)}
        if (name := str(wanted) if str(wanted) in names else by_number.get(str(wanted))) is None:
            raise InputError(
                f"{source} has no sheet {wanted!r}.{did_you_mean(wanted, names)} "
                f"Set {setting('sheet')} to one of {some_names(names)}."
            )
        return name
    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(shown) < 2:
        return (shown or names)[0]
    sizes = {
        name: (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height * sheet.width
        for name in shown
    }
    # A cover or a list of codes is far smaller than the table that it goes with.
    tables = [name for name in shown if 5 * sizes[name] >= max(sizes.values())]
    if len(tables) > 1:
        raise InputError(
            f"{source} has tables on the sheets {some_names(tables)}. Set {setting('sheet')} to one of them."
        )
    return tables[0]


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    """Return a column in the sheet's own type if it has just one, and as text otherwise."""
    values: list[Any] = [None if cell == "" else cell for cell in cells]
    kinds = {type(value) for value in values} - {type(None)}
    if kinds and kinds <= {int, float}:
        whole = all(value is None or (value % 1 == 0 and abs(value) < 2**53) for value in values)
        return pa.chunked_array([pa.array(values, pa.float64())]).cast(pa.int64() if whole else pa.float64())
    if kinds and kinds <= {date, datetime}:
        moments = [datetime.combine(value, time()) if type(value) is date else value for value in values]
        return pa.chunked_array([pa.array(moments, pa.timestamp("us"))])
    return pa.chunked_array([[None if value is None else label_text(value) for value in values]], pa.string())
