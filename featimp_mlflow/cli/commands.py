"""The commands. Each returns its exit code."""

import argparse
from collections.abc import Sequence

from featimp_mlflow.cli import printing
from featimp_mlflow.cli.composing import compose, printed, wants_sweep
from featimp_mlflow.cli.files import Own, users_file
from featimp_mlflow.cli.output import check_output
from featimp_mlflow.cli.overrides import key_of
from featimp_mlflow.cli.schema import GROUPS, KEYS, Config, unknown_key
from featimp_mlflow.errors import InputError

_SECTIONS = {*GROUPS, *(key.partition(".")[0] for key in KEYS)}
_OF_THE_STORE = ("tracking", "output")


def run(command: str, options: argparse.Namespace, words: Sequence[str]) -> int:
    """Run a command; `words` is the command line as typed."""
    own = users_file(options.config_dir, options.config_name)
    if command in ("study", "eliminate"):
        return _measure(command, options, own, words)
    picks, overrides = _picks_and_overrides(command, options.words)
    about_store = [word for word in overrides if key_of(word).partition(".")[0] in _OF_THE_STORE]
    if command != "resume" and (idle := [word for word in overrides if word not in about_store]):
        raise InputError(
            f"`featimp {command}` only reads the store, so {idle[0]} would do nothing. Leave it out."
        )
    # The rest of the user's file may interpolate keys that only the run's own command line set.
    needed = _OF_THE_STORE if command == "compare" else ("tracking.uri", "compute", "output")
    config = compose(about_store, own, needed)
    check_output(config.output)
    tracking = config.tracking
    with printing.quiet_libraries():
        from featimp_mlflow.api import comparisons, stored

        if command == "summarize":
            return printing.present(stored.summarize(picks[0], tracking_uri=tracking.uri), config)
        if command == "resume":
            from featimp_mlflow.cli.resume import resume

            return resume(picks[0], overrides, config, options.trust)
        compared = comparisons.compare(
            picks,
            tracking_uri=tracking.uri,
            experiment=tracking.experiment,
            run_name=tracking.run_name,
            tags=tracking.tags,
        )
        return printing.present(compared, config)


def _picks_and_overrides(command: str, words: Sequence[str]) -> tuple[list[str], list[str]]:
    # A sweep names its studies `model=svm`, and `compare` takes names.
    sections = _OF_THE_STORE if command == "compare" else _SECTIONS
    overrides = [word for word in words if "=" in word and key_of(word).partition(".")[0] in sections]
    picks = [word for word in words if word not in overrides]
    if command != "compare":
        if mistyped := [word for word in picks if "=" in word]:
            raise unknown_key(key_of(mistyped[0]))
        if len(picks) != 1:
            raise InputError(
                f"`featimp {command}` takes one run id, and got {len(picks)}. See `featimp {command} --help`."
            )
    return picks, overrides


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
    if options.cfg:
        printing.write(printed(options.words, own, options.resolve))
        return 0
    config = compose(options.words, own)
    _refuse_idle_split_keys(typed, config)
    check_output(config.output)
    with printing.quiet_libraries():
        from featimp_mlflow.cli import requests

        perform = requests.study if command == "study" else requests.elimination
        return printing.present(perform(config, requests.Invocation(printing.command_line(words))), config)


def _refuse_idle_split_keys(typed: Sequence[str], config: Config) -> None:
    holdout = config.split.kind == "holdout"
    if "split.test_size" in typed and not holdout:
        raise InputError("split.test_size is the size of a holdout. Add split=holdout, or leave it out.")
    if "split.folds" in typed and holdout:
        raise InputError("a holdout has no split.folds. Set split.repeats for more draws, or split=kfold.")
