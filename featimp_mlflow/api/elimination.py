"""Backward elimination: ablate, remove the weakest, repeat; then score once on the held-out rows."""

from dataclasses import dataclass, replace
from typing import Any

from featimp_mlflow.api.conditions import ledger_of, running
from featimp_mlflow.api.models import why_no_model
from featimp_mlflow.api.request import Plan, Request, make_plan, related_rows
from featimp_mlflow.api.results import Elimination
from featimp_mlflow.api.walk import Walk, hold, score_held_out
from featimp_mlflow.core import elimination
from featimp_mlflow.core.base import base_record, check_tolerance, describe_metrics
from featimp_mlflow.core.folds import Split
from featimp_mlflow.core.inputs import Labelled, held_out_problem
from featimp_mlflow.core.records import EliminationRule, RoundRecord
from featimp_mlflow.core.subsets import named_features
from featimp_mlflow.errors import InputError
from featimp_mlflow.execution.quiet import warning_notes


@dataclass(frozen=True)
class EliminationOptions:
    """What only an elimination has. The request holds the training rows alone."""

    n_features: int | None = None
    tolerance: float | None = None
    keep: Any = None
    held_out: tuple[Labelled, Split] | None = None
    """All rows, and their one split into training and test."""


def _rule(plan: Plan, options: EliminationOptions) -> EliminationRule:
    features, first, count = plan.problem.features, plan.metrics[0].name, options.n_features
    keep = () if options.keep is None else named_features(options.keep, features, "elimination.keep")
    least = max(len(keep), 1)
    if count is not None and not (hasattr(count, "__index__") and least <= count <= len(features)):
        raise InputError(
            f"n_features is {count!r}, with {len(features)} feature(s) of which {len(keep)} must be kept. "
            f"Set it to a whole number from {least} to {len(features)}."
        )
    tolerances = check_tolerance(options.tolerance, plan.metrics)
    if other := next((name for name in tolerances if name != first), None):
        raise InputError(
            f"the tolerance names {other!r}, and only the first metric, {first}, decides an elimination. "
            "Put that metric first."
        )
    test_rows = options.held_out[1].sampling.test_rows if options.held_out else 0
    return EliminationRule(count and int(count), tolerances.get(first), keep, test_rows)


def run_elimination(request: Request, options: EliminationOptions) -> Elimination:
    """Run an elimination, or the rounds that a stored one lacks."""
    with running(request) as (progress, caught):
        plan = make_plan(request)
        problem, rule = plan.problem, _rule(plan, options)
        subsets = elimination.removable(problem.features, plan.groups, rule)
        held_out = options.held_out
        tested = held_out_problem(problem, *held_out) if held_out else None
        ledger = ledger_of(plan, "elimination", tested)
        if ledger and isinstance(ledger.finished, Elimination):
            return ledger.finished
        with Walk(plan) as walk:
            progress.stage("Fitting the base")
            walk.go_to(problem.features)
            base = base_record(problem, plan.metrics, walk.bases)
            final = hold(plan, tested, held_out[1].sampling) if tested and held_out else None
            metrics = describe_metrics(plan.metrics, base, {})
            notes = [*warning_notes(caught), *filter(None, [why_no_model(plan)])]
            notes += related_rows(held_out[1]) if held_out and held_out[1].straddling else []
            manifest = plan.manifest(walk.runner.engine, metrics, subsets, notes)
            manifest = replace(manifest, elimination=rule, name=f"elimination, {manifest.name}")
            if ledger:
                from featimp_mlflow.api.tracked import track_elimination

                return track_elimination(ledger, walk, manifest, base, final, progress)
            rounds: list[RoundRecord] = []
            walk.finish(manifest, rounds, lambda record: None, progress)
            closing = score_held_out(plan, manifest, base, rounds, final)
            return Elimination(elimination.elimination_result(manifest, rounds, closing))
