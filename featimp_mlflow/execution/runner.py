"""The one operation: score these column subsets on these fixed folds."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import psutil
import sklearn
from scipy import sparse

from featimp_mlflow.core.base import FoldBase, fold_scores
from featimp_mlflow.core.inputs import narrowed
from featimp_mlflow.core.metrics import Metric
from featimp_mlflow.core.parts import parts
from featimp_mlflow.core.problem import Columns, Problem, Table
from featimp_mlflow.core.records import AblationRecord, Subset
from featimp_mlflow.core.scoring import Paired
from featimp_mlflow.core.secrets import redact
from featimp_mlflow.engines.choice import choose_engine
from featimp_mlflow.errors import InputError, one_line
from featimp_mlflow.execution import processes
from featimp_mlflow.execution.job import (
    Job,
    Narrowing,
    Reference,
    fit_base,
    fit_subsets,
    needs_of,
    on_problem,
)
from featimp_mlflow.execution.pools import Compute, Pool, Threads
from featimp_mlflow.execution.tasks import Task, run_tasks

Chore = tuple[Callable[[Problem], Any], Callable[[Any], None]]
"""Other work on the table, and what receives its value or error."""

_PREDICTIONS = 1 << 18
"""The predicted numbers that a worker may hold at once, or a sixteenth of the table's if that is more."""
_FOLD_BYTES = 100 << 20
_SMALL_CELLS = 200_000
_START_SECONDS = 2.5
"""Work shorter than this does not repay starting processes."""
_LIBRARIES = ("sklearn.", "lightgbm.", "xgboost.", "numpy", "pandas", "featimp_mlflow.")


def _nbytes(X: Table) -> int:
    return int(X.data.nbytes if sparse.issparse(X) else 8 * X.shape[0] * X.shape[1])


def _is_library_code(model: Any) -> bool:
    pieces = [*parts(model, frozen=True), *filter(callable, model.get_params().values())]
    # NumPy's ufuncs name no module.
    return all((getattr(each, "__module__", None) or "numpy").startswith(_LIBRARIES) for each in pieces)


class Runner:
    """Runs one model's base and subsets on one problem."""

    _shared: Any
    """What stands for the job among a task's arguments."""

    def __init__(
        self, model: Any, problem: Problem, metrics: Sequence[Metric], engine: str, compute: Compute
    ) -> None:
        self._compute, self._metrics, self._seconds = compute, tuple(metrics), 0.0
        self._problem, self._asked = problem, engine
        self._pools: list[Pool] = []
        self._cluster = None
        if compute.on_dask:
            from featimp_mlflow.execution.cluster import Cluster

            self._cluster = Cluster(compute.address)
            self._pools.append(self._cluster)
        self._prepare(model, problem)
        self._use(self._pools.pop() if self._cluster else self._local_pool())
        self._whole = self._shared if self._cluster else None

    def narrow(self, model: Any, keep: list[int]) -> None:
        """Go on with a model of only these columns of the first problem, sending Dask no table again."""
        if self._cluster is None:
            self.close()
        self._prepare(model, narrowed(self._problem, keep))
        if self._cluster is None:
            self._use(self._local_pool())
        else:
            self._shared = self._cluster.share(Narrowing(keep, self._job), self._whole)

    def _prepare(self, model: Any, problem: Problem) -> None:
        opaque = not all(metric.response for metric in self._metrics)
        try:
            self.engine, first = choose_engine(
                model, problem, needs_of(self._metrics), engine=self._asked, needs_model=opaque
            )
        except Exception as error:
            self.close(interrupted=True)
            raise _base_error(error) from error
        # A forest's base costs more than all its subsets; any other fold is cheap to prepare again.
        room = psutil.virtual_memory().available // 2 if self.engine.name == "forest" else _FOLD_BYTES
        keeps_folds = first.nbytes * len(problem.folds) <= max(room, 1.2 * _nbytes(problem.X))
        self._job = Job(problem, self.engine, keeps_folds, sklearn.get_config())
        self._job.fits[0] = first
        # Only a process can crash alone, so the user's own code never runs in a thread of the driver.
        self._trusted = not opaque and _is_library_code(model)

    def _local_pool(self) -> Pool:
        workers, cells = self._compute.workers, _nbytes(self._job.problem.X) // 8
        small = self._trusted and cells < _SMALL_CELLS and not processes.is_warm(workers)
        threads = self.engine.threads or self._compute.in_process or small
        return Threads(workers) if threads else processes.Processes(workers)

    def _use(self, pool: Pool) -> None:
        self._pools.append(pool)
        self._pool, self._shared = pool, pool.share(self._job)
        if not isinstance(pool, Threads):
            self._job.fits.clear()

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self.close(interrupted=error is not None)

    def close(self, interrupted: bool = False) -> None:
        """Let go of the workers."""
        while self._pools:
            self._pools.pop().close(interrupted)

    def base(self, gone: Columns = (), advance: Callable[[int], None] = lambda steps: None) -> list[FoldBase]:
        """Score the model with every feature that is not `gone`."""
        found: dict[int, tuple[FoldBase, float]] = {}

        def done(fold: int, outcome: Any) -> None:
            if isinstance(outcome, Exception):
                raise _base_error(outcome) from outcome
            found[fold] = outcome
            advance(1)

        folds = range(len(self._job.problem.folds))
        tasks = (
            Task(fit_base, (self._shared, self._metrics, fold, gone), partial(done, fold)) for fold in folds
        )
        run_tasks(self._pool, tasks)
        self._seconds = sorted(seconds for _, seconds in found.values())[len(folds) // 2]
        return [found[fold][0] for fold in folds]

    def ablate(
        self,
        reference: Reference,
        subsets: Sequence[Subset],
        columns: Sequence[Columns],
        wanted: Collection[int],
        finished: Callable[[AblationRecord], None],
        advance: Callable[[int], None],
        chores: Sequence[Chore] = (),
        ahead: int = 0,
    ) -> None:
        """Score the subsets at the `wanted` positions, and report each as its last fold comes in.

        `ahead` counts the subsets of later calls, which also repay starting processes.
        """
        folds = range(len(self._job.problem.folds))
        slow = self._seconds * len(folds) * (len(wanted) + ahead) > _START_SECONDS
        if slow and isinstance(self._pool, Threads) and not (self.engine.threads or self._compute.in_process):
            self._use(processes.Processes(self._compute.workers))
        shared = self._pool.share(reference)
        partial_scores: dict[int, dict[int, Paired | str]] = {position: {} for position in wanted}

        def done(fold: int, positions: list[int], outcome: Any) -> None:
            outcomes = [one_line(outcome)] * len(positions) if isinstance(outcome, Exception) else outcome
            for position, own in zip(positions, outcomes, strict=True):
                if position not in partial_scores:
                    continue
                partial_scores[position][fold] = own
                advance(1)
                if len(partial_scores[position]) == len(folds):
                    scores = [each for _, each in sorted(partial_scores.pop(position).items())]
                    error = next((redact(each) for each in scores if isinstance(each, str)), None)
                    metrics = {} if error else fold_scores([s for s in scores if not isinstance(s, str)])
                    finished(AblationRecord(position, subsets[position], metrics, error))

        def task(fold: int, batches: Sequence[range]) -> Task:
            batched = [[columns[position] for position in batch] for batch in batches]
            return Task(
                fit_subsets,
                (self._shared, shared, fold, batched),
                partial(done, fold, [position for batch in batches for position in batch]),
                lambda: [task(fold, [batch]) for batch in batches],
            )

        ablations = (task(fold, wave) for wave in self._waves(len(subsets), wanted) for fold in folds)
        run_tasks(self._pool, (each for tasks in (self._chores(chores), ablations) for each in tasks))

    def do(self, chores: Iterable[Chore]) -> None:
        """Run other work on the table."""
        run_tasks(self._pool, self._chores(chores))

    def _chores(self, chores: Iterable[Chore]) -> Iterator[Task]:
        return (Task(on_problem, (self._shared, work), done) for work, done in chores)

    def _waves(self, count: int, wanted: Collection[int]) -> Iterator[list[range]]:
        """Group the batches that one task takes on one fold."""
        problem = self._job.problem
        width = max(len(fold.test) for fold in problem.folds) * (len(problem.classes) + 1)
        # Batches depend on neither the workers nor what a resumed study lacks, so neither changes a digit.
        fitting = max(_PREDICTIONS, _nbytes(problem.X) // (8 * 16)) // width
        size = math.ceil(count / math.ceil(count / max(1, min(self.engine.batch, fitting))))
        batches = [range(start, min(start + size, count)) for start in range(0, count, size)]
        batches = [batch for batch in batches if any(position in wanted for position in batch)]
        # Folds at hand: just enough to repay a task's round trip. Otherwise: about a minute of work.
        seconds = 0.05 if self._job.keeps_folds else 60 * self._compute.workers / len(problem.folds)
        step = 1 if self.engine.threads and self._job.keeps_folds else int(seconds / max(self._seconds, 1e-4))
        # Each of a shortcut's tasks may solve its fold again, so there are no more of them than workers need.
        tasks = self._compute.workers if self.engine.threads and not self._cluster else self._pool.window
        step = max(1, min(step, math.ceil(len(batches) * len(problem.folds) / tasks)))
        return (batches[start : start + step] for start in range(0, len(batches), step))


def _base_error(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return InputError(str(error))
    return InputError(
        f"the model failed with every feature in place ({one_line(error)}). "
        "Check that it can be fitted and scored on this table as it is."
    )
