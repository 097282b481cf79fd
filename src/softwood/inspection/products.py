"""Products of shares along a tree's paths, on which effects, Shapley values and charts rest.

A branch is named by the node that it leads to, so every array here has one entry per node. No
branch leads to a root, whose entry is one.
"""

from collections.abc import Iterator

import numpy as np

from softwood.core.tree import LEAF, Tree, subtree
from softwood.propagation.dense import shares_at_splits
from softwood.propagation.input_noise import interval_shares
from softwood.utils.blocks import CACHE_CELLS, slices

# The most entries of an array of nodes by rows.
MAX_CELLS = 1 << 22
# Arrays of nodes by rows are gathered a node at a time, which is slow for fewer rows than this.
_MIN_BLOCK_ROWS = 64
# Dividing a sum into groups costs about as much as passing this many rows through it.
_MIN_GROUPED_ROWS = 16


def path_products(tree: Tree, factors: np.ndarray, above: np.ndarray | None = None) -> np.ndarray:
    """Overwrite each branch's factor with the product of those on its path, and return them.

    A branch multiplies the product that reached its split, or else that of ``above[split]``.
    """
    for splits in tree.splits_by_depth[1:]:
        factors[tree.children[splits]] *= factors[splits if above is None else above[splits], None]
    return factors


def branch_shares(tree: Tree, right: np.ndarray) -> np.ndarray:
    """The share that takes each branch, from the share that each split sends right."""
    shares = np.ones((tree.n_nodes, *right.shape[1:]))
    left_child, right_child = tree.children[tree.splits].T
    shares[left_child] = 1 - right
    shares[right_child] = right
    return shares


def row_shares(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The share of each encoded row that takes each branch, as (n_nodes, n_rows)."""
    if not tree.noise:
        return branch_shares(tree, shares_at_splits(tree, values))
    x = values.T[tree.column[tree.splits]]
    right = interval_shares(tree, tree.splits.repeat(len(values)), x.ravel())
    return branch_shares(tree, right.reshape(x.shape))


def tree_groups(tree: Tree, n_rows: int, cells_per_node: int = 1) -> list[tuple[Tree, np.ndarray]]:
    """A sum in groups of whole trees, each of which takes a good block of rows within the cache.

    Each group comes with the numbers that its nodes have in `tree`.
    """
    max_nodes = CACHE_CELLS // (cells_per_node * _MIN_BLOCK_ROWS)
    if tree.n_nodes <= max_nodes or len(tree.roots) == 1 or n_rows < _MIN_GROUPED_ROWS:
        return [(tree, np.arange(tree.n_nodes))]
    group = (np.bincount(tree.root_of).cumsum() // max_nodes)[tree.root_of]
    return [
        (subtree(tree, nodes[tree.column[nodes] != LEAF], nodes[tree.parent[nodes] < 0]), nodes)
        for nodes in (np.flatnonzero(group == one) for one in np.unique(group))
    ]


def share_blocks(tree: Tree, values: np.ndarray) -> Iterator[np.ndarray]:
    """The `row_shares` of one block of rows after another."""
    size = min(max(CACHE_CELLS // tree.n_nodes, _MIN_BLOCK_ROWS), MAX_CELLS // tree.n_nodes + 1)
    for rows in slices(len(values), size):
        yield row_shares(tree, values[rows])


def latest_branches(tree: Tree) -> Iterator[tuple[int, int, dict[int, int]]]:
    """Each split, its column, and the last branch above it on every column of its path."""
    waiting: dict[int, dict[int, int]] = {root: {} for root in tree.roots.tolist()}
    children, column = tree.children.tolist(), tree.column.tolist()
    for split in tree.splits.tolist():
        latest = waiting.pop(split)
        yield split, column[split], latest
        for child in children[split]:
            waiting[child] = {**latest, column[split]: child}
