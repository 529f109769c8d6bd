"""The few steps that scikit-learn lacks.

A logged model carries a copy of those that it uses, so they refer to nothing else of ours.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils.validation import validate_data


class Reader(NamedTuple):
    """Turns a column, as other programs read it from the study's file, into what the model learned."""

    read: Callable[[pd.Series], pd.Series]
    keeps_type: bool
    """Whether those programs give the column the type that the study gave it."""


Readers = Callable[[pd.DataFrame, Mapping[str, Sequence[str]]], dict[str, Reader]]
"""Gives the readers for a table that came from a file, and the levels that a model learned from it."""


def as_days(X: pd.DataFrame) -> np.ndarray:
    """Return one column of dates as days since 1970, or of durations as days. A blank gives NaN."""
    column = X.iloc[:, 0]
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind != "m":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return column.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)[:, None] / 86_400


def as_text(X: pd.DataFrame) -> pd.DataFrame:
    """Return every value as text, and every kind of blank as NaN."""
    return X.astype("str")


class SampleSDScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Divide each column by its sample standard deviation, without centring it."""

    def fit(self, X: Any, y: Any = None) -> Self:
        values = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        # By range, since rounding leaves a constant column with a tiny deviation that is not zero.
        self.scale_ = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0, ddof=1), 1.0)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return validate_data(self, X, dtype=np.float64, reset=False) / self.scale_


class NumberedClasses(ClassifierMixin, BaseEstimator):
    """Let a classifier that only takes the classes 0, 1, ... take any labels."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.estimator_ = clone(self.estimator).fit(X, codes, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.estimator_.predict(X)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)
