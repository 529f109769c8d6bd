"""Delimited text as columns of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
from bs4.dammit import UnicodeDammit
from pyarrow import csv as arrow_csv

from featimp_mlflow.data.layout import HEAD_ROWS, Cells, filled, find_header, is_remark, name_columns
from featimp_mlflow.data.options import ReadOptions, setting
from featimp_mlflow.errors import InputError

_SEPARATORS = "\t;|,"
"""A tie goes to the earlier one, since commas are also found inside numbers and text."""


def read_delimited(data: bytes, options: ReadOptions, source: str) -> Cells:
    """Return the cells of a CSV or TSV file."""
    data, encoding = _as_utf8(data or b"\n", options.encoding, source)
    separator = options.separator or _find_separator(data)
    head = list(islice(_rows(data, separator), HEAD_ROWS + (options.header_row or 0)))
    at = find_header([row for _, row in head], options.header_row, source)
    skipped, header = head[at] if at >= 0 else (0, next(row for _, row in head if filled(row)))
    columns = _read_even(data, separator, skipped, len(header))
    if columns is None:
        columns = _read_uneven(data, separator, skipped, header, source)
    cells = name_columns(header if at >= 0 else None, columns, source)
    cells.separator = separator
    if not encoding.lower().startswith("utf") and encoding.lower() != options.encoding:
        cells.notes.append(f"{source} was read as {encoding}. If its letters look wrong, set data.encoding.")
    if any(filled(row) for _, row in head[: max(at, 0)]):
        cells.notes.append(f"The header of {source} is row {at + 1}; data.header_row chooses another.")
    return cells


def read_head(data: bytes, options: ReadOptions) -> tuple[str, list[str], list[pa.ChunkedArray]] | None:
    """Return the separator, header and first cells, if a file begins as plain UTF-8 CSV with its header."""
    data = data[: data.rfind(b"\n") + 1]
    try:
        if not data.endswith(data := _as_utf8(data, None, "")[0]):
            return None
        separator = options.separator or _find_separator(data)
        head = list(islice(_rows(data, separator), HEAD_ROWS))
        if find_header([row for _, row in head], options.header_row, "") or len(head) < HEAD_ROWS // 10:
            return None
    except InputError:
        return None
    (skipped, header), lines = head[0], data.split(b"\n", head[-2][0])[:-1]
    columns = _read_even(b"\n".join(lines), separator, skipped, len(header))
    return None if columns is None else (separator, header, columns)


def _as_utf8(data: bytes, encoding: str | None, source: str) -> tuple[bytes, str]:
    """Return the text as UTF-8, and the encoding that it was in."""
    decoded = UnicodeDammit(data, [encoding] if encoding else [], user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if decoded.contains_replacement_characters or _is_binary(text[:4096]):
        raise InputError(
            f"{source} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Give a CSV, TSV, Excel "
            f"or Parquet file, or set {setting('encoding')} to its encoding, such as cp1250 or shift_jis."
        )
    return text.encode(), decoded.original_encoding or "utf-8"


def _is_binary(text: str) -> bool:
    # Fixed-width exports pad their cells with NUL, but not their header.
    return "\0" in text.partition("\n")[0] or 100 * len(re.findall("[\1-\x08]", text)) > len(text)


def _rows(data: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of its last line."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    # The limit is global and 128 KB by default, which a document in a cell can pass.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(data), 2**31 - 1)))
    for row in reader:
        yield reader.line_num, row


def _find_separator(data: bytes) -> str:
    """Return the separator that cuts the most rows to one width."""
    head = data[: 1 << 21].decode(errors="ignore").encode()

    def evenness(separator: str) -> int:
        rows = [row for _, row in islice(_rows(head, separator), HEAD_ROWS) if filled(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        # A separator on a few rows only is part of the text of a single column.
        return max(widths.values()) if 3 * widths.total() > len(rows) else 0

    scores = {separator: evenness(separator) for separator in _SEPARATORS}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _read_even(data: bytes, separator: str, skipped: int, width: int) -> list[pa.ChunkedArray] | None:
    """Return the columns at Arrow's speed, or None for a file that needs reading row by row."""
    quoted = b'"' in data
    if separator == " " or (quoted and f'{separator} "'.encode() in data):
        return None
    names = [str(position) for position in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=names, skip_rows=skipped, block_size=max(1 << 22, width << 12)
            ),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
            # All as text: Arrow's own types would turn the code 007 into 7.
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return None if len(table) and _unclosed(table.columns[-1][-1].as_py() or "", data) else table.columns


def _read_uneven(
    data: bytes, separator: str, skipped: int, header: list[str], source: str
) -> list[pa.ChunkedArray]:
    """Return the columns of a file with stray separators, blank lines or remarks; refuse a ragged one."""
    width = len(header)
    rows = _checked_rows(data, separator, skipped, header, source)
    chunks: list[list[pa.Array]] = [[] for _ in header]
    while batch := [(row + [""] * width)[:width] for row in islice(rows, 10_000)]:
        for chunk, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            chunk.append(pa.array([cell or None for cell in cells], pa.string()))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks]


def _checked_rows(
    data: bytes, separator: str, skipped: int, header: list[str], source: str
) -> Iterator[list[str]]:
    named = max(position for position, name in enumerate(header, start=1) if name.strip())
    remark: InputError | None = None
    end = 0
    for last, row in _rows(data, separator):
        line, end = end + 1, last
        if last <= skipped or not "".join(row).strip():
            continue
        if _unclosed(row[-1], data):
            raise InputError(
                f'line {line:,} of {source} opens a quote (") that never closes. Mend that line.'
            )
        if len(row) >= named and not filled(row[len(header) :]):
            if remark:
                raise remark
            yield row
            continue
        ragged = InputError(
            f"line {line:,} of {source} has a cell count of {len(row):,}, and the header of {named:,}: "
            f"{separator.join(row)[:60]!r}. Mend that line, or set data.separator (now {separator!r}) "
            "or data.header_row."
        )
        if row[0].startswith("#"):
            continue
        if not is_remark(filled(row)):
            raise remark or ragged
        # A remark is fine below the table, and a broken row inside it.
        remark = remark or ragged
        yield row


def _unclosed(cell: str, data: bytes) -> bool:
    """Return whether a row's last cell swallowed the rest of the file."""
    return (
        "\n" in cell.rstrip()
        and not data[-64:].rstrip().endswith(b'"')
        and data.endswith(cell[-64:].rpartition('"')[2].encode())
    )
