"""Tables drawn on a sheet: rows of points with intervals, and heat maps."""

import math
from collections import defaultdict

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection

from featimp_mlflow.report.sheet import INK, MARGIN, MUTED, RULE, WASH, Sheet, fit, width_of, wrap
from featimp_mlflow.report.views import Axis, Cell, Row, Scale, Table, heat_colour
from featimp_mlflow.report.wording import STYLES

_ROW, _GAP, _PLOT, _NAME, _WORDS = 15.0, 14.0, 270.0, 250.0, 210.0
_MARKERS = {"●": "o", "○": "o", "◆": "D", "◇": "D", "▼": "v", "■": "s", "×": "x"}


def table_width(table: Table) -> float:
    """Return the width that `draw_table` needs."""
    return 2 * MARGIN + sum(_columns(table)) + 3 * _GAP + (_PLOT if table.axis else 0)


def heat_map_width(table: Table) -> float:
    """Return the width that `draw_heat_map` needs."""
    widest = max((width_of(_marked(cell), 8.5) for row in table.rows for cell in row.cells), default=0)
    return 2 * MARGIN + _name_width(table) + _GAP + (len(table.heads) - 1) * max(widest + 10, 58)


def draw_table(sheet: Sheet, table: Table) -> None:
    """Draw each row's name, point and interval, first cell and last cell."""
    if not table.rows:
        return
    name, figure, words = _columns(table)
    words_at = sheet.width - MARGIN - words
    for x, head, side in ((MARGIN, 0, "left"), (words_at - _GAP, 1, "right"), (words_at, -1, "left")):
        sheet.text(x, sheet.y + _ROW / 2, table.heads[head], MUTED, 8.5, ha=side)
    sheet.y += _ROW + 1
    top = sheet.y
    placed = _names(sheet, table, name)
    for y, row in placed:
        last = row.cells[-1]
        sheet.text(words_at - _GAP, y, row.cells[0].text, ha="right")
        sheet.text(words_at, y, fit(last.text, words), STYLES[last.style].colour if last.style else MUTED)
    stripes = [_box(MARGIN - 4, y, sheet.width - 2 * MARGIN + 8) for y, _ in placed[::2]]
    _fill(sheet, stripes, [WASH])
    if table.axis:
        left = MARGIN + name + _GAP
        _plot(sheet, table.axis, table.scale(), placed, left, words_at - 2 * _GAP - figure - left, top)
        sheet.y += 42
    _key(sheet, table)


def draw_heat_map(sheet: Sheet, table: Table) -> None:
    """Draw each row's name and its shaded cells."""
    name = _name_width(table)
    left = MARGIN + name + _GAP
    step = min(110, (sheet.width - MARGIN - left) / (len(table.heads) - 1))
    heads = [wrap(head, step - 4, 8.5) for head in table.heads[1:]]
    sheet.y += 11 * max(map(len, heads)) + 6
    for column, lines in enumerate(heads):
        for up, line in enumerate(reversed(lines)):
            sheet.text(left + (column + 0.5) * step, sheet.y - 8 - 11 * up, line, MUTED, 8.5, ha="center")
    boxes, fills = [], []
    for y, row in _names(sheet, table, name):
        for column, cell in enumerate(row.cells):
            sheet.text(left + (column + 0.5) * step, y, _marked(cell), INK, 8.5, ha="center")
            if cell.shade is not None:
                boxes.append(_box(left + column * step, y, step))
                fills.append(heat_colour(cell.shade))
    _fill(sheet, boxes, fills)
    sheet.y += 6
    _key(sheet, table)


def _name_width(table: Table) -> float:
    return min(_NAME, max(map(width_of, [table.heads[0], *map(_ranked, table.rows)])))


def _ranked(row: Row) -> str:
    return row.name if row.rank is None else f"{row.rank}. {row.name}"


def _columns(table: Table) -> tuple[float, float, float]:
    figure, words = (
        max(map(width_of, [table.heads[head], *(row.cells[cell].text for row in table.rows)]))
        for head, cell in ((1, 0), (-1, -1))
    )
    return _name_width(table), figure, min(words, _WORDS)


def _marked(cell: Cell) -> str:
    return f"{STYLES[cell.style].glyph} {cell.text}" if cell.style else cell.text


def _names(sheet: Sheet, table: Table, width: float) -> list[tuple[float, Row]]:
    """Write the headings and names down the left, and return the middle of each row."""
    placed = []
    whole = sheet.width - 2 * MARGIN
    backing = {"facecolor": "white", "linewidth": 0, "pad": 1.5}
    for part in table.parts:
        if part.title:
            sheet.text(MARGIN, sheet.y + 14, fit(part.title, whole / 1.16), bold=True, bbox=backing)
            sheet.y += _ROW + 8
        for row in part.rows:
            placed.append((sheet.y + _ROW / 2, row))
            sheet.text(MARGIN, sheet.y + _ROW / 2, fit(_ranked(row), width))
            sheet.y += _ROW
        if part.rest:
            sheet.text(MARGIN, sheet.y + _ROW / 2 + 1, part.rest, MUTED, 8.5, bbox=backing)
            sheet.y += _ROW + 2
    return placed


def _box(left: float, middle: float, width: float) -> list[tuple[float, float]]:
    top, bottom = middle - _ROW / 2, middle + _ROW / 2
    return [(left, top), (left + width, top), (left + width, bottom), (left, bottom)]


def _fill(sheet: Sheet, boxes: list[list[tuple[float, float]]], colours: list[str]) -> None:
    shapes = PolyCollection(boxes, facecolors=colours, edgecolors="white", transform=sheet.points, zorder=-1)
    sheet.figure.add_artist(shapes)


def _plot(
    sheet: Sheet,
    axis: Axis,
    scale: Scale,
    placed: list[tuple[float, Row]],
    left: float,
    width: float,
    top: float,
) -> None:
    def at(value: float) -> float:
        return math.exp(scale.clip(value)) if axis.log else scale.clip(value)

    bottom = sheet.y + 3
    axes = sheet.axes(left, top, width, bottom - top)
    if axis.log:
        axes.set_xscale("log")
    axes.set(xlim=(at(scale.low), at(scale.high)), ylim=(bottom, top))
    axes.yaxis.set_visible(False)
    sheet.label(axes.xaxis, {at(tick): text for tick, text in scale.ticks.items()}, axis.label)
    axes.xaxis.set_label_coords(0.5, -21 / (bottom - top))
    if axis.band:
        axes.axvspan(at(-axis.band), at(axis.band), color="#66707a", alpha=0.16, linewidth=0)
    lines = [[(at(tick), top), (at(tick), bottom)] for tick in scale.ticks]
    colours = [MUTED if tick == 0 else RULE for tick in scale.ticks]
    widths = [0.8] * len(lines)
    marks = defaultdict(list)
    for y, row in placed:
        if row.point is None or math.isnan(row.point.value):
            continue
        value, low, high = row.point
        colour, glyph, _ = STYLES[row.style]
        if not math.isnan(low + high):
            lines.append([(at(low), y), (at(high), y)])
            colours.append(colour)
            widths.append(1.5)
        for end in row.point:
            if end < scale.low or end > scale.high:
                marks["<" if end < scale.low else ">", colour, colour].append((at(end), y))
        if value == scale.clip(value):
            marks[_MARKERS[glyph], colour, "white" if glyph in "○◇" else colour].append((at(value), y))
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=widths), autolim=False)
    for (marker, edge, face), points in marks.items():
        size = 6 if marker in "ov" else 4.8
        axes.plot(
            *np.transpose(points), ls="", marker=marker, ms=size, mec=edge, mfc=face, mew=1.1, clip_on=False
        )


def _key(sheet: Sheet, table: Table) -> None:
    x = MARGIN
    for name, style in table.legend.items():
        entry = f"{style.glyph} {name}: {style.meaning}"
        if x + width_of(entry, 8.5) > sheet.width - MARGIN:
            x, sheet.y = MARGIN, sheet.y + 12
        sheet.text(x, sheet.y + 6, entry, style.colour, 8.5)
        x += width_of(entry, 8.5) + _GAP
    sheet.y += 14 if table.legend else 0
    sheet.paragraph(table.caption, size=8.5)
