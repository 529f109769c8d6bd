"""The odds fit of a study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featimp_mlflow.api.request import Plan
from featimp_mlflow.core.fingerprints import recipe
from featimp_mlflow.core.folds import COPIES
from featimp_mlflow.core.problem import Problem, Table, take_rows
from featimp_mlflow.core.records import OddsRecord
from featimp_mlflow.engines.estimators import fit_model
from featimp_mlflow.errors import InputError, one_line

_DENSE_CELLS = 25_000_000


@dataclass(frozen=True)
class OddsOptions:
    """The `odds.*` settings."""

    enabled: bool = True
    fit: str = "auto"
    reference: Mapping[Any, Any] | None = None
    reference_class: Any = None
    missing: str = "indicator"
    interval: str = "auto"
    categorical: Any = None

    @property
    def changed(self) -> dict[str, Any]:
        """Those that shape the table and are not at their defaults."""
        usual = vars(OddsOptions())
        return {
            key: value for key, value in vars(self).items() if recipe(value) not in (recipe(usual[key]), [])
        }


def as_frame(X: Table, features: tuple[str, ...]) -> pd.DataFrame:
    """Any table as a DataFrame with the features' names."""
    if isinstance(X, pd.DataFrame):
        return X.set_axis(features, axis="columns")
    if sparse.issparse(X) and X.shape[0] * X.shape[1] > _DENSE_CELLS:
        from featimp_mlflow.odds.inputs import OddsUnavailable

        raise OddsUnavailable(f"the sparse table of {X.shape[0]:,} × {X.shape[1]:,} is too large to fit.")
    return pd.DataFrame(
        X.toarray() if sparse.issparse(X) else X, columns=features, copy=False
    ).infer_objects()


def training_rows(problem: Problem) -> np.ndarray:
    """The rows of the model that is logged: all of them, unless there is one split into training and test."""
    return problem.folds[0].train if len(problem.folds) == 1 else np.arange(len(problem.y))


def fit_whole(model: Any, problem: Problem) -> Any:
    """Fit the model on all training rows."""
    rows = training_rows(problem)
    weights = None if problem.weights is None else problem.weights[rows]
    X = take_rows(problem.X, rows) if len(problem.folds) == 1 else problem.X
    return fit_model(model, X, problem.y[rows], weights, problem.units_of(rows))


def plan_odds(
    plan: Plan, options: OddsOptions, logged: tuple[Any, Table] | None
) -> Callable[[Problem], OddsRecord] | str:
    """Check the options and return the fit, or the sentence that says why there is none."""
    problem = plan.problem
    if options.fit not in ("auto", "model"):
        raise InputError(f"odds.fit is {options.fit!r}. Set it to auto or model.")
    if problem.task == "regression":
        return "There are no odds ratios: they are for classes, and the target is a quantity."
    if not options.enabled:
        return "Odds ratios were turned off."
    from featimp_mlflow.odds.fit import check_odds_options
    from featimp_mlflow.odds.inputs import OddsUnavailable
    from featimp_mlflow.odds.model import check_model_odds

    positive = problem.classes.tolist()[problem.positive] if problem.task == "binary" else None
    shared = {"categorical": options.categorical, "reference": options.reference}
    shared |= {"positive_class": positive, "reference_class": options.reference_class}
    if options.fit == "model":
        check_model_odds(plan.model)
        return partial(_of_model, plan.model, logged, shared)
    settings = {**shared, "missing": options.missing, "interval": options.interval}
    try:
        check_odds_options(as_frame(problem.X, problem.features), problem.y, **settings)
    except OddsUnavailable as error:
        return f"There are no odds ratios: {error}"
    return partial(_fitted, plan.request.split.unit in ("groups", COPIES), settings)


def _fitted(grouped: bool, settings: dict[str, Any], problem: Problem) -> OddsRecord:
    from featimp_mlflow.odds.fit import fit_odds

    groups = problem.units if grouped else None
    X = as_frame(problem.X, problem.features)
    return fit_odds(X, problem.y, sample_weight=problem.weights, groups=groups, **settings)


def _of_model(
    model: Any, logged: tuple[Any, Table] | None, settings: dict[str, Any], problem: Problem
) -> OddsRecord:
    from featimp_mlflow.odds.model import model_odds

    if logged:
        return model_odds(*logged, problem.y, **settings)
    # The terms are named from the columns that the model saw.
    if not isinstance(problem.X, pd.DataFrame):
        problem = replace(problem, X=as_frame(problem.X, problem.features))
    rows = training_rows(problem)
    return model_odds(fit_whole(model, problem), take_rows(problem.X, rows), problem.y[rows], **settings)


def odds_record(outcome: OddsRecord | Exception) -> OddsRecord:
    """The fit, or a record of its error."""
    if isinstance(outcome, OddsRecord):
        return outcome
    return OddsRecord(
        (), "", "", 0, error=str(outcome) if isinstance(outcome, InputError) else one_line(outcome)
    )
