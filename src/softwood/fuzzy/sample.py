"""The rows of a fuzzy fit: merged, scaled, and in an order that depends on their content alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from softwood.core.losses import Loss
from softwood.data.dataset import Dataset
from softwood.fuzzy.features import Feature, FeatureKind, Inputs, along_rows, features_of

# Up to here the time goes to calls and not to arithmetic, so float64 is free.
_MAX_FLOAT64_ROWS = 500

# From the distinct rows' targets and weights, which sum to the number of observations.
LossFactory = Callable[[np.ndarray, np.ndarray], Loss]
# From the data, the rows to take, their counts, and a float type.
InputsFactory = Callable[[Dataset, np.ndarray, np.ndarray, type], Inputs]

_PER_ROW = ("rows", "target", "weight", "counts", "inclusion", "groups")

# A ramp is wider than float32's rounding of its ends, and of the bulk of its column.
_RESOLUTION = 1e-7
# An end is moved to the nearest row if that is within this share of the ramp.
_SNAPPING = 0.1


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows as the stages read them. Any slice is a random sample of the whole.

    Attributes
    ----------
    data : Dataset
    rows : (n_rows,) int
        Where each row stands in `data`.
    target : (n_outputs, n_rows) float
    weight : (n_rows,) float
        In the loss. It sums to the number of observations in `data`, in a subsample too.
    counts : (n_rows,) float
        The independent observations in each row. See `softwood.data.merging`.
    inclusion : (n_rows,) float or None
        In a subsample, the probability with which each row was drawn.
    groups : (n_rows,) int or None
        The user's groups.
    n_drawn : float
        The rows that a subsample was asked for; it has fewer if some are sure to be drawn.
    """

    data: Dataset
    loss: Loss
    inputs: Inputs
    rows: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    counts: np.ndarray
    inclusion: np.ndarray | None = None
    groups: np.ndarray | None = None
    n_drawn: float = 0

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: slice | np.ndarray) -> "Sample":
        arrays = {name: getattr(self, name) for name in _PER_ROW}
        taken: dict[str, Any] = {
            name: along_rows(array, rows) for name, array in arrays.items() if array is not None
        }
        return replace(self, inputs=self.inputs.take(rows), **taken)

    @cached_property
    def total_weight(self) -> float:
        return float(self.weight.sum(dtype=np.float64))

    @cached_property
    def n_observations(self) -> float:
        return float(self.counts.sum(dtype=np.float64))

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many of the whole table's observations each row stands for."""
        return self.counts if self.inclusion is None else self.counts / self.inclusion

    @cached_property
    def best_constant(self) -> np.ndarray:
        return self.loss.best_constant(self.target, self.weight)

    @cached_property
    def null_output(self) -> np.ndarray:
        return self.best_constant.astype(self.weight.dtype)[:, None].repeat(len(self), axis=1)

    @cached_property
    def null_deviance(self) -> float:
        return self.loss.deviance(self.null_output, self.target, self.weight)

    @cached_property
    def group_correlations(self) -> np.ndarray:
        """Each feature's intraclass correlation: 1 if it is constant within each group."""
        inputs, generator = self.inputs, np.random.default_rng(0)
        # A category has no order, so each of its levels takes a random number.
        codes = [
            generator.standard_normal(feature.n_levels)[inputs.levels[index]]
            for index, feature in enumerate(inputs.features)
            if feature.kind is FeatureKind.CATEGORY
        ]
        return np.array([self.group_correlation(code) for code in [*inputs.knot_bins, *codes]])

    def group_correlation(self, code: np.ndarray) -> float:
        """The intraclass correlation of one number for each row."""
        assert self.groups is not None
        counts, n_observations = self.counts.astype(np.float64), self.n_observations
        n_pairs = np.square(np.bincount(self.groups, counts)).sum() - n_observations
        centred = code - code @ counts / n_observations
        squares = np.square(centred) @ counts
        products = np.square(np.bincount(self.groups, centred * counts)).sum() - squares
        return float(np.clip(products * n_observations / (n_pairs * squares + 1e-30), 0, 1))


def prepare(
    data: Dataset, make_loss: LossFactory, read_inputs: InputsFactory | None = None
) -> tuple[Sample, np.ndarray]:
    """Merge equal rows, shuffle them in a way that their content sets, and scale them.

    Row order, and counts in place of equal rows, then change nothing, not even the rounding.
    Also returns where each row of `data` went, or -1 if it has no weight in the loss.
    """
    distinct = data.distinct
    weight = distinct.weight / distinct.weight.max()
    if data.class_weight is not None and data.class_weight[data.target].any():
        weight = weight * data.class_weight[data.target[distinct.first]]
    order = np.random.default_rng(0).permutation(len(weight))
    # Smaller weights would vanish in float32 products.
    order = order[weight[order] > 1e-15 * weight.max()]
    rows, counts, weight = distinct.first[order], distinct.counts[order], weight[order]
    weight *= counts.sum() / weight.sum()
    dtype = np.float64 if len(rows) <= _MAX_FLOAT64_ROWS else np.float32
    loss = make_loss(data.target[rows], weight)
    sample = Sample(
        data,
        loss,
        (read_inputs or _inputs)(data, rows, counts, dtype),
        rows,
        loss.encode(data.target[rows]).astype(dtype, order="C"),
        weight.astype(dtype),
        counts.astype(dtype),
        groups=None if data.groups is None else data.groups[rows],
    )
    place = np.full(len(distinct.first), -1)
    place[order] = np.arange(len(order))
    return sample, place[distinct.of_row]


def _inputs(data: Dataset, rows: np.ndarray, counts: np.ndarray, dtype: type) -> Inputs:
    n_labels = data.columns.n_categories
    max_numeric = np.count_nonzero(n_labels <= 2) + sum(
        column.has_missing for column in data.columns
    )
    numbers: np.ndarray = np.empty((max_numeric, len(rows)), dtype)
    numeric: list[Feature] = []
    categories: list[Feature] = []
    levels: dict[int, np.ndarray] = {}
    for column, count in enumerate(n_labels.tolist()):
        x = np.ascontiguousarray(data.values[:, column]).take(rows)
        for feature in features_of(column, x, counts, count):
            if feature.n_levels:
                levels[column] = feature.levels(x)
            if feature.kind is FeatureKind.CATEGORY:
                categories.append(feature)
            else:
                numbers[len(numeric)] = feature.numbers(x)
                numeric.append(feature)
    features = numeric + categories
    by_feature = {
        i: levels[feature.column] for i, feature in enumerate(features) if feature.n_levels
    }
    return Inputs(features, numbers[: len(numeric)], by_feature)


def in_order(sample: Sample, features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n, n_rows) values, each in ascending order of its feature; zero where that is missing."""
    inputs = sample.inputs
    if inputs.missing is not None:
        values = values * ~inputs.missing[features]
    cells = inputs.order(features)
    cells += np.arange(len(features))[:, None] * len(sample)
    return values.take(cells, mode="clip")


def clipped(
    start: np.ndarray, end: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The start and the width of each ramp, cut back to between `low` and `high`."""
    min_width = np.minimum(_RESOLUTION * np.maximum(np.abs(start), 1e-6), high - low)
    start = np.maximum(np.minimum(start, high - min_width), low)
    return start, np.maximum(np.minimum(end, high) - start, min_width)


def snapped(
    sample: Sample, features: np.ndarray, start: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The start and the width of each ramp, with its ends on values of the data where near one."""
    ends = np.column_stack([start, start + width])
    for numbers, pair, reach in zip(
        sample.inputs.sorted_numbers(features), ends, _SNAPPING * width, strict=True
    ):
        above = numbers.searchsorted(pair.astype(numbers.dtype)).clip(1, len(sample) - 1)
        lower, upper = numbers[above - 1], numbers[above]
        nearest = np.where(pair - lower < upper - pair, lower, upper)
        # With no row on the ramp, it may as well reach from one row to the next.
        if above[1] == numbers.searchsorted(numbers.dtype.type(pair[0]), "right"):
            nearest, reach = np.array([lower[1], upper[1]]), np.inf
        pair[:] = np.where(np.abs(nearest - pair) <= reach, nearest, pair)
    is_valid = ends[:, 1] > ends[:, 0]
    return np.where(is_valid, ends[:, 0], start), np.where(is_valid, ends[:, 1] - ends[:, 0], width)
