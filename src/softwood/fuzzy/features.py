"""The scaled columns that a fuzzy tree is fitted on, and the bins and orders that it searches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy import sparse

from softwood.core.scales import blended_indices, distribution, robust_scale

# Where new ramps may start and end: each decile, and two points in each tail.
_KNOT_QUANTILES = np.array([0.5, 3, 10, 20, 30, 40, 50, 60, 70, 80, 90, 97, 99.5]) / 100
N_KNOTS = len(_KNOT_QUANTILES)
TWO_KNOTS = np.minimum(np.arange(N_KNOTS), 1.0)
# Scaled values stop here, so that float32 can hold their squares.
_FARTHEST = 1e12
# A uniform column spans this many standard deviations.
_SPAN_IN_DEVIATIONS = 12**0.5

# Features are taken in blocks of at most so many rows x features, and so many features.
_BLOCK_CELLS, _BLOCK_FEATURES = 1 << 21, 128

# The most bins of the search for sharp cuts, beside one for missing values.
_MAX_FINE_BINS = 255


class FeatureKind(Enum):
    NUMBER = auto()  # split by a ramp
    BINARY = auto()  # a column of two values, as 0 and 1
    MISSING = auto()  # 1 where a column is missing
    CATEGORY = auto()  # split by a share for each level


@dataclass(frozen=True)
class Feature:
    """One way to read a column.

    A *level* is a label with enough rows to learn from. Level 0 stands for all rarer labels, and
    the last level for a missing one. A number with missing values has two: present, missing.

    Attributes
    ----------
    centre, scale : float
        A scaled number is ``(x - centre) / scale``; the bulk of the column spans about 1.
    knots : (N_KNOTS,) float or None
        Ascending scaled numbers; a column with fewer values repeats its last.
    extremes : (float, float)
        The least and the greatest value, unscaled.
    level_of : int array or None
        The level of each label's code, followed by that of a missing label.
    codes : int array or None
        The labels that have any rows.
    """

    column: int
    kind: FeatureKind
    centre: float = 0.0
    scale: float = 1.0
    knots: np.ndarray | None = None
    extremes: tuple[float, float] = (0.0, 1.0)
    n_levels: int = 0
    level_of: np.ndarray | None = None
    codes: np.ndarray | None = None

    def numbers(self, x: np.ndarray) -> np.ndarray:
        """An encoded column, scaled; zero where it is missing."""
        if self.kind is FeatureKind.MISSING:
            return np.isnan(x)
        if self.kind is FeatureKind.BINARY:
            return x > self.extremes[0]
        numbers = _scaled(x, self.centre, self.scale)
        return np.nan_to_num(numbers, copy=False) if self.n_levels else numbers

    def levels(self, x: np.ndarray) -> np.ndarray:
        if self.level_of is None:
            return np.isnan(x)
        return self.level_of[np.where(np.isnan(x), -1, x).astype(np.intp)]


def features_of(column: int, x: np.ndarray, counts: np.ndarray, n_labels: int) -> list[Feature]:
    """The features of one encoded column: none if it does not vary, one more if any is missing."""
    is_missing = np.isnan(x)
    has_missing = bool(is_missing.any())
    features = (
        _category(column, x, counts, n_labels)
        if n_labels > 2
        else _numeric(column, x, counts, has_missing)
    )
    if has_missing and not is_missing.all():
        features.append(Feature(column, FeatureKind.MISSING, knots=TWO_KNOTS))
    return features


def _numeric(column: int, x: np.ndarray, counts: np.ndarray, has_missing: bool) -> list[Feature]:
    distinct, cumulative = distribution(x, counts)
    if len(distinct) > 2:
        return [_number(column, distinct, cumulative, has_missing)]
    if len(distinct) < 2:
        return []
    extremes = float(distinct[0]), float(distinct[1])
    return [Feature(column, FeatureKind.BINARY, 0, 1, TWO_KNOTS, extremes, 2 * has_missing)]


def _scaled(x: np.ndarray, centre: float, scale: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return ((x - centre) / scale).clip(-_FARTHEST, _FARTHEST)


def _number(
    column: int, distinct: np.ndarray, cumulative: np.ndarray, has_missing: bool
) -> Feature:
    n_distinct = len(distinct)
    if n_distinct <= N_KNOTS:
        knots = distinct[np.minimum(np.arange(N_KNOTS), n_distinct - 1)]
    else:
        knots = distinct[blended_indices(cumulative, _KNOT_QUANTILES)]
    # The middle of the distinct values stays among them, however frequent a wild code is.
    centre = float(distinct[n_distinct // 2])
    extremes = float(distinct[0]), float(distinct[-1])
    bulk = _SPAN_IN_DEVIATIONS * robust_scale(distinct, cumulative)
    scale = min(bulk, extremes[1] - extremes[0], 1e308)
    knots = _scaled(knots, centre, scale)
    return Feature(column, FeatureKind.NUMBER, centre, scale, knots, extremes, 2 * has_missing)


def _category(column: int, x: np.ndarray, counts: np.ndarray, n_labels: int) -> list[Feature]:
    codes = np.where(np.isnan(x), n_labels, x).astype(np.intp)
    by_label = np.bincount(codes, counts, n_labels + 1)
    # One row cannot tell its label's effect from its own noise, unless the labels are a few cases.
    is_level = by_label > (0 if counts.sum() <= N_KNOTS else 1)
    if is_level[:-1].sum() < 2:
        return []
    is_level[-1] = True
    level_of = np.where(is_level, np.cumsum(is_level), 0)
    codes = np.flatnonzero(by_label[:-1])
    n_levels = int(level_of[-1]) + 1
    return [
        Feature(column, FeatureKind.CATEGORY, n_levels=n_levels, level_of=level_of, codes=codes)
    ]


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
        return Inputs(self.features, along_rows(self.numbers, rows), levels)

    @cached_property
    def columns(self) -> np.ndarray:
        return np.array([feature.column for feature in self.features], dtype=np.intp)

    @cached_property
    def has_ramp(self) -> np.ndarray:
        return np.array(
            [feature.kind is FeatureKind.NUMBER for feature in self.features], dtype=bool
        )

    @cached_property
    def pairs_with_missing(self) -> list[int]:
        """The features of two values that some rows lack."""
        return [index for index in self.levels if self.features[index].kind is FeatureKind.BINARY]

    @cached_property
    def missing(self) -> np.ndarray | None:
        """Where `numbers` are missing; None if nowhere."""
        with_missing = [feature for feature in self.levels if feature < len(self.numbers)]
        if not with_missing:
            return None
        missing = np.zeros(self.numbers.shape, dtype=bool)
        missing[with_missing] = [self.levels[feature] for feature in with_missing]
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
        """Each numeric feature's knots, then its missing values."""
        return Binning(self.knot_bins, np.arange(len(self.numbers) + 1) * (N_KNOTS + 1))

    @cached_property
    def level_binning(self) -> Binning:
        levels = [self.levels[index] for index in range(len(self.numbers), len(self.features))]
        return Binning(np.array(levels, dtype=np.int32), self.level_offsets)

    @cached_property
    def fine_binning(self) -> Binning:
        """For each feature of a ramp, bins of about equally many rows, then its missing values."""
        features, n_rows = np.flatnonzero(self.has_ramp), self.numbers.shape[1]
        n_bins = min(_MAX_FINE_BINS, max(n_rows // 8, 2))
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


def along_rows(matrix: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """Some rows, which lie along the last axis."""
    # Indexing by an array would give column-major order.
    return matrix[..., rows] if isinstance(rows, slice) else matrix.take(rows, axis=-1)
