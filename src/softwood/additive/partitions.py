"""Each column's fine partition, and the bands of functions on it from which terms are made.

A band's functions are centred on the weighted rows, and scaled so that their coefficients have one
prior variance. A number has a line, and cosines in bands that each double the frequency.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from softwood.core.scales import blended_indices, distribution
from softwood.core.terms import Hats, Partition
from softwood.fuzzy.sample import Sample

_MAX_KNOTS, _MIN_KNOTS, _ROWS_PER_KNOT = 128, 32, 16
# Cosines run along a blend of a knot's rank among the rows, that among the knots, and its value.
_BLEND = np.array([0.63, 0.27, 0.1])
# The frequencies at which bands of cosines start.
_FREQUENCIES = (1, 4, 8, 16, 32, 64, _MAX_KNOTS)
# A value that lies this many times the range of the others beyond them is a code, and no amount.
_WILD_GAP = 5.0
# Beyond this many deviations a line has a slope of its own, so that it is not trusted blindly.
_TAIL = 2.5
# A category with more labels has no functions, but one coefficient for each label.
MAX_DENSE_LABELS = 100
# A least or a greatest value that so many observations share may be a code, with its own effect.
_MIN_END_ROWS = 3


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
    first, cosines : lists of Band
        Those that a fit starts with, and all bands of cosines, the lowest first.
    is_fixed : bool
        Whether the user chose its knots.
    """

    x: np.ndarray
    partition: Partition
    hats: Hats
    weights: np.ndarray
    first: list[Band] = field(default_factory=list)
    cosines: list[Band] = field(default_factory=list)
    is_fixed: bool = False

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
            axis.first = [axis._flags(seen[len(seen) <= 2 :])]
        return axis

    @classmethod
    def of_numbers(
        cls,
        column: int,
        x: np.ndarray,
        weight: np.ndarray,
        counts: np.ndarray,
        cases: np.ndarray,
        chosen: np.ndarray | None,
    ) -> Self:
        plain = np.where(np.isin(x, cases), np.nan, x) if len(cases) else x
        distinct, cumulative = distribution(plain, counts)
        knots, is_wild = _knots(distinct, cumulative)
        if chosen is not None:
            knots, is_wild = chosen, np.zeros(len(chosen) - 1, dtype=bool)
        axis = cls.on(Partition(column, knots, cases), x, weight)
        apart = len(knots) + axis.weights[len(knots) :].nonzero()[0]
        if len(apart):
            axis.first.append(axis._flags(apart))
        if np.count_nonzero(axis.weights[: len(knots)]) > 1:
            axis._add_curves(is_wild)
        if chosen is not None:
            axis.first, axis.cosines, axis.is_fixed = axis.first + axis.cosines[1:], [], True
        elif len(knots) > _FREQUENCIES[1]:
            n_rows = np.array([cumulative[0], cumulative[-1] - cumulative[-2]])
            ends = knots[[0, -1]][n_rows > _MIN_END_ROWS - 0.5]
            axis.first += [axis._on_knots(knots[None] == end, "end") for end in ends]
        return axis

    def _flags(self, slots: np.ndarray) -> Band:
        """One centred function for each of some slots. A slot that no row has gets the mean."""
        flags = (slots[:, None] == np.arange(len(self.weights))) - self.weights[slots, None]
        return Band(self.partition, flags * (self.weights > 0), "labels")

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
        coordinate = _BLEND @ [ranks, np.arange(n_knots) / (n_knots - 1), line]
        frequencies = np.arange(1, n_knots * (n_knots > 2))[:, None]
        cosines = np.cos(np.pi * frequencies * coordinate) / frequencies
        functions = self._on_knots(np.vstack([line, cosines]), "").functions
        functions[0] /= np.sqrt(np.square(functions[0]) @ self.weights)
        line = functions[0, :n_knots].copy()
        inner = line.clip(-_TAIL, _TAIL)
        if n_knots > 2 and (inner != line).any():
            functions[0] = self._on_knots(inner[None], "").functions[0]
            self.first.append(self._on_knots((line - inner)[None], "tail"))
        self.cosines = [
            Band(self.partition, functions[start:stop], f"cosines from {start}")
            for start, stop in pairwise(_FREQUENCIES)
            if start < len(functions)
        ]
        self.first += [Band(self.partition, functions[:1], "line"), *self.cosines[:1]]
        self.first += [self._on_knots(knots[None] > at, "step") for at in knots[:-1][is_wild]]


def axes_of(
    sample: Sample,
    indices: Iterable[int],
    codes: dict[int, np.ndarray],
    knots: dict[int, np.ndarray],
) -> dict[int, Axis]:
    """Those of the columns that vary, some with special `codes` or with the user's `knots`."""
    axes = {}
    for index in sorted(indices):
        column = sample.data.columns[index]
        x = np.ascontiguousarray(sample.data.values[:, index]).take(sample.rows)
        if column.kind == "category":
            axis = Axis.of_labels(index, x, sample.weight, len(column.labels))
        elif column.quantiles and not np.isfinite(column.quantiles[-1] - column.quantiles[0]):
            raise ValueError(
                f"Column {column.name!r} is too near the largest float to hold a ramp. Rescale it."
            )
        else:
            cases = codes.get(index, np.zeros(0))
            axis = Axis.of_numbers(index, x, sample.weight, sample.counts, cases, knots.get(index))
        if np.count_nonzero(axis.weights) > 1:
            axes[index] = axis
    return axes


def _knots(distinct: np.ndarray, cumulative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots at quantiles, and whether a wild gap follows each but the last.

    The values next to each end are knots too, as are those around a wild gap, since codes for
    "unknown" lie there.
    """
    if not len(distinct):
        return np.zeros(1), np.zeros(0, dtype=bool)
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
