"""Histogram boosting without some columns, resumed from the base instead of started afresh.

The other columns' bins are the base's, and so is every tree before the first split on a missing column.
The result equals a fresh fit to the bit. scikit-learn has no public way to hand over bins or trees, so
`can_resume` first tries this on a small table, and a release where it fails gets ordinary fits.
"""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from featimp_mlflow.engines.anatomy import kind
from featimp_mlflow.engines.estimators import quiet
from featimp_mlflow.engines.removal import HISTOGRAM_BOOSTERS, narrowed

Fit = Callable[[Any], Any]
"""Fits a model in place, on the columns that it is meant for."""

_CARRIED_OVER = ("_baseline_prediction", "_random_seed", "_feature_subsample_rng", "_scorer")


class Boosted:
    """A histogram booster's base fit, with its binned training rows."""

    def __init__(self, model: Any, fit: Fit) -> None:
        def keep_bins(*args: Any, is_training_data: bool) -> np.ndarray:
            binned = type(model)._bin_data(model, *args, is_training_data=is_training_data)
            if is_training_data:
                self.binned = binned
            return binned

        self.model = _fit_binning_by(keep_bins, model, fit)
        count, categorical = self.binned.shape[1], model.is_categorical_
        # Inside the model, categories come before numbers.
        self._columns = np.arange(count) if categorical is None else np.argsort(~categorical, kind="stable")
        self._first_use = np.full(count, model.n_iter_)
        for iteration in reversed(range(model.n_iter_)):
            for tree in model._predictors[iteration]:
                self._first_use[tree.nodes["feature_idx"][tree.nodes["is_leaf"] == 0]] = iteration

    @property
    def unused(self) -> np.ndarray:
        """A mask of the columns that no tree splits on."""
        return (self._first_use == self.model.n_iter_)[np.argsort(self._columns)]

    def resume(self, model: Any, keep: np.ndarray, fit: Fit) -> Any:
        """Fit a clone that is meant for the columns in the mask `keep`, less at least one that is used."""
        base, keep = self.model, keep[self._columns]
        if shared := int(self._first_use[~keep].min()):
            model.set_params(warm_start=True)
            vars(model).update({name: copy.deepcopy(getattr(base, name)) for name in _CARRIED_OVER})
            model.train_score_ = base.train_score_[: shared + 1]
            model.validation_score_ = base.validation_score_[: shared + 1]
            places = (np.cumsum(keep) - 1).clip(min=0)
            model._predictors = [
                [_renumbered(t, places) for t in trees] for trees in base._predictors[:shared]
            ]

        def reuse_bins(*args: Any, is_training_data: bool) -> np.ndarray:
            if not is_training_data:
                return type(model)._bin_data(model, *args, is_training_data=False)
            ours, theirs = model._bin_mapper, base._bin_mapper
            ours.bin_thresholds_ = [theirs.bin_thresholds_[j] for j in np.flatnonzero(keep)]
            ours.n_bins_non_missing_ = theirs.n_bins_non_missing_[keep]
            ours.is_categorical_ = theirs.is_categorical_[keep]
            ours.missing_values_bin_idx_ = theirs.missing_values_bin_idx_
            return np.asfortranarray(self.binned[:, keep])

        return _fit_binning_by(reuse_bins, model, fit)


def _fit_binning_by(method: Callable[..., np.ndarray], model: Any, fit: Fit) -> Any:
    model._bin_data = method
    try:
        return fit(model)
    finally:
        del model._bin_data


def _renumbered(tree: Any, places: np.ndarray) -> Any:
    tree = copy.copy(tree)
    tree.nodes = tree.nodes.copy()
    tree.nodes["feature_idx"] = places[tree.nodes["feature_idx"]]
    return tree


def can_resume(model: Any) -> bool:
    """Tell whether this is a histogram booster whose fits `Boosted` can resume."""
    return kind(model) in HISTOGRAM_BOOSTERS and model.scoring == "loss" and _resuming_is_exact()


@cache
def _resuming_is_exact() -> bool:
    from sklearn.ensemble import HistGradientBoostingRegressor

    X = np.random.default_rng(0).integers(5, size=(200, 3)).astype(float)
    y = X @ [1.0, 4.0, 3.0]  # the first column is needed only after some trees
    model = HistGradientBoostingRegressor(
        max_iter=6,
        max_depth=2,
        learning_rate=0.7,
        early_stopping=True,
        categorical_features=[2],
        random_state=0,
    )
    keep = np.array([False, True, True])

    def unfitted(columns: np.ndarray) -> Any:
        return narrowed(model, None, 3, np.flatnonzero(columns))

    try:
        with quiet():
            base = Boosted(unfitted(np.ones(3)), lambda each: each.fit(X, y))
            resumed = base.resume(unfitted(keep), keep, lambda each: each.fit(X[:, keep], y))
            fresh = unfitted(keep).fit(X[:, keep], y)
            return resumed.warm_start and np.array_equal(
                resumed.predict(X[:, keep]), fresh.predict(X[:, keep])
            )
    except Exception:
        return False
