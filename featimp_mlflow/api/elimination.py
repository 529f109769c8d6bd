"""Backward elimination: ablate, remove the weakest, repeat; then score once on the held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from featimp_mlflow.api.conditions import running
from featimp_mlflow.api.models import model_chores, why_no_model
from featimp_mlflow.api.request import Plan, Request, make_plan
from featimp_mlflow.api.results import Elimination
from featimp_mlflow.core import elimination
from featimp_mlflow.core.base import FoldBase, base_record, check_tolerance, describe_metrics, own_scores
from featimp_mlflow.core.folds import Split
from featimp_mlflow.core.inputs import Labelled, make_problem, narrowed
from featimp_mlflow.core.metrics import Metric, on_other_folds
from featimp_mlflow.core.problem import Columns, Problem
from featimp_mlflow.core.ranking import importance_table
from featimp_mlflow.core.records import (
    AblationRecord,
    ClosingRecord,
    EliminationRule,
    FoldScores,
    Manifest,
    RoundRecord,
    Subset,
)
from featimp_mlflow.core.scoring import variance
from featimp_mlflow.core.subsets import columns_of, named_features
from featimp_mlflow.engines.restrict import restrict
from featimp_mlflow.execution.job import Reference
from featimp_mlflow.execution.progress import Progress
from featimp_mlflow.execution.quiet import warning_notes
from featimp_mlflow.execution.runner import Runner

if TYPE_CHECKING:
    from featimp_mlflow.api.ledger import Ledger


@dataclass(frozen=True)
class EliminationOptions:
    """What only an elimination has. The request holds the training rows alone."""

    n_features: int | None = None
    tolerance: float | None = None
    keep: Any = None
    held_out: tuple[Labelled, Split] | None = None
    """All rows, and their one split into training and test."""


def _runner(
    plan: Plan, problem: Problem, metrics: Sequence[Metric], left: Sequence[str], engine: str
) -> Runner:
    """A runner of the model that has only these features."""
    model = plan.model
    if len(left) < len(problem.features):
        [keep] = columns_of([Subset("", "group", tuple(left))], problem.features)
        model, problem = restrict(model, plan.problem.X, keep), narrowed(problem, list(keep))
    return Runner(model, problem, metrics, engine, plan.request.compute)


class _Walk:
    """The model on the features that are left, and its base."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._features = plan, plan.problem.features
        self._gone: Columns = ()
        self.runner = _runner(plan, plan.problem, plan.metrics, self._features, plan.request.engine)
        self.bases: list[FoldBase] = []

    def __enter__(self) -> "_Walk":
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


def run_elimination(request: Request, options: EliminationOptions) -> Elimination:
    """Run an elimination, or the rounds that a stored one lacks."""
    with running(request) as (progress, caught):
        plan = make_plan(request)
        problem, final = plan.problem, None
        if options.held_out:
            final = make_problem(*options.held_out, request.seed, request.positive_class), options.held_out[1]
        rule = EliminationRule(
            options.n_features,
            check_tolerance(options.tolerance, plan.metrics).get(plan.metrics[0].name),
            ()
            if options.keep is None
            else named_features(options.keep, problem.features, "elimination.keep"),
            final[1].sampling.test_rows if final else 0,
        )
        subsets = elimination.removable(problem.features, plan.groups, rule)
        rule = replace(rule, n_features=rule.n_features and int(rule.n_features))
        ledger = None
        if request.tracking:
            from featimp_mlflow.api.ledger import Ledger
            from featimp_mlflow.api.stored import finished

            ledger = Ledger(plan, request.tracking, "elimination", final and final[0])
            if ledger.stored and (whole := finished(ledger.store, ledger.stored)):
                assert isinstance(whole, Elimination)
                return whole
        with _Walk(plan) as walk:
            progress.stage("Fitting the base")
            start = walk.go_to(problem.features)
            metrics = describe_metrics(plan.metrics, base_record(problem, plan.metrics, walk.bases), {})
            notes = [*warning_notes(caught), *filter(None, [why_no_model(plan)])]
            manifest = plan.manifest(walk.runner.engine, metrics, subsets, notes)
            manifest = replace(manifest, elimination=rule, name=f"elimination, {manifest.name}")
            if ledger:
                return _tracked(plan, walk, manifest, start, final, ledger, progress)
            rounds: list[RoundRecord] = []
            walk.finish(manifest, rounds, lambda record: None, progress)
            closing = _close(plan, manifest, start, rounds, final)
            return Elimination(elimination.elimination_result(manifest, rounds, closing))


def _close(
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


def _tracked(
    plan: Plan,
    walk: _Walk,
    manifest: Manifest,
    start: dict[str, FoldScores],
    final: tuple[Problem, Split] | None,
    ledger: "Ledger",
    progress: Progress,
) -> Elimination:
    from featimp_mlflow.api.stored import publish
    from featimp_mlflow.report.files import csv_bytes
    from featimp_mlflow.tracking import children

    first = ledger.stored.rounds.get(1) if ledger.stored else None
    ledger.check_same(manifest, first.before if first else {}, start)
    with ledger.opened(manifest) as (manifest, stored):
        journal = ledger.journal
        rounds = [record for record in elimination.unbroken(stored.rounds) if record.removed]
        journal.discard(
            [str(record.run_id) for record in stored.rounds.values() if record.number > len(rounds)]
        )
        # An engine that carries its work must take the same steps to give the same digits.
        for count in range(1, len(rounds) + 1):
            if count == len(rounds) or (walk.runner.engine.threads and walk.runner.engine.carries):
                walk.go_to(elimination.remaining(manifest, rounds[:count]))

        def write(record: RoundRecord) -> None:
            subsets = [each.subset for each in record.ablations]
            table = importance_table(
                record.before, record.ablations, subsets, manifest.metrics, manifest.sampling
            )
            left = len(elimination.remaining(manifest, rounds))
            text = csv_bytes(table.drop(columns="run_id")).decode()
            journal.child(record.number, children.round_child(manifest, record, left, text))

        walk.finish(manifest, rounds, write, progress)
        progress.stage("Scoring the selected model")
        closing = _close(plan, manifest, start, rounds, final)
        selected = set(elimination.selection(manifest, start, rounds))
        if journal.run_id not in stored.with_model:
            journal.child_ids["selected"] = journal.run_id
            keep = [column for column, name in enumerate(manifest.features) if name in selected]
            for fit, done in model_chores(plan, ledger, "selected", keep):
                done(fit(plan.problem))
        journal.later(lambda: journal.record(closing))
        found = publish(ledger.store, ledger.read_back(progress))
        assert isinstance(found, Elimination)
        scores = {"n_features": len(selected), "score": found.path.loc[found.path["chosen"], "score"].sum()}
        if closing.selected:
            scores["test_score"] = closing.selected[closing.metrics[0].name].scores[0]
        journal.end("FINISHED" if found.complete else "FAILED", scores)
        return found
