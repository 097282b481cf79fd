"""The scaled inputs of some rows, and the bins and orders that the search for tests reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from softwood.fuzzy.working.features import N_KNOTS, Feature, Kind

# The most bins of the search for sharp cuts, beside one for gaps.
_MOST_FINE_BINS = 255


@dataclass(frozen=True, eq=False)
class Inputs:
    """Rows of features. Categories come last, and have levels but no numbers.

    Attributes
    ----------
    numbers : (n_numeric, n_rows) float
    levels : dict
        The (n_rows,) levels of each feature that has any.
    """

    features: list[Feature]
    numbers: np.ndarray
    levels: dict[int, np.ndarray]

    def take(self, rows: slice | np.ndarray) -> "Inputs":
        levels = {feature: levels[rows] for feature, levels in self.levels.items()}
        return Inputs(self.features, take_rows(self.numbers, rows), levels)

    @cached_property
    def columns(self) -> np.ndarray:
        return np.array([feature.column for feature in self.features], dtype=np.intp)

    @cached_property
    def has_ramp(self) -> np.ndarray:
        return np.array([feature.kind is Kind.NUMBER for feature in self.features], dtype=bool)

    @cached_property
    def missing(self) -> np.ndarray | None:
        """Where `numbers` has gaps; None if nowhere."""
        gapped = [feature for feature in self.levels if feature < len(self.numbers)]
        if not gapped:
            return None
        missing = np.zeros(self.numbers.shape, dtype=bool)
        missing[gapped] = [self.levels[feature] for feature in gapped]
        return missing

    @cached_property
    def lowest(self) -> np.ndarray:
        return self.numbers.min(axis=1).astype(float)

    @cached_property
    def highest(self) -> np.ndarray:
        return self.numbers.max(axis=1).astype(float)

    @cached_property
    def order(self) -> np.ndarray:
        """The rows in ascending order of each numeric feature."""
        return self.numbers.argsort(axis=1)

    @cached_property
    def sorted_numbers(self) -> np.ndarray:
        return np.take_along_axis(self.numbers, self.order, axis=1)

    @cached_property
    def knots(self) -> np.ndarray:
        knots = [feature.knots for feature in self.features[: len(self.numbers)]]
        return np.array(knots).reshape(-1, N_KNOTS)

    @cached_property
    def knot_bins(self) -> np.ndarray:
        """Each number's nearest knot, as (n_numeric, n_rows); `N_KNOTS` where it is missing."""
        # Off the middle, where whole numbers would leave the choice to rounding.
        cuts = self.knots[:, :-1] + 0.4987 * np.diff(self.knots)
        cuts[self.knots[:, :-1] == self.knots[:, -1:]] = np.inf
        bins = np.zeros(self.numbers.shape, dtype=np.uint8)
        for cut in cuts.T.astype(self.numbers.dtype):
            bins += self.numbers > cut[:, None]
        if self.missing is not None:
            bins[self.missing] = N_KNOTS
        return bins

    @cached_property
    def level_offsets(self) -> np.ndarray:
        """Where each category's levels start among those of all categories."""
        return np.cumsum([0, *(f.n_levels for f in self.features[len(self.numbers) :])])

    @cached_property
    def coarse_indicator(self) -> sparse.csc_array:
        """The indicator of each numeric feature's knots and gaps, then of all levels."""
        n_numeric = len(self.numbers)
        levels = [self.levels[feature] for feature in range(n_numeric, len(self.features))]
        starts = np.arange(n_numeric) * (N_KNOTS + 1)
        starts = np.append(starts, n_numeric * (N_KNOTS + 1) + self.level_offsets)
        return self._indicator(np.vstack([self.knot_bins, *levels]), starts)

    @cached_property
    def fine_indicator(self) -> sparse.csc_array:
        """The indicator of bins of equally many rows, then of gaps, for each feature of a ramp."""
        ordered = self.sorted_numbers[self.has_ramp[: len(self.numbers)]]
        n_features, n_rows = ordered.shape
        n_bins = min(_MOST_FINE_BINS, max(n_rows // 8, 2))
        # Equal values share the rank of the first, and so a bin.
        ranks = np.zeros(ordered.shape, dtype=np.int64)
        ranks[:, 1:] = np.where(ordered[:, 1:] > ordered[:, :-1], np.arange(1, n_rows), 0)
        np.maximum.accumulate(ranks, axis=1, out=ranks)
        bins = np.empty(ordered.shape, dtype=np.uint8)
        features = np.flatnonzero(self.has_ramp)
        np.put_along_axis(bins, self.order[features], ranks * n_bins // n_rows, axis=1)
        if self.missing is not None:
            bins[self.missing[features]] = n_bins
        return self._indicator(bins, np.arange(n_features + 1) * (n_bins + 1))

    def _indicator(self, bins: np.ndarray, starts: np.ndarray) -> sparse.csc_array:
        """The (n_bins, n_rows) matrix whose product with (n_rows, k) values makes histograms."""
        n_features, n_rows = bins.shape
        indices = np.add(bins.T, starts[:-1], order="C", dtype=np.int32, casting="unsafe")
        row_starts = np.arange(n_rows + 1, dtype=np.int32) * n_features
        ones = np.ones(indices.size, dtype=self.numbers.dtype)
        return sparse.csc_array((ones, indices.ravel(), row_starts), shape=(starts[-1], n_rows))


def take_rows(matrix: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """Some rows, which lie along the last axis."""
    # Indexing by an array would give column-major order.
    return matrix[..., rows] if isinstance(rows, slice) else matrix.take(rows, axis=-1)
