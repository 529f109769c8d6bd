"""The steps that turn a table, as it comes, into the numbers that an estimator takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from featimp_mlflow.errors import InputError
from featimp_mlflow.models.steps import as_days, as_text

MAX_DUMMIES = 100
"""The most columns that one category makes. Its rarest levels share the last."""

_DATES = {"date", "datetime", "datetime64", "timedelta64", "period"}
_QUANTITIES = {"decimal", "floating", "mixed-integer-float"}
_BY_COLUMN = (
    "monotonic_cst",
    "interaction_cst",
    "categorical_features",
    "monotone_constraints",
    "interaction_constraints",
    "feature_types",
    "feature_weights",
    "categorical_feature",
    "categorical_column",
)

Steps = list[tuple[str, Any]]


@dataclass(frozen=True)
class Kinds:
    """Positions of a table's columns, by the preprocessing that they need."""

    numbers: list[int]
    text: list[int]
    mixed: list[int]
    """Categories that scikit-learn's encoders cannot sort: several types of value or of blank."""
    dates: list[int]

    @property
    def categories(self) -> list[int]:
        return self.text + self.mixed

    @property
    def all_numbers(self) -> bool:
        return not (self.categories or self.dates)


def column_kinds(X: pd.DataFrame) -> Kinds:
    """Sort the columns into numbers, categories and dates."""
    kinds = Kinds([], [], [], [])
    for position, dtype in enumerate(X.dtypes):
        kind = "numbers" if is_numeric_dtype(dtype) else _kind(X.iloc[:, position])
        getattr(kinds, kind).append(position)
    return kinds


def _kind(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        sortable = _blank_is_nan(levels.dtype) and levels.inferred_type in ("string", "integer", "floating")
        return "text" if sortable else "mixed"
    inferred = infer_dtype(column)
    if column.dtype.kind in "Mm" or inferred in _DATES:
        return "dates"
    if inferred in _QUANTITIES:
        return "numbers"
    stray_blanks = column.dtype == object and column.hasnans
    return "text" if inferred == "string" and _blank_is_nan(column.dtype) and not stray_blanks else "mixed"


def _blank_is_nan(dtype: Any) -> bool:
    return getattr(dtype, "na_value", None) is not pd.NA


def has_blanks(X: pd.DataFrame) -> bool:
    """Say whether any cell is blank, holding one column's mask at a time."""
    return any(column.hasnans for _, column in X.items())


def to_floats() -> Any:
    """Return a step that only turns numbers, bools and nullable columns into an array of floats."""
    return StandardScaler(with_mean=False, with_std=False)


def one_hot() -> Any:
    """Return the encoder for estimators that know no categories."""
    return OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=MAX_DUMMIES, sparse_output=False
    )


def ordinal(max_levels: int) -> Any:
    """Return the encoder for estimators that split on categories. An unseen level counts as blank."""
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=max_levels)


def preprocessing(X: pd.DataFrame, kinds: Kinds, encoder: Any, *, impute: bool, scale: bool) -> Steps:
    """Return the steps to put before an estimator. Categories come first in their output."""

    def number_steps(blanks: bool) -> Steps:
        imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
        return [("impute", imputer)] * (impute and blanks) + [("scale", StandardScaler())] * scale

    def chain(steps: Steps) -> Any:
        return Pipeline(steps) if len(steps) > 1 else steps[0][1]

    if kinds.all_numbers:
        return number_steps(has_blanks(X))

    # ColumnTransformer reads any label but a string as a position.
    labels = list(X.columns) if X.columns.inferred_type == "string" else range(X.shape[1])
    branches = [("categories", encoder, kinds.text)]
    # A function sees one column at a time, so that its output is known to belong to that column.
    for position in kinds.mixed:
        steps = [("text", FunctionTransformer(as_text)), ("encode", encoder)]
        branches.append((f"category_{position}", chain(steps), [position]))
    branches.append(("numbers", chain(number_steps(True) or [("floats", to_floats())]), kinds.numbers))
    for position in kinds.dates:
        steps = [("days", FunctionTransformer(as_days)), *number_steps(True)]
        branches.append((f"date_{position}", chain(steps), [position]))
    named = [(name, step, [labels[i] for i in columns]) for name, step, columns in branches if columns]
    return [("prepare", ColumnTransformer(named))]


def refuse_settings_by_column(estimator: Any) -> None:
    """Refuse settings that point at columns, which preprocessing would move to other columns."""
    for key, value in estimator.get_params().items():
        is_keyword = isinstance(value, str) and value.isidentifier()
        if key.rpartition("__")[2] in _BY_COLUMN and value is not None and not is_keyword:
            raise InputError(
                f"{key}={value!r} points at columns, but this table's text, dates or blanks must be encoded "
                "first, which moves them. Leave it out, or give a Pipeline of your own as model._target_."
            )


def assemble(steps: Steps, estimator: Any) -> Any:
    """Return the estimator behind these steps, or bare where there are none."""
    return Pipeline([*steps, ("model", estimator)]) if steps else estimator
