"""Which metrics a study uses, and what each needs from the model."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import class_likelihood_ratios, get_scorer, get_scorer_names, make_scorer

from featimp_mlflow.core import influence
from featimp_mlflow.core.fingerprints import recipe_digest
from featimp_mlflow.core.influence import Scored, Truth
from featimp_mlflow.core.labels import label_text
from featimp_mlflow.core.problem import Problem, Response
from featimp_mlflow.core.records import IntervalMethod
from featimp_mlflow.errors import InputError, did_you_mean

Formula = Callable[[Truth, np.ndarray], Scored]
KEY = "metrics (scoring in Python)"
MAE = "neg_mean_absolute_error"

_FORMULAS: dict[str, tuple[Formula, IntervalMethod]] = {
    "neg_brier_score": (influence.brier, "rows"),
    "neg_log_loss": (influence.log_loss, "rows"),
    "accuracy": (influence.accuracy, "rows"),
    "roc_auc": (influence.auc, "delong"),
    "roc_auc_ovr": (influence.auc_against_rest, "delong"),
    "roc_auc_ovr_weighted": (partial(influence.auc_against_rest, weighted=True), "delong"),
    "r2": (influence.r2, "delta_method"),
    "neg_root_mean_squared_error": (influence.root_squared_error, "delta_method"),
    "neg_mean_squared_error": (influence.squared_error, "rows"),
    MAE: (influence.absolute_error, "rows"),
    "neg_mean_absolute_percentage_error": (influence.percentage_error, "rows"),
    **{
        name: (partial(influence.from_counts, formula), "delta_method")
        for name, formula in influence.COUNTED.items()
    },
}
_ONE_SIDED = ("f1", "precision", "recall", "jaccard")
_FOR_MORE_CLASSES = {
    "roc_auc": "roc_auc_ovr",
    "positive_likelihood_ratio": "balanced_accuracy",
    "neg_negative_likelihood_ratio": "balanced_accuracy",
    **{name: f"{name}_macro" for name in _ONE_SIDED},
}
_USUAL_NAMES = {
    "auc": "roc_auc",
    "brier": "neg_brier_score",
    "logloss": "neg_log_loss",
    "mae": MAE,
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mcc": "matthews_corrcoef",
}


@dataclass(frozen=True)
class Metric:
    """A scorer, and how it is computed."""

    name: str
    scorer: Any
    response: Response | None
    """None for a scorer that needs the fitted model or X."""
    standard: str | None
    """scikit-learn's name for it, when it has a formula here. `name` may be the user's own."""
    interval: IntervalMethod
    companion: bool = False
    definition: str = ""
    """As in `MetricInfo`."""

    @property
    def formula(self) -> Formula | None:
        """How a whole matrix of predictions is scored; None when the scorer must be called."""
        return _FORMULAS[self.standard][0] if self.standard else None

    @property
    def stepwise(self) -> bool:
        """Whether it moves only when a predicted class changes."""
        return self.standard == "accuracy" or self.standard in influence.COUNTED


def choose_metrics(
    scoring: Any, problem: Problem, offered: frozenset[Response]
) -> tuple[tuple[Metric, ...], tuple[str, ...]]:
    """Return the metrics for `scoring`, and notes on any default that these folds cannot give."""
    if scoring is not None:
        metrics = tuple(_metric(name, scorer, problem, offered) for name, scorer in _named(scoring).items())
        for metric in metrics:
            if why := _undefined(metric.standard, problem):
                raise InputError(
                    f"{metric.name} is undefined here: {why}. Use fewer folds, or set {KEY} to another."
                )
        return metrics, ()
    reasons = {name: _undefined(name, problem) for name in _defaults(problem, offered)}
    return (
        tuple(_metric(name, name, problem, offered) for name, why in reasons.items() if not why),
        tuple(f"{name} is left out: {why}." for name, why in reasons.items() if why),
    )


def on_other_folds(metrics: tuple[Metric, ...], problem: Problem) -> tuple[Metric, ...]:
    """Those of the metrics that another problem's folds can give."""
    return tuple(
        metric if metric.formula else replace(metric, interval=_general_interval(problem))
        for metric in metrics
        if not _undefined(metric.standard, problem)
    )


def _general_interval(problem: Problem) -> IntervalMethod:
    return "corrected_t" if len(problem.folds) >= 3 else "jackknife"


def mae_companion() -> Metric:
    """The metric that a study adds when a few rows carry much of the squared error."""
    return Metric(MAE, get_scorer(MAE), "predict", MAE, _FORMULAS[MAE][1], companion=True)


def _defaults(problem: Problem, offered: frozenset[Response]) -> list[str]:
    if problem.task == "regression":
        return ["r2", MAE, "neg_root_mean_squared_error"]
    if "predict_proba" in offered:
        auc = "roc_auc" if problem.task == "binary" else "roc_auc_ovr"
        return ["neg_brier_score", "neg_log_loss", auc, "accuracy"]
    if problem.task == "binary" and "decision_function" in offered:
        return ["roc_auc", "accuracy"]
    return ["accuracy"]


def _named(scoring: Any) -> dict[str, Any]:
    if isinstance(scoring, Mapping):
        named = {str(name): scorer for name, scorer in scoring.items()}
    else:
        listed = sorted(scoring, key=str) if isinstance(scoring, set | frozenset) else scoring
        named = {}
        for scorer in listed if isinstance(listed, list | tuple) else [listed]:
            function = getattr(scorer, "_score_func", scorer)
            name = scorer if isinstance(scorer, str) else getattr(function, "__name__", "score").strip("<>")
            if named.setdefault(name, scorer) != scorer:
                raise InputError(f"two scorers are both called {name!r}. Give scoring as a dict of names.")
    if not named:
        raise InputError(f"{KEY} is empty. Name at least one scorer, or leave it unset for the defaults.")
    return named


def _metric(name: str, given: Any, problem: Problem, offered: frozenset[Response]) -> Metric:
    scorer = _by_name(given, problem) if isinstance(given, str) else given
    if not callable(scorer) or str(getattr(scorer, "__module__", "")).endswith(
        ("metrics._classification", "metrics._regression", "metrics._ranking")
    ):
        raise InputError(
            f"{name!r} is not a scorer. Give a scorer's name, make_scorer(metric), "
            "or a function of (model, X, y)."
        )
    # A scorer from make_scorer sees nothing but predictions, so any engine can serve it.
    wanted = getattr(scorer, "_response_method", ())
    wanted = (wanted,) if isinstance(wanted, str) else tuple(wanted)
    response = next((method for method in wanted if method in offered), None)
    if wanted and response is None:
        raise InputError(
            f"{name} needs {' or '.join(wanted)}, which this model does not have. "
            f"Choose another model, or set {KEY} to one of {', '.join(_defaults(problem, offered))}."
        )
    if isinstance(given, str) and given in _FORMULAS:
        meant = (
            [given, label_text(problem.classes.tolist()[problem.positive])] if given in _ONE_SIDED else given
        )
        definition = "" if meant == name else recipe_digest(meant)
        return Metric(name, scorer, response, given, _FORMULAS[given][1], definition=definition)
    if problem.weights is not None and not _takes(getattr(scorer, "_score_func", scorer), "sample_weight"):
        raise InputError(
            f"the scorer {name!r} takes no sample_weight. Add that argument, or drop the weights."
        )
    definition = recipe_digest([scorer, getattr(scorer, "_score_func", None)])
    return Metric(name, scorer, response, None, _general_interval(problem), definition=definition)


def _takes(function: Any, argument: str) -> bool:
    parameters = inspect.signature(function).parameters
    return argument in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _by_name(name: str, problem: Problem) -> Any:
    names = get_scorer_names()
    if name not in names:
        hint = did_you_mean(_USUAL_NAMES.get(name.casefold(), name), names)
        raise InputError(f"no metric is named {name!r}.{hint} Set {KEY} to scikit-learn scorer names.")
    scorer = get_scorer(name)
    if scorer._score_func.__module__.endswith("_regression") != (problem.task == "regression"):
        usual = ", ".join(_defaults(problem, frozenset({"predict_proba"})))
        raise InputError(f"{name} does not suit a {problem.task} target. Set {KEY} to one such as {usual}.")
    if name.endswith("_samples"):
        raise InputError(
            f"{name} is for rows with several labels each. Set {KEY} to {name.replace('_samples', '_macro')}."
        )
    if problem.task == "multiclass" and name in _FOR_MORE_CLASSES:
        raise InputError(
            f"{name} is for two classes, and the target has {len(problem.classes)}. "
            f"Set {KEY} to {_FOR_MORE_CLASSES[name]}."
        )
    if problem.task == "binary" and _takes(scorer._score_func, "pos_label") and name not in _FORMULAS:
        scorer = copy.copy(scorer)
        scorer._kwargs = {**scorer._kwargs, "pos_label": problem.classes.tolist()[problem.positive]}
    if name.endswith("likelihood_ratio"):
        # These scorers take no positive class, and would use the last.
        labels = problem.classes[[1 - problem.positive, problem.positive]].tolist()
        scorer = make_scorer(_likelihood_ratio, labels=labels, positive=name.startswith("positive"))
    return scorer


def _likelihood_ratio(
    y: np.ndarray, predicted: np.ndarray, labels: list[Any], positive: bool, sample_weight: Any = None
) -> float:
    ratios = class_likelihood_ratios(
        y, predicted, labels=labels, sample_weight=sample_weight, replace_undefined_by=1.0
    )
    return ratios[0] if positive else -ratios[1]


def _undefined(name: str | None, problem: Problem) -> str | None:
    if name not in ("r2", "roc_auc", "roc_auc_ovr", "roc_auc_ovr_weighted"):
        return None
    for number, fold in enumerate(problem.folds, 1):
        rows = fold.test if problem.weights is None else fold.test[problem.weights[fold.test] > 0]
        y = problem.codes[rows]
        if name == "r2" and (y == y[:1]).all():
            return f"the target does not vary in the test rows of fold {number}"
        if name != "r2" and not (counts := np.bincount(y, minlength=len(problem.classes))).all():
            return f"fold {number} has no test row of class {str(problem.classes[counts.argmin()])!r}"
    return None
