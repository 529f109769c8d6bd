"""A result as text for a terminal, a pipe or `repr`."""

from collections.abc import Iterable
from io import StringIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from featimp_mlflow.report.outline import outline
from featimp_mlflow.report.views import Cell, Result, Table
from featimp_mlflow.report.wording import clean, shorten

_WIDTH, _ROWS, _LISTED, _NARROWEST_NAME = 100, 15, 8, 14
_COLOURS = {
    "important": "bold blue",
    "best": "bold blue",
    "redundant": "magenta",
    "harmful": "yellow",
    "behind": "yellow",
    "failed": "bold red",
}


def show(result: Result, console: Console) -> None:
    """Print the leads, the ranked table, the findings, the notes and the failures."""
    summary = outline(result)
    for lead in summary.leads:
        _say(console, lead, "bold yellow")
    _say(console, summary.title, "bold")
    if summary.subtitle:
        _say(console, summary.subtitle)
    for position, table in enumerate(summary.tables):
        _table(console, table.cut(_ROWS if position == 0 else 10))
    legend = {name: style.meaning for table in summary.tables for name, style in table.legend.items()}
    if legend:
        _say(console, "; ".join(f"{name}: {meaning}" for name, meaning in legend.items()), "dim")
    for table in summary.extras:
        _table(console, table)
    _bullets(console, "Findings", summary.findings)
    _bullets(console, "Notes", summary.notes)
    failures = [f"{shorten(name, 60)}: {error}" for name, error in summary.failures]
    rest = [f"and {len(failures) - _LISTED:,} more"] if len(failures) > _LISTED else []
    _bullets(console, "Failures", failures[:_LISTED] + rest)


def plain_text(result: Result) -> str:
    """Return what `show` prints, without colour."""
    page = StringIO()
    show(result, Console(file=page, width=_WIDTH, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _text(console: Console, text: str, style: str = "") -> Text:
    """A Text is never read as markup. Characters that the stream cannot encode are spelled out."""
    return Text(clean(text).encode(console.encoding, "backslashreplace").decode(console.encoding), style)


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(_text(console, text, style), width=_WIDTH)


def _bullets(console: Console, title: str, sentences: Iterable[str]) -> None:
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for sentence in sentences:
        grid.add_row("-", _text(console, sentence))
    if grid.row_count:
        console.print()
        _say(console, title, "bold")
        console.print(grid, width=_WIDTH)


def _cell(console: Console, cell: Cell) -> Text:
    return _text(console, cell.text, _COLOURS.get(cell.style, ""))


def _table(console: Console, table: Table) -> None:
    console.print()
    _say(console, table.title, "bold")
    if table.axis and not table.axis.log:
        _say(console, table.axis.label.partition(" (right")[0], "dim")
    rows = table.rows
    ranks = ["" if row.rank is None else str(row.rank) for row in rows]
    columns = [[head, *(row.cells[i].text for row in rows)] for i, head in enumerate(table.heads[1:])]
    room = min(console.width, _WIDTH) - sum(max(map(cell_len, column)) + 2 for column in [ranks, *columns])
    if room < _NARROWEST_NAME:
        _stacked(console, table)
        return
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    grid.add_column(justify="right", style="dim")
    grid.add_column(_text(console, table.heads[0]), overflow="fold", max_width=min(room, 48))
    for head, cell in zip(table.heads[1:], rows[0].cells, strict=True):
        grid.add_column(_text(console, head), justify="left" if cell.key is None else "right", no_wrap=True)
    for part in table.parts:
        if part.title:
            grid.add_row()
            grid.add_row("", _text(console, part.title, "italic"))
        for row in part.rows:
            name = _text(console, shorten(row.name, 2 * min(room, 48)))
            grid.add_row(
                "" if row.rank is None else str(row.rank), name, *(_cell(console, c) for c in row.cells)
            )
        if part.rest:
            grid.add_row("", _text(console, part.rest, "dim"))
    console.print(grid, width=_WIDTH)


def _stacked(console: Console, table: Table) -> None:
    """Too narrow for columns: each name on a line, and its cells below it."""
    _say(console, ", ".join(filter(None, table.heads[1:])), "dim")
    for part in table.parts:
        if part.title:
            _say(console, part.title, "italic")
        for row in part.rows:
            rank = "" if row.rank is None else f"{row.rank}. "
            _say(console, rank + shorten(row.name, 2 * console.width - 8), "bold")
            console.print(Text("  ") + Text(", ").join(_cell(console, c) for c in row.cells if c.text))
        if part.rest:
            _say(console, part.rest, "dim")
