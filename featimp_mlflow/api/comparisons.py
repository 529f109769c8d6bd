"""Comparing stored studies."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from featimp_mlflow.api.jobs import begun, read_agenda
from featimp_mlflow.api.results import Comparison, Study, tables
from featimp_mlflow.api.summarizer import location, log_files
from featimp_mlflow.core.comparison import NOT_RUN, comparison_result, labels
from featimp_mlflow.errors import InputError
from featimp_mlflow.tracking import reading, runs
from featimp_mlflow.tracking.runs import Run
from featimp_mlflow.tracking.store import Store, find_place, quiet_mlflow, visit

_COMPARED = "comparison.json"


def _compared(store: Store, studies: Sequence[Run], failures: Sequence[tuple[str, str]]) -> Comparison:
    stored = [reading.read(store, run, ("study",)) for run in studies]
    baseless = (each.run.info.run_name for each in stored if not each.base)
    named = dict(failures)
    failures = [*failures, *((name, "it stopped before its base") for name in baseless if name not in named)]
    usable = [(each, each.manifest, each.base) for each in stored if each.manifest and each.base]
    if not usable:
        raise InputError("none of these studies has its base yet. Resume them, or pick others.")
    said = labels([manifest for _, manifest, _ in usable], [each.run.info.run_name for each, _, _ in usable])
    results = {
        label: tables(manifest, base, list(each.ablations.values()), each.odds)
        for label, (each, manifest, base) in zip(said, usable, strict=True)
    }
    bases = {label: base for label, (_, _, base) in zip(said, usable, strict=True)}
    return Comparison(replace(comparison_result(results, bases), failures=tuple(failures)))


def publish_sweep(
    store: Store, run: Run, failures: Sequence[tuple[str, str]], command: str | None
) -> Comparison:
    """Compare the studies that are nested under a sweep, and log the comparison to it."""
    studies = [child for child in runs.children(store, run) if child.data.tags[runs.ROLE] == "study"]
    not_run = []
    if agenda := read_agenda(store, run):
        numbers, failed, command = begun(studies), dict(failures), agenda.command
        waiting = (job.label for number, job in enumerate(agenda.jobs or ()) if number not in numbers)
        not_run = [(label, NOT_RUN) for label in waiting if label not in failed]
    found = _compared(store, studies, [*failures, *not_run])
    return _publish_compared(store, run, found, studies, failures, command)


def compare_again(store: Store, run: Run) -> Comparison:
    """Rebuild a sweep's or a comparison's files from its studies."""
    known = json.loads(runs.read_text(store, run, _COMPARED) or "{}")
    failures, command = [(label, error) for label, error in known.get("failures", ())], known.get("command")
    if run.data.tags[runs.ROLE] == "sweep":
        return publish_sweep(store, run, failures, command)
    studies = [runs.get(store, each) for each in known.get("studies", ())]
    return _publish_compared(store, run, _compared(store, studies, failures), studies, failures, command)


def _publish_compared(
    store: Store,
    run: Run,
    found: Comparison,
    studies: Sequence[Run],
    failures: Sequence[tuple[str, str]],
    command: str | None,
) -> Comparison:
    result = replace(found.result, name=run.info.run_name, command=command, run_id=run.info.run_id)
    found = Comparison(result, location(store, run))
    known = {"studies": [study.info.run_id for study in studies], "failures": failures, "command": command}
    log_files(store, run, found, {_COMPARED: json.dumps(known, indent=1)})
    return found


def compare(
    *studies: Any,
    track: bool = True,
    tracking_uri: Any = None,
    experiment: str | None = None,
    run_name: str | None = None,
    tags: Mapping[str, Any] | None = None,
) -> Comparison:
    """Compare stored studies: their base scores, and which features matter in each.

    Parameters
    ----------
    *studies : str, Study, or a list of those
        Each is a run id, a run name, `"tag=value"` or a tracked Study. A sweep's id means its studies.
    track : bool
        Whether to store the comparison as a run of its own.
    tracking_uri, experiment, run_name, tags
        As in `ablate`. The experiment is by default that of the first study.
    """
    picks = [each for given in studies for each in _listed(given)]
    if any(isinstance(pick, Study) and pick.location is None for pick in picks):
        raise InputError(
            "compare reads studies from the store, and one of these is untracked. Run it with track=True."
        )
    known = (pick.location.uri for pick in picks if isinstance(pick, Study) and pick.location)
    runs.check_tags(tags)
    with (
        quiet_mlflow(),
        visit(tracking_uri or next((uri for uri in known if "***" not in uri), None)) as store,
    ):
        picked = reading.pick_studies(store, [str(getattr(pick, "run_id", pick)) for pick in picks])
        if len(picked) < 2:
            raise InputError(
                f"a comparison needs two studies or more, and {len(picked)} matched. Name more of them."
            )
        found = _compared(store, picked, ())
        if not track:
            return found
        experiment = experiment or store.client.get_experiment(picked[0].info.experiment_id).name
        name = run_name or f"comparison of {len(picked)} studies"
        run = runs.create(find_place(store, experiment, tags), "comparison", name, {})
        command = " ".join(["featimp compare", *(study.info.run_id for study in picked)])
        found = _publish_compared(store, run, found, picked, (), command)
        store.client.set_terminated(run.info.run_id)
        return found


def _listed(given: Any) -> Iterable[Any]:
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
