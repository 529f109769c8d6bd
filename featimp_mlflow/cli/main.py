"""`featimp`: reading the command line, and ending with one message and an exit code."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from featimp_mlflow import __version__
from featimp_mlflow.cli.help import HELP
from featimp_mlflow.cli.printing import command_line, say
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError, StoppedError, did_you_mean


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
    options = parser.parse_intermixed_args(words)
    first = options.words[0] if options.words else "="
    if first in HELP:
        return options.words.pop(0), options
    if "=" not in first and not os.path.exists(first) and (hint := did_you_mean(first, HELP)):
        raise InputError(f"there is no command {first!r}.{hint} See `featimp --help`.")
    return "study", options


def run(words: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    try:
        command, options = _parse(words)
        if options.help or options.version:
            print(HELP[command] if options.help else f"featimp {__version__}")
            return 0
        from featimp_mlflow.cli import commands

        return commands.run(command, options, words)
    except (InputError, StoppedError, KeyboardInterrupt) as error:
        say(f"error: {redact(str(error))}" if isinstance(error, Exception) else "Interrupted.")
        if run_id := getattr(error, "run_id", None):
            again = [
                word for word in words if word.startswith(("tracking.uri=", "compute", "output=", "--trust"))
            ]
            say(f"What finished is kept. To go on:\n  {command_line(['resume', run_id, *again])}")
        return 2 if isinstance(error, InputError) else 1 if isinstance(error, StoppedError) else 130


def main(words: Sequence[str] | None = None) -> NoReturn:
    """The `featimp` command."""
    # The imports' objects live to the end, so searching them for garbage only slows the start.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    streams: tuple[Any, ...] = (sys.stdout, sys.stderr)
    for stream in streams:
        stream.reconfigure(errors="backslashreplace")
    code = 1
    with suppress(BrokenPipeError):
        code = run(sys.argv[1:] if words is None else words)
        sys.stdout.flush()
    if code == 130:
        # sys.exit would wait for any fit that is still running in a thread.
        atexit._run_exitfuncs()
        os._exit(code)
    gc.freeze()
    sys.exit(code)
