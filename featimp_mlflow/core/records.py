"""What a study stores. Every table and chart is built from these records and nothing else."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from featimp_mlflow.core.problem import Task

FORMAT = 1
UNNAMED_TABLE = "a table from Python"
Kind: TypeAlias = Literal["feature", "group", "cluster"]
IntervalMethod: TypeAlias = Literal["rows", "delong", "delta_method", "jackknife", "corrected_t"]


@dataclass(frozen=True)
class Subset:
    """The features that one ablation takes away."""

    name: str
    kind: Kind
    members: tuple[str, ...]
    copied: bool = False
    """Whether it is a feature that another column repeats, perhaps in other units or labels."""

    @property
    def child(self) -> str:
        """The name of its child run."""
        return f"without {self.name}" if self.kind == "feature" else f"without {self.kind} {self.name}"


@dataclass(frozen=True)
class MetricInfo:
    """A metric of a study. Higher is always better."""

    name: str
    """The scorer's name, such as `neg_brier_score`."""
    interval: IntervalMethod
    tolerance: float
    """The size below which a delta is negligible."""
    stepwise: bool = False
    """Whether it moves only when a predicted class changes, as accuracy does."""
    companion: bool = False
    """Whether the study added it (MAE, when a few rows carry the loss). Not in `importance`."""
    definition: str = ""
    """A digest of what the name leaves open: the user's scorer, or the positive class of F1 and the like."""


@dataclass(frozen=True)
class Sampling:
    """What an interval needs to know about the folds."""

    units: tuple[int, ...]
    """Independent units (rows, groups or blocks of time) in each fold's test rows."""
    distinct_units: int
    test_rows: int
    """Distinct rows that were scored."""
    test_to_train: float
    unit: str
    """What a unit is: "rows", "groups", "blocks of time" or "sets of identical rows"."""


@dataclass(frozen=True)
class Manifest:
    """What a study set out to do: `study.json`, written before the first child."""

    data: str
    """The data set's name, such as `churn.csv`."""
    target: str
    task: Task
    classes: tuple[str, ...]
    positive_class: str | None
    n_rows: int
    features: tuple[str, ...]
    model: str
    """A short name: the preset's, or the final estimator's class."""
    split: str
    """The folds in words, such as "5-fold cross-validation, shuffled and stratified"."""
    sampling: Sampling
    metrics: tuple[MetricInfo, ...]
    subsets: tuple[Subset, ...]
    """The expected ablations: features in column order, then groups, then clusters."""
    engine: str
    engine_reason: str
    """One sentence on why that engine ran."""
    removal: str
    """One sentence on how a feature was taken away."""
    seed: int
    odds_skipped: str | None = None
    """One sentence on why there is no odds child; None when one is expected."""
    notes: tuple[str, ...] = ()
    """Sentences about the data and the model: columns set aside, rows dropped, and so on."""
    settings: dict[str, str] = field(default_factory=dict)
    """Flat settings, such as `model.params.C`. A comparison labels studies by those that differ."""
    command: str | None = None
    """The command line that repeats the study; None for a study run from Python."""
    name: str = ""
    run_id: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    """Digests under `data`, `target`, `folds`, `model` and `config`; at times `held_out` and `odds`."""
    elimination: "EliminationRule | None" = None
    target_sd: float | None = None
    """Of a quantity. It tells a price from its logarithm when both have one name."""
    format: int = FORMAT


@dataclass(frozen=True)
class FoldScores:
    """One metric on each fold."""

    scores: tuple[float, ...]
    variances: tuple[float, ...]
    """The variance of each fold's difference from the base; for the base, of its own score."""


@dataclass(frozen=True)
class AblationRecord:
    """One subset's scores, or the error that stopped it."""

    position: int
    """Its place in the expected subsets."""
    subset: Subset
    metrics: dict[str, FoldScores]
    error: str | None = None
    run_id: str | None = None


@dataclass(frozen=True)
class HeavyRows:
    """A few rows that carry much of the squared error."""

    rows: int
    share: float


@dataclass(frozen=True)
class BaseRecord:
    """The scores of the model with every feature."""

    metrics: dict[str, FoldScores]
    baseline: dict[str, FoldScores]
    """The no-skill model, paired with the base. A metric that it cannot be scored on is absent."""
    block_sums: dict[str, tuple[tuple[float, ...], ...]]
    """For each metric and fold, the score's influence summed over blocks of rows, to pair studies."""
    heavy_rows: HeavyRows | None = None
    logged: dict[str, float] = field(default_factory=dict)
    """A logged model's own scores on the same test rows, which it may have seen."""
    run_id: str | None = None


@dataclass(frozen=True)
class OddsTerm:
    """One coefficient, per original unit or against the reference level. None is "not available"."""

    feature: str
    """The column's name, or "(intercept)"."""
    level: str | None
    reference: str | None
    """The level that `level` is compared with."""
    outcome: str
    coef: float | None
    """None when the term is inestimable."""
    se: float | None
    low: float | None
    """The interval, on the log-odds scale."""
    high: float | None
    p_value: float | None
    sd: float | None
    """The sample standard deviation of the term's column."""
    vif: float | None
    note: str = ""
    """Why the term is unstable or inestimable, in a few words; empty when it is sound."""
    two_values: tuple[float, ...] = ()
    """The lower and the higher value of a numeric column that has just two."""


@dataclass(frozen=True)
class OddsRecord:
    """A logistic fit, or the error that stopped it."""

    terms: tuple[OddsTerm, ...]
    method: str
    """For the table's `method` column."""
    reference_class: str
    """The class that every outcome is compared with."""
    n_rows: int
    notes: tuple[str, ...] = ()
    """Sentences for the reader, such as that the classes are separable."""
    error: str | None = None
    run_id: str | None = None


@dataclass(frozen=True)
class EliminationRule:
    """When a backward elimination stops."""

    n_features: int | None
    tolerance: float | None
    keep: tuple[str, ...]
    test_rows: int
    """Rows held out from every choice."""


@dataclass(frozen=True)
class RoundRecord:
    """One round of an elimination: every remaining subset ablated, and the weakest removed."""

    number: int
    """From 1."""
    before: dict[str, FoldScores]
    ablations: tuple[AblationRecord, ...]
    removed: Subset | None
    """None when every retrain failed."""
    after: dict[str, FoldScores]
    run_id: str | None = None


@dataclass(frozen=True)
class ClosingRecord:
    """The end of an elimination: the full and the selected model on the held-out rows, if there are any."""

    start: dict[str, FoldScores]
    """The full model's cross-validated scores."""
    full: dict[str, FoldScores]
    selected: dict[str, FoldScores]
    """Paired with `full`."""
    metrics: tuple[MetricInfo, ...]
    sampling: Sampling | None
    baseline: dict[str, FoldScores] = field(default_factory=dict)
    """The no-skill model in cross-validation, paired with `start`."""
    test_baseline: dict[str, FoldScores] = field(default_factory=dict)
    """The no-skill model on the held-out rows, paired with `selected`."""
