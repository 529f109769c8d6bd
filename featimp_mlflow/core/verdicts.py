"""What the intervals support saying about each subset."""

from collections.abc import Sequence

import numpy as np

from featimp_mlflow.core.intervals import Estimates
from featimp_mlflow.core.records import Subset

LEVEL = 0.05


def holm(p_values: np.ndarray, family: int) -> np.ndarray:
    """Return which p-values Holm's step-down procedure rejects in a family of this size."""
    order = np.argsort(p_values, kind="stable")
    rejected = np.zeros(len(order), dtype=bool)
    rejected[order] = np.logical_and.accumulate(p_values[order] <= LEVEL / (family - np.arange(len(order))))
    return rejected


def verdicts(
    scored: Sequence[Subset], found: Estimates, expected: Sequence[Subset], tolerance: float
) -> list[str]:
    """Give a verdict to each scored subset. `expected` also holds those that failed or are missing."""
    one_sided = np.where(found.mean > 0, found.p_value / 2, 1 - found.p_value / 2)
    small = (found.low >= -tolerance) & (found.high <= tolerance)
    important = holm(one_sided, len(expected)) & (found.low > 0) & ~small
    harmful = holm(1 - one_sided, len(expected)) & (found.high < 0) & ~small
    rows = {subset: row for row, subset in enumerate(scored) if subset.kind == "cluster"}
    cluster_of = {name: subset for subset in expected if subset.kind == "cluster" for name in subset.members}

    def verdict(row: int, subset: Subset) -> str:
        # The clusters in which other columns are left to stand in for this subset.
        touched = {cluster_of[name] for name in subset.members if name in cluster_of}
        around = [rows.get(each) for each in touched if not set(each.members) <= set(subset.members)]
        # They do when they surely keep half of what the whole cluster gives.
        replaced = any(
            other is not None
            and important[other]
            and found.high[row] <= max(tolerance, found.mean[other] / 2)
            for other in around
        )
        # A forest misses a copy only because it then draws the column half as often.
        if important[row] and not (subset.copied and replaced):
            return "important"
        if harmful[row]:
            return "harmful"
        if small[row] and all(other is not None and small[other] for other in around):
            return "negligible"
        return "redundant" if replaced else "inconclusive"

    return [verdict(row, subset) for row, subset in enumerate(scored)]
