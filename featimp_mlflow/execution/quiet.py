"""The conditions under which a study runs, all undone afterwards."""

import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def study_conditions() -> Iterator[list[warnings.WarningMessage]]:
    """Collect warnings, cap BLAS threads, and let SIGTERM stop the work as Ctrl-C does."""
    with ExitStack() as stack:
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("default")
        stack.enter_context(threadpool_limits(1))
        main = threading.current_thread() is threading.main_thread()
        if main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield caught


def warning_notes(caught: list[warnings.WarningMessage]) -> tuple[str, ...]:
    """Say in the study's notes that the model did not converge; other warnings change no result."""
    if any(each.category.__name__ == "ConvergenceWarning" for each in caught):
        return (
            "The model's solver stopped before it converged, so a delta may partly measure how far it got. "
            "Scale the columns, or allow more iterations.",
        )
    return ()
