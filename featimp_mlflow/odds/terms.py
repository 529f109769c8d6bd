"""Estimates as stored terms, each with the reasons to distrust it."""

import math

import numpy as np

from featimp_mlflow.core.labels import label_text
from featimp_mlflow.core.records import OddsTerm
from featimp_mlflow.odds.design import Design
from featimp_mlflow.odds.inputs import Inputs

_MAX_VIF = 10
_MIN_ROWS = 5
_ROWS_PER_TERM = 2
"""With fewer rows of a class for each term, estimates are inflated and their intervals too narrow."""


def odds_terms(
    inputs: Inputs, design: Design, estimates: np.ndarray, separated: np.ndarray
) -> tuple[OddsTerm, ...]:
    """Return a term for each outcome and name.

    `estimates[outcome, term]` holds the coefficient, its error, its interval and its p-value, with
    NaN for what is not available. `separated[outcome, term]` says whether the term parts the classes.
    """
    terms, pairs = [], {column.name: column.two_values() for column in inputs.columns}
    for outcome, label in enumerate(inputs.classes[1:]):
        for term, (feature, level, reference) in enumerate(design.names):
            coef, se, low, high, p_value = map(_number, estimates[outcome, term])
            if coef is None:
                note = "inestimable: " + ("aliased with other terms" if design.sd[term] else "constant")
            else:
                note = "; ".join(_doubts(design, term, outcome + 1, separated[outcome, term]))
            sd, vif = _number(design.sd[term]) if term else None, _number(design.vif[term])
            pair = pairs[feature] if term and level is None else ()
            numbers = coef, se, low, high, p_value, sd, vif
            terms.append(OddsTerm(feature, level, reference, label_text(label), *numbers, note, pair))
    return tuple(terms)


def _doubts(design: Design, term: int, outcome: int, separated: bool) -> list[str]:
    if not term:
        return []
    doubts = []
    if separated:
        doubts.append("separates the classes")
    elif design.fewest[term, [0, outcome]].min() < _MIN_ROWS:
        doubts.append("rests on few rows" if design.names[term][1] is None else "rare level")
    elif design.class_rows[[0, outcome]].min() < _ROWS_PER_TERM * (len(design.matrix) - 1):
        doubts.append("rare class")
    if not design.estimable[term]:
        doubts.append("aliased with other terms")
    elif design.vif[term] > _MAX_VIF:
        doubts.append(f"near-collinear (VIF {design.vif[term]:,.0f})")
    return doubts


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
