"""The order in which a crisp tree gains its splits in best-first growth, and loses them in pruning.

The best-first tree of a given size, out of growth that goes one depth at a time.

Best-first growth reaches a split only after all those above it, so a split's *priority* is the
least gain on its path. Once enough splits of higher priority are known, a branch cannot make the
budget and is closed. Best-first growth is then replayed on what was grown.

The order in which pruning removes a crisp tree's splits.

The worst branch is the one that gains least per split: the weakest link of Breiman, Friedman,
Olshen and Stone, *Classification and Regression Trees* (1984). Its splits are removed from the
bottom up, one at a time, so the sequence has a tree of every size.
"""

import heapq
from heapq import heappop, heappush
from typing import Any

import numpy as np

from softwood.core.tree import LEAF, Tree


def rounded_gains(gains: np.ndarray) -> np.ndarray:
    """Gains cut to 24 significant bits, so that rounding does not order equal ones."""
    fraction, exponent = np.frexp(gains)
    return np.ldexp(fraction.astype(np.float32).astype(np.float64), exponent)


class Budget:
    """The highest priorities met so far in each of several trees."""

    def __init__(self, n_splits: int, n_trees: int) -> None:
        self._n_splits = n_splits
        self._highest = [np.empty(0)] * n_trees

    def admits(self, priority: np.ndarray, tree: np.ndarray) -> np.ndarray:
        """TreeBuilder some splits, and tell which of them may yet be among the best."""
        bar = np.zeros(len(self._highest))
        for index, known in enumerate(self._highest):
            highest = np.sort(np.concatenate([known, priority[tree == index]]))[-self._n_splits :]
            self._highest[index] = highest
            if len(highest) == self._n_splits:
                bar[index] = highest[0]
        return priority >= bar[tree]


def best_first_splits(tree: Tree, root: int, n_splits: int) -> np.ndarray:
    """The first splits that best-first growth from `root` makes."""
    cost = -rounded_gains(tree.gain)
    chosen: list[int] = []
    candidates = [(0.0, root)] if tree.column[root] != LEAF else []
    while candidates and len(chosen) < n_splits:
        chosen.append(heapq.heappop(candidates)[1])
        for child in tree.children[chosen[-1]].tolist():
            if tree.column[child] != LEAF:
                heapq.heappush(candidates, (cost.item(child), child))
    return np.array(chosen, dtype=np.intp)


def best_first(trees: Tree) -> list[np.ndarray]:
    """The splits of each tree by their priority in best-first growth."""
    return _strongest_first(trees, trees.gain)


def worst_last(trees: Tree) -> list[np.ndarray]:
    """The splits of each tree in the reverse of the order in which pruning removes them."""
    return _strongest_first(trees, _link_strengths(trees))


def _strongest_first(trees: Tree, strength: np.ndarray) -> list[np.ndarray]:
    """A split counts as no stronger than those above it, and so comes after them."""
    least, root = _min_on_path(trees, strength)
    order = np.argsort(-rounded_gains(least), kind="stable")
    splits, root = trees.splits.take(order), root.take(order)
    return [splits.compress(root == tree) for tree in trees.roots]


def _min_on_path(trees: Tree, per_node: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each split, the least value from its root down to it, and that root. Pointer doubling."""
    least = per_node[trees.splits]
    above = (np.cumsum(trees.column != LEAF) - 1)[_parent_or_self(trees)[trees.splits]]
    for _ in range(len(least).bit_length()):
        least, higher = np.minimum(least, least.take(above)), above.take(above)
        if (higher == above).all():
            break
        above = higher
    return least, trees.splits.take(above)


def _parent_or_self(trees: Tree) -> np.ndarray:
    return np.where(trees.parent < 0, np.arange(trees.n_nodes), trees.parent)


def _link_strengths(tree: Tree) -> np.ndarray:
    """For each split, the greatest mean gain of any subtree that starts with it.

    From the bottom up, each split takes over a heap of the blocks of splits below it that are
    pruned together, and absorbs those that are stronger than itself. A block that is no stronger
    than any split above it will never be absorbed, and is dropped.
    """
    splits, strengths = tree.splits, tree.gain.copy()
    weakest, _ = _min_on_path(tree, tree.gain[_parent_or_self(tree)])
    waiting: dict[int, list[tuple[float, int]]] = {}
    columns = (splits, tree.parent[splits], tree.gain[splits], weakest)
    for split, parent, gain, floor in zip(*(part[::-1].tolist() for part in columns), strict=True):
        blocks, size = waiting.pop(split, None), 1
        if blocks:
            while blocks and -blocks[0][0] * size > gain:
                negated_mean, n_splits = heappop(blocks)
                gain -= negated_mean * n_splits
                size += n_splits
            gain /= size
            strengths[split] = gain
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
