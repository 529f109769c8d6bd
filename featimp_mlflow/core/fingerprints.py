"""Digests that tell whether two studies had the same data, folds and model."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featimp_mlflow.core.problem import Problem, Table


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray | pd.Series):
            if not isinstance(part.dtype, np.dtype) or part.dtype.kind not in "biuf":
                part = pd.util.hash_pandas_object(pd.Series(part).astype("str"), index=False)
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:32]


def _blocks(X: Table) -> Iterator[Any]:
    yield X.shape
    if sparse.issparse(X):
        yield from (X.indptr, X.indices, X.data)
    elif isinstance(X, pd.DataFrame):
        yield from (column for _, column in X.items())
    else:
        # In blocks of rows, so that no order of memory costs a whole copy.
        yield from (X[start : start + 4096].ravel() for start in range(0, len(X), 4096))


def recipe(value: Any) -> Any:
    """Describe an estimator, or any parameter of one, the same way in every process."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value).__qualname__, recipe(value.get_params(deep=False))
    if isinstance(value, Mapping):
        return sorted((str(key), recipe(each)) for key, each in value.items())
    if isinstance(value, set | frozenset):
        return sorted(repr(recipe(each)) for each in value)
    if isinstance(value, list | tuple | np.ndarray | pd.Index):
        return [recipe(each) for each in value]
    if isinstance(value, partial):
        return recipe((value.func, value.args, value.keywords))
    if isinstance(value, FunctionType):
        return value.__qualname__, recipe(value.__code__)
    if isinstance(value, CodeType):
        return value.co_names, recipe(value.co_consts)
    text = repr(value)
    if re.search(r" at 0x[0-9a-fA-F]+", text):
        plain = {key: each for key, each in getattr(value, "__dict__", {}).items() if np.isscalar(each)}
        return type(value).__qualname__, recipe(plain)
    return text


def recipe_digest(value: Any) -> str:
    """Digest a model, a scorer or some settings."""
    return _digest([recipe(value)])


def fingerprints(problem: Problem, model: Any) -> dict[str, str]:
    """Digest every row of the data, the target with its weights, the folds and the model."""
    folds = (rows for fold in problem.folds for rows in (len(fold.train), fold.train, fold.test))
    return {
        "data": _digest(chain([problem.features], _blocks(problem.X))),
        "target": _digest([problem.codes, problem.classes.tolist(), problem.positive, problem.weights]),
        "folds": _digest([*folds, problem.units]),
        "model": recipe_digest(model),
    }
