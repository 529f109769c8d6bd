"""Odds ratios of the user's own fitted logistic model, read by probing it through its whole pipeline."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from featimp_mlflow.core.labels import find_label, label_text
from featimp_mlflow.core.records import OddsRecord
from featimp_mlflow.errors import InputError
from featimp_mlflow.odds.columns import Column
from featimp_mlflow.odds.design import build_design
from featimp_mlflow.odds.inputs import (
    MAX_CELLS,
    MAX_COEFFICIENTS,
    Inputs,
    OddsUnavailable,
    read_inputs,
    too_large,
)
from featimp_mlflow.odds.likelihood import Likelihood
from featimp_mlflow.odds.newton import Separation, maximum_likelihood
from featimp_mlflow.odds.separation import separation_note
from featimp_mlflow.odds.terms import odds_terms

_WRAPPERS = (FrozenEstimator, FixedThresholdClassifier, TunedThresholdClassifierCV, RFE)
_WAY_OUT = "Set odds.fit=auto for a logistic fit of its own."
_KEPT_FINITE = (
    "Only the model's penalty or early stop keeps them finite; trust their direction more than their size."
)
_CHECKED_ROWS = 2000


def check_model_odds(estimator: Any) -> None:
    """Raise InputError unless the estimator, fitted or not, ends in a logistic regression."""
    final = _final(estimator)
    if not (
        isinstance(final, LogisticRegression)
        or (isinstance(final, SGDClassifier) and final.loss == "log_loss")
    ):
        raise InputError(
            f"odds.fit=model reads a logistic regression, but the model is {type(final).__name__}. {_WAY_OUT}"
        )


def model_odds(fitted: Any, X: pd.DataFrame, y: Any, **reading: Any) -> OddsRecord:
    """Return the fitted model's own coefficients, with no interval. `reading` goes to `read_inputs`."""
    check_model_odds(fitted)
    inputs = read_inputs(X, y, **reading)
    if len(inputs.classes) > 2 and isinstance(_final(fitted), SGDClassifier):
        raise InputError(
            f"SGDClassifier fits each class against the rest, so it has no reference class. {_WAY_OUT}"
        )
    if inputs.n_terms > MAX_COEFFICIENTS or inputs.n_terms * len(inputs.rows) > MAX_CELLS:
        raise OddsUnavailable(
            f"Odds ratios for {inputs.n_terms - 1:,} terms on {len(inputs.rows):,} rows would take too much "
            "time or memory; choose fewer columns with data.features."
        )
    coef = _coefficients(fitted, X.iloc[inputs.rows], inputs)
    ones = np.ones(len(inputs.rows))
    design = build_design(inputs, ones, ones)
    coef[design.sd == 0] = np.nan

    notes = [
        *inputs.notes,
        "These are the model's own coefficients, penalty included, so they have no interval.",
    ]
    if not too_large(inputs):
        with threadpool_limits(1, "blas"):
            plain = maximum_likelihood(Likelihood(design.matrix, inputs.codes, ones, firth=False))
        if isinstance(plain, Separation):
            notes.append(separation_note(plain, design, inputs.codes, _KEPT_FINITE))
    estimates = np.full((*coef.T.shape, 5), np.nan)
    estimates[..., 0] = coef.T
    terms = odds_terms(inputs, design, estimates, np.zeros(coef.T.shape, dtype=bool))
    # An intercept that depends on a column with no terms is not available, and has no row.
    return OddsRecord(
        terms=tuple(term for term in terms if term.coef is not None or term.sd is not None),
        method="the model's own coefficients, no interval",
        reference_class=label_text(inputs.classes[0]),
        n_rows=len(inputs.rows),
        notes=tuple(notes),
    )


def _final(estimator: Any) -> Any:
    """Return the estimator that gives the decision, inside pipelines, searches and other wrappers."""
    if isinstance(estimator, Pipeline):
        return _final(estimator[-1])
    if isinstance(estimator, _WRAPPERS) or (hasattr(estimator, "refit") and hasattr(estimator, "estimator")):
        return _final(getattr(estimator, "best_estimator_", estimator.estimator))
    return estimator


def _coefficients(fitted: Any, X: pd.DataFrame, inputs: Inputs) -> np.ndarray:
    """Return the coefficients by term and outcome, after checking that they reproduce the model.

    A probe is the first row with one cell taken from another row, so every value is one the model accepts.
    """
    place = {str(name): position for position, name in enumerate(X.columns)}
    probes = [_telling_rows(column) for column in inputs.columns]
    ends = np.cumsum([len(rows) for rows in probes])
    checked = np.linspace(0, len(X) - 1, min(len(X), _CHECKED_ROWS)).astype(int)
    sources = np.zeros((X.shape[1], ends[-1] + len(checked)), dtype=np.intp)
    for column, rows, end in zip(inputs.columns, probes, ends, strict=True):
        sources[place[column.name], end - len(rows) : end] = rows
        sources[place[column.name], ends[-1] :] = checked
    frame = pd.DataFrame(
        {
            name: series.iloc[rows].reset_index(drop=True)
            for (name, series), rows in zip(X.items(), sources, strict=True)
        }
    )
    *answers, rest = np.split(_log_odds(fitted, frame, inputs.classes), ends)
    # Loose enough for a model that works in single precision.
    tolerance = 1e-5 * (1 + np.abs(rest).max())
    whole = np.abs(_log_odds(fitted, X.iloc[checked], inputs.classes) - rest).max() <= tolerance

    slopes = []
    for column, rows, answer in zip(inputs.columns, probes, answers, strict=True):
        values = column.expand().T
        moves = np.subtract(values[rows], values[rows[0]], dtype=float)
        span = np.abs(moves).max(axis=0).clip(np.finfo(float).tiny)
        slope = np.linalg.lstsq(moves / span, answer - answer[0])[0] / span[:, None]
        if np.abs(moves @ slope + answer[0] - answer).max() > tolerance + 1e-5 * np.abs(answer).max():
            raise InputError(
                f"The model is not linear in {column.name!r}, so no one odds ratio describes that column. "
                f"If it holds categories, add it to data.categorical (categorical in Python). {_WAY_OUT}"
            )
        slopes.append(slope)
        rest = rest - values[checked] @ slope
    if np.ptp(rest, axis=0).max() > 2 * tolerance:
        raise InputError(
            "The model's log odds are not a sum of one straight effect for each column, so it has no odds "
            f"ratios of its own. {_WAY_OUT}"
        )
    return np.vstack([rest.mean(axis=0) if whole else np.full(rest.shape[1], np.nan), *slopes])


def _telling_rows(column: Column) -> np.ndarray:
    """Return a row of each level; for numbers, rows from the lowest value to the highest, and a blank."""
    rows = np.unique(column.values, return_index=True)[1]
    if column.levels:
        return rows
    # np.unique sorts the blank last, so the last two cover the highest value either way.
    return rows[np.unique(np.clip([0, len(rows) // 3, len(rows) - 2, len(rows) - 1], 0, None))]


def _log_odds(fitted: Any, X: pd.DataFrame, classes: tuple[Any, ...]) -> np.ndarray:
    """Return each outcome's log odds against the reference class."""
    with warnings.catch_warnings():
        # Models warn of unknown levels, and of column names when they were fitted on an array.
        warnings.simplefilter("ignore")
        decision = np.asarray(fitted.decision_function(X), dtype=float)
    if decision.ndim == 1:
        decision = np.column_stack([np.zeros(len(decision)), decision])
    known = np.asarray(fitted.classes_).tolist()
    positions = [find_label(label, known, "A class of the target") for label in classes]
    return decision[:, positions[1:]] - decision[:, positions[:1]]
