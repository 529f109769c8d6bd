"""The commands. Each returns its exit code."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import yaml

from featimp_mlflow.cli import printing
from featimp_mlflow.cli.composing import as_text, built_in_models, compose, config_errors, users_file
from featimp_mlflow.cli.schema import GROUPS, KEYS, Config, validated
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError

if TYPE_CHECKING:
    from featimp_mlflow.api.results import Comparison, Elimination, Study

_ABOUT_THE_STORE = ("tracking.", "output=")


def run(command: str, options: argparse.Namespace, words: Sequence[str]) -> int:
    """Run a command; `words` is the command line as typed."""
    if command in ("study", "eliminate"):
        return _measure(command, options, words)
    overrides = [word for word in options.words if _is_override(word)]
    picks = [word for word in options.words if not _is_override(word)]
    if command != "compare" and len(picks) != 1:
        raise InputError(
            f"`featimp {command}` takes one run id, and got {len(picks)}. See `featimp {command} --help`."
        )
    if command != "resume" and (
        idle := [w for w in overrides if not w.lstrip("+").startswith(_ABOUT_THE_STORE)]
    ):
        raise InputError(
            f"`featimp {command}` only reads the store, so {idle[0]} would do nothing. Leave it out."
        )
    about_store = [word for word in overrides if word.lstrip("+").startswith(_ABOUT_THE_STORE)]
    config = compose(about_store, *users_file(options.config_dir, options.config_name))
    printing.check_output(config.output)
    tracking = config.tracking
    with printing.quiet_libraries():
        from featimp_mlflow.api import stored

        if command == "summarize":
            return _end(stored.summarize(picks[0], tracking_uri=tracking.uri), config)
        if command == "resume":
            return _resume(picks[0], overrides, config, options.trust)
        labels = {"experiment": tracking.experiment, "run_name": tracking.run_name, "tags": tracking.tags}
        return _end(stored.compare(picks, tracking_uri=tracking.uri, **labels), config)  # type: ignore[arg-type]


def _is_override(word: str) -> bool:
    key = word.lstrip("+").partition("=")[0]
    return "=" in word and (key in KEYS or key.partition(".")[0] in (*GROUPS, "tracking", "ablation", "odds"))


def _end(found: "Study | Elimination | Comparison", config: Config) -> int:
    printing.present(found, config.tracking.uri, config.output)
    return 0 if found.complete else 1


def _measure(command: str, options: argparse.Namespace, words: Sequence[str]) -> int:
    folder, own = users_file(options.config_dir, options.config_name)
    if options.multirun or "hydra.mode=MULTIRUN" in words or own.get("hydra", {}).get("mode") == "MULTIRUN":
        if command == "eliminate" or options.cfg:
            raise InputError("-m sweeps over studies. Leave it out of `featimp eliminate` and of --cfg.")
        with printing.quiet_libraries():
            from featimp_mlflow.cli.sweep import run_sweep

            return run_sweep(options.words, folder, own, words)
    config = compose(options.words, folder, own)
    if options.cfg:
        print(yaml.safe_dump(redact(asdict(config)), sort_keys=False, allow_unicode=True), end="")
        return 0
    printing.check_output(config.output)
    with printing.quiet_libraries():
        from featimp_mlflow.cli import requests

        perform = requests.study if command == "study" else requests.elimination
        return _end(perform(config, requests.Invocation(printing.command_line(words))), config)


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
    if not trusted and _may_run_code(stored):
        model = yaml.safe_dump(
            {"model": {key: value for key, value in asdict(stored.model).items() if value}}
        )
        raise InputError(
            f"the stored config names a model that is not built in, and building it runs code:\n\n{model}\n"
            "If you trust it, add --trust."
        )
    # Where results and data are sent is for the person who resumes to say, not for the store.
    stored.compute, stored.output, stored.tracking.uri = given.compute, None, given.tracking.uri
    config = compose(overrides, None, as_text(asdict(stored)))
    perform = requests.study if role == "study" else requests.elimination
    return _end(perform(config, requests.Invocation(resume=run_id)), config)


def _may_run_code(config: Config) -> bool:
    model = config.model
    if {"_target_": model._target_, "params": model.params} in built_in_models():
        return False
    return bool(model._target_ or model.uri) or "_target_" in repr(model.params)
