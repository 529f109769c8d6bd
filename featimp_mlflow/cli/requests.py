"""From a config to the request that the Python functions also make."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from featimp_mlflow.api import jobs
from featimp_mlflow.api.elimination import EliminationOptions, run_elimination
from featimp_mlflow.api.odds_step import OddsOptions
from featimp_mlflow.api.request import About, Request, Tracking
from featimp_mlflow.api.results import Elimination, Study
from featimp_mlflow.api.study import StudyOptions, run_study
from featimp_mlflow.cli.schema import Config, TrackingConfig, flat
from featimp_mlflow.cli.source import Chosen, Source
from featimp_mlflow.core.folds import Split
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError
from featimp_mlflow.execution.pools import Compute

_UNSHOWN = ("tracking.", "compute.", "output", "data.name", "data.path", "data.target=", "model.name")


@dataclass(frozen=True)
class Invocation:
    """What a run needs beyond its config."""

    command: str | None = None
    resume: str | None = None
    sweep_id: str | None = None
    label: str | None = None
    """What sets it apart from the other studies of its sweep."""
    job: int | None = None


def tracking_of(own: TrackingConfig, invocation: Invocation) -> Tracking:
    """Where a run goes. Under `mlflow run`, the project's own run becomes ours."""
    adopted = None if invocation.resume or invocation.sweep_id else os.environ.get("MLFLOW_RUN_ID")
    if adopted and (own.experiment or own.uri not in (None, os.environ.get("MLFLOW_TRACKING_URI"))):
        raise InputError(
            "`mlflow run` has already made the run, so tracking.uri and tracking.experiment cannot move it. "
            "Leave them out, and give `mlflow run` MLFLOW_TRACKING_URI and --experiment-name."
        )
    return Tracking(
        own.uri,
        own.experiment,
        own.run_name,
        own.tags if invocation.job is None else {**own.tags, jobs.NUMBER: invocation.job},
        own.models,
        resume=invocation.resume,
        sweep_id=invocation.sweep_id,
        adopted_id=adopted,
    )


def _settings(config: Config) -> dict[str, str]:
    """The few settings that tell one study from another."""
    usual = flat(Config())
    return {
        key: str(value)
        for key, value in redact(flat(config)).items()
        if (key not in usual or usual[key] != value or key in ("seed", "split.kind"))
        and not f"{key}=".startswith(_UNSHOWN)
    }


def to_store(config: Config) -> dict[str, Any]:
    """The config with whole paths, so that a resume finds the files from any folder."""
    values = asdict(config)
    for section, key in (("data", "path"), ("split", "test_path")):
        if values[section][key]:
            values[section][key] = str(Path(values[section][key]).expanduser().absolute())
    return values


def _request(config: Config, source: Source, chosen: Chosen, split: Split, invocation: Invocation) -> Request:
    about = About(
        data=source.dataset.name,
        target=source.dataset.target,
        model=source.model_name,
        config=to_store(config),
        settings=_settings(config),
        notes=chosen.notes,
        command=invocation.command,
        name=invocation.label,
    )
    compute = config.compute
    return Request(
        chosen.model,
        chosen.data,
        split,
        about,
        config.seed,
        scoring=config.metrics,
        feature_groups=config.ablation.groups,
        positive_class=config.data.positive_class,
        engine=config.ablation.engine,
        compute=Compute(compute.n_jobs, compute.kind == "dask" or bool(compute.address), compute.address),
        tracking=tracking_of(config.tracking, invocation),
        progress=True,
        readers=source.dataset.rereading,
    )


def study(config: Config, invocation: Invocation) -> Study:
    """Run the study that a config describes."""
    source = Source(config)
    chosen, table = source.choose(), source.dataset.X
    split = source.test_file(chosen.data) or source.splitting().draw(chosen.data)
    # A logged model's own odds ratios cover all its columns, even those that the study leaves out.
    whole = source.logged and config.odds.fit == "model"
    categorical = [name for name in source.categorical() if whole or name in chosen.data.features]
    odds = OddsOptions(**asdict(config.odds), categorical=categorical)
    table = table if chosen.counted is None else table.iloc[chosen.counted]
    logged = (source.logged, table) if source.logged else None
    options = StudyOptions(
        config.ablation.clusters, config.ablation.tolerance, odds, logged, bool(config.data.target_transform)
    )
    return run_study(_request(config, source, chosen, split, invocation), options)


def elimination(config: Config, invocation: Invocation) -> Elimination:
    """Run the elimination that a config describes."""
    source, rule = Source(config), config.elimination
    chosen, splitting = source.choose(), source.splitting()
    outer, held_out = source.test_file(chosen.data), None
    if outer is None and rule.test:
        outer = splitting.hold_out(chosen.data, rule.test, "elimination.test")
        # The first reading only told which rows are copies; the roles come from the training rows.
        chosen = source.choose(outer.folds[0].train) if chosen.counted is None else chosen
    if outer:
        train, held_out = outer.folds[0].train, (chosen.data, outer)
        split = splitting.draw_within(chosen.data, train)
        chosen = replace(chosen, data=chosen.data.rows(train))
    else:
        split = splitting.draw(chosen.data)
    options = EliminationOptions(rule.n_features, rule.tolerance, rule.keep, held_out)
    return run_elimination(_request(config, source, chosen, split, invocation), options)
