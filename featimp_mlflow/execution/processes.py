"""Worker processes from joblib's loky, which share the table through one mapped file."""

import mmap
import multiprocessing.resource_tracker
import os
import pickle
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import cloudpickle
import psutil
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend import resource_tracker

from featimp_mlflow.errors import InputError, StoppedError, one_line
from featimp_mlflow.execution.job import perform_apart
from featimp_mlflow.execution.pools import WorkerDied

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_IDLE_SECONDS = 120
_executors: dict[int, ProcessPoolExecutor] = {}
"""Kept between studies, so that a sweep or an elimination starts its workers once."""


@dataclass(frozen=True)
class _Shared:
    """A file that holds a pickle and the arrays that it refers to."""

    path: str
    spans: tuple[tuple[int, int], ...]


@lru_cache(maxsize=2)
def _load(shared: _Shared) -> Any:
    with open(shared.path, "rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    head, *buffers = (mapped[start:stop] for start, stop in shared.spans)
    return pickle.loads(head, buffers=buffers)


def _task(work: Callable[..., Any], *arguments: Any) -> Any:
    return perform_apart(work, *(_load(each) if isinstance(each, _Shared) else each for each in arguments))


@cache
def end_with(driver: int) -> None:
    """End this worker when the driver ends, even if it is killed outright."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(driver)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _follow(driver: int) -> None:
    """Leave Ctrl-C to the driver, and end with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with(driver)


@cache
def _start_trackers() -> None:
    """Start the processes that clean up after a killed driver, told not to call that a leak."""
    before = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = "ignore"
    try:
        resource_tracker.ensure_running()
        if os.name == "posix":
            multiprocessing.resource_tracker.ensure_running()
    finally:
        del os.environ["PYTHONWARNINGS"]
        os.environ.update({} if before is None else {"PYTHONWARNINGS": before})


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """A worker inherits this, so Ctrl-C prints no traceback from one that is still starting."""
    if os.name != "posix":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def pickled(value: Any, buffers: list[pickle.PickleBuffer] | None = None) -> bytes:
    """Pickle what workers need, lambdas and a notebook's classes included."""
    try:
        return cloudpickle.dumps(value, 5, None if buffers is None else buffers.append)
    except Exception as error:
        raise InputError(
            f"the model or a scorer cannot be sent to other processes ({one_line(error)}). Set n_jobs to 1."
        ) from error


def delivered(outcome: tuple[Any, list[tuple[str, Any]]]) -> Any:
    """Return a task's value, and raise here the warnings that it met."""
    value, caught = outcome
    for message, category in caught:
        warnings.warn(message, category, stacklevel=1)
    return value


def is_warm(workers: int) -> bool:
    """Whether that many workers are already running."""
    return workers in _executors and bool(_executors[workers]._processes)


class Processes:
    """For refits: they hold the interpreter's lock, and may crash."""

    def __init__(self, workers: int) -> None:
        self.window, self._workers = 2 * workers, workers
        self._paths: list[str] = []

    def share(self, value: Any) -> _Shared:
        buffers: list[pickle.PickleBuffer] = []
        head, spans = pickled(value, buffers), []
        _start_trackers()
        try:
            with tempfile.NamedTemporaryFile(prefix="featimp-", delete=False) as file:
                # The file holds the user's rows: loky's tracker removes it even if this process is killed.
                resource_tracker.register(file.name, "file")
                self._paths.append(file.name)
                for part in (memoryview(head), *(buffer.raw() for buffer in buffers)):
                    start = file.seek(-(-file.tell() // 64) * 64)
                    spans.append((start, start + file.write(part)))
        except OSError as error:
            self.close(interrupted=False)
            raise StoppedError(
                f"the table cannot be shared with the workers ({one_line(error)}). "
                "Make room in the temporary folder, or set TMPDIR to another."
            ) from error
        return _Shared(file.name, tuple(spans))

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if self._workers not in _executors:
            _executors[self._workers] = ProcessPoolExecutor(
                self._workers,
                timeout=_IDLE_SECONDS,
                initializer=_follow,
                initargs=(os.getpid(),),
                env=_ONE_THREAD,
            )
        try:
            with _ctrl_c_held():
                return _executors[self._workers].submit(_task, work, *arguments)
        except BrokenExecutor:
            self._stop()
            return self.submit(work, *arguments)

    def result(self, future: Future[Any]) -> Any:
        try:
            return delivered(future.result())
        except BrokenExecutor as error:
            raise WorkerDied("the worker was killed; it may have run out of memory") from error

    def check(self) -> None:
        """loky reports a lost worker by itself."""

    def _stop(self) -> None:
        if executor := _executors.pop(self._workers, None):
            executor.shutdown(kill_workers=True)

    def close(self, interrupted: bool) -> None:
        if interrupted:
            self._stop()
        while self._paths:
            resource_tracker.maybe_unlink(self._paths.pop(), "file")
