"""Propagation of rows through only the nodes that they reach.

A frontier lists (row, node, mass). Each step replaces an entry at a split by those of its children
that receive any mass, so the cost follows the nodes reached and not the size of the tree. A row's
entries keep their order whatever else is in the batch, and so its result does too.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from softwood.core.splits import right_shares
from softwood.core.tree import LEAF, Tree, per_tree
from softwood.propagation.input_noise import interval_shares
from softwood.utils.blocks import CACHE_CELLS

NEGLIGIBLE_ERROR = 3e-3
# A step has about eight working arrays as long as the frontier.
_MAX_ENTRIES = CACHE_CELLS // 8


class Frontier(NamedTuple):
    rows: np.ndarray
    nodes: np.ndarray
    mass: np.ndarray

    def where(self, chosen: np.ndarray) -> "Frontier":
        at = chosen.nonzero()[0]
        return Frontier(self.rows.take(at), self.nodes.take(at), self.mass.take(at))


class Step(NamedTuple):
    """The entries that stop, those that meet a split, and the share of each that goes right."""

    stopped: Frontier
    at_splits: Frontier
    shares: np.ndarray


def descend(
    tree: Tree,
    values: np.ndarray,
    min_mass: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> Iterator[Step]:
    """Carry encoded rows down from every root, or each from its own `start`, in bounded memory.

    An entry stops at a leaf, or at a node where its mass is at most that node's `min_mass`,
    which must be infinite at the leaves.
    """
    shares_at = right_shares
    if tree.noise:
        shares_at = partial(interval_shares, rough=min_mass is not None)
    per_row = len(tree.roots) if start is None else 1
    block = max(_MAX_ENTRIES // per_row, 1)
    for first in range(0, len(values), block):
        rows = np.arange(first, min(first + block, len(values)))
        nodes = np.tile(tree.roots, len(rows)) if start is None else start[rows]
        pending = [Frontier(rows.repeat(per_row), nodes, np.ones(len(nodes)))]
        while pending:
            front = pending.pop()
            if min_mass is None:
                stops = tree.column.take(front.nodes) == LEAF
            else:
                stops = front.mass <= min_mass.take(front.nodes)
            at_splits = front.where(~stops)
            x = values[at_splits.rows, tree.column.take(at_splits.nodes)]
            shares = shares_at(tree, at_splits.nodes, x)
            yield Step(front.where(stops), at_splits, shares)
            if len(shares):
                pending += _halved_if_long(_children(tree, at_splits, shares))


def frontier_outputs(
    tree: Tree,
    values: np.ndarray,
    min_mass: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """The output for each encoded row. An entry that stops at a split takes the mean below it."""
    result = np.zeros((tree.value.shape[1], len(values)))
    for stopped, _, _ in descend(tree, values, min_mass, start):
        reached = tree.value.take(stopped.nodes, axis=0)
        for output, value in zip(result, reached.T, strict=True):
            np.add.at(output, stopped.rows, stopped.mass * value)
    return np.ascontiguousarray(result.T)


def frontier_memberships(tree: Tree, values: np.ndarray) -> sparse.csr_array:
    """Each row's membership in each of `tree.leaves`."""
    stopped = (step.stopped for step in descend(tree, values))
    rows, nodes, mass = map(np.concatenate, zip(*stopped, strict=True))
    shape = (len(values), len(tree.leaves))
    return sparse.csr_array((mass, (rows, tree.leaves.searchsorted(nodes))), shape=shape)


@per_tree
def negligible_mass(tree: Tree) -> np.ndarray:
    """The mass at each node that is worth no further descent.

    Taking a node's mean errs by about the mass times the deviation of the leaves below it, and
    that may be `NEGLIGIBLE_ERROR` of the deviation of all leaves.
    """
    value = tree.value / (np.abs(tree.value).max() or 1)
    variance = np.zeros(tree.n_nodes)
    for splits in tree.splits_by_depth[::-1]:
        (left, right), share = tree.children[splits].T, tree.training_share[splits]
        between = np.square(value[right] - value[left]).sum(axis=1) * share * (1 - share)
        variance[splits] = between + (1 - share) * variance[left] + share * variance[right]
    ratio = np.full(tree.n_nodes, np.inf)
    np.divide(variance[tree.roots].mean(), variance, out=ratio, where=variance > 1e-200)
    # A row that meets only crisp splits keeps all of its mass, and must reach its leaf.
    return np.where(tree.column == LEAF, np.inf, np.minimum(NEGLIGIBLE_ERROR * ratio**0.5, 0.05))


def _children(tree: Tree, at_splits: Frontier, shares: np.ndarray) -> Frontier:
    mass = np.empty((len(shares), 2))
    np.multiply(at_splits.mass, shares, out=mass[:, 1])
    np.subtract(at_splits.mass, mass[:, 1], out=mass[:, 0])
    reached = (mass.ravel() > 0).nonzero()[0]
    nodes = tree.children.take(at_splits.nodes, axis=0).take(reached)
    return Frontier(at_splits.rows.take(reached >> 1), nodes, mass.take(reached))


def _halved_if_long(front: Frontier) -> list[Frontier]:
    """Rows ascend within a frontier, so it can be cut between two of them."""
    if len(front.rows) <= _MAX_ENTRIES or front.rows[0] == front.rows[-1]:
        return [front]
    cut = front.rows.searchsorted((front.rows[0] + front.rows[-1]) // 2, side="right")
    return [Frontier(*(part[half] for part in front)) for half in (slice(cut, None), slice(cut))]
