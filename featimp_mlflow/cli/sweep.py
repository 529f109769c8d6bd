"""A sweep: one run around Hydra's jobs, whichever launcher and sweeper run them."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from featimp_mlflow.api import sweeps
from featimp_mlflow.api.jobs import Agenda, Job
from featimp_mlflow.cli import printing, requests
from featimp_mlflow.cli.composing import TOP, hydra_for, plain, wants_sweep
from featimp_mlflow.cli.files import Own
from featimp_mlflow.cli.output import check_output
from featimp_mlflow.cli.overrides import for_hydra, key_of
from featimp_mlflow.cli.schema import Config, validated
from featimp_mlflow.cli.sweep_job import Jobs, Outcome
from featimp_mlflow.errors import InputError, StoppedError
from featimp_mlflow.report.wording import clean

_OF_THE_SWEEP = ("tracking.uri", "tracking.experiment", "output")


def run_sweep(arguments: Sequence[str], own: Own, words: Sequence[str]) -> int:
    """Run every job, then compare. `words` is the command line as typed."""
    with tempfile.TemporaryDirectory(prefix="featimp-") as scratch:
        # Hydra's own files go there too, unless the user names a folder for them.
        values = plain(OmegaConf.merge({"hydra": {"sweep": {"dir": scratch}}}, own.values))
        with hydra_for(arguments, True, replace(own, values=values)) as (hydra, overrides):
            composed = hydra.compose_config(TOP, overrides, RunMode.MULTIRUN)
            config, parsed = _own_settings(composed), _parsed(composed, hydra.config_loader)
            swept = _swept(parsed)
            check_output(config.output)
            optimising = _prepare_optuna(composed)
            apart = {*swept, "-m", "--multirun", "output", "tracking.run_name"}
            fixed = [
                word for word in words if key_of(word) not in apart and not key_of(word).startswith("hydra")
            ]
            fixed += ["hydra.mode=RUN"] if wants_sweep(fixed, own) else []
            tracking = requests.tracking_of(config.tracking, requests.Invocation())
            jobs = Jobs(config.tracking, swept, tuple(fixed), optimising, Path(scratch), os.getpid())
            listed = _listed(composed, parsed)
            described = None if listed is None else _described(composed, hydra.config_loader, listed, jobs)
            name = f"sweep over {', '.join(swept)}" if swept else "sweep"
            with sweeps.opened(
                tracking, name, Agenda(printing.command_line(words), swept, described)
            ) as sweep:
                jobs = replace(jobs, run_id=sweep.run_id, count=len(listed or ()))
                _launch(composed, hydra.config_loader, listed, jobs)
                outcomes = jobs.outcomes()
                if not any(each.metric for each in outcomes):
                    raise _all_failed(outcomes)
                found = sweep.close([(each.label, each.error) for each in outcomes if each.error])
    printing.present(found, config)
    if optimising:
        best = max(outcomes, key=lambda each: each.score)
        printing.write(f"Best trial:   {clean(best.label)} ({best.metric} {best.score:.4g})\n")
    return 0 if sweeps.is_whole(found) else 1


def _parsed(composed: DictConfig, loader: ConfigLoader) -> list[Override]:
    """Every override of the sweep. `hydra.sweeper.params` is read as a command line would be."""
    sweeper = composed.hydra.sweeper
    params = plain(sweeper.params, resolve=True) if sweeper.get("params") else {}
    listed, mappings = for_hydra([f"{key}={value}" for key, value in params.items()], True)
    if params:
        sweeper.params = dict(word.split("=", 1) for word in listed)
    parsed = OverridesParser.create(loader).parse_overrides([*listed, *composed.hydra.overrides.task])
    fixed = [f"{section}.{name}" for section in mappings for name in mappings[section]]
    if refused := [*fixed, *(key for key in _swept(parsed) if key in _OF_THE_SWEEP)]:
        raise InputError(f"{refused[0]} cannot differ between the studies of a sweep. Give it one value.")
    return parsed


def _swept(parsed: list[Override]) -> tuple[str, ...]:
    """The keys that differ between jobs."""
    last = {each.key_or_group: each.is_sweep_override() for each in parsed}
    return tuple(key for key, varies in last.items() if varies)


def _listed(composed: DictConfig, parsed: list[Override]) -> list[list[str]] | None:
    """Each job's overrides. Only Hydra's basic sweeper knows them beforehand."""
    if not composed.hydra.sweeper._target_.endswith(".BasicSweeper"):
        return None
    return BasicSweeper.split_arguments(parsed, None)[0]


def _described(
    composed: DictConfig, loader: ConfigLoader, listed: list[list[str]], jobs: Jobs
) -> tuple[Job, ...]:
    """Compose each job as its launcher will."""
    described = []
    for number, overrides in enumerate(listed):
        own = loader.load_sweep_config(composed, overrides)
        own.hydra.job.id = own.hydra.job.num = number
        HydraConfig.instance().set_config(own)
        described.append(jobs.describe(own))
    return tuple(described)


def _own_settings(composed: DictConfig) -> Config:
    """The sweep's own store, labels and output. A name or a tag that interpolates belongs to each study."""
    HydraConfig.instance().set_config(composed)
    OmegaConf.set_readonly(composed.hydra, False)
    given = composed.tracking
    tracking = {
        "uri": given.uri,
        "experiment": given.experiment,
        "run_name": None if OmegaConf.is_interpolation(given, "run_name") else given.run_name,
        "tags": {
            key: given.tags[key] for key in given.tags if not OmegaConf.is_interpolation(given.tags, key)
        },
    }
    return validated({"tracking": tracking, "output": composed.output})


def _prepare_optuna(composed: DictConfig) -> bool:
    """Say whether the sweeper is Optuna's, and if so make it quiet, repeatable and after high scores."""
    sweeper = composed.hydra.sweeper
    if "optuna" not in sweeper._target_:
        return False
    import optuna

    if sweeper.storage is not None and optuna.__version__.startswith("2."):
        raise InputError(
            "hydra.sweeper.storage is set, but the Optuna 2 of Hydra's sweeper cannot open a database with "
            "SQLAlchemy 2. Leave it out: every trial is kept as a study in the store."
        )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sweeper.direction = "maximize"
    if sweeper.sampler.get("seed", 0) is None:
        sweeper.sampler.seed = composed.seed
    return True


def _launch(composed: DictConfig, loader: ConfigLoader, listed: list[list[str]] | None, jobs: Jobs) -> None:
    """What `Hydra.multirun` does, on a config that is already composed."""
    HydraConfig.instance().set_config(composed)
    OmegaConf.set_readonly(composed.hydra, False)
    callbacks = Callbacks(composed)
    callbacks.on_multirun_start(config=composed, config_name=TOP)
    plugins, context = Plugins.instance(), HydraContext(config_loader=loader, callbacks=callbacks)
    if listed is None:
        sweeper = plugins.instantiate_sweeper(config=composed, hydra_context=context, task_function=jobs)
        sweeper.sweep(arguments=plain(composed.hydra.overrides.task))
    elif listed:
        # Not through the sweeper: it would compose each job once more, and draw shuffle() anew.
        launcher = plugins.instantiate_launcher(config=composed, hydra_context=context, task_function=jobs)
        size = max(composed.hydra.sweeper.max_batch_size or 0, 0) or len(listed)
        for first in range(0, len(listed), size):
            for job in launcher.launch(listed[first : first + size], initial_job_idx=first):
                _ = job.return_value  # This raises what the job raised.
    callbacks.on_multirun_end(config=composed, config_name=TOP)


def _all_failed(outcomes: Sequence[Outcome]) -> Exception:
    if not outcomes:
        return InputError("the sweep has no jobs. Give it a range that is not empty.")
    kind = InputError if all(each.bad_input for each in outcomes) else StoppedError
    if len({each.error for each in outcomes}) == 1:
        return kind(outcomes[0].error)
    return kind(f"all {len(outcomes)} jobs failed. The first, {outcomes[0].label}: {outcomes[0].error}")
