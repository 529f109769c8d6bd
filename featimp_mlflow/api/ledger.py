"""A tracked run, from opening the store to ending the parent. Untracked work never imports this."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from featimp_mlflow.api.request import Plan, Tracking
from featimp_mlflow.api.results import Elimination, Study
from featimp_mlflow.api.summarizer import finished
from featimp_mlflow.core.fingerprints import fingerprints, recipe_digest
from featimp_mlflow.core.problem import take_columns
from featimp_mlflow.core.records import FoldScores, Manifest
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.core.settings import as_yaml
from featimp_mlflow.errors import InputError, one_line
from featimp_mlflow.execution.progress import Progress
from featimp_mlflow.tracking import reading, runs
from featimp_mlflow.tracking.journal import Journal
from featimp_mlflow.tracking.lease import check_free
from featimp_mlflow.tracking.models import UnsavableModel, discard_models, log_model
from featimp_mlflow.tracking.packaging import COLUMN_TYPES
from featimp_mlflow.tracking.reading import Stored
from featimp_mlflow.tracking.store import despite_drops, find_place, open_store

_FINGERPRINTS = {
    "data": "the data (the features' names or values)",
    "target": "the data (the target or the weights)",
    "folds": "the folds",
    "model": "the model",
    "held_out": "the held-out rows",
    "odds": "the settings of the odds ratios",
}


class Ledger:
    """The store's side of one study or elimination."""

    journal: Journal
    stored: Stored | None = None
    """What the store held of a run to resume, before this process took it over."""
    finished: Study | Elimination | None = None
    """That run's result, when it leaves nothing to do."""
    _last_model: Future[Any] | None = None

    def __init__(self, plan: Plan, tracking: Tracking, role: str, fingerprinted: Any, odds: Any) -> None:
        """Open the store before any fitting, and refuse to resume what has changed."""
        self.plan, self.tracking, self._role = plan, tracking, role
        runs.check_tags(tracking.tags)
        self.store = open_store(tracking.uri, create=tracking.resume is None)
        self._fingerprints = fingerprints(plan.problem, plan.model)
        if fingerprinted is not None:
            self._fingerprints["held_out"] = "".join(fingerprints(fingerprinted, None).values())
        if odds:
            self._fingerprints["odds"] = recipe_digest(odds)
        if tracking.resume is None:
            place = find_place(self.store, tracking.experiment, tracking.tags)
            self._place = replace(
                place, parent_id=tracking.sweep_id or place.parent_id, adopted_id=tracking.adopted_id
            )
            return
        self.stored = reading.read(self.store, runs.get(self.store, tracking.resume), (role,))
        if self.stored.manifest:
            known, now = self.stored.manifest.fingerprints, self._fingerprints
            changed = [key for key in _FINGERPRINTS if known.get(key) != now.get(key)]
            # The held-out digest covers the training rows too, so it is named only when alone.
            self.refuse([_FINGERPRINTS[key] for key in changed if key != "held_out" or len(changed) == 1])
            was, asked = (
                [(metric.name, metric.definition) for metric in metrics if not metric.companion]
                for metrics in (self.stored.manifest.metrics, plan.metrics)
            )
            self.refuse(["the metrics"] if was != asked else [])
        self.finished = finished(self.store, self.stored)
        if self.finished is None:
            check_free(self.stored.run)

    def refuse(self, changed: list[str]) -> None:
        """Refuse to resume if anything has changed."""
        if changed:
            raise InputError(
                f"the run {self.tracking.resume} cannot be resumed, because this has changed: "
                f"{'; '.join(changed)}. Put it back as it was, or start a new {self._role}."
            )

    def check_same(
        self, manifest: Manifest, stored: dict[str, FoldScores], again: dict[str, FoldScores]
    ) -> None:
        """Refuse to resume with other settings, or with a base that no longer scores as it did."""
        known = self.stored.manifest if self.stored else None
        if known is None:
            return

        def settings(each: Manifest) -> dict[str, Any]:
            return {
                "the metrics": [metric.name for metric in each.metrics],
                "the groups or clusters": each.subsets,
                f"the engine (it was {known.engine})": each.engine,
                "the stopping rule": each.elimination,
                "whether odds ratios are fitted": each.odds_skipped is None,
            }

        self.refuse([key for key, value in settings(manifest).items() if settings(known)[key] != value])
        pairs = (
            pair for name in stored for pair in zip(stored[name].scores, again[name].scores, strict=True)
        )
        if not all(math.isclose(*pair, rel_tol=1e-7, abs_tol=1e-12) for pair in pairs):
            moved = [
                f"{name} {was}"
                for name, was in known.versions.items()
                if manifest.versions.get(name, was) != was
            ]
            self.refuse(["the base's scores" + (f" (it ran on {', '.join(moved)})" if moved else "")])
        both = zip(known.metrics, manifest.metrics, strict=True)
        if not all(math.isclose(was.tolerance, now.tolerance, rel_tol=1e-4) for was, now in both):
            self.refuse(["the tolerance"])

    @contextmanager
    def opened(self, manifest: Manifest) -> Iterator[tuple[Manifest, Stored]]:
        """Create the parent or take it over, and give its manifest with what it already holds."""
        config = as_yaml(redact(self.plan.request.about.config))
        name = self.tracking.run_name or manifest.name
        if self.tracking.resume is None:
            self.journal = Journal.begin(self._place, self._role, name, config)
        else:
            self.journal = Journal.resume(self.store, self.tracking.resume)
        with self.journal as journal:
            stored = self._read() if self.tracking.resume else Stored(journal.run, None)
            if stored.manifest and runs.STUDY in stored.run.data.tags:
                yield stored.manifest, stored
            else:
                digests = {**self._fingerprints, "config": recipe_digest(config)}
                manifest = replace(manifest, name=name, fingerprints=digests)
                yield journal.describe(manifest, config, self._schema()), stored

    def _schema(self) -> dict[str, str]:
        X, names = self.plan.problem.X, self.plan.problem.features
        dtypes = X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype] * len(names)
        return {
            name: COLUMN_TYPES.get(dtype.kind, "string") for name, dtype in zip(names, dtypes, strict=True)
        }

    @despite_drops
    def _read(self) -> Stored:
        stored = reading.read(self.store, runs.get(self.store, self.journal.run_id))
        self.journal.discard(stored.debris)
        return stored

    def read_back(self, progress: Progress) -> Stored:
        """Wait for the writes, and return what the store now holds."""
        progress.stage("Saving", self.journal.backlog)
        self.journal.drain(progress.advance)
        progress.stage("Summarizing")
        return self._read()

    def keep_model(self, key: Any, keep: Sequence[int], outcome: Any) -> None:
        """Log the model that was fitted on these columns to the run of this key, or say there why not."""
        journal, client, X = self.journal, self.store.client, self.plan.problem.X

        def log(run_id: str) -> str:
            # An attempt that was cut short may have left one.
            discard_models(client, journal.run.info.experiment_id, run_id)
            if isinstance(outcome, Exception):
                raise UnsavableModel(one_line(outcome))
            table = X if len(keep) == X.shape[1] else take_columns(X, keep)
            return log_model(client, run_id, outcome, table, self.plan.request.readers)

        def write() -> None:
            run_id = journal.child_ids[key]
            try:
                said = outcome if isinstance(outcome, str) else log(run_id)
            except UnsavableModel as error:
                said = f"The model is not logged ({redact(str(error))})."
            client.set_tag(run_id, runs.MODEL, said, synchronous=True)

        # Fitted models would pile up in memory when the store is slower than the fits.
        if self._last_model:
            self._last_model.result()
        self._last_model = journal.later(write)
