"""What a model with no feature predicts: the baseline, and the ablation that takes everything away."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from featimp_mlflow.core.problem import Predictions, Problem, Response


def prior_of(problem: Problem, train: np.ndarray) -> np.ndarray:
    """The training rows' class shares, or their mean target."""
    weights = None if problem.weights is None else problem.weights[train]
    if problem.task == "regression":
        return np.asarray(np.average(problem.codes[train], weights=weights))
    totals = np.bincount(problem.codes[train], weights, minlength=len(problem.classes))
    return totals / totals.sum()


def no_skill(prior: np.ndarray, n_test: int, needs: Iterable[Response]) -> Predictions:
    """Predict the prior for every test row."""
    row: dict[str, Any] = {"predict": prior}
    if prior.ndim:
        logs = np.log(prior.clip(min=np.finfo(float).eps))
        decision = logs[1] - logs[0] if len(logs) == 2 else logs
        row = {"predict": prior.argmax(), "predict_proba": prior, "decision_function": decision}
    return {name: np.full((1, n_test, *np.shape(row[name])), row[name]) for name in needs}
