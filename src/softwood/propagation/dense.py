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

from softwood.core.splits import right_shares
from softwood.core.tree import LEAF, Tree, per_tree
from softwood.propagation.input_noise import noisy_shares_at_splits
from softwood.propagation.streaming import streamed_shares
from softwood.utils.blocks import STREAM_ROWS, block_rows, slices

# (split, left child, right child), parents first.
Branching = Sequence[Sequence[int]]

# A call to NumPy costs as much as this many operations on Python floats,
_MAX_ROWS_AS_FLOATS = 8
# and below this many rows it pays to take the shares of all splits in the same calls.
_MIN_ROWS_STREAMED = 1024


def forward(branching: Branching, shares: np.ndarray, memberships: Sequence[np.ndarray]) -> None:
    """Fill in the memberships of all nodes below the roots, whose own are given."""
    for (split, left, right), share in zip(branching, shares, strict=True):
        np.multiply(memberships[split], share, memberships[right])
        np.subtract(memberships[split], memberships[right], memberships[left])


def backward(branching: Branching, shares: Any, outputs: list[Any]) -> Iterator[Any]:
    """Fill in the outputs of all splits from the leaves', and yield ``F[right] - F[left]``.

    Splits are visited last to first, and their children's outputs are released. Entries may be
    floats or arrays that broadcast.
    """
    for (split, left, right), share in zip(branching[::-1], shares[::-1], strict=True):
        step = outputs[right] - outputs[left]
        output = step * share
        output += outputs[left]
        outputs[split], outputs[left], outputs[right] = output, None, None
        yield step


def share_slopes(
    branching: Branching, shares: np.ndarray, memberships: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """The output's derivative in each split's share, as (n_outputs, n_splits, n_rows).

    `values` is (n_nodes, n_outputs); only those of the leaves are read.
    """
    slopes = np.empty((values.shape[1], *shares.shape), shares.dtype)
    by_split = slopes[0] if len(slopes) == 1 else slopes.swapaxes(0, 1)
    steps = backward(branching, shares, _as_outputs(values.astype(shares.dtype)))
    for (split, _, _), slope, step in zip(branching[::-1], by_split[::-1], steps, strict=True):
        np.multiply(memberships[split], step, slope)
    return slopes


def _as_outputs(values: np.ndarray) -> list[Any]:
    return values[:, 0].tolist() if values.shape[1] == 1 else list(values[:, :, None])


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
            result.T[:, rows] = _climb(tree, streamed_shares(tree, tree.splits[order], block))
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


class _Schedule(NamedTuple):
    """The splits tree by tree, each after its subtrees, so that few outputs wait at a time."""

    order: np.ndarray  # indices into `tree.splits`
    trees: list[tuple[int, Branching]]  # each root, and its splits in that order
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
    return _Schedule(tree.splits.searchsorted(splits), list(trees), _as_outputs(tree.value))


def _climb(tree: Tree, shares: Iterator[Any]) -> Any:
    """The backward pass for the output alone, from shares in the schedule's order.

    Shares are floats, or arrays that may be overwritten.
    """
    _, trees, leaf_outputs = _schedule(tree)
    outputs, total = leaf_outputs.copy(), 0.0
    has_one_output = tree.value.shape[1] == 1
    for root, branching in trees:
        for (split, left, right), output in zip(branching, shares, strict=False):
            if has_one_output:
                outputs[right] -= outputs[left]
                output *= outputs[right]
            else:
                output = output * (outputs[right] - outputs[left])
            output += outputs[left]
            outputs[split], outputs[left], outputs[right] = output, None, None
        total, outputs[root] = total + outputs[root], None
    return total
