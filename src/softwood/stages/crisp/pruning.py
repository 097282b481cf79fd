"""Worst-first pruning of a crisp tree.

The worst branch is the one that gains least per test (the weakest link of CART). Its tests go from
the bottom up, one at a time, so the sequence has a tree of every size. Errors are squared errors,
summed over the outputs; over class probabilities that is the Brier score.
"""

from heapq import heappop, heappush

import numpy as np

from softwood.core.dataset import Dataset
from softwood.core.frontier import descend
from softwood.core.propagation import row_blocks
from softwood.core.subtrees import subtree
from softwood.core.tree import Tree
from softwood.stages.crisp.budget import comparable
from softwood.stages.crisp.levels import Runs


class CrispSequence:
    """The nested subtrees of a tree grown on `train`. The k-th has k tests."""

    def __init__(self, tree: Tree, train: Dataset) -> None:
        self._tree, self._train, self._order = tree, train, worst_last(tree)

    @property
    def n_leaves(self) -> np.ndarray:
        return np.arange(1, len(self._order) + 2)

    def tree(self, index: int) -> Tree:
        is_whole = index == len(self._order)
        return self._tree if is_whole else subtree(self._tree, self._order[:index])

    def training_errors(self) -> np.ndarray:
        tree, weight = self._tree, self._train.loss_weight()
        left, right = tree.children[self._order].T
        steps = np.square(tree.value[left] - tree.value[right]).sum(axis=1)
        gains = steps * tree.weight[left] * tree.training_share[self._order] / tree.weight[0]
        at_root = weight @ np.square(_residuals(self._train, tree.value[0])).sum(axis=1)
        return np.maximum(at_root / weight.sum() - np.append(0, gains.cumsum()), 0)

    def errors(self, held_out: Dataset) -> np.ndarray:
        weight = held_out.loss_weight()
        turn = np.zeros(self._tree.n_nodes, dtype=np.intp)
        turn[self._order] = self.n_leaves[:-1]
        changes = np.zeros(len(self._order) + 1)
        for rows in row_blocks(len(held_out), self._tree.value.shape[1]):
            changes += self._error_changes(held_out.take(rows), weight[rows], turn)
        return np.maximum(changes.cumsum() / weight.sum(), 0)

    def _error_changes(self, data: Dataset, weight: np.ndarray, turn: np.ndarray) -> np.ndarray:
        """The error of the root, then what each test adds to it when its turn comes.

        A row may go down both branches, so its error is followed through its own tests in turn.
        """
        tree, residuals = self._tree, _residuals(data, self._tree.value[0])
        at_root = np.square(residuals).sum(axis=1)
        visits = [(*step.tested, step.shares) for step in descend(tree, data.values)]
        rows, nodes, mass, shares = map(np.concatenate, zip(*visits, strict=True))
        changes = np.zeros(len(self._order) + 1)
        changes[0] = weight @ at_root
        if not len(rows):
            return changes
        order = (rows * len(changes) + turn[nodes]).argsort()
        rows, nodes, mass, shares = (part.take(order) for part in (rows, nodes, mass, shares))
        value = tree.value.T
        left, right = (value.take(child, axis=1) for child in tree.children[nodes].T)
        moves = mass * (left + shares * (right - left) - value.take(nodes, axis=1))
        paths = Runs.of_equal(rows)
        after = residuals.T.take(rows, axis=1) - paths.accumulate(moves.copy(), paths.sum(moves))
        added = -(moves * (2 * after + moves)).sum(axis=0)
        return changes + np.bincount(turn[nodes], weight[rows] * added, len(changes))


def worst_last(tree: Tree) -> np.ndarray:
    """The tests in the reverse of the order in which pruning removes them."""
    strength = np.zeros(tree.n_nodes)
    strength[tree.tests] = comparable(_link_strengths(tree))
    # A test goes no later than the tests above it. Pointer doubling takes the least on each path.
    above = np.maximum(tree.parent, 0)
    while above.any():
        strength, above = np.minimum(strength, strength[above]), above[above]
    strength = np.minimum(strength, strength[0])
    return tree.tests[np.argsort(-strength[tree.tests], kind="stable")]


def _link_strengths(tree: Tree) -> np.ndarray:
    """For each test, the greatest mean gain of any subtree that starts with it.

    From the bottom up, each test keeps a heap of the blocks of tests below it that are pruned
    together, and absorbs those that are stronger than itself.
    """
    tests = tree.tests[::-1]
    below: dict[int, list[tuple[float, int]]] = {}
    strengths = []
    for test, gain, (left, right) in zip(
        tests.tolist(), tree.gain[tests].tolist(), tree.children[tests].tolist(), strict=True
    ):
        blocks, fewer = below.pop(left, []), below.pop(right, [])
        if len(blocks) < len(fewer):
            blocks, fewer = fewer, blocks
        for block in fewer:
            heappush(blocks, block)
        size = 1
        while blocks and -blocks[0][0] * size > gain:
            negated_mean, n_tests = heappop(blocks)
            gain, size = gain - negated_mean * n_tests, size + n_tests
        heappush(blocks, (-gain / size, size))
        below[test] = blocks
        strengths.append(gain / size)
    return np.array(strengths[::-1])


def _residuals(data: Dataset, value: np.ndarray) -> np.ndarray:
    target = data.target[:, None] == np.arange(data.n_classes) if data.n_classes else data.target
    return target - value
