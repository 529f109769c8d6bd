"""Showing how far a study is, and how long is left."""

import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

_LINE_SECONDS = 30


class Progress:
    """A bar on a terminal; elsewhere, a line now and then during long work."""

    def __init__(self, shown: bool) -> None:
        self._console = Console(stderr=True, quiet=not shown)
        self._live = shown and self._console.is_terminal and not self._console.is_jupyter
        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        self._bar = Bar(*columns, console=self._console, transient=True, refresh_per_second=5)
        self._task = self._bar.add_task("Preparing", total=None)
        self._said = time.monotonic()

    def __enter__(self) -> "Progress":
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._bar.stop()

    def stage(self, label: str, total: int | None = None) -> None:
        """Begin a part of the work."""
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(label, total=total)

    def advance(self, steps: int = 1) -> None:
        """Count finished steps."""
        self._bar.advance(self._task, steps)
        if not self._live and time.monotonic() - self._said > _LINE_SECONDS:
            self._said, [task] = time.monotonic(), self._bar.tasks
            left = (task.elapsed or 0) * (task.remaining or 0) / max(task.completed, 1)
            self._console.out(
                f"{task.description}: {task.percentage:.0f}%, {timedelta(seconds=round(left))} left"
            )
