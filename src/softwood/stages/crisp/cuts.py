"""The search for a cut in a column of numbers, in all open nodes at once."""

from typing import NamedTuple

import numpy as np

from softwood.stages.crisp.criteria import Criterion, Summary
from softwood.stages.crisp.levels import Runs, ranks_of, rows_of

# Gains lie in [0, 0.7], and a forbidden cut has one taken off.
LEAST_ALLOWED_GAIN = -0.25
# Gains closer than this part of the node's impurity are tied, whatever rounding made of them.
_TIE = 1e-10


class OpenNodes:
    """The nodes of one depth that may be split, and what it takes to score their cuts.

    `count` is the number of rows that each row stands for, and `least_count` the fewest per leaf.
    """

    def __init__(
        self,
        runs: Runs,
        summary: Summary,
        criterion: Criterion,
        count: np.ndarray,
        least_count: int,
    ) -> None:
        self.runs, self.summary, self.criterion = runs, summary, criterion
        self.count, self.least_count = count, least_count
        self.tolerance = _TIE * summary.impurity + 1e-14
        self._scan = criterion.scan(runs, summary)

    def cut_gains(self, entries: np.ndarray, has_ties: bool = True) -> np.ndarray:
        """The gain of a cut after each entry of some lines; negative where none may fall."""
        rows = rows_of(entries)
        gains = self._scan(rows)
        if has_ties:
            ranks = ranks_of(entries).ravel()
            gains.ravel()[:-1] -= ranks[1:] == ranks[:-1]
        if self.least_count > 1:
            counts = self.count.take(rows)
            total = self.runs.sum(counts[0])
            gains -= self.too_few(self.runs.accumulate(counts, total), self.runs.spread(total))
        gains[:, self.runs.last] = -1
        return gains

    def too_few(self, left: np.ndarray, total: np.ndarray) -> np.ndarray:
        return np.minimum(left, total - left) < self.least_count * (1 - 1e-9)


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
