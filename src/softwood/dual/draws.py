"""Averaging any model over noisy copies of each row.

Every row meets the same draws, so its result does not depend on the rest of its batch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import qmc

from softwood.core.columns import Kind
from softwood.core.tree import Noise
from softwood.data.tables import is_frame, read_columns
from softwood.propagation.intervals import WIDTH_IN_DEVIATIONS
from softwood.utils.resampling import take_rows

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
    if noise == "gaussian":
        half = ndtri(points)
        half /= np.sqrt(np.square(half).mean(axis=0))  # a few draws far out would sway the variance
    else:
        half = (points - 0.5) * WIDTH_IN_DEVIATIONS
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
            _shift_column(copies, index, raw.kind, raw.values.repeat(len(offsets)), shifts)
    return copies


def _shift_column(
    table: Any, index: int, kind: Kind, values: np.ndarray, shifts: np.ndarray
) -> None:
    """Add to the present `values` of a column of numbers or, in seconds, of times."""
    is_polars = is_frame(table) and not hasattr(table, "iloc")
    old = table.iloc[:, index] if hasattr(table, "iloc") else table[:, index]
    steps = shifts if kind == "number" else (shifts * 1e6).astype("m8[us]")
    if is_polars:
        table.replace_column(index, old + type(old)(steps))
        return
    present = ~np.isnan(values)
    if old.dtype != object:
        new = values + steps if kind == "number" else old + steps
    else:
        new = np.array(old)
        new[present] = (values if kind == "number" else new)[present] + steps[present].astype(
            object
        )
    if is_frame(table):
        table.isetitem(index, new)
    else:
        table[:, index] = new
