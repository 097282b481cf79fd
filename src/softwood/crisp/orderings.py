"""The rows of all open nodes of one depth, kept sorted by every column.

Columns are sorted once, as in SPRINT (Shafer, Agrawal and Mehta, 1996). An *ordering* lists the
rows node by node, and within a node by one column's value. Each node has the same segment of places
in every ordering, so one array operation serves all nodes and many columns. A stable partition
keeps the orderings sorted from one depth to the next.

A column with missing values has two orderings, with those last and first, so that trying both sides
for them needs no search of its own.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np

from softwood.utils.blocks import CACHE_CELLS

# An entry is `rank << 32 | row`. Equal values have equal ranks, and a category's rank is its code.
_ROW_BITS = 32
_ROW_MASK = (1 << _ROW_BITS) - 1
# The rank of a missing value that is sorted last. One that is sorted first has rank zero.
MISSING_RANK = (1 << 31) - 1

# A scan of numbers holds about this many working arrays of its block's size.
_SCAN_ARRAYS = 8

CLOSED, LEFT, RIGHT = 0, 1, 2


class Segments:
    """Consecutive, non-empty ranges of places, such as the rows of each node."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = sizes
        ends = sizes.cumsum()
        self.first, self.last = ends - sizes, ends - 1
        self.n_places = int(ends[-1])

    @classmethod
    def of_equal(cls, keys: np.ndarray) -> Self:
        """The runs of equal keys."""
        is_edge = np.ones(len(keys) + 1, dtype=bool)
        is_edge[1:-1] = keys[1:] != keys[:-1]
        edges = is_edge.nonzero()[0]
        return cls(edges[1:] - edges[:-1])

    def __len__(self) -> int:
        return len(self.sizes)

    def repeat(self, per_segment: np.ndarray) -> np.ndarray:
        return per_segment.repeat(self.sizes, axis=-1)

    def index(self) -> np.ndarray:
        """The segment of each place."""
        return self.repeat(np.arange(len(self)))

    def sum(self, per_place: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_place, self.first, axis=-1)

    def max(self, per_place: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(per_place, self.first, axis=-1)

    def min(self, per_place: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(per_place, self.first, axis=-1)

    def cumsum(self, per_place: np.ndarray, totals: np.ndarray | float) -> np.ndarray:
        """Cumulative sums that restart in each segment, given the segments' totals. In place.

        Subtracting each total as it is reached keeps the sums small, and so their rounding.
        """
        earlier_totals = totals[..., :-1] if isinstance(totals, np.ndarray) else totals
        per_place[..., self.first[1:]] -= earlier_totals
        return per_place.cumsum(axis=-1, out=per_place)

    def argmax(self, scores: np.ndarray, tolerance: np.ndarray | float) -> np.ndarray:
        """The first place of each segment whose score is within `tolerance` of its best."""
        good = (scores >= self.repeat(self.max(scores) - tolerance)).nonzero()[0]
        return good.take(good.searchsorted(self.first))


class Orderings:
    """The orderings of all columns: those of numbers first, then those of categories.

    Attributes
    ----------
    entries : (n_orderings, n_open_rows) int64
    column : (n_orderings,) int
    n_numeric, n_rows : int
    """

    def __init__(
        self, values: np.ndarray, rows: np.ndarray, roots: Segments, is_category: np.ndarray
    ) -> None:
        """Sort each root's segment of `rows`, which index `values`, by every column.

        The entries number the rows by their place in `rows`.
        """
        numeric = np.flatnonzero(~is_category)
        incomplete = numeric[np.isnan(values.min(axis=0)[numeric])]
        self.column = np.concatenate([numeric, incomplete, np.flatnonzero(is_category)])
        self.n_numeric, self.n_rows = len(numeric) + len(incomplete), len(rows)
        missing_key = np.full(len(self.column), np.inf)
        missing_key[len(numeric) : self.n_numeric] = -np.inf
        self.entries = np.empty((len(self.column), len(rows)), dtype=np.int64)
        for block in _blocks(0, len(self.column), CACHE_CELLS // len(rows)):
            keys = values.T[self.column[block]].take(rows, axis=1)
            keys = np.where(np.isnan(keys), missing_key[block, None], keys)
            for first, last in zip(roots.first.tolist(), roots.last.tolist(), strict=True):
                places = slice(first, last + 1)
                order, ranks = _ranked(keys[:, places], is_category[self.column[block]])
                self.entries[block, places] = ranks << _ROW_BITS | (order + first)

    def numeric_blocks(self) -> Iterator[slice]:
        return self._cache_sized(0, self.n_numeric)

    def category_blocks(self) -> Iterator[slice]:
        # Most of their working arrays have one entry per category, and not per row.
        return _blocks(self.n_numeric, len(self.column), CACHE_CELLS // 2 // self.entries.shape[1])

    def partition(self, rows: np.ndarray, sent: np.ndarray) -> None:
        """Keep those of `rows` that are `sent` `LEFT`, then those sent `RIGHT`, each in order."""
        n_left, n_right = np.count_nonzero(sent == LEFT), np.count_nonzero(sent == RIGHT)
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
            n_orderings = block.stop - block.start
            self.entries[block, :n_left] = left.reshape(n_orderings, n_left)
            self.entries[block, n_left : n_left + n_right] = right.reshape(n_orderings, n_right)
        self.entries = self.entries[:, : n_left + n_right]

    def _cache_sized(self, start: int, stop: int) -> Iterator[slice]:
        return _blocks(start, stop, CACHE_CELLS // _SCAN_ARRAYS // self.entries.shape[1])


def rows_of(entries: np.ndarray) -> np.ndarray:
    return entries & _ROW_MASK


def ranks_of(entries: np.ndarray) -> np.ndarray:
    return entries >> _ROW_BITS


def _blocks(start: int, stop: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def _ranked(keys: np.ndarray, is_category: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts each row of keys, and the rank at each sorted place."""
    order = keys.argsort(axis=1)
    ordered = keys.take(order + np.arange(len(keys))[:, None] * keys.shape[1])
    ranks = np.empty(keys.shape, dtype=np.int64)
    ranks[:, 0] = ordered[:, 0] > -np.inf
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=ranks[:, 1:])
    ranks.cumsum(axis=1, out=ranks)
    ranks[is_category] = np.minimum(ordered[is_category], MISSING_RANK)
    ranks[ordered == np.inf] = MISSING_RANK
    return order, ranks
