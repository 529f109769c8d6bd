"""`ablate`, `eliminate` and `odds_ratios`: a caller's arguments, checked and handed on."""

from collections.abc import Mapping
from dataclasses import fields, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from featimp_mlflow.api.arguments import Arguments, switch
from featimp_mlflow.api.elimination import EliminationOptions, run_elimination
from featimp_mlflow.api.odds_step import OddsOptions, as_frame
from featimp_mlflow.api.results import Elimination, Study
from featimp_mlflow.api.study import StudyOptions, run_study
from featimp_mlflow.core.inputs import as_table
from featimp_mlflow.errors import InputError, did_you_mean


def ablate(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    feature_groups: Mapping[str, Any] | None = None,
    clusters: bool = True,
    odds: bool | Mapping[str, Any] = True,
    engine: str = "auto",
    n_jobs: int | None = -1,
    random_state: Any = 0,
    track: bool = True,
    tracking_uri: Any = None,
    experiment: str | None = None,
    run_name: str | None = None,
    tags: Mapping[str, Any] | None = None,
    resume: str | None = None,
    *,
    tolerance: float | Mapping[str, float] | None = None,
    positive_class: Any = None,
    data_name: str | None = None,
    models: str = "base",
    progress: bool = True,
) -> Study:
    """Retrain the model without each feature, and rank the features by the fall in held-out score.

    Parameters
    ----------
    model : estimator
        Any scikit-learn classifier, regressor or Pipeline. It is cloned, never changed.
    X : DataFrame, array or sparse matrix
    y : array-like
    cv : int, splitter or iterable of (train, test)
        An integer gives seeded, shuffled, stratified folds that keep `groups` whole.
    scoring : str, callable, list or dict, optional
        scikit-learn scorers; the first ranks. By default the Brier score, or R².
    groups, sample_weight : array-like, optional
        Weights reach both the fit and the score.
    feature_groups : dict, optional
        For each name, the columns (names or globs) to drop jointly.
    clusters : bool
        Whether to find associated columns and drop those jointly too.
    odds : bool or dict
        Whether a classification study fits odds ratios. A dict takes `fit`, `categorical`,
        `reference`, `reference_class`, `missing` and `interval`.
    engine : {"auto", "refit"}
    n_jobs : int
        Inside a Dask client, the work goes to its workers.
    random_state : int
        Seeds the folds, and any part of the model that has no seed.
    track : bool
        Whether to store the study in MLflow. Inside an active run it nests under that run.
    tracking_uri, experiment, run_name, tags : optional
        By default MLflow's own settings, else `mlflow.db` in the working folder.
    resume : str, optional
        The id of a stopped study, to go on with. Repeat the other arguments.
    tolerance : float or dict, optional
        The size below which a delta is negligible, for the first metric or by metric.
    positive_class : optional
        Of a binary target.
    data_name : str, optional
        What reports and the store call the table.
    models : {"base", "none", "all"}
        Which fitted models to log.
    progress : bool
        Whether to show progress on standard error.
    """
    given = Arguments.among(locals())
    options = StudyOptions(switch(clusters, "clusters"), tolerance, _odds_options(odds))
    return run_study(given.request(given.data, given.splitting.draw(given.data)), options)


def eliminate(
    model: Any,
    X: Any,
    y: Any,
    n_features: int | None = None,
    tolerance: float | None = None,
    cv: Any = 5,
    scoring: Any = None,
    test: Any = None,
    track: bool = True,
    *,
    keep: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    feature_groups: Mapping[str, Any] | None = None,
    engine: str = "auto",
    n_jobs: int | None = -1,
    random_state: Any = 0,
    tracking_uri: Any = None,
    experiment: str | None = None,
    run_name: str | None = None,
    tags: Mapping[str, Any] | None = None,
    resume: str | None = None,
    positive_class: Any = None,
    data_name: str | None = None,
    models: str = "base",
    progress: bool = True,
) -> Elimination:
    """Remove the weakest feature, round after round, by cross-validation inside the training rows.

    Parameters
    ----------
    n_features : int, optional
        Stop at this many features.
    tolerance : float, optional
        Stop before the score falls more than this below the full model's. With neither, the smallest
        set within one standard error of the best is chosen.
    test : float, (X, y) or (X, y, weights), optional
        The rows that take no part in any choice: by default a fifth. With 0, the scores are optimistic.
    keep : list of str, optional
        Features (names or globs) that never leave.
    feature_groups : dict, optional
        Groups that leave whole.

    The other parameters are those of `ablate`.
    """
    given = Arguments.among(locals())
    data, splitting, held_out = given.data, given.splitting, None
    if isinstance(test, tuple | list) and len(test) in (2, 3):
        if len(test) == 3 and sample_weight is not None and data.weights is None:
            data = replace(data, weights=np.ones(len(data.y)))  # a table of counts, spelled out
        every = data.followed_by(*test)
        total = len(every.y)
        held_out = every, splitting.with_more_rows(total).last_rows(every, total - len(data.y), "the caller")
        split = splitting.draw(data)
    elif not isinstance(test, Real | None):
        raise InputError(f"test is a {type(test).__name__}. Give a fraction, 0, or a pair (X, y).")
    elif test == 0:
        split = splitting.draw(data)
    else:
        held_out = data, splitting.hold_out(data, 0.2 if test is None else float(test), "test")
        train = held_out[1].folds[0].train
        data, split = data.rows(train), splitting.draw_within(data, train)
    rule = EliminationOptions(n_features, tolerance, keep, held_out)
    return run_elimination(given.request(data, split), rule)


def odds_ratios(
    X: Any,
    y: Any,
    categorical: Any = None,
    reference: Mapping[Any, Any] | None = None,
    positive_class: Any = None,
    reference_class: Any = None,
    missing: str = "indicator",
    *,
    interval: str = "auto",
    sample_weight: Any = None,
    groups: Any = None,
) -> pd.DataFrame:
    """Fit a logistic regression with no penalty (Firth's under separation), and return its odds ratios.

    Parameters
    ----------
    categorical : list of str, optional
        Columns of numbers to treat as categories.
    reference : dict, optional
        For a column, the level that its others are compared with.
    positive_class, reference_class : optional
        The outcome whose odds are given, of two; the outcome that all are compared with, of more.
    missing : {"indicator", "drop"}
    interval : {"auto", "wald", "profile"}
    sample_weight, groups : array-like, optional
        Groups give cluster-robust errors.
    """
    from featimp_mlflow.odds.fit import fit_odds
    from featimp_mlflow.odds.table import odds_table

    record = fit_odds(
        as_frame(*as_table(X)),
        y,
        categorical=categorical,
        reference=reference,
        positive_class=positive_class,
        reference_class=reference_class,
        missing=missing,
        interval=interval,
        sample_weight=sample_weight,
        groups=groups,
    )
    return odds_table(record)


def _odds_options(odds: bool | Mapping[str, Any]) -> OddsOptions:
    if not isinstance(odds, Mapping):
        return OddsOptions(enabled=switch(odds, "odds"))
    names = [each.name for each in fields(OddsOptions)]
    if unknown := [key for key in odds if key not in names]:
        raise InputError(
            f"odds has no key {unknown[0]!r}.{did_you_mean(unknown[0], names)} Use {', '.join(names)}."
        )
    return OddsOptions(**odds)
