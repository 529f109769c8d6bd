"""What surrounds every study and elimination."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from featimp_mlflow.api.request import Plan, Request
from featimp_mlflow.core.problem import Problem
from featimp_mlflow.execution.progress import Progress
from featimp_mlflow.execution.quiet import study_conditions

if TYPE_CHECKING:
    from featimp_mlflow.api.ledger import Ledger


def ledger_of(plan: Plan, role: str, held_out: Problem | None = None, odds: Any = None) -> "Ledger | None":
    """Open the store, unless the run is untracked."""
    if plan.request.tracking is None:
        return None
    from featimp_mlflow.api.ledger import Ledger

    return Ledger(plan, plan.request.tracking, role, held_out, odds)


@contextmanager
def running(request: Request) -> Iterator[tuple[Progress, list[warnings.WarningMessage]]]:
    """Quieten the libraries and show progress."""
    with ExitStack() as stack:
        # First, because importing MLflow warns in a notebook that has no widgets.
        caught = stack.enter_context(study_conditions())
        # Untracked work imports MLflow for nothing, unless the caller has: then autolog may be on.
        if request.tracking or "mlflow" in sys.modules:
            from featimp_mlflow.tracking.store import quiet_mlflow

            stack.enter_context(quiet_mlflow())
        yield stack.enter_context(Progress(request.progress)), caught
