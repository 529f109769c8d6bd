"""A file's column of row weights."""

import numpy as np
import pandas as pd

from featimp_mlflow.errors import InputError


def read_weights(column: pd.Series) -> np.ndarray:
    """Return the weights as floats, or raise InputError."""
    weights = pd.to_numeric(column.astype("str") if column.dtype.kind == "M" else column, errors="coerce")
    bad = ~(weights >= 0).to_numpy()
    if bad.any() or not weights.any():
        cell = column.iloc[bad.argmax()]
        found = "only zeros" if not bad.any() else "a blank" if pd.isna(cell) else repr(str(cell))
        raise InputError(
            f"the weights in {column.name!r} hold {found}. Each must be a number of 0 or more, "
            "and some above 0. Correct them, or set data.weight to another column."
        )
    return weights.to_numpy(np.float64, copy=True)


def weight_unit(weights: np.ndarray) -> float:
    """Return what to divide the weights by for a built-in model, whose penalties assume about 1 a row.

    Weights that add up to 1 would flatten it. Whole numbers may be counts, and keep their size.
    """
    mean = float(weights.mean())
    return 1.0 if 0.1 <= mean <= 10 or (weights == weights.round()).all() else mean
