"""Columns that the user should hear about: constant ones, and those that give the target away."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from featimp_mlflow.core.names import some_names
from featimp_mlflow.core.problem import Table, Task, take_columns, take_rows

_SAMPLE = 2_000
_BLOCK = 500
_LEAK = 0.04
"""The share of the target's disorder that a leak may leave: about one wrong class in a hundred."""


def remarks(X: Table, y: np.ndarray, task: Task, names: Sequence[str] | None = None) -> tuple[str, ...]:
    """Return sentences on constant columns and on columns that give the target away."""
    if names is None:
        names = [str(name) for name in getattr(X, "columns", range(X.shape[1]))]
    rows, target = _sample(y, task)
    sample = take_rows(X, rows)
    flat, leaks = [], []
    for start in range(0, X.shape[1], _BLOCK):
        block = _numbers(take_columns(sample, range(start, min(start + _BLOCK, X.shape[1]))))
        flat += (start + np.flatnonzero(_constant(block))).tolist()
        leaks += [names[start + j] for j in np.flatnonzero(_gives_away(block, target, task)).tolist()]
    said = []
    if constant := [names[j] for j in _constant_throughout(X, flat)]:
        said.append(f"Constant, and kept in the model: {some_names(constant, 20)}.")
    if leaks:
        gives, it = ("gives", "it") if len(leaks) == 1 else ("each give", "one")
        said.append(
            f"{some_names(leaks)} {gives} the target away, almost row for row. If {it} is not known at the "
            "time of prediction, leave it out with data.exclude (in Python, drop it from X)."
        )
    return tuple(said)


def _sample(y: np.ndarray, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows in random order, and their classes or the ranks of their values."""
    rng = np.random.default_rng(0)
    if task == "regression":
        rows = rng.choice(len(y), min(len(y), _SAMPLE), replace=False)
        return rows, pd.Series(np.asarray(y)[rows]).rank().to_numpy()
    codes, classes = pd.factorize(np.asarray(y))
    # As many from a rare class as from a common one, where there are that many.
    rows = rng.permutation(len(y))
    place = pd.Series(rows).groupby(codes[rows]).cumcount().to_numpy()
    rows = rng.permutation(rows[place < max(_SAMPLE // len(classes), 10)])
    return rows, codes[rows]


def _numbers(X: Table) -> np.ndarray:
    """Return a row of floats for each column, equal where the cells are; blanks sort last."""
    X = X.toarray() if hasattr(X, "toarray") else X
    frame = pd.DataFrame(X)
    if all(kind.kind in "iufb" for kind in frame.dtypes):
        values = frame.to_numpy(np.float64, na_value=np.nan).T
    else:
        values = np.array([_column_numbers(column) for _, column in frame.items()], np.float64)
    return np.ascontiguousarray(np.where(np.isnan(values), np.inf, values))


def _column_numbers(column: pd.Series) -> Any:
    if column.dtype.kind in "iufb":
        return column.to_numpy(np.float64, na_value=np.nan)
    # Text is numbered by first appearance: sorted by name, unrelated levels would be no less mixed.
    return pd.factorize(column.astype("str") if column.dtype == object else column, column.dtype.kind == "M")[
        0
    ]


def _constant(block: np.ndarray) -> np.ndarray:
    return (block == block[:, :1]).all(axis=1)


def _constant_throughout(X: Table, columns: Sequence[int]) -> list[int]:
    if columns and hasattr(X, "tocsc"):
        some = take_columns(X, columns)
        same = np.ravel(some.max(axis=0).toarray() == some.min(axis=0).toarray())
        return [j for j, constant in zip(columns, same, strict=True) if constant]
    return [j for j in columns if _constant(_numbers(take_columns(X, [j])))[0]]


def _gives_away(block: np.ndarray, target: np.ndarray, task: Task) -> np.ndarray:
    """Return which columns, when the rows are sorted by them, leave the target sorted too.

    That holds for a copy, a recoding, a threshold, and a column filled in for one class only.
    """

    def disorder(ordered: np.ndarray) -> np.ndarray:
        steps = np.diff(ordered, axis=-1)
        return np.abs(steps).sum(axis=-1) if task == "regression" else np.count_nonzero(steps, axis=-1)

    least, chance = disorder(np.sort(target)), disorder(target)
    if len(target) < 20 or chance < 4 * least:
        return np.zeros(len(block), bool)
    leaks = disorder(target[np.argsort(block, axis=1)]) - least <= _LEAK * (chance - least)
    if task != "regression" and chance < 100:
        # Among few rows an honest measurement can part the classes, as petals do two kinds of iris.
        for j in np.flatnonzero(leaks):
            leaks[j] = len(np.unique(block[j])) <= 2 * (least + 1)
    return leaks
