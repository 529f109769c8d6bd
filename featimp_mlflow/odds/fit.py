"""The default odds ratios: a logistic fit with no penalty, or Firth's when the classes are separable."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit
from threadpoolctl import threadpool_limits

from featimp_mlflow.core.labels import label_text
from featimp_mlflow.core.records import OddsRecord
from featimp_mlflow.errors import InputError
from featimp_mlflow.odds.design import Design, build_design
from featimp_mlflow.odds.inputs import (
    Inputs,
    OddsUnavailable,
    check_choice,
    one_per_row,
    pass_work,
    read_inputs,
    too_large,
)
from featimp_mlflow.odds.likelihood import Likelihood
from featimp_mlflow.odds.newton import Separation, firth_estimate, maximum_likelihood
from featimp_mlflow.odds.profile import profile
from featimp_mlflow.odds.robust import are_counts, read_weights, sandwich
from featimp_mlflow.odds.separation import separating_terms, separation_note
from featimp_mlflow.odds.terms import odds_terms

_FEW_GROUPS = 30
# Profiling a term takes some tens of passes over the rows. These bound terms times work of a pass.
_EVERY_TERM_WORK = 5e8
_SEPARATING_TERMS_WORK = 2e9
_MAX_PROFILE_WORK = 1e11


def check_odds_options(X: pd.DataFrame, y: Any, *, interval: str = "auto", **reading: Any) -> None:
    """Raise the InputError or OddsUnavailable that `fit_odds` would, without fitting."""
    _check_fit(read_inputs(X, y, **reading), interval)


def fit_odds(
    X: pd.DataFrame,
    y: Any,
    *,
    interval: str = "auto",
    sample_weight: Any = None,
    groups: Any = None,
    **reading: Any,
) -> OddsRecord:
    """Fit a logistic regression of `y` on every usable column. `reading` goes to `read_inputs`."""
    weights = np.ones(len(X)) if sample_weight is None else read_weights(sample_weight, len(X))
    inputs = read_inputs(X, y, weights=weights, **reading)
    _check_fit(inputs, interval)
    units = None if groups is None else _read_groups(groups, len(X), inputs.rows)
    # NumPy and SciPy each bring a thread pool, and the two fight over these small products.
    with threadpool_limits(1, "blas"):
        return _fit(inputs, weights[inputs.rows], units, interval)


def _fit(inputs: Inputs, weights: np.ndarray, units: np.ndarray | None, interval: str) -> OddsRecord:
    if weights.min() == weights.max():
        weights = np.ones(len(weights))
    counted = are_counts(weights, inputs)
    if not counted:
        weights = weights / weights.mean()
    design = build_design(inputs, weights, weights if counted else np.ones(len(weights)))

    likelihood = Likelihood(design.matrix, inputs.codes, weights, firth=False)
    plain = maximum_likelihood(likelihood)
    if isinstance(plain, Separation):
        likelihood = Likelihood(design.matrix, inputs.codes, weights, firth=True)
    top = firth_estimate(likelihood) if isinstance(plain, Separation) else plain
    if top is None:
        raise OddsUnavailable("The columns are too collinear for odds ratios; exclude the near-copies.")

    notes = list(inputs.notes)
    if (weights != 1).any():
        notes.append(
            "The weights are taken as counts: each row stands for that many observations."
            if counted
            else "The weights are taken as relative, so their scale does not change the errors."
        )
    contrasts = np.kron(np.eye(len(inputs.classes) - 1), design.contrasts())
    coef = contrasts @ top.beta
    se = _errors(contrasts, top.covariance)
    separated = np.zeros(len(coef), dtype=bool)
    if isinstance(plain, Separation):
        separated = separating_terms(design, inputs.codes)
        remedy = "Firth's penalty keeps them finite, but the data do not settle their size."
        notes.append(separation_note(plain, design, inputs.codes, remedy))

    robust = units is not None or not counted
    freedom = np.inf
    if robust:
        robust_se = _errors(
            contrasts, sandwich(design.matrix, top.residuals, top.covariance, units, weights.sum())
        )
        if units is not None and units.max() + 1 < _FEW_GROUPS:
            freedom = units.max()
            notes.append(
                f"With only {freedom + 1} groups the errors are rough, and the intervals use Student's t."
            )
        # A sandwich shrinks towards zero where residuals vanish or a handful of groups carry a term.
        se = np.maximum(se, robust_se) if likelihood.firth or freedom < np.inf else robust_se
        if interval == "profile":
            notes.append("A profile ignores groups and relative weights, so the intervals are Wald's.")
    half = stdtrit(freedom, 0.975) * se
    estimates = np.column_stack([coef, se, coef - half, coef + half, 2 * stdtr(freedom, -np.abs(coef / se))])

    profiled = np.arange(0) if robust else _to_profile(likelihood, interval, separated)
    for row in profiled:
        estimates[row, 2:] = profile(likelihood, top, contrasts[row])
    intervals = "profile intervals" if len(profiled) == len(coef) else "Wald intervals"
    if robust:
        intervals = f"{'robust' if units is None else 'cluster-robust'} {intervals}"
    elif 0 < len(profiled) < len(coef):
        intervals = "profile intervals for separating terms and Wald for the rest"
    fit = "Firth's penalised likelihood (separation)" if likelihood.firth else "maximum likelihood"
    return OddsRecord(
        terms=odds_terms(
            inputs, design, _every_term(estimates, design, np.nan), _every_term(separated, design, False)
        ),
        method=f"{fit}, {intervals}",
        reference_class=label_text(inputs.classes[0]),
        n_rows=len(inputs.rows),
        notes=tuple(notes),
    )


def _check_fit(inputs: Inputs, interval: str) -> None:
    check_choice("odds.interval", interval, ("auto", "wald", "profile"))
    if reason := too_large(inputs):
        raise OddsUnavailable(reason)
    size = inputs.n_terms * (len(inputs.classes) - 1)
    work = size * pass_work(len(inputs.rows), inputs.n_terms, len(inputs.classes))
    if interval == "profile" and work > _MAX_PROFILE_WORK:
        raise InputError(
            f"odds.interval=profile would take too long for {size:,} coefficients on "
            f"{len(inputs.rows):,} rows. Set odds.interval=auto."
        )


def _read_groups(groups: Any, n_rows: int, rows: np.ndarray) -> np.ndarray:
    units = pd.factorize(one_per_row(groups, n_rows, "groups")[rows], use_na_sentinel=False)[0]
    if units.max() == 0:
        raise InputError(
            "Every row is in one group. Cluster-robust errors need two or more; leave groups out."
        )
    return units


def _errors(contrasts: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", contrasts @ covariance, contrasts).clip(np.finfo(float).tiny))


def _to_profile(likelihood: Likelihood, interval: str, separated: np.ndarray) -> np.ndarray:
    """Return the coefficients that get a profile interval."""
    if interval == "profile":
        return np.arange(likelihood.size)
    if interval == "wald" or not likelihood.firth or likelihood.n_classes > 2:
        return np.arange(0)
    terms, rows = likelihood.matrix.shape
    work = pass_work(rows, terms, 2)
    if terms * work <= _EVERY_TERM_WORK:
        return np.arange(terms)
    # On a large table Wald's interval is close to the profile for all but the separating terms.
    return np.flatnonzero(separated) if separated.sum() * work <= _SEPARATING_TERMS_WORK else np.arange(0)


def _every_term(values: np.ndarray, design: Design, blank: float) -> np.ndarray:
    """Return values by outcome and term, with a blank for the inestimable terms."""
    by_outcome = values.reshape(-1, len(design.matrix), *values.shape[1:])
    spread = np.full((len(by_outcome), len(design.names), *values.shape[1:]), blank)
    spread[:, design.estimable] = by_outcome
    return spread
