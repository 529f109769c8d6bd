"""Dates in their usual spellings."""

import numpy as np
import pandas as pd

_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp][Mm])? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_YEAR_FIRST = r"[12]\d{3}[-/.]\d{1,2}[-/.]\d{1,2}|9999-12-31|(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])"
_NAMED = (
    rf"{_WEEKDAY}(?:{_DAY}[-/ ]?{_MONTH},?[-/ ]?(?:\d\d)?\d\d|{_MONTH}[- ]{_DAY},?[- ]\d{{4}})"
    rf"|{_MONTH}[- ]\d{{4}}|\d{{4}}-{_MONTH}-\d{{1,2}}"
)
# With points, a short year needs two digits in every part: 1.2.10 is a version.
_NUMERIC = r"\d{1,2}[-/]\d{1,2}[-/](?:\d\d)?\d\d|\d{1,2}\. ?\d{1,2}\. ?\d{4}|\d\d\.\d\d\.\d\d"
_DATE = rf"(?:{_YEAR_FIRST}|{_NAMED}|{_NUMERIC})(?:(?:T|,? +){_TIME})?"


def is_date(texts: pd.Series) -> pd.Series:
    """Return which texts are spelled like a date, with or without a time."""
    return texts.str.fullmatch(_DATE)


def read_dates(texts: pd.Series) -> dict[str, np.ndarray]:
    """Return those of `date_readings` that fit all the texts."""
    return {order: dates for order, dates in date_readings(texts).items() if not np.isnat(dates).any()}


def date_readings(texts: pd.Series) -> dict[str, np.ndarray]:
    """Return the values of texts that `is_date` accepts, or NaT, for each order of the parts.

    The order is "" when the spelling leaves no choice. Times with a zone become UTC.
    """
    if texts.str.match(r"\d{4}-\d\d-\d\d").all() and not np.isnat(values := _parse(texts, "ISO8601")).any():
        return {"": values}
    # Days and times are read apart, since each repeats far more often than the pair does.
    days = texts.str.replace(rf"(?:T|,? +){_TIME}$", "", regex=True)
    times = texts.str.replace(rf"^.*?(?:(?:T|,? +)({_TIME}))?$", r"2000-01-01 \1", regex=True)
    clock = _parse(times.str.strip(), "mixed") - np.datetime64("2000-01-01")
    numeric = days.str.fullmatch(_NUMERIC).to_numpy()
    values = _parse(days.mask(numeric), "mixed")
    readings = {} if numeric.any() else {"": values + clock}
    parts = days[numeric].str.replace(r"\D+", " ", regex=True)
    short = ~parts.str.contains(r"\d{4}").to_numpy()
    for order in ("dmy", "mdy", "ymd") if numeric.any() else ():
        layout = " ".join(f"%{part}" for part in order)
        values[numeric] = np.where(short, _parse(parts, layout), _parse(parts, layout.replace("y", "Y")))
        readings[order] = values + clock
    return readings


def _parse(texts: pd.Series, layout: str) -> np.ndarray:
    codes, distinct = pd.factorize(texts, use_na_sentinel=False)
    dates = pd.to_datetime(distinct, format=layout, errors="coerce", utc=True)
    return dates.tz_localize(None).as_unit("us").to_numpy()[codes]
