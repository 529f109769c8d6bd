"""Where tasks run, and the pool of threads."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

from joblib import cpu_count
from joblib.parallel import get_active_backend

from featimp_mlflow.errors import InputError
from featimp_mlflow.execution.job import perform


@dataclass(frozen=True)
class Compute:
    """The user's choice of workers."""

    n_jobs: int | None = -1
    dask: bool = False
    address: str | None = None

    @property
    def workers(self) -> int:
        """`n_jobs` as scikit-learn reads it."""
        n_jobs = (get_active_backend()[1] or 1) if self.n_jobs is None else self.n_jobs
        if not hasattr(n_jobs, "__index__") or n_jobs == 0:
            raise InputError(f"n_jobs is {n_jobs!r}. Give a number of cores, or -1 for all of them.")
        return n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)

    @property
    def on_dask(self) -> bool:
        """Whether Dask was asked for, or the caller is inside a Dask client and wants several workers."""
        if self.dask or "distributed" not in sys.modules or self.n_jobs == 1:
            return self.dask
        try:
            return sys.modules["distributed"].default_client() is not None
        except ValueError:
            return False

    @property
    def in_process(self) -> bool:
        """Whether to start no process: with one worker, or where joblib itself would use threads."""
        return self.workers == 1 or bool(getattr(get_active_backend()[0], "supports_sharedmem", False))


class Pool(Protocol):
    """Threads, processes or Dask workers."""

    window: int
    """How many tasks to keep in flight."""

    def share(self, value: Any) -> Any:
        """Send a value to every worker once, and return what stands for it among a task's arguments."""

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Start `work(job, ...)` and return its future."""

    def result(self, future: Any) -> Any:
        """Return a finished task's value. Raises WorkerDied when its worker, or a neighbour, was lost."""

    def check(self) -> None:
        """Raise if waiting for a task is hopeless."""

    def close(self, interrupted: bool) -> None:
        """Let go of what was shared. After an interruption, stop the work too."""


class WorkerDied(Exception):
    """A worker was killed, as happens when memory runs out."""


class Threads:
    """For work that releases the interpreter's lock, or is too short to repay starting processes."""

    def __init__(self, workers: int) -> None:
        self.window = 4 * workers
        self._executor = ThreadPoolExecutor(workers, "featimp")

    def share(self, value: Any) -> Any:
        return value

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(perform, work, *arguments)

    def result(self, future: Future[Any]) -> Any:
        return future.result()

    def check(self) -> None:
        """Threads are never lost."""

    def close(self, interrupted: bool) -> None:
        self._executor.shutdown(wait=not interrupted, cancel_futures=True)
