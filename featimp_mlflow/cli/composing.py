"""Composing a config with Hydra, from the built-in files, the user's own and the overrides.

Later layers win: defaults, groups, the user's top file, the experiment, the command line.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError

from featimp_mlflow.cli.files import CONF, Own, config_errors, each_text, load
from featimp_mlflow.cli.overrides import for_hydra, key_of
from featimp_mlflow.cli.schema import GROUPS, Config, normalized, validated
from featimp_mlflow.core.secrets import HIDDEN, is_secret, redact
from featimp_mlflow.core.settings import as_yaml
from featimp_mlflow.errors import InputError

TOP = "_featimp_top"
_SECTIONS = [group for group in GROUPS if group != "experiment"]
# Settings of one data set or model make no sense for another. Those of a split or a cluster still do.
_NAMED_BY = {"data": ("name", "path"), "model": ("name", "_target_", "uri")}
_INTERPOLATION = re.compile(r"(?<!\\)\$\{(?:oc\.env:\s*)?([\w.]+)[^{}]*\}")


def plain(config: Any, resolve: bool = False) -> Any:
    """An OmegaConf container as Python's own."""
    return OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)


def _is_entry(entry: Any) -> bool:
    return isinstance(entry, str) or (isinstance(entry, dict) and len(entry) == 1)


def _take_defaults(values: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """Take a file's choices among groups out of it, and the other entries of its defaults list."""
    listed, others = values.pop("defaults", None) or [], []
    if not isinstance(listed, list) or not all(map(_is_entry, listed)):
        raise InputError(f"defaults is {listed!r}. Write it as a list of entries such as `- model: svm`.")
    # `model: svm` in a file means what it means on the command line.
    choices = {group: values.pop(group) for group in GROUPS if isinstance(values.get(group), str)}
    for entry in listed:
        [(key, value)] = entry.items() if isinstance(entry, dict) else [(entry, None)]
        group = key.removeprefix("override ").lstrip("/")
        if group in GROUPS or key.startswith("override "):
            choices[group if group in GROUPS else f"override {group}"] = value
        elif entry not in ("_self_", "config"):
            others.append(entry)
    return choices, others


def _named(values: Mapping[str, Any]) -> set[str]:
    """The sections in which a file says which data or model it means."""
    return {
        group
        for group, keys in _NAMED_BY.items()
        if isinstance(section := values.get(group), dict) and any(section.get(key) for key in keys)
    }


def _experiment_file(name: str, own: Own) -> Path | None:
    if name.endswith((".yaml", ".yml")) and Path(name).expanduser().is_file():
        return Path(name).expanduser()
    files = (
        folder / "experiment" / f"{name.removesuffix('.yaml')}.yaml" for folder in (own.folder or CONF, CONF)
    )
    return next((file for file in files if file.is_file()), None)


def _stored(name: str, values: Mapping[str, Any]) -> str:
    ConfigStore.instance().store(f"_featimp_{name}", dict(values))
    return f"_featimp_{name}"


def _emptied(name: str, sections: Collection[str]) -> list[str]:
    """Entries of a defaults list that forget what earlier ones put in these sections."""
    fresh = {section: values for section, values in asdict(Config()).items() if section in sections}
    return [_stored(f"{name}_none", dict.fromkeys(fresh)), _stored(f"{name}_fresh", fresh)] if fresh else []


def _top(own: Own, overrides: list[str], mappings: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The primary config, and the overrides that are left for Hydra.

    Hydra alone would put all groups first. A file that holds every key, as a stored config does, would
    then undo `model=svm` in silence. So each group stands in the layer that chose it.
    """
    ours, values = load(CONF / "config.yaml"), dict(own.values)
    (choices, _), (own_choices, others) = _take_defaults(ours), _take_defaults(values)
    given = {key_of(word): word.partition("=")[2] for word in overrides if key_of(word) in GROUPS}
    choices |= own_choices
    name = given.get("experiment", choices.pop("experiment", None)) or "null"
    overlay: dict[str, Any] = {}
    experiment: list[Any] = [{"experiment": None if "experiment" in given or name == "null" else name}]
    overrides = [word for word in overrides if word != "experiment=null"]
    overlay_choices: dict[str, Any] = {}
    if file := _experiment_file(name, own):
        overlay, overrides = load(file), [word for word in overrides if key_of(word) != "experiment"]
        overlay_choices, included = _take_defaults(overlay)
        experiment = [*(_from_root(entry) for entry in included), _stored("experiment", overlay)]
    elif name.endswith((".yaml", ".yml")):
        raise InputError(f"there is no experiment file {name}. Give one file, or names without .yaml.")
    choices |= overlay_choices
    layer = {group: 2 if group in given else 1 if group in overlay_choices else 0 for group in _SECTIONS}

    def groups(number: int) -> list[dict[str, Any]]:
        return [{group: choices[group]} for group in _SECTIONS if layer[group] == number]

    by_overlay = _named(overlay) | (_NAMED_BY.keys() & overlay_choices)
    by_file = _named(values) | (_NAMED_BY.keys() & own_choices)
    order = [
        _stored("defaults", asdict(Config())),
        *groups(0),
        *others,
        "_self_",
        *_emptied("file", by_file & by_overlay),
        *groups(1),
        *experiment,
        *_emptied("files", (by_file | by_overlay) & given.keys()),
        *groups(2),
        _stored("mappings", mappings),
        *({key: value} for key, value in choices.items() if key not in GROUPS),
    ]
    return {"defaults": order, **plain(OmegaConf.merge(ours, values))}, overrides


def _from_root(entry: Any) -> Any:
    """An entry of an experiment's defaults list, as the primary config must write it."""
    return f"experiment/{entry}" if isinstance(entry, str) and not entry.startswith("/") else entry


@contextmanager
def hydra_for(arguments: Sequence[str], sweep: bool, own: Own) -> Iterator[tuple[Hydra, list[str]]]:
    """Give a Hydra whose primary config is `TOP`, and the overrides in its grammar."""
    # The user's folder comes first, so that their model/linear.yaml wins over ours.
    search = create_config_search_path(str(own.folder or CONF))
    search.prepend("featimp", str(CONF), anchor="schema")
    try:
        with config_errors():
            setup_globals()
            top, overrides = _top(own, *for_hydra(arguments, sweep))
            ConfigStore.instance().store(TOP, top)
            yield Hydra.create_main_hydra2("featimp", search), overrides
    finally:
        GlobalHydra.instance().clear()


def _settings(composed: DictConfig, resolve: bool) -> Any:
    return plain(OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"]), resolve)


def typed(composed: DictConfig) -> Config:
    """Resolve and check a composed config."""
    with config_errors():
        return validated(_settings(composed, True))


@contextmanager
def _single(arguments: Sequence[str], own: Own) -> Iterator[DictConfig]:
    with hydra_for(arguments, False, own) as (hydra, overrides):
        composed = hydra.compose_config(TOP, overrides, RunMode.RUN)
        HydraConfig.instance().set_config(composed)
        yield composed


def compose(arguments: Sequence[str], own: Own, only: Sequence[str] = ()) -> Config:
    """The config of a single run. With `only`, every other key keeps its default."""
    with _single(arguments, own) as composed:
        if not only:
            return typed(composed)
        values: dict[str, Any] = {}
        for key in only:
            value = OmegaConf.select(composed, key, throw_on_missing=True)
            section, _, name = key.rpartition(".")
            place = values.setdefault(section, {}) if section else values
            place[name] = plain(value, resolve=True) if OmegaConf.is_config(value) else value
        return validated(values)


def printed(arguments: Sequence[str], own: Own, resolve: bool) -> str:
    """What `--cfg job` prints: the config, less its credentials."""

    def hidden(found: re.Match[str]) -> str:
        # PWD is the shell's working folder.
        return HIDDEN if is_secret(found[1]) and found[1] != "PWD" else found[0]

    with _single(arguments, own) as composed:
        written = _settings(composed, False)
        if resolve:
            # A credential's new place may have a name that gives no hint of it.
            safe = OmegaConf.create(each_text(written, lambda text: _INTERPOLATION.sub(hidden, text)))
            return as_yaml(as_text(redact(asdict(typed(safe)))))
        # As in Hydra, an interpolation need not resolve to be shown.
        with suppress(InterpolationResolutionError):
            validated(_settings(composed, True))
        return as_yaml(redact(normalized(written)))


def wants_sweep(arguments: Sequence[str], own: Own) -> bool:
    """Whether `hydra.mode` asks for a sweep, on the command line, in the experiment or in the top file."""
    given = {key_of(word): word.partition("=")[2] for word in arguments}
    name = given.get("experiment") or _take_defaults(dict(own.values))[0].get("experiment")
    file = _experiment_file(name, own) if name else None
    modes = ((values.get("hydra") or {}).get("mode") for values in (load(file) if file else {}, own.values))
    return (given.get("hydra.mode") or next(filter(None, modes), None)) == "MULTIRUN"


def as_text(value: Any) -> Any:
    """Settings in which no `${...}` is resolved again."""
    return each_text(value, lambda text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text))
