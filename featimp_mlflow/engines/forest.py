"""Random forests: fit the user's forest once, then regrow only what the held columns touched."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.utils.class_weight import compute_sample_weight

from featimp_mlflow.core.problem import Predictions, Response, Table
from featimp_mlflow.engines.acceptance import unknown_parameter
from featimp_mlflow.engines.forest_arrays import Rules, Tree, compact, encode, matches, read_rules
from featimp_mlflow.engines.interface import Design

BATCH = 16
MAX_SPARSE_CELLS = 25_000_000
"""A sparse design is made dense, at 8 bytes a cell."""

_CRITERIA = ("gini", "entropy", "log_loss", "squared_error")
_UNCOVERED: dict[str, Any] = {"max_leaf_nodes": None, "ccp_alpha": 0, "monotonic_cst": None}
_PARAMETERS = frozenset(
    {
        *_UNCOVERED,
        *("n_estimators", "criterion", "max_features", "max_depth", "min_impurity_decrease"),
        *("min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf"),
        *("bootstrap", "max_samples", "class_weight", "categorical_features"),
        *("oob_score", "n_jobs", "random_state", "verbose", "warm_start"),
    }
)


def refusal(estimator: Any, design: Design) -> str | None:
    """Say in a clause why this engine cannot take this estimator and design."""
    if type(estimator) not in (RandomForestClassifier, RandomForestRegressor):
        return f"{type(estimator).__name__} is not one of scikit-learn's random forests"
    if unknown := unknown_parameter(estimator, _PARAMETERS):
        return unknown
    if estimator.criterion not in _CRITERIA:
        return f"criterion={estimator.criterion!r} is not covered"
    for name, default in _UNCOVERED.items():
        if not np.array_equal(getattr(estimator, name), default):
            return f"{name} is set, so a change in one branch of a tree can change the others"
    if getattr(estimator, "categorical_features", None) is not None:
        return "categorical_features is set, and it regrows only splits on a threshold"
    if np.ndim(design.y_train) != 1:
        return "the target has several columns"
    if design.weights is not None and (design.weights < 0).any():
        return "some weights are negative"
    cells = (design.X_train.shape[0] + design.X_test.shape[0]) * design.X_train.shape[1]
    if sparse.issparse(design.X_train) and cells > MAX_SPARSE_CELLS:
        return f"the sparse design has {cells:,} cells, and at most {MAX_SPARSE_CELLS:,} are made dense"
    return None


def solver(estimator: Any, design: Design) -> "ForestSolver":
    """Fit the user's forest."""
    forest = clone(estimator).fit(design.X_train, design.y_train, sample_weight=design.weights)
    return ForestSolver(forest, design)


def disagreement(solver: "ForestSolver", model: Any, design: Design) -> str | None:
    """Check the rows and weights that regrowing starts from; the base is the estimator's own fit."""
    return None if solver.faithful else "the rows or weights of the forest's trees could not be recovered"


class ForestSolver:
    """One fold's forest, kept as the rows that reach each node."""

    def __init__(self, forest: Any, design: Design) -> None:
        X_train, X_test = (X.astype(np.float32) for X in (design.X_train, design.X_test))  # as trees see them
        self._classifies = is_classifier(forest)
        if self._classifies:
            y, self._base = np.searchsorted(forest.classes_, design.y_train), forest.predict_proba(X_test)
        else:
            y, self._base = design.y_train, forest.predict(X_test)[:, None]
        self._data = encode(_by_column(X_train), _by_column(X_test), y)
        self._key = (design.seed, design.fold)
        self._used = np.zeros(X_train.shape[1], bool)
        self._trees: list[tuple[Rules, Tree]] = []
        self.faithful = True
        for fitted, weights in zip(forest.estimators_, _tree_weights(forest, design), strict=True):
            tree, nodes = compact(fitted.tree_, X_train, X_test, weights), fitted.tree_
            self._trees.append((read_rules(fitted, weights, self._data), tree))
            self._used[nodes.feature[nodes.feature >= 0]] = True
            self.faithful &= matches(tree, nodes)

    @property
    def nbytes(self) -> int:
        """The memory that it keeps alive."""
        arrays = [self._base, *self._data, *(array for _, tree in self._trees for array in tree)]
        return sum(array.nbytes for array in arrays)

    def predict(self, drops: Sequence[np.ndarray], needs: frozenset[Response]) -> Predictions:
        """Predict the test rows once for each array of design columns to hold constant."""
        held = np.zeros((len(drops), len(self._used)), bool)
        for subset, columns in enumerate(drops):
            held[subset, np.asarray(columns, np.intp)] = True
        means = np.repeat(self._base[None], len(drops), axis=0)
        touched = (held & self._used).any(axis=1)
        if touched.any():
            means[touched] = self._regrow(held[touched])
        if not self._classifies:
            return {"predict": means[:, :, 0]}
        responses: Predictions = {"predict": means.argmax(axis=2), "predict_proba": means}
        return {response: responses[response] for response in needs}

    def _regrow(self, held: np.ndarray) -> np.ndarray:
        from featimp_mlflow.engines.regrow import add_tree, new_growth
        from featimp_mlflow.engines.splits import new_scratch

        streams = (np.random.SeedSequence(self._key, spawn_key=np.flatnonzero(row).tolist()) for row in held)
        seeds = np.column_stack([stream.generate_state(len(self._trees), np.uint64) for stream in streams])
        scratch, growth = new_scratch(self._data, self._base.shape[1]), new_growth(self._data)
        sums = np.zeros((len(held), *self._base.shape))
        for (rules, tree), tree_seeds in zip(self._trees, seeds, strict=True):
            add_tree(self._data, rules, scratch, growth, tree, held, tree_seeds, sums)
        return sums / len(self._trees)


def _by_column(X: Table) -> np.ndarray:
    return X.toarray(order="F") if sparse.issparse(X) else X


def _tree_weights(forest: Any, design: Design) -> Iterator[np.ndarray]:
    """Yield the weight that each tree gave to each training row."""
    y, class_weight = design.y_train, forest.class_weight
    per_tree = forest.bootstrap and class_weight == "balanced_subsample"
    weights = np.ones(len(y)) if design.weights is None else design.weights
    # Since scikit-learn 1.9 the bootstrap draws rows by weight, and the trees see only the counts.
    if hasattr(forest, "_sample_weight"):
        weights = (
            np.ones(len(y)) if forest.bootstrap or forest._sample_weight is None else forest._sample_weight
        )
    elif class_weight is not None and not per_tree:
        weights = weights * compute_sample_weight(
            "balanced" if isinstance(class_weight, str) else class_weight, y
        )
    for drawn in forest.estimators_samples_:
        balance = compute_sample_weight("balanced", y, indices=drawn) if per_tree else 1.0
        yield np.bincount(drawn, minlength=len(y)) * weights * balance
