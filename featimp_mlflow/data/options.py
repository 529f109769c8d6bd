"""The settings that settle an ambiguous file."""

import codecs
from dataclasses import dataclass

from featimp_mlflow.errors import InputError

# A shell, or Hydra's sweep syntax, gets in the way of typing most of these as they are.
MARKS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " ", "point": "."}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. None leaves it to the file's content."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        for name in ("separator", "decimal"):
            object.__setattr__(self, name, MARKS.get(getattr(self, name), getattr(self, name)))
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            self._refuse("separator", "comma, semicolon, tab, pipe, space or one ASCII character")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            self._refuse("encoding", "the name of an encoding, such as cp1250 or shift_jis")
        if self.decimal not in (None, ".", ","):
            self._refuse("decimal", "point or comma")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            self._refuse("date_order", "dmy, mdy or ymd")
        if self.header_row is not None and (not isinstance(self.header_row, int) or self.header_row < 0):
            self._refuse("header_row", "the header's row, counted from 1, or 0 if there is no header")

    def _refuse(self, name: str, allowed: str) -> None:
        raise InputError(f"{setting(name)} is {getattr(self, name)!r}. Set it to {allowed}.")


def setting(name: str) -> str:
    """Return a setting's name for a message, which may be read in either interface."""
    return f"data.{name} ({name} in Python)"
