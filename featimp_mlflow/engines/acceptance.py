"""Checks that decide whether a shortcut engine may stand in for an estimator."""

import warnings
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.class_weight import compute_class_weight

from featimp_mlflow.core.algebra import row_chunks
from featimp_mlflow.core.problem import Table
from featimp_mlflow.engines.deferred import Deferred
from featimp_mlflow.engines.estimators import quiet
from featimp_mlflow.engines.interface import Design, Shortcut, Solver
from featimp_mlflow.engines.tables import dense


def unknown_parameter(estimator: Any, known: Collection[str]) -> str | None:
    """Name in a clause a parameter outside `known`, such as a newer scikit-learn would add."""
    for name in estimator.get_params(deep=False):
        if name not in known:
            return f"it does not know {type(estimator).__name__}'s parameter {name!r}"
    return None


def unknown_estimator(estimator: Any, known: Mapping[type, Collection[str]]) -> str | None:
    """Say in a clause why this is not one of these exact classes with valid, known parameters."""
    if type(estimator) not in known:
        return f"it takes only {', '.join(kind.__name__ for kind in known)}"
    try:
        estimator._validate_params()
    except ValueError:
        return "a parameter has a value that scikit-learn refuses"
    return unknown_parameter(estimator, known[type(estimator)])


def unusable_data(estimator: Any, design: Design) -> str | None:
    """Say in a clause what in the data is left for the estimator itself to handle or refuse."""
    for X in (design.X_train, design.X_test):
        if isinstance(X, Deferred):
            continue
        values = X.data if sparse.issparse(X) else X
        if not all(np.isfinite(values[rows]).all() for rows in row_chunks(len(values), X.shape[1])):
            return "the design has blank or infinite values"
    if is_classifier(estimator):
        if (design.y_train == design.y_train[0]).all():
            return "the training rows hold one class"
        if not _valid_class_weight(estimator.class_weight, design.y_train):
            return "class_weight is negative or does not match the classes"
    elif design.y_train.dtype.kind not in "biuf" or not np.isfinite(design.y_train).all():
        return "the target is not all finite numbers"
    if design.weights is not None and not (design.weights.min() >= 0 and design.weights.any()):
        return "the weights are negative or all zero"
    return None


def too_sparse(X: Table, unknowns: int) -> str | None:
    """Say in a clause that iterative refits would beat dense algebra on this many unknowns."""
    rows = X.shape[0]
    if (rows + unknowns) * unknowns**2 < 1e9:
        return None
    # A row of a one-hot design has one entry for each feature, so this also counts the refits.
    if unknowns > 60 * (X[:: 1 + rows // 100] != 0).sum(axis=1).mean():
        return f"refitting is faster on a design of {X.shape[1]:,} columns that are mostly zeros"
    return None


def own_fit(estimator: Any, X: Table, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """Fit a copy of the user's estimator, without its warnings or progress lines."""
    model = clone(estimator)
    if getattr(model, "verbose", 0):
        model.set_params(verbose=0)
    # The estimator makes no second copy of rows that it may overwrite, or that come in row order.
    if isinstance(X, Deferred) and hasattr(model, "copy_X"):
        X, model = X[:], model.set_params(copy_X=False)
    elif isinstance(X, Deferred):
        X = X.fill(np.empty(X.shape))
    with quiet():
        return model.fit(X, y, sample_weight=weights)


def checked_solver(shortcut: Shortcut, estimator: Any, design: Design) -> tuple[Solver, str | None]:
    """Return the shortcut's solver, and how it disagrees with the estimator's own fit if it does.

    The two run side by side, since nothing else can start until they agree.
    """
    # This fit only checks. If it stops short and so disagrees, the refits that follow warn for themselves.
    with quiet(), warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(1) as pool:
        solving = pool.submit(shortcut.solver, estimator, design)
        try:
            model = own_fit(estimator, design.X_train, design.y_train, design.weights)
        except (TypeError, ValueError):  # a refit then reports the error
            return solving.result(), "the estimator's own fit fails"
        return solving.result(), shortcut.disagreement(solving.result(), model, design)


def probe_rows(design: Design) -> np.ndarray:
    """Return rows on which to compare two fits. A test fold alone may be too small to tell."""
    return np.vstack([dense(X[:: 1 + X.shape[0] // 1000]) for X in (design.X_train, design.X_test)])


def _valid_class_weight(class_weight: Any, y: np.ndarray) -> bool:
    if not isinstance(class_weight, dict):
        return True
    try:
        return bool(compute_class_weight(class_weight, classes=np.unique(y), y=y).min() >= 0)
    except (TypeError, ValueError):
        return False
