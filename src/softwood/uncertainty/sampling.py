"""The rows that the noise is modelled on. They depend on the rows' content, not on their order."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from softwood.data.dataset import Dataset

# The sample grows slowly past this size, so that it stays a small part of the work of a fit.
_FULLY_USED_ROWS = 2000
_ROWS_PER_FURTHER_ROW = 40


@dataclass(frozen=True)
class NoiseRows:
    """Some rows of a training set.

    Attributes
    ----------
    rows : (n_rows,) int
    relative_weight : (n_rows,) float
    counts : (n_rows,) float
        The independent observations in each; less than one among the rows of a group.
    """

    rows: np.ndarray
    relative_weight: np.ndarray
    counts: np.ndarray

    @classmethod
    def by_weight(cls, data: Dataset) -> Self:
        """The distinct rows, each with the weight of all that equal it."""
        distinct = data.distinct
        return cls(distinct.first, distinct.weight / distinct.weight.max(), distinct.counts)

    @classmethod
    def alike(cls, data: Dataset) -> Self:
        """All rows, each with the same weight, since its own is an exposure."""
        distinct = data.distinct
        rows = np.lexsort([data.weight, distinct.of_row])
        counts = np.minimum(distinct.counts / np.bincount(distinct.of_row), 1)
        return cls(rows, np.ones(len(rows)), counts[distinct.of_row[rows]])

    @property
    def weight(self) -> np.ndarray:
        """The weights, scaled to sum to the effective number of observations."""
        weight = self.relative_weight
        return weight * (weight.sum() / (np.square(weight) / self.counts).sum())

    def take(self, which: np.ndarray) -> Self:
        return type(self)(self.rows[which], self.relative_weight[which], self.counts[which])

    def thinned(self) -> Self:
        """A systematic sample in random order, which keeps the rows of many observations."""
        share = _FULLY_USED_ROWS / len(self.rows) + 1 / _ROWS_PER_FURTHER_ROW
        chance = np.minimum(share * np.maximum(self.counts, 1), 1)
        drawn = np.flatnonzero(np.diff(np.rint(chance.cumsum()), prepend=0))
        weighted = replace(self, relative_weight=self.relative_weight / chance)
        return weighted.take(np.random.default_rng(0).permutation(drawn))

    def design_effect(self, groups: np.ndarray, residual: np.ndarray) -> float:
        """By how many times agreement within groups raises the variance of the mean residual."""
        terms = self.relative_weight * residual / (np.abs(residual).max() or 1)
        between = np.square(np.bincount(groups[self.rows], terms)).sum()
        return max(between / ((np.square(terms) / self.counts).sum() or 1), 1)
