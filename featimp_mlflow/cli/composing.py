"""Composing a config with Hydra, from the built-in files, the user's own and the overrides."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import yaml
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from featimp_mlflow.cli.overrides import for_hydra
from featimp_mlflow.cli.schema import GROUPS, Config, validated
from featimp_mlflow.errors import InputError, did_you_mean

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf" / "config.yaml").exists() else _PACKAGE.parent / "conf"
TOP = "_featimp_top"


@contextmanager
def config_errors() -> Iterator[None]:
    """Turn Hydra's and YAML's errors into one of ours."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        options = list(error.options or ())
        way_out = f"Set {group} to one of {', '.join(options)}." if options else "Check --config-dir."
        raise InputError(
            f"there is no {group or 'config'} {name!r}.{did_you_mean(name, options)} {way_out}"
        ) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        said = re.sub(
            r"\s+(See https://|full_key:|To append to your config).*", "", str(error), flags=re.DOTALL
        )
        raise InputError(f"the config cannot be read: {' '.join(said.split())}") from None


def _load(file: Path) -> dict[str, Any]:
    values = OmegaConf.to_container(OmegaConf.load(file))
    if not isinstance(values, dict):
        raise InputError(f"{file} holds a list. A config file holds keys, as `data:` and `model:`.")
    return cast(dict[str, Any], values)


def users_file(folder: str | None, name: str | None) -> tuple[Path | None, dict[str, Any]]:
    """The user's config folder, and the contents of their top file, if there is one."""
    root = Path(folder or ".").expanduser()
    if not root.is_dir():
        raise InputError(
            f"--config-dir is {folder!r}, which is no folder. Give the folder of your config files."
        )
    file = root / Path(name or "config").expanduser()
    file = file if file.suffix in (".yaml", ".yml") else file.with_name(f"{file.name}.yaml")
    if name and not file.is_file():
        raise InputError(f"there is no config file {file}. Check --config-name and --config-dir.")
    if not (folder or name):
        return None, {}
    with config_errors():
        return (root if folder else file.parent).resolve(), _load(file) if file.is_file() else {}


def _top(own: dict[str, Any], mappings: dict[str, Any]) -> dict[str, Any]:
    """The primary config: defaults, then groups, then the user's file, then any experiment."""
    ours, store = _load(CONF / "config.yaml"), ConfigStore.instance()
    choices = {
        key: value for entry in ours.pop("defaults") if entry != "_self_" for key, value in entry.items()
    }
    own = {**own}
    listed = own.pop("defaults", [])
    # `model: svm` in a file means what it means on the command line.
    choices |= {group: own.pop(group) for group in GROUPS if isinstance(own.get(group), str)}
    others = []
    for entry in listed:
        [(key, value)] = entry.items() if isinstance(entry, dict) else [(entry, None)]
        group = key.removeprefix("override ").lstrip("/")
        if group in GROUPS or key.startswith("override "):
            choices[group if group in GROUPS else f"override {group}"] = value
        elif entry not in ("_self_", "config"):
            others.append(entry)
    defaults = asdict(Config())
    store.store("_featimp_defaults", defaults)
    store.store("_featimp_mappings", mappings)
    experiment = {"experiment": choices.pop("experiment")}
    groups = [{key: value} for key, value in choices.items() if key in GROUPS]
    overrides = [{key: value} for key, value in choices.items() if key not in GROUPS]
    order = ["_featimp_defaults", *groups, *others, "_self_", experiment, "_featimp_mappings", *overrides]
    return {"defaults": order, **cast(dict[str, Any], OmegaConf.to_container(OmegaConf.merge(ours, own)))}


@contextmanager
def hydra_for(
    arguments: Sequence[str], sweep: bool, folder: Path | None, own: Mapping[str, Any]
) -> Iterator[tuple[Hydra, list[str]]]:
    """Give a Hydra whose primary config is `TOP`, and the overrides in its grammar."""
    overrides, mappings = for_hydra(arguments, sweep)
    # A group chosen on the command line replaces the file's whole section, as it does a default's.
    chosen = {override.partition("=")[0] for override in overrides} & set(GROUPS)
    own = {key: value for key, value in own.items() if key not in chosen or not _names_its_choice(value)}
    # The user's folder comes first, so that their model/linear.yaml wins over ours.
    search = create_config_search_path(str(folder or CONF))
    search.prepend("featimp", str(CONF), anchor="schema")
    try:
        with config_errors():
            setup_globals()
            ConfigStore.instance().store(TOP, _top(own, mappings))
            yield Hydra.create_main_hydra2("featimp", search), overrides
    finally:
        GlobalHydra.instance().clear()


def _names_its_choice(section: Any) -> bool:
    return isinstance(section, dict) and any(section.get(key) for key in ("name", "kind", "_target_", "path"))


def typed(composed: DictConfig) -> Config:
    """Resolve and check a composed config."""
    with config_errors():
        own = OmegaConf.masked_copy(composed, [key for key in composed if key != "hydra"])  # type: ignore[misc]
        return validated(
            cast(dict[str, Any], OmegaConf.to_container(own, resolve=True, throw_on_missing=True))
        )


def compose(
    arguments: Sequence[str], folder: Path | None = None, own: Mapping[str, Any] | None = None
) -> Config:
    """The config of a single run."""
    with hydra_for(arguments, False, folder, own or {}) as (hydra, overrides):
        return typed(hydra.compose_config(TOP, overrides, RunMode.RUN))


def as_text(value: Any) -> Any:
    """Settings in which no `${...}` is resolved again."""
    if isinstance(value, dict):
        return {key: as_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return [as_text(each) for each in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def built_in_models() -> list[dict[str, Any]]:
    """The `_target_` models of our own experiment files."""
    return [_load(file)["model"] for file in sorted((CONF / "experiment").glob("*.yaml"))]
