"""A result as HTML: report.html, and a compact form for notebooks."""

import math
from base64 import b64encode
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from featimp_mlflow.core.results import ComparisonResult, EliminationResult
from featimp_mlflow.report.comparison import heat_map
from featimp_mlflow.report.outline import outline, sections
from featimp_mlflow.report.views import Result, Scale, heat_colour
from featimp_mlflow.report.wording import STYLES, clean, shorten


def page(result: Result, chart: bytes | None = None) -> str:
    """Return report.html, which needs no other file. `chart` is the main PNG, if already drawn."""
    summary = outline(result)
    template = _environment().get_template("page.html")
    return template.render(
        summary=summary, sections=sections(result, summary), picture=_picture(result, chart)
    )


def notebook_html(result: Result) -> str:
    """Return the findings and the top of the chart, styled so as to leave the notebook alone."""
    summary = outline(result)
    heat = [heat_map(result)] if isinstance(result, ComparisonResult) else []
    tables = [*(table.cut(15) for table in [*summary.tables, *heat] if table.rows), *summary.extras]
    template = _environment().get_template("notebook.html")
    return template.render(summary=summary, tables=tables, picture=_picture(result, None))


def _picture(result: Result, chart: bytes | None) -> str:
    """Only an elimination's path is a picture. Other charts are tables, which reflow."""
    if not isinstance(result, EliminationResult):
        return ""
    from featimp_mlflow.report.charts import main_figure, png

    return b64encode(chart or png(main_figure(result))).decode()


def _percent(value: float, scale: Scale) -> str:
    return f"{100 * (scale.clip(value) - scale.low) / (scale.high - scale.low):.1f}%"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("featimp_mlflow.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    environment.filters.update(clean=clean, shorten=shorten, percent=_percent, heat=heat_colour)
    environment.tests["known"] = lambda value: not math.isnan(value)
    environment.globals["styles"] = STYLES
    return environment
