"""Several studies side by side: labels, paired scores, and which features matter where."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from featimp_mlflow.core.intervals import estimate
from featimp_mlflow.core.records import UNNAMED_TABLE, BaseRecord, Manifest
from featimp_mlflow.core.results import ComparisonResult, StudyResult

NOT_RUN = "it has not run"
"""In place of an error, for a job of a stopped sweep."""
_OTHER_SCALE = 5
"""Targets whose standard deviations differ by this factor are in other units, whatever their names."""
_SCORES = ["study", "metric", "base_score", "se", "baseline", "behind_best", "ci_low", "ci_high", "run_id"]


def labels(manifests: Sequence[Manifest], names: Sequence[str | None]) -> list[str]:
    """Label studies by the run names that the user gave them, else by the settings that differ."""
    chosen = [None if name in _usual_names(m) else name for m, name in zip(manifests, names, strict=True)]
    given = list(filter(None, chosen))
    if len(set(given)) < len(given):
        chosen = [None] * len(chosen)
    settings = [{"data": m.data, "target": m.target, "model": m.model, **m.settings} for m in manifests]
    keys: list[str] = []
    for key in dict.fromkeys(key for each in settings for key in each):
        # A key that splits the studies no further, as the target does after the data, says nothing new.
        distinct = (
            len({tuple(each.get(k) for k in some) for each in settings}) for some in (keys, [*keys, key])
        )
        if next(distinct) < next(distinct):
            keys.append(key)
    said = [
        own or _settings_label(each, keys) or name or manifest.name
        for own, each, name, manifest in zip(chosen, settings, names, manifests, strict=True)
    ]
    counts = Counter(said)
    return [
        label if counts[label] == 1 else f"{label} ({(manifest.run_id or '')[:6]})"
        for label, manifest in zip(said, manifests, strict=True)
    ]


def _usual_names(manifest: Manifest) -> tuple[str, ...]:
    """What a study is called when nobody names it."""
    if manifest.data == UNNAMED_TABLE:
        return manifest.model, f"{manifest.model} for {manifest.target}"
    return (f"{manifest.model} on {manifest.data}",)


def _settings_label(settings: dict[str, str], keys: list[str]) -> str:
    # Only changed settings are stored, so a study that has none of these keys left them all alone.
    own = {key: _short(settings[key]) for key in keys if key in settings} or dict.fromkeys(keys, "default")
    return ", ".join(f"{key.removeprefix('model.params.')}={value}" for key, value in own.items())


def _short(value: str) -> str:
    """A sampled hyperparameter has sixteen digits."""
    try:
        return f"{float(value):.4g}" if len(value) > 12 else value
    except ValueError:
        return value


def _same(manifests: Sequence[Manifest], *keys: str) -> bool:
    return len({tuple(manifest.fingerprints[key] for key in keys) for manifest in manifests}) == 1


def _shared_metric(manifests: Sequence[Manifest]) -> str | None:
    # An error in dollars and one in kilograms share a name, and nothing else.
    if len({(manifest.task, manifest.target, manifest.classes) for manifest in manifests}) > 1:
        return None
    spreads = [manifest.target_sd for manifest in manifests if manifest.target_sd]
    if spreads and max(spreads) > _OTHER_SCALE * min(spreads):
        return None
    own = [[(m.name, m.definition) for m in manifest.metrics if not m.companion] for manifest in manifests]
    return next((metric[0] for metric in own[0] if all(metric in others for others in own)), None)


def _behind(best: BaseRecord, other: BaseRecord, manifest: Manifest, name: str) -> tuple[float, float]:
    """The paired interval of the best score less another, from sums over the same blocks of rows."""
    metric = next(metric for metric in manifest.metrics if metric.name == name)
    differences = np.subtract(best.metrics[name].scores, other.metrics[name].scores)
    pairs = list(zip(best.block_sums[name], other.block_sums[name], strict=True))
    variances, df = np.zeros(len(pairs)), None
    if all(len(a) == len(b) > 1 for a, b in pairs):
        variances = np.array([np.square(np.subtract(a, b)).sum() * len(a) / (len(a) - 1) for a, b in pairs])
        sampling = manifest.sampling
        df = sum(len(a) - 1 for a, _ in pairs) * sampling.distinct_units / sum(sampling.units)
    else:
        metric = replace(metric, interval="corrected_t")
    found = estimate(differences[None], variances[None], metric, manifest.sampling, df)
    return float(found.low[0]), float(found.high[0])


def _scores(
    studies: dict[str, StudyResult], bases: dict[str, BaseRecord], shared: str | None
) -> pd.DataFrame:
    rows = {}
    for label, study in studies.items():
        name = shared or study.manifest.metrics[0].name
        own = study.scores.set_index("metric").loc[name, ["base_score", "se", "baseline"]]
        rows[label] = [label, name, *own, np.nan, np.nan, np.nan, study.manifest.run_id]
    scores = pd.DataFrame(rows.values(), columns=_SCORES)
    if shared is None:
        return scores
    scores = scores.sort_values("base_score", ascending=False, kind="stable", ignore_index=True)
    scores["behind_best"] = scores["base_score"].iloc[0] - scores["base_score"]
    best, *others = scores["study"]
    for row, label in enumerate(others, 1):
        manifest = studies[label].manifest
        if _same([studies[best].manifest, manifest], "target", "folds"):
            scores.loc[row, ["ci_low", "ci_high"]] = _behind(bases[best], bases[label], manifest, shared)
    return scores


def _features(table: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    own = table[table["kind"] == "feature"].merge(scores[["study", "metric"]])
    by_feature = own.assign(matters=own["verdict"] == "important").groupby("feature", sort=False)
    features = by_feature.agg(
        matters_in=("matters", "sum"), n_studies=("study", "size"), rank=("rank", "mean")
    )
    features = features.sort_values(
        ["matters_in", "rank"], ascending=[False, True], kind="stable"
    ).reset_index()
    matters = np.select(
        [features["matters_in"] == len(scores), features["matters_in"] > 0], ["all", "some"], "none"
    )
    return features.drop(columns="rank").assign(matters=matters)


def _notes(manifests: Sequence[Manifest], shared: str | None) -> tuple[str, ...]:
    notes = []
    if len({m.classes for m in manifests}) == 1 < len({m.positive_class for m in manifests}):
        notes.append("The positive class differs between the studies, so scores are not paired.")
    elif not _same(manifests, "target"):
        notes.append(
            "The data differ between the studies (other rows, target or weights), so scores are not paired."
        )
    elif not _same(manifests, "folds"):
        notes.append(
            "The folds differ between the studies, so a score is paired with the best only where they match."
        )
    if _same(manifests, "target") and not _same(manifests, "data"):
        notes.append("The data differ between the studies: the target is the same, and the features are not.")
    if shared is None:
        notes.append(
            "The studies share no metric that means the same on one target, so each keeps its own and they "
            "have no common scale."
        )
    elif any(manifest.metrics[0].name != shared for manifest in manifests):
        notes.append(
            f"The studies rank by different metrics, so they are compared on {shared}, which all have."
        )
    return tuple(notes)


def comparison_result(studies: dict[str, StudyResult], bases: dict[str, BaseRecord]) -> ComparisonResult:
    """Compare studies that each have their base, by label."""
    manifests = [study.manifest for study in studies.values()]
    shared = _shared_metric(manifests)
    scores = _scores(studies, bases, shared)
    tables = {label: study.importance for label, study in studies.items()}
    table = pd.concat(tables, names=["study"]).reset_index(level=0).reset_index(drop=True)
    return ComparisonResult(
        studies, shared, scores, table, _features(table, scores), _notes(manifests, shared)
    )
