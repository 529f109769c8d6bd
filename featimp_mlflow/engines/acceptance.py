"""Checks that decide whether a shortcut engine may stand in for an estimator."""

from collections.abc import Collection
from typing import Any


def unknown_parameter(estimator: Any, known: Collection[str]) -> str | None:
    """Name in a clause a parameter outside `known`, such as a newer scikit-learn would add."""
    for name in estimator.get_params(deep=False):
        if name not in known:
            return f"it does not know {type(estimator).__name__}'s parameter {name!r}"
    return None
