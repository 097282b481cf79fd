"""Histograms of many weightings of the rows at once, as a sparse product."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

# Features are taken in blocks of at most so many rows x features, and so many features.
_BLOCK_CELLS, _BLOCK_FEATURES = 1 << 21, 128


@dataclass(frozen=True, eq=False)
class Binning:
    """Each row's bin of each feature.

    Attributes
    ----------
    bins : (n_features, n_rows) int
    offsets : (n_features + 1,) int
        Where each feature's bins start among those of all.
    """

    bins: np.ndarray
    offsets: np.ndarray

    def histograms(self, values: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of features, each with the (n_bins, k) sums of (n_rows, k) values in its bins."""
        n_features, n_rows = self.bins.shape
        size = min(max(_BLOCK_CELLS // n_rows, 1), _BLOCK_FEATURES)
        for first in range(0, n_features, size):
            block = slice(first, min(first + size, n_features))
            indicator = self._whole if n_features <= size else self._indicator(block)
            yield block, indicator @ values

    @cached_property
    def _whole(self) -> sparse.csc_array:
        return self._indicator(slice(0, len(self.bins)))

    def _indicator(self, block: slice) -> sparse.csc_array:
        bins, offsets = self.bins[block], self.offsets[block.start : block.stop + 1]
        offsets = (offsets - offsets[0]).astype(np.int32)
        indices = np.add(bins.T, offsets[:-1], order="C", dtype=np.int32).ravel()
        row_starts = np.arange(bins.shape[1] + 1, dtype=np.int32) * len(bins)
        ones = np.ones(len(indices), dtype=np.float32)
        return sparse.csc_array((ones, indices, row_starts), shape=(offsets[-1], bins.shape[1]))
