"""A study whose base is known: what the tracked and the untracked way share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from featimp_mlflow.api.request import Plan
from featimp_mlflow.core.problem import Problem
from featimp_mlflow.core.records import AblationRecord, BaseRecord, Manifest, OddsRecord
from featimp_mlflow.core.subsets import columns_of
from featimp_mlflow.execution.job import Reference
from featimp_mlflow.execution.progress import Progress
from featimp_mlflow.execution.runner import Chore, Runner


@dataclass(frozen=True)
class Work:
    """A study whose base is known."""

    plan: Plan
    runner: Runner
    reference: Reference
    base: BaseRecord
    fit_odds: Callable[[Problem], OddsRecord] | None
    progress: Progress

    def ablate(
        self,
        manifest: Manifest,
        wanted: Collection[int],
        finished: Callable[[AblationRecord], None],
        chores: list[Chore],
    ) -> None:
        self.progress.stage(f"Ablating {len(wanted):,} subsets", len(wanted) * len(self.plan.problem.folds))
        columns = columns_of(manifest.subsets, manifest.features)
        self.runner.ablate(
            self.reference, manifest.subsets, columns, wanted, finished, self.progress.advance, chores
        )
