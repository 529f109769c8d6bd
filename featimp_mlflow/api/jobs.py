"""What a sweep sets out to do, stored before its first study so that it can be resumed."""

from dataclasses import dataclass

from featimp_mlflow.tracking import runs
from featimp_mlflow.tracking.runs import Run
from featimp_mlflow.tracking.store import Store

FILE = "sweep.json"
NUMBER = "hydra.job.num"
"""The tag that ties a study to its job."""


@dataclass(frozen=True)
class Job:
    """One study of a sweep."""

    label: str
    command: str
    config: str = ""
    """As the study would store it: resolved YAML, less its credentials."""
    error: str | None = None
    """Why it has no config."""


@dataclass(frozen=True)
class Agenda:
    """A sweep's jobs, in the order of their numbers."""

    command: str
    swept: tuple[str, ...]
    jobs: tuple[Job, ...] | None
    """None for a search, which chooses each job from the scores of those before it."""


def read_agenda(store: Store, run: Run) -> Agenda | None:
    """A sweep's agenda, or None when it is absent or cut short."""
    return runs.decode(Agenda, runs.read_text(store, run, FILE))


def begun(studies: list[Run]) -> dict[int, Run]:
    """A sweep's studies, by the numbers of their jobs."""
    return {int(run.data.tags[NUMBER]): run for run in studies if NUMBER in run.data.tags}
