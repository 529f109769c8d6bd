"""A study's findings, in a few plain sentences."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from featimp_mlflow.core.records import UNNAMED_TABLE, Manifest
from featimp_mlflow.core.results import StudyResult
from featimp_mlflow.report.wording import Metric, agree, counted, interval, listed, number, quoted

# A feature dominates when it holds half of the gain over the baseline, or a fifth and twice the next one's.
_ALONE, _WITH_LEAD, _LEAD = 0.5, 0.2, 2.0
# Deltas of unrelated features add up to about the gain. Far less means that the features overlap.
_OVERLAP = 0.25


def rows_for(frame: pd.DataFrame, metric: str) -> list[Any]:
    """Return one metric's rows of a result table, as named tuples."""
    return [row for row in frame.itertuples(index=False) if row.metric == metric]


def first_scores(result: StudyResult) -> Any:
    """Return the first metric's row of `scores`, or None without a base."""
    return next(iter(rows_for(result.scores, result.manifest.metrics[0].name)), None)


def subject(manifest: Manifest) -> str:
    """Return the line under a title: the model, the data, the target and its positive class."""
    target = quoted(manifest.target)
    if manifest.positive_class is not None:
        target += f" (positive class {quoted(manifest.positive_class)})"
    elif manifest.classes:
        target += f" ({len(manifest.classes):,} classes)"
    size = f"{counted(manifest.n_rows, 'row')}, {counted(len(manifest.features), 'feature')}"
    source = "" if manifest.data == UNNAMED_TABLE else f" on {quoted(manifest.data)}"
    return f"Model {quoted(manifest.model)} predicting {target}{source}: {size}."


def unfinished(missing: Sequence[str], what: str = "study") -> list[str]:
    """Return the sentence on missing children, if there are any."""
    if not missing:
        return []
    runs = f"{counted(len(missing), 'run')} {agree(missing, 'is', 'are')} missing"
    return [f"This {what} is unfinished: {runs} ({listed(missing)}). What follows may change."]


def failed(failures: Sequence[tuple[str, str]], noun: str = "run") -> list[str]:
    """Return the sentence on failed runs, if there are any."""
    if not failures:
        return []
    return [f"{counted(len(failures), noun)} failed: {listed(name for name, _ in failures)}."]


def no_skill(result: StudyResult) -> list[str]:
    """Return the sentence on a base that does not beat the baseline, if it does not."""
    how = lack_of_skill(first_scores(result))
    sentence = f"The base model does not beat the no-skill baseline{how}, so its ranking says little."
    return [sentence] if how else []


def lack_of_skill(base: Any) -> str:
    """Return the figures that show that a model does not beat the baseline; nothing if it does."""
    if base is None or math.isnan(base.gain) or (base.gain > 0 and not base.ci_low <= 0):
        return ""
    metric = Metric(base.metric)
    scores = f"{metric.label} {metric.score(base.base_score)} against {metric.score(base.baseline)}"
    if base.gain > 0:
        return (
            f" by more than noise ({scores}; 95% interval of the gain {interval(base.ci_low, base.ci_high)})"
        )
    return f" ({scores}; {metric.better})"


def leads(result: StudyResult) -> list[str]:
    """Return what a reader must know before anything else."""
    return unfinished(result.missing) + no_skill(result) + failed(result.failures)


def findings(result: StudyResult) -> list[str]:
    """Return what the ablations show, most useful first."""
    base = first_scores(result)
    if base is None:
        return []
    rows = rows_for(result.importance, base.metric)
    return [
        score_sentence(base),
        *_logged(base),
        *headline(result, rows),
        *_dominant(result, base, rows),
        *heavy_rows(result),
        *_verdicts(rows),
        *_by_chance(rows),
    ]


def score_sentence(base: Any, whose: str = "The base model’s") -> str:
    """Return a base score beside its no-skill baseline."""
    metric = Metric(base.metric)
    sentence = f"{whose} {metric.label} is {metric.score(base.base_score)}"
    if not math.isnan(base.baseline):
        sentence += f", against {metric.score(base.baseline)} for a no-skill baseline"
    return f"{sentence} ({metric.better})."


def _logged(base: Any) -> list[str]:
    if math.isnan(base.logged_score):
        return []
    return [
        f"The logged model itself scores {Metric(base.metric).score(base.logged_score)} on the same test "
        "rows, but it may have been trained on them. Every other figure comes from retrained copies."
    ]


def _named(rows: Sequence[Any], verdict: str, kind: str = "feature") -> list[str]:
    return [row.feature for row in rows if row.verdict == verdict and row.kind == kind]


def headline(result: StudyResult, rows: Sequence[Any]) -> list[str]:
    """Return the sentence on which features are important, once any has been scored."""
    if important := _named(rows, "important"):
        share = f"{len(important):,} of {counted(len(result.manifest.features), 'feature')}"
        return [f"{share} {agree(important, 'is', 'are')} important: {listed(important)}."]
    scored = [row for row in rows if row.verdict != "failed"]
    return [_nothing_important(result, scored)] if scored else []


def _verdicts(rows: Sequence[Any]) -> list[str]:
    sentences = []
    for kind in ("group", "cluster"):
        if joint := _named(rows, "important", kind):
            subsets = agree(joint, f"The {kind} {{}} is", f"The {kind}s {{}} are").format(listed(joint, 3))
            sentences.append(f"{subsets} important when dropped whole.")
    if redundant := _named(rows, "redundant"):
        sentences.append(
            f"{listed(redundant, 3)} {agree(redundant, 'is', 'are')} redundant: related features stand in "
            f"for {agree(redundant, 'it', 'each')}, but a whole cluster cannot go."
        )
    if harmful := _named(rows, "harmful")[::-1]:
        sentences.append(
            f"The model does better without {agree(harmful, '', 'any one of ')}{listed(harmful, 3)}."
        )
    negligible = _named(rows, "negligible")
    if len(negligible) > 1:
        sentences.append(
            f"{len(negligible):,} features are negligible one at a time. They cannot all be dropped together "
            "on this evidence: backward elimination (featimp eliminate) tests that."
        )
    elif negligible:
        sentences.append(f"{quoted(negligible[0])} is negligible while the other features stay.")
    return sentences


def _nothing_important(result: StudyResult, rows: Sequence[Any]) -> str:
    if all(math.isnan(row.ci_low) for row in rows):
        return "These folds allow no interval, so no delta can be told from noise."
    metric = next(info for info in result.manifest.metrics if info.name == rows[0].metric)
    if not metric.stepwise and (covered := _covered(result, rows)):
        return covered
    verdicts = {row.verdict for row in rows}
    if "inconclusive" not in verdicts or verdicts & {"important", "harmful"}:
        return "No feature is important on its own."
    sentence = "No feature is clearly important: allowing for their number, no delta can be told from noise."
    if metric.name == "accuracy":
        total = result.manifest.sampling.test_rows
        if (count := round(rows[0].delta * total)) > 0:
            sentence += f" The top feature’s delta comes to about {count:,} of {total:,} test rows."
    if metric.stepwise:
        label = Metric(metric.name).title
        sentence += (
            f" {label} moves only when a predicted class changes; a metric on probabilities sees more."
        )
    elif not no_skill(result):
        sentence += " The features may cover for each other, or the rows may be too few to tell."
    return sentence


def _covered(result: StudyResult, rows: Sequence[Any]) -> str:
    """Return the sentence on a model that has skill and needs no single feature for it, if this is one."""
    [base] = rows_for(result.scores, rows[0].metric) or [None]
    features = [row for row in rows if row.kind == "feature"]
    if base is None or not base.ci_low > 0 or len(features) < len(result.manifest.features):
        return ""
    limit = _OVERLAP * base.gain
    if sum(max(row.delta, 0) for row in features) > limit or not all(row.ci_high < limit for row in features):
        return ""
    kept = min(99, math.floor(100 * (1 - max(row.delta for row in features) / base.gain)))
    return (
        "No feature is important on its own, because the features cover for each other: without any one of "
        f"them, the model keeps {kept}% or more of its gain over the baseline. "
        "To find a few that are enough, run featimp eliminate."
    )


def _by_chance(rows: Sequence[Any]) -> list[str]:
    names = [row.feature for row in rows if row.verdict == "inconclusive" and row.ci_low > 0]
    if not names:
        return []
    return [
        f"{listed(names, 3)} {agree(names, 'is', 'are')} inconclusive despite "
        f"{agree(names, 'an interval', 'intervals')} above zero: "
        f"among {len(rows):,} tests, that can be chance."
    ]


def _dominant(result: StudyResult, base: Any, rows: Sequence[Any]) -> list[str]:
    features = [row for row in rows if row.kind == "feature" and row.verdict != "failed"]
    gain = base.gain if base.gain > 0 else math.inf
    dominant = [row for row in features if row.verdict == "important" and row.delta >= _ALONE * gain]
    if not dominant and len(features) > 1 and features[0].verdict == "important":
        top, second = features[:2]
        if top.delta >= _LEAD * second.delta and not top.delta < _WITH_LEAD * base.gain:
            dominant = [top]
    if not dominant:
        # Two copies of a leak hide each other, and show only as a cluster.
        half = math.ceil(len(result.manifest.features) / 2)
        small = {s.name for s in result.manifest.subsets if s.kind == "cluster" and len(s.members) <= half}
        clusters = [row for row in rows if row.kind == "cluster" and row.feature in small]
        dominant = [row for row in clusters if row.verdict == "important" and row.delta >= _ALONE * gain]
    metric = Metric(base.metric)
    return [
        f"The model leans heavily on {'the cluster ' * (row.kind == 'cluster')}{quoted(row.feature)}. "
        f"Is it known at prediction time? If not, expect {metric.label} {metric.score(row.score)}, "
        f"the score without it, rather than {metric.score(row.base_score)}."
        for row in dominant[:3]
    ]


def heavy_rows(result: StudyResult) -> list[str]:
    """Return the sentence on a few rows that carry the loss, if they do."""
    heavy = result.heavy_rows
    if heavy is None:
        return []
    by_mae = [] if result.mae_importance is None else list(result.mae_importance.itertuples())
    important = _named(by_mae, "important")
    verdict = f"{listed(important)} {agree(important, 'is', 'are')}" if important else "no feature is clearly"
    joint = _named(by_mae, "important", "cluster")
    clusters = (
        f" Dropped whole, {listed(joint, 3)} {agree(joint, 'is', 'are')} important by MAE." if joint else ""
    )
    return [
        f"Just {counted(heavy.rows, 'row')} {'holds' if heavy.rows == 1 else 'hold'} "
        f"{number(100 * heavy.share, 0)}% of the squared error, which can sway a ranking built on it. "
        f"In the ranking by MAE, which they sway less, {verdict} important.{clusters}"
    ]
