"""The errors that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message gives the value, the rule and the way out."""


def did_you_mean(name: object, choices: Iterable[object]) -> str:
    """Return " Did you mean 'x'?" for the choice closest to `name`, or "" when none is close."""
    by_folded = {str(choice).casefold(): str(choice) for choice in choices}
    close = get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def one_line(error: BaseException, limit: int = 400) -> str:
    """Return another library's error as one short line, to quote in a message of ours."""
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


class StoppedError(RuntimeError):
    """The store or the workers gave out in mid-study. What finished is kept."""
