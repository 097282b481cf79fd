"""The data of a fuzzy fit: merged, scaled rows in an order that depends on their content alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from softwood.core.losses import Loss
from softwood.data.dataset import Dataset
from softwood.fuzzy.working.features import Feature, Kind, features_of
from softwood.fuzzy.working.inputs import Inputs, take_rows

# Up to here the time goes to calls and not to arithmetic, so float64 is free.
_MOST_FLOAT64_ROWS = 500

# From the distinct rows' targets and weights, which sum to the number of observations.
LossFactory = Callable[[np.ndarray, np.ndarray], Loss]

_PER_ROW = ("rows", "target", "weight", "counts", "inclusion", "groups")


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
            name: take_rows(array, rows) for name, array in arrays.items() if array is not None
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
        assert self.groups is not None
        inputs, generator = self.inputs, np.random.default_rng(0)
        # A category has no order, so each of its levels takes a random number.
        codes = [
            generator.standard_normal(feature.n_levels)[inputs.levels[index]]
            for index, feature in enumerate(inputs.features)
            if feature.kind is Kind.CATEGORY
        ]
        counts, n_observations = self.counts.astype(np.float64), self.n_observations
        n_pairs = np.square(np.bincount(self.groups, counts)).sum() - n_observations
        correlations = np.zeros(len(inputs.features))
        for index, code in enumerate([*inputs.knot_bins, *codes]):
            centred = code - code @ counts / n_observations
            squares = np.square(centred) @ counts
            products = np.square(np.bincount(self.groups, centred * counts)).sum() - squares
            correlations[index] = products * n_observations / (n_pairs * squares + 1e-30)
        return correlations.clip(0, 1)


def prepare(data: Dataset, make_loss: LossFactory) -> tuple[Sample, np.ndarray]:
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
    dtype = np.float64 if len(rows) <= _MOST_FLOAT64_ROWS else np.float32
    loss = make_loss(data.target[rows], weight)
    sample = Sample(
        data,
        loss,
        _inputs(data, rows, counts, dtype),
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
    most_numeric = np.count_nonzero(n_labels <= 2) + sum(
        column.has_missing for column in data.columns
    )
    numbers: np.ndarray = np.empty((most_numeric, len(rows)), dtype)
    numeric: list[Feature] = []
    categories: list[Feature] = []
    levels: dict[int, np.ndarray] = {}
    for column, count in enumerate(n_labels.tolist()):
        x = np.ascontiguousarray(data.values[:, column]).take(rows)
        for feature in features_of(column, x, counts, count):
            if feature.n_levels:
                levels[column] = feature.levels(x)
            if feature.kind is Kind.CATEGORY:
                categories.append(feature)
            else:
                numbers[len(numeric)] = feature.numbers(x)
                numeric.append(feature)
    features = numeric + categories
    by_feature = {
        i: levels[feature.column] for i, feature in enumerate(features) if feature.n_levels
    }
    return Inputs(features, numbers[: len(numeric)], by_feature)
