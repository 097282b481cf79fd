"""Growing one crisp tree for each member of a forest, all together and one depth at a time.

Trees are complete: at each depth the nodes of all trees are numbered in one sequence, and node i
has the children 2i and 2i + 1. A node with no useful split sends all its rows left, and may split
further down. Splits are scored by the second-order gain ``G**2 / (H + ridge)`` of each side, where
G and H are its summed gradients and hessians (Chen and Guestrin, 2016, "XGBoost").
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

# The threshold of a node that does not split: no bin exceeds it.
NO_SPLIT = 255
# A gain below this share of the node's own score is rounding.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class CompleteTrees:
    """The splits of some trees: one array for each depth d, with n_trees * 2**d entries.

    A row goes right if its bin of the feature exceeds the threshold. Gains are chi-squares.
    """

    features: list[np.ndarray]
    thresholds: list[np.ndarray]
    gains: list[np.ndarray]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        def by_depth(name: str) -> list[np.ndarray]:
            depths = zip(*(getattr(part, name) for part in parts), strict=True)
            return [np.concatenate(arrays) for arrays in depths]

        return cls(by_depth("features"), by_depth("thresholds"), by_depth("gains"))

    @property
    def n_splits(self) -> int:
        return int(np.count_nonzero(np.concatenate(self.thresholds) != NO_SPLIT))


@dataclass(frozen=True)
class Leaves:
    """The leaves of complete trees.

    Attributes
    ----------
    of_rows : (n_trees, n_rows) int
    lower, upper : (n_leaves,) float
        Any values within these bounds obey the monotonic constraints.
    """

    of_rows: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """Add up (n, n_trees * n_rows) terms by leaf."""
        return np.array([np.bincount(self.of_rows.ravel(), one, len(self.lower)) for one in terms])


@dataclass(frozen=True)
class LevelwiseGrower:
    """Grows trees on binned rows.

    Attributes
    ----------
    bins : (n_features, n_rows) uint8
    offered : (depth, n_offered) int
        The features that each depth may split, perhaps with repeats.
    directions : (n_features,) int
        1 or -1 where the output may only rise or only fall.
    """

    bins: np.ndarray
    n_bins: int
    offered: np.ndarray
    directions: np.ndarray

    def grow(
        self, gradients: np.ndarray, hessians: np.ndarray, ridge: float
    ) -> tuple[CompleteTrees, Leaves]:
        """One tree for each of (n_outputs, n_trees, n_rows) gradients, which share hessians."""
        n_outputs, n_trees, n_rows = gradients.shape
        # As one complex number, a gradient and its hessian are added to a histogram in one step.
        pairs = np.empty((n_outputs, self.offered.shape[1], n_trees, n_rows), np.complex64)
        pairs.real[:, 0], pairs.imag[:, 0] = gradients, hessians
        pairs[:, 1:] = pairs[:, :1]
        node_of = np.arange(n_trees).repeat(n_rows).reshape(n_trees, n_rows)
        rows = np.arange(n_rows)
        lower, upper = np.full(n_trees, -np.inf), np.full(n_trees, np.inf)
        dispersion = float(np.square(gradients).sum() / hessians.sum()) / n_outputs + 1e-30
        trees = CompleteTrees([], [], [])
        for offered in map(np.unique, self.offered):
            left = self._left_sums(pairs[:, : len(offered)], offered, node_of, len(lower))
            choice, threshold, gain = _best_splits(_gains(left, self.directions[offered], ridge))
            feature = offered[choice]
            lower, upper = lower.repeat(2), upper.repeat(2)
            if self.directions[feature].any():
                chosen = left[0][choice, np.arange(len(choice))]
                _separate(lower, upper, chosen, threshold, self.directions[feature], ridge)
            places = (feature * n_rows).take(node_of)
            places += rows
            goes_right = self.bins.take(places) > threshold.take(node_of)
            node_of += node_of
            node_of += goes_right
            trees.features.append(feature)
            trees.thresholds.append(threshold)
            trees.gains.append(gain / dispersion)
        return trees, Leaves(node_of, lower, upper)

    def _left_sums(
        self, pairs: np.ndarray, offered: np.ndarray, node_of: np.ndarray, n_nodes: int
    ) -> list[np.ndarray]:
        """For each output, the sums up to each bin, as (n_offered, n_nodes, n_bins)."""
        first_cells = node_of.astype(np.int32) * np.int32(self.n_bins)
        cells = (self.bins[offered, None] + first_cells).ravel()
        starts = np.arange(len(offered) + 1) * node_of.size
        starts = starts.astype(sparse.get_index_dtype(maxval=cells.size))
        sums = []
        for of_output in pairs:
            # Entries in one cell add up, several times as fast as `np.bincount` adds them.
            shape = len(offered), n_nodes * self.n_bins
            histograms = sparse.csr_array((of_output.ravel(), cells, starts), shape).toarray()
            sums.append(histograms.reshape(len(offered), n_nodes, self.n_bins).cumsum(axis=2))
        return sums


def _gains(sums: list[np.ndarray], directions: np.ndarray, ridge: float) -> np.ndarray:
    """The gain of each split, as (n_offered, n_nodes, n_bins); not positive if it is useless."""
    left_hessians = sums[0].imag + ridge
    right_hessians = sums[0].imag[:, :, -1:] - sums[0].imag + ridge
    scores = np.zeros_like(left_hessians)
    for of_output in sums:
        left = of_output.real
        right = left[:, :, -1:] - left
        left_mean, right_mean = left / left_hessians, right / right_hessians
        scores += left * left_mean
        scores += right * right_mean
    scores -= scores[:, :, -1:] * (1 + _ROUNDING)
    if directions.any():
        # A leaf's value is minus its mean gradient.
        scores[directions[:, None, None] * (left_mean - right_mean) < 0] = 0
    return scores


def _separate(
    lower: np.ndarray,
    upper: np.ndarray,
    sums: np.ndarray,
    threshold: np.ndarray,
    direction: np.ndarray,
    ridge: float,
) -> None:
    """Bound the two children of each monotonic split by the middle of their values, in place."""
    nodes = np.flatnonzero((direction != 0) & (threshold != NO_SPLIT))
    left = sums[nodes, threshold[nodes]]
    sides = np.array([left, sums[nodes, -1] - left])
    middle = -(sides.real / (sides.imag + ridge)).mean(axis=0)
    middle = middle.clip(lower[2 * nodes], upper[2 * nodes])
    upper[2 * nodes + (direction[nodes] < 0)] = middle
    lower[2 * nodes + (direction[nodes] > 0)] = middle


def _best_splits(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's best feature among those offered, its threshold and its gain."""
    _, n_nodes, n_bins = gains.shape
    nodes = np.arange(n_nodes)
    choice, first = np.divmod(gains.swapaxes(0, 1).reshape(n_nodes, -1).argmax(axis=1), n_bins)
    chosen = gains[choice, nodes]
    # Empty bins tie. The middle of them is the safest threshold for new rows.
    last = n_bins - 1 - chosen[:, ::-1].argmax(axis=1)
    gain = chosen[nodes, first]
    threshold = np.where(gain > 0, (first + last) // 2, NO_SPLIT)
    return choice, threshold.astype(np.uint8), gain
