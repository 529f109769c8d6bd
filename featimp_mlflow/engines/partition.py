"""Send a node's rows to its two children, by moving the left child's to the front."""

import numpy as np

from featimp_mlflow.engines.forest_arrays import Data, Rules
from featimp_mlflow.engines.splits import Node, Scratch, class_node, inlined


@inlined
def part_train(data: Data, column: int, cut: np.ndarray, train: np.ndarray) -> int:
    """Part the training rows, and count the left child's."""
    values = data.values[data.offsets[column] : data.offsets[column + 1]]
    low, levels, left = cut[0], data.levels[column], 0
    blank = len(values) - 1 if cut[2] == 1 and np.isnan(values[len(values) - 1]) else -1
    for i in range(len(train)):
        row = train[i]
        train[i], train[np.uint32(left)] = train[np.uint32(left)], row
        left += (levels[row] <= low) | (levels[row] == blank)
    return left


@inlined
def part_test(data: Data, column: int, cut: np.ndarray, test: np.ndarray) -> int:
    """Part the test rows, and count the left child's."""
    values, cells, blanks_left = data.values[data.offsets[column] :], data.test[column], cut[2] == 1
    # Where the split parts blanks from the rest, the threshold is NaN and no value exceeds it.
    threshold = np.float64(values[cut[0]]) / 2 + np.float64(values[cut[1]]) / 2
    left = 0
    for i in range(len(test)):
        row = test[i]
        test[i], test[np.uint32(left)] = test[np.uint32(left)], row
        left += blanks_left if np.isnan(cells[row]) else not cells[row] > threshold
    return left


@inlined
def _count(data: Data, scratch: Scratch, node: Node, row: int, place: int, sign: float, listed: int) -> int:
    """Add a row of the loaded node to its dummies' tallies, or take it away. List those that were empty."""
    tallies, weight, target = scratch.tallies, sign * scratch.rows[0, place], scratch.rows[1, place]
    slot, amount = (2 + np.uint32(target), weight) if node.classes else (2, sign * target)
    for i in range(np.uint64(data.mark_offsets[row]), np.uint64(data.mark_offsets[row + 1])):
        scratch.live[np.uint32(listed)] = column = data.marked[i]
        listed += tallies[column, 1] == 0
        tallies[column, 0] += weight
        tallies[column, 1] += sign
        tallies[column, np.uint32(slot)] += amount
    return listed


@inlined
def tally(data: Data, scratch: Scratch, train: np.ndarray, node: Node) -> None:
    """Add up the loaded node's rows by dummy, and list in `live` the columns that may vary.

    Among thousands of dummies a small node has a few dozen, and a large one keeps its tallies down a
    whole chain of `peel`s.
    """
    tallies, live, listed = scratch.tallies, scratch.live, len(data.graded)
    for column in live[: scratch.lives[0]]:
        tallies[column, 0] = tallies[column, 1] = tallies[column, 2] = 0.0
    for k in range(3, 2 + scratch.lives[1]):
        for column in live[: scratch.lives[0]]:
            tallies[column, k] = 0.0
    for i in range(listed):
        live[i] = data.graded[i]
    for place in range(len(train)):
        listed = _count(data, scratch, node, train[place], place, 1.0, listed)
    scratch.lives[0], scratch.lives[1] = listed, node.classes


@inlined
def peel(
    data: Data, rules: Rules, scratch: Scratch, train: np.ndarray, node: Node, ones: np.ndarray
) -> tuple[int, Node]:
    """Part the loaded node on a rare dummy, visiting only its `ones`, and leave the left child loaded.

    Trees on one-hot columns are hundreds of levels deep, and each level takes away only a few rows.
    Return the left child's size and totals; `mean` stays the parent's.
    """
    weight, target, left = scratch.rows[0], scratch.rows[1], len(train)
    total, residual, squares = node.weight, 0.0, 0.0
    for row in ones:
        place = scratch.places[row]
        if place >= left or train[place] != row:
            continue
        total -= weight[place]
        if rules.tallied:
            _count(data, scratch, node, row, place, -1.0, scratch.lives[0])
        if node.classes:
            scratch.totals[np.uint32(target[place])] -= weight[place]
        else:
            own = target[place] - weight[place] * node.drift
            residual += own
            squares += own * own / weight[place]
        left -= 1
        train[place], weight[place], target[place] = train[left], weight[left], target[left]
        scratch.places[train[left]], train[left] = place, row
    if node.classes:
        return left, class_node(data, rules, scratch, total, node.classes)
    lost = (squares + residual * residual / total) * min(len(scratch.mean), 2)
    return left, Node(total, node.impurity - lost, node.classes, node.drift - residual / total)
