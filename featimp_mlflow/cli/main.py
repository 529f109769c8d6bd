"""`featimp`: reading the command line, and ending with one message and an exit code."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from featimp_mlflow import __version__
from featimp_mlflow.cli.help import HELP
from featimp_mlflow.cli.printing import command_line, say, write
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError, StoppedError, did_you_mean, one_line

_FLAGS = (
    "--help",
    "--version",
    "--multirun",
    "--trust",
    "--resolve",
    "--config-dir",
    "--config-name",
    "--cfg",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `featimp --help`.")


def _parse(words: Sequence[str]) -> tuple[str, argparse.Namespace]:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    for flags in (("-h", "--help"), ("--version",), ("-m", "--multirun"), ("--trust",), ("--resolve",)):
        parser.add_argument(*flags, action="store_true")
    parser.add_argument("-cd", "--config-dir", "-cp", "--config-path")
    parser.add_argument("-cn", "--config-name")
    parser.add_argument("-c", "--cfg", choices=["job"], nargs="?", const="job")
    options, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        flag = unknown[0].partition("=")[0]
        hint = did_you_mean(flag, _FLAGS) or " Settings are written KEY=VALUE, with no dashes."
        raise InputError(f"there is no option {flag}.{hint} See `featimp --help`.")
    if options.words[:1] == ["help"]:
        options.help, options.words = True, options.words[1:]
    first = options.words[0] if options.words else "="
    command = options.words.pop(0) if first in HELP else "study"
    if (
        first not in HELP
        and "=" not in first
        and not os.path.exists(first)
        and (hint := did_you_mean(first, HELP))
    ):
        raise InputError(f"there is no command {first!r}.{hint} See `featimp --help`.")
    taken = {"study": ("-m", "--cfg"), "eliminate": ("-m", "--cfg"), "resume": ("--trust",)}.get(command, ())
    given = {"-m": options.multirun, "--cfg": options.cfg, "--trust": options.trust}
    if idle := [flag for flag in given if given[flag] and flag not in taken]:
        raise InputError(f"{idle[0]} does nothing in `featimp {command}`. Leave it out.")
    if options.resolve and not options.cfg:
        raise InputError("--resolve changes what --cfg prints. Add --cfg job, or leave it out.")
    return command, options


def _resume_command(run_id: str, options: argparse.Namespace) -> str:
    """The command that goes on with a run, in the same store and on the same workers."""
    kept = ("tracking.uri=", "output=", "compute=", "compute.")
    words = [word for word in options.words if word.lstrip("+").startswith(kept)]
    if options.multirun:
        # A resumed sweep runs its jobs in turn, each on all cores, so a job's share of them does not apply.
        shared = any(word.startswith("hydra/launcher=") for word in options.words)
        words = [word for word in words if not (word.startswith("compute") and (shared or "," in word))]
    for flag, value in (("--config-dir", options.config_dir), ("--config-name", options.config_name)):
        words += [flag, value] if value else []
    return command_line(["resume", run_id, *words, *["--trust"] * options.trust])


def run(words: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    try:
        command, options = _parse(words)
        if options.help or options.version:
            write(f"{HELP[command]}\n" if options.help else f"featimp {__version__}\n")
            return 0
        from featimp_mlflow.cli import commands

        return commands.run(command, options, words)
    except (InputError, StoppedError, OSError, KeyboardInterrupt) as error:
        said = one_line(error) if isinstance(error, OSError) else str(error)
        say(f"error: {redact(said)}" if isinstance(error, Exception) else "Interrupted.")
        if run_id := getattr(error, "run_id", None):
            say(f"What finished is kept. To go on:\n  {_resume_command(run_id, options)}")
        return 2 if isinstance(error, InputError) else 1 if isinstance(error, Exception) else 130


def main(words: Sequence[str] | None = None) -> NoReturn:
    """The `featimp` command."""
    # The imports' objects live to the end, so searching them for garbage only slows the start.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    streams: tuple[Any, ...] = (sys.stdout, sys.stderr)
    for stream in streams:
        stream.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:] if words is None else words)
    if code == 130:
        # sys.exit would wait for any fit that is still running in a thread.
        atexit._run_exitfuncs()
        os._exit(code)
    gc.freeze()
    sys.exit(code)
