"""A sample of distinct rows that depends on their content, and not on their order."""

from dataclasses import replace

import numpy as np

from softwood.data.dataset import Dataset
from softwood.utils.blocks import row_blocks

# The sample grows slowly past this size, so that it stays a small part of the work of a fit.
_FULLY_USED_ROWS = 2000
_ROWS_PER_FURTHER_ROW = 40


def distinct_sample(
    data: Dataset, exposure: np.ndarray | None
) -> tuple[Dataset, np.ndarray, float]:
    """Some distinct rows, each with the weight of all its copies, and their indices in `data`.

    The weights are scaled to sum to their effective sample size, ``(sum w)^2 / sum w^2``. The
    last result estimates that size for all distinct rows.
    """
    keys = _hashes(data.values, seed=0) + _hashes(data.target, seed=1)
    if exposure is not None:
        keys += _hashes(exposure[:, None], seed=2)
    ordered = np.sort(keys)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    n_distinct = len(distinct)
    distinct = distinct[: _FULLY_USED_ROWS + n_distinct // _ROWS_PER_FURTHER_ROW]
    copies = np.flatnonzero(keys <= distinct[-1])
    places = distinct.searchsorted(keys[copies])
    rows = np.empty(len(distinct), dtype=np.intp)
    rows[places] = copies
    weight = np.bincount(places, data.weight[copies])
    weight = weight / weight.max()
    weight *= weight.sum() / (weight @ weight)
    return replace(data.take(rows), weight=weight), rows, weight.mean() * n_distinct


def _hashes(matrix: np.ndarray, seed: int) -> np.ndarray:
    """A 64-bit multiplicative hash of each row of floats."""
    multipliers = np.random.PCG64(seed).random_raw(matrix.shape[1]) | np.uint64(1)
    hashes = np.empty(len(matrix), dtype=np.uint64)
    for rows in row_blocks(*matrix.shape):
        bits = matrix[rows].view(np.uint64)
        # Round numbers differ only in their high bits, which a product would push out.
        hashes[rows] = (bits ^ (bits >> np.uint64(32))) @ multipliers
    return hashes
