"""The importance and score tables, from records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from featimp_mlflow.core.intervals import ROUNDING, deltas, standard_error
from featimp_mlflow.core.records import (
    AblationRecord,
    BaseRecord,
    FoldScores,
    Manifest,
    MetricInfo,
    OddsRecord,
    Sampling,
    Subset,
)
from featimp_mlflow.core.results import Skill, StudyResult
from featimp_mlflow.core.verdicts import verdicts

_NUMBERS = ("base_score", "score", "delta", "ci_low", "ci_high", "p_value")
_IMPORTANCE = {
    **dict.fromkeys(("feature", "kind", "members", "metric"), "str"),
    **dict.fromkeys(_NUMBERS, "float64"),
    "verdict": "str",
    "rank": "Int64",
    "run_id": "str",
}
_SCORES = (*Skill._fields, "logged_score")


def falling_order(values: np.ndarray, scale: float) -> np.ndarray:
    """Return positions from the largest value down. Values that differ by rounding keep their order."""
    order = np.argsort(-values, kind="stable")
    steps = -np.diff(values[order], prepend=values[order[:1]]) > ROUNDING * scale
    return order[np.lexsort((order, np.cumsum(steps)))]


def importance_table(
    base: dict[str, FoldScores],
    ablations: Sequence[AblationRecord],
    expected: Sequence[Subset],
    metrics: Sequence[MetricInfo],
    sampling: Sampling,
) -> pd.DataFrame:
    """Rank the ablations on each metric."""
    records = sorted(ablations, key=lambda record: record.position)
    scored = [record for record in records if record.error is None]
    rows = []
    for metric in metrics:
        own = base[metric.name]
        found = deltas(own, [record.metrics[metric.name] for record in scored], metric, sampling)
        said = verdicts([record.subset for record in scored], found, expected, metric.tolerance)
        base_score = float(np.mean(own.scores))
        for kind in ("feature", "group", "cluster"):
            among = np.flatnonzero([record.subset.kind == kind for record in scored])
            for rank, at in enumerate(among[falling_order(found.mean[among], abs(base_score))], 1):
                score = float(np.mean(scored[at].metrics[metric.name].scores))
                numbers = (
                    base_score,
                    score,
                    found.mean[at],
                    found.low[at],
                    found.high[at],
                    found.p_value[at],
                )
                rows.append(_row(scored[at], metric, numbers, said[at], rank))
            failed = (record for record in records if record.error is not None and record.subset.kind == kind)
            rows += [_row(record, metric, (base_score, *[np.nan] * 5), "failed", None) for record in failed]
    columns = zip(*rows, strict=True) if rows else [()] * len(_IMPORTANCE)
    typed = zip(_IMPORTANCE.items(), columns, strict=True)
    return pd.DataFrame({name: pd.array(list(values), dtype=dtype) for (name, dtype), values in typed})


def _row(
    record: AblationRecord, metric: MetricInfo, numbers: tuple[float, ...], verdict: str, rank: int | None
) -> tuple[Any, ...]:
    subset = record.subset
    members = ", ".join(subset.members)
    return (subset.name, subset.kind, members, metric.name, *numbers, verdict, rank, record.run_id)


def skill(
    scores: dict[str, FoldScores], baselines: dict[str, FoldScores], metric: MetricInfo, sampling: Sampling
) -> Skill:
    """Set a model's score beside the no-skill baseline's."""
    own, against = scores[metric.name], [np.nan] * 4
    if baseline := baselines.get(metric.name):
        gain = deltas(own, [baseline], metric, sampling)
        against = [float(np.mean(baseline.scores)), gain.mean[0], gain.low[0], gain.high[0]]
    return Skill(metric.name, float(np.mean(own.scores)), standard_error(own, metric, sampling), *against)


def _score_row(base: BaseRecord, metric: MetricInfo, sampling: Sampling) -> tuple[Any, ...]:
    return (*skill(base.metrics, base.baseline, metric, sampling), base.logged.get(metric.name, np.nan))


def study_result(
    manifest: Manifest,
    base: BaseRecord | None,
    ablations: Sequence[AblationRecord],
    odds: OddsRecord | None,
    odds_ratios: pd.DataFrame | None,
) -> StudyResult:
    """Build a study's tables from whichever of its records exist."""

    def table(metrics: list[MetricInfo]) -> pd.DataFrame:
        own = base.metrics if base else {}
        return importance_table(own, ablations, manifest.subsets, metrics, manifest.sampling)

    shown = [metric for metric in manifest.metrics if base and not metric.companion]
    heavy_rows = base.heavy_rows if base else None
    mae = [metric for metric in manifest.metrics if metric.name == "neg_mean_absolute_error"]
    present = {record.position for record in ablations}
    in_order = sorted(ablations, key=lambda record: record.position)
    return StudyResult(
        manifest=manifest,
        importance=table(shown),
        scores=pd.DataFrame(
            [_score_row(base, metric, manifest.sampling) for metric in shown if base], columns=_SCORES
        ),
        odds=odds,
        odds_ratios=odds_ratios,
        heavy_rows=heavy_rows,
        mae_importance=table(mae) if heavy_rows else None,
        failures=(
            *((record.subset.child, record.error) for record in in_order if record.error is not None),
            *([("odds", odds.error)] if odds and odds.error else []),
        ),
        missing=(
            *([] if base else ["base"]),
            *(subset.child for position, subset in enumerate(manifest.subsets) if position not in present),
            *([] if odds or manifest.odds_skipped else ["odds"]),
        ),
    )
