"""Catching a target that is a slip or a code, and that no leaf of a fuzzy tree could hold apart."""

import warnings

import numpy as np

# A leaf needs more rows than this.
_MAX_WILD_ROWS = 2
# The range of the other targets is known once so many of them differ from their median.
_MIN_VARIED_ROWS = 20
# In fewer rows than this, a heavy tail could pass for wild, and so they count as this many.
_MIN_ROWS = 1000


def without_wild_targets(target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weights, with zero where one (n_rows, n_outputs) target would decide every prediction.

    Such a target drags the mean of all rows out of the range of all the others.
    """
    rows = np.flatnonzero(weight)
    for column in target[rows].T if len(rows) > _MIN_VARIED_ROWS else ():
        # Halves cannot overflow in a difference.
        halves = column / 2
        ordered = np.sort(halves)
        low, high = ordered[_MAX_WILD_ROWS], ordered[-1 - _MAX_WILD_ROWS]
        n_varied = np.count_nonzero(ordered != ordered[len(rows) // 2])
        if n_varied < _MIN_VARIED_ROWS:
            continue
        distance = np.maximum(halves - high, low - halves)
        for at in np.flatnonzero(distance / max(len(rows), _MIN_ROWS) > high - low):
            warnings.warn(
                f"y is {column[at]:g} in row {rows[at]}, while nearly all rows lie from "
                f"{2 * low:g} to {2 * high:g}. That row is left out of the fit. If the value is "
                "real, fit the logarithm of y.",
                stacklevel=5,
            )
            weight = np.where(np.arange(len(weight)) == rows[at], 0, weight)
    return weight
