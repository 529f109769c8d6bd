"""The run that holds a sweep's studies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from featimp_mlflow.api import jobs
from featimp_mlflow.api.comparisons import publish_sweep
from featimp_mlflow.api.jobs import Agenda, Job
from featimp_mlflow.api.results import Comparison
from featimp_mlflow.errors import InputError, StoppedError
from featimp_mlflow.tracking import runs
from featimp_mlflow.tracking.lease import Lease, TakenOver, check_free
from featimp_mlflow.tracking.runs import Run
from featimp_mlflow.tracking.store import Store, find_place, open_store, reason

if TYPE_CHECKING:
    from featimp_mlflow.api.request import Tracking


@dataclass(frozen=True)
class Sweep:
    """A sweep's run, while its studies are being made."""

    store: Store
    run: Run
    agenda: Agenda
    lease: Lease

    @property
    def run_id(self) -> str:
        return str(self.run.info.run_id)

    @property
    def experiment(self) -> str:
        return str(self.store.client.get_experiment(self.run.info.experiment_id).name)

    def left(self) -> Iterator[tuple[int, Job, str | None]]:
        """Each job that has not finished: its number, itself, and its study's id if it has begun."""
        studies = jobs.begun(runs.children(self.store, self.run))
        for number, job in enumerate(self.agenda.jobs or ()):
            if number not in studies:
                yield number, job, None
            elif studies[number].info.status != "FINISHED":
                yield number, job, studies[number].info.run_id

    def close(self, failures: Sequence[tuple[str, str]]) -> Comparison:
        """Compare the studies, and end the run."""
        try:
            self.lease.confirm(self.run_id)
            found = publish_sweep(
                self.store, runs.get(self.store, self.run_id), failures, self.agenda.command
            )
            self.lease.end(self.run, "FINISHED" if is_whole(found) else "FAILED")
        except (InputError, StoppedError):
            raise
        except Exception as error:
            raise StoppedError(f"the sweep's comparison could not be stored ({reason(error)}).") from None
        return found

    def _abandon(self, status: str, disposable: bool) -> bool:
        """Mark the run, or delete it; say whether it is kept."""
        studies = runs.children(self.store, self.run)
        # A launcher kills its workers outright, so their studies cannot mark themselves.
        for study in studies:
            if study.info.status == "RUNNING":
                self.store.client.set_terminated(study.info.run_id, status)
        self.lease.end(self.run, status)
        if disposable and not studies:
            self.store.client.delete_run(self.run_id)
        return bool(studies) or not disposable

    @contextmanager
    def driven(self, disposable: bool = False) -> Iterator["Sweep"]:
        """Hold the run. An error marks it, or deletes a `disposable` one in which no study began."""
        self.lease.hold(self.run_id)
        try:
            yield self
        except TakenOver:
            raise
        except BaseException as error:
            kept = True
            # The store may be what gave out.
            with suppress(Exception):
                kept = self._abandon("FAILED" if isinstance(error, Exception) else "KILLED", disposable)
            if kept and self.agenda.jobs and not isinstance(error, InputError):
                vars(error)["run_id"] = self.run_id
            raise
        finally:
            self.lease.drop()


@contextmanager
def opened(tracking: "Tracking", name: str, agenda: Agenda) -> Iterator[Sweep]:
    """Create the sweep's run. If the sweep stops before any study began, it leaves no run."""
    runs.check_tags(tracking.tags)
    store = open_store(tracking.uri, create=True)
    place = replace(find_place(store, tracking.experiment, tracking.tags), adopted_id=tracking.adopted_id)
    lease = Lease(store)
    run = runs.create(place, "sweep", tracking.run_name or name, lease.tags)
    with Sweep(store, run, agenda, lease).driven(disposable=not tracking.adopted_id) as sweep:
        runs.write_text(store, run, jobs.FILE, runs.encode(agenda, indent=1))
        yield sweep


def stopped(uri: str | None, run_id: str) -> Sweep | None:
    """A sweep that can go on; None when it is finished."""
    store = open_store(uri)
    run = runs.get(store, run_id)
    if run.info.status == "FINISHED":
        return None
    check_free(run)
    agenda, studies = jobs.read_agenda(store, run), runs.children(store, run)
    if agenda and agenda.jobs:
        return Sweep(store, run, agenda, Lease(store))
    cause = "is a search, whose sampler's state is not stored" if agenda else f"has no {jobs.FILE}"
    steps = [f"`featimp resume {each.info.run_id}`" for each in studies if each.info.status != "FINISHED"]
    steps.append(f"`featimp summarize {run_id}`")
    way_out = f" To compare the studies that it began, run {', then '.join(steps)}." if studies else ""
    raise InputError(f"the sweep {run_id} {cause}, so it cannot go on. Start it again.{way_out}")


@contextmanager
def reopened(sweep: Sweep) -> Iterator[Sweep]:
    """Take over a stopped sweep."""
    sweep.lease.claim(sweep.run)
    with sweep.driven():
        sweep.store.client.update_run(sweep.run_id, status="RUNNING")
        yield sweep


def is_whole(found: Comparison) -> bool:
    """Whether every job ran, and no study lacks anything."""
    return found.complete and not any(each.failures or each.missing for each in found.result.studies.values())


def is_sweep(uri: str | None, run_id: str) -> bool:
    """Whether a run's studies are nested under it."""
    return bool(runs.get(open_store(uri), run_id).data.tags[runs.ROLE] == "sweep")
