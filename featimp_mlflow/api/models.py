"""Which fitted models a run logs."""

from collections.abc import Sequence
from typing import Any

from featimp_mlflow.api.odds_step import fit_whole
from featimp_mlflow.api.request import Plan
from featimp_mlflow.core.inputs import narrowed
from featimp_mlflow.core.problem import Problem
from featimp_mlflow.core.secrets import holds_secret
from featimp_mlflow.engines.restrict import restrict
from featimp_mlflow.models.recipes import holds_rows


def why_no_model(plan: Plan) -> str | None:
    """Say why the model is not logged, unless the user turned that off."""
    tracking = plan.request.tracking
    if tracking is None or tracking.models == "none":
        return None
    if holds_secret(plan.model.get_params()):
        return "The model is not logged, because one of its parameters is a credential."
    if tracking.models == "base" and (clause := holds_rows(plan.model)):
        return f"The model is not logged, because {clause}. Set tracking.models=all to log it."
    return None


def fit_on(model: Any, keep: Sequence[int], problem: Problem) -> Any:
    """Fit, on all training rows, the model that asks only for these columns."""
    if len(keep) == len(problem.features):
        return fit_whole(model, problem)
    return fit_whole(restrict(model, problem.X, keep), narrowed(problem, list(keep)))
