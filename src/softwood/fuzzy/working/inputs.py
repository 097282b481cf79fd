"""The scaled inputs of some rows, and the bins and orders that the search for tests reads."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from softwood.fuzzy.working.binning import Binning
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
    _orders: dict[int, np.ndarray] = field(default_factory=dict, init=False)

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
    def pairs_with_missing(self) -> list[int]:
        """The features of two values that some rows lack."""
        return [index for index in self.levels if self.features[index].kind is Kind.BINARY]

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

    def order(self, features: np.ndarray) -> np.ndarray:
        """The rows in ascending order of each given numeric feature."""
        for feature in set(features.tolist()) - self._orders.keys():
            self._orders[feature] = self.numbers[feature].argsort()
        return np.array([self._orders[feature] for feature in features.tolist()])

    def sorted_numbers(self, features: np.ndarray) -> np.ndarray:
        return np.sort(self.numbers[features], axis=1)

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
    def knot_binning(self) -> Binning:
        """Each numeric feature's knots, then its gaps."""
        return Binning(self.knot_bins, np.arange(len(self.numbers) + 1) * (N_KNOTS + 1))

    @cached_property
    def level_binning(self) -> Binning:
        levels = [self.levels[index] for index in range(len(self.numbers), len(self.features))]
        return Binning(np.array(levels, dtype=np.int32), self.level_offsets)

    @cached_property
    def fine_binning(self) -> Binning:
        """For each feature of a ramp, bins of about equally many rows, then its gaps."""
        features, n_rows = np.flatnonzero(self.has_ramp), self.numbers.shape[1]
        n_bins = min(_MOST_FINE_BINS, max(n_rows // 8, 2))
        bins = np.empty((len(features), n_rows), dtype=np.uint8)
        ranks = np.arange(1, n_bins) * n_rows // n_bins
        for of_feature, feature in zip(bins, features.tolist(), strict=True):
            order = self.numbers[feature].argsort()
            ordered = self.numbers[feature].take(order)
            # Equal values share a bin.
            ends = ordered.searchsorted(ordered[ranks], "right")
            of_feature[order] = np.arange(n_bins).repeat(
                np.append(ends, n_rows) - np.append(0, ends)
            )
            if feature in self.levels:
                of_feature[self.levels[feature]] = n_bins
        return Binning(bins, np.arange(len(features) + 1) * (n_bins + 1))


def take_rows(matrix: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """Some rows, which lie along the last axis."""
    # Indexing by an array would give column-major order.
    return matrix[..., rows] if isinstance(rows, slice) else matrix.take(rows, axis=-1)
