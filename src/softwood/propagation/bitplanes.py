"""The sum of many shallow crisp trees, with 64 rows in each machine word.

A set of rows is an array of words, with one bit per row. The forward pass is then two operations a
split for 64 rows::

    right = reached & goes_right          left = reached ^ right

The union of `right` over the splits of depth d is bit d of every row's path. Transposing these
eight planes gives each row one byte per tree, which looks up its leaf. Trees are padded to be
complete.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from softwood.core.bins import Bins
from softwood.core.splits import NEW_LABEL
from softwood.core.tree import LEAF, Tree, per_tree
from softwood.propagation.dense import label_shares, label_slots
from softwood.utils.blocks import CACHE_CELLS, STREAM_ROWS, slices

MAX_DEPTH = 8
_WORD_ROWS = 64


class _Slots(NamedTuple):
    """The groups of one column's values that all of its cuts or category splits treat alike.

    A new label has the first slot and a missing value the last. Between them is one slot for each
    bin between cuts, or for each category code.
    """

    column: int
    find: Callable[[np.ndarray], np.ndarray]
    are_bins: bool
    is_divided: np.ndarray  # (n_slots,) whether some split sends the slot both ways


class _Decisions(NamedTuple):
    """How to find the set of rows that go right, for each distinct split.

    The basis has one set per slot of each column: the rows in that slot or, for a bin of numbers,
    in it or above it. A split's set is a union of disjoint ones, and so their sum as integers.
    """

    columns: list[_Slots]
    unions: sparse.csr_array  # (n_distinct, n_slots); the first is empty
    is_divided: np.ndarray  # that of all the columns' slots, end to end
    of_node: np.ndarray  # (n_nodes,) the distinct split; the first at a leaf


class _CompleteTrees(NamedTuple):
    """Trees of one depth. Bit d of a node's place is set if its path goes right at depth d."""

    decisions: list[np.ndarray]  # for each depth d, (2**d, n_trees)
    values: np.ndarray  # (n_trees, 2**depth, n_outputs)


def crisp_sum_outputs(tree: Tree, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n_rows, n_outputs) outputs, and the rows for which they do not hold.

    Those rows have a missing value or a label that some split sends both ways.
    """
    result = np.empty((len(values), tree.value.shape[1]))
    is_divided = np.empty(len(values), dtype=bool)
    for rows in slices(len(values), STREAM_ROWS // 2):
        goes_right, is_divided[rows] = _decide(_decisions(tree), values[rows])
        result[rows] = _add_leaves(_complete_trees(tree), goes_right)[: len(result[rows])]
    return result, np.flatnonzero(is_divided)


def _decide(decisions: _Decisions, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n_distinct, n_words) sets of rows that go right, and which rows go both ways."""
    word, place = np.divmod(np.arange(len(values)), _WORD_ROWS)
    bit, n_words = np.uint64(1) << place.astype(np.uint64), word[-1] + 1
    basis = np.zeros((len(decisions.is_divided), n_words), dtype=np.uint64)
    first = 0
    for slots in decisions.columns:
        sets = basis[first : first + len(slots.is_divided)]
        first += len(sets)
        cells = slots.find(np.ascontiguousarray(values[:, slots.column]))
        cells *= n_words
        cells += word
        np.add.at(sets.reshape(-1), cells, bit)
        if slots.are_bins:
            downwards = sets[-2:0:-1]
            downwards.cumsum(axis=0, out=downwards)
    divided = np.bitwise_or.reduce(basis[decisions.is_divided], axis=0)
    return decisions.unions @ basis, (divided[word] & bit) > 0


def _add_leaves(groups: list[_CompleteTrees], goes_right: np.ndarray) -> np.ndarray:
    """The summed outputs of all rows of the words. Trees are added in one order in any batch."""
    n_words, n_outputs = goes_right.shape[1], groups[0].values.shape[2]
    total = np.zeros((n_words * _WORD_ROWS, n_outputs))
    for decisions, values in groups:
        n_trees, n_places = values.shape[:2]
        first_place = np.arange(n_trees)[:, None] * n_places
        table = values.reshape(-1, n_outputs)
        for trees in slices(n_trees, CACHE_CELLS // total.size + 1):
            paths = _paths([nodes[:, trees] for nodes in decisions], goes_right)
            reached = table.take(first_place[trees] + paths, axis=0, mode="clip")
            reached[0] += total
            reached.sum(axis=0, out=total)
    # `_paths` lists every eighth row first.
    return total.reshape(8, -1, n_outputs).swapaxes(0, 1).reshape(total.shape)


def _paths(decisions: list[np.ndarray], goes_right: np.ndarray) -> np.ndarray:
    """Each row's place among each tree's leaves, as (n_trees, n_rows) bytes."""
    shape = (decisions[0].shape[1], goes_right.shape[1])
    planes = np.zeros((MAX_DEPTH, *shape), dtype="<u8")
    reached = np.empty((1 << len(decisions), *shape), dtype=np.uint64)
    reached[0] = ~np.uint64(0)
    for depth, nodes in enumerate(decisions):
        left, right = reached[: len(nodes)], reached[len(nodes) : 2 * len(nodes)]
        goes_right.take(nodes, axis=0, out=right, mode="clip")
        right &= left
        np.bitwise_or.reduce(right, axis=0, out=planes[depth])
        if depth + 1 < len(decisions):
            left ^= right
    _transpose_bits(planes)
    return planes.view(np.uint8).swapaxes(0, 1).reshape(shape[0], -1)


def _transpose_bits(planes: np.ndarray) -> None:
    """In each byte, exchange bit j of plane d with bit d of plane j, by swapping blocks."""
    for size, mask in ((4, 0x0F0F0F0F0F0F0F0F), (2, 0x3333333333333333), (1, 0x5555555555555555)):
        low, high = planes.reshape(4 // size, 2, -1).swapaxes(0, 1)
        differing = low >> size
        differing ^= high
        differing &= mask
        high ^= differing
        differing <<= size
        low ^= differing


@per_tree
def _complete_trees(tree: Tree) -> list[_CompleteTrees]:
    depths = tree.depth_of_trees
    # A leaf stands for both of the children that it lacks.
    children = np.where(tree.children == LEAF, np.arange(tree.n_nodes)[:, None], tree.children)
    groups = []
    for depth in np.unique(depths):
        nodes, decisions = tree.roots[None, depths == depth], []
        for _ in range(depth):
            decisions.append(_decisions(tree).of_node[nodes])
            nodes = np.concatenate([children[nodes, 0], children[nodes, 1]])
        groups.append(_CompleteTrees(decisions, np.ascontiguousarray(tree.value[nodes.T])))
    return groups


@per_tree
def _decisions(tree: Tree) -> _Decisions:
    columns, pairs = [], []
    of_node, n_distinct, n_slots = np.zeros(tree.n_nodes, dtype=np.intp), 1, 0
    kinds = 2 * tree.column[tree.splits] + tree.is_categorical[tree.splits]
    for kind in np.unique(kinds):
        splits = tree.splits[kinds == kind]
        describe = _label_unions if tree.is_categorical[splits[0]] else _cut_unions
        slots, members, places = describe(tree, splits)
        of_node[splits] = n_distinct + places
        columns.append(slots)
        pairs.append(members + np.array([[n_distinct], [n_slots]]))
        n_distinct, n_slots = n_distinct + places.max() + 1, n_slots + len(slots.is_divided)
    rows, cells = np.hstack(pairs)
    unions = sparse.csr_array((np.ones(len(rows), np.uint64), (rows, cells)), (n_distinct, n_slots))
    is_divided = np.concatenate([slots.is_divided for slots in columns])
    return _Decisions(columns, unions, is_divided, of_node)


def _label_unions(tree: Tree, splits: np.ndarray) -> tuple[_Slots, np.ndarray, np.ndarray]:
    """A column's slots, the (2, n) pairs of a distinct split and a slot in its union, and each
    split's place among the distinct ones.
    """
    n_codes, shares = label_shares(tree, splits)
    find, is_divided = partial(label_slots, n_codes=n_codes), (shares % 1).any(axis=0)
    slots = _Slots(tree.column[splits[0]], find, False, is_divided)
    packed = np.packbits(shares == 1, axis=1)
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return slots, np.array(np.nonzero(shares[first] == 1)), places


def _cut_unions(tree: Tree, splits: np.ndarray) -> tuple[_Slots, np.ndarray, np.ndarray]:
    """The same for the splits of a column of numbers."""
    position, missing_share = tree.position[splits], tree.missing_share[splits]
    cuts = np.unique(position[np.isfinite(position)])
    # A position of infinity points past the last bin, at one more that stays empty.
    is_divided = np.array([True, *[False] * (len(cuts) + 2), (missing_share % 1).any()])
    slots = _Slots(tree.column[splits[0]], partial(_number_slots, Bins(cuts)), True, is_divided)
    above = cuts.searchsorted(position) + 2
    keys, places = np.unique(2 * above + (missing_share == 1), return_inverse=True)
    above, takes_missing = np.divmod(keys, 2)
    with_missing = np.flatnonzero(takes_missing)
    missing = [with_missing, np.full_like(with_missing, len(is_divided) - 1)]
    return slots, np.hstack([[np.arange(len(keys)), above], missing]), places


def _number_slots(bins: Bins, x: np.ndarray) -> np.ndarray:
    if x.min() > NEW_LABEL:
        return bins.find(x) + 1
    slots = bins.find(np.fmax(x, np.finfo(float).min)) + 1
    slots[x == NEW_LABEL], slots[np.isnan(x)] = 0, len(bins.cuts) + 3
    return slots
