"""The estimators inside a model."""

from collections.abc import Iterator
from typing import Any


def parts(value: Any, frozen: bool = False) -> Iterator[Any]:
    """Yield a model and every estimator and splitter inside it, those in search grids too.

    What a FrozenEstimator holds is never refitted, and is yielded only with `frozen`.
    """
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts(item, frozen)
    elif isinstance(value, type):
        return
    elif hasattr(value, "get_params"):
        yield value
        if frozen or type(value).__name__ != "FrozenEstimator":
            yield from parts(value.get_params(deep=False), frozen)
    elif hasattr(value, "get_n_splits"):
        yield value
