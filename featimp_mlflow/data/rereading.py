"""Let a logged model take a file's cells as `pandas.read_csv` or a request gives them.

The model carries a copy of the functions that it uses, so those raise no error class of ours.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from featimp_mlflow.core.labels import label_text
from featimp_mlflow.data.dates import is_date, read_dates
from featimp_mlflow.data.numbers import bare_numbers, is_number, parse_numbers, without_units
from featimp_mlflow.data.spellings import NO_QUANTITY, PANDAS_BLANK, folded, trimmed, without_blanks
from featimp_mlflow.models.steps import Reader


@dataclass(frozen=True)
class Rereading:
    """How a study read its file."""

    ways: Mapping[str, str]
    """The decimal mark or the order of dates, for each column whose cells were more than plain numbers."""

    def __call__(self, X: pd.DataFrame, levels: Mapping[str, Sequence[str]]) -> dict[str, Reader]:
        """Return a reader for each column of X that needs one, given the levels that a model learned."""
        readers = {}
        for name, column in X.items():
            way, text = self.ways.get(name), column.dtype == "str"
            # Not the levels that an earlier step of the model made.
            known = pd.Index(levels[name] if text and name in levels else [], dtype="str")
            if len(known) and len(known := known.intersection(column.dropna().unique())):
                blank = _blank_level(column, known)
                # A few rows that are all blank come as floats.
                typed = way is None and blank is None and not column.hasnans and _stays_text(known)
                readers[name] = Reader(partial(_levels, way, known.tolist(), blank), typed)
            elif not text and (way is not None or _whole_among_blanks(column)):
                readers[name] = Reader(partial(_quantities, "." if way is None else way), False)
        return readers


def _whole_among_blanks(column: pd.Series) -> bool:
    """Return whether the column is one of floats only in those files where it has a blank."""
    return column.dtype.kind == "f" and column.hasnans and not (column % 1 > 0).any()


def _blank_level(column: pd.Series, known: pd.Index) -> str | None:
    """Return the level, such as NA or None, that a blank must have been before pandas read it."""
    lost = known[known.str.fullmatch(PANDAS_BLANK)]
    return None if lost.empty or column.hasnans else str(column[column.isin(lost)].mode()[0])


def _stays_text(known: pd.Index) -> bool:
    """Return whether any rows of these levels are read as text, which those without the "5+" are not."""
    levels = pd.Series(known)
    typed = levels.str.fullmatch(f"{PANDAS_BLANK}|(?i:true|false)") | is_number(without_units(levels))
    return not typed.any()


def _quantities(way: str, column: pd.Series) -> pd.Series:
    """Return numbers, if `way` is a decimal mark, or else dates."""
    numeric = way in (".", ",")
    codes, distinct = pd.factorize(column)
    values = pd.Series(distinct, dtype=object)
    texts = trimmed(values[[isinstance(value, str) for value in values]].astype("str"))
    values[texts.index] = None
    texts = texts[~texts.str.fullmatch(NO_QUANTITY)]
    if len(texts):
        values[texts.index] = list((_numbers if numeric else _dates)(texts, way, column.name))
    if numeric:
        values = pd.to_numeric(values).replace([np.inf, -np.inf], np.nan)
    else:
        values = pd.to_datetime(values, utc=True).dt.tz_localize(None).dt.as_unit("us")
    return pd.Series(values.array.take(codes, allow_fill=True), column.index, name=column.name)


def _numbers(texts: pd.Series, mark: str, name: Any) -> np.ndarray:
    bare = bare_numbers(texts, measures=True)
    if not (fit := is_number(bare, mark)).all():
        raise ValueError(
            f"column {name!r} holds {texts[~fit].iloc[0][:60]!r}, which is no number with the decimal mark "
            f"{mark!r}. Correct or empty such cells."
        )
    return parse_numbers(bare, mark)


def _dates(texts: pd.Series, order: str, name: Any) -> pd.DatetimeIndex:
    readings = read_dates(texts) if is_date(texts).all() else {}
    if (values := readings.get("", readings.get(order))) is None:
        raise ValueError(
            f"column {name!r} holds cells that are not dates as the training file wrote them. "
            "Write them as in 2024-01-31, or empty them."
        )
    return pd.DatetimeIndex(values)


def _levels(way: str | None, levels: list[str], blank: str | None, column: pd.Series) -> pd.Series:
    """Return each cell in the spelling that the model learned. A level that it never saw stays as it is."""
    codes, distinct = pd.factorize(column if way is None else _quantities(way, column))
    known = pd.Series(levels, dtype="str")
    texts = without_blanks(trimmed(pd.Series([label_text(value) for value in distinct], dtype="str")))
    spelled = folded(texts).map(dict(zip(folded(known), known, strict=True))).astype("str").fillna(texts)
    coded = {} if distinct.dtype == "str" else _by_number(known)
    for place, value in enumerate(distinct.tolist()):
        if type(value) in (int, float) and len(found := known[coded.get(value, [])]):
            if len(found) > 1:
                raise ValueError(
                    f"{value!r} in column {column.name!r} could be the level {found.iloc[0]!r} or "
                    f"{found.iloc[1]!r}. Give the column as text, as with read_csv(..., dtype=str)."
                )
            spelled[place] = found.iloc[0]
    return pd.Series(spelled.array.take(codes, allow_fill=True, fill_value=blank), column.index)


def _by_number(known: pd.Series) -> dict[Any, Any]:
    """Return the places of the levels that each number may have been: 02134, or 5% to `read_table`."""
    bare, plain = (pd.to_numeric(texts, errors="coerce") for texts in (without_units(known), known))
    return {**known.groupby(bare).groups, **known.groupby(plain).groups}
