"""The tables built from records, ready to be shown."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from featimp_mlflow.core.records import HeavyRows, Manifest, OddsRecord


class Skill(NamedTuple):
    """A model's score, and its gain over the no-skill baseline with that gain's interval."""

    metric: str
    base_score: float
    se: float
    baseline: float
    gain: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True)
class StudyResult:
    """One study, whole or not."""

    manifest: Manifest
    importance: pd.DataFrame
    """feature, kind, members, metric, base_score, score, delta, ci_low, ci_high, p_value, verdict,
    rank, run_id.

    For each metric in turn: features, groups, then clusters, each in rank order. `members` joins the
    names with ", "; `manifest.subsets` has them exactly. A `failed` row has NaN numbers and no rank
    (`rank` is Int64). An interval is NaN where the folds allow none. A missing child has no row.
    """
    scores: pd.DataFrame
    """metric, base_score, se, baseline, gain, ci_low, ci_high, logged_score: a row for each metric.

    `gain` is the base less the no-skill baseline, with its interval. NaN is "not available". Empty
    when the base child is missing.
    """
    odds: OddsRecord | None
    odds_ratios: pd.DataFrame | None
    """feature, level, reference, outcome, coef, se, odds_ratio, ci_low, ci_high, odds_ratio_per_sd,
    p_value, vif, rank, method, note. None without a finished odds fit.
    """
    heavy_rows: HeavyRows | None = None
    mae_importance: pd.DataFrame | None = None
    """With `heavy_rows`: the ranking by MAE, in the columns of `importance`."""
    failures: tuple[tuple[str, str], ...] = ()
    """The name and error of each failed child."""
    missing: tuple[str, ...] = ()
    """The names of expected children that the store lacks. The study is unfinished if there are any."""


@dataclass(frozen=True)
class EliminationResult:
    """One backward elimination, whole or not. Its manifest's `subsets` are the first round's."""

    manifest: Manifest
    path: pd.DataFrame
    """round, n_features, removed, score, se, chosen, run_id: a row for each set of features.

    Round 0 is the full model. `removed` is the feature or group whose removal led to this set (""
    in round 0), and `score` its cross-validated first metric. One row is `chosen`, unless unfinished.
    """
    selected: tuple[str, ...]
    """Empty when unfinished."""
    rule: str
    """One sentence on how the set was chosen."""
    test: pd.DataFrame | None
    """metric, full, selected, delta, ci_low, ci_high on the held-out rows; `delta` is full less
    selected. None when no row was held out (the path's scores are then optimistic), or unfinished.
    """
    test_rows: int
    failures: tuple[tuple[str, str], ...] = ()
    missing: tuple[str, ...] = ()
    full_skill: Skill | None = None
    """Of the full model in cross-validation. None when unfinished."""
    selected_skill: Skill | None = None
    """Of the selected model on the held-out rows, if there are any."""


@dataclass(frozen=True)
class ComparisonResult:
    """Several studies side by side."""

    studies: dict[str, StudyResult]
    """By label, which says what differs."""
    metric: str | None
    """A metric that all share, on targets of one kind. None when there is none."""
    scores: pd.DataFrame
    """study, metric, base_score, se, baseline, behind_best, ci_low, ci_high, run_id; best first.

    `behind_best` is the best score less this one, with a paired interval where the folds match (else
    NaN, as for the best itself). Without a shared metric each study has its own first metric, the
    last three numbers are NaN, and the scores must not be drawn on one scale.
    """
    table: pd.DataFrame
    """`study`, then the columns of `importance`, for every study and metric."""
    features: pd.DataFrame
    """feature, matters_in, n_studies, matters: `matters` is "all", "some" or "none"; most first.

    A feature matters in a study when it is `important` on the metric that `scores` gives for it.
    """
    notes: tuple[str, ...] = ()
    """Sentences on what differs: data, folds or metric."""
    failures: tuple[tuple[str, str], ...] = ()
    """The label and error of each job of a sweep that failed."""
    name: str = ""
    command: str | None = None
    run_id: str | None = None
