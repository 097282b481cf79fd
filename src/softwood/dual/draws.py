"""Averaging any model over noisy copies of each row.

Every row meets the same draws, so its result does not depend on the rest of its batch.
"""

import datetime as dt
from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import qmc

from softwood.core.columns import Kind
from softwood.core.tree import Noise
from softwood.data.tables import is_frame, read_columns, take_rows
from softwood.propagation.input_noise import WIDTH_IN_DEVIATIONS
from softwood.utils.blocks import STREAM_ROWS, block_rows, slices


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
    n_copies = min(block_rows(table.shape[1]), STREAM_ROWS)
    for block in slices(n_rows, max(n_copies // len(offsets), 1)):
        rows = take_rows(table, np.arange(*block.indices(n_rows)))
        outputs = np.asarray(method(_noisy_copies(rows, offsets)), dtype=np.float64)
        means.append(outputs.reshape(-1, len(offsets), *outputs.shape[1:]).mean(axis=1))
    return np.concatenate(means)


def with_takeable_text(table: Any) -> Any:
    """A table whose rows can be taken, which pandas cannot do in Arrow's `string_view`."""
    if not is_pandas_dataframe(table):
        return table
    views = [key for key, dtype in table.dtypes.items() if dtype.name == "string_view[pyarrow]"]
    if views:
        table = table.copy(deep=False)
    for key in views:
        table[key] = nw.from_native(table[key], series_only=True).to_arrow().to_pylist()
    return table


def _noisy_copies(table: Any, offsets: np.ndarray) -> Any:
    """Each row once per draw, in a table of the same kind."""
    if sparse.issparse(table):
        return type(table)(_noisy_copies(table.toarray(), offsets))
    if not is_frame(table) and table.dtype.kind in "fiub":
        return (np.asarray(table)[:, None, :] + offsets).reshape(-1, table.shape[1])
    copies = take_rows(table, np.arange(table.shape[0]).repeat(len(offsets)))
    if is_pandas_dataframe(copies):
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
    if is_pandas_dataframe(table):
        table.isetitem(index, _shifted(table.iloc[:, index], kind, values, shifts))
    elif is_frame(table):
        old = table[:, index]
        if kind == "number":
            table.replace_column(index, old + type(old)(shifts))
        else:
            # Polars has no durations in days.
            steps = _time_steps(old, shifts) + np.timedelta64(0, "ms")
            table.replace_column(index, (old + type(old)(steps)).cast(old.dtype))
    else:
        table[:, index] = _shifted(table[:, index], kind, values, shifts)


def _shifted(old: Any, kind: Kind, values: np.ndarray, shifts: np.ndarray) -> Any:
    """A pandas or NumPy column, shifted. Times keep their dtype, which a model may read."""
    if old.dtype != object:
        if kind == "number":
            return values + shifts
        return (old + _time_steps(old, shifts)).astype(old.dtype)
    new, present = np.array(old), ~np.isnan(values)
    if kind == "number":
        new[present] = values[present] + shifts[present]
    elif present.any():
        steps = _time_steps(new[present], shifts[present])
        new[present] += steps.astype(object)
    return new


def _time_steps(times: Any, seconds: np.ndarray) -> np.ndarray:
    """Shifts as whole steps of the unit of a series or an array of dates or durations."""
    unit: Any
    if not isinstance(times, np.ndarray):
        unit = getattr(nw.from_native(times, series_only=True).dtype, "time_unit", "D")
    elif times.dtype == object:
        unit = "D" if type(times[0]) is dt.date else "us"
    else:
        unit = np.datetime_data(times.dtype)[0]
    per_step = np.timedelta64(1, unit) / np.timedelta64(1, "s")
    return np.rint(seconds / per_step).astype(f"m8[{unit}]")
