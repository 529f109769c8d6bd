"""`featimp resume`: a stored config, made fit to run again."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import yaml

from featimp_mlflow.api import stored, sweeps
from featimp_mlflow.api.results import Comparison
from featimp_mlflow.cli import printing, requests
from featimp_mlflow.cli.composing import as_text, compose
from featimp_mlflow.cli.files import CONF, Own, config_errors, load
from featimp_mlflow.cli.overrides import key_of
from featimp_mlflow.cli.schema import Config, ModelConfig, flat, validated
from featimp_mlflow.cli.sweep_job import Outcome, attempt
from featimp_mlflow.core.secrets import HIDDEN
from featimp_mlflow.core.settings import as_yaml
from featimp_mlflow.errors import InputError

_FINISHED = "This run is finished: there is nothing to resume."
_WHERE = ("data.path", "split.test_path", "tracking.uri", "compute", "output")


def resume(run_id: str, overrides: list[str], given: Config, trusted: bool) -> int:
    """Go on with a study, an elimination or a sweep, and return the exit code."""
    if sweeps.is_sweep(given.tracking.uri, run_id):
        if sweep := sweeps.stopped(given.tracking.uri, run_id):
            compared = _resume_sweep(sweep, overrides, given, trusted)
            printing.present(compared, given)
            return 0 if sweeps.is_whole(compared) else 1
        printing.say(_FINISHED)
        return printing.present(stored.summarize(run_id, tracking_uri=given.tracking.uri), given)
    found = stored.to_resume(run_id, given.tracking.uri)
    if not isinstance(found, tuple):
        printing.say(_FINISHED)
        return printing.present(found, given)
    role, text = found
    config = _to_run(_read(run_id, text, trusted), overrides, given)
    perform = requests.study if role == "study" else requests.elimination
    return printing.present(perform(config, requests.Invocation(resume=run_id)), config)


def _resume_sweep(sweep: sweeps.Sweep, overrides: list[str], given: Config, trusted: bool) -> Comparison:
    left, swept, experiment = list(sweep.left()), sweep.agenda.swept, sweep.experiment
    known = {number: _read(sweep.run_id, job.config, trusted) for number, job, _ in left if not job.error}
    # Nothing else would stop a job that has not begun from running with settings that its label denies.
    free = [*_WHERE, *(key for config in known.values() for key in _hidden(config))]
    for key in map(key_of, overrides):
        if key in swept or not any(_within(key, each) for each in free):
            raise InputError(
                f"{key} would change the jobs of the sweep {sweep.run_id}. Leave it out, or start anew."
            )
    configs = {number: _to_run(config, overrides, given) for number, config in known.items()}
    outcomes = []
    with sweeps.reopened(sweep):
        # Stopped studies come first: they refuse data that has changed, before a new study reads it.
        for number, job, study_id in sorted(left, key=lambda each: each[2] is None):
            outcome = Outcome(job.label, error=job.error)
            outcomes.append(outcome)
            if job.error:
                continue
            sweep.lease.confirm(sweep.run_id)
            config = configs[number]
            config = replace(config, tracking=replace(config.tracking, experiment=experiment), output=None)
            label = job.label if swept else None
            with attempt(outcome, f"[{len(outcomes)}/{len(left)}] "):
                invocation = requests.Invocation(job.command, study_id, sweep.run_id, label, number)
                outcome.take(requests.study(config, invocation))
            if study_id and outcome.bad_input:
                raise InputError(outcome.error)
        return sweep.close([(each.label, each.error) for each in outcomes if each.error])


def _read(run_id: str, text: str, trusted: bool) -> Config:
    with config_errors():
        values = yaml.safe_load(text)
    if not isinstance(values, dict) or "python" in values:
        raise InputError(
            f"the run {run_id} was run from Python, so its config cannot rebuild the model and the data. "
            f"Repeat that call with resume={run_id!r}."
        )
    config = validated(values)
    if not trusted and _may_run_code(config.model):
        model = {key: value for key, value in asdict(config.model).items() if value}
        raise InputError(
            "the stored config names a model that is not built in, and building it runs code:\n\n"
            f"{as_yaml({'model': model})}\nIf you trust it, add --trust."
        )
    return config


def _may_run_code(model: ModelConfig) -> bool:
    built_in = [load(file)["model"] for file in (CONF / "experiment").glob("*.yaml")]
    if {"_target_": model._target_, "params": model.params} in built_in:
        return False
    return bool(model._target_ or model.uri) or "_target_" in repr(model.params)


def _to_run(config: Config, overrides: Sequence[str], given: Config) -> Config:
    for key in _hidden(config):
        if not any(_within(key_of(word), key) for word in overrides):
            raise InputError(f"{key} holds a credential, which was not stored. Give it again, as {key}=...")
    # Where results and data are sent is for the person who resumes to say, not for the store.
    tracking = replace(config.tracking, uri=given.tracking.uri)
    config = replace(config, compute=given.compute, output=given.output, tracking=tracking)
    return compose(overrides, Own(None, as_text(asdict(config))))


def _hidden(config: Config) -> list[str]:
    return [key for key, value in flat(config).items() if key.startswith("model.") and HIDDEN in str(value)]


def _within(key: str, section: str) -> bool:
    return f"{key}.".startswith(f"{section}.")
