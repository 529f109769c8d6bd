"""What the command line and the Python functions both ask for, and the plan that follows from it."""

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from featimp_mlflow import __version__
from featimp_mlflow.core.folds import COPIES, Split
from featimp_mlflow.core.inputs import Labelled, make_problem
from featimp_mlflow.core.labels import label_text
from featimp_mlflow.core.metrics import Metric, choose_metrics
from featimp_mlflow.core.problem import Problem
from featimp_mlflow.core.records import Manifest, MetricInfo, Subset
from featimp_mlflow.core.subsets import named_groups
from featimp_mlflow.data.limits import check_limits
from featimp_mlflow.data.remarks import remarks
from featimp_mlflow.engines.choice import Engine
from featimp_mlflow.engines.estimators import check_weights, final_estimator, prepared, responses
from featimp_mlflow.engines.retraining import frozen_learners
from featimp_mlflow.errors import InputError
from featimp_mlflow.execution.pools import Compute
from featimp_mlflow.models.steps import Readers

_LIBRARIES = ("sklearn", "numpy", "scipy", "pandas", "mlflow", "lightgbm", "xgboost")


@dataclass(frozen=True)
class Tracking:
    """Where and how a run is stored."""

    uri: Any = None
    experiment: str | None = None
    run_name: str | None = None
    tags: Mapping[str, Any] | None = None
    models: str = "base"
    resume: str | None = None
    sweep_id: str | None = None
    adopted_id: str | None = None
    """The run that `mlflow run` made for us."""

    def __post_init__(self) -> None:
        if self.models not in ("none", "base", "all"):
            raise InputError(
                f"tracking.models (models in Python) is {self.models!r}. Set it to none, base or all."
            )


@dataclass(frozen=True)
class About:
    """How a run describes itself."""

    data: str
    target: str
    model: str
    config: Mapping[str, Any]
    settings: Mapping[str, str]
    notes: tuple[str, ...] = ()
    command: str | None = None
    name: str | None = None


@dataclass(frozen=True)
class Request:
    """What a study and an elimination have in common."""

    model: Any
    data: Labelled
    split: Split
    about: About
    seed: int
    scoring: Any = None
    feature_groups: Any = None
    positive_class: Any = None
    engine: str = "auto"
    compute: Compute = field(default_factory=Compute)
    tracking: Tracking | None = None
    progress: bool = False
    readers: Readers | None = None
    """Lets a logged model read a file's cells as the study did."""


@dataclass(frozen=True)
class Plan:
    """A request that has passed every check that needs no fit."""

    request: Request
    model: Any
    problem: Problem
    metrics: tuple[Metric, ...]
    groups: list[Subset]
    notes: tuple[str, ...]

    def manifest(
        self,
        engine: Engine,
        metrics: tuple[MetricInfo, ...],
        subsets: tuple[Subset, ...],
        notes: Sequence[str],
    ) -> Manifest:
        """Say what the run sets out to do."""
        about, problem, split = self.request.about, self.problem, self.request.split
        classes = tuple(map(label_text, problem.classes.tolist()))
        loaded = (name for name in _LIBRARIES if name in sys.modules)
        versions = {name.replace("sklearn", "scikit-learn"): sys.modules[name].__version__ for name in loaded}
        return Manifest(
            data=about.data,
            target=about.target,
            task=problem.task,
            classes=classes,
            positive_class=classes[problem.positive] if problem.task == "binary" else None,
            n_rows=len(problem.y),
            features=problem.features,
            model=about.model,
            split=split.description,
            sampling=split.sampling,
            metrics=metrics,
            subsets=subsets,
            engine=engine.name,
            engine_reason=engine.reason,
            removal=engine.removal,
            seed=problem.seed,
            target_sd=float(problem.codes.std()) if problem.task == "regression" else None,
            notes=(*self.notes, *notes),
            settings=dict(about.settings),
            command=about.command,
            name=about.name or f"{about.model} on {about.data}",
            versions={"featimp": __version__, "python": platform.python_version(), **versions},
        )


def make_plan(request: Request) -> Plan:
    """Check a request."""
    data = request.data
    problem = make_problem(data, request.split, request.seed, request.positive_class)
    check_limits(data.X, len(problem.classes))
    model = prepared(request.model, request.seed)
    if data.weights is not None:
        check_weights(model)
    metrics, left_out = choose_metrics(request.scoring, problem, responses(model))
    groups = named_groups(request.feature_groups, problem.features)
    notes = (*request.about.notes, *remarks(data.X, data.y, problem.task, problem.features), *left_out)
    if frozen := [type(final_estimator(part.estimator)).__name__ for part in frozen_learners(request.model)]:
        notes += (
            f"The frozen {' and '.join(frozen)} may have seen the test rows, so each fold retrains it.",
        )
    return Plan(request, model, problem, metrics, groups, (*notes, *related_rows(request.split)))


def related_rows(split: Split) -> list[str]:
    """Say which rows belong together, and whether the user's own split parts them."""
    if split.units is None or split.unit not in ("groups", COPIES):
        return []
    if parted := split.straddling:
        how = "are copies of training rows" if split.unit == COPIES else "share a group with training rows"
        return [f"{parted:,} test rows {how}, so the scores are optimistic for new cases."]
    copies = len(split.units) - len(np.unique(split.units))
    kept = f"{copies:,} rows are copies of others, and stay with them on one side of each split."
    return [kept] if split.unit == COPIES else []
