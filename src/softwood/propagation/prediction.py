"""A tree's outputs and memberships, by the pass that suits it.

One crisp tree is walked, and many shallow ones are summed in bit planes. A row reaches much of a
small soft tree, so that is passed densely. The frontier takes large soft trees.
"""

import numpy as np
from scipy import sparse

from softwood.core.tree import LEAF, Tree, per_tree, subtree
from softwood.propagation import bitplanes
from softwood.propagation.dense import node_memberships, shares_at_splits, soft_outputs
from softwood.propagation.frontier import frontier_memberships, frontier_outputs, negligible_mass
from softwood.propagation.walk import walked_nodes
from softwood.utils.blocks import row_blocks

MAX_DENSE_LEAVES = 256
# Gaussian noise takes a row to every leaf. Beyond this many, a branch of little mass ends early.
MAX_EXACT_LEAVES = 1024
# Bit planes pay from about this many crisp trees on.
_MIN_PACKED_TREES = 8


def outputs(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The output before the link for each encoded row, as (n_rows, n_outputs)."""
    if tree.is_crisp and len(tree.roots) == 1:
        return _walked_outputs(tree, values)
    if len(tree.roots) >= _MIN_PACKED_TREES and not tree.noise:
        return _sum_outputs(tree, values)
    is_noisy, is_large = tree.noise and not tree.is_crisp, len(tree.leaves) > MAX_EXACT_LEAVES
    if is_noisy and is_large:
        return _within_range(tree, frontier_outputs(tree, values, negligible_mass(tree)))
    if _is_dense(tree) or (is_noisy and tree.noise == "gaussian"):
        return _within_range(tree, soft_outputs(tree, values))
    return _within_range(tree, frontier_outputs(tree, values))


def leaf_memberships(tree: Tree, values: np.ndarray) -> np.ndarray | sparse.csr_array:
    """Each row's membership in each of `tree.leaves`; sparse beyond `MAX_DENSE_LEAVES`."""
    is_small = len(tree.leaves) <= MAX_DENSE_LEAVES
    if not _is_dense(tree):
        memberships = frontier_memberships(tree, values)
        return memberships.toarray() if is_small else memberships
    blocks = (
        node_memberships(tree, shares_at_splits(tree, values[rows]))[tree.leaves].T
        for rows in row_blocks(len(values), tree.n_nodes)
    )
    if is_small:
        return np.concatenate(list(blocks))
    return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")


def leaf_sums(tree: Tree, values: np.ndarray, per_row: np.ndarray) -> np.ndarray:
    """The (n_leaves, k) sums of (n_rows, k) numbers, each weighted by the row's membership."""
    blocks = row_blocks(len(values), min(len(tree.leaves), MAX_DENSE_LEAVES))
    return np.sum([leaf_memberships(tree, values[rows]).T @ per_row[rows] for rows in blocks], 0)


def main_leaves(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The leaf of each tree in which each row's membership is greatest, as (n_rows, n_trees)."""
    trees = [np.flatnonzero(tree.root_of[tree.leaves] == root) for root in tree.roots]
    places = np.empty((len(values), len(trees)), dtype=np.intp)
    for rows in row_blocks(len(values), len(tree.leaves)):
        memberships = leaf_memberships(tree, values[rows])
        for index, own in enumerate(trees):
            places[rows, index] = own[memberships[:, own].argmax(axis=1)]
    return tree.leaves[places]


def leaf_members(tree: Tree, values: np.ndarray) -> sparse.csr_array:
    """An (n_nodes, n_rows) matrix with a one at each of a row's `main_leaves`."""
    owners = main_leaves(tree, values)
    rows = np.arange(len(values)).repeat(owners.shape[1])
    return sparse.csr_array(
        (np.ones(len(rows)), (owners.ravel(), rows)), shape=(tree.n_nodes, len(values))
    )


def _is_dense(tree: Tree) -> bool:
    """Whether a row is expected to reach much of the tree, with shares that multiply."""
    if tree.noise:
        return False
    return len(tree.roots) > 1 or not (tree.is_crisp or len(tree.leaves) > MAX_DENSE_LEAVES)


def _sum_outputs(tree: Tree, values: np.ndarray) -> np.ndarray:
    soft_part, crisp_part = _parts_of_sum(tree)
    if crisp_part is None:
        return soft_outputs(tree, values)
    result, divided = bitplanes.crisp_sum_outputs(crisp_part, values)
    if len(divided):
        result[divided] = soft_outputs(crisp_part, values[divided])
    if soft_part is not None:
        result += soft_outputs(soft_part, values)
    return result


@per_tree
def _parts_of_sum(tree: Tree) -> tuple[Tree | None, Tree | None]:
    """The trees that need dense propagation, and those that suit bit planes if enough do."""
    is_soft = tree.width > 0
    is_soft[tree.level_keys[(tree.level_shares > 0) & (tree.level_shares < 1)] >> 32] = True
    n_soft = np.bincount(tree.root_of, is_soft, tree.n_nodes)[tree.roots]
    depths = tree.depth_of_trees
    is_suited = (n_soft == 0) & (depths > 0) & (depths <= bitplanes.MAX_DEPTH)
    if is_suited.sum() < _MIN_PACKED_TREES:
        return None, None

    def part(roots: np.ndarray) -> Tree:
        return subtree(tree, tree.splits[np.isin(tree.root_of[tree.splits], roots)], roots)

    soft_part = None if is_suited.all() else part(tree.roots[~is_suited])
    return soft_part, part(tree.roots[is_suited])


def _walked_outputs(tree: Tree, values: np.ndarray) -> np.ndarray:
    nodes = walked_nodes(tree, values)
    result = tree.value.take(nodes, axis=0)
    divided = (tree.column.take(nodes) != LEAF).nonzero()[0]
    if len(divided):
        below = frontier_outputs(tree, values.take(divided, axis=0), start=nodes.take(divided))
        result[divided] = _within_range(tree, below)
    return result


def _within_range(tree: Tree, result: np.ndarray) -> np.ndarray:
    """Rounding alone can carry a mean of leaves just past them."""
    return result.clip(*tree.output_range, out=result) if len(tree.roots) == 1 else result
