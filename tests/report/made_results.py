"""Results made by hand, so that these tests know what every output should say."""

import math

import numpy as np
import pandas as pd

from featimp_mlflow.core.records import Manifest, MetricInfo, OddsRecord, OddsTerm, Sampling, Subset
from featimp_mlflow.core.results import ComparisonResult, EliminationResult, StudyResult

HOSTILE = (
    "<script>window.hacked=1</script>",
    '"><img src=x onerror="window.hacked=1">',
    "=1+1",
    "@SUM(1,2)",
    "$",
    r"$\frac{a$",
    "[/bold]",
    "007",
    "NA",
    "客户年龄",
    "long" + "x" * 292 + "tail",
    "a|b *c* [d](e) `f`",
    "\x1b[31mred\nline",
    "-2+3",
    "\U0001f9ec gene",
)
METRICS = ("neg_brier_score", "neg_log_loss", "roc_auc", "accuracy")
IMPORTANCE = [
    *("feature", "kind", "members", "metric", "base_score", "score", "delta"),
    *("ci_low", "ci_high", "p_value", "verdict", "rank", "run_id"),
]


def term(feature, coef, se=0.05, sd=1.0, level=None, reference=None, outcome="yes", note=""):
    if coef is None:
        return OddsTerm(feature, level, reference, outcome, None, None, None, None, None, sd, None, note)
    p = math.erfc(abs(coef / se) / math.sqrt(2))
    low, high = coef - 1.96 * se, coef + 1.96 * se
    return OddsTerm(feature, level, reference, outcome, coef, se, low, high, p, sd, 1.2, note)


def odds_table(terms):
    table = pd.DataFrame([vars(t) for t in terms]).astype(dict.fromkeys(["coef", "low", "high"], float))
    with np.errstate(over="ignore"):
        table["odds_ratio"], table["odds_ratio_per_sd"] = np.exp(table.coef), np.exp(table.coef * table.sd)
        table["ci_low"], table["ci_high"] = np.exp(table.low), np.exp(table.high)
    table["rank"] = (table.coef * table.sd).abs().rank(method="first", ascending=False).astype("Int64")
    return table.drop(columns=["low", "high", "sd"]).assign(method="maximum likelihood")


def study(names=("tenure", "contract", "age"), deltas=None, verdicts=None, metrics=METRICS, **options):
    """Deltas fall geometrically, with intervals of ±0.002. The base scores 0.14 against 0.2."""
    names = list(names)
    deltas = deltas or [0.01 * 0.8**place - 0.0003 for place in range(len(names))]
    verdicts = verdicts or ["important" if delta > 0.003 else "inconclusive" for delta in deltas]
    subsets = [Subset(name, "feature", (name,)) for name in names]
    found = [(s, d, v, n + 1) for n, (s, d, v) in enumerate(zip(subsets, deltas, verdicts, strict=True))]
    for members, delta in options.get("clusters", {}).items():
        subsets.append(Subset(" + ".join(members), "cluster", members))
        found.append((subsets[-1], delta, "important", len(subsets) - len(names)))
    gain, rows, scores = options.get("gain", 0.06), [], []
    for metric in metrics:
        base = -0.14 if metric.startswith("neg_") else 0.86
        logged = options.get("logged", math.nan)
        scores.append((metric, base, 0.003, base - gain, gain, gain - 0.01, gain + 0.01, logged))
        for subset, delta, verdict, rank in found:
            numbers = (base, base - delta, delta, delta - 0.002, delta + 0.002, math.erfc(abs(delta) * 700))
            rank = None if verdict == "failed" else rank
            rows.append(
                (subset.name, subset.kind, ", ".join(subset.members), metric, *numbers, verdict, rank, "")
            )
    terms = options.get("terms", [term(name, (-0.8) ** place) for place, name in enumerate(names)])
    manifest = Manifest(
        data="churn.csv",
        target=options.get("target", "churn"),
        task="binary",
        classes=("no", "yes"),
        positive_class="yes",
        n_rows=7043,
        features=tuple(names),
        model="linear",
        split="5-fold cross-validation, shuffled and stratified",
        sampling=Sampling((1409,) * 5, 7043, 7043, 0.25, "rows"),
        metrics=tuple(
            MetricInfo(m, "delong" if m == "roc_auc" else "rows", 5e-4, m == "accuracy") for m in metrics
        ),
        subsets=tuple(subsets),
        engine="refit",
        engine_reason="No shortcut fits this model.",
        removal="Each column was removed.",
        seed=0,
        odds_skipped=None if terms else "A regression has no odds ratios.",
        notes=options.get("notes", ("Set aside 'customerID': every value differs.",)),
        command="featimp data.path=churn.csv data.target=churn",
        versions={"scikit-learn": "1.9.0"},
    )
    columns = ["metric", "base_score", "se", "baseline", "gain", "ci_low", "ci_high", "logged_score"]
    return StudyResult(
        manifest,
        pd.DataFrame(rows, columns=IMPORTANCE).astype({"rank": "Int64"}),
        pd.DataFrame(scores, columns=columns),
        OddsRecord(tuple(terms), "maximum likelihood", "no", 7043) if terms else None,
        odds_table(terms) if terms else None,
    )


def wide_study(count):
    return study([f"feature_{number}" for number in range(count)])


def hostile_study():
    terms = [term(name, 1 - n / 20, level=name, reference=name) for n, name in enumerate(HOSTILE)]
    return study(HOSTILE, terms=terms, clusters={HOSTILE[:3]: 0.02}, target=HOSTILE[0], notes=HOSTILE)


def elimination(names=tuple("abcdefgh"), keep=3):
    left = np.arange(len(names), 0, -1)
    path = pd.DataFrame(
        {
            "round": range(len(names)),
            "n_features": left,
            "removed": ["", *names[:0:-1]],
            "score": -0.14 - 0.05 / left**2,
            "se": 0.004,
            "chosen": left == keep,
            "run_id": "",
        }
    )
    columns = ["metric", "full", "selected", "delta", "ci_low", "ci_high"]
    test = pd.DataFrame([("neg_brier_score", -0.141, -0.143, 0.002, -0.001, 0.005)], columns=columns)
    rule = "It is the smallest set within one standard error of the best."
    return EliminationResult(study(names).manifest, path, tuple(names[:keep]), rule, test, 1409)


def comparison(labels=("model=linear", "model=svm", "model=knn"), names=tuple("abcde"), shared=True):
    studies, scores = {}, []
    for place, label in enumerate(labels):
        metric = METRICS[0] if shared or not place else "r2"
        deltas = [0.01 * 0.7 ** (n * (1 + place / 2)) - 0.001 for n in range(len(names))]
        studies[label] = study(names, deltas, metrics=[metric])
        behind = 0.004 * place if shared else math.nan
        span = (behind - 0.005, behind + 0.005) if place else (math.nan, math.nan)
        scores.append((label, metric, -0.14 - 0.004 * place, 0.003, -0.2, behind, *span, ""))
    table = pd.concat([s.importance.assign(study=label) for label, s in studies.items()])[
        ["study", *IMPORTANCE]
    ]
    counts = (table.verdict == "important").groupby(table.feature, sort=False).sum()
    matters = np.select([counts == len(labels), counts > 0], ["all", "some"], "none")
    features = pd.DataFrame(
        {
            "feature": counts.index,
            "matters_in": counts.to_numpy(),
            "n_studies": len(labels),
            "matters": matters,
        }
    )
    columns = [
        "study",
        "metric",
        "base_score",
        "se",
        "baseline",
        "behind_best",
        "ci_low",
        "ci_high",
        "run_id",
    ]
    metric = METRICS[0] if shared else None
    return ComparisonResult(studies, metric, pd.DataFrame(scores, columns=columns), table, features)
