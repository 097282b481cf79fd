"""Catching a spreadsheet's row of totals, which would be fitted as one huge observation."""

import numpy as np

from softwood.data.dataset import Dataset

# With fewer terms, or one that dominates, a value may equal their sum by chance or by design.
_FEWEST_TERMS = 10
_LARGEST_SHARE = 0.4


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
    if len(terms) < _FEWEST_TERMS or not np.fmax.reduce(np.abs(terms)) < _LARGEST_SHARE * value:
        return False
    shares = terms[~np.isnan(terms)] / value
    return bool(np.count_nonzero(shares) >= _FEWEST_TERMS and abs(shares.sum() - 1) < 1e-5)
