"""What is shown of several studies side by side."""

import math
from collections import Counter
from typing import Any

from featimp_mlflow.core.comparison import NOT_RUN
from featimp_mlflow.core.results import ComparisonResult
from featimp_mlflow.report.findings import failed, no_skill, rows_for, score_sentence, subject, unfinished
from featimp_mlflow.report.views import Axis, Cell, Outline, Part, Point, Row, Section, Table
from featimp_mlflow.report.wording import Metric, agree, interval, listed, number, places_for, quoted

_HEAT_COLUMNS, _LONGEST_HEAD = 10, 20


def outline(result: ComparisonResult) -> Outline:
    """Return what every output says about a comparison."""
    count = len(result.studies)
    subjects = {subject(study.manifest).partition(" predicting ")[2] for study in result.studies.values()}
    return Outline(
        f"{count:,} {'study' if count == 1 else 'studies'} compared",
        f"Predicting {subjects.pop()}" if len(subjects) == 1 else "",
        _leads(result),
        [*_best(result), *_shared_features(result), *_unshared_features(result)],
        [table for table in [scores(result)] if table.rows],
        [*result.notes, *_shared_notes(result)],
        _failures(result),
    )


def sections(result: ComparisonResult, summary: Outline) -> list[Section]:
    """Return the page below its findings."""
    page = [Section("Base scores", charts=summary.tables)] if summary.tables else []
    if (heat := heat_map(result)).rows:
        page.append(Section("Which features matter where", tables=[heat]))
    if result.notes:
        page.append(Section("What differs", bullets=result.notes))
    if notes := _shared_notes(result):
        page.append(Section("Notes on the data and the model", bullets=notes))
    facts = [
        (label, f"{subject(m)} {m.split}. Run: {m.run_id or 'not tracked'}.")
        for label, m in ((label, study.manifest) for label, study in result.studies.items())
    ]
    if result.run_id:
        facts.append(("This comparison", f"{result.name or 'Run'}: {result.run_id}"))
    return [*page, Section("The studies", facts=facts, command=result.command)]


def scores(result: ComparisonResult) -> Table:
    """Return the base scores: drawn behind the best on a shared metric, else only listed."""
    found = list(result.scores.itertuples())
    if result.metric is None:
        rows = [
            Row(
                row.study,
                (
                    Cell(Metric(row.metric).score(row.base_score), row.base_score),
                    Cell(Metric(row.metric).score(row.baseline), row.baseline),
                    Cell(f"{Metric(row.metric).title} ({Metric(row.metric).better})"),
                ),
                rank=place,
            )
            for place, row in enumerate(found, 1)
        ]
        title = "Base scores, on unlike scales and in no order of merit"
        return Table(title, ("Study", "Score", "No-skill", "Metric"), (Part("", rows),))
    metric, places = Metric(result.metric), places_for(row.behind_best for row in found)
    rows = []
    for place, row in enumerate(found, 1):
        standing, style = _standing(row) if place > 1 else ("best", "best")
        point = Point(row.behind_best if place > 1 else 0.0, row.ci_low, row.ci_high)
        cells = (
            Cell(metric.score(row.base_score), row.base_score),
            Cell(number(point.value, places, "+") if place > 1 else "–", point.value),
            Cell(interval(row.ci_low, row.ci_high, places), row.ci_low),
            Cell(standing, style=style),
        )
        rows.append(Row(row.study, cells, style, point, place))
    return Table(
        f"Base {metric.label} ({metric.better})",
        ("Study", "Score", "Behind", "95% interval", "Standing"),
        (Part("", rows),),
        Axis(f"{metric.worsening} against the best study (right: worse)"),
        "Lines are paired 95% intervals, given where a study has the same folds as the best.",
    )


def heat_map(result: ComparisonResult) -> Table:
    """Return each feature's delta and verdict in each study. Unlike metrics get a scale each."""
    shown = list(result.scores.itertuples())[:_HEAT_COLUMNS]
    columns = []
    for row in shown:
        found = rows_for(result.studies[row.study].importance, row.metric)
        columns.append({r.feature: r for r in found if r.kind == "feature"})
    tops = [max((abs(r.delta) for r in c.values() if math.isfinite(r.delta)), default=0.0) for c in columns]
    if result.metric is not None:
        tops = [max(tops, default=0.0)] * len(tops)
    rows = [
        Row(
            row.feature,
            (
                *(_heat(column.get(row.feature), top) for column, top in zip(columns, tops, strict=True)),
                Cell(f"{row.matters_in} of {row.n_studies}", row.matters_in),
            ),
        )
        for row in result.features.itertuples()
    ]
    if result.metric is None:
        title = "Deltas, each study on its own metric and its own shading"
    else:
        title = f"{Metric(result.metric).worsening} without the feature"
    caption = "Darker is larger: blue where the feature helps, orange where it harms. A dash is not measured."
    if len(result.scores) > len(shown):
        caption += f" The first {len(shown)} of {len(result.scores):,} studies; comparison.csv has all."
    labels = [row.study for row in shown]
    keys = {label.partition("=")[0] for label in labels}
    # Columns are narrow: "model=svm" is "svm" when every label is a value of that one setting.
    if len(keys) == 1 and all(label.count("=") == 1 for label in labels):
        labels = [label.partition("=")[2] for label in labels]
    if max(map(len, labels), default=0) > _LONGEST_HEAD:
        labels = [""] * len(labels)
        caption += " Studies are numbered as above."
    heads = [f"#{place} {label}".strip() for place, label in enumerate(labels, 1)]
    return Table(title, ("Feature", *heads, "Important in"), (Part("", rows),), caption=caption)


def _heat(row: Any, top: float) -> Cell:
    if row is None or math.isnan(row.delta):
        return Cell("–", math.nan, row.verdict if row else "", 0.0)
    # The square root keeps small deltas visible beside a dominant one.
    shade = math.copysign(math.sqrt(abs(row.delta) / top), row.delta) if top else 0.0
    return Cell(number(row.delta, places_for([top]), "+"), row.delta, row.verdict, shade)


def _standing(row: Any) -> tuple[str, str]:
    if math.isnan(row.ci_low):
        return "not paired", "unclear"
    return ("clearly behind", "behind") if row.ci_low > 0 else ("within noise", "unclear")


def _leads(result: ComparisonResult) -> list[str]:
    leads = unfinished([label for label, error in result.failures if error == NOT_RUN], "sweep")
    if partial := [label for label, study in result.studies.items() if study.missing]:
        missing = [name for label in partial for name in result.studies[label].missing]
        leads.append(
            f"{listed(partial, 3)} {agree(partial, 'is', 'are')} unfinished; missing: {listed(missing, 3)}."
        )
    if weak := [label for label, study in result.studies.items() if no_skill(study)]:
        leads.append(
            f"In {listed(weak, 3)}, the base model does not beat the no-skill baseline by more than noise."
        )
    if faulty := [label for label, study in result.studies.items() if study.failures]:
        leads.append(f"Some runs failed in {listed(faulty, 3)}.")
    return leads + failed(_failures(result), "job")


def _failures(result: ComparisonResult) -> list[tuple[str, str]]:
    return [(label, error) for label, error in result.failures if error != NOT_RUN]


def _shared_notes(result: ComparisonResult) -> list[str]:
    """What every study notes, such as a column that was set aside."""
    counts = Counter(note for each in result.studies.values() for note in dict.fromkeys(each.manifest.notes))
    return [note for note, count in counts.items() if count == len(result.studies)]


def _best(result: ComparisonResult) -> list[str]:
    if result.scores.empty:
        return []
    if result.metric is None:
        return ["These studies share no metric on one kind of target, so their scores cannot be ranked."]
    best, *others = result.scores.itertuples()
    sentences = [score_sentence(best, f"{quoted(best.study)} does best: its")]
    for standing, words in {
        "within noise": "within noise of the best",
        "clearly behind": "clearly behind",
        "not paired": "not paired with the best, so the gap may be noise",
    }.items():
        if labels := [row.study for row in others if _standing(row)[0] == standing]:
            sentences.append(f"{listed(labels, 3)} {agree(labels, 'is', 'are')} {words}.")
    return sentences


def _shared_features(result: ComparisonResult) -> list[str]:
    if result.features.empty:
        return []
    every, some = (
        result.features["feature"][result.features["matters"] == m].tolist() for m in ("all", "some")
    )
    if not every and not some:
        return ["No feature is important in any study."]
    first = (
        f"Important in every study: {listed(every, 8)}."
        if every
        else "No feature is important in every study."
    )
    return [first, *([f"Important only in some: {listed(some, 8)}."] if some else [])]


def _unshared_features(result: ComparisonResult) -> list[str]:
    """A feature that came or went may explain a gap in the scores."""
    lists = [study.manifest.features for study in result.studies.values()]
    counts = Counter(name for features in lists for name in features)
    names = [name for name, count in counts.items() if count < len(lists)]
    return [f"Not every study has {listed(names, 8)}."] if names else []
