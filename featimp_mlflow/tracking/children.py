"""What each kind of child shows in the MLflow UI."""

from collections.abc import Mapping

import numpy as np

from featimp_mlflow.core.intervals import deltas
from featimp_mlflow.core.records import (
    AblationRecord,
    BaseRecord,
    FoldScores,
    Manifest,
    OddsRecord,
    RoundRecord,
)
from featimp_mlflow.tracking import runs
from featimp_mlflow.tracking.runs import Child

_OURS = ("score", "delta", "ci_low", "ci_high", "p_value", "n_features")


def scores(manifest: Manifest, metrics: Mapping[str, FoldScores]) -> dict[str, float]:
    """Each metric's mean under its own name, and the first one's also as `score`."""
    means = {name: float(np.mean(own.scores)) for name, own in metrics.items()}
    keyed = {runs.safe_key(f"scorer_{name}" if name in _OURS else name): mean for name, mean in means.items()}
    return {**keyed, "score": means[manifest.metrics[0].name]}


def _params(manifest: Manifest) -> dict[str, str]:
    return {"model": manifest.model, "metric": manifest.metrics[0].name}


def base_child(manifest: Manifest, record: BaseRecord) -> Child:
    metrics = {**scores(manifest, record.metrics), "delta": 0, "ci_low": 0, "ci_high": 0}
    return Child("base", "base", record, metrics, {**_params(manifest), "kind": "base"})


def ablation_child(manifest: Manifest, base: BaseRecord, record: AblationRecord) -> Child:
    first, subset, metrics = manifest.metrics[0], record.subset, {}
    if record.error is None:
        found = deltas(base.metrics[first.name], [record.metrics[first.name]], first, manifest.sampling)
        metrics = scores(manifest, record.metrics)
        metrics |= {"delta": found.mean[0], "ci_low": found.low[0], "ci_high": found.high[0]}
    params = {**_params(manifest), "kind": subset.kind, "feature": subset.name}
    return Child("ablation", subset.child, record, metrics, params, record.error, {runs.FEATURE: subset.name})


def odds_child(record: OddsRecord) -> Child:
    metrics = {} if record.error else {"terms": len(record.terms)}
    return Child("odds", "odds", record, metrics, {"kind": "odds", "method": record.method}, record.error)


def round_child(manifest: Manifest, record: RoundRecord, left: int, table: str) -> Child:
    """`left` is the number of features after the round, and `table` its deltas as CSV."""
    name, files = f"round {record.number}", {"importance.csv": table}
    if record.removed is None:
        return Child("round", name, record, {}, _params(manifest), "every retrain failed", files=files)
    metrics = {**scores(manifest, record.after), "n_features": left}
    metrics["delta"] = scores(manifest, record.before)["score"] - metrics["score"]
    params = {**_params(manifest), "kind": "round", "feature": record.removed.name}
    return Child("round", f"{name}: {record.removed.child}", record, metrics, params, files=files)
