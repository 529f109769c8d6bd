"""A model for some of a table's columns, which is fitted on them and asks for no others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from featimp_mlflow.core.problem import Table, take_columns, take_rows
from featimp_mlflow.engines.anatomy import by_name, is_skipped, kind, selected
from featimp_mlflow.engines.columnwise import NO_FEATURE, is_columnwise, trace
from featimp_mlflow.engines.estimators import quiet
from featimp_mlflow.engines.holding import PutBack, held, typical
from featimp_mlflow.engines.recipe import distinct
from featimp_mlflow.engines.removal import WRAPPERS, category_settings, is_free, narrowed, takes_any_width

_ONE_ENTRY_PER_COLUMN = {"categories", "drop", "n_bins", "min_categories", "monotonic_cst"}


class _NeedsEveryColumn(Exception):
    """The model cannot be rewritten for fewer columns."""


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
    row = held(take_rows(X, np.arange(1)), typical(X, range(X.shape[1])))
    if not hasattr(row, "iloc"):
        return row
    row = row.reset_index(drop=True)
    for j, dtype in enumerate(row.dtypes):
        if dtype == "category" and j in keep:  # the caller supplies this column, levels and all
            row.isetitem(j, row.iloc[:, j].astype(object))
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
        return model.set_params(keep=tuple(model.keep[j] for j in keep))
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
    if kind(first) == "PutBack":
        return [head, *later]
    if not is_columnwise(first) or (np.diff(keep) < 0).any():
        raise _NeedsEveryColumn
    # A later step addresses this one's output, and only a fit shows what that looks like.
    try:
        with quiet():
            output = (fitted := clone(first)).fit_transform(X)
    except (TypeError, ValueError) as error:  # it needs the target
        raise _NeedsEveryColumn from error
    if hasattr(output, "columns") and not (hasattr(X, "iloc") and hasattr(output, "iloc")):
        raise _NeedsEveryColumn  # made-up names such as x3 would shift
    origins = trace(fitted, np.arange(X.shape[1]))
    output = output.tocsr() if sparse.issparse(output) else output
    return [head, *_rewritten_steps(later, output, np.flatnonzero(np.isin(origins, [*keep, NO_FEATURE])))]


def _branch_columns(step: Any, X: Table) -> list[tuple[Any, np.ndarray]]:
    """Return each branch's selector, called if it is a function, and the positions that it picks."""
    selectors = [selector(X) if callable(selector) else selector for _, _, selector in step.transformers]
    try:
        return [
            (selector, selected(selector, getattr(X, "columns", None), X.shape[1])) for selector in selectors
        ]
    except LookupError as error:  # the fit will name the missing column
        raise _NeedsEveryColumn from error


def _same_output(step: Any, X: Table, keep: np.ndarray) -> bool:
    """Tell whether a step is a ColumnTransformer that reads none of the missing columns."""
    return (
        kind(step) == "ColumnTransformer"
        and step.remainder == "drop"
        and hasattr(X, "iloc")
        and all(
            inner == "drop" or np.isin(columns, keep).all()
            for (_, inner, _), (_, columns) in zip(step.transformers, _branch_columns(step, X), strict=True)
        )
    )


def _rewritten_branches(step: Any, X: Table, keep: np.ndarray) -> Any:
    position = {old: new for new, old in enumerate(keep.tolist())}
    unused = np.ones(X.shape[1], dtype=bool)
    branches = []
    for (name, inner, given), (selector, columns) in zip(
        step.transformers, _branch_columns(step, X), strict=True
    ):
        unused[columns] = False
        stays = np.isin(columns, keep)
        left = [X.columns[j] if by_name(selector) else position[j] for j in columns[stays].tolist()]
        if left:
            inner = _rewritten(inner, take_columns(X, columns), np.flatnonzero(stays))
        # An emptied branch stays, so that a search grid can still name it. A scalar asks for one dimension.
        selector = left[0] if left and np.isscalar(selector) else left
        branches.append((name, inner, given if kind(given) == "make_column_selector" else selector))
    remaining = np.flatnonzero(unused)
    if (left_over := np.searchsorted(remaining, keep[unused[keep]])).size:
        step.set_params(remainder=_rewritten(step.remainder, take_columns(X, remaining), left_over))
    return step.set_params(transformers=branches)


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
