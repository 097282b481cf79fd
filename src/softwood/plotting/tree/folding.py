"""Which parts of a large tree to show."""

import heapq
import math

import numpy as np

from softwood.core.tree import LEAF, Tree

_MOST_TESTS_DOWN = 8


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
    n_columns = math.ceil(tallest / _MOST_TESTS_DOWN)
    column_height = math.ceil(tallest / n_columns)
    depths: dict[int, int] = {}
    for test in sorted(opened):
        depths[test] = depths.get(int(tree.parent[test]), -1) + 1
    cut = (test for test, depth in depths.items() if depth > 0 and depth % column_height == 0)
    return {test for test in cut if heights[test] > 1}
