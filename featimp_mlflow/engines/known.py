"""Refits whose answer is known beforehand: without these columns, the model is the base."""

from typing import Any

import numpy as np
from scipy import sparse

from featimp_mlflow.core.problem import Table
from featimp_mlflow.engines.anatomy import kind
from featimp_mlflow.engines.removal import HISTOGRAM_BOOSTERS

LASSOS = {"Lasso", "ElasticNet"}


def constant_columns(train: Table, test: Table) -> np.ndarray:
    """Return a mask of the columns that have one value, and no blank, in training and test rows alike."""
    if sparse.issparse(train):
        stored = np.concatenate([train.indices, test.indices])
        return np.bincount(stored, minlength=train.shape[1]) == 0
    if hasattr(train, "iloc"):
        pairs = [(train.iloc[:, j], test.iloc[:, j]) for j in range(train.shape[1])]
        return np.array(
            [a.dtype != object and all(_all_equal(s, a.iloc[0]) for s in (a, b)) for a, b in pairs]
        )
    if train.dtype == object:
        return np.zeros(train.shape[1], dtype=bool)
    return (train == train[0]).all(axis=0) & (test == train[0]).all(axis=0)


def _all_equal(column: Any, value: Any) -> bool:
    return not column.hasnans and bool(column.isin([value]).all())


def ignores_constants(model: Any, rows: int) -> bool:
    """Tell whether removing a constant column leaves a model's predictions as they are."""
    name = kind(model)
    if name in {"LinearRegression", "Ridge", "RidgeClassifier", *LASSOS}:
        return bool(model.fit_intercept)
    if name in ("SVC", "SVR"):  # gamma="scale" and "auto" count the columns
        return model.kernel == "rbf" and not isinstance(model.gamma, str)
    if name in ("KNeighborsClassifier", "KNeighborsRegressor"):
        return model.metric in ("minkowski", "euclidean", "manhattan")
    return is_greedy_booster(model, rows)


def is_greedy_booster(model: Any, rows: int) -> bool:
    """Tell whether a model that samples no columns takes each best split, whatever else is on offer."""
    name = kind(model)
    if name == "NumberedClasses":
        return is_greedy_booster(model.estimator, rows)
    if name.startswith("LGBM"):
        at_random = {"extra_trees", "extra_tree", "linear_tree", "linear_trees"}
        # From 10,000 rows on, it bundles sparse columns that clash, so an unused one can change the others.
        return rows < 10_000 and not at_random & model.get_params().keys()
    if name.startswith("XGB"):  # the exact method grows splits that it later prunes
        return model.booster in (None, "gbtree") and model.tree_method in (None, "auto", "hist")
    return name in HISTOGRAM_BOOSTERS


def unused_columns(fitted: Any, count: int) -> np.ndarray:
    """Return a mask of the columns that a fitted lasso or greedy booster does not use."""
    name = kind(fitted)
    if name == "NumberedClasses":
        return unused_columns(fitted.estimator_, count)
    if name in LASSOS:
        return (fitted.coef_ == 0) & (fitted.n_iter_ < fitted.max_iter)
    if name.startswith("LGBM"):
        return fitted.booster_.feature_importance("split") == 0
    if name.startswith("XGB"):
        booster = fitted.get_booster()
        splits = booster.get_score(importance_type="weight")
        return np.array(
            [key not in splits for key in booster.feature_names or map("f{}".format, range(count))]
        )
    return np.zeros(count, dtype=bool)
