"""The rows of all open nodes of one depth, kept sorted by every column.

Columns are sorted once. A *line* lists the rows node by node, and within a node by one column's
value. Every line has the same nodes at the same places, so one array operation serves all nodes and
many columns, and a stable partition keeps the lines sorted from one depth to the next.

A column with gaps has two lines, one with its missing values last and one with them first, so that
trying both sides for them is the same search as any other.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

# An entry of a line is `rank << 32 | row`. Equal values have equal ranks; a category's is its code.
_ROW_BITS = 32
_ROW_MASK = (1 << _ROW_BITS) - 1
MISSING_RANK = (1 << 31) - 1

_BLOCK_CELLS = 1 << 15
# Categories take more operations, on arrays that are mostly much shorter than the lines.
_CATEGORY_BLOCK_CELLS = 1 << 17
_SORTED_CELLS = 1 << 20

CLOSED, LEFT, RIGHT = 0, 1, 2


class Runs:
    """Consecutive, non-empty runs of places, such as the rows of each node."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = sizes
        ends = sizes.cumsum()
        self.first, self.last = ends - sizes, ends - 1
        self.n_places = int(ends[-1])

    @classmethod
    def starting_at(cls, first: np.ndarray, n_places: int) -> Self:
        sizes = np.empty_like(first)
        sizes[:-1], sizes[-1] = first[1:], n_places
        return cls(sizes - first)

    @classmethod
    def of_equal(cls, keys: np.ndarray) -> Self:
        starts = np.ones(len(keys), dtype=bool)
        np.not_equal(keys[1:], keys[:-1], out=starts[1:])
        return cls.starting_at(starts.nonzero()[0], len(keys))

    def __len__(self) -> int:
        return len(self.sizes)

    def spread(self, per_run: np.ndarray) -> np.ndarray:
        return per_run.repeat(self.sizes, axis=-1)

    def index(self) -> np.ndarray:
        """The run of each place."""
        return self.spread(np.arange(len(self)))

    def sum(self, per_place: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_place, self.first, axis=-1)

    def max(self, per_place: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(per_place, self.first, axis=-1)

    def min(self, per_place: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(per_place, self.first, axis=-1)

    def accumulate(self, per_place: np.ndarray, totals: np.ndarray | float) -> np.ndarray:
        """Cumulative sums that restart in each run, given the runs' totals. Works in place.

        Taking each total off as it is reached keeps the sums small, and so their rounding.
        """
        per_place[..., self.first[1:]] -= totals if np.ndim(totals) == 0 else totals[..., :-1]  # type: ignore[index]
        return per_place.cumsum(axis=-1, out=per_place)

    def first_best(self, scores: np.ndarray, tolerance: np.ndarray | float) -> np.ndarray:
        """The first place of each run whose score is within `tolerance` of the run's best."""
        good = (scores >= self.spread(self.max(scores) - tolerance)).nonzero()[0]
        return good.take(good.searchsorted(self.first))


def rows_of(entries: np.ndarray) -> np.ndarray:
    return entries & _ROW_MASK


def ranks_of(entries: np.ndarray) -> np.ndarray:
    return entries >> _ROW_BITS


@dataclass
class Lines:
    """The lines of all usable columns: those of numbers first, then those of categories.

    Attributes
    ----------
    entries : (n_lines, n_open_rows) int64
    column : (n_lines,) int
    has_ties : (n_lines,) bool
    n_numeric, n_rows : int
    """

    entries: np.ndarray
    column: np.ndarray
    has_ties: np.ndarray
    n_numeric: int
    n_rows: int

    @classmethod
    def sort(
        cls, values: np.ndarray, roots: Runs, numeric: np.ndarray, labelled: np.ndarray
    ) -> Self:
        """Sort the rows of each root by the `numeric` and the `labelled` columns."""
        gapped = numeric[np.isnan(values.min(axis=0)[numeric])]
        column = np.concatenate([numeric, gapped, labelled])
        line = np.arange(len(column))
        n_numeric = len(numeric) + len(gapped)
        is_labelled, gaps_first = line >= n_numeric, (line >= len(numeric)) & (line < n_numeric)
        entries = np.empty((len(column), len(values)), dtype=np.int64)
        has_ties = np.zeros(len(column), dtype=bool)
        for block in _blocks(0, len(column), _SORTED_CELLS // len(values)):
            keys = np.ascontiguousarray(values.T[column[block]])
            if (gaps := np.isnan(keys)).any():
                beyond = np.where(gaps_first[block], -np.inf, np.inf)
                keys = np.where(gaps, beyond[:, None], keys)
            for first, last in zip(roots.first.tolist(), roots.last.tolist(), strict=True):
                rows = slice(first, last + 1)
                order, ranks = _ranked(keys[:, rows], is_labelled[block])
                entries[block, rows] = ranks << _ROW_BITS | (order + first)
                has_ties[block] |= ranks[:, -1] < last - first
        return cls(entries, column, has_ties, n_numeric, len(values))

    def numeric_blocks(self) -> Iterator[slice]:
        return self._cache_sized(0, self.n_numeric)

    def category_blocks(self) -> Iterator[slice]:
        size = _CATEGORY_BLOCK_CELLS // self.entries.shape[1]
        return _blocks(self.n_numeric, len(self.column), size)

    def pick(self, line: np.ndarray, nodes: Runs) -> np.ndarray:
        """One line of entries that takes each node's stretch from that node's own `line`."""
        return self.entries[nodes.spread(line), np.arange(nodes.n_places)]

    def partition(self, rows: np.ndarray, sent: np.ndarray, n_left: int, n_right: int) -> None:
        """Keep those of `rows` that are `sent` `LEFT`, then those sent `RIGHT`, each in order."""
        if n_left == self.entries.shape[1]:
            return
        side = np.full(self.n_rows, CLOSED, dtype=np.int8)
        side[rows] = sent
        for block in self._cache_sized(0, len(self.column)):
            entries = self.entries[block].ravel()
            sides = side.take(rows_of(entries), mode="wrap")
            left, right = (
                entries.take((sides == wanted).nonzero()[0], mode="wrap")
                for wanted in (LEFT, RIGHT)
            )
            n_lines = block.stop - block.start
            self.entries[block, :n_left] = left.reshape(n_lines, n_left)
            self.entries[block, n_left : n_left + n_right] = right.reshape(n_lines, n_right)
        self.entries = self.entries[:, : n_left + n_right]

    def _cache_sized(self, start: int, stop: int) -> Iterator[slice]:
        return _blocks(start, stop, _BLOCK_CELLS // self.entries.shape[1])


def _blocks(start: int, stop: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def _ranked(keys: np.ndarray, is_labelled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts each line of keys, and the rank at each sorted place."""
    order = keys.argsort(axis=1)
    ordered = keys.take(order + np.arange(len(keys))[:, None] * keys.shape[1])
    ranks = np.zeros(keys.shape, dtype=np.int64)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=ranks[:, 1:])
    ranks.cumsum(axis=1, out=ranks)
    ranks[is_labelled] = np.minimum(ordered[is_labelled], MISSING_RANK)
    return order, ranks
