"""Forward-backward propagation of every row through every node of a soft tree.

With v the share that a split sends right, the forward pass carries memberships m from the roots
down, and the backward pass carries the output F of each subtree from the leaves up::

    m[right] = m[split] v          m[left] = m[split] - m[right]
    F[split] = F[left] + v (F[right] - F[left])

The output's derivative in v is ``m[split] (F[right] - F[left])``, so the two passes give all
derivatives in time linear in the size of the tree. Large, nearly crisp trees, where a row reaches
few nodes, use `softwood.propagation.frontier`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from softwood.core.splits import NEW_LABEL, right_shares
from softwood.core.tree import LEAF, Tree, per_tree
from softwood.propagation.input_noise import noisy_shares_at_splits
from softwood.utils.blocks import STREAM_ROWS, block_rows, slices

# (split, left child, right child), parents first.
Branching = Sequence[Sequence[int]]

# A call to NumPy costs as much as this many operations on Python floats.
_MAX_ROWS_AS_FLOATS = 8
# Below this many rows, it pays to take the shares of all splits in the same calls.
_MIN_ROWS_STREAMED = 1024


def forward(branching: Branching, shares: np.ndarray, memberships: Sequence[np.ndarray]) -> None:
    """Fill in the memberships of all nodes below the roots, whose own are given."""
    for (split, left, right), share in zip(branching, shares, strict=True):
        np.multiply(memberships[split], share, memberships[right])
        np.subtract(memberships[split], memberships[right], memberships[left])


def share_slopes(
    branching: Branching, shares: np.ndarray, memberships: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """The output's derivative in each split's share, as (n_outputs, n_splits, n_rows).

    `values` is (n_nodes, n_outputs), or (n_nodes, 1, n_rows) if it varies by row. Only those of the
    leaves are read.
    """
    slopes = np.empty((values.shape[1], *shares.shape), shares.dtype)
    by_split = slopes[0] if len(slopes) == 1 else slopes.swapaxes(0, 1)
    outputs = _as_outputs(values.astype(shares.dtype))
    backwards = zip(branching[::-1], shares[::-1], by_split[::-1], strict=True)
    for (split, left, right), share, slope in backwards:
        increment = outputs[right] - outputs[left]
        np.multiply(memberships[split], increment, slope)
        output = increment * share
        output += outputs[left]
        outputs[split], outputs[left], outputs[right] = output, None, None
    return slopes


def branching_of(tree: Tree) -> Branching:
    return np.column_stack([tree.splits, tree.children[tree.splits]]).tolist()


def shares_at_splits(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The share that each split sends right of each encoded row, as (n_splits, n_rows)."""
    return right_shares(tree, tree.splits, np.ascontiguousarray(values.T)[tree.column[tree.splits]])


def node_memberships(tree: Tree, shares: np.ndarray) -> np.ndarray:
    """Each row's membership in each node, as (n_nodes, n_rows)."""
    memberships = np.empty((tree.n_nodes, shares.shape[1]))
    memberships[tree.roots] = 1
    forward(branching_of(tree), shares, list(memberships))
    return memberships


def soft_outputs(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The output before the link for each encoded row, as (n_rows, n_outputs).

    All ways of getting the shares round alike, so a row's result does not depend on its batch.
    """
    order = _schedule(tree).order
    result = np.empty((len(values), tree.value.shape[1]))
    size = block_rows(len(order) // 4) if tree.noise else STREAM_ROWS
    for rows in slices(len(values), size):
        block = values[rows]
        if len(block) >= _MIN_ROWS_STREAMED and not tree.noise:
            result.T[:, rows] = _climb(tree, _streamed_shares(tree, tree.splits[order], block))
            continue
        shares = (
            noisy_shares_at_splits(tree, block) if tree.noise else shares_at_splits(tree, block)
        )
        if len(block) > _MAX_ROWS_AS_FLOATS:
            result.T[:, rows] = _climb(tree, (shares[place] for place in order))
        else:
            for row, own in enumerate(shares[order].T.tolist(), rows.start):
                result.T[:, row : row + 1] = _climb(tree, iter(own))
    return result


def label_slots(codes: np.ndarray, n_codes: int) -> np.ndarray:
    """The slot of each encoded category in a table of `label_shares`.

    A new label comes first, then each code below `n_codes`, any greater code, and a missing value.

    >>> label_slots(np.array([NEW_LABEL, 0, 1, 7, np.nan]), n_codes=2)
    array([0, 1, 2, 3, 4])
    """
    return np.fmin(codes.clip(-1, n_codes), n_codes + 1).astype(np.intp) + 1


def label_shares(tree: Tree, splits: np.ndarray) -> tuple[int, np.ndarray]:
    """How many codes the category `splits` of one column list, and their shares in each slot."""
    n_codes = int(tree.level_codes[tree.level_offsets[splits + 1] - 1].max()) + 1
    examples = np.concatenate([[NEW_LABEL], np.arange(n_codes + 1), [np.nan]])
    return n_codes, right_shares(tree, splits, np.tile(examples, (len(splits), 1)))


def _as_outputs(values: np.ndarray) -> list[Any]:
    """Each node's value, in a form that broadcasts against its shares."""
    if values.ndim == 3:
        return list(values[:, 0])
    return values[:, 0].tolist() if values.shape[1] == 1 else list(values[:, :, None])


class _Schedule(NamedTuple):
    """The splits tree by tree, each after its subtrees, so that few outputs wait at a time."""

    order: np.ndarray  # indices into `tree.splits`
    trees: Sequence[tuple[int, Branching]]  # each root, and its splits in that order
    leaf_outputs: list[Any]


@per_tree
def _schedule(tree: Tree) -> _Schedule:
    children, trees = tree.children.tolist(), []
    for root in tree.roots.tolist():
        branching, pending = [], [root]
        while pending:
            node = pending.pop()
            if children[node][0] != LEAF:
                branching.append((node, *children[node]))
                pending += children[node]
        trees.append((root, branching[::-1]))
    splits = [split for _, branching in trees for split, _, _ in branching]
    return _Schedule(tree.splits.searchsorted(splits), trees, _as_outputs(tree.value))


def _climb(tree: Tree, shares: Iterator[Any]) -> Any:
    """The backward pass for the output alone, from floats or arrays in the schedule's order."""
    _, trees, leaf_outputs = _schedule(tree)
    outputs, total = leaf_outputs.copy(), 0.0
    for root, branching in trees:
        for (split, left, right), share in zip(branching, shares, strict=False):
            output = share * (outputs[right] - outputs[left])
            output += outputs[left]
            outputs[split], outputs[left], outputs[right] = output, None, None
        total, outputs[root] = total + outputs[root], None
    return total


def _streamed_shares(tree: Tree, splits: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
    """The (n_rows,) shares of each of `splits` in turn, so that they stay in the cache.

    The arithmetic is that of `right_shares`, to the last bit.
    """
    n_codes, tables = _label_tables(tree)
    columns = {i: np.ascontiguousarray(values[:, i]) for i in set(tree.column[splits].tolist())}
    slots = {index: label_slots(columns[index], count) for index, count in n_codes.items()}
    unknown = {
        index: (np.flatnonzero(np.isnan(x)), np.flatnonzero(x == NEW_LABEL))
        for index, x in columns.items()
        if not x.min() > NEW_LABEL
    }
    fields = splits, tree.column[splits], tree.position[splits], tree.width[splits]
    for split, index, position, width in zip(*(field.tolist() for field in fields), strict=True):
        if split in tables:
            yield tables[split].take(slots[index], mode="clip")
            continue
        start, end = position - width / 2, position + width / 2
        if end > start:
            shares = columns[index].clip(start, end)
            shares -= start
            shares /= end - start
        else:
            shares = (columns[index] > position).astype(np.float64)
        if index in unknown:
            missing, new = unknown[index]
            shares[missing], shares[new] = tree.missing_share[split], tree.training_share[split]
        yield shares


@per_tree
def _label_tables(tree: Tree) -> tuple[dict[int, int], dict[int, np.ndarray]]:
    """What `label_shares` gives: the number of codes by column, and the shares by split."""
    n_codes: dict[int, int] = {}
    tables: dict[int, np.ndarray] = {}
    for index in np.unique(tree.column[tree.is_categorical]).tolist():
        splits = np.flatnonzero(tree.is_categorical & (tree.column == index))
        n_codes[index], shares = label_shares(tree, splits)
        tables.update(zip(splits.tolist(), shares, strict=True))
    return n_codes, tables
