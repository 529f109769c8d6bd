"""Reading a study or an elimination back from the store."""

from dataclasses import dataclass, field, replace
from typing import Any

from mlflow.entities import Run

from featimp_mlflow.core.records import (
    AblationRecord,
    BaseRecord,
    ClosingRecord,
    Manifest,
    OddsRecord,
    RoundRecord,
)
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError, did_you_mean
from featimp_mlflow.tracking import runs
from featimp_mlflow.tracking.store import Store

_KINDS: dict[str, Any] = {
    "base": BaseRecord,
    "ablation": AblationRecord,
    "odds": OddsRecord,
    "round": RoundRecord,
}


@dataclass
class Stored:
    """What the store holds of one study or elimination."""

    run: Run
    manifest: Manifest | None
    """None when it was stopped before `study.json` was written."""
    base: BaseRecord | None = None
    odds: OddsRecord | None = None
    ablations: dict[int, AblationRecord] = field(default_factory=dict)
    rounds: dict[int, RoundRecord] = field(default_factory=dict)
    closing: ClosingRecord | None = None
    with_model: set[str] = field(default_factory=set)
    """The runs whose model has been dealt with."""
    debris: list[str] = field(default_factory=list)
    """Half-written children, and second copies."""

    def records(self) -> dict[str | int, Any]:
        """A study's children: "base", "odds", and each ablation under its position."""
        found: dict[Any, Any] = {"base": self.base, "odds": self.odds}
        return {key: record for key, record in (found | self.ablations).items() if record}


def no_manifest(run: Run) -> InputError:
    """The message for a parent that lacks `study.json`."""
    way_out = (
        "It was stopped as it began: resume it."
        if runs.STUDY not in run.data.tags
        else f"Put its artifacts back at {redact(run.info.artifact_uri)}, or start a new study."
    )
    return InputError(f"the run {run.info.run_id} has no study.json. {way_out}")


def read_config(store: Store, run: Run) -> str:
    """The study's config, as YAML."""
    return runs.read_text(store, run, "config.yaml") or run.data.tags.get(runs.CONFIG, "")


def read(store: Store, run: Run, roles: tuple[str, ...] = ("study", "elimination")) -> Stored:
    """Read a parent and all its children."""
    role, run_id = run.data.tags[runs.ROLE], run.info.run_id
    if role not in roles:
        parent = run.data.tags.get(runs.PARENT) if role in _KINDS else None
        way_out = f"Give the id of its parent, {parent}." if parent else f"Give the id of a {roles[0]}."
        raise InputError(
            f"the run {run_id} has the role {role!r}, not {' or '.join(map(repr, roles))}. {way_out}"
        )
    stored = Stored(run, runs.decode(Manifest, runs.read_text(store, run, "study.json")))
    # Without its fingerprints, a resumed study could mix two data sets' children.
    if stored.manifest is None and runs.STUDY in run.data.tags:
        raise no_manifest(run)
    if role == "elimination":
        stored.closing = runs.read_record(store, run, ClosingRecord)
        stored.with_model = {run_id} if runs.MODEL in run.data.tags else set()
    seen = set()
    # Of two copies the later counts: its id is the one that the driver learnt, and logged a model to.
    for child in reversed(runs.children(store, run)):
        if (kind := _KINDS.get(child.data.tags[runs.ROLE])) is None:
            continue
        record = runs.read_record(store, child, kind) if child.info.status in ("FINISHED", "FAILED") else None
        key = (kind, getattr(record, "position", None), getattr(record, "number", None))
        if record is None or key in seen:
            stored.debris.append(child.info.run_id)
            continue
        seen.add(key)
        _file(stored, replace(record, run_id=child.info.run_id))
        if runs.MODEL in child.data.tags:
            stored.with_model.add(child.info.run_id)
    return stored


def _file(stored: Stored, record: Any) -> None:
    match record:
        case BaseRecord():
            stored.base = record
        case OddsRecord():
            stored.odds = record
        case AblationRecord():
            stored.ablations[record.position] = record
        case RoundRecord():
            stored.rounds[record.number] = record


def pick_studies(store: Store, picks: list[str]) -> list[Run]:
    """The studies that ids, run names or `tag=value` name. A sweep's id or name means all of its studies."""
    experiments = [each.experiment_id for each in store.client.search_experiments(max_results=50_000)]
    studies = list(runs.search(store, experiments, runs.ROLE, "study"))
    sweeps = {
        run.info.run_id: run.info.run_name for run in runs.search(store, experiments, runs.ROLE, "sweep")
    }
    found: dict[str, Run] = {}
    for pick in picks:
        key, _, value = pick.removeprefix("tag:").removeprefix("tags.").partition("=")
        by_id = [run for run in studies if pick in (run.info.run_id, run.data.tags.get(runs.PARENT))]
        named = [run for run in studies if pick == run.info.run_name or run.data.tags.get(key) == value]
        named = named or [run for run in studies if pick == sweeps.get(run.data.tags.get(runs.PARENT))]
        # A name or a tag also fits attempts that were stopped; only an id picks one of those.
        matches = by_id or [run for run in named if run.info.status in ("FINISHED", "FAILED")]
        if not matches:
            raise InputError(
                f"no finished study in {store.address} has the id, run name or tag {pick!r}."
                f"{did_you_mean(pick, (run.info.run_name for run in studies))} "
                "Give a run id, a run name, or tag=value."
            )
        found.update((run.info.run_id, runs.get(store, run.info.run_id)) for run in matches)
    return list(found.values())
