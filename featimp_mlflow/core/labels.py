"""Which class a user means, and which of two is the positive one."""

from collections.abc import Sequence
from typing import Any

from featimp_mlflow.errors import InputError, did_you_mean

_POSITIVE = {"1", "+", "true", "t", "yes", "y", "ja", "oui", "si", "sí", "positive", "pos", "malignant"}
_NEGATIVE = {"0", "-", "-1", "false", "f", "no", "n", "nein", "non", "none", "negative", "neg", "benign"}
_NEGATIONS = ("no ", "not ", "non-", "non ", "no_", "not_", "non_", "no-", "not-")


def label_text(label: object) -> str:
    """Return a class or level as people write it: 1.0 is "1"."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def find_label(wanted: object, labels: Sequence[Any], key: str) -> int:
    """Return the position of `wanted` among `labels`, as typed or in another letter case.

    `key` is the setting that named it, for the error.
    """
    texts = [label_text(label) for label in labels]
    for position, label in enumerate(labels):
        if label == wanted or label_text(wanted) in (texts[position], str(label)):
            return position
    folded = [text.strip().casefold() for text in texts]
    typed = label_text(wanted).strip().casefold()
    if folded.count(typed) == 1:
        return folded.index(typed)
    shown = ", ".join(map(repr, texts[:10])) + (", ..." if len(texts) > 10 else "")
    raise InputError(
        f"{key} is {label_text(wanted)!r}, which is not in the data.{did_you_mean(wanted, texts)} "
        f"Set it to one of {shown}."
    )


def positive_position(classes: Sequence[Any], wanted: object = None) -> int:
    """Return which of two sorted classes is positive: the wanted one, the usual one, or the last."""
    if wanted is not None:
        return find_label(wanted, classes, "data.positive_class (positive_class in Python)")
    first, last = (label_text(label).strip().casefold() for label in classes)
    if not isinstance(classes[0], str):
        return 1
    negated = last in _NEGATIVE or last.startswith(_NEGATIONS) or first in _POSITIVE
    return 0 if negated and first not in _NEGATIVE and last not in _POSITIVE else 1
