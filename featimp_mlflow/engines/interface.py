"""What every shortcut engine is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from featimp_mlflow.core.problem import Predictions, Response, Table


@dataclass(frozen=True)
class Design:
    """One fold after column-wise preprocessing, as the final estimator would receive it.

    A shortcut engine gets float64 arrays in either memory order, or CSR matrices, and changes neither.
    The linear and logistic engines also take `Deferred` rows, which are all finite.
    """

    X_train: Table
    X_test: Table
    y_train: np.ndarray
    """The user's labels, or the target after any transformation."""
    weights: np.ndarray | None
    """The training rows' sample weights."""
    seed: int
    fold: int
    origins: np.ndarray | None = None
    """For each column, the position of its feature; negative if it has none."""


class Solver(Protocol):
    """One fold's base fit, from which subsets follow. Several threads may call it at once."""

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""

    def predict(self, drops: Sequence[np.ndarray], needs: frozenset[Response]) -> Predictions:
        """Predict the test rows once for each array of design columns to take away.

        An empty array is the base; no array holds every column. Classes are those of
        `np.unique(y_train)`.
        """


class Shortcut(Protocol):
    """A module that holds one shortcut engine.

    Where taking a column away means removing it, its solver also has `without(columns)`, which
    returns the solver of the design less those columns and reuses the work done so far.
    A solver that holds the training rows may also have `progress`, that work without the rows,
    whose `on(design)` gives the solver back.
    """

    BATCH: int
    """The most subsets worth giving to one `predict` call."""

    def refusal(self, estimator: Any, design: Design) -> str | None:
        """Say in a clause why this engine cannot, or should not, take this estimator and design."""

    def solver(self, estimator: Any, design: Design) -> Solver:
        """Fit the base. The estimator is seeded and unfitted, and is left so."""

    def disagreement(self, solver: Any, model: Any, design: Design) -> str | None:
        """Say in a clause how the base differs from `model`, the estimator's own fit, or return None."""
