"""The files that a result leaves: CSV tables, PNG charts and report.html."""

import csv
import re
from collections.abc import Sequence
from io import StringIO
from pathlib import Path

import pandas as pd

from featimp_mlflow.core.results import EliminationResult, StudyResult
from featimp_mlflow.report.charts import main_figure, odds_figure, png
from featimp_mlflow.report.findings import unfinished
from featimp_mlflow.report.page import page
from featimp_mlflow.report.views import Result

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_files(result: Result, folder: Path) -> None:
    """Write the result's tables, charts and report into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    chart = png(main_figure(result))
    if isinstance(result, StudyResult):
        (folder / "importance.png").write_bytes(chart)
        (folder / "importance.csv").write_bytes(csv_bytes(result.importance, _missing_rows(result)))
        if result.odds_ratios is not None:
            (folder / "odds_ratios.png").write_bytes(png(odds_figure(result)))
            notes = [{"note": note} for note in unfinished(result.missing)]
            (folder / "odds_ratios.csv").write_bytes(csv_bytes(result.odds_ratios, notes))
    elif isinstance(result, EliminationResult):
        (folder / "path.png").write_bytes(chart)
        notes = [{"note": note} for note in unfinished(result.missing, "elimination")]
        (folder / "path.csv").write_bytes(csv_bytes(result.path, notes))
        (folder / "selected.csv").write_bytes(csv_bytes(pd.DataFrame({"feature": result.selected}), notes))
    else:
        (folder / "comparison.png").write_bytes(chart)
        missing = [{"study": label, **row} for label, s in result.studies.items() for row in _missing_rows(s)]
        (folder / "comparison.csv").write_bytes(csv_bytes(result.table, missing))
    (folder / "report.html").write_text(page(result, chart), encoding="utf-8")


def _missing_rows(result: StudyResult) -> list[dict[str, str]]:
    return [{"feature": name, "verdict": "missing"} for name in result.missing]


def csv_bytes(frame: pd.DataFrame, last_rows: Sequence[dict[str, str]] = ()) -> bytes:
    """Return a table as a CSV file in which no cell is a formula."""
    columns = list(dict.fromkeys([*frame.columns, *(key for row in last_rows for key in row)]))
    padding = [None] * (len(columns) - frame.shape[1])
    rows = [row + padding for row in frame.to_numpy(dtype=object, na_value=None).tolist()]
    rows += [[row.get(column) for column in columns] for row in last_rows]
    buffer = StringIO()
    csv.writer(buffer).writerows([columns, *([_inert(cell) for cell in row] for row in rows)])
    text = buffer.getvalue()
    # Excel needs the byte-order mark to read UTF-8; other readers are spared it where it adds nothing.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _inert(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
