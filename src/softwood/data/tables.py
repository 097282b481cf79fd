"""One way to name and read the columns of an array, a sparse matrix or a DataFrame."""

from collections import Counter
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from softwood.data import frames
from softwood.data.cells import RawColumn, read_array, unmasked

# 0.8 GB as float64. A fuzzy fit needs about four times that.
MAX_DENSIFIED_CELLS = 100_000_000
# The description of a column takes the memory of about this many cells.
_CELLS_PER_DESCRIPTION = 100
# Taking several columns out of a frame at once costs as much as taking this many singly.
_MIN_COLUMNS_READ_TOGETHER = 8
# In a longer table that saves no time, and the extra copy takes memory.
_MAX_ROWS_READ_TOGETHER = 10_000


def is_frame(X: Any) -> bool:
    # The type is asked, since reading a frame's attributes builds them.
    return hasattr(type(X), "columns")


def as_table(X: Any) -> Any:
    """`X` as a frame, a CSR matrix or a two-dimensional array, with rows and columns."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X
    if is_frame(X):
        _check_frame(X)
        return X
    if isinstance(X, list | tuple):
        given, X = X, np.asarray(X)
        # NumPy turns numbers beside a text into text, and long integers beside a float into floats.
        if X.dtype.kind in "US" or (X.dtype == np.float64 and (np.abs(X) >= 2**53).any()):
            X = np.array(given, dtype=object)
    return check_array(
        unmasked(X), accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X"
    )


def take_rows(table: Any, rows: np.ndarray) -> Any:
    """A copy of some rows of a table from `as_table`."""
    return table.take(rows) if hasattr(table, "iloc") else table[rows]


def column_keys(frame: Any) -> list[Any]:
    """A frame's column names, of whatever type they are."""
    return np.asarray(frame.columns, dtype=object).tolist()


def column_names(X: Any) -> list[str]:
    """A table's names as text; ``x0``, ``x1``, ... where its columns only have positions."""
    positions = list(range(X.shape[1]))
    keys = column_keys(X) if is_frame(X) else positions
    if all(isinstance(key, Integral) for key in keys) and keys == positions:
        return [f"x{position}" for position in positions]
    return list(map(str, keys))


def column_index(key: Any, names: list[str], parameter: str) -> int:
    """The position of the column that a name or an index in `parameter` stands for."""
    positions = {names.index(str(key))} if str(key) in names else set()
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < len(names):
        positions.add(int(key))
    if not positions:
        raise ValueError(f"`{parameter}` lists {key!r}, which is not a column of X.")
    if len(positions) > 1:
        raise ValueError(
            f"`{parameter}` lists {key}, which is the name of one column and the index of another, "
            f"{names[key]!r}. Give the name as text: {str(key)!r} or {names[key]!r}."
        )
    return positions.pop()


def categorical_mask(categorical_features: Any, names: list[str]) -> np.ndarray:
    """Which columns `categorical_features` lists, by name, by index or as a mask."""
    mask = np.zeros(len(names), dtype=bool)
    if categorical_features is None or (
        isinstance(categorical_features, str) and categorical_features == "from_dtype"
    ):
        return mask
    if np.ndim(categorical_features) != 1:
        raise ValueError(
            "`categorical_features` must be 'from_dtype' or a list of column names, indices or "
            f"booleans; got {categorical_features!r}."
        )
    if np.asarray(categorical_features).dtype == bool:
        if len(categorical_features) != len(names):
            raise ValueError(
                f"`categorical_features` is a mask of length {len(categorical_features)}, "
                f"but X has {len(names)} columns."
            )
        return np.asarray(categorical_features)
    for key in categorical_features:
        mask[column_index(key, names, "categorical_features")] = True
    return mask


class Reader:
    """Reads the columns of a table from `as_table`."""

    def __init__(self, table: Any) -> None:
        self._table = table
        if is_frame(table):
            self._table = nw.from_native(table, eager_only=True)
            self._keys = self._table.columns

    def column(self, index: int, name: str, as_labels: bool = False) -> RawColumn:
        """One column, which errors call `name`. With `as_labels`, numbers become exact labels."""
        table = self._table
        if isinstance(table, nw.DataFrame):
            return frames.read_series(table.get_column(self._keys[index]), name, as_labels)
        if sparse.issparse(table):
            return read_array(table[:, [index]].toarray()[:, 0], name, as_labels)
        return read_array(np.asarray(table)[:, index], name, as_labels)

    def numbers(self, indices: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Start a float64 matrix of the columns at the ascending `indices`.

        Those that are `wanted` as numbers are filled in, if that is quicker than reading them
        singly.

        Returns
        -------
        values : (n_rows, len(indices)) array
            May share the table's memory if no column is left.
        left : int array
            The columns of `values` that are still to fill.
        """
        n_rows = self._table.shape[0]
        together = wanted & self._are_plain_numbers(indices)
        if sparse.issparse(self._table) or (len(indices) and together.all()):
            return self._floats(indices), np.flatnonzero(~together)
        values = np.zeros((n_rows, len(indices)), order="F")
        if n_rows > _MAX_ROWS_READ_TOGETHER or together.sum() < _MIN_COLUMNS_READ_TOGETHER:
            return values, np.arange(len(indices))
        values[:, together] = self._floats(indices[together])
        return values, np.flatnonzero(~together)

    def _are_plain_numbers(self, indices: np.ndarray) -> np.ndarray | bool:
        table = self._table
        if not isinstance(table, nw.DataFrame):
            return table.dtype.kind in "fiu" or sparse.issparse(table)
        # For a few columns of many, reading a frame's schema costs more than it saves.
        if len(indices) < min(_MIN_COLUMNS_READ_TOGETHER, table.shape[1]):
            return False
        return frames.plain_number_columns(table)[indices]

    def _floats(self, indices: np.ndarray) -> np.ndarray:
        part = self._table
        if len(indices) < part.shape[1]:
            part = part[:, indices.tolist()]
        if isinstance(part, nw.DataFrame):
            part = frames.number_matrix(part)
        elif sparse.issparse(part):
            part = part.astype(np.float64, copy=False).toarray()
        return np.asarray(part, dtype=np.float64)


def read_columns(table: Any) -> Iterator[RawColumn]:
    """Each column in turn."""
    if sparse.issparse(table):
        refuse_large_sparse(table)
        table = table.tocsc()
    reader = Reader(table)
    return (reader.column(index, name) for index, name in enumerate(column_names(table)))


def numeric_matrix(table: Any) -> np.ndarray | None:
    """The whole table as float64; None if it is not all numbers."""
    raws = list(read_columns(table))
    if any(raw.kind != "number" for raw in raws):
        return None
    return np.column_stack([raw.values for raw in raws])


def refuse_large_sparse(table: Any) -> None:
    """Raise if a sparse matrix is too large to be made dense as a whole."""
    n_rows, n_columns = table.shape
    n_cells = max(n_rows, _CELLS_PER_DESCRIPTION) * n_columns
    if sparse.issparse(table) and n_cells > MAX_DENSIFIED_CELLS:
        raise ValueError(
            f"Sparse X of shape {table.shape} would take {8e-9 * n_cells:,.1f} GB when dense, "
            f"beyond the limit of {MAX_DENSIFIED_CELLS:,} cells. Select columns, pass categories "
            "without one-hot coding or, with five times that memory, pass X.toarray()."
        )


def _check_frame(frame: Any) -> None:
    if not hasattr(type(frame), "to_numpy"):
        raise TypeError(
            f"X is a {type(frame).__name__} of {type(frame).__module__.partition('.')[0]}. Pass a "
            "pandas or polars DataFrame, such as `collect`, `compute` or `to_pandas` returns."
        )
    if 0 in frame.shape:
        raise ValueError(f"X has {len(frame)} rows and {frame.shape[1]} columns; it needs both.")
    keys = column_keys(frame)
    if len(set(keys)) < len(keys):
        name, count = Counter(keys).most_common(1)[0]
        raise ValueError(f"X has {count} columns named {name!r}; give each its own name.")
