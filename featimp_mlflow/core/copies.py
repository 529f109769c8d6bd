"""Rows that repeat: copies, which a split must keep together, and counts, which it must part."""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from featimp_mlflow.core.problem import Table

_FEW = 4
"""So few repeats change no result, and are no reason to leave the ordinary folds."""
_FEW_COMBINATIONS = 30


def copy_units(X: Table, y: np.ndarray) -> np.ndarray | None:
    """Return an integer a row, shared by rows equal in features and target.

    Return None when chance explains the repeats. Keeping those together would hide from each
    training set the very combinations that it is then tested on.
    """
    n = X.shape[0]
    rng = np.random.default_rng(0)
    if (features := _row_keys(X, _FEW)) is None:
        return None
    target = _keys(y, X.shape[1])
    units, distinct = pd.factorize(features + target)
    copies = n - len(distinct)
    if copies <= _FEW or len(distinct) < min(_FEW_COMBINATIONS, n / 10):
        return None

    shuffled = target.copy()
    for _, keys in _columns(X):
        shuffled[rng.choice(n, len(keys), replace=False)] += keys
    # Shuffling underrates chance when columns are related. But chance also makes rows with equal
    # features and different targets, which copying never does.
    agree = _pairs(target) / (n * (n - 1.0))
    odds = 4 * agree / max(1 - agree, 1 / n)
    chance = _repeats(shuffled) + odds * (_repeats(features) - copies)
    # Many rows with the same features, as a shop's customers have, make one conflict but many such pairs.
    if len(distinct) * 10 < n and _pairs(units) <= 2 * odds * (_pairs(features) - _pairs(units)):
        return None
    return units if copies > 2 * chance + _FEW else None


def is_count_table(X: Table, y: np.ndarray, weights: np.ndarray) -> bool:
    """Return whether each row is one combination of values and class, and its weight the count of those.

    A survey, whose weights may be whole numbers too, has a row for each person.
    """
    if (weights != weights.round()).any() or (features := _row_keys(X, 0)) is None:
        return False
    shared = pd.Series(features).duplicated(keep=False).mean()
    return bool(shared > 0.5 and not _repeats(features + _keys(y, X.shape[1])))


def _row_keys(X: Table, few: int) -> np.ndarray | None:
    """Return a key for each row's cells, or None as soon as it is clear that no more than a few repeat."""
    features = np.zeros(X.shape[0], np.uint64)
    for count, (rows, keys) in enumerate(_columns(X), start=1):
        features[rows] += keys
        # After 1, 2, 4, ... columns: one measured column usually tells all the rows apart.
        if count & (count - 1) == 0 and _repeats(features) <= few:
            return None
    return features


def _pairs(keys: np.ndarray) -> float:
    sizes = np.bincount(pd.factorize(keys)[0])
    return float((sizes * (sizes - 1.0)).sum())


def _repeats(keys: np.ndarray) -> int:
    return len(keys) - len(pd.unique(keys))


def _columns(X: Table) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each column's stored rows and a key for each of their cells."""
    if not hasattr(X, "tocsc"):
        for j in range(X.shape[1]):
            yield slice(None), _keys(X.iloc[:, j] if hasattr(X, "iloc") else X[:, j], j)
        return
    X = X.tocsc(copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    columns = np.repeat(np.arange(X.shape[1]), np.diff(X.indptr))
    # Sparse columns are mostly empty, so none tells the rows apart and all are keyed at once.
    keys = _keys(X.data, columns)
    for start, stop in zip(X.indptr[:-1], X.indptr[1:], strict=True):
        yield X.indices[start:stop], keys[start:stop]


def _keys(values: Any, column: int | np.ndarray) -> np.ndarray:
    """Return 64 scrambled bits a cell, so that a row's sum stands for the row."""
    try:
        codes = pd.factorize(values)[0]
    except (TypeError, NotImplementedError):
        codes = pd.factorize(np.array([pickle.dumps(cell) for cell in values], dtype=object))[0]
    return pd.util.hash_array(codes.astype(np.int64) + 2 + (np.int64(1) << 40) * column)
