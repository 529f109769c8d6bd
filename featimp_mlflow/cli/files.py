"""The user's own config files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf._utils import get_yaml_loader
from omegaconf.errors import OmegaConfBaseException

from featimp_mlflow.cli.overrides import escaped
from featimp_mlflow.cli.schema import KEYS, holds_text
from featimp_mlflow.errors import InputError, did_you_mean

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf" / "config.yaml").exists() else _PACKAGE.parent / "conf"
_PLUGINS = {"hydra/launcher/joblib": "hydra-joblib-launcher", "hydra/sweeper/optuna": "hydra-optuna-sweeper"}


@dataclass(frozen=True)
class Own:
    """The user's config folder, and the contents of their top file."""

    folder: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)


@contextmanager
def config_errors() -> Iterator[None]:
    """Turn Hydra's and YAML's errors into one of ours."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        options = [option for option in error.options or () if not option.startswith("_")]
        way_out = f"Set {group} to one of {', '.join(options)}." if options else "Check --config-dir."
        if package := _PLUGINS.get(f"{group}/{name}"):
            way_out = f"Run `pip install {package}`."
        raise InputError(
            f"there is no {group or 'config'} {name!r}.{did_you_mean(name, options)} {way_out}"
        ) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        said = str(error)
        for advice in ("See https://", "full_key:", "To append to your config"):
            said = said.partition(advice)[0]
        raise InputError(
            f"the config cannot be read: {' '.join(said.split()).rstrip('.')}. Correct that override or file."
        ) from None


def load(file: Path) -> dict[str, Any]:
    """A config file, in which a name such as `1.10` or `no` stays as it was written."""
    with config_errors(), file.open(encoding="utf-8-sig") as stream:
        written = yaml.load(stream, yaml.BaseLoader) or {}
        if not isinstance(written, dict):
            raise InputError(f"{file} holds no keys. A config file holds keys such as `data:` and `model:`.")
        stream.seek(0)
        # OmegaConf's loader alone: OmegaConf itself would refuse a name that holds a stray `${`.
        values = yaml.load(stream, get_yaml_loader()) or {}
        if not isinstance(values.get("hydra", {}), dict):
            raise InputError(f"hydra is {values['hydra']!r} in {file}. It holds keys: write hydra.KEY.")
        for key in filter(holds_text, KEYS):
            section, _, name = key.rpartition(".")
            parsed, raw = (values.get(section), written.get(section, {})) if section else (values, written)
            if isinstance(parsed, dict) and parsed.get(name) is not None and name in raw:
                parsed[name] = each_text(raw[name], escaped)
        return values


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Nested settings with every text among their values changed."""
    if isinstance(value, dict):
        return {key: each_text(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [each_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def users_file(folder: str | None, name: str | None) -> Own:
    """What `--config-dir` and `--config-name` point at."""
    if not (folder or name):
        return Own()
    root = Path(folder or ".").expanduser()
    if not root.is_dir():
        raise InputError(
            f"--config-dir is {folder!r}, which is no folder. Give the folder of your config files."
        )
    file = root / Path(name or "config").expanduser()
    file = file if file.suffix in (".yaml", ".yml") else Path(f"{file}.yaml")
    if name and not file.is_file():
        raise InputError(f"there is no config file {file}. Check --config-name and --config-dir.")
    return Own((root if folder else file.parent).resolve(), load(file) if file.is_file() else {})
