"""The arguments that `ablate` and `eliminate` share, checked and made into a request."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_random_state

from featimp_mlflow.api.request import About, Request, Tracking
from featimp_mlflow.core import counts
from featimp_mlflow.core.fingerprints import recipe
from featimp_mlflow.core.folds import Split
from featimp_mlflow.core.inputs import Labelled, labelled, one_per_row
from featimp_mlflow.core.records import UNNAMED_TABLE
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.core.splitting import Splitting
from featimp_mlflow.engines.estimators import final_estimator, prepared
from featimp_mlflow.errors import InputError
from featimp_mlflow.execution.pools import Compute
from featimp_mlflow.models.recipes import model_name


def classifies(model: Any, y: Any) -> bool:
    """Whether the model is a classifier. One that does not say is judged by its methods and the target."""
    if hasattr(model, "__sklearn_tags__") and (is_classifier(model) or is_regressor(model)):
        return bool(is_classifier(model))
    return hasattr(model, "predict_proba") or np.asarray(y).dtype.kind not in "iuf"


def switch(value: Any, key: str) -> bool:
    """Refuse what only looks like a yes or a no: the text "false" would count as True."""
    if not (value is None or (isinstance(value, int | np.bool_) and value in (0, 1))):
        raise InputError(f"{key} is {value!r:.60}. Give True or False.")
    return bool(value)


@dataclass(frozen=True)
class Arguments:
    """Each field is the public functions' parameter of that name."""

    model: Any
    X: Any
    y: Any
    cv: Any
    scoring: Any
    groups: Any
    sample_weight: Any
    feature_groups: Any
    positive_class: Any
    engine: str
    n_jobs: int | None
    random_state: Any
    progress: bool
    track: bool
    tracking_uri: Any
    experiment: str | None
    run_name: str | None
    data_name: str | None
    tags: Mapping[str, Any] | None
    models: str
    resume: str | None

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> "Arguments":
        """Pick them from all of a call's arguments."""
        return cls(**{each.name: given[each.name] for each in fields(cls)})

    @cached_property
    def seed(self) -> int:
        """`random_state` as one number."""
        try:
            random = check_random_state(deepcopy(self.random_state))
        except ValueError:
            raise InputError(
                f"random_state is {self.random_state!r}. Give a whole number from 0 to 2**32 - 1."
            ) from None
        return int(self.random_state if hasattr(self.random_state, "__index__") else random.randint(2**31))

    @cached_property
    def _given(self) -> Labelled:
        return labelled(self.X, self.y, self.sample_weight, classifies(prepared(self.model, 0), self.y))

    @cached_property
    def data(self) -> Labelled:
        """The table, the target and the weights."""
        return counts.spelled_out(self._given)[0] if self.splitting.at_random else self._given

    @cached_property
    def splitting(self) -> Splitting:
        """How to split the rows."""
        groups = None if self.groups is None else one_per_row(self.groups, len(self._given.y), "groups")
        return Splitting(5 if self.cv is None else self.cv, groups=groups, seed=self.seed)

    def request(self, data: Labelled, split: Split) -> Request:
        """The request for these rows and folds."""
        if self.positive_class is not None and not (data.classify and len(np.unique(data.y)) <= 2):
            raise InputError(
                f"positive_class is {self.positive_class!r}, and the target does not have two classes. "
                "Leave it out, or make the target binary."
            )
        return Request(
            self.model,
            data,
            split,
            self._about(),
            self.seed,
            self.scoring,
            self.feature_groups,
            self.positive_class,
            self.engine,
            Compute(self.n_jobs),
            self._tracking(),
            switch(self.progress, "progress"),
        )

    def _tracking(self) -> Tracking | None:
        for key in ("experiment", "run_name", "data_name", "resume"):
            if not isinstance(value := getattr(self, key), str | None):
                raise InputError(f"{key} is of the type {type(value).__name__}. Give it as text.")
        tracking = Tracking(
            self.tracking_uri, self.experiment, self.run_name, self.tags, self.models, self.resume
        )
        if switch(self.track, "track"):
            return tracking
        if self.resume is not None:
            raise InputError("resume goes on with a stored run, and track is False. Leave track out.")
        return None

    def _about(self) -> About:
        model, params = model_name(self.model), redact(_changed_params(final_estimator(self.model)))
        settings = {**{f"model.params.{key}": value for key, value in params.items()}, "seed": str(self.seed)}
        config = {"python": {"model": model, "params": params, "seed": self.seed}}
        target = getattr(self.y, "name", None)
        name = None if self.data_name else f"{model} for {target}" if target else model
        notes = () if self.data is self._given else (counts.NOTE,)
        return About(
            self.data_name or UNNAMED_TABLE, str(target or "y"), model, config, settings, notes, name=name
        )


def _changed_params(estimator: Any) -> dict[str, str]:
    """Only plain values: an array or a nested object could hold the user's rows."""
    # A booster declares most of its parameters in a parent class.
    defaults = {
        name: each.default
        for owner in reversed(type(estimator).__mro__)
        for name, each in inspect.signature(owner.__init__).parameters.items()  # type: ignore[misc]
    }
    return {
        name: repr(recipe(value)).strip("'\"")
        for name, value in estimator.get_params(deep=False).items()
        if _is_plain(value) and repr(value) != repr(defaults.get(name))
    }


def _is_plain(value: Any) -> bool:
    values = value if isinstance(value, tuple) and len(value) <= 8 else (value,)
    return all(each is None or np.isscalar(each) for each in values)
