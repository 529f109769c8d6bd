"""Backward elimination's choices, and its tables, from the records of its rounds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from featimp_mlflow.core.intervals import ROUNDING, deltas, standard_error
from featimp_mlflow.core.ranking import falling_order, skill
from featimp_mlflow.core.records import (
    AblationRecord,
    ClosingRecord,
    EliminationRule,
    FoldScores,
    Manifest,
    MetricInfo,
    RoundRecord,
    Subset,
)
from featimp_mlflow.core.results import EliminationResult
from featimp_mlflow.errors import InputError


def removable(features: Sequence[str], groups: Sequence[Subset], rule: EliminationRule) -> tuple[Subset, ...]:
    """What may leave: each named group whole, and each other feature, unless protected."""
    grouped: dict[str, Subset] = {}
    for group in groups:
        for name in group.members:
            if grouped.setdefault(name, group) is not group:
                raise InputError(
                    f"{name!r} is in the groups {grouped[name].name!r} and {group.name!r}. "
                    "Groups leave whole, so put it in only one."
                )
    subsets = (*(Subset(name, "feature", (name,)) for name in features if name not in grouped), *groups)
    return tuple(subset for subset in subsets if not set(subset.members) & set(rule.keep))


def remaining(manifest: Manifest, rounds: Sequence[RoundRecord]) -> tuple[str, ...]:
    """The features left after these rounds."""
    gone = {name for each in rounds if each.removed for name in each.removed.members}
    return tuple(name for name in manifest.features if name not in gone)


def _score(manifest: Manifest, metrics: dict[str, FoldScores]) -> float:
    return float(np.mean(metrics[manifest.metrics[0].name].scores))


def _rule(manifest: Manifest) -> EliminationRule:
    return cast(EliminationRule, manifest.elimination)


def _fell_too_far(manifest: Manifest, rounds: Sequence[RoundRecord]) -> bool:
    tolerance = _rule(manifest).tolerance
    if tolerance is None or not rounds or rounds[-1].removed is None:
        return False
    full = _score(manifest, rounds[0].before)
    return full - _score(manifest, rounds[-1].after) > tolerance + ROUNDING * abs(full)


def candidates(manifest: Manifest, rounds: Sequence[RoundRecord]) -> list[Subset]:
    """What the next round ablates. Nothing, when the elimination is over."""
    if _fell_too_far(manifest, rounds) or (rounds and rounds[-1].removed is None):
        return []
    left = set(remaining(manifest, rounds))
    spare = len(left) - (_rule(manifest).n_features or 1)
    return [
        subset for subset in manifest.subsets if subset.members[0] in left and len(subset.members) <= spare
    ]


def retrains_left(manifest: Manifest, rounds: Sequence[RoundRecord]) -> int:
    """At most how many subsets the coming rounds ablate."""
    count = len(candidates(manifest, rounds))
    spare = len(remaining(manifest, rounds)) - (_rule(manifest).n_features or 1)
    return sum(range(max(count - spare, 0) + 1, count + 1))


def weakest(ablations: Sequence[AblationRecord], metric: MetricInfo) -> Subset | None:
    """The subset without which the model scores best; the first of those that tie."""
    scored = [record for record in ablations if record.error is None]
    if not scored:
        return None
    scores = np.array([np.mean(record.metrics[metric.name].scores) for record in scored])
    # Counted metrics are exact on every engine, and scikit-learn's selector compares them exactly.
    return scored[falling_order(scores, 0 if metric.stepwise else np.abs(scores).max())[0]].subset


def _path(manifest: Manifest, start: dict[str, FoldScores], rounds: Sequence[RoundRecord]) -> pd.DataFrame:
    metric, left = manifest.metrics[0], len(manifest.features)
    rows = []
    steps = [(each.number, each.removed, each.after, each.run_id) for each in rounds if each.removed]
    for number, removed, scores, run_id in [(0, None, start, None), *steps] if start else []:
        left -= len(removed.members) if removed else 0
        se = standard_error(scores[metric.name], metric, manifest.sampling)
        rows.append(
            (number, left, removed.name if removed else "", _score(manifest, scores), se, False, run_id)
        )
    path = pd.DataFrame(rows, columns=["round", "n_features", "removed", "score", "se", "chosen", "run_id"])
    return path.astype({"run_id": "str"})


def _choice(manifest: Manifest, path: pd.DataFrame, rounds: Sequence[RoundRecord]) -> tuple[int, str]:
    rule, last = _rule(manifest), len(path) - 1
    if _fell_too_far(manifest, rounds):
        return (
            last - 1,
            f"It stopped before the score fell more than {rule.tolerance:g} below the full model's.",
        )
    if rule.n_features is not None and path["n_features"].iloc[last] == rule.n_features:
        return last, f"It stopped at the {rule.n_features} feature{'s' * (rule.n_features != 1)} asked for."
    if rule.n_features is not None or rule.tolerance is not None:
        return last, "It stopped when nothing more could be removed."
    best = path.loc[path["score"].idxmax()]
    within = path["score"] >= best["score"] - np.nan_to_num(best["se"]) - ROUNDING * abs(best["score"])
    smallest = int(np.flatnonzero(within)[-1])
    return smallest, "The chosen set is the smallest within one standard error of the best."


def selection(
    manifest: Manifest, start: dict[str, FoldScores], rounds: Sequence[RoundRecord]
) -> tuple[str, ...]:
    """The features that a finished walk selects."""
    return remaining(manifest, rounds[: _choice(manifest, _path(manifest, start, rounds), rounds)[0]])


def _test_table(closing: ClosingRecord) -> pd.DataFrame | None:
    if closing.sampling is None:
        return None
    rows = []
    for metric in closing.metrics:
        full, selected = closing.full[metric.name], closing.selected[metric.name]
        found = deltas(full, [selected], metric, closing.sampling)
        rows.append((metric.name, *full.scores, *selected.scores, found.mean[0], found.low[0], found.high[0]))
    return pd.DataFrame(rows, columns=["metric", "full", "selected", "delta", "ci_low", "ci_high"])


def unbroken(rounds: dict[int, RoundRecord]) -> list[RoundRecord]:
    """The rounds from the first up to any gap."""
    count = next(number for number in range(1, len(rounds) + 2) if number not in rounds) - 1
    return [rounds[number] for number in range(1, count + 1)]


def elimination_result(
    manifest: Manifest, rounds: Sequence[RoundRecord], closing: ClosingRecord | None
) -> EliminationResult:
    """Build an elimination's tables from whichever of its records exist."""
    start = closing.start if closing else rounds[0].before if rounds else {}
    path, test_rows = _path(manifest, start, rounds), _rule(manifest).test_rows
    failures = tuple(
        (f"round {each.number}, {record.subset.child}", record.error)
        for each in rounds
        for record in each.ablations
        if record.error is not None
    )
    missing = [f"round {len(rounds) + 1} and any after it"] if candidates(manifest, rounds) else []
    if missing or closing is None:
        missing += [] if closing else ["the final scores"]
        return EliminationResult(
            manifest, path, (), "Nothing is chosen yet.", None, test_rows, failures, (*missing,)
        )
    chosen, rule = _choice(manifest, path, rounds)
    path.loc[chosen, "chosen"] = True
    selected = remaining(manifest, rounds[:chosen])
    found = EliminationResult(manifest, path, selected, rule, _test_table(closing), test_rows, failures)
    full = skill(start, closing.baseline, manifest.metrics[0], manifest.sampling)
    tested = None
    if closing.sampling:
        tested = skill(closing.selected, closing.test_baseline, closing.metrics[0], closing.sampling)
    return replace(found, full_skill=full, selected_skill=tested)
