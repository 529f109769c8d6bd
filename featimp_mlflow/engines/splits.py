"""The best split of a node's rows on one column, by scikit-learn's rules but without sorting.

Each column's values are numbered once per fold. A node adds its rows into one bin per number and finds
the filled bins, in order, through a two-level bit set.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, njit
from numba.cpython.unsafe.numbers import trailing_zeros

from featimp_mlflow.engines.forest_arrays import GAP, Data, Rules

# Without reference counts, which cost more than a small node does. So no kernel can allocate.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
inlined = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS)

EPSILON = float(np.finfo(np.float64).eps)
# A gain is the share of the node's impurity that a split removes, or one of these two.
NO_SPLIT = -1.0
CONSTANT = -2.0
TIE = 1e-10
"""Gains this close differ only by rounding."""
ONE = np.uint64(1)


class Node(NamedTuple):
    """The totals of the rows that `load_node` was last given."""

    weight: float
    impurity: float
    """Summed over the rows, not averaged."""
    classes: int
    """How many classes the rows have, or 0 where one sum of residuals describes them."""
    drift: float
    """The mean of the stored residuals, which leaves zero when `peel` takes rows away."""


class Scratch(NamedTuple):
    """One thread's working memory. `bins`, `words` and `blocks` are all zero between splits."""

    rows: np.ndarray
    """For each of the node's rows, its weight, then its weighted residual or its class's slot."""
    places: np.ndarray
    """Each row's position in the node; stale for other rows."""
    mean: np.ndarray
    """What the node would predict as a leaf."""
    slots: np.ndarray
    """Each class's position among the node's classes, which are few in most nodes."""
    totals: np.ndarray
    """The weight in each slot."""
    bins: np.ndarray
    """For each level: the weight, the number of rows, then the residual or each slot's weight."""
    side: np.ndarray
    """The sum of one child's bins."""
    words: np.ndarray
    blocks: np.ndarray
    found: np.ndarray
    tallies: np.ndarray
    """For each column of two values, a bin of the node's rows that have the higher. See `tally`."""
    live: np.ndarray
    """The columns that may vary in the node that was tallied."""
    lives: np.ndarray
    """How many columns those are, and how many classes that node has."""
    cuts: np.ndarray
    """Each column's best split: the levels on either side, and whether blanks go left."""


def new_scratch(data: Data, outputs: int) -> Scratch:
    """Allocate for a target with this many classes, or 1 for a quantity."""
    columns, rows = data.levels.shape
    levels = np.diff(data.offsets).max()
    return Scratch(
        rows=np.empty((2, rows)),
        places=np.zeros(rows, np.uint32),
        mean=np.empty(outputs),
        slots=np.empty(outputs),
        totals=np.empty(outputs),
        bins=np.zeros((levels, 2 + outputs)),
        side=np.empty(2 + outputs),
        words=np.zeros(levels // 64 + 1, np.uint64),
        blocks=np.zeros(levels // 4096 + 1, np.uint64),
        found=np.empty(rows, np.uint32),
        tallies=np.zeros((columns, 2 + outputs)),
        live=np.empty(columns + 1, np.uint32),
        lives=np.zeros(2, np.int64),
        cuts=np.empty((columns, 3), np.int64),
    )


@inlined
def _xlogx(logs: np.ndarray, x: float) -> float:
    if x <= 0:
        return 0.0
    return logs[np.uint32(x)] if x < len(logs) and x == np.uint32(x) else x * np.log2(x)


@inlined
def class_node(data: Data, rules: Rules, scratch: Scratch, total: float, classes: int) -> Node:
    """Return the node whose classes have the weights in `totals`."""
    impurity = _xlogx(data.logs, total) if rules.entropy else total
    for part in scratch.totals[:classes]:
        impurity -= _xlogx(data.logs, part) if rules.entropy else part * part / total
    return Node(total, impurity, classes, 0.0)


@inlined
def load_node(data: Data, rules: Rules, scratch: Scratch, rows: np.ndarray, weights: np.ndarray) -> Node:
    """Gather these rows' weights and targets for `best_gain`, and set the node's mean."""
    mean, weight, target = scratch.mean, scratch.rows[0], scratch.rows[1]
    total = impurity = 0.0
    for i in range(len(rows)):
        weight[i], target[i], scratch.places[rows[i]] = weights[rows[i]], data.y[rows[i]], i
        total += weight[i]
    if not rules.scalar:
        for k in range(len(mean)):
            mean[k] = 0.0
        for i in range(len(rows)):
            mean[np.uint32(target[i])] += weight[i]
        classes = 0
        for k in range(len(mean)):
            scratch.slots[k], scratch.totals[classes] = classes, mean[k]
            classes += mean[k] > 0
            mean[k] /= total
        if classes == 1:
            return Node(total, 0.0, classes, 0.0)
        for i in range(len(rows)):
            target[i] = scratch.slots[np.uint32(target[i])]
        if rules.entropy or classes > 2:
            return class_node(data, rules, scratch, total, classes)
    # Measured from one of its own rows, a pure node's residuals are exactly zero.
    origin, shift = target[0], 0.0
    for i in range(len(rows)):
        shift += weight[i] * (target[i] - origin)
    shift /= total
    for i in range(len(rows)):
        residual = target[i] - origin - shift
        target[i] = weight[i] * residual
        impurity += target[i] * residual
    if rules.scalar:
        mean[0] = 1 - (origin + shift)
        mean[len(mean) - 1] = origin + shift
    return Node(total, impurity * min(len(mean), 2), int64(0), 0.0)


@inlined
def _allowed(rules: Rules, node: Node, size: int, count: float, weight: float) -> bool:
    """Whether both children are large enough, given either one's rows and weight."""
    lighter = min(weight, node.weight - weight)
    return (min(count, size - count) >= rules.min_leaf) & (lighter >= rules.min_weight) & (lighter > 0)


@inlined
def _fill_bins(levels: np.ndarray, distinct: int, scalar: bool, scratch: Scratch, rows: np.ndarray) -> int:
    """Add the rows into their bins, list the filled bins in order, and count them."""
    bins, words, blocks, filled = scratch.bins, scratch.words, scratch.blocks, scratch.found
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
            w = np.uint32(b * 64 + int64(trailing_zeros(block)))
            block &= block - ONE
            word, words[w] = words[w], 0
            while word:
                filled[count] = w * 64 + int64(trailing_zeros(word))
                word &= word - ONE
                count += 1
    return count


@inlined
def _variance_gain(scratch: Scratch, node: Node, weight: float, residual: float) -> float:
    scale = min(len(scratch.mean), 2) * node.weight / node.impurity
    residual -= weight * node.drift
    return residual * residual * scale / (weight * (node.weight - weight))


@inlined
def _side_gain(data: Data, rules: Rules, scratch: Scratch, node: Node) -> float:
    """The gain of the split that has `side` as one child."""
    side, totals, logs = scratch.side, scratch.totals, data.logs
    weight, rest = side[0], node.weight - side[0]
    if node.classes == 0:
        return _variance_gain(scratch, node, weight, side[2])
    if rules.entropy:
        remaining = _xlogx(logs, weight) + _xlogx(logs, rest)
        for k in range(node.classes):
            remaining -= _xlogx(logs, side[2 + k]) + _xlogx(logs, totals[k] - side[2 + k])
        return 1 - remaining / node.impurity
    squares = 0.0
    for k in range(node.classes):
        squares += (side[2 + k] * node.weight - totals[k] * weight) ** 2
    return squares / (weight * rest * node.weight * node.impurity)


@inlined
def _binary_gain(
    data: Data, rules: Rules, scratch: Scratch, rows: np.ndarray, node: Node, column: int, ones: np.ndarray
) -> float:
    """A column of two values has one split, and a rare dummy's rows are fewer to visit than the node's."""
    found, side, size, count = scratch.found, scratch.side, len(rows), 0
    if len(ones) < size:
        for row in ones:
            found[np.uint32(count)] = place = np.uint32(min(scratch.places[row], size - 1))
            count += rows[place] == row
    else:
        byte, bit = np.uint32(column >> 3), column & 7
        for i in range(size):
            found[np.uint32(count)] = i
            count += data.bits[rows[i], byte] >> bit & 1
    if count == 0 or count == size:
        return CONSTANT
    weight = residual = 0.0
    for place in found[:count]:
        weight += scratch.rows[0, place]
        residual += scratch.rows[1, place]
    if not _allowed(rules, node, size, np.float64(count), weight):
        return NO_SPLIT
    scratch.cuts[column, 0], scratch.cuts[column, 1], scratch.cuts[column, 2] = 0, 1, 2 * count < size
    if node.classes == 0:
        return _variance_gain(scratch, node, weight, residual)
    side[0] = weight
    for k in range(node.classes):
        side[2 + k] = 0.0
    for place in found[:count]:
        side[2 + np.uint32(scratch.rows[1, place])] += scratch.rows[0, place]
    return _side_gain(data, rules, scratch, node)


@inlined
def _tallied_gain(data: Data, rules: Rules, scratch: Scratch, size: int, node: Node, column: int) -> float:
    weight, count = scratch.tallies[column, 0], scratch.tallies[column, 1]
    if count == 0 or count == size:
        return CONSTANT
    if not _allowed(rules, node, size, count, weight):
        return NO_SPLIT
    scratch.cuts[column, 0], scratch.cuts[column, 1], scratch.cuts[column, 2] = 0, 1, 2 * count < size
    if node.classes == 0:
        return _variance_gain(scratch, node, weight, scratch.tallies[column, 2])
    for k in range(2 + node.classes):
        scratch.side[k] = scratch.tallies[column, k]
    return _side_gain(data, rules, scratch, node)


@inlined
def best_gain(data: Data, rules: Rules, scratch: Scratch, rows: np.ndarray, node: Node, column: int) -> float:
    """Return the gain of the loaded node's best split on this column, and note the split in `cuts`."""
    ones = data.ones[data.one_offsets[column] : data.one_offsets[column + 1]]
    if len(ones) and rules.tallied:
        return _tallied_gain(data, rules, scratch, len(rows), node, column)
    if len(ones):
        return _binary_gain(data, rules, scratch, rows, node, column, ones)
    values = data.values[data.offsets[column] : data.offsets[column + 1]]
    bins, filled, side, cut = scratch.bins, scratch.found, scratch.side, scratch.cuts[column]
    size, width, best = len(rows), 2 + max(node.classes, 1), NO_SPLIT
    used = _fill_bins(data.levels[column], len(values), node.classes == 0, scratch, rows)
    last = filled[used - 1]
    blanks = np.isnan(values[last])
    if used == 1 or values[last] <= values[filled[0]] + GAP:
        best = CONSTANT
    elif node.classes == 0 and not blanks:
        # The usual case, with its sums in registers.
        count = weight = residual = 0.0
        for i in range(used - 1):
            level, above = filled[i], filled[i + 1]
            weight += bins[level, 0]
            count += bins[level, 1]
            residual += bins[level, 2]
            bins[level, 0] = bins[level, 1] = bins[level, 2] = 0.0
            gain = _variance_gain(scratch, node, weight, residual)
            apart = values[above] > values[level] + GAP
            if gain > best + TIE and apart and _allowed(rules, node, size, count, weight):
                best = gain
                cut[0], cut[1], cut[2] = level, above, 2 * count > size
        bins[last, 0] = bins[last, 1] = bins[last, 2] = 0.0
        return best
    else:
        # Blanks are tried on the right, then on the left.
        for left in range(1 + blanks):
            for k in range(width):
                side[k] = left * bins[last, k]
            for i in range(used - 1 - left):
                level, above = filled[i], filled[i + 1]
                for k in range(width):
                    side[k] += bins[level, k]
                if values[above] <= values[level] + GAP or not _allowed(rules, node, size, side[1], side[0]):
                    continue
                gain = _side_gain(data, rules, scratch, node)
                if gain > best + TIE:
                    best = gain
                    cut[0], cut[1], cut[2] = level, above, left == 1 if blanks else 2 * side[1] > size
    # With the levels inside, this does not compile to one memset call for each small bin.
    for k in range(width):
        for level in filled[:used]:
            bins[level, k] = 0.0
    return best
