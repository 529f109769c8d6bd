"""What to show, apart from how: the chart, page, terminal and description all draw these."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from featimp_mlflow.core.results import ComparisonResult, EliminationResult, StudyResult
from featimp_mlflow.report.wording import STYLES, Style, number

Result: TypeAlias = StudyResult | EliminationResult | ComparisonResult


class Cell(NamedTuple):
    """One cell. Numbers have a `key` to sort by; a heat map's have a `shade` from -1 to 1."""

    text: str
    key: float | None = None
    style: str = ""
    shade: float | None = None


class Point(NamedTuple):
    """An estimate and its interval. NaN is not drawn."""

    value: float
    low: float
    high: float


class Row(NamedTuple):
    """A name and its cells. A `pinned` row survives any cut."""

    name: str
    cells: tuple[Cell, ...]
    style: str = ""
    point: Point | None = None
    rank: int | None = None
    pinned: bool = False


class Part(NamedTuple):
    """Rows under one heading. A `minor` part gets less room; `rest` says what was cut."""

    title: str
    rows: Sequence[Row]
    minor: bool = False
    rest: str = ""


class Axis(NamedTuple):
    """What the points measure. With `log` they are logarithms of ratios. `band` is a tolerance."""

    label: str
    log: bool = False
    band: float = 0.0


class Scale(NamedTuple):
    """The ends of an axis, and its ticks."""

    low: float
    high: float
    ticks: dict[float, str]

    def clip(self, value: float) -> float:
        return min(max(value, self.low), self.high)


@dataclass(frozen=True)
class Table:
    """Rows to print or, given an axis, to draw as points with intervals."""

    title: str
    heads: tuple[str, ...]
    parts: tuple[Part, ...]
    axis: Axis | None = None
    caption: str = ""

    @property
    def rows(self) -> list[Row]:
        return [row for part in self.parts for row in part.rows]

    @property
    def legend(self) -> dict[str, Style]:
        """The verdicts that occur."""
        used = {cell.style for row in self.rows for cell in row.cells}
        return {name: style for name, style in STYLES.items() if name in used and style.meaning}

    def cut(self, limit: int) -> "Table":
        """Return about `limit` rows, shared by the main parts, and a few of each minor part."""
        main = [part for part in self.parts if not part.minor]
        if len(main) > limit // 2:
            main, others = main[: limit // 2], main[limit // 2 :]
            hidden = sum(len(part.rows) for part in others)
            main.append(Part("", (), rest=f"and {hidden:,} rows under {len(others):,} more headings"))
        share = limit // max(1, sum(bool(part.rows) for part in main))
        minor = [_cut(part, max(3, limit // 4) if main else limit) for part in self.parts if part.minor]
        return replace(self, parts=(*(_cut(part, share) for part in main), *minor))

    def scale(self) -> Scale:
        """Return an axis that holds the band and every stable interval; far unstable ones run off it."""
        rows = [row for row in self.rows if row.point and math.isfinite(row.point.value)]
        rows = [row for row in rows if row.style != "unstable"] or rows
        band = self.axis.band if self.axis else 0.0
        ends = [-band, band, *(end for row in rows for end in row.point or () if math.isfinite(end))]
        if self.axis and self.axis.log:
            reach = max(map(abs, ends))
            values = (abs(row.point.value) for row in self.rows if row.point)
            return _log_scale(max([reach, *(value for value in values if value < 1.5 * reach)]))
        return linear_scale(min(ends), max(ends))


@dataclass(frozen=True)
class Section:
    """A part of the page. Of several `tables`, the reader sees the first and can open the others."""

    title: str
    text: Sequence[str] = ()
    charts: Sequence[Table] = ()
    tables: Sequence[Table] = ()
    bullets: Sequence[str] = ()
    facts: Sequence[tuple[str, str]] = ()
    command: str | None = None


@dataclass(frozen=True)
class Outline:
    """What every output says. `leads` come before anything else: they change how the rest reads."""

    title: str
    subtitle: str
    leads: Sequence[str]
    findings: Sequence[str]
    tables: Sequence[Table]
    notes: Sequence[str]
    failures: Sequence[tuple[str, str]]
    extras: Sequence[Table] = ()
    """Short forms of the page's other charts, for the terminal and notebooks."""


def heat_colour(shade: float) -> str:
    """Return a heat map cell's fill, which is never too dark for black text."""
    full = (0x3C, 0x94, 0xD6) if shade > 0 else (0xEE, 0x8A, 0x3C)
    return "#" + "".join(f"{round(255 + abs(shade) * (part - 255)):02x}" for part in full)


def linear_scale(low: float, high: float) -> Scale:
    """Return a padded range with a few round ticks."""
    if high - low <= 1e-12 * abs(high):
        margin = abs(high) / 100 or 0.01
        low, high = low - margin, high + margin
    pad = (high - low) * 0.04
    low, high = low - pad, high + pad
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (power * factor) < 5.8)
    places = max(0, -math.floor(math.log10(step) + 1e-9))
    ticks = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
    if step >= 1e5:
        return Scale(low, high, {tick: f"{tick / 1e6:,g}M" if tick else "0" for tick in ticks})
    return Scale(low, high, {tick: number(tick, places) if tick else "0" for tick in ticks})


def _log_scale(reach: float) -> Scale:
    reach = min(max(reach, math.log(1.25)), math.log(1000)) * 1.06
    ladders = [(1.25,), (1.5,), (2,), (2, 4), (3, 10), (5, 25), (10, 100), (30, 1000)]
    ladder = [ratios for ratios in ladders if math.log(ratios[-1]) <= reach][-1]
    ratios = sorted([1, *ladder, *(1 / ratio for ratio in ladder)])
    return Scale(-reach, reach, {math.log(r): f"{r:.2g}" if r < 1 else f"{r:,g}" for r in ratios})


def _cut(part: Part, limit: int) -> Part:
    if len(part.rows) <= limit + 1:
        return part
    limit = max(1, limit - sum(row.pinned for row in part.rows[limit:]))
    kept = [*part.rows[:limit], *(row for row in part.rows[limit:] if row.pinned)]
    hidden = Counter(row.style for row in part.rows[limit:] if not row.pinned)
    if not hidden:
        return part
    verdicts = ", ".join(f"{hidden[v]:,} {v}" for v, style in STYLES.items() if hidden[v] and style.meaning)
    if verdicts and len(hidden) == 1:
        verdicts = f"all {next(iter(hidden))}"
    return part._replace(rows=kept, rest=f"{hidden.total():,} more not shown{verdicts and ': '}{verdicts}")
