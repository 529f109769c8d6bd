"""A config's table, model and split."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from featimp_mlflow.api.arguments import classifies
from featimp_mlflow.cli import estimator
from featimp_mlflow.cli.schema import Config
from featimp_mlflow.core import counts
from featimp_mlflow.core.folds import Split, integer_codes
from featimp_mlflow.core.inputs import Labelled, labelled
from featimp_mlflow.core.names import match_names, some_names
from featimp_mlflow.core.splitting import Splitting
from featimp_mlflow.data.dataset import Dataset, load_dataset
from featimp_mlflow.data.roles import chosen_columns, plan_features
from featimp_mlflow.data.spec import DataSpec
from featimp_mlflow.data.weights import weight_unit
from featimp_mlflow.engines.estimators import prepared
from featimp_mlflow.engines.restrict import restrict
from featimp_mlflow.errors import InputError
from featimp_mlflow.models import recipes
from featimp_mlflow.models.presets import build_preset

if TYPE_CHECKING:
    from featimp_mlflow.tracking.models import LoggedModel


@dataclass(frozen=True)
class Chosen:
    """Every row of the chosen features, and the model that takes them."""

    data: Labelled
    model: Any
    notes: tuple[str, ...]
    counted: np.ndarray | None = None
    """For a table of counts, the file's row behind each row of `data`."""


class Source:
    """What a config names, read and built."""

    def __init__(self, config: Config) -> None:
        self._config, model = config, config.model
        self.logged: LoggedModel | None = None
        self._own = None
        estimator.see_own_modules()
        if model._target_:
            self._own = estimator.own_model(model)
        elif model.name == "logged" or model.uri:
            from featimp_mlflow.api.stored import logged_model

            if not model.uri:
                raise InputError("model=logged needs model.uri. Set it as in model.uri=models:/churn/3.")
            self.logged = logged_model(model.uri, config.tracking.uri)
            self._own = estimator.with_params(self.logged.model, model.params)
        self.model_name = str(model.name) if self._own is None else recipes.model_name(self._own)
        self.dataset = self._load(config.data if self._own is None else self._with_task(config.data))

    def _load(self, spec: DataSpec) -> Dataset:
        split, logged = self._config.split, self.logged
        load = partial(load_dataset, spec, split_column=split.column, test_path=split.test_path)
        if logged is None:
            return load()
        if logged.respell is None:
            load = partial(load, inputs=logged.columns or list(load().X))
            learned = recipes.learned_levels(logged.model)
            dataset = load(text_columns=[*logged.text, *learned])
            # Where the signature is silent, a column is text if its encoder learned the file's own cells.
            text = [
                name
                for name, cells in dataset.X.items()
                if name in logged.text
                or (name in learned and 2 * cells.isin(learned[name]).sum() > cells.count())
            ]
            return load(text_columns=text)
        dataset = load(inputs=logged.columns, verbatim=False)
        try:
            return replace(dataset, X=logged.respell(dataset.X))
        except ValueError as error:
            raise InputError(str(error)) from error

    def _with_task(self, spec: DataSpec) -> DataSpec:
        """The user's own model knows whether a rating is classes or a quantity."""
        classifier = classifies(prepared(self._own, 0), [0])
        if spec.task is not None and classifier == (spec.task == "regression"):
            raise InputError(
                f"data.task is {spec.task}, but {self.model_name} is a "
                f"{'classifier' if classifier else 'regressor'}. Leave data.task out, or change the model."
            )
        return replace(spec, task=spec.task or ("classification" if classifier else "regression"))

    def categorical(self) -> list[str]:
        """The columns whose numbers are levels, by the config's word or by the model's own encoding."""
        X = self.dataset.X
        named = match_names(self._config.data.categorical, list(X.columns), "data.categorical")
        return list(dict.fromkeys([*named, *recipes.numbers_as_levels(self._own, X)]))

    def splitting(self) -> Splitting:
        """How the config splits rows."""
        split, values, count = self._config.split, self.dataset.split_values, len(self.dataset.y)
        test_size = split.test_size if split.kind == "holdout" else None
        plain = Splitting(split.folds, split.repeats, test_size, split.stratify, seed=self._config.seed)
        if split.kind == "group" and values is None:
            raise InputError(
                "split=group needs split.column. Set it to the column whose rows belong together."
            )
        codes = None if values is None else integer_codes(values, count, "split.column", True)
        if split.kind != "time":
            return replace(plain, groups=codes)
        if split.repeats != 1:
            raise InputError(
                "folds in time are always the same, so they cannot be repeated. Leave split.repeats out."
            )
        if values is not None and pd.api.types.infer_dtype(values) == "string":
            raise InputError(
                f"split.column {split.column!r} holds text, which has no order in time. Use dates or numbers."
            )
        return replace(plain, moments=np.arange(count) if codes is None else codes)

    def test_file(self, data: Labelled) -> Split | None:
        """The split into the main file and `split.test_path`, if there is one."""
        path = self._config.split.test_path
        return self.splitting().last_rows(data, self.dataset.n_test, Path(path).name) if path else None

    def choose(self, train: np.ndarray | None = None) -> Chosen:
        """Choose the features from the training rows alone: by default, those of the main file."""
        dataset, spec, model = self.dataset, self._config.data, self._own
        rows = slice(len(dataset.y) - dataset.n_test) if train is None else train
        whole, notes, weights = dataset.X, dataset.notes, dataset.weights
        own_columns = self.logged or (model is not None and recipes.prepares_its_columns(model))
        if self.logged:
            X = whole[chosen_columns(whole.columns, spec)]
        else:
            if own_columns:
                self._check_picks(model)
            asked = recipes.columns_asked_for(model, whole.columns) if own_columns else []
            spec = replace(spec, include=[*spec.include, *asked])
            plan = plan_features(whole, spec, rows)
            X, notes = plan.apply(whole), (*notes, *plan.notes)
        if model is None:
            model = build_preset(self.model_name, dataset.task, X, estimator.built(self._config.model.params))
            if weights is not None and (unit := weight_unit(weights[rows])) != 1:
                weights = weights / unit
                notes += (f"The weights are divided by their mean, {unit:.3g}, to suit the model's penalty.",)
        elif not own_columns:
            model = recipes.with_preprocessing(model, X)
        elif X.shape[1] < whole.shape[1]:
            everything = pd.concat([X, whole.drop(columns=X.columns)], axis="columns")[whole.columns]
            model = restrict(model, everything.iloc[rows], whole.columns.get_indexer(X.columns).tolist())
        if spec.target_transform == "log":
            model = recipes.with_log_target(model)
        data, counted = labelled(X, dataset.y, weights, dataset.task != "regression"), None
        if weights is not None and train is None and not dataset.n_test and self.splitting().at_random:
            data, counted = counts.spelled_out(data)
        return Chosen(data, model, notes if counted is None else (*notes, counts.NOTE), counted)

    def _check_picks(self, model: Any) -> None:
        """Refuse a model whose columns depend on whether the weights and the split column count."""
        header, columns = self.dataset.header, self.dataset.X.columns
        aside = some_names([name for name in header if name not in columns])
        if recipes.first_picks(model, pd.Index(header)) != recipes.first_picks(model, columns):
            raise InputError(
                f"the model is not given {aside} (data.weight, split.column), and that changes which columns "
                "it picks. Pick them by name; to use one of these as a feature too, copy it in the file."
            )
