"""Cells that keep a column of numbers or dates from being read as one."""

import numpy as np
import pandas as pd

from featimp_mlflow.data import dates, headings, numbers
from featimp_mlflow.data.spellings import NO_QUANTITY

_MANY = 20
"""More different numbers than this are no levels."""
_LEVEL = (
    r"(?:\d+ ?(?:\+|plus|(?:or |and )?(?:more|over|above|less|fewer))"
    r"|(?:[<>]=?|[≤≥]|under|over|(?:more|less) than) ?\d+)(?: [a-z]+)?|\d[a-d]|x+[sl]|\dxl"
)
"""Levels that are written on purpose beside a few whole numbers, in lower case: 5+, <1, 3a, XL."""
_LETTERED = r"[A-Z]{1,2}-?\d{5,}|\d{5,}-?[A-Z]"


def stray_cell(counts: pd.Series, name: object) -> tuple[str, str] | None:
    """Return what a text column holds, such as "dates", and a cell that differs, given its `value_counts`."""
    first = pd.Series(counts.index[:64])
    if not first.str.contains(numbers.DIGIT).any():
        return None
    # Ids have as many texts as rows, and the first few show that they are no quantity.
    if len(counts) > 64 and (numbers.is_number(_bare(first, True)) | dates.is_date(first)).sum() < 8:
        return None
    counts = counts[~counts.index.str.fullmatch(NO_QUANTITY)]
    texts, rows = pd.Series(counts.index), counts.to_numpy()
    measures = numbers.are_measures(len(texts), rows.sum())
    bare = _bare(texts, measures)
    if _prevail(fit := numbers.is_number(bare).to_numpy(), rows) and not numbers.has_codes(bare):
        if _are_labels(bare[fit], texts[~fit], rows, headings.words(name)):
            return None
        kind, fit = "numbers", _best([numbers.is_number(bare, mark).to_numpy() for mark in ".,"], rows)
        if fit.all() and (units := _units(texts, measures)).nunique() > 1:
            usual = units.mode()[0]
            kind, fit = f"numbers in {usual}" if usual else "plain numbers", (units == usual).to_numpy()
    elif _prevail(fit := dates.is_date(texts).to_numpy(copy=True), rows):
        kind, readings = "dates", dates.date_readings(texts[fit]).values()
        fit[fit] = _best([~np.isnat(values) for values in readings], rows[fit])
        # Codes such as 15-15-15 only look like dates.
        if 2 * rows[fit].sum() <= rows.sum() or _are_seasons(texts):
            return None
    else:
        return None
    return None if fit.all() else (kind, str(texts.iloc[fit.argmin()]))


def _are_labels(usual: pd.Series, odd: pd.Series, rows: np.ndarray, name: str) -> bool:
    """Return whether the numbers and the other texts are codes or levels alike."""
    whole = usual.str.fullmatch("[0-9]+").all()
    # A diagnosis of 0 or 1 is no code.
    if len(usual) > 2 and (headings.CODE.search(name) or (whole and headings.WHOLE_CODE.search(name))):
        return True
    if not whole or odd.empty:
        return False
    if len(odd) > 3 and odd.str.fullmatch(_LETTERED).all() and usual.str.len().nunique() == 1:
        return True
    if len(usual) > _MANY:
        return False
    # O and I are slips for 0 and 1.
    meant = odd.str.fullmatch("[A-HJ-NP-Z]{1,3}") & bool(headings.SCALE.search(name))
    # In a small table, ages are few too, but they do not repeat.
    if 2 * len(usual) <= rows.sum() or usual.str.len().max() == 1:
        # Beside 2 and 3, 2-3 is somebody's doubt.
        ranges = odd.str.fullmatch(r"\d+ ?[-–] ?\d+") & ~odd.str.extract(r"(\d+)")[0].isin(usual)
        repeated = odd.str.contains("[A-Za-z]{3}") & (rows[odd.index] >= 10)
        meant |= odd.str.lower().str.fullmatch(_LEVEL) | ranges | repeated
    return bool(meant.all())


def _are_seasons(texts: pd.Series) -> bool:
    """Return whether all are like 2012-13, though 2011-12 could be a month."""
    return texts.str.fullmatch(r"[0-9]{4}[-/][0-9]{2}").all() and all(
        (int(text[:4]) + 1) % 100 == int(text[5:]) for text in texts
    )


def _units(texts: pd.Series, measures: bool) -> pd.Series:
    return numbers.units(texts, measures).reindex(texts.index, fill_value="")


def _bare(texts: pd.Series, measures: bool) -> pd.Series:
    """Return bare numbers, even in several units if they are too many to be levels such as "1 year"."""
    if len(texts) <= _MANY:
        return numbers.bare_numbers(texts, measures)
    return numbers.without_units(texts)


def _best(fits: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Return which texts fit the decimal mark, or the order of a date's parts, that fits the most rows."""
    return max(fits, key=lambda fit: rows[fit].sum())


def _prevail(usual: np.ndarray, rows: np.ndarray) -> bool:
    """Return whether the other texts are slips, and not levels as "3+" is beside 0, 1 and 2."""
    odd, total = rows[~usual], rows.sum()
    if usual.sum() > _MANY:
        return bool(len(odd) <= 3 or odd.sum() <= 0.1 * total)
    once_each = odd.sum() == len(odd) <= max(1, 0.1 * total)
    return bool(total >= 5 and (once_each or odd.sum() <= 0.01 * total))
