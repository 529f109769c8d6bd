"""The commands. Each returns its exit code."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import yaml

from featimp_mlflow.cli import printing
from featimp_mlflow.cli.composing import as_text, compose, wants_sweep
from featimp_mlflow.cli.files import CONF, Own, config_errors, load, users_file
from featimp_mlflow.cli.overrides import key_of
from featimp_mlflow.cli.schema import GROUPS, KEYS, Config, ModelConfig, unknown_key, validated
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError

if TYPE_CHECKING:
    from featimp_mlflow.api.results import Comparison, Elimination, Study

_SECTIONS = {*GROUPS, *(key.partition(".")[0] for key in KEYS)}


def run(command: str, options: argparse.Namespace, words: Sequence[str]) -> int:
    """Run a command; `words` is the command line as typed."""
    own = users_file(options.config_dir, options.config_name)
    if command in ("study", "eliminate"):
        return _measure(command, options, own, words)
    picks, overrides = _picks_and_overrides(command, options.words)
    about_store = [word for word in overrides if key_of(word).partition(".")[0] in ("tracking", "output")]
    if command != "resume" and (idle := [word for word in overrides if word not in about_store]):
        raise InputError(
            f"`featimp {command}` only reads the store, so {idle[0]} would do nothing. Leave it out."
        )
    config = compose(about_store, own)
    printing.check_output(config.output)
    tracking = config.tracking
    with printing.quiet_libraries():
        from featimp_mlflow.api import comparisons, stored

        if command == "summarize":
            return _end(stored.summarize(picks[0], tracking_uri=tracking.uri), config)
        if command == "resume":
            return _resume(picks[0], overrides, config, options.trust)
        compared = comparisons.compare(
            picks,
            tracking_uri=tracking.uri,
            experiment=tracking.experiment,
            run_name=tracking.run_name,
            tags=tracking.tags,
        )
        return _end(compared, config)


def _picks_and_overrides(command: str, words: Sequence[str]) -> tuple[list[str], list[str]]:
    overrides = [word for word in words if "=" in word and key_of(word).partition(".")[0] in _SECTIONS]
    picks = [word for word in words if word not in overrides]
    if command != "compare":
        if mistyped := [word for word in picks if "=" in word]:
            raise unknown_key(key_of(mistyped[0]))
        if len(picks) != 1:
            raise InputError(
                f"`featimp {command}` takes one run id, and got {len(picks)}. See `featimp {command} --help`."
            )
    return picks, overrides


def _end(found: "Study | Elimination | Comparison", config: Config) -> int:
    printing.present(found, config.tracking.uri, config.output)
    return 0 if found.complete else 1


def _measure(command: str, options: argparse.Namespace, own: Own, words: Sequence[str]) -> int:
    typed = [key_of(word) for word in options.words]
    if command == "study" and (idle := [key for key in typed if key in KEYS and key.startswith("elim")]):
        raise InputError(f"{idle[0]} does nothing in a study. Run `featimp eliminate`, or leave it out.")
    if options.multirun or wants_sweep(options.words, own):
        if command == "eliminate" or options.cfg:
            raise InputError(
                "a sweep runs studies, so `featimp eliminate` and --cfg take none. "
                "Leave -m out, or add hydra.mode=RUN."
            )
        with printing.quiet_libraries():
            from featimp_mlflow.cli.sweep import run_sweep

            return run_sweep(options.words, own, words)
    config = compose(options.words, own)
    _refuse_idle_split_keys(typed, config)
    if options.cfg:
        printing.write(_yaml(as_text(redact(asdict(config)))))
        return 0
    printing.check_output(config.output)
    with printing.quiet_libraries():
        from featimp_mlflow.cli import requests

        perform = requests.study if command == "study" else requests.elimination
        return _end(perform(config, requests.Invocation(printing.command_line(words))), config)


def _refuse_idle_split_keys(typed: Sequence[str], config: Config) -> None:
    holdout = config.split.kind == "holdout"
    if "split.test_size" in typed and not holdout:
        raise InputError("split.test_size is the size of a holdout. Add split=holdout, or leave it out.")
    if "split.folds" in typed and holdout:
        raise InputError("a holdout has no split.folds. Set split.repeats for more draws, or split=kfold.")


def _yaml(values: Any) -> str:
    return str(yaml.safe_dump(values, sort_keys=False, allow_unicode=True))


def _resume(run_id: str, overrides: list[str], given: Config, trusted: bool) -> int:
    from featimp_mlflow.api.stored import to_resume
    from featimp_mlflow.cli import requests

    found = to_resume(run_id, given.tracking.uri)
    if not isinstance(found, tuple):
        printing.say("This run is finished: there is nothing to resume.")
        return _end(found, given)
    with config_errors():
        role, values = found[0], yaml.safe_load(found[1])
    if not isinstance(values, dict) or "python" in values:
        raise InputError(
            f"the run {run_id} was run from Python, so its config cannot rebuild the model and the data. "
            f"Repeat that call with resume={run_id!r}."
        )
    stored = validated(values)
    if not trusted and _may_run_code(stored.model):
        model = {key: value for key, value in asdict(stored.model).items() if value}
        raise InputError(
            "the stored config names a model that is not built in, and building it runs code:\n\n"
            f"{_yaml({'model': model})}\nIf you trust it, add --trust."
        )
    # Where results and data are sent is for the person who resumes to say, not for the store.
    tracking = replace(stored.tracking, uri=given.tracking.uri)
    stored = replace(stored, compute=given.compute, output=given.output, tracking=tracking)
    config = compose(overrides, Own(None, as_text(asdict(stored))))
    perform = requests.study if role == "study" else requests.elimination
    return _end(perform(config, requests.Invocation(resume=run_id)), config)


def _may_run_code(model: ModelConfig) -> bool:
    built_in = [load(file)["model"] for file in (CONF / "experiment").glob("*.yaml")]
    if {"_target_": model._target_, "params": model.params} in built_in:
        return False
    return bool(model._target_ or model.uri) or "_target_" in repr(model.params)
