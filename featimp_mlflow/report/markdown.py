"""A result as the description of its MLflow run."""

import re

from featimp_mlflow.core.results import StudyResult
from featimp_mlflow.report.outline import outline
from featimp_mlflow.report.views import Result, Table
from featimp_mlflow.report.wording import clean, shorten

_LIMIT = 4400
_FOOT = "The rest is in report.html, under Artifacts."
# Whatever can start markup, a link, a mention or an emoji. An underscore inside a word cannot.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")


def description(result: Result) -> str:
    """Return Markdown: the leads, the top of the ranking and as many findings as fit."""
    summary = outline(result)
    blocks = [f"**{_escape(shorten(lead, 400))}**" for lead in summary.leads]
    if isinstance(result, StudyResult) and summary.tables:
        # MLflow folds a description after three lines, so the gist must come before the table.
        top = [f"{shorten(row.name, 40)} ({row.style})" for row in summary.tables[0].rows[:4]]
        blocks.append(f"**Top features:** {_escape(', '.join(top))}")
    blocks.append(_escape(summary.subtitle or summary.title))
    if summary.tables:
        room = _LIMIT - sum(len(block) + 2 for block in blocks) - len(_FOOT)
        tables = (_table(summary.tables[0].cut(rows)) for rows in (10, 5, 2))
        blocks.append(next((table for table in tables if len(table) < room), ""))
    blocks.append("\n".join(f"- {_escape(sentence)}" for sentence in summary.findings))
    blocks += [_table(table.cut(5)) for table in summary.tables[1:]]
    text = "\n\n".join(filter(None, blocks))
    if len(text) + len(_FOOT) > _LIMIT:
        text = text[: _LIMIT - len(_FOOT)].rpartition("\n")[0]
    return f"{text}\n\n{_FOOT}"


def _escape(text: str) -> str:
    """Numeric entities mean the same in every dialect of Markdown; backslashes do not."""
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", clean(text))


def _table(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    blank = [""] * (len(table.heads) - 1)
    sides = [":--", *(":--" if cell.key is None else "--:" for cell in table.rows[0].cells)]
    lines = [f"**{_escape(table.title)}**", "", line(list(table.heads)), line(sides)]
    for part in table.parts:
        if part.title:
            lines.append(line([f"*{part.title}*", *blank]))
        for row in part.rows:
            cells = [_escape(cell.text) if cell.key is None else cell.text for cell in row.cells]
            lines.append(line([_escape(shorten(row.name, 60)), *cells]))
        if part.rest:
            lines.append(line([f"*{part.rest}*", *blank]))
    return "\n".join(lines)
