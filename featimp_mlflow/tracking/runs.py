"""The stored format: which tags a run carries, and how a record is written to it and read back."""

import dataclasses
import getpass
import hashlib
import json
import math
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from mlflow.entities import Metric, Param, RunTag
from mlflow.entities import Run as Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.validation import _validate_tag_name
from pydantic import TypeAdapter

from featimp_mlflow.core.records import FORMAT
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.errors import InputError
from featimp_mlflow.tracking.store import Place, Store, refusal

ROLE, VERSION, FEATURE, STUDY = "featimp.role", "featimp.format", "featimp.feature", "featimp.study"
RECORD, CONFIG, MODEL, ERROR = "featimp.record", "featimp.config", "featimp.model", "featimp.error"
PARENT, NOTE, OUR_NOTE = "mlflow.parentRunId", "mlflow.note.content", "featimp.note_digest"
RECORD_FILES = {
    "base": "fold_scores.json",
    "ablation": "fold_scores.json",
    "round": "fold_scores.json",
    "odds": "coefficients.json",
    "elimination": "held_out.json",
}
TAG_LENGTH = 5000
"""The longest value that every MLflow back end keeps whole."""
_NAME_LENGTH = 200
T = TypeVar("T")


def encode(record: Any, indent: int | None = None) -> str:
    """A record as JSON, every digit kept."""
    return json.dumps(record, default=vars, indent=indent, separators=None if indent else (",", ":"))


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def decode(kind: type[T], text: str | None) -> T | None:
    """The record that `encode` wrote, or None when its text is absent or cut short."""
    try:
        return _adapter(kind).validate_python(json.loads(text or ""))
    except ValueError:
        return None


def _value(value: object, length: int = TAG_LENGTH) -> str:
    return str(value).replace("\0", "").encode(errors="backslashreplace").decode()[:length]


def digest(text: str) -> str:
    """A short digest of a tag's value."""
    return hashlib.sha256(_value(text).encode()).hexdigest()[:12]


def safe_key(name: str) -> str:
    """A name with only the characters that every back end takes in a key."""
    return re.sub(r"[^A-Za-z0-9_. -]|^\.|\.\.", "_", name)[:240] or "_"


def check_tags(tags: Mapping[str, Any] | None) -> None:
    """Refuse the user's tags before any work, if the store would."""
    for key in map(str, tags or {}):
        try:
            _validate_tag_name(key)
            usable = not key.startswith("featimp.") and len(key) <= 250
        except MlflowException:
            usable = False
        if not usable:
            raise InputError(
                f"{key!r} cannot name a tag. Use up to 250 letters, digits, spaces and _ - . / : "
                "and do not begin with 'featimp.'."
            )


def _tags(place: Place, role: str, tags: Mapping[str, Any]) -> dict[str, str]:
    own = {ROLE: role, VERSION: FORMAT, "mlflow.source.name": "featimp", "mlflow.source.type": "LOCAL"}
    with suppress(OSError, KeyError):
        own["mlflow.user"] = getpass.getuser()
    every = {**own, **redact(place.tags), **tags, **({PARENT: place.parent_id} if place.parent_id else {})}
    return {str(key): _value(value) for key, value in every.items()}


def _metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    return {key: float(value) for key, value in metrics.items() if math.isfinite(value)}


def _params(params: Mapping[str, Any]) -> dict[str, str]:
    return {safe_key(key): _value(value) for key, value in params.items()}


def create(place: Place, role: str, name: str, tags: Mapping[str, Any]) -> Run:
    """Start a run. It stays RUNNING, and so counts as half-written, until it is ended."""
    values, client = _tags(place, role, tags), place.store.client
    if place.adopted_id is None:
        return client.create_run(place.experiment_id, tags=values, run_name=_value(name, _NAME_LENGTH))
    run = client.get_run(place.adopted_id)
    client.update_run(place.adopted_id, name=_value(name, _NAME_LENGTH))
    log(place.store, run, tags={key: value for key, value in values.items() if key not in run.data.tags})
    return run


def log(
    store: Store,
    run: Run,
    metrics: Mapping[str, float] | None = None,
    params: Mapping[str, Any] | None = None,
    tags: Mapping[str, Any] | None = None,
) -> None:
    """Log numbers and text in as few calls as MLflow allows. A number that is not finite is left out."""
    now = int(time.time() * 1000)
    store.client.log_batch(
        run.info.run_id,
        [Metric(key, value, now, 0) for key, value in _metrics(metrics or {}).items()],
        [Param(key, value) for key, value in _params(params or {}).items() if key not in run.data.params],
        [RunTag(key, _value(value)) for key, value in (tags or {}).items()],
        synchronous=True,
    )


@dataclasses.dataclass(frozen=True)
class Child:
    """One child run, as it is to be written."""

    role: str
    name: str
    record: Any
    metrics: Mapping[str, float]
    params: Mapping[str, Any]
    error: str | None = None
    tags: Mapping[str, str] = dataclasses.field(default_factory=dict)
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Whole:
    """A run that is known in full before it is written, with values that every store takes."""

    name: str
    status: str
    tags: dict[str, str]
    metrics: dict[str, float]
    params: dict[str, str]
    files: dict[str, str]


def whole(place: Place, child: Child) -> Whole:
    """A child's values as they are stored."""
    text = encode(child.record)
    tags = {
        STUDY: place.parent_id,
        **inline(text),
        **child.tags,
        **({ERROR: child.error} if child.error else {}),
    }
    return Whole(
        _value(child.name, _NAME_LENGTH),
        "FAILED" if child.error else "FINISHED",
        _tags(place, child.role, tags),
        _metrics(child.metrics),
        _params(child.params),
        {RECORD_FILES[child.role]: text, **child.files},
    )


@contextmanager
def writing(place: Place, whole: Whole) -> Iterator[Run]:
    """Give a run to write the artifacts of. It is ended last: until then it counts as half-written."""
    run = place.store.client.create_run(place.experiment_id, tags=whole.tags, run_name=whole.name)
    log(place.store, run, whole.metrics, whole.params)
    yield run
    place.store.client.set_terminated(run.info.run_id, whole.status)


def _repository(store: Store, run: Run) -> Any:
    return get_artifact_repository(run.info.artifact_uri, tracking_uri=store.uri)


def write_folder(store: Store, run: Run, folder: Path) -> None:
    """Log a folder's files as the run's artifacts."""
    _repository(store, run).log_artifacts(str(folder))


def write_text(store: Store, run: Run, name: str, text: str) -> None:
    """Log one text artifact."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(text, encoding="utf-8", newline="")
        _repository(store, run).log_artifact(str(Path(folder, name)))


def copy_artifacts(store: Store, run: Run, folder: Path, spared: set[str]) -> set[str]:
    """Copy the run's own files to a folder, all but the spared ones, and return all their names."""
    repository = _repository(store, run)
    folder.mkdir(parents=True, exist_ok=True)
    paths = {Path(file.path).name: file.path for file in repository.list_artifacts() if not file.is_dir}
    for name in paths.keys() - spared:
        repository._download_file(paths[name], str(folder / name))
    return set(paths)


def read_text(store: Store, run: Run, name: str) -> str | None:
    """One text artifact, or None when it is absent."""
    repository = _repository(store, run)
    if name not in {file.path for file in repository.list_artifacts()}:
        return None
    with tempfile.TemporaryDirectory() as folder:
        repository._download_file(name, str(Path(folder, name)))
        return Path(folder, name).read_text(encoding="utf-8")


def inline(text: str, tag: str = RECORD) -> dict[str, str]:
    """A short text is also kept in a tag: one search then reads a whole study, with no download."""
    return {tag: text} if len(text) <= TAG_LENGTH else {}


def read_record(store: Store, run: Run, kind: type[T]) -> T | None:
    """The run's record, or None when it is absent or cut short."""
    text = run.data.tags.get(RECORD) or read_text(store, run, RECORD_FILES[run.data.tags[ROLE]])
    return decode(kind, text)


def get(store: Store, run_id: str) -> Run:
    """One of our runs, in a format that this version reads."""
    try:
        run = store.client.get_run(str(run_id))
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise refusal(store.uri, error) from None
        raise InputError(
            f"there is no run {run_id!r} in {store.address}. Check the id, or set tracking.uri to its store."
        ) from None
    if ROLE not in run.data.tags:
        raise InputError(f"the run {run_id} was not made by featimp. Give the id of a study.")
    if (version := run.data.tags.get(VERSION)) != str(FORMAT):
        raise InputError(
            f"the run {run_id} is stored in format {version}, and this featimp reads format {FORMAT}. "
            "Upgrade featimp."
        )
    if run.info.lifecycle_stage != "active":
        raise InputError(
            f"the run {run_id} was deleted. Restore it with `mlflow runs restore --run-id {run_id}`."
        )
    return run


def search(store: Store, experiment_ids: list[str], tag: str, value: str) -> Iterator[Run]:
    """Every run with this tag, oldest first. Filters have no escaping: `value` is an id or a word of ours."""
    token = None
    while True:
        page = store.client.search_runs(
            experiment_ids,
            f"tags.`{tag}` = '{value}'",
            order_by=["attributes.start_time ASC"],
            page_token=token,
        )
        yield from page
        if not (token := page.token):
            return


def children(store: Store, run: Run) -> list[Run]:
    """The runs that we nested directly under this one."""
    found = search(store, [run.info.experiment_id], PARENT, run.info.run_id)
    return [child for child in found if ROLE in child.data.tags]
