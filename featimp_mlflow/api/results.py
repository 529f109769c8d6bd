"""What the public functions return."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
import pandas as pd

from featimp_mlflow.core.ranking import study_result
from featimp_mlflow.core.records import AblationRecord, BaseRecord, Manifest, OddsRecord
from featimp_mlflow.core.results import ComparisonResult, EliminationResult, StudyResult
from featimp_mlflow.odds.table import odds_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

R = TypeVar("R", StudyResult, EliminationResult, ComparisonResult)


def tables(
    manifest: Manifest, base: BaseRecord | None, ablations: Sequence[AblationRecord], odds: OddsRecord | None
) -> StudyResult:
    """A study's tables, from records in memory or from the store alike."""
    return study_result(
        manifest, base, ablations, odds, odds_table(odds) if odds and not odds.error else None
    )


def _displayable(figure: "Figure") -> "Figure":
    """A notebook draws figures only once pyplot has been used, unless they offer their own picture."""
    from featimp_mlflow.report.charts import png

    vars(figure)["_repr_png_"] = partial(png, figure)
    return figure


@dataclass(frozen=True)
class Location:
    """Where a run is stored."""

    uri: str
    """Without credentials."""
    experiment_id: str
    run_id: str


@dataclass(frozen=True, repr=False, eq=False)
class _Shown(Generic[R]):
    result: R
    location: Location | None = None

    @property
    def run_id(self) -> str | None:
        """The parent run's id; None when untracked."""
        return self.location.run_id if self.location else None

    @property
    def failures(self) -> tuple[tuple[str, str], ...]:
        """The name and the error of each part that failed."""
        return self.result.failures

    @property
    def complete(self) -> bool:
        """Whether nothing failed and nothing is missing."""
        return not self.result.failures and not getattr(self.result, "missing", ())

    def plot(self, metric: str | None = None) -> "Figure":
        """Return the main chart, of the first metric unless another is named."""
        from featimp_mlflow.report.charts import main_figure

        return _displayable(main_figure(self.result, metric))

    def report(self, path: str | os.PathLike[str] = "report.html") -> Path:
        """Write the self-contained HTML report, and return its path."""
        from featimp_mlflow.report.page import page

        file = Path(path).expanduser()
        file = file / "report.html" if file.is_dir() else file
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page(self.result), encoding="utf-8")
        return file

    def __repr__(self) -> str:
        from featimp_mlflow.report.terminal import plain_text

        return plain_text(self.result)

    def _repr_html_(self) -> str:
        from featimp_mlflow.report.page import notebook_html

        return notebook_html(self.result)


@dataclass(frozen=True, repr=False, eq=False)
class Study(_Shown[StudyResult]):
    """One ablation study. Each table is a copy, so the study never changes."""

    @property
    def importance(self) -> pd.DataFrame:
        """A row for each subset and metric: the first metric first, in rank order."""
        return self.result.importance.copy()

    @property
    def odds_ratios(self) -> pd.DataFrame | None:
        """A row for each logistic term; None for regression, or when odds are off."""
        return None if self.result.odds_ratios is None else self.result.odds_ratios.copy()

    @property
    def scores(self) -> pd.DataFrame:
        """The base's score on each metric, beside the no-skill baseline's."""
        return self.result.scores.copy()

    @property
    def engine(self) -> str:
        """The engine that ran."""
        return self.result.manifest.engine

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences about the data and the model."""
        return self.result.manifest.notes

    @property
    def missing(self) -> tuple[str, ...]:
        """The children that an unfinished study lacks."""
        return self.result.missing

    def plot_odds(self) -> "Figure":
        """Return the forest plot of the odds ratios."""
        from featimp_mlflow.report.charts import odds_figure

        return _displayable(odds_figure(self.result))


@dataclass(frozen=True, repr=False, eq=False)
class Elimination(_Shown[EliminationResult]):
    """One backward elimination."""

    @property
    def selected(self) -> list[str]:
        """The chosen features, in column order."""
        return list(self.result.selected)

    @property
    def support(self) -> np.ndarray:
        """A mask of the chosen columns, for tables whose columns have no text names."""
        return np.isin(self.result.manifest.features, self.result.selected)

    @property
    def path(self) -> pd.DataFrame:
        """A row for each set of features, from the full model down."""
        return self.result.path.copy()

    @property
    def test(self) -> pd.DataFrame | None:
        """The full and the selected model on the held-out rows; None when none were held out."""
        return None if self.result.test is None else self.result.test.copy()


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(_Shown[ComparisonResult]):
    """Several studies side by side."""

    @property
    def table(self) -> pd.DataFrame:
        """Every study's importance rows, with a `study` column."""
        return self.result.table.copy()

    @property
    def scores(self) -> pd.DataFrame:
        """Each study's base score, best first, with a paired interval against the best."""
        return self.result.scores.copy()

    @property
    def features(self) -> pd.DataFrame:
        """Whether each feature matters in all studies, in some or in none."""
        return self.result.features.copy()

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what differs: data, folds or metric."""
        return self.result.notes
