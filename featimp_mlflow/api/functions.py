"""`ablate`, `eliminate` and `odds_ratios`: a caller's arguments, checked and handed on."""

import inspect
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_random_state

from featimp_mlflow.api.elimination import EliminationOptions, run_elimination
from featimp_mlflow.api.odds_step import OddsOptions, as_frame
from featimp_mlflow.api.request import About, Request, Tracking
from featimp_mlflow.api.results import Elimination, Study
from featimp_mlflow.api.study import StudyOptions, run_study
from featimp_mlflow.core.fingerprints import recipe
from featimp_mlflow.core.folds import integer_codes
from featimp_mlflow.core.inputs import Labelled, as_table, labelled
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.core.splitting import Splitting
from featimp_mlflow.engines.estimators import final_estimator, prepared
from featimp_mlflow.errors import InputError, did_you_mean
from featimp_mlflow.execution.pools import Compute
from featimp_mlflow.models.recipes import model_name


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
    models : {"base", "none", "all"}
        Which fitted models to log.
    progress : bool
        Whether to show progress on standard error.
    """
    seed = _seed(random_state)
    data = _labelled(model, X, y, sample_weight)
    request = Request(
        model,
        data,
        _splitting(cv, groups, len(data.y), seed).draw(data),
        _about(model, data, y, seed),
        seed,
        scoring,
        feature_groups,
        positive_class,
        engine,
        Compute(n_jobs),
        _tracking(track, Tracking(tracking_uri, experiment, run_name, tags, models, resume)),
        progress,
    )
    return run_study(request, StudyOptions(clusters, tolerance, _odds_options(odds)))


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
    seed = _seed(random_state)
    data = _labelled(model, X, y, sample_weight)
    splitting, held_out = _splitting(cv, groups, len(data.y), seed), None
    if isinstance(test, tuple | list) and len(test) in (2, 3):
        apart = _labelled(model, *test[:2], test[2] if len(test) == 3 else None)
        every = data.followed_by(apart)
        held_out, split = (
            (every, Splitting().last_rows(every, len(apart.y), "the caller")),
            splitting.draw(data),
        )
    elif test is not None and not isinstance(test, int | float | np.number):
        raise InputError(f"test is a {type(test).__name__}. Give a fraction, 0, or a pair (X, y).")
    elif test == 0:
        split = splitting.draw(data)
    else:
        held_out = data, splitting.hold_out(data, 0.2 if test is None else float(test), "test")
        train = held_out[1].folds[0].train
        data, split = data.rows(train), splitting.draw_within(data, train)
    request = Request(
        model,
        data,
        split,
        _about(model, data, y, seed),
        seed,
        scoring,
        feature_groups,
        positive_class,
        engine,
        Compute(n_jobs),
        _tracking(track, Tracking(tracking_uri, experiment, run_name, tags, models, resume)),
        progress,
    )
    return run_elimination(request, EliminationOptions(n_features, tolerance, keep, held_out))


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


def _seed(random_state: Any) -> int:
    try:
        random = check_random_state(random_state)
    except ValueError:
        raise InputError(
            f"random_state is {random_state!r}. Give a whole number from 0 to 2**32 - 1."
        ) from None
    return int(random_state if hasattr(random_state, "__index__") else random.randint(2**31))


def classifies(model: Any, y: Any) -> bool:
    """Whether the model is a classifier. One that does not say is judged by its methods and the target."""
    if hasattr(model, "__sklearn_tags__") and (is_classifier(model) or is_regressor(model)):
        return bool(is_classifier(model))
    return hasattr(model, "predict_proba") or np.asarray(y).dtype.kind not in "iuf"


def _labelled(model: Any, X: Any, y: Any, weights: Any) -> Labelled:
    return labelled(X, y, weights, classifies(prepared(model, 0), y))


def _splitting(cv: Any, groups: Any, rows: int, seed: int) -> Splitting:
    codes = None if groups is None else integer_codes(groups, rows, "groups", ordered=True)
    return Splitting(5 if cv is None else cv, groups=codes, seed=seed)


def _tracking(track: bool, tracking: Tracking) -> Tracking | None:
    if tracking.resume is not None and not track:
        raise InputError("resume goes on with a stored run, and track is False. Leave track out.")
    return tracking if track else None


def _odds_options(odds: bool | Mapping[str, Any]) -> OddsOptions:
    if not isinstance(odds, Mapping):
        return OddsOptions(enabled=bool(odds))
    names = [each.name for each in fields(OddsOptions)]
    if unknown := [key for key in odds if key not in names]:
        raise InputError(
            f"odds has no key {unknown[0]!r}.{did_you_mean(unknown[0], names)} Use {', '.join(names)}."
        )
    return OddsOptions(**odds)


def _about(model: Any, data: Labelled, y: Any, seed: int) -> About:
    final = final_estimator(model)
    defaults = {name: each.default for name, each in inspect.signature(type(final)).parameters.items()}
    # Only plain values: an array or a nested object could hold the user's rows.
    params = {
        name: repr(recipe(value)).strip("'\"")
        for name, value in final.get_params(deep=False).items()
        if (value is None or np.isscalar(value) or _is_short(value))
        and repr(value) != repr(defaults.get(name))
    }
    params, name = redact(params), model_name(model)
    settings = {**{f"model.params.{key}": value for key, value in params.items()}, "seed": str(seed)}
    config = {"python": {"model": name, "params": params, "seed": seed}}
    shape = f"{len(data.y):,} × {len(data.features):,} table"
    return About(shape, str(getattr(y, "name", None) or "y"), name, config, settings)


def _is_short(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) <= 8 and all(map(np.isscalar, value))
