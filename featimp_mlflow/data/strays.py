"""Cells that keep a column of numbers or dates from being read as one."""

import numpy as np
import pandas as pd

from featimp_mlflow.data import dates, numbers
from featimp_mlflow.data.spellings import NO_QUANTITY

_MANY = 20
"""More different numbers than this are no levels."""


def stray_cell(counts: pd.Series) -> tuple[str, str] | None:
    """Return what a text column holds, such as "dates", and a cell that differs, given its `value_counts`."""
    first = pd.Series(counts.index[:64])
    if not first.str.contains(numbers.DIGIT).any():
        return None
    # Ids have as many texts as rows, and the first few show that they are no quantity.
    if len(counts) > 64 and (numbers.is_number(_bare(first)) | dates.is_date(first)).sum() < 8:
        return None
    counts = counts[~counts.index.str.fullmatch(NO_QUANTITY)]
    texts, rows = pd.Series(counts.index), counts.to_numpy()
    bare = _bare(texts)
    if _prevail(numbers.is_number(bare).to_numpy(), rows) and not numbers.has_codes(bare):
        kind, fit = "numbers", _best([numbers.is_number(bare, mark).to_numpy() for mark in ".,"], rows)
        if fit.all() and (units := _units(texts)).nunique() > 1:
            usual = units.mode()[0]
            kind, fit = f"numbers in {usual}" if usual else "plain numbers", (units == usual).to_numpy()
    elif _prevail(fit := dates.is_date(texts).to_numpy(copy=True), rows):
        kind, readings = "dates", dates.date_readings(texts[fit]).values()
        fit[fit] = _best([~np.isnat(values) for values in readings], rows[fit])
        # Codes such as 15-15-15 only look like dates.
        if 2 * rows[fit].sum() <= rows.sum():
            return None
    else:
        return None
    return None if fit.all() else (kind, str(texts.iloc[fit.argmin()]))


def _units(texts: pd.Series) -> pd.Series:
    return numbers.units(texts, len(texts) > numbers.MEASURED).reindex(texts.index, fill_value="")


def _bare(texts: pd.Series) -> pd.Series:
    """Return bare numbers, even in several units if they are too many to be levels such as "1 year"."""
    if len(texts) <= _MANY:
        return numbers.bare_numbers(texts, len(texts) > numbers.MEASURED)
    return texts.groupby(_units(texts)).transform(numbers.bare_numbers, True)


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
