"""One way to look into an array, a sparse matrix, or a pandas or polars DataFrame."""

import numbers
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from softwood.data.cells import RawColumn, read_array, read_pandas, read_polars, unmasked

MOST_DENSIFIED_CELLS = 1_000_000_000

_POLARS_NUMBERS = frozenset(
    ["Float32", "Float64"] + [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
)


def is_frame(X: Any) -> bool:
    # Asked of the type, since reading a frame's attributes builds them.
    return hasattr(type(X), "columns")


def column_keys(frame: Any) -> list[Any]:
    """A frame's column names, of whatever type they are."""
    return np.asarray(frame.columns, object).tolist() if _is_pandas(frame) else frame.columns


def column_names(X: Any) -> list[str]:
    """A table's names as text; ``x0``, ``x1``, ... where it has none."""
    keys = column_keys(X) if is_frame(X) else range(X.shape[1])
    return [
        key if type(key) is str else f"x{key}" if isinstance(key, numbers.Integral) else str(key)
        for key in keys
    ]


def as_table(X: Any) -> Any:
    """`X` as a frame, a CSR matrix or a two-dimensional array, with rows and columns."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X
    if is_frame(X):
        _check_frame(X)
        return X
    if isinstance(X, list | tuple):
        given, X = X, np.asarray(X)
        if X.dtype.kind in "US":
            X = np.array(given, dtype=object)  # NumPy turned the numbers beside a text into text
    return check_array(
        unmasked(X), accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X"
    )


def numeric_columns(table: Any) -> np.ndarray:
    """Which columns have a plain type of number, so that they can be read together."""
    if not is_frame(table):
        return np.full(table.shape[1], sparse.issparse(table) or table.dtype.kind in "fiu")
    if _is_pandas(table):
        dtypes = table.dtypes.to_numpy()
        return np.array([isinstance(one, np.dtype) and one.kind in "fiu" for one in dtypes])
    return np.array([type(one).__name__ in _POLARS_NUMBERS for one in table.dtypes])


def as_floats(table: Any) -> np.ndarray:
    """A table of `numeric_columns` as float64, without a copy if possible."""
    if sparse.issparse(table):
        if table.shape[0] * table.shape[1] > MOST_DENSIFIED_CELLS:
            raise ValueError(
                f"Sparse X of shape {table.shape} exceeds the limit of {MOST_DENSIFIED_CELLS:,} "
                "cells, zeros included. Select columns, or pass categories without one-hot coding."
            )
        return table.astype(np.float64).toarray()
    if _is_pandas(table):
        return table.to_numpy(dtype=np.float64)
    if is_frame(table):
        # The type that polars finds for signed and unsigned integers together may be no NumPy type.
        has_unsigned = "UInt64" in {type(one).__name__ for one in table.dtypes}
        table = (table.cast(float) if has_unsigned else table).to_numpy()
    return np.asarray(table, dtype=np.float64)


def numeric_matrix(table: Any) -> np.ndarray | None:
    """The whole table as float64; None if it is not all numbers."""
    return as_floats(table) if numeric_columns(table).all() else None


def python_rows(frame: Any) -> list[Any]:
    """A frame's rows as sequences of Python objects."""
    return frame.to_numpy(dtype=object).tolist() if _is_pandas(frame) else frame.rows()


def take_columns(table: Any, indices: np.ndarray) -> Any:
    """The columns at some ascending indices."""
    if len(indices) == table.shape[1]:
        return table
    return table.iloc[:, indices] if _is_pandas(table) else table[:, indices.tolist()]


def row_range(table: Any, rows: slice) -> Any:
    return table.iloc[rows] if _is_pandas(table) else table[rows]


def read_columns(table: Any, names: list[str] | None = None) -> Iterator[RawColumn]:
    """Each column in turn. Errors call them by `names`."""
    names = names or column_names(table)
    if _is_pandas(table):
        return map(read_pandas, (series for _, series in table.items()), names)
    if is_frame(table):
        return map(read_polars, table.get_columns(), names)
    dense = as_floats(table) if sparse.issparse(table) else np.asarray(table)
    return map(read_array, dense.T, names)


def _is_pandas(table: Any) -> bool:
    return hasattr(type(table), "iloc")


def _check_frame(frame: Any) -> None:
    if not hasattr(type(frame), "to_numpy"):
        raise TypeError(
            f"X is a {type(frame).__name__} of {type(frame).__module__.partition('.')[0]}. Pass a "
            "pandas or polars DataFrame, such as `collect`, `compute` or `to_pandas` returns."
        )
    if 0 in frame.shape:
        raise ValueError(f"X has {len(frame)} rows and {frame.shape[1]} columns; it needs both.")
    if _is_pandas(frame) and not frame.columns.is_unique:
        name, count = Counter(column_keys(frame)).most_common(1)[0]
        raise ValueError(f"X has {count} columns named {name!r}; give each its own name.")
