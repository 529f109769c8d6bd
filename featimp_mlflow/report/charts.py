"""A result as a matplotlib figure. Nothing here touches pyplot or the global settings."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from featimp_mlflow.core.results import ComparisonResult, EliminationResult, StudyResult
from featimp_mlflow.errors import InputError
from featimp_mlflow.report import comparison, elimination, odds, study
from featimp_mlflow.report.drawing import draw_heat_map, draw_table, heat_map_width, table_width
from featimp_mlflow.report.findings import headline, heavy_rows, leads, rows_for, score_sentence, subject
from featimp_mlflow.report.raster import png as png
from featimp_mlflow.report.sheet import INK, MARGIN, MUTED, RULE, Sheet, font
from featimp_mlflow.report.views import Result, linear_scale
from featimp_mlflow.report.wording import STYLES, Metric, counted

_WIDTH = 600.0
# Up to this many features are all drawn. Of more, only the top is: the tail of a long ranking is flat.
_ALL_ROWS, _TOP_ROWS = 64, 30


def main_figure(result: Result, metric: str | None = None) -> Figure:
    """Return a study's ranking, an elimination's path, or a comparison's scores and heat map.

    `metric` picks one of a study's metrics; the default is the first.
    """
    if isinstance(result, StudyResult):
        return _ranking(result, metric)
    drawn = result.metric if isinstance(result, ComparisonResult) else result.manifest.metrics[0].name
    if metric not in (None, drawn):
        raise InputError(f"metric is {metric!r}, but only a study's chart offers a choice. Leave it out.")
    return _path(result) if isinstance(result, EliminationResult) else _comparison(result)


def odds_figure(result: StudyResult) -> Figure:
    """Return the forest plot of a study's odds ratios."""
    if result.odds is None or result.odds_ratios is None:
        raise InputError(f"this study has no odds ratios to draw. {odds.reading(result)}")
    table = odds.forest(result).cut(28)
    sheet = _headed(table_width(table), leads(result), table.title, odds.reading(result))
    draw_table(sheet, table)
    for note in result.odds.notes:
        sheet.paragraph(note, size=8.5)
    return sheet.finish()


def _headed(width: float, warnings: Sequence[str], title: str, subtitle: str) -> Sheet:
    sheet = Sheet(max(width, _WIDTH))
    if warnings:
        for warning in warnings:
            sheet.paragraph(warning, "#6b3a00", 10, bold=True)
        sheet.box(0, 0, sheet.width, sheet.y + 8, "#fdf0d5")
        sheet.y += 18
    sheet.paragraph(title, INK, 14, bold=True)
    sheet.y += 2
    sheet.paragraph(subtitle)
    sheet.y += 8
    return sheet


def _ranking(result: StudyResult, metric: str | None) -> Figure:
    whole = study.rankings(result) if metric is None else [study.ranking(result, metric)]
    rows = _ALL_ROWS if len(result.manifest.features) <= _ALL_ROWS else _TOP_ROWS
    tables = [table.cut(10 if position else rows) for position, table in enumerate(whole)]
    subtitle = subject(result.manifest)
    for base in rows_for(result.scores, metric or result.manifest.metrics[0].name):
        verdict = headline(result, rows_for(result.importance, base.metric))
        subtitle = " ".join([subtitle, score_sentence(base), *verdict])
    sheet = _headed(max(map(table_width, tables), default=0), leads(result), study.title(result), subtitle)
    for position, table in enumerate(tables):
        if position:
            sheet.y += 14
            sheet.paragraph(table.title, INK, 11, bold=True)
            sheet.paragraph(" ".join(heavy_rows(result)))
        draw_table(sheet, table)
    return sheet.finish()


def _comparison(result: ComparisonResult) -> Figure:
    summary = comparison.outline(result)
    scores, heat = comparison.scores(result).cut(20), comparison.heat_map(result).cut(20)
    width = max(table_width(scores), heat_map_width(heat))
    sheet = _headed(width, summary.leads, summary.title, " ".join([summary.subtitle, *summary.notes]))
    for table, draw in ((scores, draw_table), (heat, draw_heat_map)):
        if table.rows:
            sheet.paragraph(table.title, INK, 11, bold=True)
            sheet.y += 3
            draw(sheet, table)
            sheet.y += 12
    return sheet.finish()


def _path(result: EliminationResult) -> Figure:
    summary = elimination.outline(result)
    sheet = _headed(_WIDTH, summary.leads, summary.title, summary.subtitle)
    path = result.path[np.isfinite(result.path["score"].to_numpy(float))] if len(result.path) else result.path
    if path.empty:
        return sheet.finish()
    metric, colour = Metric(result.manifest.metrics[0].name), STYLES["best"].colour
    left = path["n_features"].to_numpy(float)
    score, se = metric.sign * path["score"].to_numpy(float), np.nan_to_num(path["se"].to_numpy(float))
    axes = sheet.axes(MARGIN + 58, sheet.y + 4, sheet.width - 2 * MARGIN - 62, 230)
    scale = linear_scale((score - se).min(), (score + se).max())
    pad = max(0.5, 0.02 * np.ptp(left))
    axes.set(xlim=(left.max() + pad, left.min() - pad), ylim=(scale.low, scale.high))
    counts = MaxNLocator(10, integer=True, steps=[1, 2, 5, 10]).tick_values(left.min(), left.max() + 1)
    ticks = {count: f"{count:,.0f}" for count in counts if left.min() <= count <= left.max()}
    sheet.label(axes.xaxis, ticks, "Features left")
    sheet.label(axes.yaxis, scale.ticks, f"{metric.title} ({metric.better})")
    axes.grid(axis="y", color=RULE, linewidth=0.6)
    axes.set_axisbelow(True)
    axes.fill_between(left, score - se, score + se, color=colour, alpha=0.15, linewidth=0)
    axes.plot(left, score, color=colour, linewidth=1.6, marker="o" if len(left) <= 40 else "", markersize=3.5)
    for at in np.flatnonzero(path["chosen"].to_numpy(bool)):
        axes.axvline(left[at], color=MUTED, linewidth=0.8, linestyle=(0, (3, 3)))
        axes.plot(left[at], score[at], "o", markersize=10, mfc="none", mec=INK, mew=1.6)
        side = -1 if left[at] < (left.min() + left.max()) / 2 else 1
        axes.annotate(
            f"Chosen: {counted(int(left[at]), 'feature')}",
            (left[at], 0.94 if metric.sign < 0 else 0.04),
            (6 * side, 0),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            color=INK,
            **font("", 10, bold=True),
        )
    sheet.y += 278
    caption = "The line is the score in cross-validation; the band is one standard error on each side."
    sheet.paragraph(" ".join([caption, *elimination.verdict_on_test(result)]), size=8.5)
    return sheet.finish()
