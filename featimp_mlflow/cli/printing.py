"""What a command prints: the result, where it is stored, and how to open it."""

import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import quote

from featimp_mlflow.cli.output import copy_out
from featimp_mlflow.core.secrets import HIDDEN, is_secret, redact
from featimp_mlflow.report.wording import clean

if TYPE_CHECKING:
    from featimp_mlflow.api.results import Comparison, Elimination, Location, Study
    from featimp_mlflow.cli.schema import Config

_LOCAL_UI = "http://127.0.0.1:5000"


def say(text: str) -> None:
    """Print a message on standard error, with no control character that a name may have brought."""
    print("\n".join(map(clean, text.split("\n"))), file=sys.stderr)


def write(text: str) -> None:
    """Print to standard output. A reader that leaves early, as `head` does, changes no exit code."""
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def command_line(words: Sequence[str]) -> str:
    """A command to paste into a shell, less its credentials."""
    shown = []
    for word in words:
        key, equals, _ = word.partition("=")
        nested = re.sub(
            r"([\w-]+)(\s*:\s*)[^,{}]+", lambda m: m[1] + m[2] + HIDDEN if is_secret(m[1]) else m[0], word
        )
        shown.append(f"{key}={HIDDEN}" if equals and is_secret(key) else redact(nested))
    return shlex.join(["featimp", *shown])


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Keep MLflow's log lines and bars, and any library's warnings, from the terminal."""
    from featimp_mlflow.api.stored import quiet_mlflow

    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    with warnings.catch_warnings(action="ignore"), quiet_mlflow():
        yield


def present(found: "Study | Elimination | Comparison", config: "Config") -> int:
    """Copy the files if asked, show the result and the way to it, and return the exit code."""
    from rich.console import Console

    from featimp_mlflow.api.results import Comparison
    from featimp_mlflow.api.sweeps import is_sweep
    from featimp_mlflow.report.terminal import show

    uri, output, console = config.tracking.uri, config.output, Console()
    with console.capture() as shown:
        show(found.result, console)
    write(shown.get())
    if location := found.location:
        children: str | None = "featimp.study"
        if isinstance(found, Comparison):
            children = "mlflow.parentRunId" if is_sweep(uri, location.run_id) else None
        write("\n" + _labelled(_ways_in(location, children)))
        if output is not None:
            write(_labelled(copy_out(location.run_id, uri, output)))
    return 0 if found.complete else 1


def _labelled(lines: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{label + ':':14}{clean(text)}\n" for label, text in lines)


def _ways_in(location: "Location", children: str | None) -> Iterator[tuple[str, str]]:
    """The labelled commands and links. `children` is the tag that holds this run's id on its children."""
    served = location.uri.startswith(("http://", "https://"))
    root = location.uri.replace(f"{HIDDEN}@", "").partition("?")[0].rstrip("/") if served else _LOCAL_UI
    runs = f"{root}/#/experiments/{location.experiment_id}/runs"

    def table(tag: str, value: str) -> str:
        return f"{runs}?workflowType=machine_learning&searchFilter=" + quote(f'tags.{tag}="{value}"')

    yield "Run", location.run_id
    if not served:
        yield "Start the UI", shlex.join(["mlflow", "ui", "--backend-store-uri", location.uri])
    yield "This run", f"{runs}/{location.run_id}?workflowType=machine_learning"
    if children:
        yield "Its children", table(children, location.run_id)
    yield "All studies", table("featimp.role", "study")
