"""Checking a table, a target and weights, and making a Problem of them."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featimp_mlflow.core.folds import FOLDS_KEY, Split
from featimp_mlflow.core.labels import label_text, positive_position
from featimp_mlflow.core.problem import Problem, Table, Task, take_columns, take_rows
from featimp_mlflow.errors import InputError


@dataclass(frozen=True)
class Labelled:
    """A checked table and target, before folds are drawn."""

    X: Table
    y: np.ndarray
    features: tuple[str, ...]
    weights: np.ndarray | None
    classify: bool

    def rows(self, rows: np.ndarray) -> "Labelled":
        """Only these rows."""
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, X=take_rows(self.X, rows), y=self.y[rows], weights=weights)

    def followed_by(self, X: Any, y: Any, weights: Any = None) -> "Labelled":
        """These rows, then test rows. Rows without weights weigh as much as the average one."""
        try:
            other = labelled(X, y, weights, self.classify)
        except InputError as error:
            raise InputError(f"in the test rows, {error}") from None
        if (self.y.dtype.kind in "OU") != (other.y.dtype.kind in "OU"):
            raise InputError(
                f"y holds labels such as {self.y.tolist()[0]!r}, and the test rows such as "
                f"{other.y.tolist()[0]!r}. Write the classes the same way in both."
            )
        joined = None
        if self.weights is not None:
            more = np.full(len(other.y), self.weights.mean()) if other.weights is None else other.weights
            joined = np.concatenate([self.weights, more])
        elif other.weights is not None:
            raise InputError("only the test rows have weights. Give sample_weight too, or leave them out.")
        return replace(self, X=_stacked(self, other), y=np.concatenate([self.y, other.y]), weights=joined)


def _stacked(first: Labelled, second: Labelled) -> Table:
    top, bottom = first.X, second.X
    if isinstance(top, pd.DataFrame) != isinstance(bottom, pd.DataFrame):
        raise InputError("only one of X and the test rows is a DataFrame. Give both in the same form.")
    if odd := sorted(set(first.features) ^ set(second.features)):
        raise InputError(f"the test rows and X differ in the column {odd[0]!r}. Give both the same columns.")
    if sparse.issparse(top):
        return sparse.vstack([top, type(top)(bottom)], "csr")
    if not isinstance(top, pd.DataFrame):
        return np.vstack([top, bottom.toarray() if sparse.issparse(bottom) else bottom])
    bottom = bottom.set_axis(second.features, axis="columns")[list(first.features)]
    joined = pd.concat([top, bottom.set_axis(top.columns, axis="columns")], ignore_index=True)
    # New levels go last, so that the training rows keep their codes and their order.
    for place, dtype in enumerate(top.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            column = joined.iloc[:, place].astype(object)
            new = column[~column.isin(dtype.categories)].dropna().unique()
            levels = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered) if len(new) else dtype
            joined.isetitem(place, column.astype(levels))
    return joined


def _array(values: Any) -> np.ndarray:
    """NumPy would turn the numbers of a list that also holds text into text, and refuse a ragged one."""
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    with suppress(ValueError):
        if (array := np.asarray(values)).dtype.kind != "U":
            return array
    return np.array(values, dtype=object)


def as_table(X: Any) -> tuple[Table, tuple[str, ...]]:
    """Return X as a DataFrame, an array or a CSR matrix, with a distinct name for each column."""
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        X = X.tocsr() if sparse.issparse(X) else _array(X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X has the shape {X.shape}. Give a table with a row for each case and a column for "
                         "each feature.")  # fmt: skip
    named = isinstance(X, pd.DataFrame)
    features = tuple(map(str, X.columns)) if named else tuple(f"x{i}" for i in range(X.shape[1]))
    name, count = Counter(features).most_common(1)[0]
    if count > 1:
        raise InputError(f"X has {count} columns named {name!r}. Give each column its own name.")
    return X, features


def one_per_row(values: Any, rows: int, key: str) -> np.ndarray:
    """Return a value for each row, by position: a Series' index is not read."""
    column = _array(values)
    if column.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{key} has the shape {column.shape}. Give one value for each of X's {rows} rows.")
    column = column.ravel()
    if blank := int(pd.isna(column).sum()):
        raise InputError(f"{key} is blank in {blank} rows. Leave those rows out.")
    # Nullable and object columns of numbers or booleans are labels that scikit-learn would refuse.
    return pd.Series(column).infer_objects().to_numpy() if column.dtype == object else column


def _numbers(values: np.ndarray, key: str, remedy: str) -> np.ndarray:
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InputError(f"{key} holds values that are not finite numbers. {remedy}")
    return values.astype(np.float64, copy=False)


def labelled(X: Any, y: Any, weights: Any, classify: bool) -> Labelled:
    """Check the shapes and values of what the user gave."""
    X, features = as_table(X)
    y = one_per_row(y, X.shape[0], "y")
    if not classify:
        y = _numbers(y, "the target", "A regressor needs numbers; for classes, use a classifier.")
    elif y.dtype.kind == "f" and not (np.isfinite(y) & (y == np.round(y))).all():
        raise InputError("the target is a quantity, and the model is a classifier. Use a regressor.")
    elif y.dtype == object and pd.api.types.infer_dtype(y) != "string":
        raise InputError(
            "the target's classes are neither all text nor all numbers. Convert them, as with y.astype(str)."
        )
    if weights is not None:
        weights = _numbers(
            one_per_row(weights, X.shape[0], "sample_weight"), "sample_weight", "Give numbers."
        )
        if weights.min() < 0 or weights.max() == 0:
            raise InputError(
                "sample_weight is negative in some rows, or zero in all. Give weights of 0 or more."
            )
    return Labelled(X, y, features, weights, classify)


def encode(data: Labelled) -> tuple[Task, np.ndarray, np.ndarray]:
    """Return the task, the sorted classes and each row's position in them."""
    y = data.y
    if not data.classify:
        if y.min() == y.max():
            raise InputError(f"the target is {y[0]:g} in every row. Choose a target that varies.")
        return "regression", np.empty(0), y
    codes, classes = pd.factorize(y, sort=True)
    if len(classes) < 2:
        raise InputError(f"the target has one class, {label_text(y[0])!r}. Give rows of two or more.")
    return "binary" if len(classes) == 2 else "multiclass", classes.astype(y.dtype), codes


def make_problem(data: Labelled, split: Split, seed: int, positive_class: Any = None) -> Problem:
    """Join a table to its folds, and check that each fold can be fitted and scored."""
    task, classes, codes = encode(data)
    for number, fold in enumerate(split.folds, 1):
        if data.classify and np.ptp(codes[fold.train]) == 0:
            raise InputError(
                f"the training rows of fold {number} hold only the class "
                f"{label_text(data.y[fold.train[0]])!r}. Give more rows of the others, or change {FOLDS_KEY}."
            )
        if data.weights is not None and not (
            data.weights[fold.train].any() and data.weights[fold.test].any()
        ):
            raise InputError(
                f"all weights are zero on one side of fold {number}. Leave out rows of zero weight."
            )
    positive = positive_position(classes.tolist(), positive_class) if task == "binary" else 1
    return Problem(
        data.X,
        data.y,
        task,
        data.features,
        split.folds,
        classes,
        codes,
        positive,
        data.weights,
        split.units,
        seed,
    )


def held_out_problem(training: Problem, data: Labelled, split: Split) -> Problem:
    """The problem of an elimination's final scores, whose metrics were chosen for the training rows."""
    positive = training.classes.tolist()[training.positive] if training.task == "binary" else None
    problem = make_problem(data, split, training.seed, positive)
    if problem.task != training.task:
        unseen = np.setdiff1d(problem.classes, training.classes).tolist()[0]
        raise InputError(
            f"the class {label_text(unseen)!r} is only in the test rows, and the training rows have "
            "two others. Leave its rows out, or give the training rows some."
        )
    return problem


def narrowed(problem: Problem, keep: list[int]) -> Problem:
    """The same problem with only these columns."""
    features = tuple(problem.features[column] for column in keep)
    return replace(problem, X=take_columns(problem.X, keep), features=features)
