"""One study: the base, each ablation and the odds fit, tracked or not."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from featimp_mlflow.api.conditions import running
from featimp_mlflow.api.models import model_chores, why_no_model
from featimp_mlflow.api.odds_step import OddsOptions, odds_record, plan_odds
from featimp_mlflow.api.request import Plan, Request, make_plan
from featimp_mlflow.api.results import Study, tables
from featimp_mlflow.core.base import FoldBase, base_record, check_tolerance, describe_metrics, heavy_rows
from featimp_mlflow.core.clusters import find_clusters
from featimp_mlflow.core.metrics import MAE, mae_companion
from featimp_mlflow.core.problem import Problem, Table, take_rows
from featimp_mlflow.core.records import AblationRecord, BaseRecord, Manifest, OddsRecord
from featimp_mlflow.core.scoring import FoldScorer
from featimp_mlflow.core.subsets import columns_of, study_subsets
from featimp_mlflow.engines.estimators import respond
from featimp_mlflow.errors import InputError, one_line
from featimp_mlflow.execution.job import Reference, needs_of
from featimp_mlflow.execution.progress import Progress
from featimp_mlflow.execution.quiet import warning_notes
from featimp_mlflow.execution.runner import Chore, Runner

if TYPE_CHECKING:
    from featimp_mlflow.api.ledger import Ledger
    from featimp_mlflow.tracking.models import LoggedModel


@dataclass(frozen=True)
class StudyOptions:
    """What only a study has."""

    clusters: bool = True
    tolerance: Any = None
    odds: OddsOptions = field(default_factory=OddsOptions)
    logged: "tuple[LoggedModel, Table] | None" = None
    """A model from the store, with the table that it takes."""


@dataclass(frozen=True)
class _Work:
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


def run_study(request: Request, options: StudyOptions) -> Study:
    """Run a study, or what a stored one lacks."""
    with running(request) as (progress, caught):
        plan = make_plan(request)
        problem, logged = plan.problem, options.logged and (options.logged[0].model, options.logged[1])
        tolerances = check_tolerance(options.tolerance, plan.metrics)
        odds = plan_odds(plan, options.odds, logged)
        ledger = None
        if request.tracking:
            from featimp_mlflow.api.ledger import Ledger
            from featimp_mlflow.api.stored import finished

            ledger = Ledger(plan, request.tracking, "study")
            if ledger.stored and (whole := finished(ledger.store, ledger.stored)):
                assert isinstance(whole, Study)
                return whole
        clusters = find_clusters(problem.X, problem.seed) if options.clusters else []
        with Runner(plan.model, problem, plan.metrics, request.engine, request.compute) as runner:
            progress.stage("Fitting the base", len(problem.folds))
            reference, base = _reduce(plan, runner.base(advance=progress.advance), logged)
            manifest = plan.manifest(
                runner.engine,
                describe_metrics(reference.metrics, base, tolerances),
                study_subsets(problem.features, plan.groups, clusters),
                [*warning_notes(caught), *filter(None, [why_no_model(plan)])],
            )
            manifest = replace(manifest, odds_skipped=odds if isinstance(odds, str) else None)
            work = _Work(plan, runner, reference, base, None if isinstance(odds, str) else odds, progress)
            return _tracked(work, manifest, ledger, options) if ledger else _untracked(work, manifest)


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


def _untracked(work: _Work, manifest: Manifest) -> Study:
    ablations: list[AblationRecord] = []
    odds: list[OddsRecord] = []
    chores: list[Chore] = (
        [(work.fit_odds, lambda outcome: odds.append(odds_record(outcome)))] if work.fit_odds else []
    )
    work.ablate(manifest, range(len(manifest.subsets)), ablations.append, chores)
    return Study(tables(manifest, work.base, ablations, odds[0] if odds else None))


def _tracked(work: _Work, manifest: Manifest, ledger: "Ledger", options: StudyOptions) -> Study:
    from featimp_mlflow.api.stored import publish
    from featimp_mlflow.tracking import children
    from featimp_mlflow.tracking.models import link_model

    plan, everything = work.plan, range(len(manifest.features))
    known = ledger.stored.base if ledger.stored else None
    ledger.check_same(manifest, known.metrics if known else {}, work.base.metrics)
    with ledger.opened(manifest) as (manifest, stored):
        journal = ledger.journal
        if options.logged:
            link_model(ledger.store.client, journal.run_id, options.logged[0])
        # A failure may have been the machine's, so a resumed study tries again.
        kept = {key: record for key, record in stored.records().items() if not getattr(record, "error", None)}
        journal.discard([record.run_id for key, record in stored.records().items() if key not in kept])
        journal.child_ids.update({key: record.run_id for key, record in kept.items()})
        with_model = {key for key, record in kept.items() if record.run_id in stored.with_model}

        if "base" not in kept:
            journal.child("base", children.base_child(manifest, work.base))
        chores = [] if "base" in with_model else model_chores(plan, ledger, "base", everything)
        if work.fit_odds and not manifest.odds_skipped and "odds" not in kept:
            chores.append(
                (work.fit_odds, lambda fit: journal.child("odds", children.odds_child(odds_record(fit))))
            )
        work.ablate(
            manifest,
            {position for position in range(len(manifest.subsets)) if position not in kept},
            lambda record: journal.child(
                record.position, children.ablation_child(manifest, work.base, record)
            ),
            chores,
        )
        if plan.request.tracking and plan.request.tracking.models == "all":
            work.progress.stage("Fitting the models to log")
            work.runner.do(
                chore
                for position, columns in enumerate(columns_of(manifest.subsets, manifest.features))
                if position not in with_model
                for chore in model_chores(plan, ledger, position, sorted({*everything} - {*columns}))
            )
        study = publish(ledger.store, ledger.read_back(work.progress))
        assert isinstance(study, Study)
        scores = children.scores(manifest, work.base.metrics) | {"baseline": study.scores["baseline"].iloc[0]}
        journal.end("FINISHED" if study.complete else "FAILED", scores)
        return study
