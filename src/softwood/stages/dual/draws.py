"""Averaging any model over noisy copies of each row.

Every row meets the same draws, so its result does not depend on the rest of its batch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import qmc

from softwood.core.intervals import WIDTH_IN_DEVIATIONS
from softwood.core.tables import is_frame, read_columns
from softwood.core.tree import Noise

_BLOCK_CELLS = 1 << 20
_BLOCK_ROWS = 1 << 14


def unit_draws(n_draws: int, n_columns: int, noise: Noise, seed: int) -> np.ndarray:
    """Draws of mean zero and variance one, as (n_draws, n_columns).

    They are scrambled Sobol points, which cover the space more evenly than random ones, and their
    mirror images, so that a linear model is left as it is.
    """
    n_pairs = n_draws // 2
    sobol = qmc.Sobol(n_columns, bits=52, rng=seed)
    points = sobol.random_base2((n_pairs - 1).bit_length())[:n_pairs]
    half = ndtri(points) if noise == "gaussian" else (points - 0.5) * WIDTH_IN_DEVIATIONS
    return np.concatenate([half, -half, np.zeros((n_draws % 2, n_columns))])


def average_over_draws(
    method: Callable[[Any], np.ndarray], table: Any, offsets: np.ndarray
) -> np.ndarray:
    """The mean of `method` over each row plus each of the (n_draws, n_columns) `offsets`."""
    if not offsets.any():
        return method(table)
    n_rows, means = table.shape[0], []
    block = max(min(_BLOCK_CELLS // offsets.size, _BLOCK_ROWS // len(offsets)), 1)
    for first in range(0, n_rows, block):
        rows = take_rows(table, np.arange(first, min(first + block, n_rows)))
        outputs = np.asarray(method(_noisy_copies(rows, offsets)), dtype=np.float64)
        means.append(outputs.reshape(-1, len(offsets), *outputs.shape[1:]).mean(axis=1))
    return np.concatenate(means)


def take_rows(table: Any, rows: np.ndarray) -> Any:
    """A copy of some rows of a table from `as_table`."""
    return table.take(rows) if hasattr(table, "iloc") else table[rows]


def _noisy_copies(table: Any, offsets: np.ndarray) -> Any:
    """Each row once per draw, in a table of the same kind."""
    if sparse.issparse(table):
        return type(table)(_noisy_copies(table.toarray(), offsets))
    if not is_frame(table) and table.dtype.kind in "fiub":
        return (np.asarray(table)[:, None, :] + offsets).reshape(-1, table.shape[1])
    copies = take_rows(table, np.arange(table.shape[0]).repeat(len(offsets)))
    if hasattr(copies, "iloc"):
        copies = copies.reset_index(drop=True)
    for index, raw in enumerate(read_columns(table)):
        if offsets[:, index].any() and not raw.labels:
            shifts = np.tile(offsets[:, index], table.shape[0])
            if raw.kind == "number":
                _set_numbers(copies, index, raw.values.repeat(len(offsets)) + shifts)
            else:
                _shift_times(copies, index, (shifts * 1e6).astype("m8[us]"))
    return copies


def _set_numbers(table: Any, index: int, values: np.ndarray) -> None:
    if hasattr(table, "iloc"):
        table.isetitem(index, values)
    elif is_frame(table):
        old = table.to_series(index)
        table.replace_column(index, type(old)(old.name, values, nan_to_null=old.has_nulls()))
    else:
        table[:, index] = np.where(np.isnan(values), table[:, index], values)


def _shift_times(table: Any, index: int, shifts: np.ndarray) -> None:
    if hasattr(table, "iloc"):
        old = table.iloc[:, index]
        table.isetitem(index, old + shifts.astype(object if old.dtype == object else shifts.dtype))
    elif is_frame(table):
        old = table.to_series(index)
        table.replace_column(index, old + type(old)(shifts))
    else:
        table[:, index] = table[:, index] + shifts.astype(object)
