"""What the engines ask of a design, whether it is dense, sparse or deferred."""

import math
import mmap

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


def passing(shape: tuple[int, int], dtype: type) -> np.ndarray:
    """Return an empty array for a large, short-lived copy, whose memory goes back to the system with it.

    glibc keeps a freed array of under 32 MB for the thread that made it, where no larger one can use it.
    """
    try:
        pages = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, flags=mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_HUGEPAGE)  # as NumPy asks for its own large arrays
    except (AttributeError, OSError):  # not Linux, or no memory, which NumPy reports better
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, pages)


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
