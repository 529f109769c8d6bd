"""A result as text for a terminal, a pipe or `repr`."""

from collections.abc import Iterable
from io import StringIO
from itertools import chain

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from featimp_mlflow.report.outline import outline
from featimp_mlflow.report.views import Cell, Result, Row, Table
from featimp_mlflow.report.wording import clean, shorten

_WIDTH, _ROWS, _LISTED = 100, 20, 8
_NARROWEST_NAME, _WIDEST_NAME, _WIDEST_WORDS = 12, 44, 30
_PLAIN = str.maketrans(dict(zip("“”’−–²×", '""\'--2x', strict=True)) | {"±": "+/-", "…": "...", "→": "->"})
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
    return page.getvalue().rstrip()


def _text(console: Console, text: str, style: str = "") -> Text:
    """A Text is never read as markup. Characters that the stream cannot encode are spelled out."""
    text = text if console.encoding.startswith("utf") else text.translate(_PLAIN)
    return Text(clean(text).encode(console.encoding, "backslashreplace").decode(console.encoding), style)


def _say(console: Console, text: str, style: str = "") -> None:
    _print(console, _text(console, text, style))


def _print(console: Console, shown: Text | Grid) -> None:
    """Print without the trailing spaces that pad a grid, which would litter a log."""
    for segments in console.render_lines(shown, console.options.update_width(min(console.width, _WIDTH))):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def _bullets(console: Console, title: str, sentences: Iterable[str]) -> None:
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for sentence in sentences:
        grid.add_row("-", _text(console, sentence))
    if grid.row_count:
        console.print()
        _say(console, title, "bold")
        _print(console, grid)


def _cell(console: Console, cell: Cell) -> Text:
    return _text(console, cell.text, _COLOURS.get(cell.style, ""))


def _table(console: Console, table: Table) -> None:
    console.print()
    _say(console, table.title, "bold")
    if table.axis and not table.axis.log:
        _say(console, table.axis.label.partition(" (right")[0], "dim")
    heads = [_text(console, head) for head in ("#" if table.rows[0].rank is not None else " ", *table.heads)]
    lines = [[_line(console, row) for row in part.rows] for part in table.parts]
    # Headings are folded at their spaces only when that is what makes the columns fit.
    for least in (heads, [max(head.split(" ", allow_blank=True), key=len) for head in heads]):
        widths = [max(text.cell_len for text in column) for column in zip(least, *chain(*lines), strict=True)]
        widths[-1] = min(widths[-1], _WIDEST_WORDS)
        room = min(console.width, _WIDTH) - sum(widths) + widths[1] - 2 * (len(widths) - 1)
        if room >= min(widths[1], _NARROWEST_NAME):
            break
    else:
        _stacked(console, table)
        return
    widths[1] = min(widths[1], room, _WIDEST_NAME)
    right = [True, False, *(cell.key is not None for cell in table.rows[0].cells)]

    def columns(rows: list[list[Text]], style: str = "") -> None:
        grid = Grid.grid(padding=(0, 2))
        for width, flush in zip(widths, right, strict=True):
            grid.add_column(width=width, justify="right" if flush else "left", overflow="fold")
        for row in rows:
            grid.add_row(*row, style=style)
        _print(console, grid)

    columns([heads], "underline")
    for part, rows in zip(table.parts, lines, strict=True):
        if part.title:
            _say(console, f"{part.title}:", "italic")
        if rows:
            columns(rows)
        if part.rest:
            _say(console, " " * (widths[0] + 2) + part.rest, "dim")


def _line(console: Console, row: Row) -> list[Text]:
    rank = Text("" if row.rank is None else str(row.rank), "dim")
    return [rank, _text(console, shorten(row.name, 80)), *(_cell(console, cell) for cell in row.cells)]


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
