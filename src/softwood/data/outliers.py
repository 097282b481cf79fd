"""Rows that are no observations: a spreadsheet's totals, and a target that is a slip or a code."""

import warnings

import numpy as np

from softwood.data.dataset import Dataset

# With fewer terms, or one that dominates, a value may equal their sum by chance or by design.
_MIN_TERMS = 10
_MAX_TERM_SHARE = 0.4

# A leaf needs more rows than this.
_MAX_WILD_ROWS = 2
# The range of the other targets is known once so many of them differ from their median.
_MIN_VARIED_ROWS = 20
# In fewer rows than this, a heavy tail could pass for wild, and so they count as this many.
_MIN_ROWS = 1000


def refuse_total_row(data: Dataset) -> None:
    """Raise if the first or the last row holds the sum of the other rows in any column."""
    numbers = [(index, item) for index, item in enumerate(data.columns) if item.kind == "number"]
    for end, row, others in (("first", 0, slice(1, None)), ("last", -1, slice(-1))):
        cells = data.values[row].tolist()
        # A total is its column's greatest value, which rules out most columns without reading them.
        suspects = {
            f"column {item.name!r}": data.values[:, index]
            for index, item in numbers
            if item.n_distinct > 2 and cells[index] == item.quantiles[-1]
        }
        if not data.n_classes:
            suspects["y"] = data.target[:, 0]
        for name, values in suspects.items():
            if _is_total(float(values[row]), values[others]):
                raise ValueError(
                    f"The {end} row looks like a row of totals: in {name}, {values[row]:g} is the "
                    "sum of all other rows. Drop it or, if it is an observation, move it."
                )


def _is_total(value: float, terms: np.ndarray) -> bool:
    if len(terms) < _MIN_TERMS or not np.fmax.reduce(np.abs(terms)) < _MAX_TERM_SHARE * value:
        return False
    shares = terms[~np.isnan(terms)] / value
    return bool(np.count_nonzero(shares) >= _MIN_TERMS and abs(shares.sum() - 1) < 1e-5)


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
