"""A fold and its fitted trees, in the compact form that the forest engine's kernels read."""

from math import ceil
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from featimp_mlflow.core.problem import Table

GAP = np.float32(1e-7)
"""scikit-learn never splits between values this close."""


class Data(NamedTuple):
    """One fold, in the form that the kernels read."""

    levels: np.ndarray
    """By column and training row, the position of the value among the column's distinct values."""
    values: np.ndarray
    """Every column's distinct values, ascending, with a blank last."""
    offsets: np.ndarray
    """Where each column starts in `values`."""
    ones: np.ndarray
    """The rows that hold the higher value, for every column with just two."""
    one_offsets: np.ndarray
    """Where each column starts in `ones`."""
    bits: np.ndarray
    """By row, a bit for each column, set where `ones` lists the row. A small node's bits stay in cache."""
    marked: np.ndarray
    """Row after row, the columns whose `ones` list the row."""
    mark_offsets: np.ndarray
    """Where each row starts in `marked`."""
    graded: np.ndarray
    """The other columns that vary."""
    test: np.ndarray
    """The test values, by column and row."""
    y: np.ndarray
    """The target, or each row's position among the classes."""
    logs: np.ndarray
    """x log2(x) for whole numbers, which most weights are."""


class Rules(NamedTuple):
    """A tree's parameters, with fractions turned into amounts."""

    max_features: int
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight: float
    min_decrease: float
    entropy: bool
    scalar: bool
    """Whether one sum describes a node: two classes' Gini impurity is twice the variance of 0 and 1."""
    tallied: bool
    """Whether a row has so few ones that tallying them all costs less than visiting the candidates'."""


class Tree(NamedTuple):
    """A fitted tree. Nodes are in depth-first order and rows in leaf order, so a node's rows are a range."""

    nodes: np.ndarray
    """For each node: its column (negative in a leaf), depth, first training row and first test row.

    One more entry, of depth 0, closes the ranges.
    """
    train: np.ndarray
    weights: np.ndarray
    """The weight that the tree gave to each row of `train`."""
    test: np.ndarray
    predictions: np.ndarray
    """The tree's prediction for each row of `test`."""


def encode(X_train: np.ndarray, X_test: np.ndarray, y: np.ndarray) -> Data:
    """Number the distinct values of each float32 column."""
    cells = np.ascontiguousarray(X_train.T)
    low, high = cells.min(axis=1), cells.max(axis=1)
    above = cells > low[:, None]
    binary = (high > low + GAP) & (above == (cells == high[:, None])).all(axis=1)
    above[~binary] = False
    levels, values = above.astype(np.uint32), list(np.column_stack([low, high]))
    for column in np.flatnonzero(~binary):
        values[column] = np.unique(cells[column])
        levels[column] = np.searchsorted(values[column], cells[column])
    columns, rows = np.divmod(np.flatnonzero(above), len(y))
    bits = np.zeros((len(y), len(cells) // 8 + 1), np.uint8)
    np.add.at(bits, (rows, columns >> 3), (1 << (columns & 7)).astype(np.uint8))
    whole, sizes = np.arange(len(y) + 1), np.array([len(own) for own in values])
    return Data(
        levels=levels,
        values=np.concatenate(values),
        offsets=np.append(0, sizes.cumsum()),
        ones=rows.astype(np.uint32),
        one_offsets=np.searchsorted(columns, np.arange(len(cells) + 1)),
        bits=bits,
        marked=columns[np.argsort(rows, kind="stable")].astype(np.uint32),
        mark_offsets=np.append(0, np.bincount(rows, minlength=len(y)).cumsum()),
        graded=np.flatnonzero(~binary & (sizes > 1)).astype(np.uint32),
        test=X_test.T.copy(),
        y=y.astype(np.float64),
        logs=whole * np.log2(whole.clip(1)),
    )


def read_rules(fitted: Any, weights: np.ndarray, data: Data) -> Rules:
    """Read the parameters of a tree that was fitted with these weights."""

    def rows(size: float) -> int:
        return int(size) if isinstance(size, Integral) else ceil(size * len(weights))

    min_leaf, total = rows(fitted.min_samples_leaf), weights.sum()
    entropy = fitted.criterion in ("entropy", "log_loss")
    dummies = fitted.max_features_ * np.mean(np.diff(data.one_offsets) > 0)
    return Rules(
        max_features=int(fitted.max_features_),
        max_depth=int(fitted.max_depth or len(weights)),
        min_split=max(rows(fitted.min_samples_split), 2 * min_leaf),
        min_leaf=min_leaf,
        min_weight=float(fitted.min_weight_fraction_leaf * total),
        min_decrease=float(fitted.min_impurity_decrease * total),
        entropy=entropy,
        scalar=bool(not entropy and fitted.tree_.max_n_classes <= 2),
        tallied=bool(len(data.ones) < dummies * len(weights)),
    )


def compact(fitted: Any, X_train: Table, X_test: Table, weights: np.ndarray) -> Tree:
    """Sort the rows by the leaf of `fitted`, a `tree_`, that they reach."""
    nodes = np.zeros((fitted.node_count + 1, 4), np.int32)
    nodes[:-1, 0], nodes[:-1, 1] = fitted.feature, fitted.compute_node_depths() - 1

    def by_leaf(rows: np.ndarray, leaves: np.ndarray, starts: np.ndarray) -> np.ndarray:
        starts[1:] = np.bincount(leaves, minlength=fitted.node_count).cumsum()
        # The row is the low half of the key, which is several times faster than a stable argsort.
        return np.sort(leaves.astype(np.int64) << 32 | rows).astype(np.uint32)

    in_bag, test_leaves = np.flatnonzero(weights), fitted.apply(X_test)
    train = by_leaf(in_bag, fitted.apply(X_train)[in_bag], nodes[:, 2])
    test = by_leaf(np.arange(X_test.shape[0]), test_leaves, nodes[:, 3])
    return Tree(nodes, train, weights[train], test, fitted.value[test_leaves[test], 0])


def matches(tree: Tree, fitted: Any) -> bool:
    """Whether nodes are in depth-first order and each leaf has the rows and weight that it was fitted on."""
    leaf, starts = fitted.feature < 0, tree.nodes[:, 2]
    return (
        np.array_equal(fitted.children_left[~leaf], np.flatnonzero(~leaf) + 1)
        and np.array_equal(np.diff(starts)[leaf], fitted.n_node_samples[leaf])
        and np.allclose(
            np.add.reduceat(tree.weights, starts[:-1][leaf]), fitted.weighted_n_node_samples[leaf], atol=0
        )
    )
