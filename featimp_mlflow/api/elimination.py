"""Backward elimination: ablate, remove the weakest, repeat; then score once on the held-out rows."""

from dataclasses import dataclass, replace
from typing import Any

from featimp_mlflow.api.conditions import running
from featimp_mlflow.api.models import why_no_model
from featimp_mlflow.api.request import Request, make_plan
from featimp_mlflow.api.results import Elimination
from featimp_mlflow.api.walk import Walk, score_held_out
from featimp_mlflow.core import elimination
from featimp_mlflow.core.base import base_record, check_tolerance, describe_metrics
from featimp_mlflow.core.folds import Split
from featimp_mlflow.core.inputs import Labelled, make_problem
from featimp_mlflow.core.records import (
    EliminationRule,
    RoundRecord,
)
from featimp_mlflow.core.subsets import named_features
from featimp_mlflow.execution.quiet import warning_notes


@dataclass(frozen=True)
class EliminationOptions:
    """What only an elimination has. The request holds the training rows alone."""

    n_features: int | None = None
    tolerance: float | None = None
    keep: Any = None
    held_out: tuple[Labelled, Split] | None = None
    """All rows, and their one split into training and test."""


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

            ledger = Ledger(plan, request.tracking, "elimination", final and final[0])
            if isinstance(ledger.finished, Elimination):
                return ledger.finished
        with Walk(plan) as walk:
            progress.stage("Fitting the base")
            start = walk.go_to(problem.features)
            metrics = describe_metrics(plan.metrics, base_record(problem, plan.metrics, walk.bases), {})
            notes = [*warning_notes(caught), *filter(None, [why_no_model(plan)])]
            manifest = plan.manifest(walk.runner.engine, metrics, subsets, notes)
            manifest = replace(manifest, elimination=rule, name=f"elimination, {manifest.name}")
            if ledger:
                from featimp_mlflow.api.tracked import track_elimination

                return track_elimination(ledger, walk, manifest, start, final, progress)
            rounds: list[RoundRecord] = []
            walk.finish(manifest, rounds, lambda record: None, progress)
            closing = score_held_out(plan, manifest, start, rounds, final)
            return Elimination(elimination.elimination_result(manifest, rounds, closing))
