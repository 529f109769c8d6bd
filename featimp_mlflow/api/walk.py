"""An elimination's steps: round after round, then one score on the held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from featimp_mlflow.api.request import Plan
from featimp_mlflow.core import elimination
from featimp_mlflow.core.base import FoldBase, fold_scores, own_scores, paired_baseline
from featimp_mlflow.core.metrics import Metric, on_other_folds
from featimp_mlflow.core.names import some_names
from featimp_mlflow.core.problem import Columns, Problem, Table
from featimp_mlflow.core.records import (
    AblationRecord,
    BaseRecord,
    ClosingRecord,
    FoldScores,
    Manifest,
    RoundRecord,
    Sampling,
    Subset,
)
from featimp_mlflow.core.scoring import variance
from featimp_mlflow.core.subsets import columns_of
from featimp_mlflow.engines.restrict import restrict
from featimp_mlflow.errors import InputError, one_line
from featimp_mlflow.execution.job import Reference
from featimp_mlflow.execution.progress import Progress
from featimp_mlflow.execution.runner import Runner


class Walk:
    """The model on the features that are left, and its base."""

    def __init__(self, plan: Plan, known: Table | None = None) -> None:
        """`known` has the training rows alone, for a plan whose table also holds the test rows."""
        self._plan, self._features = plan, plan.problem.features
        self._known = plan.problem.X if known is None else known
        self._gone: Columns = ()
        self.runner = Runner(
            plan.model, plan.problem, plan.metrics, plan.request.engine, plan.request.compute
        )
        self.bases: list[FoldBase] = []

    def __enter__(self) -> "Walk":
        return self

    def __exit__(self, *error: Any) -> None:
        self.runner.__exit__(*error)

    def go_to(self, left: Sequence[str]) -> dict[str, FoldScores]:
        """Really remove every other feature, and score what is left."""
        problem, kept = self._plan.problem, set(left)
        try:
            if self.runner.engine.carries:
                self._gone = tuple(column for column, name in enumerate(self._features) if name not in kept)
            elif len(left) < len(self._features):
                self._features = tuple(left)
                keep = [column for column, name in enumerate(problem.features) if name in kept]
                self.runner.narrow(restrict(self._plan.model, self._known, keep), keep)
            self.bases = self.runner.base(self._gone)
        except InputError as error:
            if len(left) == len(problem.features):
                raise
            raise InputError(
                f"the model or a scorer failed with only {some_names(left)} left "
                f"({one_line(error.__cause__ or error)}). Protect what it needs with elimination.keep "
                "(keep in Python)."
            ) from error
        return own_scores(self.bases)

    def _ablate(
        self, subsets: Sequence[Subset], advance: Callable[[int], None], ahead: int
    ) -> tuple[AblationRecord, ...]:
        reference = Reference(self._plan.metrics, tuple(base.measures for base in self.bases), self._gone)
        records: list[AblationRecord] = []
        columns, wanted = columns_of(subsets, self._features), range(len(subsets))
        self.runner.ablate(reference, subsets, columns, wanted, records.append, advance, ahead=ahead)
        return tuple(sorted(records, key=lambda record: record.position))

    def retrace(self, manifest: Manifest, rounds: list[RoundRecord]) -> list[RoundRecord]:
        """Follow stored rounds, and return those that stand: all before a failure that does not recur."""
        for count, record in enumerate([*rounds, None]):
            failed = [each.subset for each in record.ablations if each.error] if record else []
            if count and (failed or record is None):
                self.go_to(elimination.remaining(manifest, rounds[:count]))
            if failed and not all(each.error for each in self._ablate(failed, lambda steps: None, 0)):
                return rounds[:count]
        return rounds

    def finish(
        self,
        manifest: Manifest,
        rounds: list[RoundRecord],
        finished: Callable[[RoundRecord], None],
        progress: Progress,
    ) -> None:
        """Add rounds until the rule stops them."""
        ahead = elimination.retrains_left(manifest, rounds)
        progress.stage("Eliminating", ahead * len(self.bases))
        while subsets := elimination.candidates(manifest, rounds):
            ahead -= len(subsets)
            before, ablations = own_scores(self.bases), self._ablate(subsets, progress.advance, ahead)
            removed, after = elimination.weakest(ablations, manifest.metrics[0]), {}
            if removed:
                left = elimination.remaining(manifest, rounds)
                after = self.go_to([name for name in left if name not in removed.members])
            rounds.append(RoundRecord(len(rounds) + 1, before, ablations, removed, after))
            finished(rounds[-1])


@dataclass(frozen=True)
class HeldOut:
    """The test rows, and the full model's score on them."""

    problem: Problem
    sampling: Sampling
    metrics: tuple[Metric, ...]
    full: FoldBase


def hold(plan: Plan, problem: Problem, sampling: Sampling) -> HeldOut:
    """Score the full model before any round, so that unusable test rows waste no work and leave no run."""
    if not (metrics := on_other_folds(plan.metrics, problem)):
        raise InputError(
            f"{plan.metrics[0].name} is undefined on the {sampling.test_rows:,} test rows, which lack "
            "a class or do not vary. Hold out more rows, or choose another metric."
        )
    try:
        full = _score_once(plan, problem, metrics, problem.features)
    except InputError as error:
        raise InputError(
            f"the model cannot be scored on the test rows ({one_line(error.__cause__ or error)}). "
            "Check that it can predict them as they are."
        ) from error
    return HeldOut(problem, sampling, metrics, full)


def _score_once(plan: Plan, problem: Problem, metrics: tuple[Metric, ...], left: Sequence[str]) -> FoldBase:
    """The user's own model, not a shortcut, gives the final scores."""
    final = replace(plan, request=replace(plan.request, engine="refit"), problem=problem, metrics=metrics)
    with Walk(final, plan.problem.X) as walk:
        walk.go_to(left)
        return walk.bases[0]


def score_held_out(
    plan: Plan,
    manifest: Manifest,
    base: BaseRecord,
    rounds: list[RoundRecord],
    final: HeldOut | None,
) -> ClosingRecord:
    """Score the selected model on the test rows, paired with the full one."""
    if final is None:
        return ClosingRecord(base.metrics, {}, {}, (), None, base.baseline)
    left, full = elimination.selection(manifest, base.metrics, rounds), final.full.measures
    scored = _score_once(plan, final.problem, final.metrics, left)
    selected = {
        name: FoldScores((own.score,), (float(variance(own.influence - full[name].influence)),))
        for name, own in scored.measures.items()
    }
    intervals = {metric.name: metric.interval for metric in final.metrics}
    infos = tuple(
        replace(info, interval=intervals[info.name]) for info in manifest.metrics if info.name in intervals
    )
    baseline = fold_scores([paired_baseline(final.problem, final.metrics, 0, scored)])
    return ClosingRecord(
        base.metrics, own_scores([final.full]), selected, infos, final.sampling, base.baseline, baseline
    )
