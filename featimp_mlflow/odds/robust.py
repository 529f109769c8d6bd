"""What weights mean, and standard errors for weighted or grouped rows."""

from typing import Any

import numpy as np
import pandas as pd

from featimp_mlflow.core.algebra import row_chunks
from featimp_mlflow.core.copies import is_count_table
from featimp_mlflow.errors import InputError
from featimp_mlflow.odds.inputs import Inputs, one_per_row


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return the weights as floats, or raise InputError."""
    given = one_per_row(sample_weight, n_rows, "sample_weight")
    try:
        weights = given.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The weights must be numbers ({error}). Give one number a row.") from None
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any() or not weights.any():
        raise InputError(
            f"A weight is {weights[bad.argmax()]}. Weights must be finite, not negative and not all zero; "
            "correct or drop those rows."
        )
    return weights


def are_counts(weights: np.ndarray, inputs: Inputs) -> bool:
    """Return whether the weights count observations, rather than say how much each row matters."""
    if (weights != weights.round()).any():
        return False
    # One weight for each class balances the classes, and adds no observation.
    if all(np.ptp(weights[inputs.codes == code]) == 0 for code in range(len(inputs.classes))):
        return bool((weights == 1).all())
    if weights.min() == 1:
        return True
    values = pd.DataFrame({place: column.values for place, column in enumerate(inputs.columns)})
    return is_count_table(values, inputs.codes, weights)


def sandwich(
    matrix: np.ndarray, residuals: np.ndarray, covariance: np.ndarray, groups: np.ndarray | None, n_obs: float
) -> np.ndarray:
    """Return the robust covariance over rows, or over groups with Stata's small-sample factor."""
    meat = np.zeros_like(covariance)
    # Rows go by in group order, so only the last group of a chunk can be unfinished.
    order = np.arange(matrix.shape[1]) if groups is None else np.argsort(groups, kind="stable")
    unfinished, last = np.zeros(len(covariance)), -1
    for part in row_chunks(len(order), len(covariance), least=512):
        rows = order[part]
        scores = (residuals[:, None, rows] * matrix[:, rows]).reshape(len(covariance), -1)
        units = rows if groups is None else groups[rows]
        sums = np.add.reduceat(scores, np.flatnonzero(np.diff(units, prepend=-1)), axis=1)
        if units[0] == last:
            sums[:, 0] += unfinished
        else:
            meat += np.outer(unfinished, unfinished)
        meat += sums[:, :-1] @ sums[:, :-1].T
        unfinished, last = sums[:, -1], units[-1]
    meat += np.outer(unfinished, unfinished)
    if groups is not None:
        n_groups = groups.max() + 1
        meat *= n_groups / (n_groups - 1) * (n_obs - 1) / max(n_obs - len(covariance), 1)
    return covariance @ meat @ covariance
