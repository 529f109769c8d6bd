"""Writing a parent run and its children, in the background while fits go on."""

import json
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Run
from mlflow.exceptions import MlflowException

from featimp_mlflow.core.records import Manifest
from featimp_mlflow.errors import InputError, StoppedError
from featimp_mlflow.tracking import rows, runs
from featimp_mlflow.tracking.lease import Lease, TakenOver
from featimp_mlflow.tracking.runs import Child
from featimp_mlflow.tracking.store import Place, Store, despite_drops, reason, refusal

_GRACE_SECONDS = 3
_SERVER_THREADS = 4
"""A server's time is mostly waiting, so several children are sent at once."""


def write_child(place: Place, child: Child) -> str:
    """Write a child, and give its id."""
    whole = runs.whole(place, child)
    with (rows if rows.accepts(place.store) else runs).writing(place, whole) as run:
        for name, text in whole.files.items():
            runs.write_text(place.store, run, name, text)
    return str(run.info.run_id)


class Journal:
    """An open parent run. Leaving it by an error marks the run, and says how to go on."""

    def __init__(self, store: Store, run: Run, lease: Lease) -> None:
        self.store, self.run, self.run_id, self._lease = store, run, str(run.info.run_id), lease
        self.child_ids: dict[Any, str] = {}
        self._place = Place(store, run.info.experiment_id, parent_id=self.run_id)
        self._writer = ThreadPoolExecutor(_SERVER_THREADS if store.is_server else 1, "featimp-store")
        self._pending: deque[Future[Any]] = deque()
        lease.hold(self.run_id)

    @classmethod
    def begin(cls, place: Place, role: str, name: str, config: str) -> "Journal":
        """Create the parent. Its config comes with it, so that any run that exists can be resumed."""
        lease = Lease(place.store)
        try:
            run = runs.create(place, role, name, {**lease.tags, **runs.inline(config, runs.CONFIG)})
        except MlflowException as error:
            raise refusal(place.store.uri, error) from None
        return cls(place.store, run, lease)

    @classmethod
    def resume(cls, store: Store, run_id: str) -> "Journal":
        """Take over a parent whose driver is gone."""
        lease, run = Lease(store), runs.get(store, run_id)
        lease.claim(run)
        store.client.update_run(run_id, status="RUNNING")
        return cls(store, run, lease)

    @despite_drops
    def describe(self, manifest: Manifest, config: str, schema: Mapping[str, str]) -> Manifest:
        """Write what the run sets out to do, before its first child."""
        manifest = replace(manifest, run_id=self.run_id)
        params: dict[str, Any] = {
            "data": manifest.data,
            "target": manifest.target,
            "model": manifest.model,
            **manifest.settings,
        }
        params |= {"task": manifest.task, "metric": manifest.metrics[0].name, "engine": manifest.engine}
        params |= {"rows": manifest.n_rows, "features": len(manifest.features), "removal": manifest.removal}
        columns = [{"type": kind, "name": name, "required": False} for name, kind in schema.items()]
        dataset = Dataset(
            name=manifest.data[:500],
            digest=manifest.fingerprints["data"][:8] + manifest.fingerprints["target"][:8],
            source_type="code",
            source=json.dumps({"tags": {"mlflow.source.name": manifest.data}}),
            schema=json.dumps({"mlflow_colspec": columns[:5000]}),
            profile=json.dumps({"num_rows": manifest.n_rows, "num_elements": manifest.n_rows * len(schema)}),
        )
        inputs = [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])]
        try:
            self.store.client.log_inputs(self.run_id, inputs)
        except MlflowException:
            # Two studies of one table race to create its data set. The loser now finds it there.
            self.store.client.log_inputs(self.run_id, inputs)
        runs.write_text(self.store, self.run, "config.yaml", config)
        runs.write_text(self.store, self.run, "study.json", runs.encode(manifest, indent=1))
        # Last, so that the tag also tells a lost study.json from one that was never written.
        runs.log(self.store, self.run, params=params, tags={runs.STUDY: self.run_id})
        return manifest

    def later(self, write: Callable[[], Any]) -> Future[Any]:
        """Queue a write that follows all those before it."""
        return self._queue(write, list(self._pending))

    def child(self, key: Any, child: Child) -> None:
        """Queue a child. Once it is written, `child_ids[key]` is its id."""
        self._queue(lambda: self.child_ids.update({key: write_child(self._place, child)}), [])

    def _queue(self, write: Callable[[], Any], after: list[Future[Any]]) -> Future[Any]:
        """This also raises the error of any write that has failed."""

        @despite_drops
        def held() -> Any:
            for earlier in after:
                earlier.result()
            self._lease.confirm(self.run_id)
            return write()

        while self._pending and self._pending[0].done():
            self._pending.popleft().result()
        self._pending.append(self._writer.submit(held))
        return self._pending[-1]

    def record(self, record: Any) -> None:
        """Write the parent's own record."""
        text = runs.encode(record)
        runs.write_text(self.store, self.run, runs.RECORD_FILES["elimination"], text)
        runs.log(self.store, self.run, tags=runs.inline(text))

    @property
    def backlog(self) -> int:
        """The writes that are not known to be done."""
        return len(self._pending)

    def drain(self, advance: Callable[[int], None] = lambda steps: None) -> None:
        """Wait for every queued write."""
        while self._pending:
            self._pending[0].result()
            self._pending.popleft()
            advance(1)

    def discard(self, run_ids: list[str]) -> None:
        """Delete children that are half-written, doubled or about to be tried again."""
        self._lease.confirm(self.run_id)
        for run_id in run_ids:
            self.store.client.delete_run(run_id)

    def end(self, status: str, metrics: Mapping[str, float] | None = None) -> None:
        """End the parent."""
        self._lease.end(self.run, status, metrics)

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is not None:
            # In a thread, because a store that is down would hold these calls for minutes.
            ending = threading.Thread(target=self._abandon, args=(error,), daemon=True)
            ending.start()
            ending.join(3 * _GRACE_SECONDS)
        self._lease.drop()
        self._writer.shutdown(wait=False, cancel_futures=True)
        if isinstance(error, Exception) and not isinstance(error, InputError | StoppedError):
            stopped = StoppedError(f"the study stopped ({reason(error)}).")
            self._show_way_on(stopped)
            # A traceback would print the cause, and with it any password in the store's address.
            raise stopped from (error if self.store.uri == self.store.address else None)
        if error is not None and not isinstance(error, TakenOver):
            self._show_way_on(error)

    def _show_way_on(self, error: BaseException) -> None:
        vars(error).update(run_id=self.run_id)
        error.add_note(f"What finished is kept. To go on, repeat the call with resume={self.run_id!r}.")

    def _abandon(self, error: BaseException) -> None:
        wait(self._pending, _GRACE_SECONDS)
        self._writer.shutdown(cancel_futures=True)
        with suppress(Exception):
            self.end("FAILED" if isinstance(error, Exception) else "KILLED")
