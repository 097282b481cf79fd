"""The subtrees of a large tree, and which of them to show."""

import heapq
import math

import numpy as np

from softwood.core.tree import LEAF, Tree
from softwood.propagation.dense import branching_of

_MOST_LEVELS = 8


def subtree_sums(tree: Tree, own: np.ndarray) -> np.ndarray:
    """The sum of `own` over each node and all below it."""
    sums = own.tolist()
    for test, left, right in reversed(branching_of(tree)):
        sums[test] += sums[left] + sums[right]
    return np.array(sums)


def leaves_below(tree: Tree) -> np.ndarray:
    return subtree_sums(tree, (tree.column == LEAF).astype(np.intp))


def open_tests(
    tree: Tree, tops: list[int], interest: np.ndarray, max_leaves: int, max_depth: int | None
) -> set[int]:
    """The tests to show, the most interesting first, until `max_leaves` branches end.

    Only the `tops` among them are drawn, so a sum of many trees shows its main ones.
    """
    waiting = [(-interest[top], top, 0) for top in tops]
    heapq.heapify(waiting)
    opened, n_ends = set(), 0
    while waiting:
        _, node, depth = heapq.heappop(waiting)
        new_ends = 1 if depth else 2
        if tree.column[node] == LEAF or depth == max_depth or n_ends + new_ends > max_leaves:
            continue
        opened.add(node)
        n_ends += new_ends
        for child in tree.children[node].tolist():
            heapq.heappush(waiting, (-interest[child], child, depth + 1))
    return opened


def continued_tests(tree: Tree, opened: set[int]) -> set[int]:
    """The open tests at which to start a new column, so that a chain does not run down the page."""
    heights: dict[int, int] = {}
    for test in sorted(opened, reverse=True):
        heights[test] = 1 + max(heights.get(child, 0) for child in tree.children[test].tolist())
    tallest = max(heights.values(), default=1)
    levels = math.ceil(tallest / math.ceil(tallest / _MOST_LEVELS))
    depths: dict[int, int] = {}
    for test in sorted(opened):
        depths[test] = depths.get(int(tree.parent[test]), -1) + 1
    cut = (test for test, depth in depths.items() if depth and not depth % levels)
    return {test for test in cut if heights[test] > 1}
