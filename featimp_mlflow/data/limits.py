"""The sizes past which a table is refused at once."""

from collections.abc import Mapping

import psutil

from featimp_mlflow.core.problem import Table
from featimp_mlflow.errors import InputError

MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_LEVELS = 100_000
_DUMMIES = 100
"""The most columns that a built-in model makes of one category."""
_COPIES = 3
"""How many times over the text of a file, or an encoded table, is in memory at the peak."""


def check_limits(X: Table, n_classes: int) -> None:
    """Refuse a table with too many features, or a target with too many classes."""
    check_width(X.shape[1])
    if n_classes > MAX_CLASSES:
        raise InputError(
            f"the target has {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. Set "
            "data.task=regression (in Python, pass a regressor) if it is a quantity, or merge rare classes."
        )


def check_width(features: int) -> None:
    """Refuse too many features."""
    if features > MAX_COLUMNS:
        raise InputError(
            f"the table has {features:,} features, and the limit is {MAX_COLUMNS:,}. "
            "Choose fewer with data.features or data.exclude (in Python, pass fewer columns)."
        )


def check_encoded_size(rows: int, columns: int, levels: Mapping[str, int]) -> None:
    """Refuse a category with too many levels, or a table whose dummies would not fit in memory."""
    for name, count in levels.items():
        if count > MAX_LEVELS:
            raise InputError(
                f"column {name!r} has {count:,} levels, and the limit is {MAX_LEVELS:,}. "
                "Add it to data.exclude, or merge its rare levels."
            )
    width = columns + sum(min(count, _DUMMIES) - 1 for count in levels.values())
    check_memory(
        8 * rows * width,
        f"the encoded table of {rows:,} rows and {width:,} columns",
        "Use fewer rows, or leave out columns with data.exclude.",
    )


def check_memory(size: int, what: str, remedy: str) -> None:
    """Refuse something of `size` bytes that this machine cannot work on."""
    # Not the free memory: the same study should not pass one minute and fail the next.
    total = psutil.virtual_memory().total
    if size * _COPIES > total:
        raise InputError(
            f"{what} needs at least {size * _COPIES / 1e9:,.1f} GB of memory, "
            f"and this machine has {total / 1e9:,.1f} GB. {remedy}"
        )
