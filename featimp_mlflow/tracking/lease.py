"""One driver at a time. A parameter can be set only once, which makes it a lock that every store has."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress

import psutil
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from featimp_mlflow.errors import InputError, StoppedError
from featimp_mlflow.tracking import runs
from featimp_mlflow.tracking.store import Store, despite_drops

_FIRST, _LATER, _BEAT, _RELEASED = "featimp.driver", "resumed.", "featimp.heartbeat", "featimp.released"
_BEAT_SECONDS, _STALE_SECONDS = 20, 90
_held: set[str] = set()


class TakenOver(StoppedError):
    """The run is now another driver's, so this one may write nothing more to it."""


class Lease:
    """This process's claim on a parent run."""

    def __init__(self, store: Store) -> None:
        self._store, self._stop, self._nonce = store, threading.Event(), uuid.uuid4().hex[:12]
        self._token = f"{_machine()} {os.getpid()} {_started(os.getpid())} {time.time():.0f} {self._nonce}"
        self._shown = time.time()

    @property
    def tags(self) -> dict[str, str]:
        """The claim of the driver that creates the run."""
        return {_FIRST: self._token}

    def claim(self, run: Run) -> None:
        """Take over a run whose last driver is gone."""
        check_free(run)
        # Before the claim shows in the store, where another thread of this process may read it.
        _held.add(self._nonce)
        try:
            key = f"{_LATER}{_resumptions(run) + 1}"
            self._store.client.log_param(run.info.run_id, key, self._token, synchronous=True)
        except MlflowException:
            self.drop()
            raise _busy(run) from None

    def hold(self, run_id: str) -> None:
        """Show other machines that the driver lives."""
        _held.add(self._nonce)

        def beat() -> None:
            while not self._stop.wait(_BEAT_SECONDS):
                with suppress(Exception):
                    self.confirm(run_id)
                    self._beat(run_id)

        threading.Thread(target=beat, daemon=True).start()

    def confirm(self, run_id: str) -> None:
        """Stop a driver that was silent for long, as in a closed laptop, and has been replaced."""
        if time.time() - self._shown < _STALE_SECONDS / 2:
            return
        if _holder(self._store.client.get_run(run_id)) != self._token:
            raise TakenOver(
                f"another process took over the run {run_id} while this one was suspended or cut off. "
                f"Let that one finish, then run `featimp summarize {run_id}`."
            )
        self._beat(run_id)

    def _beat(self, run_id: str) -> None:
        now = time.time()
        self._store.client.set_tag(run_id, _BEAT, f"{now:.0f}", synchronous=True)
        self._shown = now

    def drop(self) -> None:
        """Give up the claim, without a word to the store."""
        self._stop.set()
        _held.discard(self._nonce)

    @despite_drops
    def end(self, run: Run, status: str, metrics: Mapping[str, float] | None = None) -> None:
        """End the run, and tell others that it is free."""
        self.confirm(run.info.run_id)
        self.drop()
        runs.log(self._store, run, metrics, tags={_RELEASED: self._nonce})
        self._store.client.set_terminated(run.info.run_id, status)


def check_free(run: Run) -> None:
    """Refuse a run that another driver is working on."""
    if (holder := _holder(run)) and _is_alive(holder, run):
        raise _busy(run)


def _holder(run: Run) -> str:
    later = _resumptions(run)
    return str(run.data.params[f"{_LATER}{later}"] if later else run.data.tags.get(_FIRST, ""))


def _resumptions(run: Run) -> int:
    return sum(key.startswith(_LATER) for key in run.data.params)


def _busy(run: Run) -> InputError:
    return InputError(
        f"another process is working on the run {run.info.run_id}. Wait for it to end, or stop it. "
        f"If it was killed on another machine, try again in {_STALE_SECONDS} seconds."
    )


def _machine() -> str:
    """The host, and the moment its first process began: containers may share a host's name."""
    return f"{socket.gethostname().replace(' ', '_')}/{_started(1)}"


def _started(pid: int) -> str:
    try:
        process = psutil.Process(pid)
        # Since boot, which a change of the clock does not move.
        return "gone" if process.status() == "zombie" else f"{process.create_time() - psutil.boot_time():.1f}"
    except psutil.Error:
        return "gone"


def _is_alive(token: str, run: Run) -> bool:
    machine, pid, started, claimed, nonce = token.split(" ")
    if run.data.tags.get(_RELEASED) == nonce:
        return False
    if machine != _machine():
        return time.time() - max(float(claimed), float(run.data.tags.get(_BEAT, 0))) < _STALE_SECONDS
    return nonce in _held if int(pid) == os.getpid() else _started(int(pid)) == started
