"""Forward-backward propagation of every row through every node of a soft tree.

With v the share that a test sends right, the forward pass carries memberships m from the roots
down, and the backward pass carries the output F of each subtree from the leaves up::

    m[right] = m[test] v          m[left] = m[test] - m[right]
    F[test] = F[left] + v (F[right] - F[left])

The output's derivative in v is ``m[test] (F[right] - F[left])``, so the two passes give all
derivatives in time linear in the size of the tree. Large, nearly crisp trees, where a row reaches
few nodes, use `softwood.propagation.frontier`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from softwood.core.splits import right_shares
from softwood.core.tree import Tree
from softwood.utils.blocks import row_blocks

# (test, left child, right child), parents first.
Branching = Sequence[Sequence[int]]


def forward(branching: Branching, shares: np.ndarray, memberships: Sequence[np.ndarray]) -> None:
    """Fill in the memberships of all nodes below the roots, whose own are given."""
    for (test, left, right), share in zip(branching, shares, strict=True):
        np.multiply(memberships[test], share, memberships[right])
        np.subtract(memberships[test], memberships[right], memberships[left])


def backward(branching: Branching, shares: Any, outputs: list[Any]) -> Iterator[Any]:
    """Fill in the outputs of all tests from the leaves', and yield ``F[right] - F[left]``.

    Tests are visited last to first, and their children's outputs are released. Entries may be
    floats or arrays that broadcast.
    """
    for (test, left, right), share in zip(branching[::-1], shares[::-1], strict=True):
        step = outputs[right] - outputs[left]
        output = step * share
        output += outputs[left]
        outputs[test], outputs[left], outputs[right] = output, None, None
        yield step


def share_slopes(
    branching: Branching, shares: np.ndarray, memberships: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """The output's derivative in each test's share, as (n_outputs, n_tests, n_rows).

    `values` is (n_nodes, n_outputs); only those of the leaves are read.
    """
    slopes = np.empty((values.shape[1], *shares.shape), shares.dtype)
    by_test = slopes[0] if len(slopes) == 1 else slopes.swapaxes(0, 1)
    steps = backward(branching, shares, _as_outputs(values.astype(shares.dtype)))
    for (test, _, _), slope, step in zip(branching[::-1], by_test[::-1], steps, strict=True):
        np.multiply(memberships[test], step, slope)
    return slopes


def _as_outputs(values: np.ndarray) -> list[Any]:
    return values[:, 0].tolist() if values.shape[1] == 1 else list(values[:, :, None])


def branching_of(tree: Tree) -> Branching:
    return np.column_stack([tree.tests, tree.children[tree.tests]]).tolist()


def shares_at_tests(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The share that each test sends right of each encoded row, as (n_tests, n_rows)."""
    return right_shares(tree, tree.tests, np.ascontiguousarray(values.T)[tree.column[tree.tests]])


def node_memberships(tree: Tree, shares: np.ndarray) -> np.ndarray:
    """Each row's membership in each node, as (n_nodes, n_rows)."""
    memberships = np.empty((tree.n_nodes, shares.shape[1]))
    memberships[tree.roots] = 1
    forward(branching_of(tree), shares, list(memberships))
    return memberships


def soft_outputs(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The output before the link for each encoded row, as (n_rows, n_outputs)."""
    branching = branching_of(tree)
    leaf_outputs = _as_outputs(tree.value)
    result = np.empty((len(values), tree.value.shape[1]))
    for rows in row_blocks(len(values), len(branching)):
        shares = shares_at_tests(tree, values[rows])
        outputs = leaf_outputs.copy()
        # Python floats round as arrays do, and cost far less for one row.
        for _ in backward(
            branching, shares[:, 0].tolist() if len(values) == 1 else shares, outputs
        ):
            pass
        result.T[:, rows] = sum(outputs[root] for root in tree.roots)
    return result
