"""How one column of a table becomes terms: a slope, or one term for each level."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api import types

from featimp_mlflow.core.labels import find_label, label_text
from featimp_mlflow.errors import InputError

MISSING = "(missing)"
MAX_LEVELS = 200
_MIN_REFERENCE_ROWS = 10
_MAX_CODES = 50
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True)
class Column:
    """A usable column: numbers with NaN for a blank, or positions in `levels`."""

    name: str
    values: np.ndarray
    levels: tuple[str, ...] = ()
    """The reference level first. Empty for numbers."""
    in_days: bool = False

    def terms(self) -> list[tuple[str | None, str | None]]:
        """Return the level and reference of each term. A constant column keeps one term."""
        if self.levels:
            return [(level, self.levels[0]) for level in self.levels[1:]] or [(None, None)]
        blank = np.isnan(self.values)
        return [(None, None), (MISSING, "(present)")] if blank.any() and not blank.all() else [(None, None)]

    def expand(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the values of the terms, one term a row."""
        if self.levels:
            return self.values == np.arange(1, max(len(self.levels), 2))[:, None]
        blank = np.isnan(self.values)
        if not blank.any():
            return self.values[None]
        if blank.all():
            return np.zeros((1, len(blank)))
        present = self.values[~blank]
        # Taken about one of the values, so that rounding cannot make a constant column vary.
        mean = present[0] + np.average(
            present - present[0], weights=None if weights is None else weights[~blank]
        )
        return np.array([np.where(blank, mean, self.values), blank])

    def two_values(self) -> tuple[float, ...]:
        """Return the lower and the higher of a numeric column's values, if it has just two."""
        if self.levels or self.in_days:
            return ()
        low, high = np.fmin.reduce(self.values), np.fmax.reduce(self.values)
        between = ((self.values > low) & (self.values < high)).any()
        return (float(low), float(high)) if low < high and not between else ()

    def blanks(self) -> np.ndarray:
        """Return which rows are blank."""
        return (np.array(self.levels) == MISSING)[self.values] if self.levels else np.isnan(self.values)


def read_column(name: str, series: pd.Series, *, categorical: bool, reference: object) -> Column | str:
    """Return the column as terms, or the reason why it cannot have any."""
    if series.dtype == object:
        numbers = types.infer_dtype(series, skipna=True) in _NUMBERS
        series = pd.to_numeric(series) if numbers else series.infer_objects()
        if types.infer_dtype(series, skipna=True) in ("date", "datetime"):
            series = pd.to_datetime(series, utc=True)
    column = None if categorical else _read_numbers(name, series)
    if column is None:
        return _read_levels(name, series, categorical, reference)
    if reference is None:
        return column
    if series.nunique() > _MAX_CODES:
        raise InputError(
            f"odds.reference names {name!r}, which holds numbers and so has no levels. "
            "Take it out of odds.reference, or add it to data.categorical (categorical in Python)."
        )
    return _read_levels(name, series, True, reference)


def _read_numbers(name: str, series: pd.Series) -> Column | None:
    if types.is_datetime64_any_dtype(series):
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    in_days = series.dtype.kind == "m"
    if in_days:
        series = series.dt.total_seconds() / 86400
    if not types.is_any_real_numeric_dtype(series):
        return None
    values = series.to_numpy(dtype=float, na_value=np.nan)
    infinite = np.isinf(values)
    return Column(name, np.where(infinite, np.nan, values) if infinite.any() else values, in_days=in_days)


def _read_levels(name: str, series: pd.Series, categorical: bool, reference: object) -> Column | str:
    try:
        codes, found = pd.factorize(series)
    except TypeError:
        return "lists or other objects"
    if not categorical and len(found) > min(MAX_LEVELS, max(10, (codes >= 0).sum() / 2)):
        return f"{len(found):,} different values"
    try:
        order = np.asarray(found.argsort())
    except TypeError:
        order = np.argsort([label_text(level) for level in found], kind="stable")
    levels = found.take(order).tolist()
    codes = np.append(np.argsort(order), len(levels))[codes]
    counts = np.bincount(codes)
    if reference is not None:
        choices = [*levels, MISSING][: len(counts)]
        first = find_label(reference, choices, f"odds.reference for {name!r}")
    elif levels and counts[0] < _MIN_REFERENCE_ROWS <= counts[: len(levels)].max() / 5:
        # Every level is compared with the reference, so a rare one would make them all noisy.
        first = int(counts[: len(levels)].argmax())
    else:
        first = 0
    texts = [*map(label_text, levels), MISSING][: len(counts)]
    return Column(name, np.where(codes == first, 0, codes + (codes < first)), (texts.pop(first), *texts))
