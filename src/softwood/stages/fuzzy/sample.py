"""The fixed data of a fuzzy fit: scaled rows in an order that depends on their content alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from softwood.core.dataset import Dataset
from softwood.core.losses import Loss
from softwood.stages.fuzzy.features import N_KNOTS, Feature, Role, learn_features

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows as the stages read them. Any slice is a random sample of the whole.

    Attributes
    ----------
    numbers : (n_features, n_rows) float
    levels : dict
        The (n_rows,) levels of each feature that has any.
    target : (n_outputs, n_rows) float
    weight : (n_rows,) float
    """

    features: list[Feature]
    loss: Loss
    numbers: np.ndarray
    levels: dict[int, np.ndarray]
    target: np.ndarray
    weight: np.ndarray

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: slice | np.ndarray) -> "Sample":
        return replace(
            self,
            numbers=self.numbers[:, rows],
            levels={index: levels[rows] for index, levels in self.levels.items()},
            target=self.target[:, rows],
            weight=self.weight[rows],
        )

    @cached_property
    def total_weight(self) -> float:
        return float(self.weight.sum(dtype=np.float64))

    @cached_property
    def knots(self) -> np.ndarray:
        """The knots of the features that have them, which come first."""
        knots = [feature.knots for feature in self.features if feature.knots is not None]
        return np.array(knots).reshape(-1, N_KNOTS)

    @cached_property
    def bin_offsets(self) -> np.ndarray:
        """Where each feature's bins start: one per knot and one for gaps, or one per level."""
        sizes = [f.n_levels if f.knots is None else N_KNOTS + 1 for f in self.features]
        return np.cumsum([0, *sizes])

    @cached_property
    def bins(self) -> np.ndarray:
        """Each number's nearest knot, as (n_numbers, n_rows); `N_KNOTS` where it is missing."""
        numbers = self.numbers[: len(self.knots)]
        gaps = np.diff(self.knots)
        # Off the middle, where whole numbers would leave the choice to rounding.
        cuts = np.where(gaps > 0, self.knots[:, :-1] + 0.4987 * gaps, self.knots[:, :-1])
        cuts[self.knots[:, :-1] == self.knots[:, -1:]] = np.inf
        bins = np.zeros(numbers.shape, dtype=np.uint8)
        for cut in cuts.T.astype(numbers.dtype):
            bins += numbers > cut[:, None]
        for index, levels in self.levels.items():
            if index < len(bins):
                bins[index, levels > 0] = N_KNOTS
        return bins

    @cached_property
    def binning(self) -> sparse.csc_array:
        """The (n_bins, n_rows) indicator whose product with a matrix makes all histograms."""
        n_features = len(self.features)
        indices = np.empty((len(self), n_features), dtype=np.int32)
        indices[:, : len(self.bins)] = self.bins.T
        for index in range(len(self.bins), n_features):
            indices[:, index] = self.levels[index]
        indices += self.bin_offsets[:-1].astype(np.int32)
        starts = np.arange(len(self) + 1, dtype=np.int32) * n_features
        ones = np.ones(indices.size, dtype=self.numbers.dtype)
        shape = (self.bin_offsets[-1], len(self))
        return sparse.csc_array((ones, indices.ravel(), starts), shape=shape)

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([feature.role is Role.CATEGORY for feature in self.features], dtype=bool)

    @cached_property
    def is_two_valued(self) -> np.ndarray:
        return np.array([feature.n_distinct == 2 for feature in self.features], dtype=bool)


def prepare(data: Dataset, make_loss, rows32) -> Sample:
    """Scale the rows, merge those that repeat, and order them by content."""
    features = learn_features(data)
    loss = make_loss(data)
    weight = data.loss_weight()
    rows, weight = _distinct_rows(data, features, loss, weight)
    dtype = np.float32 if len(rows) > rows32 else np.float64
    numbers, levels = np.empty((len(features), len(rows)), dtype), {}
    for index, feature in enumerate(features):
        numbers[index], found = feature.read(data.values[rows, feature.column])
        if found is not None:
            levels[index] = found
    target = loss.encode(data.target[rows]).astype(dtype, order="C")
    return Sample(features, loss, numbers, levels, target, weight.astype(dtype))


def _distinct_rows(
    data: Dataset, features: list[Feature], loss: Loss, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One index and the total weight for each distinct row, shuffled."""
    generator = np.random.default_rng(0)
    key = np.zeros(len(data))
    for feature, factor in zip(features, generator.random(len(features)) + 1, strict=True):
        numbers, levels = feature.read(data.values[:, feature.column])
        if levels is not None:
            numbers += _GOLDEN * np.sqrt(levels)
        key += factor * numbers / (1 + np.abs(numbers))
    target = data.target[None] if data.n_classes else loss.encode(data.target)
    for output in target:
        key += 1e-4 * (1 + generator.random()) * output
    order = np.argsort(key)
    tied = np.flatnonzero(key[order[1:]] == key[order[:-1]])
    first, second = data.take(order[tied]), data.take(order[tied + 1])
    columns = [feature.column for feature in features]
    a, b = first.values[:, columns], second.values[:, columns]
    same = ((a == b) | (np.isnan(a) & np.isnan(b))).all(axis=1)
    same &= (first.target == second.target).all(axis=tuple(range(1, data.target.ndim)))
    starts = np.delete(np.arange(len(order)), tied[same] + 1)
    totals = np.add.reduceat(weight[order], starts)
    shuffled = generator.permutation(len(starts))
    return order[starts[shuffled]], totals[shuffled]
