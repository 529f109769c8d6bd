"""What is shown of any result."""

from featimp_mlflow.core.results import EliminationResult, StudyResult
from featimp_mlflow.report import comparison, elimination, study
from featimp_mlflow.report.views import Outline, Result, Section


def outline(result: Result) -> Outline:
    """Return what every output says."""
    if isinstance(result, StudyResult):
        return study.outline(result)
    if isinstance(result, EliminationResult):
        return elimination.outline(result)
    return comparison.outline(result)


def sections(result: Result, summary: Outline) -> list[Section]:
    """Return what only the page has room for."""
    if isinstance(result, StudyResult):
        return study.sections(result, summary)
    if isinstance(result, EliminationResult):
        return elimination.sections(result, summary)
    return comparison.sections(result, summary)
