"""Exact partial dependence of a soft tree on one column or two.

A leaf's membership is a product of branch shares. For a set S of columns, it splits into the
shares at splits on S and those at all other splits, so the mean over the rows needs only one pass::

    PD_S(z) = sum over leaves of  value * prod(shares of z on S) * mean(prod(other shares))

The effect of a column j is PD_j, and that of a pair is ``PD_jk - PD_j - PD_k``, as in Friedman and
Popescu, "Predictive learning via rule ensembles" (2008). Both are exact up to a constant on the
part of the tree whose paths split on all of their columns, so the passes leave the rest out.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from softwood.core.tree import LEAF, Tree, subtree, subtree_sums
from softwood.inspection.products import latest_branches, path_products, share_blocks, tree_groups
from softwood.propagation.dense import soft_outputs


class Dependence:
    """The effect of one column or a pair, with all others averaged over some encoded rows.

    The rows have `shares`, which sum to one.

    Attributes
    ----------
    at_rows : (n_rows, n_outputs) float
        The effect on each of those rows. Its mean is zero.
    """

    def __init__(
        self, tree: Tree, columns: tuple[int, ...], rows: np.ndarray, shares: np.ndarray
    ) -> None:
        self.columns, self._n_columns = columns, rows.shape[1]
        self._terms = [(1, columns)]
        if len(columns) == 2:
            self._terms += [(-1, (column,)) for column in columns]

        self._parts = [
            (part, self._weighted_values(part, rows, shares))
            for part, _ in tree_groups(_paths_through(tree, columns), len(rows))
        ]
        uncentred = self._uncentred(rows)
        self._mean = shares @ uncentred
        self.at_rows = uncentred - self._mean

    def at(self, points: np.ndarray) -> np.ndarray:
        """The effect at (n_points, len(columns)) encoded values, as (n_points, n_outputs)."""
        rows = np.zeros((len(points), self._n_columns))
        rows[:, self.columns] = points
        return self._uncentred(rows) - self._mean

    def _weighted_values(self, part: Tree, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """For each term, the leaves' values times their mean product of the other shares."""
        means, first = np.zeros((len(self._terms), len(part.leaves))), 0
        for taken in share_blocks(part, rows):
            of_block, first = shares[first : first + taken.shape[1]], first + taken.shape[1]
            for mean, (_, known) in zip(means, self._terms, strict=True):
                mean += _products(part, taken, ~np.isin(part.column, known)) @ of_block
        return means[:, :, None] * part.value[part.leaves]

    def _uncentred(self, rows: np.ndarray) -> np.ndarray:
        return np.sum([self._of_part(*one, rows) for one in self._parts], axis=0)

    def _of_part(self, part: Tree, weighted_values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        blocks = []
        for shares in share_blocks(part, rows):
            total = np.zeros((shares.shape[1], part.value.shape[1]))
            for values, (sign, known) in zip(weighted_values, self._terms, strict=True):
                total += sign * _products(part, shares, np.isin(part.column, known)).T @ values
            blocks.append(total)
        return np.concatenate(blocks)


class OwnEffect:
    """What the trees of one term of an additive model add, in the form of a `Dependence`."""

    def __init__(
        self, part: Tree, columns: tuple[int, ...], rows: np.ndarray, shares: np.ndarray
    ) -> None:
        self.columns = columns
        self._part = replace(
            part, column=np.where(part.column == LEAF, LEAF, part.column != columns[0])
        )
        self.at_rows = self.at(rows[:, columns])
        self.at_rows -= shares @ self.at_rows

    def at(self, points: np.ndarray) -> np.ndarray:
        return soft_outputs(self._part, points)


def likeliest_pairs(tree: Tree, max_pairs: int) -> list[tuple[int, ...]]:
    """Pairs of columns that share a path, by the gain of one's splits below the other's."""
    gains: Counter[tuple[int, ...]] = Counter()
    gain = tree.gain.tolist()
    for split, column, latest in latest_branches(tree):
        for other in sorted(latest.keys() - {column}):
            gains[min(other, column), max(other, column)] += gain[split]
    return [pair for pair, _ in gains.most_common(max_pairs)]


def _products(tree: Tree, shares: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """Along the path to each leaf, the product of the shares at the counted splits."""
    return path_products(tree, np.where(is_counted[tree.parent, None], shares, 1))[tree.leaves]


def _paths_through(tree: Tree, columns: tuple[int, ...]) -> Tree:
    """The part of a tree whose paths split on all of `columns`."""
    # A product of booleans says that all are true, and a sum that any is.
    avoids = path_products(tree, tree.column[tree.parent, None] != columns)
    is_kept = subtree_sums(tree, avoids.sum(axis=1) == 0)
    return subtree(tree, tree.splits[is_kept[tree.splits]], tree.roots[is_kept[tree.roots]])
