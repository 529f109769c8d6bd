"""Which fitted models a run logs."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import cloudpickle

from featimp_mlflow.api.odds_step import fit_whole
from featimp_mlflow.api.request import Plan
from featimp_mlflow.core.inputs import narrowed
from featimp_mlflow.core.problem import Problem, take_columns
from featimp_mlflow.engines.restrict import restrict
from featimp_mlflow.errors import one_line
from featimp_mlflow.execution.runner import Chore
from featimp_mlflow.models.recipes import holds_rows

if TYPE_CHECKING:
    from featimp_mlflow.api.ledger import Ledger


def why_no_model(plan: Plan) -> str | None:
    """Say why the model is not logged, unless the user turned that off."""
    tracking = plan.request.tracking
    if tracking and tracking.models == "base" and (clause := holds_rows(plan.model)):
        return f"The model is not logged, because {clause}. Set tracking.models=all to log it."
    return None


def fit_on(model: Any, keep: Sequence[int], problem: Problem) -> Any:
    """Fit, on all training rows, the model that asks only for these columns."""
    if len(keep) == len(problem.features):
        return fit_whole(model, problem)
    return fit_whole(restrict(model, problem.X, keep), narrowed(problem, list(keep)))


def model_chores(plan: Plan, ledger: "Ledger", key: Any, keep: Sequence[int]) -> list[Chore]:
    """The fit, if any, of the model on these columns for the run of this key."""
    assert plan.request.tracking is not None
    X = plan.problem.X if len(keep) == len(plan.problem.features) else take_columns(plan.problem.X, keep)

    def done(outcome: Any) -> None:
        try:
            if isinstance(outcome, Exception):
                raise outcome
            cloudpickle.dumps(plan.model)
        except Exception as error:
            outcome = f"The model is not logged ({one_line(error)})."
        ledger.keep_model(key, X, outcome)

    if reason := why_no_model(plan):
        ledger.keep_model(key, X, reason)
    wanted = plan.request.tracking.models != "none" and not reason and len(keep)
    return [(partial(fit_on, plan.model, keep), done)] if wanted else []
