"""The search for a cut in a column of numbers, in all open nodes at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from softwood.crisp.criteria import Criterion, Summary
from softwood.crisp.levels import Runs, ranks_of, rows_of

# Gains lie in [0, 0.7], and a forbidden cut has one taken off.
LEAST_ALLOWED_GAIN = -0.25
# Gains closer than this part of the node's impurity are tied, whatever rounding made of them.
_TIE = 1e-10
# What reaches a minimum but for rounding counts as reaching it.
_NEARLY = 1 - 1e-9


@dataclass
class OpenNodes:
    """The nodes of one depth that may be split, and what it takes to score their cuts.

    `count` is the number of rows that each row stands for. A leaf needs `least_count` rows, and
    `least_share` of its parent's weight.
    """

    runs: Runs
    summary: Summary
    criterion: Criterion
    count: np.ndarray
    least_count: int
    least_share: np.ndarray | None

    def __post_init__(self) -> None:
        self.tolerance = _TIE * self.summary.impurity + self.summary.rounding
        self._scan = self.criterion.scan(self.runs, self.summary)

    def cut_gains(self, entries: np.ndarray, has_ties: bool = True) -> np.ndarray:
        """The gain of a cut after each entry of some lines; negative where none may fall."""
        runs, rows = self.runs, rows_of(entries)
        gains = self._scan(rows)
        if has_ties:
            ranks = ranks_of(entries).ravel()
            gains.ravel()[:-1] -= ranks[1:] == ranks[:-1]
        if self.least_count > 1:
            gains -= self._too_few_rows(rows if self.counts_vary else rows[0])
        if self.least_share is not None:
            left = self.criterion.left_shares(runs)(rows)
            gains -= is_too_small(left, 1.0, runs.spread(self.least_share))
        gains[:, runs.last] = -1
        return gains

    @cached_property
    def counts_vary(self) -> bool:
        return bool(self.count.min() < self.count.max())

    def _too_few_rows(self, rows: np.ndarray) -> np.ndarray:
        counts = self.count.take(rows)
        total = self.runs.sum(counts)
        left = self.runs.accumulate(counts, total)
        return is_too_small(left, self.runs.spread(total), self.least_count)


def is_too_small(left: np.ndarray, total: Any, least: Any) -> np.ndarray:
    """Whether either side of a split has less than the `least` allowed."""
    return np.minimum(left, total - left) < least * _NEARLY


class Cuts(NamedTuple):
    """One test per node. `missing_share` is NaN where the node has no missing value."""

    position: np.ndarray
    missing_share: np.ndarray
    goes_right: np.ndarray  # per place


def place_cuts(
    values: np.ndarray, rows: np.ndarray, nodes: Runs, column: np.ndarray, cut: np.ndarray
) -> Cuts:
    """The tests that cut each node's `rows`, sorted by its `column`, after the place `cut`."""
    places = np.array([nodes.first, cut, np.minimum(cut + 1, nodes.last), nodes.last])
    first, below, above, last = values[rows.take(places), column]
    goes_right = np.arange(nodes.n_places) > nodes.spread(cut)
    if (gaps_alone_left := np.isnan(below)).any():
        goes_right ^= nodes.spread(gaps_alone_left)
    gaps_right = np.isnan(last) | gaps_alone_left
    missing_share = np.where(gaps_right | np.isnan(first), gaps_right, np.nan)
    return Cuts(_between(below, above), missing_share, goes_right)


def _between(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The middle of each gap, or infinity if one end is missing.

    It is raised by a few roundings, so that a value exactly midway goes left in any unit.
    """
    half_gap = above / 2 - below / 2
    middle = below + half_gap
    middle += 1e-15 * np.abs(middle) + 1e-12 * half_gap
    return np.where(np.isnan(middle), np.inf, np.where(middle < above, middle, below))
