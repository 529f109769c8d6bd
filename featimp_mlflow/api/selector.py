"""Backward elimination as a scikit-learn selector."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featimp_mlflow.api.arguments import classifies
from featimp_mlflow.api.functions import eliminate
from featimp_mlflow.engines.estimators import prepared


class AblationSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Select features by backward elimination, inside a Pipeline or a search.

    Every row given to `fit` takes part in the choice: the cross-validation around the selector is what
    holds rows out. The parameters are those of `eliminate`.

    Attributes
    ----------
    support_ : array of bool
    path_ : DataFrame
    run_id_ : str or None
    """

    __metadata_request__fit: ClassVar = {"sample_weight": None}

    def __init__(
        self,
        estimator: Any,
        n_features: int | None = None,
        *,
        tolerance: float | None = None,
        cv: Any = 5,
        scoring: Any = None,
        keep: Any = None,
        feature_groups: Any = None,
        engine: str = "auto",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        track: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_features = n_features
        self.tolerance = tolerance
        self.cv = cv
        self.scoring = scoring
        self.keep = keep
        self.feature_groups = feature_groups
        self.engine = engine
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.track = track

    def fit(self, X: Any, y: Any, groups: Any = None, **fit_params: Any) -> "AblationSelector":
        """Run the elimination. `sample_weight` may be given as a fit parameter."""
        model = prepared(self.estimator, 0)
        if hasattr(X, "columns") or (hasattr(X, "shape") and hasattr(self.estimator, "steps")):
            # The estimator may need a frame's names and types, and a Pipeline may take text.
            validate_data(self, X, y, skip_check_array=True)
        else:
            tags = self.__sklearn_tags__().input_tags
            finite = "allow-nan" if tags.allow_nan else True
            X, y = validate_data(
                self, X, y, accept_sparse="csr", ensure_all_finite=finite, ensure_min_samples=2
            )
        if classifies(model, y):
            check_classification_targets(y)
        options = self.get_params(deep=False)
        found = eliminate(
            options.pop("estimator"), X, y, test=0, groups=groups, progress=False, **options, **fit_params
        )
        self.support_, self.path_, self.run_id_ = found.support, found.path, found.run_id
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        # A Pipeline does not say whether it takes blanks, so its own steps decide.
        tags.input_tags.allow_nan = inner.allow_nan or hasattr(self.estimator, "steps")
        tags.input_tags.sparse = inner.sparse
        tags.target_tags.required = True
        return tags
