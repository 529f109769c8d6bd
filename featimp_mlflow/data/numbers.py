"""Numbers as people and spreadsheets write them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

DIGIT = "[0-9\uff10-\uff19]"
_UNIT = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺%]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł"
_MEASURE = (
    "[kmµ]?g|[kcm]?m|[mcd]?[lL]|k?Wh?|[KMGT]B|[mk]?m[²³]|km/h|kmpl|mph|mpg|rpm|b?hp|cc|CC|kcal|°[CF]?|mmHg"
    "|(?:lb|oz|ft|mile|sqft|sec|min|hour|day|week|month|year|yr)s?"
)
_GAP = "[ \u00a0\u202f\u2009'’]"
_CODE = r"^0[0-9]+$|^0[xX][0-9a-fA-F]+$|^[0-9]{19,}$"
"""Digits that a number would not keep: 007, or a key too long for 64 bits."""
_ODD_BLANKS = ("?", " ")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def _grammar(decimal: str, thousands: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}(?:(?:{thousands}|{_GAP})\d{{3}})+|[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}"
    )
    number = rf"(?:(?:\d+|{grouped})(?:{decimal}\d*)?|{decimal}\d+)(?:[eE][+-]?\d+)?"
    # Among text that is not ASCII, pandas takes the digits of any script for \d, and Arrow cannot read those.
    return rf"[+-]?(?:{number}|(?i:inf|infinity))".replace(r"\d", "[0-9]")


_GRAMMARS = {".": _grammar(r"\.", ","), ",": _grammar(",", r"\.")}


def plain_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    """Return a column that holds only numbers such as 12 or -1.5e3, read exactly; else None."""
    for kind in (pa.int64(), pa.float64()):
        try:
            # A cast fails slowly, so it is tried on a few cells first.
            _blanked(column[:64]).cast(kind)
            numbers = (column := _blanked(column)).cast(kind).to_numpy()
        except pa.ArrowInvalid:
            continue
        if not (np.abs(np.modf(numbers[:64])[0]) > 0).any() and _any_code(column):
            return None
        # With blanks they become floats, which hold no more than 53 bits.
        rounded = kind == pa.int64() and column.null_count and (np.abs(numbers) >= 2**53).any()
        return None if rounded else numbers
    return None


def shows_mark(column: pa.ChunkedArray, mark: str) -> bool:
    """Return whether the first numbers show that the mark is the decimal one, as 1.234 does not."""
    return any(cell and mark in cell and not _THOUSANDS.fullmatch(cell) for cell in column[:256].to_pylist())


def has_odd_blanks(column: pa.ChunkedArray) -> bool:
    """Return whether the column has a blank that `plain_numbers` takes and other readers do not."""
    return bool(pc.any(pc.is_in(column, pa.array(_ODD_BLANKS))).as_py())


def _blanked(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Empty the commonest spellings of a blank, which then cost a column of numbers no speed."""
    blank = pc.is_in(column, pa.array(["NA", *_ODD_BLANKS]))
    return pc.if_else(blank, None, column) if pc.any(blank).as_py() else column


def _any_code(column: pa.ChunkedArray) -> bool:
    # The pattern is slow, and these two tests rule out nearly every cell.
    lengths = pc.binary_length(column)
    zero = pc.and_(pc.starts_with(column, "0"), pc.greater(lengths, 1))
    suspects = column.filter(pc.or_(zero, pc.greater(lengths, 18)))
    return bool(pc.any(pc.match_substring_regex(suspects, _CODE)).as_py())


def are_measures(distinct: int, rows: int) -> bool:
    """Return whether texts such as "36 months" vary too much to be levels."""
    return distinct > 10 or (distinct >= 5 and 2 * distinct > rows)


def bare_numbers(texts: pd.Series, measures: bool = False) -> pd.Series:
    """Return texts with a plain minus in front and without their unit, if they have only one.

    A unit is a currency or percent sign and, with `measures`, a word such as kg.
    """
    # East Asian keyboards type digits and signs of full width.
    if (wide := texts.str.contains("[\uff01-\uff5e]")).any():
        texts = texts.mask(wide, texts.str.normalize("NFKC"))
    bare = texts.str.replace("[−–]", "-", regex=True).str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    # Dollars and euros in one column are not one quantity.
    if (found := units(bare, measures)).nunique() == 1:
        if re.fullmatch(_UNIT, found.iloc[0]):
            bare = bare.str.replace(rf"^([+-]?)(?:{_UNIT}){_GAP}*|{_GAP}*(?:{_UNIT})$", r"\1", regex=True)
        # Beside 500000, 2m is no length.
        elif len(found) == bare.str.contains(DIGIT).sum():
            bare = bare.str.replace(rf"([0-9]){_GAP}*(?:{_MEASURE})$", r"\1", regex=True)
    return bare.str.replace(r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)


def without_units(texts: pd.Series) -> pd.Series:
    """Return `bare_numbers` for texts in any number of units."""
    return texts.groupby(units(texts, True).reindex(texts.index, fill_value="")).transform(bare_numbers, True)


def units(texts: pd.Series, measures: bool) -> pd.Series:
    """Return the unit of each text that has one, in the singular."""
    unit = rf"({_UNIT})|[0-9]{_GAP}*({_MEASURE})$" if measures else f"({_UNIT})()"
    found = texts[texts.str.count(unit) > 0]
    return found.str.replace(rf"^.*?(?:{unit}).*$", r"\1\2", regex=True).str.removesuffix("s")


def is_number(bare: pd.Series, decimal: str | None = None) -> pd.Series:
    """Return which texts are numbers with this decimal mark, or with either."""
    return bare.str.fullmatch(_GRAMMARS[decimal] if decimal else f"(?:{'|'.join(_GRAMMARS.values())})")


def has_codes(bare: pd.Series) -> bool:
    """Return whether the digits are labels, which reading them as numbers would change."""
    return bool(bare.str.contains(_CODE + r"|^[0-9]{16,}$").any())


def parse_numbers(bare: pd.Series, decimal: str) -> np.ndarray:
    """Return the values of texts that `is_number` accepts."""
    digits = bare.str.replace(rf"^\+|{_GAP}|" + ("," if decimal == "." else r"\."), "", regex=True)
    whole = digits.str.fullmatch(r"-?\d{1,18}").all()
    return pa.array(digits.str.replace(",", ".")).cast(pa.int64() if whole else pa.float64()).to_numpy()
