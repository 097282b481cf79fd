"""Merging equal rows, and deciding how many independent observations each merged row holds.

A whole weight and as many copies of a row are the same data, and neither says whether the row was
observed that often or only counts for more. Copies are taken for one observation, as a survey's
weights and a bootstrap's draws are, except where the table shows them to be real:

- a small table of few values per column, or of one column of labels, whose rows must coincide;
- inputs that occur with several targets, if some row of the table occurs only once;
- a target of few values, of which most inputs have several;
- a row far more frequent than chance makes it in a resample, if most rows occur only once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from softwood.data.dataset import Dataset
from softwood.data.summaries import extremes
from softwood.utils.blocks import row_blocks

# Up to this many distinct inputs are a list of cases, whatever their columns hold.
_MOST_CASES = 8
# Beyond this many, the scatter between distinct inputs can measure the noise by itself.
_MOST_CELLS = 32
# A bootstrap draws about one row in a million more often than this.
_MOST_CHANCE_COPIES = 8


@dataclass(frozen=True)
class DistinctRows:
    """A data set's distinct rows, in an order that their content alone decides.

    Attributes
    ----------
    first : (n_distinct,) int
        A row of the data set that has each one's content.
    of_row : (n_rows,) int
        The distinct row that each row of the data set equals.
    weight : (n_distinct,) float
        The summed weight.
    unit : (n_distinct,) int
        Ascending, and equal where the inputs are equal.
    """

    first: np.ndarray
    of_row: np.ndarray
    weight: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, data: Dataset) -> Self:
        order, has_new_inputs = _sorted_by_content(data)
        is_new = has_new_inputs.copy()
        tied = np.flatnonzero(~has_new_inputs)
        is_new[tied] = _differ(data.target.reshape(len(data), -1), order[tied], order[tied - 1])
        starts = np.flatnonzero(is_new)
        of_row = np.empty(len(data), dtype=np.intp)
        of_row[order] = np.cumsum(is_new) - 1
        weight = np.add.reduceat(data.weight[order], starts)
        return cls(order[starts], of_row, weight, np.cumsum(has_new_inputs[starts]) - 1)

    def observations(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """How many observations each distinct row holds, and whether its copies are real."""
        if self.weight.max() >= 2**53 or (self.weight != np.rint(self.weight)).any():
            return np.ones(len(self.weight)), np.zeros(len(self.weight), dtype=bool)
        if self._must_coincide(data):
            return self.weight, np.ones(len(self.weight), dtype=bool)
        copies = self.weight / self.weight.min()
        if (copies != np.rint(copies)).any():
            if self._is_table_of_counts(data):
                counts = self.weight / np.gcd.reduce(self.weight.astype(np.int64))
                return counts, np.ones(len(counts), dtype=bool)
            return np.ones(len(copies)), np.zeros(len(copies), dtype=bool)
        is_real = np.bincount(self.unit)[self.unit] > 1
        if np.mean(copies == 1) >= 0.5:
            is_real |= copies > _MOST_CHANCE_COPIES
        return np.where(is_real, copies, 1.0), is_real

    def _is_table_of_counts(self, data: Dataset) -> bool:
        """Whether uneven weights, none of which is a single row, are frequencies."""
        n_targets = np.bincount(self.unit)
        n_values = len(np.unique(data.target[self.first], axis=0))
        return bool(np.mean(n_targets > 1) >= 0.5 and 2 * n_values <= len(self.first))

    def _must_coincide(self, data: Dataset) -> bool:
        n_units = self.unit[-1] + 1
        if n_units <= _MOST_CASES or (len(data.columns) == 1 and data.columns.n_categories[0]):
            return True
        if n_units > _MOST_CELLS:
            return False
        cells = data.values[self.first[np.unique(self.unit, return_index=True)[1]]]
        return all(2 * len(np.unique(column)) <= n_units for column in cells.T)


def _sorted_by_content(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """An order of the rows, and whether each in turn has other inputs than the one before."""
    key = _projection(data.values)
    order = np.argsort(key)
    key = key[order]
    has_new_inputs = np.append(True, key[1:] != key[:-1])
    repeats = np.flatnonzero(~has_new_inputs)
    if not len(repeats):
        return order, has_new_inputs
    is_tied = ~has_new_inputs
    is_tied[repeats - 1] = True
    rows = order[is_tied]
    keys = [*data.target.reshape(len(data), -1)[rows].T]
    # Rounding can give different inputs one projection.
    has_collisions = _differ(data.values, order[repeats], order[repeats - 1]).any()
    if has_collisions:
        keys += [*data.values[rows].T]
    order[is_tied] = rows[np.lexsort([*keys, key[is_tied]])]
    if has_collisions:
        has_new_inputs[repeats] = _differ(data.values, order[repeats], order[repeats - 1])
    return order, has_new_inputs


def _projection(values: np.ndarray) -> np.ndarray:
    """A random combination of the columns, each scaled to its range so that units do not matter."""
    low, high, has_missing = extremes(values)
    varies = high > low
    is_read = varies | (has_missing & ~np.isnan(low))
    factors = np.zeros(len(low))
    factors[is_read] = 1 + np.random.default_rng(0).random(is_read.sum())
    half_range = np.where(varies, high / 2 - low / 2, 1)
    half_range[half_range == 0] = 1
    key = np.empty(len(values))
    for rows in row_blocks(len(values), len(low)):
        scaled = (values[rows] / 2 - low / 2) / half_range
        if has_missing.any():
            scaled[np.isnan(scaled)] = -1 / np.pi
        scaled *= factors
        key[rows] = scaled.sum(axis=1)
    return key


def _differ(table: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    differs = np.empty(len(rows), dtype=bool)
    for block in row_blocks(len(rows), table.shape[1]):
        one, other = table[rows[block]], table[others[block]]
        differs[block] = ((one != other) & ~(np.isnan(one) & np.isnan(other))).any(axis=1)
    return differs
