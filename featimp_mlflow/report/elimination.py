"""What is shown of a backward elimination."""

from typing import Any

from featimp_mlflow.core.results import EliminationResult
from featimp_mlflow.report.findings import failed, lack_of_skill, subject, unfinished
from featimp_mlflow.report.study import method
from featimp_mlflow.report.views import Cell, Outline, Part, Row, Section, Table
from featimp_mlflow.report.wording import Metric, counted, interval, listed, number, places_for, quoted


def outline(result: EliminationResult) -> Outline:
    """Return what every output says about an elimination."""
    tables = [table for table in (_path(result), _test(result)) if table.rows]
    return Outline(
        f"Which features are enough to predict {quoted(result.manifest.target)}?",
        subject(result.manifest),
        unfinished(result.missing, "elimination") + _no_skill(result) + failed(result.failures),
        _findings(result),
        tables,
        result.manifest.notes,
        result.failures,
    )


def sections(result: EliminationResult, summary: Outline) -> list[Section]:
    """Return the page below its findings and chart."""
    manifest, page = result.manifest, []
    if result.selected:
        page.append(Section("Selected features", bullets=result.selected))
    if (test := _test(result)).rows:
        page.append(Section("Final scores", charts=[test]))
    if (path := _path(result)).rows:
        page.append(Section("Every round", tables=[path]))
    if manifest.notes:
        page.append(Section("Notes on the data and the model", bullets=manifest.notes))
    return [*page, Section("How it was measured", facts=method(manifest), command=manifest.command)]


def verdict_on_test(result: EliminationResult) -> list[str]:
    """Return the sentence on the held-out rows, or on their absence; none while unfinished."""
    if result.test is None or result.test.empty:
        optimistic = (
            "No rows were held out, so these scores are optimistic: the same rows chose the features."
        )
        return [optimistic] if result.selected else []
    row: Any = next(result.test.itertuples())
    metric = Metric(row.metric)
    sentence = (
        f"On {counted(result.test_rows, 'held-out row')}, which took no part in the choice, the selected "
        f"model’s {metric.label} is {metric.score(row.selected)}, against {metric.score(row.full)} with "
        f"every feature ({metric.better})."
    )
    span = f"95% interval of the cost {interval(row.ci_low, row.ci_high)}"
    if row.ci_low > 0:
        sentence += f" The selected model is clearly worse ({span})."
    elif row.ci_high < 0:
        sentence += f" The selected model is clearly better ({span})."
    elif row.ci_low < row.ci_high:
        sentence += f" The difference cannot be told from noise ({span})."
    worse = [Metric(name).label for name in result.test["metric"][result.test["ci_low"] > 0]]
    if worse and not row.ci_low > 0:
        sentence += f" But it is clearly worse by {' and '.join(worse)}."
    return [sentence]


def _no_skill(result: EliminationResult) -> list[str]:
    how, tested = lack_of_skill(result.full_skill), result.selected_skill
    # Noise can drown a model, such as neighbours, that the selection then rescues.
    if not how or (tested and tested.ci_low > 0):
        return []
    neither = ", nor does the selected one on the held-out rows" if lack_of_skill(tested) else ""
    return [
        f"The full model does not beat the no-skill baseline{how}{neither}, so the selection says little."
    ]


def _findings(result: EliminationResult) -> list[str]:
    if not result.selected:
        return ["No features have been selected yet."]
    share = f"{len(result.selected):,} of {counted(len(result.manifest.features), 'feature')}"
    return [f"Selected {share}: {listed(result.selected, 12)}.", result.rule, *verdict_on_test(result)]


def _path(result: EliminationResult) -> Table:
    metric = Metric(result.manifest.metrics[0].name)
    rounds = list(result.path.itertuples())
    places = places_for(row.se for row in rounds) if rounds else 0
    chosen = next((row.round for row in rounds if row.chosen), len(rounds) - 1)
    rows = [
        Row(
            row.removed if row.round else "(nothing)",
            (
                Cell(f"{row.n_features:,}", row.n_features),
                Cell(metric.score(row.score, places), metric.sign * row.score),
                Cell(number(row.se, places), row.se),
                Cell("chosen", style="best") if row.chosen else Cell(""),
            ),
            rank=row.round,
            pinned=-14 <= row.round - chosen <= 2,
        )
        for row in rounds
    ]
    title = f"{metric.title} in cross-validation, round by round ({metric.better})"
    return Table(title, ("Removed", "Features left", "Score", "Standard error", ""), (Part("", rows),))


def _test(result: EliminationResult) -> Table:
    rows = []
    for row in () if result.test is None else result.test.itertuples():
        metric = Metric(row.metric)
        cells = (
            Cell(metric.score(row.full), row.full),
            Cell(metric.score(row.selected), row.selected),
            Cell(number(row.delta, places_for([row.delta, row.ci_low, row.ci_high]), "+"), row.delta),
            Cell(interval(row.ci_low, row.ci_high), row.ci_low),
        )
        rows.append(Row(metric.title, cells))
    return Table(
        f"On {counted(result.test_rows, 'held-out row')} (a positive cost: the selected model is worse)",
        ("Metric", "Full", "Selected", "Cost", "95% interval"),
        (Part("", rows),),
    )
