"""An elimination's steps: round after round, then one score on the held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from featimp_mlflow.api.request import Plan
from featimp_mlflow.core import elimination
from featimp_mlflow.core.base import FoldBase, own_scores
from featimp_mlflow.core.folds import Split
from featimp_mlflow.core.inputs import narrowed
from featimp_mlflow.core.metrics import Metric, on_other_folds
from featimp_mlflow.core.problem import Columns, Problem
from featimp_mlflow.core.records import (
    AblationRecord,
    ClosingRecord,
    FoldScores,
    Manifest,
    RoundRecord,
    Subset,
)
from featimp_mlflow.core.scoring import variance
from featimp_mlflow.core.subsets import columns_of
from featimp_mlflow.engines.restrict import restrict
from featimp_mlflow.execution.job import Reference
from featimp_mlflow.execution.progress import Progress
from featimp_mlflow.execution.runner import Runner


def _runner(
    plan: Plan, problem: Problem, metrics: Sequence[Metric], left: Sequence[str], engine: str
) -> Runner:
    """A runner of the model that has only these features."""
    model = plan.model
    if len(left) < len(problem.features):
        [keep] = columns_of([Subset("", "group", tuple(left))], problem.features)
        model, problem = restrict(model, plan.problem.X, keep), narrowed(problem, list(keep))
    return Runner(model, problem, metrics, engine, plan.request.compute)


class Walk:
    """The model on the features that are left, and its base."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._features = plan, plan.problem.features
        self._gone: Columns = ()
        self.runner = _runner(plan, plan.problem, plan.metrics, self._features, plan.request.engine)
        self.bases: list[FoldBase] = []

    def __enter__(self) -> "Walk":
        return self

    def __exit__(self, *error: Any) -> None:
        self.runner.__exit__(*error)

    def go_to(self, left: Sequence[str]) -> dict[str, FoldScores]:
        """Really remove every other feature, and score what is left."""
        plan, kept = self._plan, set(left)
        if self.runner.engine.carries:
            leaving = (column for column, name in enumerate(self._features) if name not in kept)
            self._gone = tuple(dict.fromkeys([*self._gone, *leaving]))
        elif len(left) < len(self._features):
            self.runner.close()
            self.runner, self._features = (
                _runner(plan, plan.problem, plan.metrics, left, plan.request.engine),
                (*left,),
            )
        self.bases = self.runner.base(self._gone)
        return own_scores(self.bases)

    def ablate(self, subsets: Sequence[Subset], advance: Callable[[int], None]) -> tuple[AblationRecord, ...]:
        """Take each of these away from what is left."""
        reference = Reference(self._plan.metrics, tuple(base.measures for base in self.bases), self._gone)
        records: list[AblationRecord] = []
        columns = columns_of(subsets, self._features)
        self.runner.ablate(reference, subsets, columns, range(len(subsets)), records.append, advance)
        return tuple(sorted(records, key=lambda record: record.position))

    def finish(
        self,
        manifest: Manifest,
        rounds: list[RoundRecord],
        finished: Callable[[RoundRecord], None],
        progress: Progress,
    ) -> None:
        """Add rounds until the rule stops them."""
        count = len(elimination.candidates(manifest, rounds))
        spare = len(elimination.remaining(manifest, rounds)) - (manifest.elimination.n_features or 1)  # type: ignore[union-attr]
        progress.stage("Eliminating", sum(range(max(count - spare, 0) + 1, count + 1)) * len(self.bases))
        while subsets := elimination.candidates(manifest, rounds):
            before = own_scores(self.bases)
            ablations = self.ablate(subsets, progress.advance)
            removed = elimination.weakest(ablations, manifest.metrics[0])
            left = [
                name
                for name in elimination.remaining(manifest, rounds)
                if removed and name not in removed.members
            ]
            rounds.append(
                RoundRecord(len(rounds) + 1, before, ablations, removed, self.go_to(left) if left else {})
            )
            finished(rounds[-1])


def score_held_out(
    plan: Plan,
    manifest: Manifest,
    start: dict[str, FoldScores],
    rounds: list[RoundRecord],
    final: tuple[Problem, Split] | None,
) -> ClosingRecord:
    """Score the full and the selected model, each once, on the held-out rows."""
    if final is None:
        return ClosingRecord(start, {}, {}, (), None)
    problem, split = final
    metrics, bases = on_other_folds(plan.metrics, problem), []
    for left in (problem.features, elimination.selection(manifest, start, rounds)):
        with _runner(plan, problem, metrics, left, "refit") as runner:
            bases += runner.base()
    full = bases[0].measures
    selected = {
        name: FoldScores((own.score,), (float(variance(own.influence - full[name].influence)),))
        for name, own in bases[1].measures.items()
    }
    intervals = {metric.name: metric.interval for metric in metrics}
    infos = tuple(
        replace(info, interval=intervals[info.name]) for info in manifest.metrics if info.name in intervals
    )
    return ClosingRecord(start, own_scores(bases[:1]), selected, infos, split.sampling)
