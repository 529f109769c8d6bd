"""What can be done with a run that is already stored, given its id."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from featimp_mlflow.api.comparisons import compare_again
from featimp_mlflow.api.results import Comparison, Elimination, Study
from featimp_mlflow.api.summarizer import finished, publish_elimination, publish_study
from featimp_mlflow.tracking import reading, runs
from featimp_mlflow.tracking.store import open_store, quiet_mlflow, visit

if TYPE_CHECKING:
    from featimp_mlflow.tracking.models import LoggedModel


def summarize(run_id: str, *, tracking_uri: Any = None) -> Study | Elimination | Comparison:
    """Rebuild a stored run's tables and charts from its children, and log them to it again.

    Parameters
    ----------
    run_id : str
        A study, an elimination, a sweep or a comparison.
    tracking_uri : str, optional
        By default MLflow's own setting, else `mlflow.db` in the working folder.
    """
    with quiet_mlflow(), visit(tracking_uri) as store:
        run = runs.get(store, run_id)
        if run.data.tags[runs.ROLE] == "elimination":
            return publish_elimination(store, reading.read(store, run))
        if run.data.tags[runs.ROLE] not in ("sweep", "comparison"):
            return publish_study(store, reading.read(store, run))
        return compare_again(store, run)


def copy_artifacts(run_id: str, tracking_uri: Any, folder: Path, spared: set[str]) -> set[str]:
    """Copy a parent's artifacts to a folder, all but the spared ones, and return all their names."""
    with visit(tracking_uri) as store:
        return runs.copy_artifacts(store, runs.get(store, run_id), folder, spared)


def logged_model(uri: str, tracking_uri: Any) -> "LoggedModel":
    """Load a model that is already in the store."""
    # Only now: it imports scikit-learn, which a summary does without.
    from featimp_mlflow.tracking.models import load_logged

    return load_logged(open_store(tracking_uri).client, uri)


def to_resume(run_id: str, tracking_uri: Any) -> Study | Elimination | tuple[str, str]:
    """The result of a finished run; of any other, its role and its config."""
    store = open_store(tracking_uri)
    run = runs.get(store, run_id)
    return finished(store, reading.read(store, run)) or (
        run.data.tags[runs.ROLE],
        reading.read_config(store, run),
    )
