"""A column's values as small integers, which all its crisp or category splits treat alike."""

import numpy as np

from softwood.core.splits import NEW_LABEL, right_shares
from softwood.core.tree import Tree

NEW_LABEL_SLOT, MISSING_SLOT, FIRST_BIN = 0, 1, 2

_CELLS_PER_CUT = 16
_MAX_VALUES_SEARCHED_PLAINLY = 256


class Slots:
    """After a new label's and a gap's, one slot per bin between `cuts` or per category code.

    The last slot takes every code from `n_codes` on. With cuts, it stays empty.
    """

    def __init__(self, index: int, *, cuts: np.ndarray | None = None, n_codes: int = 0) -> None:
        self.index = index
        self.has_cuts = cuts is not None
        self.n_slots = FIRST_BIN + (n_codes if cuts is None else len(cuts) + 1) + 1
        self._bins = None if cuts is None else Bins(cuts)

    def find(self, x: np.ndarray) -> np.ndarray:
        """The slot of each encoded value."""
        x = np.ascontiguousarray(x)
        is_complete = x.min() > NEW_LABEL
        present = x if is_complete else np.fmax(x, -np.finfo(np.float64).max)
        if self._bins is None:
            slots = present.clip(0, self.n_slots - FIRST_BIN - 1).astype(np.intp)
        else:
            slots = self._bins.find(present)
        slots += FIRST_BIN
        if not is_complete:
            gaps = np.flatnonzero(~np.isfinite(x))
            slots[gaps] = np.where(np.isnan(x[gaps]), MISSING_SLOT, NEW_LABEL_SLOT)
        return slots


def label_shares(tree: Tree, splits: np.ndarray) -> tuple[Slots, np.ndarray]:
    """The slots of the category `splits` of one column, and their (n_splits, n_slots) shares."""
    n_codes = tree.level_codes[tree.level_offsets[splits + 1] - 1].max() + 1
    examples = np.append([NEW_LABEL, np.nan], np.arange(n_codes + 1))
    shares = right_shares(tree, splits, np.tile(examples, (len(splits), 1)))
    return Slots(tree.column[splits[0]], n_codes=n_codes), shares


class Bins:
    """A search among cuts that is several times as fast as `searchsorted` on many values.

    An even grid narrows the search to the cuts of one cell, and bisection finishes it.
    """

    def __init__(self, cuts: np.ndarray) -> None:
        """`cuts` are finite, distinct and ascending."""
        self._cuts = cuts
        self._low, self._high = (float(cuts[0]), float(cuts[-1])) if len(cuts) else (0.0, 0.0)
        with np.errstate(all="ignore"):
            self._scale = float(np.divide(_CELLS_PER_CUT * len(cuts), self._high - self._low))
        if not 0 < self._scale < np.inf:
            self._high, self._scale = self._low, 0.0
        counts = np.bincount(self._cells(cuts), minlength=1)
        self._first = counts.cumsum() - counts
        self._n_steps = int(counts.max()).bit_length()
        self._padded = np.append(cuts, np.full(1 << self._n_steps, np.inf))

    def find(self, x: np.ndarray) -> np.ndarray:
        """How many cuts lie below each finite value."""
        if len(x) <= _MAX_VALUES_SEARCHED_PLAINLY:
            return self._cuts.searchsorted(x)
        found = self._first.take(self._cells(x), mode="clip")
        for power in reversed(range(self._n_steps)):
            step = 1 << power
            is_above = x > self._padded[step - 1 :].take(found, mode="clip")
            found += step * is_above if power else is_above
        return found

    def _cells(self, x: np.ndarray) -> np.ndarray:
        cells = x.clip(self._low, self._high)
        cells -= self._low
        cells *= self._scale
        return cells.astype(np.intp)
