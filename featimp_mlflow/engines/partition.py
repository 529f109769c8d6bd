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
