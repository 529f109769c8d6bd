"""Keeping a pool busy, and finding the task that kills its worker."""

import queue
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from featimp_mlflow.execution.pools import Pool, WorkerDied


@dataclass(frozen=True)
class Task:
    """`work(*arguments)` runs in a worker; `done` gets its value, or its error, in the driver."""

    work: Callable[..., Any]
    arguments: tuple[Any, ...]
    done: Callable[[Any], None]
    parts: Callable[[], list["Task"]] | None = None
    """The same work in smaller tasks, so that a crash fails as little as it must."""


def run_tasks(pool: Pool, tasks: Iterable[Task]) -> None:
    """Run the tasks, about in order."""
    waiting = iter(tasks)
    suspects: deque[Task] = deque()
    running: dict[Any, tuple[Task, bool]] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def start(task: Task, alone: bool) -> None:
        future = pool.submit(task.work, *task.arguments)
        running[future] = task, alone
        future.add_done_callback(finished.put)

    while True:
        # One death takes down every task in flight, so each of those runs again with no other beside it.
        if suspects and not running:
            start(suspects.popleft(), alone=True)
        elif not suspects:
            while len(running) < pool.window and (task := next(waiting, None)):
                start(task, alone=False)
        if not running:
            return
        try:
            future = finished.get(timeout=1)
        except queue.Empty:
            pool.check()
            continue
        task, alone = running.pop(future)
        try:
            outcome = pool.result(future)
        except Exception as error:
            if isinstance(error, WorkerDied) and not alone:
                suspects.extend(task.parts() if task.parts else [task])
                continue
            outcome = error
        task.done(outcome)
