"""Holding columns at one value, for models that must keep every column in its place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from featimp_mlflow.core.problem import Table


def typical(X: Table, columns: Sequence[int]) -> dict[int, Any]:
    """Return a value that each of these columns really takes: its lower median, or its mode if no number."""
    if sparse.issparse(X):
        return dict.fromkeys(columns, 0)
    return {j: _typical(X.iloc[:, j] if hasattr(X, "iloc") else pd.Series(X[:, j])) for j in columns}


def _typical(column: pd.Series) -> Any:
    present = column.dropna().infer_objects()
    if present.empty:
        return column.iloc[0]
    if present.dtype.kind in "biufmM":
        return present.iloc[np.argsort(present.to_numpy())[(len(present) - 1) // 2]]
    try:
        codes, levels = pd.factorize(present)
    except TypeError:  # cells that cannot be hashed, such as lists of tokens
        return present.iloc[0]
    return levels[np.bincount(codes).argmax()]


def held(X: Table, values: dict[int, Any]) -> Table:
    """Return a copy of the table with these columns constant and every dtype as it was."""
    if hasattr(X, "iloc"):
        X = X.copy(deep=False)
        for j, value in values.items():
            cell = pd.Series([value], dtype=X.dtypes.iloc[j])
            X.isetitem(j, cell.repeat(len(X)).set_axis(X.index))
        return X
    X = X.tocsr(copy=True) if sparse.issparse(X) else X.copy()
    if sparse.issparse(X):
        X.data[np.isin(X.indices, list(values))] = 0
        X.eliminate_zeros()
    else:
        for j, value in values.items():
            X[:, j].fill(value)
    return X


class PutBack(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Widen a table of the columns at `keep` to the layout of `template`, one row that fills the rest."""

    def __init__(self, template: Table, keep: tuple[int, ...]) -> None:
        self.template = template
        self.keep = keep

    def fit(self, X: Table, y: Any = None) -> "PutBack":
        self.n_features_in_ = X.shape[1]
        if hasattr(X, "iloc"):
            self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        return self

    def transform(self, X: Table) -> Table:
        if sparse.issparse(X):
            X = X.tocsr()
            layout = (X.data, np.array(self.keep, dtype=X.indices.dtype)[X.indices], X.indptr)
            return type(X)(layout, shape=(X.shape[0], self.template.shape[1])).sorted_indices()
        if not hasattr(self.template, "iloc"):
            wide = np.repeat(self.template, X.shape[0], axis=0)
            wide[:, list(self.keep)] = X
            return wide
        names = self.template.columns[list(self.keep)]
        X = X[names] if hasattr(X, "iloc") else pd.DataFrame(X, columns=names)
        wide = self.template.iloc[np.zeros(len(X), dtype=int)].set_axis(X.index)
        for source, j in enumerate(self.keep):
            wide.isetitem(j, X.iloc[:, source])
        return wide
