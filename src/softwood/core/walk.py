"""The leaf that a complete row reaches in one tree of crisp tests on numbers."""

import numpy as np

from softwood.core.caching import per_tree
from softwood.core.splits import NEW_LABEL
from softwood.core.tree import LEAF, Tree

INCOMPLETE = -1

_MOST_SCALAR_ROWS = 20
_BLOCK_ROWS = 16384
_STEPS_BETWEEN_CHECKS = 3


def reached_leaves(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The leaf of each encoded row; `INCOMPLETE` if it has a missing value or a new label."""
    leaves = np.empty(len(values), dtype=np.intp)
    for first in range(0, len(values), _BLOCK_ROWS):
        block, found = values[first : first + _BLOCK_ROWS], leaves[first : first + _BLOCK_ROWS]
        # This pass also brings the block into the cache, ahead of the scattered reads.
        is_complete = block.min() > NEW_LABEL
        if len(block) <= _MOST_SCALAR_ROWS:
            found[:] = [_walk_row(tree, row) for row in block.tolist()]
        else:
            found[:] = _walk_block(tree, block)
        if not is_complete:
            found[~np.isfinite(block).all(axis=1)] = INCOMPLETE
    return leaves


def _walk_row(tree: Tree, row: list[float]) -> int:
    column, position, child = tree.column.item, tree.position.item, tree.children.item
    node = 0
    while (tested := column(node)) != LEAF:
        node = child(node, int(row[tested] > position(node)))
    return node


@per_tree
def _moves(tree: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Tables in which a leaf leads to itself, so that finished rows need no care at every step.

    They are indexed by twice the node, to which the outcome of its test is added. The last item is
    the depth by which half of the training rows have finished.
    """
    itself = np.arange(tree.n_nodes)[:, None]
    onward = 2 * np.where(tree.children == LEAF, itself, tree.children).ravel()
    finished = np.bincount(tree.depth[tree.leaves], tree.weight[tree.leaves]).cumsum()
    usual_depth = int(finished.searchsorted(finished[-1] / 2))
    return np.maximum(tree.column, 0).repeat(2), tree.position.repeat(2), onward, usual_depth


def _walk_block(tree: Tree, values: np.ndarray) -> np.ndarray:
    column, position, onward, n_steps = _moves(tree)
    cells = values.ravel()
    leaves = np.empty(len(values), dtype=np.intp)
    rows, at = np.arange(len(values)), np.zeros(len(values), dtype=np.intp)
    while len(rows):
        first_cell = rows * values.shape[1]
        for _ in range(n_steps):
            cell = column.take(at, mode="wrap")
            cell += first_cell
            at += cells.take(cell, mode="wrap") > position.take(at, mode="wrap")
            at = onward.take(at, mode="wrap")
        leaves[rows] = at
        moving = (onward.take(at) != at).nonzero()[0]
        rows, at, n_steps = rows.take(moving), at.take(moving), _STEPS_BETWEEN_CHECKS
    return leaves >> 1
