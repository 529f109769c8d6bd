"""The best split of a node's rows on one column, by scikit-learn's rules but without sorting.

Each column's values are numbered once per fold. A node adds its rows into one bin per number and finds
the filled bins, in order, through a two-level bit set.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

# Without reference counts, which cost more than a small node does. So no kernel can allocate.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
inlined = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS)

GAP = np.float32(1e-7)
"""scikit-learn never splits between values this close."""
EPSILON = float(np.finfo(np.float64).eps)
# A gain is the share of the node's impurity that a split removes, or one of these two.
NO_SPLIT = -1.0
CONSTANT = -2.0
TIE = 1e-10
"""Gains this close differ only by rounding."""
ONE = np.uint64(1)


class Data(NamedTuple):
    """One fold, in the form that the kernels read."""

    levels: np.ndarray
    """By column and training row, the position of the value among the column's distinct values."""
    values: np.ndarray
    """Every column's distinct values, ascending, with a blank last."""
    offsets: np.ndarray
    """Where each column starts in `values`."""
    test: np.ndarray
    """The test values, by column and row."""
    y: np.ndarray
    """The target, or each row's position among the classes."""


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


class Node(NamedTuple):
    """The totals of the rows that `load_node` was last given."""

    weight: float
    impurity: float
    """Summed over the rows, not averaged."""


class Scratch(NamedTuple):
    """One thread's working memory. `bins`, `words` and `blocks` are all zero between splits."""

    rows: np.ndarray
    """For each of the node's rows, its weight, then its weighted residual or its class."""
    mean: np.ndarray
    """What the node would predict as a leaf."""
    bins: np.ndarray
    """For each level: the weight, the number of rows, then the residual or each class's weight."""
    words: np.ndarray
    blocks: np.ndarray
    filled: np.ndarray
    left: np.ndarray
    cuts: np.ndarray
    """Each column's best split: the levels on either side, and whether blanks go left."""


def encode(X_train: np.ndarray, X_test: np.ndarray, y: np.ndarray) -> Data:
    """Number the distinct values of each float32 column."""
    levels = np.empty(X_train.shape[::-1], np.uint32)
    values = []
    for column, cells in enumerate(X_train.T):
        distinct, levels[column] = np.unique(cells, return_inverse=True)
        values.append(distinct)
    offsets = np.cumsum([0, *map(len, values)])
    return Data(levels, np.concatenate(values), offsets, X_test.T.copy(), y.astype(np.float64))


def new_scratch(data: Data, outputs: int) -> Scratch:
    """Allocate for a target with this many classes, or 1 for a quantity."""
    columns, rows = data.levels.shape
    levels = np.diff(data.offsets).max()
    return Scratch(
        rows=np.empty((2, rows)),
        mean=np.empty(outputs),
        bins=np.zeros((levels, 2 + outputs)),
        words=np.zeros(levels // 64 + 1, np.uint64),
        blocks=np.zeros(levels // 4096 + 1, np.uint64),
        filled=np.empty(levels, np.uint32),
        left=np.empty(2 + outputs),
        cuts=np.empty((columns, 3), np.int64),
    )


@inlined
def _bits(part: float, whole: float) -> float:
    return -part * np.log2(part / whole) if part > 0 else 0.0


@inlined
def load_node(data: Data, rules: Rules, scratch: Scratch, rows: np.ndarray, weights: np.ndarray) -> Node:
    """Gather these rows' weights and targets for `best_gain`, and set the node's mean."""
    y, mean, weight, target = data.y, scratch.mean, scratch.rows[0], scratch.rows[1]
    total = impurity = 0.0
    if rules.scalar:
        # Measured from one of its own rows, a pure node's residuals are exactly zero.
        origin, shift = y[rows[0]], 0.0
        for i in range(len(rows)):
            weight[i], target[i] = weights[rows[i]], y[rows[i]] - origin
            total += weight[i]
            shift += weight[i] * target[i]
        shift /= total
        for i in range(len(rows)):
            residual = target[i] - shift
            target[i] = weight[i] * residual
            impurity += target[i] * residual
        mean[0] = 1 - (origin + shift)
        mean[len(mean) - 1] = origin + shift
        return Node(total, impurity * len(mean))
    for k in range(len(mean)):
        mean[k] = 0.0
    for i in range(len(rows)):
        weight[i], target[i] = weights[rows[i]], y[rows[i]]
        total += weight[i]
        mean[np.uint32(target[i])] += weight[i]
    for k in range(len(mean)):
        impurity += _bits(mean[k], total) if rules.entropy else mean[k] * (1 - mean[k] / total)
        mean[k] /= total
    return Node(total, impurity)


@inlined
def _allowed(rules: Rules, node: Node, size: int, count: float, weight: float) -> bool:
    """Whether both children are large enough, given the left one's rows and weight."""
    lighter = min(weight, node.weight - weight)
    return (min(count, size - count) >= rules.min_leaf) & (lighter >= rules.min_weight) & (lighter > 0)


@inlined
def _fill_bins(levels: np.ndarray, distinct: int, scalar: bool, scratch: Scratch, rows: np.ndarray) -> int:
    """Add the rows into their bins, list the filled bins in order, and count them."""
    bins, words, blocks, filled = scratch.bins, scratch.words, scratch.blocks, scratch.filled
    weight, target = scratch.rows[0], scratch.rows[1]
    crowded = distinct <= 2 * len(rows)
    for i in range(len(rows)):
        level = levels[rows[i]]
        bins[level, 0] += weight[i]
        bins[level, 1] += 1
        if scalar:
            bins[level, 2] += target[i]
        else:
            bins[level, 2 + np.uint32(target[i])] += weight[i]
        if not crowded:
            words[level >> 6] |= ONE << np.uint64(level & 63)
            blocks[level >> 12] |= ONE << np.uint64(level >> 6 & 63)
    count = 0
    if crowded:
        for level in range(distinct):
            filled[count] = level
            count += bins[level, 1] > 0
        return count
    for b in range((distinct >> 12) + 1):
        block, blocks[b] = blocks[b], 0
        while block:
            w = np.uint32(b * 64 + np.int64(trailing_zeros(block)))
            block &= block - ONE
            word, words[w] = words[w], 0
            while word:
                filled[count] = w * 64 + np.int64(trailing_zeros(word))
                word &= word - ONE
                count += 1
    return count


@inlined
def _gain(rules: Rules, node: Node, left: np.ndarray, mean: np.ndarray) -> float:
    """The gain of the split whose left child is the sum of bins `left`."""
    weight, rest, total = left[0], node.weight - left[0], 0.0
    if rules.entropy:
        for k in range(len(mean)):
            total += _bits(left[2 + k], weight) + _bits(mean[k] * node.weight - left[2 + k], rest)
        return 1 - total / node.impurity
    if rules.scalar:
        total = left[2] ** 2 * len(mean)
    else:
        for k in range(len(mean)):
            total += (left[2 + k] - mean[k] * weight) ** 2
    return total * node.weight / (weight * rest * node.impurity)


@inlined
def best_gain(data: Data, rules: Rules, scratch: Scratch, rows: np.ndarray, node: Node, column: int) -> float:
    """Return the gain of the loaded node's best split on this column, and note the split in `cuts`."""
    levels, values = data.levels[column], data.values[data.offsets[column] : data.offsets[column + 1]]
    bins, filled, left, cut = scratch.bins, scratch.filled, scratch.left, scratch.cuts[column]
    size, best = len(rows), NO_SPLIT
    scale = len(scratch.mean) * node.weight / node.impurity
    count = weight = residual = 0.0

    if rules.scalar and len(values) == 2 and values[1] > values[0] + GAP:
        for i in range(size):
            low = np.float64(levels[rows[i]] ^ 1)
            count += low
            weight += low * scratch.rows[0, i]
            residual += low * scratch.rows[1, i]
        if count == 0 or count == size:
            return CONSTANT
        if not _allowed(rules, node, size, count, weight):
            return NO_SPLIT
        cut[0], cut[1], cut[2] = 0, 1, 2 * count > size
        return residual * residual * scale / (weight * (node.weight - weight))

    used = _fill_bins(levels, len(values), rules.scalar, scratch, rows)
    last = filled[used - 1]
    blanks = np.isnan(values[last])
    if used == 1 or values[last] <= values[filled[0]] + GAP:
        best = CONSTANT
    elif rules.scalar and not blanks:
        # The usual case, with its sums in registers.
        for i in range(used - 1):
            level, above = filled[i], filled[i + 1]
            weight += bins[level, 0]
            count += bins[level, 1]
            residual += bins[level, 2]
            bins[level, 0] = bins[level, 1] = bins[level, 2] = 0.0
            gain = residual * residual * scale / (weight * (node.weight - weight))
            if (
                gain > best + TIE
                and values[above] > values[level] + GAP
                and _allowed(rules, node, size, count, weight)
            ):
                best = gain
                cut[0], cut[1], cut[2] = level, above, 2 * count > size
        bins[last, 0] = bins[last, 1] = bins[last, 2] = 0.0
        return best
    else:
        # Blanks are tried on the right, then on the left.
        for side in range(1 + blanks):
            for k in range(len(left)):
                left[k] = side * bins[last, k]
            for i in range(used - 1 - side):
                level, above = filled[i], filled[i + 1]
                for k in range(len(left)):
                    left[k] += bins[level, k]
                if values[above] <= values[level] + GAP or not _allowed(rules, node, size, left[1], left[0]):
                    continue
                gain = _gain(rules, node, left, scratch.mean)
                if gain > best + TIE:
                    best = gain
                    cut[0], cut[1], cut[2] = level, above, side == 1 if blanks else 2 * left[1] > size
    for i in range(used):
        for k in range(len(left)):
            bins[filled[i], k] = 0.0
    return best
