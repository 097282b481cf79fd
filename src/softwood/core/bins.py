"""Finding many values among a few cuts."""

import numpy as np

_CELLS_PER_CUT = 16
_MAX_VALUES_SEARCHED_PLAINLY = 256


class Bins:
    """A search among cuts that is several times as fast as `searchsorted` on many values.

    An even grid narrows the search to the cuts of one cell, and bisection finishes it.
    """

    def __init__(self, cuts: np.ndarray) -> None:
        """`cuts` are finite, distinct and ascending."""
        self.cuts = cuts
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
            return self.cuts.searchsorted(x)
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
