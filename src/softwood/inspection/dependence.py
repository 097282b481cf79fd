"""Exact partial dependence of a soft tree on one column or two.

A leaf's membership is a product of branch shares. For a set S of columns, it splits into the
shares at splits on S and those at all other splits, so the mean over the rows needs only one pass::

    PD_S(z) = sum over leaves of  value * prod(shares of z on S) * mean(prod(other shares))

The effect of a column j is PD_j, and that of a pair is ``PD_jk - PD_j - PD_k``, as in Friedman and
Popescu, "Predictive learning via rule ensembles" (2008). Both are exact up to a constant on the
part of the tree whose paths split all of their columns, so the passes leave the rest out.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from softwood.core.tree import Tree, subtree
from softwood.propagation.dense import shares_at_splits
from softwood.propagation.input_noise import interval_shares

# The most entries of an array of nodes by rows.
MAX_CELLS = 1 << 22


class Dependence:
    """The effect of one column or a pair, with all others averaged over some encoded rows.

    Attributes
    ----------
    at_rows : (n_rows, n_outputs) float
        The effect on each of those rows. Its mean is zero.
    """

    def __init__(self, tree: Tree, columns: tuple[int, ...], rows: np.ndarray) -> None:
        self.columns, self._n_columns = columns, rows.shape[1]
        self._part = _paths_through(tree, columns)
        self._splits_by_depth = self._part.splits_by_depth
        self._terms = [(1, columns)]
        if len(columns) == 2:
            self._terms += [(-1, (column,)) for column in columns]

        means = np.zeros((len(self._terms), len(self._part.leaves)))
        for shares in self._shares(rows):
            for mean, (_, known) in zip(means, self._terms, strict=True):
                others = ~np.isin(self._part.column, known)
                mean += self._products(shares, others).sum(axis=1) / len(rows)
        self._weighted_values = means[:, :, None] * self._part.value[self._part.leaves]

        uncentred = self._uncentred(rows)
        self._mean = uncentred.mean(axis=0)
        self.at_rows = uncentred - self._mean

    def at(self, points: np.ndarray) -> np.ndarray:
        """The effect at (n_points, len(columns)) encoded values, as (n_points, n_outputs)."""
        rows = np.zeros((len(points), self._n_columns))
        rows[:, self.columns] = points
        return self._uncentred(rows) - self._mean

    def _uncentred(self, rows: np.ndarray) -> np.ndarray:
        blocks = []
        for shares in self._shares(rows):
            total = np.zeros((shares.shape[1], self._part.value.shape[1]))
            for values, (sign, known) in zip(self._weighted_values, self._terms, strict=True):
                total += sign * self._products(shares, np.isin(self._part.column, known)).T @ values
            blocks.append(total)
        return np.concatenate(blocks)

    def _shares(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        size = max(MAX_CELLS // self._part.n_nodes, 1)
        for start in range(0, len(rows), size):
            yield row_shares(self._part, rows[start : start + size])

    def _products(self, shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Along the path to each leaf, the product of the shares at the splits that `counts`."""
        part = self._part
        products = np.where(counts[part.parent, None], shares, 1.0)
        for splits in self._splits_by_depth[1:]:
            products[part.children[splits]] *= products[splits, None]
        return products[part.leaves]


def branch_shares(tree: Tree, right: np.ndarray) -> np.ndarray:
    """The share that takes the branch to each node, from the share that each split sends right."""
    shares = np.ones((tree.n_nodes, *right.shape[1:]))
    left_child, right_child = tree.children[tree.splits].T
    shares[left_child] = 1 - right
    shares[right_child] = right
    return shares


def row_shares(tree: Tree, values: np.ndarray) -> np.ndarray:
    """The share of each encoded row that takes the branch to each node, as (n_nodes, n_rows)."""
    if not tree.noise:
        return branch_shares(tree, shares_at_splits(tree, values))
    x = values.T[tree.column[tree.splits]]
    right = interval_shares(tree, tree.splits.repeat(len(values)), x.ravel())
    return branch_shares(tree, right.reshape(x.shape))


def likeliest_pairs(tree: Tree, most: int) -> list[tuple[int, ...]]:
    """Pairs of columns that share a path, by the gain of one's splits below the other's."""
    gains: Counter[tuple[int, ...]] = Counter()
    column, parent = tree.column.tolist(), tree.parent.tolist()
    above: dict[int, frozenset[int]] = {-1: frozenset()}
    for split, gain in zip(tree.splits.tolist(), tree.gain[tree.splits].tolist(), strict=True):
        others = above[parent[split]] - {column[split]}
        for other in sorted(others):
            gains[min(other, column[split]), max(other, column[split])] += gain
        above[split] = others | {column[split]}
    return [pair for pair, _ in gains.most_common(most)]


def _paths_through(tree: Tree, columns: tuple[int, ...]) -> Tree:
    """The part of a tree with the paths that split all of `columns`."""
    splits_by_depth = tree.splits_by_depth
    has_met = tree.column[:, None] == columns
    for splits in splits_by_depth:
        has_met[tree.children[splits]] |= has_met[splits, None]
    is_kept = has_met.all(axis=1)
    for splits in reversed(splits_by_depth):
        is_kept[splits] |= is_kept[tree.children[splits]].any(axis=1)
    return subtree(tree, tree.splits[is_kept[tree.splits]], tree.roots[is_kept[tree.roots]])
