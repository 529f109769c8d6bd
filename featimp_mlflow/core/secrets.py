"""Keeping credentials out of whatever is stored or printed."""

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "***"
_KEYS = r"(?:api|access|private|secret)[-_]?key"
_WORDS = rf"pass(?:word|wd|phrase)|pwd|secret|token|credentials?|authorization|{_KEYS}"
_SECRET_KEY = re.compile(rf"(?:^|[^a-z])(?:{_WORDS}|auth)$|(?:password|secret|token)$", re.IGNORECASE)
_USER = re.compile(r"(?<=://)(?:[^\s/@:]*:[^\s]*|[^\s/]*)@")
_QUERY = re.compile(rf"([?&;][\w-]*(?:{_WORDS}|sig|signature|key)=)[^&;\s'\"]+", re.IGNORECASE)


def is_secret(key: object) -> bool:
    """Whether a setting's name says that it holds a credential."""
    return bool(_SECRET_KEY.search(str(key)))


def redact(value: Any) -> Any:
    """Hide the credentials in a text's URIs, and the values of secret keys in nested settings."""
    if isinstance(value, Mapping):
        return {
            key: HIDDEN if is_secret(key) and isinstance(each, str | int) else redact(each)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [redact(each) for each in value]
    return _QUERY.sub(rf"\1{HIDDEN}", _USER.sub(f"{HIDDEN}@", value)) if isinstance(value, str) else value


def holds_secret(value: Any) -> bool:
    """Whether `redact` would hide anything."""
    if isinstance(value, Mapping):
        named = (each for key, each in value.items() if is_secret(key) and isinstance(each, str | int))
        return any(named) or holds_secret(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(holds_secret, value))
    return isinstance(value, str) and redact(value) != value
