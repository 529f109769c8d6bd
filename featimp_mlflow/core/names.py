"""Which columns a user means by a name or a glob."""

import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase

from featimp_mlflow.errors import InputError, did_you_mean


def plain_name(name: object) -> str:
    """Return a name without what nobody can see: outer spaces, and how its accents are stored."""
    return unicodedata.normalize("NFC", str(name)).strip()


def match_names(patterns: Sequence[str], names: Sequence[str], key: str) -> list[str]:
    """Return the names that the patterns pick, in column order.

    An exact name wins over a glob, so "price [EUR]" is that column. `key` is the setting that
    gave the patterns, for the error.
    """
    exact = set(names)
    plain = {name: plain_name(name) for name in names}
    picked: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if pattern in exact:
            picked.add(pattern)
            continue
        typed = plain_name(pattern)
        found = [name for name in names if plain[name] == typed]
        found = found or [name for name in names if fnmatchcase(plain[name], typed)]
        if not found:
            raise InputError(
                f"{key} has {pattern!r}, which matches no column.{did_you_mean(pattern, names)} "
                f"Use a name or a glob for {some_names(names)}."
            )
        picked.update(found)
    return [name for name in names if name in picked]


def some_names(names: Sequence[object], limit: int = 8) -> str:
    """Return the first few names, quoted, and how many more there are."""
    shown = ", ".join(repr(str(name)[:60]) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"
