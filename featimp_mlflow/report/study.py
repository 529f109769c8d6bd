"""What is shown of a study."""

from collections import defaultdict
from typing import Any

import pandas as pd

from featimp_mlflow.core.records import Manifest
from featimp_mlflow.core.results import StudyResult
from featimp_mlflow.errors import InputError, did_you_mean
from featimp_mlflow.report import odds
from featimp_mlflow.report.findings import findings, leads, rows_for, subject
from featimp_mlflow.report.views import Axis, Cell, Outline, Part, Point, Row, Section, Table
from featimp_mlflow.report.wording import Metric, interval, listed, number, p_value, places_for, quoted, short

_JOINT = {
    "group": "Groups, each dropped whole",
    "cluster": "Clusters of related features, each dropped whole",
}
_INTERVALS = {
    "rows": "paired differences in each row’s loss",
    "delong": "DeLong’s paired values",
    "delta_method": "the delta method on paired rows",
    "jackknife": "a paired jackknife of the held-out predictions",
    "corrected_t": "the corrected t over folds",
}


def outline(result: StudyResult) -> Outline:
    """Return what every output says about a study."""
    return Outline(
        title(result),
        subject(result.manifest),
        leads(result),
        [*findings(result), odds.reading(result), *odds.disagreement(result)],
        rankings(result),
        [*result.manifest.notes, *(result.odds.notes if result.odds else ())],
        result.failures,
        [table.cut(6) for table in [odds.forest(result)] if table.rows],
    )


def title(result: StudyResult) -> str:
    """Return the question that the study answers."""
    return f"Which features predict {quoted(result.manifest.target)}?"


def rankings(result: StudyResult) -> list[Table]:
    """Return the first metric's ranking and, when a few rows carry the loss, the one by MAE."""
    names = [result.manifest.metrics[0].name]
    if result.mae_importance is not None:
        names += result.mae_importance["metric"].tolist()[:1]
    return [table for name in dict.fromkeys(names) if (table := ranking(result, name)).parts]


def ranking(result: StudyResult, name: str | None = None) -> Table:
    """Return one metric's deltas, intervals and verdicts, to be drawn; the first metric's by default."""
    tolerances = {info.name: info.tolerance for info in result.manifest.metrics}
    name = result.manifest.metrics[0].name if name is None else name
    if name not in tolerances:
        raise InputError(
            f"metric is {name!r}, which this study did not measure.{did_you_mean(name, tolerances)} "
            f"Set it to one of {', '.join(map(repr, tolerances))}."
        )
    found = rows_for(result.importance, name)
    if not found and result.mae_importance is not None:
        found = rows_for(result.mae_importance, name)
    metric, places = Metric(name), places_for(row.delta for row in found)
    kinds: dict[str, list[Row]] = defaultdict(list)
    for row in found:
        cells = (*_delta(row, places), Cell(row.verdict, style=row.verdict))
        point = Point(row.delta, row.ci_low, row.ci_high)
        kinds[row.kind].append(Row(row.feature, cells, row.verdict, point, _rank(row)))
    return Table(
        f"Ranking by {metric.label}",
        ("Feature", "Delta", "95% interval", "Verdict"),
        tuple(Part(_JOINT.get(kind, ""), rows, kind in _JOINT) for kind, rows in kinds.items()),
        Axis(f"{metric.worsening} without the feature (right: it helps)", band=tolerances[name]),
        f"Lines are 95% intervals. The grey band is the tolerance, ±{short(tolerances[name])}. "
        "Verdicts also allow for the number of features.",
    )


def sections(result: StudyResult, summary: Outline) -> list[Section]:
    """Return the page below its findings."""
    manifest = result.manifest
    first = Metric(manifest.metrics[0].name)
    tables = [_full_table(result, info.name) for info in manifest.metrics if not info.companion]
    page = []
    if summary.tables:
        intro = (
            "The model was retrained without each feature in turn. The delta is how much worse its "
            f"{first.label} became on held-out rows."
        )
        charts = [table.cut(10 if place else 20) for place, table in enumerate(summary.tables)]
        page.append(Section("Ranking", [intro], charts=charts))
        page.append(Section("Every feature, by each metric", tables=tables))
        page.append(_clusters(result))
    if result.odds is None or result.odds_ratios is None:
        page.append(Section("Odds ratios", [odds.reading(result)]))
    else:
        text = [odds.reading(result), *result.odds.notes]
        page.append(Section("Odds ratios", text, [odds.forest(result).cut(20)], [odds.table(result)]))
        if summary.tables and any(term.p_value is not None for term in result.odds.terms):
            page.append(_disagreements(result))
    notes = manifest.notes or ["None."]
    page.append(Section("Notes on the data and the model", bullets=notes))
    facts = method(manifest)
    if result.odds is not None and not result.odds.error:
        facts.insert(-2, ("Odds ratios", f"{result.odds.method}, on {result.odds.n_rows:,} rows"))
    scores = [_scores(result)] if len(result.scores) else []
    page.append(Section("How it was measured", charts=scores, facts=facts, command=manifest.command))
    return page


def method(manifest: Manifest) -> list[tuple[str, str]]:
    """Return how the scores were measured."""
    by_method = defaultdict(list)
    for info in manifest.metrics:
        by_method[_INTERVALS[info.interval]].append(Metric(info.name).title)
    intervals = " ".join(f"{', '.join(names)}: {how}." for how, names in by_method.items())
    sampling = manifest.sampling
    return [
        ("Folds", f"{manifest.split}; {sampling.test_rows:,} rows scored; seed {manifest.seed}"),
        ("Removal", manifest.removal),
        ("Engine", f"{manifest.engine}. {manifest.engine_reason}"),
        ("Intervals", f"95%, over {sampling.distinct_units:,} {sampling.unit}. {intervals}"),
        ("Versions", ", ".join(f"{name} {version}" for name, version in sorted(manifest.versions.items()))),
        ("Run", manifest.run_id or "not tracked"),
    ]


def _rank(row: Any) -> int | None:
    return None if pd.isna(row.rank) else int(row.rank)


def _delta(row: Any, places: int) -> tuple[Cell, Cell]:
    return (
        Cell(number(row.delta, places, "+"), row.delta),
        Cell(interval(row.ci_low, row.ci_high, places), row.ci_low),
    )


def _full_table(result: StudyResult, name: str) -> Table:
    metric, found = Metric(name), rows_for(result.importance, name)
    places = places_for(row.delta for row in found)
    rows = [
        Row(
            row.feature if row.kind == "feature" else f"{row.feature} ({row.kind})",
            (
                Cell(metric.score(row.score, places), metric.sign * row.score),
                *_delta(row, places),
                Cell(p_value(row.p_value), row.p_value),
                Cell(row.verdict, style=row.verdict),
            ),
            rank=_rank(row) if row.kind == "feature" else None,
        )
        for row in found
    ]
    base = f"{metric.score(found[0].base_score, places)} with every feature; " if found else ""
    heads = ("Feature", "Without it", "Delta", "95% interval", "p", "Verdict")
    return Table(f"{metric.title} ({base}{metric.better})", heads, (Part("", rows),))


def _clusters(result: StudyResult) -> Section:
    members = {(subset.kind, subset.name): subset.members for subset in result.manifest.subsets}
    found = [
        row for row in rows_for(result.importance, result.manifest.metrics[0].name) if row.kind in _JOINT
    ]
    if not found:
        return Section("Clusters", ["No cluster or group of features was dropped together in this study."])
    places = places_for(row.delta for row in found)
    rows = []
    for row in found:
        names = members[row.kind, row.feature]
        label = listed(names, 40) if row.kind == "cluster" else f"{row.feature} (group): {listed(names, 40)}"
        rows.append(Row(label, (*_delta(row, places), Cell(row.verdict, style=row.verdict))))
    text = (
        "Related features hide each other: drop one and the others stand in. So each cluster, found without "
        "looking at the target, was also dropped whole, as was each group that you named."
    )
    table = Table("", ("Members", "Delta", "95% interval", "Verdict"), (Part("", rows),))
    return Section("Clusters", [text], tables=[table])


def _disagreements(result: StudyResult) -> Section:
    heading, rows = "Where ablation and odds ratios disagree", odds.disagreements(result)
    if not rows:
        return Section(heading, ["They do not clearly disagree on any feature."])
    text = (
        "Ablation asks whether this model needs a feature. An odds ratio asks how the outcome moves with it, "
        "in a logistic fit."
    )
    table = Table("", ("Feature", "Ablation", "Odds ratio", "Likely reason"), (Part("", rows),))
    return Section(heading, [text], tables=[table])


def _scores(result: StudyResult) -> Table:
    logged = bool(result.scores["logged_score"].notna().any())
    rows = []
    for row in result.scores.itertuples():
        metric = Metric(row.metric)
        scores = [row.base_score, row.baseline, *[row.logged_score] * logged]
        cells = (
            *(Cell(metric.score(score), score) for score in scores),
            Cell(number(row.gain, places_for([row.gain]), "+"), row.gain),
            Cell(interval(row.ci_low, row.ci_high), row.ci_low),
        )
        rows.append(Row(f"{metric.title} ({metric.better})", cells))
    heads = ("Metric", "Base", "No-skill", *["Logged"] * logged, "Gain", "95% interval")
    return Table("", heads, (Part("", rows),))
