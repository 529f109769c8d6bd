"""A model for some of a table's columns, which is fitted on them and asks for no others."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from featimp_mlflow.core.problem import Table, take_columns
from featimp_mlflow.engines.anatomy import branches, by_name, is_skipped, kind
from featimp_mlflow.engines.columnwise import NO_FEATURE, is_columnwise, trace
from featimp_mlflow.engines.estimators import quiet
from featimp_mlflow.engines.holding import PutBack, held, typical
from featimp_mlflow.engines.recipe import distinct
from featimp_mlflow.engines.removal import WRAPPERS, category_settings, is_free, narrowed, takes_any_width

_ONE_ENTRY_PER_COLUMN = {"categories", "drop", "n_bins", "min_categories", "monotonic_cst"}


class _NeedsEveryColumn(Exception):
    """The model cannot be rewritten for fewer columns."""


@quiet()
def restrict(model: Any, X: Table, keep: Sequence[int]) -> Any:
    """Return an unfitted model for `take_columns(X, keep)`.

    The other columns are removed wherever the model allows it. Elsewhere a first step puts them back
    as constants taken from `X`, which should therefore hold no test rows.
    """
    positions = np.array(keep, dtype=int)
    try:
        return _rewritten(clone(model), X, positions)
    except _NeedsEveryColumn:
        put_back = ("put_back", PutBack(_template(X, positions), tuple(positions.tolist())))
        model = clone(model)
        return Pipeline(
            distinct([put_back, *(model.steps if kind(model) == "Pipeline" else [("model", model)])])
        )


def _template(X: Table, keep: np.ndarray) -> Table:
    """Return one row with a constant for each missing column. It is logged with the model."""
    values = typical(X, np.setdiff1d(np.arange(X.shape[1]), keep).tolist())
    if sparse.issparse(X):
        return type(X)((1, X.shape[1]))
    for j, value in values.items():
        column = X.iloc[:, j] if hasattr(X, "iloc") else X[:, j]
        if isinstance(value, str) and pd.Series(column).isin([value]).sum() <= max(1, len(X) / 100):
            # A rare text may be somebody's name. Its outline is enough for a step that parses it.
            values[j] = re.sub(r"\d", "1", re.sub(r"[^\W\d]", "x", value))
    if not hasattr(X, "iloc"):
        return held(np.zeros_like(X[:1]), values)
    row = pd.DataFrame(0, index=[0], columns=X.columns)
    for j, value in values.items():
        dtype = X.dtypes.iloc[j]
        row.isetitem(j, pd.Series([value], dtype="category" if dtype == "category" else dtype))
    return row


def _rewritten(model: Any, X: Table, keep: np.ndarray) -> Any:
    """Rewrite a clone, which would have been given `X`, for the columns at `keep`."""
    if np.array_equal(keep, np.arange(X.shape[1])) or takes_any_width(model, paired=False):
        return model
    name = kind(model)
    if name == "Pipeline":
        return model.set_params(steps=_rewritten_steps(model.steps, X, keep))
    if name == "ColumnTransformer":
        return _rewritten_branches(model, X, keep)
    if name == "PutBack":
        places = np.array(model.keep)[keep]
        return PutBack(_template(model.transform(X), places), tuple(places.tolist()))
    if name in WRAPPERS or name == "FeatureUnion":
        return _rewritten_members(model, X, keep)
    if not name:
        raise _NeedsEveryColumn
    names, count = getattr(X, "columns", None), X.shape[1]
    model = narrowed(model, names, count, keep)
    settled = dict.fromkeys(category_settings(model))
    for key, value in model.get_params(deep=False).items():
        if key in _ONE_ENTRY_PER_COLUMN and isinstance(value, list | tuple | np.ndarray):
            model.set_params(**{key: [value[j] for j in keep]})
            settled[key] = None
        elif key == "monotonic_cst" and isinstance(value, dict) and names is not None:
            model.set_params(monotonic_cst={k: sign for k, sign in value.items() if k in names[keep]} or None)
            settled[key] = None
    if not takes_any_width(clone(model).set_params(**settled), paired=False):
        raise _NeedsEveryColumn
    return model


def _rewritten_steps(steps: list[tuple[str, Any]], X: Table, keep: np.ndarray) -> list[tuple[str, Any]]:
    (name, first), *later = steps
    if is_skipped(first) and later:
        return [(name, first), *_rewritten_steps(later, X, keep)]
    head = (name, _rewritten(clone(first, safe=False), X, keep))
    if all(takes_any_width(step, paired=False) for _, step in later) or _same_output(first, X, keep):
        return [head, *later]
    if not is_columnwise(first) or (np.diff(keep) < 0).any():
        raise _NeedsEveryColumn
    # A later step addresses this one's output, and only a fit shows what that looks like.
    try:
        output = (fitted := clone(first)).fit_transform(X)
    except (TypeError, ValueError) as error:  # it needs the target
        raise _NeedsEveryColumn from error
    if hasattr(output, "columns") and not (hasattr(X, "iloc") and hasattr(output, "iloc")):
        raise _NeedsEveryColumn  # made-up names such as x3 would shift
    origins = trace(fitted, np.arange(X.shape[1]))
    output = output.tocsr() if sparse.issparse(output) else output
    return [head, *_rewritten_steps(later, output, np.flatnonzero(np.isin(origins, [*keep, NO_FEATURE])))]


def _same_output(step: Any, X: Table, keep: np.ndarray) -> bool:
    """Tell whether a step puts the missing columns back, or reads none of them."""
    return kind(step) == "PutBack" or (
        kind(step) == "ColumnTransformer"
        and hasattr(X, "iloc")  # an array's made-up names, such as x3, would shift
        and not (np.diff(keep) < 0).any()
        and all(inner == "drop" or np.isin(columns, keep).all() for inner, _, columns in branches(step, X))
    )


def _rewritten_branches(step: Any, X: Table, keep: np.ndarray) -> Any:
    try:
        *found, (_, _, remaining) = branches(step, X)
    except LookupError as error:  # the fit will name the missing column
        raise _NeedsEveryColumn from error
    position = {old: new for new, old in enumerate(keep.tolist())}
    rewritten = []
    for (name, _, given), (inner, selector, columns) in zip(step.transformers, found, strict=True):
        stays = np.isin(columns, keep)
        left = [X.columns[j] if by_name(selector) else position[j] for j in columns[stays].tolist()]
        if left:
            inner = _rewritten(clone(inner, safe=False), take_columns(X, columns), np.flatnonzero(stays))
        # An emptied branch stays, so that a search grid can still name it. A scalar asks for one dimension.
        selector = left[0] if left and np.isscalar(selector) else left
        rewritten.append((name, inner, given if kind(given) == "make_column_selector" else selector))
    if (left_over := np.searchsorted(remaining, keep[np.isin(keep, remaining)])).size:
        step.set_params(remainder=_rewritten(step.remainder, take_columns(X, remaining), left_over))
    return step.set_params(transformers=rewritten)


def _rewritten_members(model: Any, X: Table, keep: np.ndarray) -> Any:
    for key, value in model.get_params(deep=False).items():
        if key in ("estimator", "regressor"):
            model.set_params(**{key: _rewritten(value, X, keep)})
        elif key in ("estimators", "transformer_list"):
            model.set_params(**{key: [(name, _rewritten(member, X, keep)) for name, member in value]})
        elif key == "final_estimator" and not model.passthrough:
            continue  # it sees only the members' predictions
        elif key != "func" and not is_free(key, value, paired=False):
            raise _NeedsEveryColumn
    return model
