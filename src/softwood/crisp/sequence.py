"""The order in which a crisp tree gains its splits in best-first growth, and loses them in pruning.

Best-first growth reaches a split only after all those above it, so a split's *priority* is the
least gain on its path. Once enough splits of higher priority are known, a branch cannot make the
budget and is closed. Best-first growth is then replayed on what was grown.

Pruning removes the branch that gains least per split: the weakest link of Breiman, Friedman, Olshen
and Stone, *Classification and Regression Trees* (1984). Its splits are removed from the bottom up,
one at a time, so the sequence has a tree of every size.
"""

from heapq import heappop, heappush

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
        """Record some splits, and tell which of them may yet be among the best."""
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
        chosen.append(heappop(candidates)[1])
        for child in tree.children[chosen[-1]].tolist():
            if tree.column[child] != LEAF:
                heappush(candidates, (cost.item(child), child))
    return np.array(chosen, dtype=np.intp)


def best_first(trees: Tree) -> list[np.ndarray]:
    """The splits of each tree by their priority in best-first growth."""
    return _strongest_first(trees, trees.gain)


def worst_last(trees: Tree) -> list[np.ndarray]:
    """The splits of each tree in the reverse of the order in which pruning removes them."""
    return _strongest_first(trees, _link_strengths(trees))


def _strongest_first(trees: Tree, strength: np.ndarray) -> list[np.ndarray]:
    """A split counts as no stronger than those above it, and so comes after them."""
    priority = rounded_gains(_min_on_path(trees, strength)[trees.splits])
    splits = trees.splits[np.argsort(-priority, kind="stable")]
    root = trees.root_of[splits]
    return [splits[root == tree] for tree in trees.roots]


def _min_on_path(trees: Tree, per_node: np.ndarray) -> np.ndarray:
    """At each split, the least value from its root down to it."""
    least = per_node.copy()
    for splits in trees.splits_by_depth[1:]:
        least[splits] = np.minimum(least[splits], least[trees.parent[splits]])
    return least


def _link_strengths(tree: Tree) -> np.ndarray:
    """For each split, the greatest mean gain of any subtree that starts with it.

    From the bottom up, each split takes over a heap of the blocks of splits below it that are
    pruned together, and absorbs those that are stronger than itself. A block that is no stronger
    than any split above it will never be absorbed, and is dropped.
    """
    splits, strengths = tree.splits[::-1], tree.gain.copy()
    parents = tree.parent[splits]
    floors = _min_on_path(tree, tree.gain)[parents]
    waiting: dict[int, list[tuple[float, int]]] = {}
    columns = (splits, parents, tree.gain[splits], floors)
    for split, parent, gain, floor in zip(*(part.tolist() for part in columns), strict=True):
        blocks, size = waiting.pop(split, []), 1
        while blocks and -blocks[0][0] * size > gain:
            negated_mean, n_splits = heappop(blocks)
            gain -= negated_mean * n_splits
            size += n_splits
        strengths[split] = mean = gain / size
        if mean > floor:
            heappush(blocks, (-mean, size))
            # The shorter heap joins the longer one, so that no block moves often.
            others = waiting.get(parent, [])
            if len(others) > len(blocks):
                blocks, others = others, blocks
            for block in others:
                heappush(blocks, block)
            waiting[parent] = blocks
    return strengths
