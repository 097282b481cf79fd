"""The smaller trees within a tree, and the values that its tests hold."""

from dataclasses import replace
from typing import Any

import numpy as np

from softwood.core.tree import LEAF, Tree


def with_averaged_tests(tree: Tree) -> Tree:
    """The tree in which each test's value is the mean of its children's, by weight."""
    value = tree.value.copy()
    for tests in tree.tests_by_depth[::-1]:
        left, right = value[tree.children[tests].T]
        value[tests] = left + tree.training_share[tests, None] * (right - left)
    return replace(tree, value=value)


def subtree(tree: Tree, tests: np.ndarray, roots: np.ndarray) -> Tree:
    """The trees below `roots` that keep only `tests`, which must include their own ancestors."""
    is_test = np.zeros(tree.n_nodes, dtype=bool)
    is_test[tests] = True
    nodes = np.sort(np.append(tree.children[tests], roots))
    place = np.empty(tree.n_nodes, dtype=np.intp)
    place[nodes] = np.arange(len(nodes))
    kept = is_test[nodes]
    n_listed = np.diff(tree.level_offsets)
    listed = is_test.repeat(n_listed)
    of_tests: dict[str, Any] = {
        name: np.where(kept, getattr(tree, name)[nodes], 0.0)
        for name in ("position", "width", "missing_share", "gain")
    }
    return replace(
        tree,
        children=np.where(kept[:, None], place[tree.children[nodes]], LEAF),
        column=np.where(kept, tree.column[nodes], LEAF),
        level_offsets=np.append(0, np.cumsum(n_listed[nodes] * kept)),
        level_codes=tree.level_codes[listed],
        level_shares=tree.level_shares[listed],
        value=tree.value[nodes],
        weight=tree.weight[nodes],
        **of_tests,
    )
