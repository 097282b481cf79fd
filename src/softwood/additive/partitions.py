"""Each column's fine partition, and the bands of functions on it from which terms are made.

A band's functions are centred on the weighted rows, and scaled so that their coefficients have one
prior variance. A number has a line, and cosines in bands that each double the frequency.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from softwood.core.scales import blended_indices, distribution
from softwood.core.terms import Hats, Partition
from softwood.fuzzy.sample import Sample

_MAX_KNOTS, _MIN_KNOTS, _ROWS_PER_KNOT = 128, 32, 16
# Cosines run along a coordinate that is this much rank, and for the rest value.
_RANK_SHARE = 0.9
# The frequencies at which bands of cosines start.
_FREQUENCIES = np.array([1, 4, 8, 16, 32, 64, _MAX_KNOTS])
# A value that lies this many times the range of the others beyond them is a code, and no amount.
_WILD_GAP = 5.0
# A category with more labels has no functions, but one coefficient for each label.
MAX_DENSE_LABELS = 100
_DECAY, _MASS, _ENDS = 1.0, 0.7, 1


@dataclass(frozen=True, eq=False)
class Band:
    """(n_functions, n_slots) `functions` on a partition. Bands of a `kind` have like variances."""

    partition: Partition
    functions: np.ndarray
    kind: str

    def __len__(self) -> int:
        return len(self.functions)


@dataclass(eq=False)
class Axis:
    """One column, as a fit reads it.

    Attributes
    ----------
    x : (n_rows,) float
    partition : Partition
        Its knots include those of all the column's bands.
    hats : Hats
        Those of all rows.
    weights : (n_slots,) float
        Each slot's share of the rows' weight.
    first, cosines, others : lists of Band
        Those that a fit starts with; each band of cosines, the lowest first; and any others.
    """

    x: np.ndarray
    partition: Partition
    hats: Hats
    weights: np.ndarray
    first: list[Band] = field(default_factory=list)
    cosines: list[Band] = field(default_factory=list)
    others: list[Band] = field(default_factory=list)

    @classmethod
    def on(cls, partition: Partition, x: np.ndarray, weight: np.ndarray) -> Self:
        hats = partition.hats(x)
        sums = hats.sums(weight[None], len(partition))[0].clip(0)
        return cls(x, partition, hats, sums / sums.sum())

    @classmethod
    def of_labels(cls, column: int, x: np.ndarray, weight: np.ndarray, n_labels: int) -> Self:
        axis = cls.on(Partition(column, np.zeros(0), np.arange(float(n_labels))), x, weight)
        if n_labels <= MAX_DENSE_LABELS:
            seen = axis.weights.nonzero()[0]
            axis.first = [axis.flags(seen[len(seen) <= 2 :], "labels")]
        return axis

    @classmethod
    def of_numbers(
        cls, column: int, x: np.ndarray, weight: np.ndarray, counts: np.ndarray, cases: np.ndarray
    ) -> Self:
        plain = np.where(np.isin(x, cases), np.nan, x) if len(cases) else x
        distinct, cumulative = distribution(plain, counts)
        knots, is_wild = _knots(distinct, cumulative) if len(distinct) else (np.zeros(1), None)
        axis = cls.on(Partition(column, knots, cases), x, weight)
        apart = len(knots) + axis.weights[len(knots) :].nonzero()[0]
        if len(apart):
            axis.first.append(axis.flags(apart, "labels"))
        if len(knots) > 1:
            axis._add_curves(is_wild)
        return axis

    def flags(self, slots: np.ndarray, kind: str) -> Band:
        return self.centred(slots[:, None] == np.arange(len(self.weights)), kind)

    def centred(self, functions: np.ndarray, kind: str) -> Band:
        """Functions less their means. A slot that no row has gets the mean, zero."""
        centred = (functions - (functions @ self.weights)[:, None]) * (self.weights > 0)
        return Band(self.partition, centred, kind)

    def with_steps(self, below: np.ndarray, above: np.ndarray, weight: np.ndarray) -> list[Band]:
        """Refine the partition, and give a band for a step between each pair of values."""
        knots = np.union1d(self.partition.knots, [below, above])
        finer = self.on(replace(self.partition, knots=knots), self.x, weight)
        self.partition, self.hats, self.weights = finer.partition, finer.hats, finer.weights
        return [self._on_knots(knots[None] > value, "step") for value in below]

    def _on_knots(self, functions: np.ndarray, kind: str) -> Band:
        """Functions of the knots alone, centred on those."""
        weights = self.weights[: functions.shape[1]]
        padded = np.zeros((len(functions), len(self.weights)))
        padded[:, : len(weights)] = functions - (functions @ weights / weights.sum())[:, None]
        return Band(self.partition, padded, kind)

    def _add_curves(self, is_wild: np.ndarray) -> None:
        knots, n_knots = self.partition.knots, len(self.partition.knots)
        line = np.append(0, np.where(is_wild, 0, knots[1:] - knots[:-1]).cumsum())
        line /= line[-1]
        weights = self.weights[:n_knots]
        ranks = weights.cumsum() - weights / 2
        ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
        ranks = _MASS * ranks + (1 - _MASS) * np.arange(n_knots) / (n_knots - 1)
        coordinate = _RANK_SHARE * ranks + (1 - _RANK_SHARE) * line
        frequencies = np.arange(1, n_knots * (n_knots > 2))[:, None]
        cosines = np.cos(np.pi * frequencies * coordinate) / frequencies**_DECAY
        functions = self._on_knots(np.vstack([line, cosines]), "").functions
        functions[0] /= np.sqrt(np.square(functions[0]) @ self.weights)
        self.cosines = [
            Band(self.partition, functions[start:stop], f"cosines from {start}")
            for start, stop in zip(_FREQUENCIES[:-1], _FREQUENCIES[1:], strict=True)
            if start < len(functions)
        ]
        self.first += [Band(self.partition, functions[:1], "line"), *self.cosines[:1]]
        self.first += [self._on_knots(knots[None] > at, "step") for at in knots[:-1][is_wild]]
        if n_knots > _FREQUENCIES[1] and _ENDS:
            self.others = [self._on_knots(knots[None] == end, "step") for end in knots[[0, -1]]]


def axes_of(sample: Sample) -> dict[int, Axis]:
    """Those of the columns that vary."""
    axes = {}
    for index, column in enumerate(sample.data.columns):
        x = np.ascontiguousarray(sample.data.values[:, index]).take(sample.rows)
        if column.kind == "category":
            axis = Axis.of_labels(index, x, sample.weight, len(column.labels))
        elif column.quantiles and not np.isfinite(column.quantiles[-1] - column.quantiles[0]):
            raise ValueError(
                f"Column {column.name!r} is too near the largest float to hold a ramp. Rescale it."
            )
        else:
            axis = Axis.of_numbers(index, x, sample.weight, sample.counts, np.zeros(0))
        if np.count_nonzero(axis.weights) > 1:
            axes[index] = axis
    return axes


def _knots(distinct: np.ndarray, cumulative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots at quantiles, and whether a wild gap follows each but the last.

    The values next to each end are knots too, as are those around a wild gap, since codes for
    "unknown" lie there.
    """
    n_distinct, gaps = len(distinct), distinct[1:] - distinct[:-1]
    low, high = n_distinct // 4, n_distinct - 1 - n_distinct // 4
    inner_ranges = np.maximum(distinct[:-1] - distinct[low], distinct[high] - distinct[1:])
    is_wild = (gaps / _WILD_GAP > inner_ranges) & (n_distinct > 3)
    n_knots = int(np.clip(cumulative[-1] / _ROWS_PER_KNOT, _MIN_KNOTS, _MAX_KNOTS))
    if n_distinct <= n_knots:
        return distinct, is_wild
    wild = is_wild.nonzero()[0]
    quantiles = blended_indices(cumulative, np.arange(1, n_knots - 3) / (n_knots - 3))
    ends = [0, 1, n_distinct - 2, n_distinct - 1]
    places = np.unique(np.concatenate([ends, quantiles, wild, wild + 1]))
    return distinct[places], is_wild[places[:-1]]
