"""Merging equal rows, and deciding how many independent observations each merged row holds.

1. A row is an observation, and its weight is relative. Equal rows with weights w merge into one
   that holds ``sum(w)**2 / sum(w**2)`` observations.
2. Equal rows are copies of one observation only where chance cannot explain them.
3. Whole weights are counts only in a table that has been counted.

In doubt the rows are believed, since the worst outcome is then each cell's own mean, and not a
constant.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from softwood.core.scales import extremes
from softwood.utils.blocks import row_blocks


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
    counts : (n_distinct,) float
        The independent observations in each; at least one.
    """

    first: np.ndarray
    of_row: np.ndarray
    weight: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(
        cls, values: np.ndarray, target: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
    ) -> Self:
        """Rows of different `groups`, which are whole numbers, are never equal."""
        target = target.reshape(len(weight), -1)
        rest = target if groups is None else np.column_stack([groups, target])
        order, has_new_inputs = _sorted_by_content(values, rest)
        is_new = has_new_inputs.copy()
        tied = np.flatnonzero(~has_new_inputs)
        is_new[tied] = _differ(rest, order[tied], order[tied - 1])
        starts = np.flatnonzero(is_new)
        of_row = np.empty(len(weight), dtype=np.intp)
        of_row[order] = np.cumsum(is_new) - 1
        first, weight = order[starts], weight[order]

        counts = np.ones(len(first))
        if is_new.all():
            counts = weight if _is_counted(has_new_inputs, target, weight) else counts
        elif _may_coincide(values, rest, first, np.bincount(of_row)):
            relative = weight / np.maximum.reduceat(weight, starts)[of_row[order]]
            counts = np.add.reduceat(relative, starts) ** 2 / np.add.reduceat(relative**2, starts)
        return cls(first, of_row, np.add.reduceat(weight, starts), counts)

    @property
    def n_observations(self) -> float:
        return float(self.counts.sum())

    def among(self, rows: np.ndarray, weight: np.ndarray) -> Self:
        """Those of some rows with new weights, such as a fold. Counts follow the weights."""
        kept, first, of_row = np.unique(self.of_row[rows], return_index=True, return_inverse=True)
        summed = np.bincount(of_row, weight)
        counts = np.maximum(self.counts[kept] * summed / self.weight[kept], 1)
        return type(self)(first, of_row, summed, counts)


def _may_coincide(
    values: np.ndarray, target: np.ndarray, first: np.ndarray, n_rows: np.ndarray
) -> bool:
    """Whether some pair of rows would be equal if the columns and the target were independent."""
    shares, n_equal_pairs = n_rows / len(values), float(len(values)) ** 2
    for column in (*target.T, *values.T):
        by_value = np.bincount(np.unique(column[first], return_inverse=True)[1], shares)
        n_equal_pairs *= float(by_value @ by_value)
        if n_equal_pairs < 1:
            return False
    return True


def _is_counted(has_new_inputs: np.ndarray, target: np.ndarray, weight: np.ndarray) -> bool:
    """Whether rows that all differ are a frequency table, which lists outcomes for each input."""
    n_outcomes = np.diff(np.flatnonzero(has_new_inputs), append=len(weight))
    return bool(
        2 * n_outcomes[n_outcomes > 1].sum() > len(weight)
        and weight.max() < 2**53
        and (weight == np.rint(weight)).all()
        and 3 * len(np.unique(target, axis=0)) <= 2 * len(weight)
    )


def _sorted_by_content(values: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order of the rows, and whether each in turn has other inputs than the one before."""
    key = _projection(values)
    order = np.argsort(key)
    key = key[order]
    has_new_inputs = np.append(True, key[1:] != key[:-1])
    repeats = np.flatnonzero(~has_new_inputs)
    if not len(repeats):
        return order, has_new_inputs
    is_tied = ~has_new_inputs
    is_tied[repeats - 1] = True
    rows = order[is_tied]
    keys = [*target[rows].T]
    # Rounding can give different inputs one projection. Only then is the slow sort by them needed.
    has_collisions = _differ(values, order[repeats], order[repeats - 1]).any()
    if has_collisions:
        keys += [*values[rows].T]
    order[is_tied] = rows[np.lexsort([*keys, key[is_tied]])]
    if has_collisions:
        has_new_inputs[repeats] = _differ(values, order[repeats], order[repeats - 1])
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
