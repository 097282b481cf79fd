"""Worst-first pruning of a crisp tree.

The worst branch is the one that gains least per test (the weakest link of CART). Its tests go from
the bottom up, one at a time, so the sequence has a tree of every size. Errors are squared errors,
summed over the outputs; over class probabilities that is the Brier score.
"""

from collections.abc import Mapping, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np

from softwood.core.tree import LEAF, Tree
from softwood.crisp.budget import comparable
from softwood.crisp.growing import stacked
from softwood.crisp.levels import Runs
from softwood.data.dataset import Dataset
from softwood.propagation.frontier import descend

_BLOCK_CELLS = 1 << 15


def best_first(trees: Tree) -> list[np.ndarray]:
    """The tests of each tree by their priority in best-first growth."""
    return _strongest_first(trees, trees.gain)


def worst_last(trees: Tree) -> list[np.ndarray]:
    """The tests of each tree in the reverse of the order in which pruning removes them."""
    return _strongest_first(trees, _link_strengths(trees))


def training_errors(trees: Tree, order: np.ndarray, train: Dataset) -> np.ndarray:
    """The mean error of the first tree on its own rows, with 0, 1, ... of the tests in `order`."""
    weight = train.loss_weight()
    left, right = trees.children[order].T
    steps = np.square(trees.value[left] - trees.value[right]).sum(axis=1)
    gains = steps * trees.weight[left] * trees.training_share[order] / trees.weight[0]
    at_root = weight @ np.square(_residuals(train, trees.value[0])).sum(axis=1) / weight.sum()
    return np.maximum(at_root - np.append(0, gains.cumsum()), 0)


def held_out_errors(
    trees: Tree, orders: Sequence[np.ndarray], samples: Mapping[int, Dataset]
) -> list[np.ndarray]:
    """The summed error of some trees, each on its own sample, with 0, 1, ... of its tests."""
    data = stacked(list(samples.values()))
    weight = np.concatenate([sample.loss_weight() for sample in samples.values()])
    root = np.repeat(list(samples), [len(sample) for sample in samples.values()])
    turn = np.zeros(trees.n_nodes, dtype=np.intp)
    turn[np.concatenate(orders)] = np.arange(len(trees.tests))
    at_root, changes = np.zeros(len(orders)), np.zeros(trees.n_nodes)
    size = max(_BLOCK_CELLS // trees.value.shape[1], 1)
    for rows in (slice(first, first + size) for first in range(0, len(data), size)):
        block = data.take(rows)
        residuals = _residuals(block, trees.value[root[rows]])
        squares = weight[rows] * np.square(residuals).sum(axis=1)
        at_root += np.bincount(root[rows], squares, len(orders))
        visits = [
            (*step.tested, step.shares) for step in descend(trees, block.values, start=root[rows])
        ]
        changes += _error_changes(trees, visits, turn, residuals, weight[rows])
    steps = (np.append(at_root[tree], changes[orders[tree]]) for tree in samples)
    return [np.maximum(step.cumsum(), 0) for step in steps]


def _error_changes(
    trees: Tree, visits: list[Any], turn: np.ndarray, residuals: np.ndarray, weight: np.ndarray
) -> np.ndarray | float:
    """What each test adds to the error when its turn comes.

    A row may go down both branches, so its error is followed through its own tests in turn.
    """
    rows, nodes, mass, shares = map(np.concatenate, zip(*visits, strict=True))
    if not len(rows):
        return 0.0
    order = (rows * trees.n_nodes + turn.take(nodes)).argsort()
    rows, nodes, mass, shares = (part.take(order) for part in (rows, nodes, mass, shares))
    left, right, mean = (
        trees.value.take(at, axis=0).T for at in (*trees.children.take(nodes, axis=0).T, nodes)
    )
    moves = mass * (left + shares * (right - left) - mean)
    paths = Runs.of_equal(rows)
    after = residuals.T.take(rows, axis=1) - paths.accumulate(moves.copy(), paths.sum(moves))
    added = -(moves * (2 * after + moves)).sum(axis=0)
    return np.bincount(nodes, weight.take(rows) * added, trees.n_nodes)


def _strongest_first(trees: Tree, strength: np.ndarray) -> list[np.ndarray]:
    """A test counts as no stronger than those above it, and so comes after them."""
    least, root = _least_on_path(trees, strength)
    order = np.argsort(-comparable(least), kind="stable")
    tests, root = trees.tests.take(order), root.take(order)
    return [tests.compress(root == tree) for tree in trees.roots]


def _least_on_path(trees: Tree, per_node: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each test, the least value from its root down to it, and that root. Pointer doubling."""
    least = per_node[trees.tests]
    above = (np.cumsum(trees.column != LEAF) - 1)[_parent_or_self(trees)[trees.tests]]
    for _ in range(len(least).bit_length()):
        least, higher = np.minimum(least, least.take(above)), above.take(above)
        if (higher == above).all():
            break
        above = higher
    return least, trees.tests.take(above)


def _parent_or_self(trees: Tree) -> np.ndarray:
    return np.where(trees.parent < 0, np.arange(trees.n_nodes), trees.parent)


def _link_strengths(tree: Tree) -> np.ndarray:
    """For each test, the greatest mean gain of any subtree that starts with it.

    From the bottom up, each test takes over a heap of the blocks of tests below it that are pruned
    together, and absorbs those that are stronger than itself. A block that is no stronger than any
    test above it will never be absorbed, and is dropped.
    """
    tests, strengths = tree.tests, tree.gain.copy()
    weakest, _ = _least_on_path(tree, tree.gain[_parent_or_self(tree)])
    waiting: dict[int, list[tuple[float, int]]] = {}
    columns = (tests, tree.parent[tests], tree.gain[tests], weakest)
    for test, parent, gain, floor in zip(*(part[::-1].tolist() for part in columns), strict=True):
        blocks, size = waiting.pop(test, None), 1
        if blocks:
            while blocks and -blocks[0][0] * size > gain:
                negated_mean, n_tests = heappop(blocks)
                gain, size = gain - negated_mean * n_tests, size + n_tests
            strengths[test] = gain = gain / size
        if gain > floor:
            blocks = blocks or []
            heappush(blocks, (-gain, size))
            waiting[parent] = _merged(blocks, waiting[parent]) if parent in waiting else blocks
    return strengths


def _merged(heap: list[Any], other: list[Any]) -> list[Any]:
    if len(heap) < len(other):
        heap, other = other, heap
    for item in other:
        heappush(heap, item)
    return heap


def _residuals(data: Dataset, value: np.ndarray) -> np.ndarray:
    target = data.target[:, None] == np.arange(data.n_classes) if data.n_classes else data.target
    return target - value
