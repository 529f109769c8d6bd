"""Checking a table, a target and weights, and making a Problem of them."""

from collections import Counter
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

    def followed_by(self, other: "Labelled") -> "Labelled":
        """These rows, then the other's. Rows without weights weigh as much as the average one."""
        if set(other.features) != set(self.features):
            odd = sorted(set(other.features) ^ set(self.features))[0]
            raise InputError(f"the test rows and X differ in the column {odd!r}. Give both the same columns.")
        if isinstance(self.X, pd.DataFrame):
            X = pd.concat([self.X, other.X], ignore_index=True)
            X = X.astype(dict.fromkeys(self.X.select_dtypes("category"), "category"))
        else:
            X = (
                sparse.vstack([self.X, other.X], "csr")
                if sparse.issparse(self.X)
                else np.vstack([self.X, other.X])
            )
        weights = self.weights
        if weights is not None:
            more = np.full(len(other.y), weights.mean()) if other.weights is None else other.weights
            weights = np.concatenate([weights, more])
        return replace(self, X=X, y=np.concatenate([self.y, other.y]), weights=weights)


def as_table(X: Any) -> tuple[Table, tuple[str, ...]]:
    """Return X as a DataFrame, an array or a CSR matrix, with a distinct name for each column."""
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X has the shape {X.shape}. Give a table with a row for each case and a column for "
                         "each feature.")  # fmt: skip
    named = isinstance(X, pd.DataFrame)
    features = tuple(map(str, X.columns)) if named else tuple(f"x{i}" for i in range(X.shape[1]))
    name, count = Counter(features).most_common(1)[0]
    if count > 1:
        raise InputError(f"X has {count} columns named {name!r}. Give each column its own name.")
    return X, features


def _column(values: Any, rows: int, key: str) -> np.ndarray:
    if np.shape(values) not in ((rows,), (rows, 1)):
        raise InputError(
            f"{key} has the shape {np.shape(values)}. Give one value for each of X's {rows} rows."
        )
    column = np.ravel(np.asarray(values))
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
    y = _column(y, X.shape[0], "y")
    if not classify:
        y = _numbers(y, "the target", "A regressor needs numbers; for classes, use a classifier.")
    elif y.dtype.kind == "f" and (y != np.round(y)).any():
        raise InputError("the target is a quantity, and the model is a classifier. Use a regressor.")
    elif y.dtype == object and pd.api.types.infer_dtype(y) != "string":
        raise InputError("the target mixes text with other values. Convert it, as with y.astype(str).")
    if weights is not None:
        weights = _numbers(_column(weights, X.shape[0], "sample_weight"), "sample_weight", "Give numbers.")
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
        raise InputError(
            f"the target has one class, {label_text(y[0])!r}. Give rows of two or more."
        )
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


def narrowed(problem: Problem, keep: list[int]) -> Problem:
    """The same problem with only these columns."""
    features = tuple(problem.features[column] for column in keep)
    return replace(problem, X=take_columns(problem.X, keep), features=features)
