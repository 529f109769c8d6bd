"""Every key of the config, with its type and default."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from featimp_mlflow.data.spec import DataSpec
from featimp_mlflow.errors import InputError, did_you_mean

GROUPS = ("data", "model", "split", "compute", "experiment")


@dataclass
class ModelConfig:
    name: str | None = "linear"
    _target_: str | None = None
    """Wins over `name`."""
    uri: str | None = None
    params: dict[str, Any] = field(default_factory=dict)


@dataclass
class SplitConfig:
    kind: Literal["kfold", "holdout", "group", "time"] = "kfold"
    folds: int = 5
    repeats: int = 1
    column: str | None = None
    test_size: float = 0.2
    test_path: str | None = None
    stratify: bool = True


@dataclass
class AblationConfig:
    groups: dict[str, list[str]] = field(default_factory=dict)
    clusters: bool = True
    engine: Literal["auto", "refit"] = "auto"
    tolerance: float | dict[str, float] | None = None


@dataclass
class OddsConfig:
    enabled: bool = True
    fit: Literal["auto", "model"] = "auto"
    reference: dict[str, str] = field(default_factory=dict)
    reference_class: str | None = None
    missing: Literal["indicator", "drop"] = "indicator"
    interval: Literal["auto", "wald", "profile"] = "auto"


@dataclass
class EliminationConfig:
    n_features: int | None = None
    tolerance: float | None = None
    keep: list[str] = field(default_factory=list)
    test: float = 0.2


@dataclass
class ComputeConfig:
    kind: Literal["local", "dask"] = "local"
    n_jobs: int = -1
    address: str | None = None


@dataclass
class TrackingConfig:
    uri: str | None = None
    experiment: str | None = None
    models: Literal["none", "base", "all"] = "base"
    run_name: str | None = None
    tags: dict[str, str] = field(default_factory=dict)


@dataclass
class Config:
    data: DataSpec = field(default_factory=DataSpec)
    model: ModelConfig = field(default_factory=ModelConfig)
    split: SplitConfig = field(default_factory=SplitConfig)
    metrics: list[str] | None = None
    ablation: AblationConfig = field(default_factory=AblationConfig)
    odds: OddsConfig = field(default_factory=OddsConfig)
    elimination: EliminationConfig = field(default_factory=EliminationConfig)
    compute: ComputeConfig = field(default_factory=ComputeConfig)
    tracking: TrackingConfig = field(default_factory=TrackingConfig)
    output: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


def _keys(section: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    hints = get_type_hints(section)
    for each in fields(section):
        if is_dataclass(hints[each.name]):
            yield from _keys(hints[each.name], f"{each.name}.")
        else:
            yield prefix + each.name, hints[each.name]


KEYS: dict[str, Any] = dict(_keys(Config))
"""Each dotted key's type."""


def holds_text(key: str) -> bool:
    """Whether a key's values are names, paths or labels, which must never be read as numbers."""

    def is_text(kind: Any) -> bool:
        inner = [each for each in get_args(kind) if each is not type(None)]
        return kind is str or (bool(inner) and all(map(is_text, inner)))

    return is_text(KEYS.get(key))


def unknown_key(key: str) -> InputError:
    """The message for a key that the config does not have."""
    if key.startswith("model.") and not did_you_mean(key[6:], (each.name for each in fields(ModelConfig))):
        return InputError(f"there is no key {key!r}. Write a hyperparameter as model.params.{key[6:]}.")
    by_last_word = [known for known in KEYS if known.endswith(f".{key}")]
    hint = f" Did you mean {by_last_word[0]!r}?" if by_last_word else did_you_mean(key, [*KEYS, *GROUPS])
    return InputError(f"there is no key {key!r}.{hint} `featimp --help` lists the usual ones.")


@cache
def _adapter() -> TypeAdapter[list[Config]]:
    # In a list, because pydantic takes no settings for a bare dataclass.
    return TypeAdapter(list[Config], config=ConfigDict(extra="forbid", coerce_numbers_to_str=True))


def normalized(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings with no name of a model or a data set that another key overrules."""
    values = {**values}
    model = values.get("model")
    if isinstance(model, Mapping) and model.get("_target_"):
        # Hydra's users write a class's arguments beside its `_target_`.
        own = {each.name for each in fields(ModelConfig)}
        params = {**{key: model[key] for key in model if key not in own}, **(model.get("params") or {})}
        values["model"] = {**{key: model[key] for key in model if key in own}, "name": None, "params": params}
    if isinstance(data := values.get("data"), Mapping) and data.get("path"):
        values["data"] = {**data, "name": None}
    return values


def validated(values: Mapping[str, Any]) -> Config:
    """Check composed or stored settings."""
    try:
        return _adapter().validate_python([normalized(values)])[0]
    except ValidationError as errors:
        error = errors.errors()[0]
        path = [str(part) for part in error["loc"][1:]]
        key = next((key for key in (".".join(path[:2]), path[0]) if key in KEYS), ".".join(path))
        if error["type"] == "unexpected_keyword_argument":
            raise unknown_key(key) from None
        if key in KEYS and error["input"] is None:
            raise InputError(f"{key} is empty. Give it a value, or leave it out.") from None
        quotes = " In a YAML file, put it in quotes." if isinstance(error["input"], bool) else ""
        if error["type"] == "dataclass_type":
            raise InputError(f"{key} is {error['input']!r}. It holds keys: write {key}.KEY.") from None
        rule = error["msg"].replace("Input should", "It should").partition(", unable")[0]
        raise InputError(f"{key} is {error['input']!r}. {rule}.{quotes}") from None


def flat(config: Config) -> dict[str, Any]:
    """The settings under dotted keys, with a key for each hyperparameter."""
    nested, values = asdict(config), {}
    for key in KEYS:
        section, _, name = key.partition(".")
        values[key] = nested[section][name] if name else nested[section]
    return values | {f"model.params.{name}": value for name, value in values.pop("model.params").items()}
