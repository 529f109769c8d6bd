"""One study: the base, each ablation and the odds fit, tracked or not."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from featimp_mlflow.api.conditions import ledger_of, running
from featimp_mlflow.api.models import why_no_model
from featimp_mlflow.api.odds_step import OddsOptions, odds_record, plan_odds
from featimp_mlflow.api.request import Plan, Request, make_plan
from featimp_mlflow.api.results import Study, tables
from featimp_mlflow.api.work import Work
from featimp_mlflow.core.base import FoldBase, base_record, check_tolerance, describe_metrics, heavy_rows
from featimp_mlflow.core.clusters import copied_columns, find_clusters
from featimp_mlflow.core.labels import label_text
from featimp_mlflow.core.metrics import MAE, mae_companion
from featimp_mlflow.core.names import some_names
from featimp_mlflow.core.problem import Table, take_rows
from featimp_mlflow.core.records import AblationRecord, BaseRecord, Manifest, OddsRecord
from featimp_mlflow.core.scoring import FoldScorer
from featimp_mlflow.core.subsets import study_subsets
from featimp_mlflow.engines.estimators import respond
from featimp_mlflow.errors import InputError, one_line
from featimp_mlflow.execution.job import Reference, needs_of
from featimp_mlflow.execution.quiet import warning_notes
from featimp_mlflow.execution.runner import Chore, Runner

if TYPE_CHECKING:
    from featimp_mlflow.tracking.models import LoggedModel


@dataclass(frozen=True)
class StudyOptions:
    """What only a study has."""

    clusters: bool = True
    tolerance: Any = None
    odds: OddsOptions = field(default_factory=OddsOptions)
    logged: "tuple[LoggedModel, Table] | None" = None
    """A model from the store, with the table that it takes."""
    log_target: bool = False


def run_study(request: Request, options: StudyOptions) -> Study:
    """Run a study, or what a stored one lacks."""
    with running(request) as (progress, caught):
        plan = make_plan(request)
        problem, logged = plan.problem, options.logged and (options.logged[0].model, options.logged[1])
        tolerances = check_tolerance(options.tolerance, plan.metrics)
        odds = plan_odds(plan, options.odds, logged)
        ledger = ledger_of(plan, "study", odds=options.odds.changed)
        if ledger and isinstance(ledger.finished, Study):
            return ledger.finished
        clusters = find_clusters(problem.X, problem.seed) if options.clusters else []
        copied = copied_columns(problem.X, clusters, problem.seed)
        with Runner(plan.model, problem, plan.metrics, request.engine, request.compute) as runner:
            progress.stage("Fitting the base", len(problem.folds))
            unscored = _why_unscored(plan, logged[0], options.log_target) if logged else None
            reference, base = _reduce(
                plan, runner.base(advance=progress.advance), None if unscored else logged
            )
            manifest = plan.manifest(
                runner.engine,
                describe_metrics(reference.metrics, base, tolerances),
                study_subsets(problem.features, plan.groups, clusters, copied),
                [*warning_notes(caught), *filter(None, [why_no_model(plan), unscored])],
            )
            manifest = replace(manifest, odds_skipped=odds if isinstance(odds, str) else None)
            work = Work(plan, runner, reference, base, None if isinstance(odds, str) else odds, progress)
            if ledger is None:
                return _untracked(work, manifest)
            from featimp_mlflow.api.tracked import track_study

            return track_study(ledger, work, manifest, options.logged[0] if options.logged else None)


def _reduce(
    plan: Plan, bases: list[FoldBase], logged: tuple[Any, Table] | None
) -> tuple[Reference, BaseRecord]:
    problem, metrics = plan.problem, plan.metrics
    heavy = heavy_rows(problem, metrics, bases)
    if heavy and MAE not in [metric.name for metric in metrics]:
        metrics += (mae_companion(),)
        for fold, base in enumerate(bases):
            base.measures.update(FoldScorer(problem, fold).measure(metrics[-1:], base.predictions))
    record = base_record(problem, metrics, bases)
    record = replace(record, heavy_rows=heavy, logged=_logged_scores(plan, *logged) if logged else {})
    return Reference(metrics, tuple(base.measures for base in bases), ()), record


def _why_unscored(plan: Plan, model: Any, log_target: bool) -> str | None:
    """Say why the logged model's predictions cannot be set against this target."""
    learned = np.ravel(getattr(model, "classes_", ())).tolist()
    if log_target:
        why = "it may predict either the target or its logarithm"
    elif learned and not set(learned) & set(plan.problem.classes.tolist()):
        why = f"it learned the classes as {some_names([*map(label_text, learned)])}"
    else:
        return None
    return f"The logged model's own score is left out, because {why}."


def _logged_scores(plan: Plan, model: Any, X: Table) -> dict[str, float]:
    problem, folds = plan.problem, []
    for number, fold in enumerate(problem.folds):
        fitted = model, take_rows(X, fold.test)
        try:
            predictions = respond(*fitted, needs_of(plan.metrics), problem.classes)
        except Exception as error:
            raise InputError(
                f"the logged model cannot predict these rows ({one_line(error)}). "
                "Give a file with the columns and the classes that it was trained on."
            ) from error
        folds.append(FoldScorer(problem, number).measure(plan.metrics, predictions, fitted))
    return {name: float(np.mean([fold[name].score for fold in folds])) for name in folds[0]}


def _untracked(work: Work, manifest: Manifest) -> Study:
    ablations: list[AblationRecord] = []
    odds: list[OddsRecord] = []
    chores: list[Chore] = (
        [(work.fit_odds, lambda outcome: odds.append(odds_record(outcome)))] if work.fit_odds else []
    )
    work.ablate(manifest, range(len(manifest.subsets)), ablations.append, chores)
    return Study(tables(manifest, work.base, ablations, odds[0] if odds else None))
