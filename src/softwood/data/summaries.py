"""The range, the quantiles and the number of values of every column of a matrix at once."""

import numpy as np

from softwood.utils.blocks import row_blocks

_QUANTILE_SHARES = np.linspace(0, 1, 21)
_SAMPLED_ROWS = 2000
_FOLDED_CELLS = 2048


def extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's least and greatest value, NaN if it has none, and whether it has a gap."""
    low, high = _reduced(np.fmin, values), _reduced(np.maximum, values)
    has_missing = np.isnan(high)
    if has_missing.any():
        high = _reduced(np.fmax, values)
    return low, high, has_missing


def summaries(
    values: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[list[list[float]], list[int]]:
    """Each column's quantiles and number of distinct values, as `Column` defines them."""
    sampled = values[:: 1 + len(values) // _SAMPLED_ROWS]
    quantiles = np.empty((len(low), len(_QUANTILE_SHARES)))
    counts = np.empty(len(low), dtype=np.intp)
    for columns in row_blocks(len(low), len(sampled)):
        sample = np.column_stack([sampled.T[columns], low[columns], high[columns]])
        sample = np.sort(np.ascontiguousarray(sample))
        last = (~np.isnan(sample)).sum(axis=1) - 1
        ranks = np.rint(last[:, None] * _QUANTILE_SHARES).astype(np.intp)
        quantiles[columns] = np.take_along_axis(sample, ranks, axis=1)
        counts[columns] = (sample[:, 1:] > sample[:, :-1]).sum(axis=1) + (last >= 0)
    # The sample may have missed a third value.
    pairs = np.flatnonzero(counts == 2)
    if len(pairs) and len(sampled) < len(values):
        for rows in row_blocks(len(values), len(pairs)):
            block = values[rows, pairs]
            counts[pairs[((block > low[pairs]) & (block < high[pairs])).any(axis=0)]] = 3
    return quantiles.tolist(), counts.tolist()


def _reduced(reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Reduce each column. NumPy is slow across short rows, so they are first laid end to end."""
    n_rows, n_columns = values.shape
    fold = _FOLDED_CELLS // n_columns
    if values.flags.c_contiguous and 1 < fold < n_rows:
        whole = n_rows - n_rows % fold
        folded = reduction.reduce(values[:whole].reshape(-1, fold * n_columns))
        values = np.vstack([folded.reshape(fold, n_columns), values[whole:]])
    return reduction.reduce(values)
