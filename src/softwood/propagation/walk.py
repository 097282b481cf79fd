"""How far each row goes down one crisp tree along a single path.

Each node has a stretch of slots in one table, and each slot holds the first slot of the node to go
on to. A value picks its slot: 0 or 1 by comparison with the position, 2 if it is missing, 3 if it
is a new label, and 4 plus its code if it is a category. A leaf leads to itself, and so does a slot
whose value takes both branches, so rows that have stopped need no care at every step.
"""

from typing import NamedTuple

import numpy as np

from softwood.core.splits import NEW_LABEL
from softwood.core.tree import LEAF, Tree, per_tree
from softwood.utils.blocks import STREAM_ROWS, slices

_MISSING_SLOT, _NEW_LABEL_SLOT, _FIRST_CATEGORY_SLOT = 2, 3, 4
_MAX_CATEGORY_SLOTS = 1 << 22

_MAX_SCALAR_ROWS = 16
_STEPS_BETWEEN_CHECKS = 3


class _Moves(NamedTuple):
    """The first four arrays have one entry per slot."""

    node: np.ndarray
    column: np.ndarray
    position: np.ndarray
    onward: np.ndarray
    category_columns: np.ndarray
    n_codes: np.ndarray  # in each of those columns; a greater code is left to the frontier
    usual_depth: int


def walked_nodes(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Each encoded row's leaf or, if it comes to one, the split at which it takes both branches."""
    moves = _moves(tree)
    slots = np.empty(len(values), dtype=np.intp)
    for rows in slices(len(values), STREAM_ROWS):
        block = np.ascontiguousarray(values[rows])
        walk = _walk_singly if len(block) <= _MAX_SCALAR_ROWS else _walk_together
        slots[rows] = walk(moves, block, _special_slots(moves, block))
    return moves.node.take(slots)


def _special_slots(moves: _Moves, block: np.ndarray) -> np.ndarray | None:
    """The slot of each value, but zero for a plain number; None if all are."""
    # This pass also brings the block into the cache, ahead of the scattered reads.
    is_complete = block.min() > NEW_LABEL
    if is_complete and not len(moves.category_columns):
        return None
    kind = np.min_scalar_type(_FIRST_CATEGORY_SLOT + moves.n_codes.max(initial=0))
    if is_complete:
        special = np.zeros(block.shape, dtype=kind)
    else:
        special = np.isnan(block) * kind.type(_MISSING_SLOT)
        special += (block == NEW_LABEL) * kind.type(_NEW_LABEL_SLOT)
    if len(moves.category_columns):
        codes = block.T[moves.category_columns]
        # A new label has no code. A missing value fails both comparisons, and keeps its slot.
        codes[(codes < 0) | (codes >= moves.n_codes[:, None])] = -1
        special.T[moves.category_columns] = np.fmax(codes + _FIRST_CATEGORY_SLOT, _MISSING_SLOT)
    return special


def _walk_singly(moves: _Moves, block: np.ndarray, special: np.ndarray | None) -> list[int]:
    column, position, onward = moves.column.item, moves.position.item, moves.onward.item
    extras = [[0] * block.shape[1]] * len(block) if special is None else special.tolist()
    stops = []
    for row, extra in zip(block.tolist(), extras, strict=True):
        at, before = 0, -1
        while at != before and onward(at + 1) != LEAF:
            index = column(at)
            at, before = onward(at + extra[index] + (row[index] > position(at))), at
        stops.append(at)
    return stops


def _walk_together(moves: _Moves, block: np.ndarray, special: np.ndarray | None) -> np.ndarray:
    stops = np.empty(len(block), dtype=np.intp)
    rows, at = np.arange(len(block)), np.zeros(len(block), dtype=np.intp)
    n_steps = max(moves.usual_depth, 1)
    while len(rows):
        first_cell = rows * block.shape[1]
        for _ in range(n_steps):
            cell = moves.column.take(at, mode="wrap")
            cell += first_cell
            step = block.take(cell, mode="wrap") > moves.position.take(at, mode="wrap")
            if special is not None:
                step = step + special.take(cell, mode="wrap")
            at, before = moves.onward.take(at + step, mode="wrap"), at
        stops[rows] = at
        moving = ((at != before) & (moves.onward.take(at + 1) != LEAF)).nonzero()[0]
        rows, at, n_steps = rows.take(moving), at.take(moving), _STEPS_BETWEEN_CHECKS
    return stops


@per_tree
def _moves(tree: Tree) -> _Moves:
    n_codes = np.zeros(tree.column.max(initial=0) + 1, dtype=np.intp)
    np.maximum.at(n_codes, tree.column[tree.level_keys >> 32], tree.level_codes + 1)
    categories = np.flatnonzero(n_codes)
    n_codes = np.minimum(n_codes, _MAX_CATEGORY_SLOTS // tree.n_nodes)
    # A leaf reads the first column to no effect, and needs a slot for whatever that holds.
    column = np.maximum(tree.column, 0)
    sizes = _FIRST_CATEGORY_SLOT + n_codes[column]
    node = np.arange(tree.n_nodes).repeat(sizes)
    position = np.where((tree.column == LEAF) | tree.is_categorical, np.inf, tree.position)
    finished = np.bincount(tree.depth[tree.leaves], tree.weight[tree.leaves]).cumsum()
    usual_depth = int(finished.searchsorted(finished[-1] / 2))
    onward = _onward_slots(tree, sizes)
    by_slot = node, column[node], position[node], onward
    return _Moves(*by_slot, categories, n_codes[categories], usual_depth)


def _onward_slots(tree: Tree, sizes: np.ndarray) -> np.ndarray:
    first = sizes.cumsum() - sizes
    onward = first.repeat(sizes)

    def lead(nodes: np.ndarray, slot: np.ndarray | int, share: np.ndarray) -> None:
        child = tree.children[nodes, share.astype(np.intp)]
        onward[first[nodes] + slot] = first[np.where(share % 1 == 0, child, nodes)]

    onward[first[tree.splits, None] + [0, 1]] = first[tree.children[tree.splits]]
    lead(tree.splits, _MISSING_SLOT, tree.missing_share[tree.splits])
    owner, slot = tree.level_keys >> 32, _FIRST_CATEGORY_SLOT + tree.level_codes
    tabled = slot < sizes[owner]
    lead(owner[tabled], slot[tabled], tree.level_shares[tabled])
    # Nothing exceeds the position of a leaf, so its second slot is free to mark it.
    onward[first[tree.leaves] + 1] = LEAF
    return onward
