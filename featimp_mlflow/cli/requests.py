"""From a config to the request that the Python functions also make."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featimp_mlflow.api.elimination import EliminationOptions, run_elimination
from featimp_mlflow.api.functions import classifies
from featimp_mlflow.api.odds_step import OddsOptions
from featimp_mlflow.api.request import About, Request, Tracking
from featimp_mlflow.api.results import Elimination, Study
from featimp_mlflow.api.study import StudyOptions, run_study
from featimp_mlflow.cli import estimator
from featimp_mlflow.cli.schema import Config, flat
from featimp_mlflow.core.folds import Split, integer_codes
from featimp_mlflow.core.inputs import Labelled, labelled
from featimp_mlflow.core.names import match_names
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.core.splitting import Splitting
from featimp_mlflow.data.dataset import Dataset, load_dataset
from featimp_mlflow.data.roles import chosen_columns, plan_features
from featimp_mlflow.engines.estimators import prepared
from featimp_mlflow.engines.restrict import restrict
from featimp_mlflow.errors import InputError
from featimp_mlflow.execution.pools import Compute
from featimp_mlflow.models.presets import build_preset
from featimp_mlflow.models.recipes import model_name, with_log_target, with_preprocessing

_UNSHOWN = ("tracking.", "compute.", "output", "data.name", "data.path", "data.target=", "model.name")


@dataclass(frozen=True)
class Invocation:
    """What a run needs beyond its config."""

    command: str | None = None
    resume: str | None = None
    sweep_id: str | None = None
    label: str | None = None
    """What sets it apart from the other studies of its sweep."""


class _Source:
    """A config's table and model."""

    def __init__(self, config: Config) -> None:
        self.config, self.logged, self.own = config, None, None
        spec, model, split = config.data, config.model, config.split
        if model._target_:
            self.own = estimator.own_model(model)
        elif model.name == "logged" or model.uri:
            from featimp_mlflow.api.stored import logged_model

            if not model.uri:
                raise InputError("model=logged needs model.uri. Set it as in model.uri=models:/churn/3.")
            self.logged = logged_model(model.uri, config.tracking.uri)
            self.own = estimator.with_params(self.logged.model, model)
        if self.own is not None and spec.task is None:
            # The user's own model knows whether a rating is classes or a quantity.
            spec = replace(
                spec, task="classification" if classifies(prepared(self.own, 0), [0]) else "regression"
            )
        raw = self.logged.columns if self.logged else None
        self.dataset: Dataset = load_dataset(
            spec, split_column=split.column, test_path=split.test_path, raw_columns=raw
        )
        self.notes: tuple[str, ...] = ()

    def splitting(self) -> Splitting:
        split, values, count = self.config.split, self.dataset.split_values, len(self.dataset.y)
        test_size = split.test_size if split.kind == "holdout" else None
        plain = Splitting(split.folds, split.repeats, test_size, split.stratify, seed=self.config.seed)
        if split.kind == "group" and values is None:
            raise InputError(
                "split=group needs split.column. Set it to the column whose rows belong together."
            )
        if split.kind != "time":
            return (
                plain
                if values is None
                else replace(plain, groups=integer_codes(values, count, "split.column", True))
            )
        if split.repeats != 1:
            raise InputError(
                "folds in time are always the same, so they cannot be repeated. Leave split.repeats out."
            )
        if values is not None and pd.api.types.infer_dtype(values) == "string":
            raise InputError(
                f"split.column {split.column!r} holds text, which has no order in time. Use dates or numbers."
            )
        return replace(
            plain,
            moments=np.arange(count)
            if values is None
            else integer_codes(values, count, "split.column", True),
        )

    def table(self, train: np.ndarray | slice) -> tuple[Labelled, Any]:
        """Every row of the chosen features, and the model. Only the training rows decide what is chosen."""
        config, dataset = self.config, self.dataset
        if self.logged or (self.own is not None and estimator.takes_raw_columns(self.own)):
            names = chosen_columns(dataset.X.columns, config.data)
            X, model = dataset.X[names], self.own
            if len(names) < dataset.X.shape[1]:
                model = restrict(model, dataset.X.iloc[train], dataset.X.columns.get_indexer(names).tolist())
        else:
            plan = plan_features(dataset.X.iloc[train], dataset.y[train], config.data)
            X, self.notes = plan.apply(dataset.X), plan.notes
            if self.own is None:
                model = build_preset(config.model.name, dataset.task, X, estimator.built(config.model.params))
            else:
                model = with_preprocessing(self.own, X)
        if config.data.target_transform == "log":
            model = with_log_target(model)
        return labelled(X, dataset.y, dataset.weights, dataset.task != "regression"), model

    def request(self, model: Any, data: Labelled, split: Split, invocation: Invocation) -> Request:
        config, dataset, tracking = self.config, self.dataset, self.config.tracking
        usual = flat(Config())
        settings = {
            key: str(value)
            for key, value in redact(flat(config)).items()
            if (key not in usual or usual[key] != value or key in ("seed", "split.kind"))
            and not f"{key}=".startswith(_UNSHOWN)
        }
        name = config.model.name if self.own is None else model_name(self.own)
        notes = (*dataset.notes, *self.notes)
        adopted = None if invocation.resume or invocation.sweep_id else os.environ.get("MLFLOW_RUN_ID")
        return Request(
            model,
            data,
            split,
            About(
                dataset.name,
                dataset.target,
                name,
                _stored(config),
                settings,
                notes,
                invocation.command,
                invocation.label,
            ),
            config.seed,
            config.metrics,
            config.ablation.groups,
            config.data.positive_class,
            config.ablation.engine,
            Compute(
                config.compute.n_jobs,
                config.compute.kind == "dask" or bool(config.compute.address),
                config.compute.address,
            ),
            Tracking(
                tracking.uri,
                tracking.experiment,
                tracking.run_name,
                tracking.tags,
                tracking.models,
                invocation.resume,
                invocation.sweep_id,
                adopted,
            ),
            progress=True,
        )


def _stored(config: Config) -> dict[str, Any]:
    """The config with whole paths, so that a resume finds the files from any folder."""
    values = asdict(config)
    for section, key in (("data", "path"), ("split", "test_path")):
        if values[section][key]:
            values[section][key] = str(Path(values[section][key]).expanduser().absolute())
    return values


def study(config: Config, invocation: Invocation) -> Study:
    """Run the study that a config describes."""
    source = _Source(config)
    tested = source.dataset.n_test
    data, model = source.table(slice(len(source.dataset.y) - tested))
    splitting = source.splitting()
    split = (
        splitting.last_rows(data, tested, Path(config.split.test_path or "").name)
        if tested
        else splitting.draw(data)
    )
    named = match_names(config.data.categorical, list(source.dataset.X.columns), "data.categorical")
    odds = OddsOptions(**asdict(config.odds), categorical=[name for name in named if name in data.features])
    logged = source.logged and (source.logged, source.dataset.X)
    options = StudyOptions(config.ablation.clusters, config.ablation.tolerance, odds, logged)
    return run_study(source.request(model, data, split, invocation), options)


def elimination(config: Config, invocation: Invocation) -> Elimination:
    """Run the elimination that a config describes."""
    source, rule = _Source(config), config.elimination
    splitting, tested = source.splitting(), source.dataset.n_test
    data, model = source.table(slice(len(source.dataset.y) - tested))
    outer, held_out = None, None
    if tested:
        outer = splitting.last_rows(data, tested, Path(config.split.test_path or "").name)
    elif rule.test:
        outer = splitting.hold_out(data, rule.test, "elimination.test")
        # The first reading only told which rows are copies; the roles come from the training rows.
        data, model = source.table(outer.folds[0].train)
    if outer:
        train, held_out = outer.folds[0].train, (data, outer)
        data, split = data.rows(train), splitting.draw_within(data, train)
    else:
        split = splitting.draw(data)
    options = EliminationOptions(rule.n_features, rule.tolerance, rule.keep, held_out)
    return run_elimination(source.request(model, data, split, invocation), options)
