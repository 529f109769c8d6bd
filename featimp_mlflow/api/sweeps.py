"""The run that holds a sweep's studies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from featimp_mlflow.api.comparisons import publish_comparison
from featimp_mlflow.api.request import Tracking
from featimp_mlflow.api.results import Comparison
from featimp_mlflow.tracking import runs
from featimp_mlflow.tracking.store import Store, find_place, open_store


@dataclass(frozen=True)
class Sweep:
    """A sweep's run, while its studies are being made."""

    store: Store
    run_id: str

    def close(self, failures: Sequence[tuple[str, str]], command: str) -> Comparison:
        """Compare the studies, and end the run."""
        found = publish_comparison(self.store, runs.get(self.store, self.run_id), None, failures, command)
        studies = found.result.studies.values()
        whole = found.complete and not any(study.failures or study.missing for study in studies)
        self.store.client.set_terminated(self.run_id, "FINISHED" if whole else "FAILED")
        return found


@contextmanager
def opened(tracking: Tracking, name: str) -> Iterator[Sweep]:
    """Create the sweep's run. If the sweep stops before any study began, it leaves no run."""
    runs.check_tags(tracking.tags)
    store = open_store(tracking.uri, create=True)
    place = replace(find_place(store, tracking.experiment, tracking.tags), adopted_id=tracking.adopted_id)
    run = runs.create(place, "sweep", tracking.run_name or name, {})
    try:
        yield Sweep(store, run.info.run_id)
    except BaseException as error:
        status, studies = "FAILED" if isinstance(error, Exception) else "KILLED", runs.children(store, run)
        # A launcher kills its workers outright, so their studies cannot mark themselves.
        for each in (*studies, run):
            if each.info.status == "RUNNING":
                store.client.set_terminated(each.info.run_id, status)
        if not (studies or tracking.adopted_id):
            store.client.delete_run(run.info.run_id)
        elif studies and status == "KILLED" and not hasattr(error, "run_id"):
            vars(error)["run_id"] = run.info.run_id
        raise


def is_sweep(uri: str | None, run_id: str) -> bool:
    """Whether a comparison's studies are nested under it."""
    return bool(runs.get(open_store(uri), run_id).data.tags[runs.ROLE] == "sweep")
