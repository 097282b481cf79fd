"""The terms of an additive model: tables of values over fuzzy partitions of one column or two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softwood.core.bins import Bins
from softwood.core.tree import ReadOnlyArrays

# Below this many rows, setting up `Bins` costs more than it saves.
_MIN_BINNED_ROWS = 3000


class Hats(NamedTuple):
    """Rows in a partition. Each belongs to its `slot`, but for a `share` that goes to the next."""

    slot: np.ndarray
    share: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        """From (..., n_slots) values to each row's, as (..., n_rows)."""
        slopes = np.zeros_like(values)
        np.subtract(values[..., 1:], values[..., :-1], slopes[..., :-1])
        found = slopes.take(self.slot, axis=-1, mode="clip")
        found *= self.share
        found += values.take(self.slot, axis=-1, mode="clip")
        return found

    def sums(self, per_row: np.ndarray, n_slots: int) -> np.ndarray:
        """From (k, n_rows) numbers to their (k, n_slots) sums, weighted by membership."""
        sums = np.empty((len(per_row), n_slots))
        for total, numbers in zip(sums, per_row, strict=True):
            passed = np.bincount(self.slot, numbers * self.share, n_slots)
            total[:] = np.bincount(self.slot, numbers, n_slots) - passed
            total[1:] += passed[:-1]
        return sums


@dataclass(frozen=True, eq=False)
class Partition(ReadOnlyArrays):
    """A column's fuzzy sets, or slots: one for each knot, one for each case, and one for missing.

    Attributes
    ----------
    column : int
    knots : (n_knots,) float
        Ascending. A number is shared linearly between the two around it, or goes to the nearer end.
    cases : (n_cases,) float
        Ascending values that stand alone: all codes of a category, or a number's special codes.
    """

    column: int
    knots: np.ndarray
    cases: np.ndarray

    def __len__(self) -> int:
        return len(self.knots) + len(self.cases) + 1

    @cached_property
    def points(self) -> np.ndarray:
        """A value that belongs wholly to each slot."""
        return np.concatenate([self.knots, self.cases, [np.nan]])

    def hats(self, x: np.ndarray) -> Hats:
        """Those of encoded values, none of which is a new label."""
        knots = self.knots
        if not len(knots):
            return Hats(np.fmin(x, len(self.cases)).astype(np.intp), np.zeros(len(x)))
        share = np.fmin(np.fmax(x, knots[0]), knots[-1])
        if len(x) < _MIN_BINNED_ROWS:
            slot = knots[1:-1].searchsorted(share)
        else:
            slot = self._bins.find(share)
        share -= knots.take(slot, mode="clip")
        share /= self._widths.take(slot, mode="clip")
        for place, case in enumerate(self.points[len(knots) :].tolist(), len(knots)):
            rows = (x == case if case == case else np.isnan(x)).nonzero()[0]
            slot[rows], share[rows] = place, 0
        return Hats(slot, share)

    def moved(self, values: np.ndarray, other: "Partition") -> np.ndarray:
        """(..., n_slots) values, read off at the slots of another partition of the same column."""
        return values if other is self else self.hats(other.points).of(values)

    def moved_weights(self, weights: np.ndarray, other: "Partition") -> np.ndarray:
        """Each slot's weight, shared out among another partition's as a row at its value is."""
        return other.hats(self.points).sums(weights[None], len(other))[0].clip(0)

    @cached_property
    def _bins(self) -> Bins:
        return Bins(self.knots[1:-1])

    @cached_property
    def _widths(self) -> np.ndarray:
        return self.knots[1:] - self.knots[:-1] if len(self.knots) > 1 else np.ones(1)


@dataclass(frozen=True, eq=False)
class Term(ReadOnlyArrays):
    """A curve or a set of bars, which has one partition, or a map, which has two.

    Attributes
    ----------
    partitions : tuple of Partition
    values : (n_outputs, *n_slots) float
        What a row that belongs wholly to those slots adds to the output, before the link.
    weights : (*n_slots,) float
        Each slot's share of the training weight.
    errors : like `values`, or None
        A curve's standard errors. A map has none, nor has a curve that was set by hand.
    """

    partitions: tuple[Partition, ...]
    values: np.ndarray
    weights: np.ndarray
    errors: np.ndarray | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(partition.column for partition in self.partitions)

    @property
    def variance(self) -> np.ndarray:
        """That of each output over the slots, about zero."""
        return np.square(self.values).reshape(len(self.values), -1) @ self.weights.ravel()


def outputs_of(terms: Sequence[Term], columns: Mapping[int, np.ndarray]) -> np.ndarray:
    """What some terms add, as (n_outputs, n_rows), given each encoded column that they read."""
    total = np.zeros((1, 1))
    for term in terms:
        hats = [one.hats(columns[one.column]) for one in term.partitions]
        total = total + table_at(term.values, hats)
    return total


def table_at(values: np.ndarray, hats: Sequence[Hats]) -> np.ndarray:
    """From (n_outputs, *n_slots) values to each row's, as (n_outputs, n_rows)."""
    if len(hats) == 1:
        return hats[0].of(values)
    flat, size = values.reshape(len(values), -1), values.shape[2]
    slot = hats[0].slot * size + hats[1].slot
    lower, upper = (Hats(at, hats[1].share).of(flat) for at in (slot, slot + size))
    upper -= lower
    upper *= hats[0].share
    upper += lower
    return upper


def table_sums(per_row: np.ndarray, hats: Sequence[Hats], shape: Sequence[int]) -> np.ndarray:
    """From (k, n_rows) numbers to their (k, *n_slots) sums, weighted by membership."""
    if len(hats) == 1:
        return hats[0].sums(per_row, shape[0])
    cells = Hats(hats[0].slot * shape[1] + hats[1].slot, hats[1].share)
    sums, passed = (
        cells.sums(numbers, shape[0] * shape[1]).reshape(-1, *shape)
        for numbers in (per_row, per_row * hats[0].share)
    )
    sums -= passed
    sums[:, 1:] += passed[:, :-1]
    return sums
