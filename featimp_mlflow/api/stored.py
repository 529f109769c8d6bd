"""The summarizer: every table and chart of a stored run, from the store alone."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from featimp_mlflow.api.results import Comparison, Elimination, Location, Study, tables
from featimp_mlflow.core.comparison import comparison_result, labels
from featimp_mlflow.core.elimination import elimination_result, unbroken
from featimp_mlflow.core.records import Manifest
from featimp_mlflow.core.results import EliminationResult
from featimp_mlflow.errors import InputError
from featimp_mlflow.report.files import write_files
from featimp_mlflow.report.markdown import description
from featimp_mlflow.tracking import reading, runs
from featimp_mlflow.tracking.models import LoggedModel, load_logged
from featimp_mlflow.tracking.reading import Stored
from featimp_mlflow.tracking.runs import Run
from featimp_mlflow.tracking.store import Store, find_place, open_store, quiet_mlflow, visit

_COMPARED = "comparison.json"


def _location(store: Store, run: Run) -> Location:
    return Location(store.address, run.info.experiment_id, run.info.run_id)


def _manifest(stored: Stored) -> Manifest:
    if stored.manifest is None:
        raise reading.no_manifest(stored.run)
    return stored.manifest


def _study(store: Store, stored: Stored) -> Study:
    result = tables(_manifest(stored), stored.base, list(stored.ablations.values()), stored.odds)
    return Study(result, _location(store, stored.run))


def _elimination(store: Store, stored: Stored) -> Elimination:
    result = elimination_result(_manifest(stored), unbroken(stored.rounds), stored.closing)
    return Elimination(result, _location(store, stored.run))


def finished(store: Store, stored: Stored) -> Study | Elimination | None:
    """The result of a run that leaves nothing to resume."""
    if stored.run.info.status != "FINISHED":
        return None
    found = _elimination(store, stored) if _manifest(stored).elimination else _study(store, stored)
    return found if found.complete else None


def publish_study(store: Store, stored: Stored) -> Study:
    """Build a study's tables, charts and report, and log them to the parent."""
    found = _study(store, stored)
    _log(store, stored.run, found, {})
    return found


def publish_elimination(store: Store, stored: Stored) -> Elimination:
    """Build an elimination's path, chart, report and overlay, and log them to the parent."""
    found = _elimination(store, stored)
    overlay = _overlay(found.result, reading.read_config(store, stored.run))
    _log(store, stored.run, found, {"selected.yaml": overlay} if found.selected else {})
    return found


def _log(store: Store, run: Run, found: Study | Elimination | Comparison, texts: Mapping[str, str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_files(found.result, Path(folder))
        for name, text in texts.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        runs.write_folder(store, run, Path(folder))
    note, ours = description(found.result), run.data.tags.get(runs.OUR_NOTE)
    # A description that somebody has edited since is theirs.
    if runs.NOTE not in run.data.tags or runs.digest(run.data.tags[runs.NOTE]) == ours:
        runs.log(store, run, tags={runs.NOTE: note, runs.OUR_NOTE: runs.digest(note)})


def _overlay(result: EliminationResult, stored_config: str) -> str:
    """The config of a study on the selected features."""
    config, selected = yaml.safe_load(stored_config) or {}, set(result.selected)
    config = (
        {}
        if "python" in config
        else {key: config[key] for key in config if key not in ("elimination", "output")}
    )
    config["data"] = {**config.get("data", {}), "features": list(result.selected)}
    groups = (
        each for each in result.manifest.subsets if each.kind == "group" and set(each.members) <= selected
    )
    config["ablation"] = {
        **config.get("ablation", {}),
        "groups": {each.name: list(each.members) for each in groups},
    }
    if "odds" in config:
        config["odds"]["reference"] = {k: v for k, v in config["odds"]["reference"].items() if k in selected}
    config.pop("tracking", None)
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True).replace("${", r"\${")
    usage = "# A study on the selected features: featimp --config-name selected.yaml"
    return f"# @package _global_\n{usage}\n{text}"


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
        known = json.loads(runs.read_text(store, run, _COMPARED) or "{}")
        studies = [runs.get(store, each) for each in known.get("studies", ())] or None
        failures = [(label, error) for label, error in known.get("failures", ())]
        return publish_comparison(store, run, studies, failures, known.get("command"))


def _compared(store: Store, studies: Sequence[Run], failures: Sequence[tuple[str, str]]) -> Comparison:
    stored = [reading.read(store, run, ("study",)) for run in studies]
    failures = [
        *failures,
        *((each.run.info.run_name, "it stopped before its base") for each in stored if not each.base),
    ]
    usable = [(each, each.manifest, each.base) for each in stored if each.manifest and each.base]
    if not usable:
        raise InputError("none of these studies has its base yet. Resume them, or pick others.")
    # A run name that the user chose says best what a study is.
    names = [
        None if each.run.info.run_name == f"{m.model} on {m.data}" else each.run.info.run_name
        for each, m, _ in usable
    ]
    said = labels([manifest for _, manifest, _ in usable], names)
    results = {
        label: tables(manifest, base, list(each.ablations.values()), each.odds)
        for label, (each, manifest, base) in zip(said, usable, strict=True)
    }
    bases = {label: base for label, (_, _, base) in zip(said, usable, strict=True)}
    return Comparison(replace(comparison_result(results, bases), failures=tuple(failures)))


def publish_comparison(
    store: Store,
    run: Run,
    studies: Sequence[Run] | None,
    failures: Sequence[tuple[str, str]],
    command: str | None,
) -> Comparison:
    """Compare these studies, or else those nested under the run, and log the comparison to it."""
    if studies is None:
        studies = [child for child in runs.children(store, run) if child.data.tags[runs.ROLE] == "study"]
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
    found = Comparison(result, _location(store, run))
    known = {"studies": [study.info.run_id for study in studies], "failures": failures, "command": command}
    _log(store, run, found, {_COMPARED: json.dumps(known, indent=1)})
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


def copy_out(run_id: str, tracking_uri: Any, folder: Path) -> None:
    """Copy a parent's artifacts to a folder."""
    with visit(tracking_uri) as store:
        runs.copy_artifacts(store, runs.get(store, run_id), folder)


def logged_model(uri: str, tracking_uri: Any) -> LoggedModel:
    """Load a model that is already in the store."""
    return load_logged(open_store(tracking_uri).client, uri)


def to_resume(run_id: str, tracking_uri: Any) -> Study | Elimination | tuple[str, str]:
    """The result of a finished run; of any other, its role and its config."""
    store = open_store(tracking_uri)
    run = runs.get(store, run_id)
    if run.data.tags[runs.ROLE] == "sweep":
        stopped = [each.info.run_id for each in runs.children(store, run) if each.info.status != "FINISHED"]
        raise InputError(
            f"the run {run_id} is a sweep. Resume each of its unfinished studies "
            f"({', '.join(stopped) or 'none'}), then run `featimp summarize {run_id}`."
        )
    return finished(store, reading.read(store, run)) or (
        run.data.tags[runs.ROLE],
        reading.read_config(store, run),
    )
