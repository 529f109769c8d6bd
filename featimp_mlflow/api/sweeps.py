"""The run that holds a sweep's studies."""

from collections.abc import Sequence
from dataclasses import replace

from featimp_mlflow.api.request import Tracking
from featimp_mlflow.api.results import Comparison
from featimp_mlflow.api.stored import publish_comparison
from featimp_mlflow.tracking import runs
from featimp_mlflow.tracking.store import find_place, open_store


def open_sweep(tracking: Tracking, name: str) -> str:
    """Create the sweep's run, and return its id."""
    runs.check_tags(tracking.tags)
    place = find_place(open_store(tracking.uri, create=True), tracking.experiment, tracking.tags)
    run = runs.create(replace(place, adopted_id=tracking.adopted_id), "sweep", tracking.run_name or name, {})
    return str(run.info.run_id)


def close_sweep(
    uri: str | None, run_id: str, failures: Sequence[tuple[str, str]], command: str | None
) -> Comparison | None:
    """Compare the sweep's studies and end its run. A sweep in which no study began leaves no run."""
    store = open_store(uri)
    run = runs.get(store, run_id)
    if not runs.children(store, run):
        store.client.delete_run(run_id)
        return None
    found = publish_comparison(store, run, None, failures, command)
    whole = found.complete and not any(
        study.failures or study.missing for study in found.result.studies.values()
    )
    store.client.set_terminated(run_id, "FINISHED" if whole else "FAILED")
    return found


def kill_sweep(uri: str | None, run_id: str) -> None:
    """Mark an interrupted sweep."""
    open_store(uri).client.set_terminated(run_id, "KILLED")
