"""What each column of cells holds: numbers, dates, booleans or text."""

import re
import warnings
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featimp_mlflow.core.names import some_names
from featimp_mlflow.data import dates, headings, numbers
from featimp_mlflow.data.layout import Cells
from featimp_mlflow.data.options import MARKS, ReadOptions, setting
from featimp_mlflow.data.spellings import (
    BLANK,
    NO_ANSWER,
    NO_QUANTITY,
    NO_VALUE,
    PANDAS_BLANK,
    folded,
    trimmed,
    without_blanks,
)

_WORDS = re.compile("[A-Za-z]+(?:[ _-][A-Za-z]+)*")


@dataclass
class _Readings:
    """A column's values under each decimal mark or order of dates that fits, until the file is known."""

    key: str
    values: dict[str, Any]
    example: str | None = None
    """A cell on which they differ."""


def type_columns(
    cells: Cells, options: ReadOptions, verbatim: Collection[str], text: Collection[str]
) -> pd.DataFrame:
    """Return the typed table. This uses up the cells, and adds to their notes, ways and doubts."""
    shown: dict[str, set[str]] = {"decimal": {"."} if cells.shows_point else set(), "date_order": set()}
    point = options.decimal == "." or (options.decimal is None and cells.separator == ",")

    def read(name: str) -> tuple[Any, list[str]]:
        # Popped, so that a column's text is freed as soon as it has been read.
        column, notes = cells.columns.pop(name), list[str]()
        column = column.cast(pa.string()) if column.type == pa.string_view() else column
        if name in cells.ready:
            values = cells.ready[name]
        elif pa.types.is_dictionary(column.type) and name not in verbatim:
            spelled = (column := column.cast(pa.string())).unique().drop_null()
            values = _labels(column, spelled, trimmed(_texts(spelled)), name, notes)
        elif column.type not in (pa.string(), pa.large_string()):
            values = column.to_pandas() if name in verbatim else _stored(column)
        elif name in text:
            values = _as_pandas_reads(column)
        elif name not in verbatim and _has_dotted_codes(column, name):
            notes.append(f"Kept {name!r} as text, since as numbers codes such as 1.1 and 1.10 would be one.")
            spelled = column.unique().drop_null()
            values = _labels(column, spelled, trimmed(_texts(spelled)), name, notes)
        elif (values := _plain(column, point, shown["decimal"])) is None:
            values = _from_text(column, name, name in verbatim, shown, notes)
        return values, notes

    names, columns = list(cells.columns), {}
    # The filter is global, so it is set here and not in each thread.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(pa.cpu_count()) as pool:
        for name, (values, notes) in zip(names, pool.map(read, names), strict=True):
            columns[name] = values
            cells.notes += notes
    # Left in separate blocks, many columns would slow every later step by more than the copy takes.
    copy = not cells.ready or len(columns) > 100
    for name, column in columns.items():
        if isinstance(column, _Readings):
            cells.ways[name] = _settle(column, name, options, shown[column.key], cells)
            column = column.values[cells.ways[name]]
        if column.dtype.kind == "f" and (infinite := np.isinf(np.asarray(column))).any():
            cells.notes.append(f"Read {infinite.sum():,} infinite values in {name!r} as blanks.")
            column = np.where(infinite, np.nan, column)
            cells.ways.setdefault(name, ".")
        # What Arrow lends is read-only.
        columns[name] = (
            np.require(column, requirements="W") if type(column) is np.ndarray and not copy else column
        )
    return pd.DataFrame(columns, copy=copy)


def _stored(column: pa.ChunkedArray) -> Any:
    """Return a column that its file has typed, in one of the four kinds that models are given."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name == "pandas.period":
        return (
            pd.Series(kind.to_pandas_dtype().__from_arrow__(column)).dt.start_time.dt.as_unit("us").to_numpy()
        )
    if pa.types.is_temporal(kind) and not pa.types.is_time(kind):
        if pa.types.is_duration(kind):
            return column.to_pandas().dt.total_seconds().to_numpy()
        return column.cast(pa.timestamp("us"), safe=False).to_numpy()
    if pa.types.is_decimal(kind) or pa.types.is_null(kind) or pa.types.is_float16(kind):
        return column.cast(pa.float64()).to_numpy()
    if (
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or (kind == pa.bool_() and not column.null_count)
    ):
        return column.to_numpy()
    return pd.array([None if cell is None else str(cell) for cell in column.to_pylist()], dtype="str")


def _has_dotted_codes(column: pa.ChunkedArray, name: str) -> bool:
    """Return whether a column named like a version has two that differ only in their last zeros."""
    if not headings.CODE.search(headings.words(name)):
        return False
    texts = _texts(column.unique().drop_null())
    return bool(texts[texts.str.fullmatch(r"[0-9]+\.[0-9]+")].str.rstrip("0").duplicated().any())


def _plain(column: pa.ChunkedArray, point: bool, marks: set[str]) -> np.ndarray | _Readings | None:
    """Return a column of clean numbers at full speed, unless its mark may stand for thousands."""
    comma = numbers.shows_mark(column, ",") and not numbers.shows_mark(column, ".")
    if comma and pc.any(pc.match_substring(column, ".")).as_py():
        return None
    plain = numbers.plain_numbers(pc.replace_substring(column, ",", ".") if comma else column)
    if plain is None:
        return None
    mark = "," if comma else "."
    if comma or numbers.shows_mark(column, "."):
        marks.add(mark)
    elif not point and plain.dtype.kind != "i":
        return None
    if comma or (plain.dtype.kind == "f" and np.isnan(plain).any() and numbers.has_odd_blanks(column)):
        return _Readings("decimal", {mark: plain})
    return plain


def _from_text(
    column: pa.ChunkedArray, name: str, verbatim: bool, shown: dict[str, set[str]], notes: list[str]
) -> Any:
    """Return a text column's values, and add to `shown` the conventions that it gives away."""
    spelled = column.unique().drop_null()
    if not verbatim and len(spelled) <= 256 and _are_clean_words(spelled.to_pylist()):
        return _texts(column).array
    texts = trimmed(_texts(spelled))
    absent = texts.str.fullmatch(NO_QUANTITY)
    present = texts[~absent]
    if present.empty and texts.str.fullmatch(f"(?:{BLANK}|{NO_VALUE})").all():
        blanks = np.full(len(column), np.nan)
        return _Readings("decimal", dict.fromkeys(".,", blanks)) if len(texts) else blanks
    if not column.null_count and len(texts) < 9 and {text.lower() for text in texts} <= {"true", "false"}:
        return (texts.str.lower() == "true").to_numpy()[_codes(column, spelled)]

    key, readings = "decimal", dict[str, np.ndarray]()
    if present[:64].str.contains(numbers.DIGIT).any():
        readings = _as_numbers(present, len(column) - column.null_count, name, verbatim, notes)
        if not readings and not verbatim and dates.is_date(present[:64]).all():
            key, readings = "date_order", dates.read_dates(present) if dates.is_date(present).all() else {}
    if not readings:
        if verbatim:
            return _as_pandas_reads(column)
        return _labels(column, spelled, texts, name, notes)

    if words := [text for text in texts[absent] if re.fullmatch(NO_ANSWER, text)]:
        notes.append(f"Read {some_names(words)} in {name!r} as blank.")
    # Code -1 is an empty cell, and takes the extra last place.
    places = np.full(len(texts) + 1, -1)
    places[present.index] = np.arange(len(present))
    codes = _codes(column, spelled)
    columns = {
        way: pd.api.extensions.take(values, places[codes], allow_fill=True)
        for way, values in readings.items()
    }
    first, *others = readings.values()
    differ = np.any([first != other for other in others], axis=0)
    if not others:
        shown[key].update(way for way in readings if way)
    return _Readings(key, columns, present.iloc[differ.argmax()] if differ.any() else None)


def _are_clean_words(texts: list[str]) -> bool:
    """Return whether these levels need no tidying, which takes pandas milliseconds to find out."""
    keys = {text.lower() for text in texts if _WORDS.fullmatch(text)}
    typed = all(key in ("true", "false") or re.fullmatch(NO_VALUE, key) for key in keys)
    return len(keys) == len(texts) and not typed


def _as_pandas_reads(column: pa.ChunkedArray) -> Any:
    """Return text as `pandas.read_csv` gives it, where true and false are booleans even among blanks."""
    texts = _texts(column).mask(lambda cells: cells.str.fullmatch(PANDAS_BLANK))
    truth = texts.str.lower().map({"true": True, "false": False})
    return truth.to_numpy() if 0 < truth.count() == texts.count() else texts.array


def _as_numbers(
    texts: pd.Series, rows: int, name: str, verbatim: bool, notes: list[str]
) -> dict[str, np.ndarray]:
    """Return the texts' values under each decimal mark that makes numbers of them all."""
    measures = numbers.are_measures(len(texts), rows) and not verbatim
    if not numbers.is_number(numbers.bare_numbers(texts[:8], measures)).all():
        return {}
    bare = numbers.bare_numbers(texts, measures)
    marks = [mark for mark in ".," if numbers.is_number(bare, mark).all()]
    if marks and numbers.has_codes(bare) and not verbatim and not bare.str.contains("[.,]").any():
        notes.append(f"Kept {name!r} as text, since its digits are codes that a number would change.")
        return {}
    return {mark: numbers.parse_numbers(bare, mark) for mark in marks}


def _settle(column: _Readings, name: str, options: ReadOptions, shown: set[str], cells: Cells) -> str:
    """Return the way to read a column: the user's, the other columns', or the only usual one."""
    ways = list(column.values)
    if (chosen := getattr(options, column.key)) in ways:
        return str(chosen)
    if len(shown) == 1 and shown <= set(ways):
        return next(iter(shown))
    if column.example is None:
        return ways[0]
    if column.key == "decimal":
        # Semicolons are the mark of the countries that write 1.234 for a thousand and more.
        if not shown and (cells.separator == "," or ("." in column.example and cells.separator != ";")):
            return "."
        what = "a decimal or a number in the thousands"
        ways = [word for word, mark in MARKS.items() if mark in ways]
    else:
        usual = [way for way in ways if way != "ymd" and not (way == "mdy" and "." in column.example[:3])]
        if len(usual) == 1:
            return usual[0]
        what = "more than one date"
    cells.doubts[name] = (
        f"{column.example!r} in column {name!r} could be {what}, and nothing else in the file settles it. "
        f"Set {setting(column.key)} to {' or '.join(ways)}."
    )
    return next(iter(column.values))


def _labels(column: pa.ChunkedArray, spelled: pa.Array, texts: pd.Series, name: str, notes: list[str]) -> Any:
    """Return each level in its most frequent spelling, given the distinct cells and those trimmed."""
    texts = without_blanks(texts)
    keys = folded(texts)
    if (levels := keys.nunique()) < keys.count() and levels < texts.nunique():
        codes = _codes(column, spelled)
        counts = (
            pd.Series(np.bincount(codes[codes >= 0], minlength=len(texts))).groupby(texts).transform("sum")
        )
        ranked = pd.DataFrame({"count": -counts, "text": texts}).sort_values(["count", "text"]).text
        usual = ranked.groupby(keys).transform("first").sort_index()
        changed = texts.index[(usual != texts) & texts.notna()][0]
        notes.append(
            f"Merged spellings in {name!r}, such as {texts[changed][:60]!r} with {usual[changed][:60]!r}, "
            f"which leaves {levels:,} levels."
        )
        texts = usual
    if texts.equals(_texts(spelled)):
        return _texts(column).array
    return texts.array.take(_codes(column, spelled), allow_fill=True)


def _codes(column: pa.ChunkedArray, spelled: pa.Array) -> np.ndarray:
    return pc.index_in(column, spelled).fill_null(-1).to_numpy()


def _texts(column: pa.ChunkedArray | pa.Array) -> pd.Series:
    return pd.Series(column, dtype="str")
