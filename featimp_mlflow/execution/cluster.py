"""Dask workers. They get the table from the driver, and never touch MLflow or the data file."""

import pickle
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError, StoppedError, one_line
from featimp_mlflow.execution.job import Narrowing, perform_apart
from featimp_mlflow.execution.pools import WorkerDied
from featimp_mlflow.execution.processes import delivered, pickled

try:
    import distributed
except ImportError as error:
    raise InputError(
        "compute=dask needs Dask, which is not installed. Run: pip install distributed"
    ) from error

_CONNECT_SECONDS, _PATIENCE_SECONDS, _SCATTERS = 10, 60, 3


class _Parcel:
    """Travels as one pickle, so that Dask neither searches it nor sends its parts separately."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (pickled(self.value),)


def _unpacked(payload: bytes) -> _Parcel:
    return _Parcel(pickle.loads(payload))


def _task(*parcels: _Parcel) -> Any:
    (work, own), *shared = (parcel.value for parcel in parcels)
    if isinstance(shared[0], Narrowing):
        shared[0] = shared[0].of(shared.pop())
    return perform_apart(work, *shared, *own)


@dataclass
class _Shared:
    value: Any
    whole: "_Shared | None" = None
    """The job that a Narrowing is cut from."""
    future: Any = None
    losses: int = 0
    """The cluster's count of lost tasks when a worker was last known to hold the value."""


class Cluster:
    """The scheduler at an address, or else the caller's own client."""

    def __init__(self, address: str | None) -> None:
        self._own, self._losses, self.window = address is not None, 0, 1
        self._futures: set[Any] = set()
        try:
            self._client = (
                distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
                if address
                else distributed.default_client()
            )
            try:
                self._client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
            except BaseException:
                self.close(interrupted=True)
                raise
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler with a worker answers at {redact(address)} ({redact(one_line(error))}). "
                "Start `dask scheduler` and `dask worker ADDRESS`, and set compute.address=ADDRESS."
            ) from error
        self._seen = time.monotonic()
        self.check()

    def share(self, value: Any, whole: _Shared | None = None) -> _Shared:
        return _Shared(value, whole)

    def _scattered(self, shared: _Shared) -> Any:
        """Send the value, unless a worker still holds it."""
        held = shared.future is not None and shared.future.status == "finished"
        # A task's loss can be reported before its data's, and the next task would be blamed for that.
        if held and shared.losses != self._losses:
            held = any(self._client.who_has([shared.future]).values())
        if not held:
            shared.future = self._scatter(_Parcel(shared.value))
        shared.losses = self._losses
        return shared.future

    def _scatter(self, parcel: _Parcel, tries: int = _SCATTERS) -> Any:
        try:
            return self._client.scatter([parcel], broadcast=True, hash=False, timeout=_PATIENCE_SECONDS)[0]
        except Exception as error:
            if tries == 1 or isinstance(error, TimeoutError):
                raise
        # The scheduler lists a dead worker for a moment, and then fails in one of several ways.
        time.sleep(1)
        return self._scatter(parcel, tries - 1)

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Any:
        own = [each for each in arguments if not isinstance(each, _Shared)]
        needed = [each for each in arguments if isinstance(each, _Shared)]
        try:
            shared = [self._scattered(each) for each in (*needed, needed[0].whole) if each]
            future = self._client.submit(
                _task, _Parcel((work, own)), *shared, key=f"featimp-{uuid.uuid4().hex}"
            )
        except (OSError, RuntimeError) as error:
            raise StoppedError(f"the Dask cluster is gone ({redact(one_line(error))}).") from error
        self._futures.add(future)
        return future

    def result(self, future: Any) -> Any:
        self._futures.discard(future)
        try:
            return delivered(future.result())
        except (distributed.KilledWorker, CancelledError) as error:
            self._losses += 1
            raise WorkerDied(
                "every Dask worker that tried it died; they may have run out of memory"
            ) from error

    def check(self) -> None:
        threads = sum(self._client.nthreads().values()) if self._client.status == "running" else 0
        if threads:
            self.window, self._seen = 3 * threads, time.monotonic()
        elif time.monotonic() - self._seen > _PATIENCE_SECONDS:
            raise StoppedError(f"the Dask cluster has had no worker for {_PATIENCE_SECONDS} seconds.")

    def close(self, interrupted: bool) -> None:
        if self._own:
            self._client.close()
        elif self._futures:
            self._client.cancel(list(self._futures))
