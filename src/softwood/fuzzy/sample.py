"""The fixed data of a fuzzy fit: scaled rows in an order that depends on their content alone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from softwood.core.losses import Loss
from softwood.data.dataset import Dataset
from softwood.fuzzy.features import N_KNOTS, Feature, Role, features_of

# Up to here the time goes to calls and not to arithmetic, so float64 is free.
_MOST_FLOAT64_ROWS = 500
_MOST_FLOAT64_STAGED_ROWS = 20_000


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
    offset : (n_outputs, n_rows) float or None
        What earlier models output; the draft adds to it.
    """

    features: list[Feature]
    loss: Loss
    numbers: np.ndarray
    levels: dict[int, np.ndarray]
    target: np.ndarray
    weight: np.ndarray
    offset: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: slice | np.ndarray) -> "Sample":
        return replace(
            self,
            numbers=_columns(self.numbers, rows),
            levels={index: levels[rows] for index, levels in self.levels.items()},
            target=_columns(self.target, rows),
            weight=self.weight[rows],
            offset=None if self.offset is None else _columns(self.offset, rows),
        )

    def output(self, values: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The output for (n_outputs, n_basis) values of an (n_basis, n_rows) basis."""
        output = values.astype(basis.dtype) @ basis
        return output if self.offset is None else output + self.offset

    @cached_property
    def total_weight(self) -> float:
        return float(self.weight.sum(dtype=np.float64))

    @cached_property
    def best_constant(self) -> np.ndarray:
        mean = self.target @ self.weight / self.total_weight
        return self.loss.output_for(mean.astype(np.float64))

    @cached_property
    def null_deviance(self) -> float:
        return self.loss.deviance(self.best_constant[:, None], self.target, self.weight)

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
        # Off the middle, where whole numbers would leave the choice to rounding.
        cuts = self.knots[:, :-1] + 0.4987 * np.diff(self.knots)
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
        return np.array([feature.is_two_valued for feature in self.features], dtype=bool)


def _columns(matrix: np.ndarray, which: slice | np.ndarray) -> np.ndarray:
    # Indexing by an array would give column-major order.
    return matrix[:, which] if isinstance(which, slice) else matrix.take(which, axis=1)


def prepare(data: Dataset, loss: Loss) -> tuple[Sample, np.ndarray]:
    """Scale the rows, merge those that repeat, and shuffle them in a way set by their content.

    Row order and whole weights in place of repeats then change nothing, not even the rounding.
    Also returns where each row of `data` went, or -1 if it has no weight in the loss.
    """
    unordered, key = _scaled(data, loss)
    order = np.argsort(key)
    order = order[unordered.weight[order] > 0]
    is_new = _differs_from_previous(unordered, order, key[order])
    starts = np.flatnonzero(is_new)
    shuffled = np.random.default_rng(0).permutation(len(starts))
    dtype = np.float64 if len(starts) <= _MOST_FLOAT64_ROWS else np.float32
    rows = order[starts[shuffled]]
    numbers = unordered.numbers
    for row in numbers:  # in place, to hold one copy of the data
        row[: len(rows)] = row[rows]
    sample = replace(
        unordered,
        numbers=numbers[:, : len(rows)].astype(dtype, copy=False),
        levels={index: levels[rows] for index, levels in unordered.levels.items()},
        target=unordered.target[:, rows].astype(dtype, order="C"),
        weight=np.add.reduceat(unordered.weight[order], starts)[shuffled].astype(dtype),
    )
    place, places = np.empty_like(shuffled), np.full(len(data), -1)
    place[shuffled] = np.arange(len(shuffled))
    places[order] = place[np.cumsum(is_new) - 1]
    return sample, places


def _scaled(data: Dataset, loss: Loss) -> tuple[Sample, np.ndarray]:
    """The rows in their given order, and a key that is equal for equal rows."""
    # Two labels without gaps are read as a number, which backfitting can move with the others.
    n_labels = [
        int(count) if count > 2 or column.has_missing else 0
        for count, column in zip(data.columns.n_categories, data.columns, strict=True)
    ]
    most_features = len(n_labels) + sum(column.has_missing for column in data.columns)
    dtype = np.float64 if len(data) <= _MOST_FLOAT64_STAGED_ROWS else np.float32
    numbers = np.empty((most_features, len(data)), dtype)
    features: list[Feature] = []
    levels, key, generator = {}, np.zeros(len(data)), np.random.default_rng(0)
    for column in sorted(range(len(n_labels)), key=lambda column: n_labels[column] > 0):
        if data.columns[column].is_free:
            continue
        x = np.ascontiguousarray(data.values[:, column])
        for feature in features_of(column, x, data.weight, n_labels[column]):
            scaled, found = feature.read(x)
            numbers[len(features)] = scaled
            if found is not None:
                levels[len(features)] = found
                scaled += np.sqrt(found / np.pi)
            # Bounded, so that a wild value leaves the other columns their say.
            key += (1 + generator.random()) * scaled / (1 + np.abs(scaled))
            features.append(feature)
    target = loss.encode(data.target)
    for output in data.target[None] if data.n_classes else target:
        key += 1e-4 * (1 + generator.random()) * output
    return Sample(features, loss, numbers[: len(features)], levels, target, data.loss_weight()), key


def _differs_from_previous(sample: Sample, order: np.ndarray, keys: np.ndarray) -> np.ndarray:
    is_new = np.append(True, keys[1:] != keys[:-1])
    if len(tied := np.flatnonzero(~is_new)):
        rows, previous = order[tied], order[tied - 1]
        differs = np.zeros(len(tied), dtype=bool)
        for values in (*sample.numbers, *sample.levels.values(), *sample.target):
            differs |= values[rows] != values[previous]
        is_new[tied] = differs
    return is_new
