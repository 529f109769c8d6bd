"""A table of counts, as the rows that it stands for."""

from dataclasses import replace

import numpy as np

from featimp_mlflow.core.copies import is_count_table
from featimp_mlflow.core.inputs import Labelled
from featimp_mlflow.errors import InputError

MAX_CELLS = 50_000_000
NOTE = "The weights count cases, so the study has a row for each case."


def spelled_out(data: Labelled) -> tuple[Labelled, np.ndarray | None]:
    """Return the data to split at random and, if it was a table of counts, the row behind each of its rows.

    A fold that tested a whole count would train on the other classes of just those values.
    """
    counts = data.weights
    if counts is None or not data.classify or counts.max() == 1 or not is_count_table(data.X, data.y, counts):
        return data, None
    if counts.sum() * len(data.features) > MAX_CELLS:
        raise InputError(
            f"the weights count {counts.sum():,.0f} cases, and a study can take "
            f"{MAX_CELLS // len(data.features):,} of this table. Give the counts of a sample."
        )
    rows = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
    return replace(data.rows(rows), weights=None), rows
