"""An additive model's terms as one `Tree`, which explains, draws and exports like any other.

A partition is a balanced tree with one leaf for each slot and a ramp between neighbouring knots, so
a leaf's membership is its slot's. A map has the tree of one partition at each leaf of the other's.
A category's bars are one split, whose leaves are the lowest bar and the highest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from softwood.core.columns import Columns
from softwood.core.links import Link
from softwood.core.terms import Partition, Term
from softwood.core.tree import LEAF, Tree, subtree_sums, with_averaged_splits

# Every node of a tree has some weight, even one that no row reaches.
_MIN_WEIGHT = 1e-15
# A special code takes the numbers within this share of it, so that no database's rounding matters.
_CODE_MARGIN = 1e-9


class _Nodes(NamedTuple):
    """One tree. `numbers` has each node's start, end, missing share or NaN, weight and values."""

    children: np.ndarray
    column: np.ndarray
    numbers: np.ndarray
    level_shares: np.ndarray = np.zeros(0)


def tree_of(
    intercept: np.ndarray, terms: Sequence[Term], columns: Columns, link: Link, weight: float
) -> Tree:
    """The intercept as a lone leaf, followed by the trees of each term."""
    parts = [_leaves(intercept[None], np.ones(1))]
    gains = [np.zeros(1)]
    scale = max((np.abs(term.values).max() for term in terms), default=0) or 1
    for term in terms:
        is_bars = len(term.partitions) == 1 and not len(term.partitions[0].knots)
        trees = list(_bars(term)) if is_bars else [_table(term, columns)]
        read = np.concatenate([tree.column for tree in trees])
        # Each column of a term has an equal part of its variance, spread over its splits.
        gain = replace(term, values=term.values / scale).variance.sum() / len(term.columns)
        is_read = read == np.array(term.columns)[:, None]
        gains.append((gain / is_read.sum(axis=1)) @ is_read)
        parts += trees
    children, column, numbers, level_shares = map(np.concatenate, zip(*parts, strict=True))
    sizes = np.array([len(part.column) for part in parts])
    roots, n_listed = sizes.cumsum() - sizes, np.zeros(len(column), np.intp)
    n_listed[roots] = [len(part.level_shares) for part in parts]
    start, end, missing_share, leaf_weights = numbers[:, :4].T
    tree = Tree(
        children=np.where(children == LEAF, LEAF, children + roots.repeat(sizes)[:, None]),
        column=column,
        position=start,
        width=np.zeros(len(column)),
        missing_share=missing_share,
        level_offsets=np.append(0, n_listed.cumsum()),
        level_codes=np.concatenate([np.arange(len(part.level_shares)) for part in parts]),
        level_shares=level_shares,
        value=numbers[:, 4:],
        weight=leaf_weights,
        gain=np.concatenate(gains),
        link=link,
    )
    ramps = np.flatnonzero(start < end)
    tree = with_averaged_splits(replace(tree, weight=weight * subtree_sums(tree, leaf_weights)))
    missing_share = np.where(np.isnan(missing_share), tree.training_share, missing_share)
    return replace(tree.with_ramps(ramps, start[ramps], end[ramps]), missing_share=missing_share)


def _leaves(values: np.ndarray, weights: np.ndarray) -> _Nodes:
    """Lone leaves with (n_leaves, n_outputs) values."""
    numbers = np.zeros((len(values), 4 + values.shape[1]))
    numbers[:, 3], numbers[:, 4:] = weights + _MIN_WEIGHT, values
    return _Nodes(np.full((len(values), 2), LEAF), np.full(len(values), LEAF), numbers)


def _bars(term: Term) -> Iterator[_Nodes]:
    for output, bars in enumerate(term.values):
        low, high = bars.min(), bars.max()
        if low < high:
            shares = (bars - low) / (high - low)
            values = np.zeros((3, len(term.values)))
            values[1:, output] = low, high
            nodes = _leaves(values, np.append(0, [1 - shares, shares] @ term.weights))
            nodes.children[0], nodes.column[0] = (1, 2), term.columns[0]
            nodes.numbers[0, 2:4] = shares[-1], 0
            yield nodes._replace(level_shares=shares[:-1])


def _table(term: Term, columns: Columns) -> _Nodes:
    partitions, values, weights = term.partitions, term.values, term.weights
    # A new label is shared out at the top alike for all values of the other column, and so cannot
    # upset that column's monotonic constraint.
    ranks = [(columns[one].kind == "category", bool(columns[one].labels)) for one in term.columns]
    if ranks[-1] > ranks[0]:
        partitions, values, weights = partitions[::-1], values.swapaxes(1, 2), weights.T
    ramps = []
    for side, partition in enumerate(partitions):
        points, ends = _rungs(partition)
        ramps.append(ends)
        if len(points) > len(partition):
            hats = partition.hats(points)
            values = np.moveaxis(hats.of(np.moveaxis(values, side + 1, -1)), -1, side + 1)
            is_own = np.append(np.isin(points[:-1], partition.points), True)
            own = np.moveaxis(weights, side, -1)[..., hats.slot + (hats.share == 1)] * is_own
            weights = np.moveaxis(own, -1, side)
    nodes, size = _leaves(values.reshape(len(values), -1).T, weights.ravel()), 1
    for partition, ends in zip(partitions[::-1], ramps[::-1], strict=True):
        nodes = _joined(nodes, size, partition.column, ends)
        size += len(ends) * (size + 1)
    return nodes


def _rungs(partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """A value for each leaf of a partition's tree, and the ends of the splits between them."""
    knots, cases = partition.knots, partition.cases
    points = knots if len(knots) else cases
    if len(knots) and len(cases):
        margins = _CODE_MARGIN * np.maximum(np.abs(cases), min(np.ptp(knots), 1) or 1)
        points = np.unique(np.concatenate([knots, cases - margins, cases, cases + margins]))
    ends = np.column_stack([points, np.append(points[1:], np.inf)])
    if len(cases):
        is_sharp = np.isin(ends, cases).any(axis=1)
        ends[is_sharp] = ends[is_sharp].mean(axis=1, keepdims=True)
    ends[-1] = np.inf
    return np.append(points, np.nan), ends


def _joined(below: _Nodes, size: int, column: int, ends: np.ndarray) -> _Nodes:
    """Put trees of `size` nodes each at the leaves of as many copies of a partition's as it takes.

    Each tree numbers its own nodes from zero.
    """
    n_splits, (children, cuts) = len(ends), _shape(len(ends))
    n_copies = len(below.column) // (size * (n_splits + 1))
    numbers = np.zeros((n_splits, below.numbers.shape[1]))
    numbers[:, :2], numbers[:, 2], numbers[0, 2] = ends[cuts], np.nan, 1
    places = n_splits + np.arange(len(below.column))[:, None] // size % (n_splits + 1) * size
    pairs = [
        (
            np.where(children < n_splits, children, n_splits + (children - n_splits) * size),
            np.where(below.children == LEAF, LEAF, below.children + places),
        ),
        (np.full(n_splits, column), below.column),
        (numbers, below.numbers),
    ]
    arrays = []
    for upper, lower in pairs:
        lower = lower.reshape(n_copies, -1, *upper.shape[1:])
        both = np.concatenate([upper[None].repeat(n_copies, axis=0), lower], axis=1)
        arrays.append(both.reshape(-1, *upper.shape[1:]))
    return _Nodes(*arrays)


@lru_cache(256)
def _shape(n_splits: int) -> tuple[np.ndarray, np.ndarray]:
    """Each split's children, with the leaves last, and the leaf after which it cuts.

    The root parts off the last leaf, which is that of missing values.
    """
    ranges, children = [(0, n_splits)], []
    cuts: list[int] = []
    for first, last in ranges:
        cuts.append((first + last) // 2 if cuts else last - 1)
        for low, high in ((first, cuts[-1]), (cuts[-1] + 1, last)):
            children.append(n_splits + low if low == high else len(ranges))
            ranges += [(low, high)] * (low < high)
    return np.reshape(children, (-1, 2)), np.array(cuts)
