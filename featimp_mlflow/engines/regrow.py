"""Regrow the parts of one fitted tree that would differ if some columns were constant."""

from contextlib import suppress
from inspect import getsource
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numba import int64, njit

from featimp_mlflow.engines import forest_arrays, partition, splits
from featimp_mlflow.engines.forest_arrays import GAP, Data, Rules, Tree
from featimp_mlflow.engines.partition import part_test, part_train, peel, tally
from featimp_mlflow.engines.splits import (
    CONSTANT,
    EPSILON,
    NO_SPLIT,
    OPTIONS,
    TIE,
    Node,
    Scratch,
    best_gain,
    inlined,
    load_node,
)

UNKNOWN = -3.0
TRIALS_PER_COLUMN = 200
"""Ends the redrawing where rounding let scikit-learn choose a split that we find beaten."""


class Growth(NamedTuple):
    """One thread's working memory."""

    train: np.ndarray
    test: np.ndarray
    weights: np.ndarray
    held: np.ndarray
    columns: np.ndarray
    """Every column: the held ones, then those found constant on the way to this node, then the rest."""
    order: np.ndarray
    gains: np.ndarray
    stack: np.ndarray
    random: np.ndarray


def new_growth(data: Data) -> Growth:
    """Allocate for any tree of this fold."""
    columns, rows = data.levels.shape
    tests = data.test.shape[1]
    return Growth(
        train=np.empty(rows, np.uint32),
        test=np.empty(tests, np.uint32),
        weights=np.empty(rows),
        held=np.empty(columns, np.bool_),
        columns=np.empty(columns, np.uint32),
        order=np.empty(columns, np.uint32),
        gains=np.empty(columns),
        stack=np.empty((tests + 1, 6), np.int64),
        random=np.empty(1, np.uint64),
    )


@inlined
def _below(random: np.ndarray, limit: int) -> int:
    """Draw an integer under the limit, with SplitMix64."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    z = random[0]
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int64((z >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@inlined
def _least_gain(rules: Rules, node: Node) -> float:
    return rules.min_decrease / node.impurity - TIE


@inlined
def _redraw(
    data: Data, rules: Rules, scratch: Scratch, growth: Growth, rows: np.ndarray, node: Node, winner: int
) -> int:
    """Choose the column for a node of the fitted tree, or -1 for none.

    Candidates are drawn until they explain what the fitted tree did here: `winner` won or, if that
    is negative, the search found nothing. A fresh draw would find splits that are too good.
    """
    order, gains, total = growth.order, growth.gains, len(growth.order)
    for column in range(total):
        order[column], gains[column] = column, UNKNOWN
    others = total
    if winner >= 0:
        others -= 1
        order[winner] = others
    bar = _least_gain(rules, node) - TIE if winner < 0 else UNKNOWN
    for trials_left in range(TRIALS_PER_COLUMN * total, -1, -1):
        place = _below(growth.random, total) if winner >= 0 else -1
        if trials_left == 0:
            place, bar = min(place, 0), np.inf
        # Past max_features, the winner was reached only if every column before it was constant.
        late = place >= rules.max_features
        chosen, best, drawn = -1, NO_SPLIT, 0
        varied = varied_unheld = rejected = False
        # The winner's own gain is found at step -1, so that `best_gain` is compiled in here once.
        for step in range(-1 if bar == UNKNOWN else 0, total):
            if step >= rules.max_features and varied_unheld:
                break
            if step < 0:
                column = winner
            elif step == place:
                varied = True
                continue
            else:
                pick = drawn + _below(growth.random, others - drawn)
                column = int64(order[pick])
                order[pick], order[drawn] = order[drawn], column
                drawn += 1
            if gains[column] == UNKNOWN:
                if late and 0 <= step < place and _ends_differ(data, rules, rows, column):
                    rejected = True
                    break
                gains[column] = best_gain(data, rules, scratch, rows, node, column)
            gain = gains[column]
            if step < 0:
                bar = gain
                continue
            if gain == CONSTANT:
                continue
            competed = step < rules.max_features or not varied
            # A tie goes to the earlier candidate.
            if competed and (late or gain > bar + (TIE if step > place else -TIE)):
                rejected = True
                break
            varied = True
            if not growth.held[column]:
                varied_unheld = True
                if gain > best + TIE:
                    chosen, best = column, gain
        if not rejected:
            break
    return chosen if best >= _least_gain(rules, node) else -1


@inlined
def _ends_differ(data: Data, rules: Rules, rows: np.ndarray, column: int) -> bool:
    """Prove cheaply, where the first and last row allow it, that the column is not constant."""
    if rules.tallied and data.one_offsets[column] < data.one_offsets[column + 1]:
        return False  # Its tally is cheaper still.
    first = data.values[data.offsets[column] + data.levels[column, rows[0]]]
    last = data.values[data.offsets[column] + data.levels[column, rows[len(rows) - 1]]]
    return first > last + GAP or last > first + GAP


@inlined
def _draw(
    data: Data, rules: Rules, scratch: Scratch, growth: Growth, rows: np.ndarray, node: Node, constants: int
) -> tuple[int, int]:
    """Choose the column for a new node, or -1 for none, and count the columns now known to be constant.

    A constant column uses up a draw, and the search passes `max_features` only until a column varies.
    """
    total, known = len(growth.columns), constants
    columns, last = (scratch.live, scratch.lives[0]) if rules.tallied else (growth.columns, total)
    constants = 0 if rules.tallied else constants
    undrawn = total - last + constants if rules.max_features < total else 0
    chosen, best, end, draws = -1, NO_SPLIT, last, 0
    # Nothing beats a split that leaves no impurity.
    while end > constants and (draws < rules.max_features or end == last) and best < 1 - TIE:
        pick = constants + _below(growth.random, undrawn * (draws < rules.max_features) + end - constants)
        draws += 1
        if pick >= end:
            undrawn -= 1
            continue
        column = int64(columns[pick])
        gain = CONSTANT if growth.held[column] else best_gain(data, rules, scratch, rows, node, column)
        if gain == CONSTANT:
            columns[pick], columns[constants] = columns[constants], column
            constants += 1
        else:
            end -= 1
            columns[pick], columns[end] = columns[end], column
            if gain > best + TIE:
                chosen, best = column, gain
    return chosen if best >= _least_gain(rules, node) else -1, known if rules.tallied else constants


@inlined
def _push(stack: np.ndarray, size: int, entry: tuple) -> int:
    """Queue a node, unless no test row reaches it."""
    for k in range(6):
        stack[size, k] = entry[k]
    return size + (entry[3] > entry[2])


@inlined
def _grow(
    data: Data, rules: Rules, scratch: Scratch, growth: Growth, size: int, winner: int, sums: np.ndarray
) -> None:
    """Grow from the queued node, adding each leaf's value to the sums of its test rows."""
    stack, fitted, peeled = growth.stack, True, False
    node = loaded = Node(0.0, 0.0, int64(0), 0.0)
    while size:
        size -= 1
        start, end, test_start, test_end, depth, constants = stack[size]
        train, test = growth.train[start:end], growth.test[test_start:test_end]
        # Totals found by subtraction lose digits as they shrink, so they are summed afresh at half.
        if not (peeled and 2 * node.impurity > loaded.impurity and 2 * node.weight > loaded.weight):
            node = loaded = load_node(data, rules, scratch, train, growth.weights)
            peeled = False
        column = -1
        if (
            depth < rules.max_depth
            and len(train) >= rules.min_split
            and node.weight >= 2 * rules.min_weight
            and node.impurity > EPSILON * node.weight
        ):
            if rules.tallied and not peeled:
                tally(data, scratch, train, node)
            if fitted:
                column = _redraw(data, rules, scratch, growth, train, node, winner)
            else:
                column, constants = _draw(data, rules, scratch, growth, train, node, constants)
        fitted = False
        if column < 0:
            if peeled:
                load_node(data, rules, scratch, train, growth.weights)
                peeled = False
            for row in test:
                for k in range(len(scratch.mean)):
                    sums[row, k] += scratch.mean[k]
            continue
        ones = data.ones[data.one_offsets[column] : data.one_offsets[column + 1]]
        tested = part_test(data, column, scratch.cuts[column], test)
        peeled = tested > 0 and 0 < len(ones) < len(train)
        if peeled:
            trained, node = peel(data, rules, scratch, train, node, ones)
        else:
            trained = part_train(data, column, scratch.cuts[column], train)
        middle, test_middle = start + trained, test_start + tested
        size = _push(stack, size, (middle, end, test_middle, test_end, depth + 1, constants))
        size = _push(stack, size, (start, middle, test_start, test_middle, depth + 1, constants))


@njit(**OPTIONS)
def add_tree(
    data: Data,
    rules: Rules,
    scratch: Scratch,
    growth: Growth,
    tree: Tree,
    held: np.ndarray,
    seeds: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each subset, add to `sums` what the tree predicts with the columns marked in `held` constant."""
    nodes, total = tree.nodes, held.shape[1]
    for i in range(len(tree.train)):
        growth.weights[tree.train[i]] = tree.weights[i]
    # A search that ended on a held column, whose splits were all ruled out, would now go on.
    leaves_may_split = rules.max_features < total and (
        rules.min_leaf > 1 or rules.min_weight > 0 or rules.min_decrease > 0
    )
    for subset in range(len(held)):
        growth.random[0] = seeds[subset]
        constants = 0
        for column in range(total):
            growth.held[column] = held[subset, column]
            growth.columns[column] = column
            if held[subset, column]:
                growth.columns[column], growth.columns[constants] = growth.columns[constants], column
                constants += 1
        at = 0
        while at < len(nodes) - 1:
            winner, depth, start, test_start = nodes[at]
            at += 1
            if not (growth.held[winner] if winner >= 0 else leaves_may_split):
                for i in range(test_start, nodes[at, 3]):
                    for k in range(sums.shape[2]):
                        sums[subset, tree.test[i], k] += tree.predictions[i, k]
                continue
            while nodes[at, 1] > depth:
                at += 1
            end, test_end = nodes[at, 2], nodes[at, 3]
            for i in range(start, end):
                growth.train[i] = tree.train[i]
            for i in range(test_start, test_end):
                growth.test[i] = tree.test[i]
            entry = (start, end, test_start, test_end, depth, np.int32(constants))
            size = _push(growth.stack, int64(0), entry)
            _grow(data, rules, scratch, growth, size, int64(winner), sums[subset])


# numba watches only this file for changes, so the cache's name stands for the others that it compiles in.
add_tree.py_func.__qualname__ += str(
    crc32("".join(map(getsource, (forest_arrays, partition, splits))).encode())
)
# This is `cache=True`, which raises where neither the package's folder nor the user's cache is writable.
with suppress(RuntimeError):
    add_tree.enable_caching()
