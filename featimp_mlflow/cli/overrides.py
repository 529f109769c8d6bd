"""Overrides as people type them, rewritten for Hydra's grammar so that names and paths stay as they are."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, get_args, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from featimp_mlflow.cli.schema import GROUPS, KEYS, holds_text, unknown_key
from featimp_mlflow.errors import InputError

_MAPPINGS = [key for key, kind in KEYS.items() if get_origin(kind) is dict and key != "model.params"]
_NOT_A_KEY = re.compile(
    r"(?<!\\)\$\{(?!(?:oc\.[\w.]+|now|hydra):|\.[\w.]+\}|(?:" + "|".join(map(re.escape, KEYS)) + r")[}.])"
)
_SWEEP = re.compile(r"(choice|range|interval|tag|int|float|sort|shuffle|glob)\(.*\)")
_PAIRS = {"[": "]", "{": "}", "(": ")"}


def _split(text: str, separator: str = ",") -> list[str]:
    """Split outside brackets and quotes. An apostrophe inside a word is a letter."""
    closers: list[str] = []
    parts, start = [], 0
    for at, character in enumerate(text):
        if closers and character == closers[-1] and not (character in "'\"" and text[at - 1] == "\\"):
            closers.pop()
        elif closers and closers[-1] in "'\"":
            continue
        elif character in _PAIRS and _PAIRS[character] in text[at:]:
            closers.append(_PAIRS[character])
        elif character in "'\"" and text[:at].rstrip()[-1:] in ",:[{" and character in text[at + 1 :]:
            closers.append(character)
        elif character == separator and not closers:
            parts.append(text[start:at])
            start = at + 1
    return [*parts, text[start:]]


def _inside(text: str, pair: str) -> str | None:
    return text[1:-1] if len(text) > 1 and text[0] + text[-1] == pair else None


def _parsed(typed: str) -> Any:
    """What Hydra's grammar makes of a value; None when it refuses it."""
    with suppress(HydraException):
        return OverridesParser.create().parse_override(f"key={typed}")
    return None


def escaped(text: str) -> str:
    """Text in which `${...}` stays as it is, unless it names a key or a resolver."""
    return _NOT_A_KEY.sub(r"\\${", text)


def _text(typed: str) -> str:
    """A value less any of Hydra's quotes around it."""
    parsed = typed.startswith(("'", '"')) and _parsed(typed)
    return escaped(parsed.value() if parsed and not parsed.is_sweep_override() else typed)


def _quoted(text: str) -> str:
    bare = re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII)
    if bare and text.lower() not in ("null", "true", "false", "inf", "nan"):
        return text
    return QuotedString(text, Quote.single).with_quotes()


def _names(typed: str) -> list[str]:
    inner = _inside(typed.strip(), "[]")
    return [_text(name.strip()) for name in _split(typed if inner is None else inner) if name.strip()]


def _mapping(key: str, name: str, typed: str) -> dict[str, Any]:
    pairs = [[name, typed]]
    if not name:
        inner = _inside(typed.strip(), "{}")
        pairs = [_split(pair, ":") for pair in _split(inner or "") if pair.strip()]
        if inner is None or any(len(pair) < 2 for pair in pairs):
            raise InputError(f"{key} is {typed!r}. Write {key}.NAME=VALUE, or {key}={{NAME: VALUE, ...}}.")
    read = _names if get_origin(get_args(KEYS[key])[1]) is list else _text
    return {
        _text(entry.strip()).replace("\\$", "$"): read(":".join(value).strip()) for entry, *value in pairs
    }


def _value(key: str, typed: str, sweep: bool) -> str:
    kinds = {get_origin(kind) or kind for kind in (KEYS.get(key), *get_args(KEYS.get(key)))}
    if sweep and _SWEEP.fullmatch(typed):
        return typed

    def choice(each: str) -> str:
        if each == "null":
            return each
        if list in kinds:
            return f"[{','.join(map(_quoted, _names(each)))}]"
        return _quoted(_text(each)) if holds_text(key) else _literal(each)

    return ",".join(map(choice, _split(typed) if sweep and not os.path.exists(typed) else [typed]))


def _literal(typed: str) -> str:
    """A number, a list or another of Hydra's values; Python's spellings of those; or else text."""
    inner = _inside(typed, "()")
    typed = "null" if typed == "None" else typed if inner is None else f"[{inner.rstrip(',')}]"
    return typed if _parsed(typed) else _quoted(_text(typed))


def key_of(word: str) -> str:
    """The key that an override sets."""
    return word.partition("=")[0].lstrip("+~")


def _way_out(word: str) -> str:
    """What someone who typed a bare word may have meant."""
    if word in KEYS or word in GROUPS:
        return f"Write {word}=VALUE, with no space."
    if word.endswith((".yaml", ".yml")):
        return f"To run a config file, write --config-name {word}."
    if os.path.isfile(word) or "." in word:
        return f"Write it as in data.path={word}."
    return "A study needs no command, and a sweep is -m. See `featimp --help`."


def for_hydra(arguments: Sequence[str], sweep: bool) -> tuple[list[str], dict[str, Any]]:
    """Return Hydra's overrides, and the mappings whose keys its grammar could not hold."""
    overrides: list[str] = []
    mappings: dict[str, Any] = {}
    for argument in arguments:
        marked, equals, typed = argument.partition("=")
        key = key_of(marked)
        mapping = next((each for each in _MAPPINGS if key == each or key.startswith(f"{each}.")), None)
        if key.startswith(("hydra.", "hydra/")) or marked.startswith("~"):
            overrides.append(argument)
        elif not equals:
            raise InputError(f"{argument!r} is neither a command nor KEY=VALUE. {_way_out(argument)}")
        elif key in GROUPS:
            if not sweep and "," in typed:
                raise InputError(f"{argument} lists several choices. Add -m to run a study of each.")
            if key != "experiment" and not re.fullmatch(r"[\w\s,/()*\[\]=-]+", typed, re.ASCII):
                hint = {"data": "data.path", "model": "model._target_"}.get(key, f"{key}.KEY")
                raise InputError(f"{key}= takes the name of a config, not {typed!r}. Write {hint}={typed}.")
            overrides.append(f"{key}={typed}")
        elif mapping:
            section, _, name = mapping.partition(".")
            entries = _mapping(mapping, key[len(mapping) + 1 :], typed)
            mappings.setdefault(section, {}).setdefault(name, {}).update(entries)
        elif key in KEYS or key.startswith(("model.", "ablation.tolerance.")):
            value = _value(key, typed, sweep)
            if not sweep and len(_split(value)) > 1:
                raise InputError(f"{argument} lists several values. Add -m to run a study of each.")
            overrides.append(f"++{key}={value}")
        else:
            raise unknown_key(key)
    if sweep:
        # Optuna's sweeper would let a key's earlier single value win over its later list.
        overrides = list({key_of(word): word for word in overrides}.values())
    return overrides, mappings
