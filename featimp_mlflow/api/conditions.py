"""What surrounds every study and elimination."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from featimp_mlflow.api.request import Request
from featimp_mlflow.execution.progress import Progress
from featimp_mlflow.execution.quiet import study_conditions


@contextmanager
def running(request: Request) -> Iterator[tuple[Progress, list[warnings.WarningMessage]]]:
    """Quieten the libraries and show progress."""
    with ExitStack() as stack:
        # Untracked work imports MLflow for nothing, unless the caller has: then autolog may be on.
        if request.tracking or "mlflow" in sys.modules:
            from featimp_mlflow.tracking.store import quiet_mlflow

            stack.enter_context(quiet_mlflow())
        caught = stack.enter_context(study_conditions())
        yield stack.enter_context(Progress(request.progress)), caught
