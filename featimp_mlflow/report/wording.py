"""How names, numbers, metrics and verdicts are written, in every output."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Control characters, line separators, overrides of the writing direction and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_METRICS = {
    "brier_score": "Brier score",
    "roc_auc": "AUC",
    "roc_auc_ovr": "one-vs-rest AUC",
    "roc_auc_ovo": "one-vs-one AUC",
    "roc_auc_ovr_weighted": "weighted one-vs-rest AUC",
    "roc_auc_ovo_weighted": "weighted one-vs-one AUC",
    "r2": "R²",
    "f1": "F1",
    "f1_macro": "macro F1",
    "f1_micro": "micro F1",
    "f1_weighted": "weighted F1",
    "mean_absolute_error": "MAE",
    "mean_squared_error": "MSE",
    "root_mean_squared_error": "RMSE",
    "mean_absolute_percentage_error": "MAPE",
}


class Style(NamedTuple):
    """A colour that colour-blind readers can tell apart, and a shape that says the same without it."""

    colour: str
    glyph: str
    meaning: str = ""


STYLES = {
    "important": Style("#0b62a4", "●", "the model is worse without it"),
    "redundant": Style("#9c4a84", "◆", "others in its cluster stand in for it"),
    "harmful": Style("#b84a00", "▼", "the model is better without it"),
    "negligible": Style("#66707a", "■", "dropping it alone changes too little to matter"),
    "inconclusive": Style("#4b5560", "○", "the data cannot say"),
    "failed": Style("#a3202a", "×", "the retrain raised an error"),
    "raises": Style("#0b62a4", "●"),
    "lowers": Style("#b84a00", "●"),
    "unstable": Style("#66707a", "◇"),
    "best": Style("#0b62a4", "●"),
    "behind": Style("#b84a00", "▼"),
    "unclear": Style("#4b5560", "○"),
}


def escape_character(character: str) -> str:
    """Return a character as Python would spell it in a string."""
    return character.encode("unicode_escape").decode()


def clean(text: str) -> str:
    """Return text in which the characters that steer a display are spelled out."""
    return _UNSAFE.sub(lambda match: escape_character(match[0]), text)


def shorten(text: str, limit: int) -> str:
    """Cut the middle of a long text: names that start alike tend to differ at the end."""
    if len(text) <= limit:
        return text
    tail = limit // 3
    return text[: limit - tail - 1] + "…" + text[len(text) - tail :]


def quoted(name: str) -> str:
    """Return a user's name for something, as it stands in a sentence."""
    return f"“{shorten(clean(name), 60)}”"


def listed(names: Iterable[str], limit: int = 5) -> str:
    """Return “a”, “b” and 3 more."""
    names = list(names)
    shown = [quoted(name) for name in names[:limit]]
    if len(names) > limit:
        shown.append(f"{len(names) - limit:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: int, noun: str) -> str:
    """Return "1 feature" or "1,200 features"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def agree(things: Sequence[object], one: str, many: str) -> str:
    """Return the words that go with that many things."""
    return one if len(things) == 1 else many


def number(value: float, places: int | None = None, sign: str = "") -> str:
    """Return a number to so many decimal places; four significant digits by default."""
    if not math.isfinite(value):
        return "–"
    if places is None:
        places = max(0, 3 - math.floor(math.log10(abs(value)))) if value else 0
    if places > 7 or abs(value) >= 1e10:
        return f"{value:{sign}z.3g}"
    return f"{value:{sign}z,.{places}f}"


def short(value: float) -> str:
    """Return a positive number to about three digits, without trailing zeros."""
    return f"{value:.3g}" if value < 100 else number(value, 0)


def places_for(values: Iterable[float]) -> int:
    """Return the decimal places for a column, so that its numbers line up."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0) or 0.1
    return max(4 if largest < 1 else 0, 2 - math.floor(math.log10(largest)))


def interval(low: float, high: float, places: int | None = None) -> str:
    """Return "-0.01 to +0.03"."""
    if math.isnan(low) or math.isnan(high):
        return "–"
    places = places_for([low, high]) if places is None else places
    return f"{number(low, places, '+')} to {number(high, places, '+')}"


def p_value(value: float) -> str:
    """Return a p-value to three places."""
    return "<0.001" if value < 0.001 else number(value, 3)


class Metric(NamedTuple):
    """A scorer as people know it: `neg_brier_score` is the Brier score, and lower is better."""

    name: str

    @property
    def sign(self) -> int:
        return -1 if self.name.startswith("neg_") else 1

    @property
    def label(self) -> str:
        stem = self.name.removeprefix("neg_")
        return _METRICS.get(stem) or shorten(clean(stem.replace("_", " ")), 60)

    @property
    def title(self) -> str:
        return self.label[:1].upper() + self.label[1:]

    @property
    def better(self) -> str:
        return "lower is better" if self.sign < 0 else "higher is better"

    @property
    def worsening(self) -> str:
        """What a positive delta is."""
        return f"{'Rise' if self.sign < 0 else 'Fall'} in {self.label}"

    def score(self, value: float, places: int | None = None) -> str:
        return number(self.sign * value, places)
