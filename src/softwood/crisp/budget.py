"""The best-first tree of a given size, out of growth that goes one depth at a time.

Best-first growth reaches a test only after all those above it, so a test's *priority* is the least
gain on its path. Once enough tests of higher priority are known, a branch cannot make the budget
and is closed. Best-first growth is then replayed on what was grown.
"""

import heapq

import numpy as np

from softwood.core.tree import LEAF, Tree


def rounded_gains(gains: np.ndarray) -> np.ndarray:
    """Gains cut to 24 significant bits, so that rounding does not order equal ones."""
    fraction, exponent = np.frexp(gains)
    return np.ldexp(fraction.astype(np.float32).astype(np.float64), exponent)


class Budget:
    """The highest priorities met so far in each of several trees."""

    def __init__(self, n_tests: int, n_trees: int) -> None:
        self._n_tests = n_tests
        self._highest = [np.empty(0)] * n_trees

    def admits(self, priority: np.ndarray, tree: np.ndarray) -> np.ndarray:
        """TreeBuilder some tests, and tell which of them may yet be among the best."""
        bar = np.zeros(len(self._highest))
        for index, known in enumerate(self._highest):
            highest = np.sort(np.concatenate([known, priority[tree == index]]))[-self._n_tests :]
            self._highest[index] = highest
            if len(highest) == self._n_tests:
                bar[index] = highest[0]
        return priority >= bar[tree]


def best_first_tests(tree: Tree, root: int, n_tests: int) -> np.ndarray:
    """The first tests that best-first growth from `root` makes."""
    cost = -rounded_gains(tree.gain)
    chosen: list[int] = []
    candidates = [(0.0, root)] if tree.column[root] != LEAF else []
    while candidates and len(chosen) < n_tests:
        chosen.append(heapq.heappop(candidates)[1])
        for child in tree.children[chosen[-1]].tolist():
            if tree.column[child] != LEAF:
                heapq.heappush(candidates, (cost.item(child), child))
    return np.array(chosen, dtype=np.intp)
