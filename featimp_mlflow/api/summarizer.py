"""The summarizer: every table and chart of a study or an elimination, from the store alone."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import yaml

from featimp_mlflow.api.results import Comparison, Elimination, Location, Study, tables
from featimp_mlflow.core.elimination import elimination_result, unbroken
from featimp_mlflow.core.records import Manifest
from featimp_mlflow.core.results import EliminationResult
from featimp_mlflow.core.settings import as_yaml
from featimp_mlflow.report.files import write_files
from featimp_mlflow.report.markdown import description
from featimp_mlflow.tracking import reading, runs
from featimp_mlflow.tracking.reading import Stored
from featimp_mlflow.tracking.runs import Run
from featimp_mlflow.tracking.store import Store, despite_drops


def location(store: Store, run: Run) -> Location:
    """Where a run is."""
    return Location(store.address, run.info.experiment_id, run.info.run_id)


def _manifest(stored: Stored) -> Manifest:
    if stored.manifest is None:
        raise reading.no_manifest(stored.run)
    return stored.manifest


def _study(store: Store, stored: Stored) -> Study:
    result = tables(_manifest(stored), stored.base, list(stored.ablations.values()), stored.odds)
    return Study(result, location(store, stored.run))


def _elimination(store: Store, stored: Stored) -> Elimination:
    result = elimination_result(_manifest(stored), unbroken(stored.rounds), stored.closing)
    return Elimination(result, location(store, stored.run))


def finished(store: Store, stored: Stored) -> Study | Elimination | None:
    """The result of a run that leaves nothing to resume."""
    if stored.run.info.status != "FINISHED":
        return None
    found = _elimination(store, stored) if _manifest(stored).elimination else _study(store, stored)
    return found if found.complete else None


def publish_study(store: Store, stored: Stored) -> Study:
    """Build a study's tables, charts and report, and log them to the parent."""
    found = _study(store, stored)
    log_files(store, stored.run, found, {})
    return found


def publish_elimination(store: Store, stored: Stored) -> Elimination:
    """Build an elimination's path, chart, report and overlay, and log them to the parent."""
    found = _elimination(store, stored)
    overlay = _overlay(found.result, reading.read_config(store, stored.run))
    log_files(store, stored.run, found, {"selected.yaml": overlay} if found.selected else {})
    return found


@despite_drops
def log_files(
    store: Store, run: Run, found: Study | Elimination | Comparison, texts: Mapping[str, str]
) -> None:
    """Log a result's files, with these texts beside them, and describe the run."""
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
    text = as_yaml(config).replace("${", r"\${")
    usage = "# A study on the selected features: featimp --config-name selected.yaml"
    return f"# @package _global_\n{usage}\n{text}"
