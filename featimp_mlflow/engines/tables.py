"""What the engines ask of a design, whether it is dense, sparse or deferred."""

import numpy as np
from scipy import sparse

from featimp_mlflow.core.algebra import row_chunks
from featimp_mlflow.core.problem import Table
from featimp_mlflow.engines.deferred import Deferred


def dense(X: Table) -> np.ndarray:
    """Return X as an array, without a copy if it is one."""
    return X.toarray() if sparse.issparse(X) else X


def at_hand(X: Table) -> Table:
    """Return X as an array or a CSR matrix, without a copy if it is one."""
    return X[:] if isinstance(X, Deferred) else X


def size_in_bytes(*tables: Table) -> int:
    """Return the memory that these arrays and CSR matrices hold. Deferred rows hold none."""
    held = (X for X in tables if not isinstance(X, Deferred))
    return sum(X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes for X in held)


def informative_columns(X: Table, intercept: bool) -> np.ndarray:
    """Mark the columns that are not all zero or, beside a free intercept, constant."""
    level = dense(X[:1])[0] if intercept else np.zeros(X.shape[1])
    found = np.zeros(X.shape[1], dtype=bool)
    for rows in row_chunks(*X.shape):
        rest = np.flatnonzero(~found)
        if not rest.size:
            break
        part = X.part(rows, rest)[:] if isinstance(X, Deferred) else dense(X[rows][:, rest])
        found[rest] = (part != level[rest]).any(axis=0)
    return found
