"""A study and an elimination that write as they go, and skip what the store already holds."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from featimp_mlflow.api import summarizer
from featimp_mlflow.api.ledger import Ledger
from featimp_mlflow.api.models import fit_on, why_no_model
from featimp_mlflow.api.odds_step import odds_record
from featimp_mlflow.api.results import Elimination, Study
from featimp_mlflow.api.walk import HeldOut, Walk, score_held_out
from featimp_mlflow.api.work import Work
from featimp_mlflow.core import elimination
from featimp_mlflow.core.ranking import importance_table
from featimp_mlflow.core.records import AblationRecord, BaseRecord, Manifest, RoundRecord
from featimp_mlflow.core.subsets import columns_of
from featimp_mlflow.execution.progress import Progress
from featimp_mlflow.execution.runner import Chore
from featimp_mlflow.report.files import csv_bytes
from featimp_mlflow.tracking import children
from featimp_mlflow.tracking.models import LoggedModel, link_model


def _model_chores(ledger: Ledger, key: Any, keep: Sequence[int]) -> Iterator[Chore]:
    """The fit, if any, of the model on these columns for the run of this key."""
    if reason := why_no_model(ledger.plan):
        ledger.keep_model(key, keep, reason)
    elif ledger.tracking.models != "none" and keep:
        yield partial(fit_on, ledger.plan.model, keep), partial(ledger.keep_model, key, keep)


def track_study(ledger: Ledger, work: Work, manifest: Manifest, logged: LoggedModel | None) -> Study:
    """Write the children that the study lacks, and summarize it."""
    known = ledger.stored.base if ledger.stored else None
    ledger.check_same(manifest, known.metrics if known else {}, work.base.metrics)
    with ledger.opened(manifest) as (manifest, stored):
        journal, records = ledger.journal, stored.records()
        if logged:
            link_model(ledger.store.client, journal.run_id, logged)
        # A failure may have been the machine's, so a resumed study tries again.
        kept = {key: record.run_id for key, record in records.items() if not getattr(record, "error", None)}
        journal.discard([record.run_id for key, record in records.items() if key not in kept])
        journal.child_ids.update(kept)
        skipped = {key for key, run_id in kept.items() if run_id in stored.with_model}

        def write(record: AblationRecord) -> None:
            journal.child(record.position, children.ablation_child(manifest, work.base, record))
            if record.error:
                skipped.add(record.position)

        if "base" not in kept:
            journal.child("base", children.base_child(manifest, work.base))
        everything = range(len(manifest.features))
        chores = [] if "base" in skipped else [*_model_chores(ledger, "base", everything)]
        if work.fit_odds and "odds" not in kept:
            chores.append(
                (work.fit_odds, lambda fit: journal.child("odds", children.odds_child(odds_record(fit))))
            )
        work.ablate(manifest, set(range(len(manifest.subsets))).difference(kept), write, chores)
        if ledger.tracking.models == "all":
            work.progress.stage("Fitting the models to log")
            work.runner.do(
                chore
                for position, columns in enumerate(columns_of(manifest.subsets, manifest.features))
                if position not in skipped
                for chore in _model_chores(ledger, position, sorted({*everything} - {*columns}))
            )
        study = summarizer.publish_study(ledger.store, ledger.read_back(work.progress))
        scores = children.scores(manifest, work.base.metrics) | {"baseline": study.scores["baseline"].iloc[0]}
        journal.end("FINISHED" if study.complete else "FAILED", scores)
        return study


def track_elimination(
    ledger: Ledger,
    walk: Walk,
    manifest: Manifest,
    base: BaseRecord,
    final: HeldOut | None,
    progress: Progress,
) -> Elimination:
    """Write the rounds that the elimination lacks, and summarize it."""
    first = ledger.stored.rounds.get(1) if ledger.stored else None
    ledger.check_same(manifest, first.before if first else {}, base.metrics)
    with ledger.opened(manifest) as (manifest, stored):
        journal = ledger.journal
        rounds = walk.retrace(
            manifest, [each for each in elimination.unbroken(stored.rounds) if each.removed]
        )
        journal.discard([str(each.run_id) for each in stored.rounds.values() if each.number > len(rounds)])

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
        closing = score_held_out(ledger.plan, manifest, base, rounds, final)
        selected = set(elimination.selection(manifest, base.metrics, rounds))
        if journal.run_id not in stored.with_model or closing != stored.closing:
            journal.child_ids["selected"] = journal.run_id
            keep = [column for column, name in enumerate(manifest.features) if name in selected]
            for fit, done in _model_chores(ledger, "selected", keep):
                try:
                    outcome = fit(ledger.plan.problem)
                except Exception as error:
                    outcome = error
                done(outcome)
        journal.later(lambda: journal.record(closing))
        found = summarizer.publish_elimination(ledger.store, ledger.read_back(progress))
        scores = {"n_features": len(selected), "score": found.path.loc[found.path["chosen"], "score"].sum()}
        if closing.selected:
            scores["test_score"] = closing.selected[closing.metrics[0].name].scores[0]
        journal.end("FINISHED" if found.complete else "FAILED", scores)
        return found
