"""Cells that keep a column of numbers or dates from being read as one."""

import numpy as np
import pandas as pd

from featimp_mlflow.data import dates, numbers
from featimp_mlflow.data.spellings import NO_QUANTITY


def stray_cell(counts: pd.Series) -> tuple[str, str] | None:
    """Return "numbers" or "dates" and a cell that is not one, given a text column's `value_counts`."""
    first = counts.index[:64].to_series()
    if not first.str.contains(numbers.DIGIT).any():
        return None
    # Ids have as many texts as rows, and the first few show that they are neither.
    if len(counts) > 64 and (numbers.is_number(numbers.bare_numbers(first)) | dates.is_date(first)).sum() < 8:
        return None
    counts = counts[~counts.index.str.fullmatch(NO_QUANTITY)]
    texts, rows = counts.index.to_series(), counts.to_numpy()
    bare = numbers.bare_numbers(texts)
    if _prevail(numbers.is_number(bare).to_numpy(), rows) and not numbers.has_codes(bare):
        kind, fits = "numbers", [numbers.is_number(bare, mark).to_numpy() for mark in ".,"]
    elif _prevail(dated := dates.is_date(texts).to_numpy(), rows):
        kind, fits = "dates", []
        for values in dates.date_readings(texts[dated]).values():
            fits.append(dated.copy())
            fits[-1][dated] = ~np.isnat(values)
    else:
        return None
    # Under the decimal mark, or the order of a date's parts, that fits the most rows.
    fit = max(fits, key=lambda each: rows[each].sum())
    return None if fit.all() or 2 * fit.sum() < len(fit) else (kind, str(texts.iloc[fit.argmin()]))


def _prevail(usual: np.ndarray, rows: np.ndarray) -> bool:
    """Return whether the other texts are slips, and not levels as "3+" is beside 0, 1 and 2."""
    odd, total = rows[~usual], rows.sum()
    if usual.sum() > 20:
        return bool(len(odd) <= 3 or odd.sum() <= 0.1 * total)
    once_each = odd.sum() == len(odd) <= max(1, 0.1 * total)
    return bool(total >= 5 and (once_each or odd.sum() <= 0.01 * total))
