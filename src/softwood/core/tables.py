"""Reading arrays, sparse matrices, pandas and polars into columns of numbers or labels."""

import datetime as dt
import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

Kind = Literal["number", "boolean", "datetime", "duration", "category", "ordered"]
Label = str | int | float | bool

MOST_DENSIFIED_CELLS = 1_000_000_000

_EPOCH = dt.datetime(1970, 1, 1)


@dataclass(frozen=True)
class RawColumn:
    """A column as it arrived.

    `values` holds floats (dates and durations in seconds; NaN where missing) or, if there are
    `labels`, indices into them (-1 where missing). `declared` is true of a categorical dtype.
    """

    kind: Kind
    values: np.ndarray
    labels: tuple[Label, ...] = ()
    declared: bool = False

    def is_empty(self) -> bool:
        return bool((self.values < 0).all() if self.labels else np.isnan(self.values).all())


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def column_names(X: Any) -> list[str]:
    """A table's names as text; ``x0``, ``x1``, ... where it has none."""
    names = X.columns if is_frame(X) else range(X.shape[1])
    return [f"x{name}" if isinstance(name, numbers.Integral) else str(name) for name in names]


def as_table(X: Any) -> Any:
    """`X` as a frame, a CSR matrix or a two-dimensional array, with rows and columns."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X
    if is_frame(X):
        if 0 in X.shape:
            raise ValueError(f"X has {X.shape[0]} rows and {X.shape[1]} columns; it needs both.")
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # NumPy would turn the numbers beside a text into text
    if np.ma.isMaskedArray(X):
        X = np.where(X.mask, np.nan, X.data)
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")


def numeric_matrix(table: Any) -> np.ndarray | None:
    """The whole table as float64, without a copy if possible; None if it is not all numbers."""
    if sparse.issparse(table):
        if table.shape[0] * table.shape[1] > MOST_DENSIFIED_CELLS:
            raise ValueError(
                f"Sparse X of shape {table.shape} exceeds the limit of {MOST_DENSIFIED_CELLS:,} "
                "cells, zeros included. Select columns, or pass categories without one-hot coding."
            )
        return table.astype(np.float64).toarray()
    dtypes = set(table.dtypes) if is_frame(table) else {table.dtype}
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
        return np.asarray(table.to_numpy() if is_frame(table) else table, dtype=np.float64)
    return None


def read_columns(table: Any) -> Iterable[RawColumn]:
    names = column_names(table)
    if not is_frame(table):
        dense = numeric_matrix(table) if sparse.issparse(table) else table
        return map(_read_array, np.asarray(dense).T, names)
    if hasattr(table, "iloc"):
        return map(_read_pandas, (series for _, series in table.items()), names)
    return map(_read_polars, table.get_columns(), names)


def is_missing(value: Any) -> bool:
    """Whether a Python object is None, NaN, NaT or ``pandas.NA``."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _read_pandas(series: Any, name: str) -> RawColumn:
    dtype, array = series.dtype, series.array
    if dtype.name == "category":
        kind: Kind = "ordered" if dtype.ordered else "category"
        return _labelled(kind, array.codes, dtype.categories.tolist(), declared=True)
    if isinstance(dtype, np.dtype):
        return _read_array(series.to_numpy(), name)
    if dtype.kind in "fiub":
        values = array.to_numpy(dtype=np.float64, na_value=np.nan)
        return RawColumn("boolean" if dtype.kind == "b" else "number", values)
    codes, distinct = array.factorize()
    return _read_distinct(codes, distinct.tolist(), name)


def _read_polars(series: Any, name: str) -> RawColumn:
    dtype = type(series.dtype).__name__
    if dtype in ("String", "Categorical", "Enum"):
        text = series.cast(str)
        labels = series.dtype.categories if dtype == "Enum" else text.drop_nulls().unique()
        codes = text.replace_strict(labels, range(len(labels)), default=-1, return_dtype=int)
        kind: Kind = "ordered" if dtype == "Enum" else "category"
        return _labelled(kind, codes.to_numpy(), labels.to_list(), declared=dtype != "String")
    if series.dtype.is_nested():
        raise TypeError(f"Column {name!r} has the nested type {series.dtype}.")
    return _read_array(series.to_numpy(), name)


def _read_array(values: np.ndarray, name: str) -> RawColumn:
    match values.dtype.kind:
        case "f" | "i" | "u":
            return RawColumn("number", values.astype(np.float64, copy=False))
        case "b":
            return RawColumn("boolean", values.astype(np.float64))
        case "M":
            return RawColumn("datetime", _seconds(values - np.datetime64(0, "s")))
        case "m":
            return RawColumn("duration", _seconds(values))
        case "c":
            raise ValueError(f"Complex data not supported: column {name!r} is complex.")
    items = values.tolist()
    try:
        index = {item: code for code, item in enumerate(dict.fromkeys(items))}
    except TypeError:
        raise _unreadable(name, next(item for item in items if item.__hash__ is None)) from None
    return _read_distinct(
        np.fromiter(map(index.get, items), np.intp, len(items)), list(index), name
    )


def _seconds(durations: np.ndarray) -> np.ndarray:
    """Whole seconds are split off first, so that one instant is one float in every time unit."""
    second = np.timedelta64(1, "s")
    whole = durations.astype("m8[s]")
    return whole / second + (durations - whole) / second


def _read_distinct(codes: np.ndarray, distinct: list[Any], name: str) -> RawColumn:
    """Read a column of Python objects, given as codes into its distinct values."""
    read = [_read_object(item, name) for item in distinct]
    kinds = {kind for kind, _ in read if kind}
    if "category" in kinds:
        return _labelled("category", codes, distinct)
    if kinds == {"number", "boolean"}:
        kinds = {"number"}
    if len(kinds) > 1:
        raise TypeError(f"Column {name!r} mixes values of kinds {' and '.join(sorted(kinds))}.")
    values = np.array([value for _, value in read] + [np.nan])[codes]
    return RawColumn(kinds.pop() if kinds else "number", values)


def _read_object(item: Any, name: str) -> tuple[Kind | None, float]:
    if isinstance(item, str | bytes):
        return "category", np.nan
    if is_missing(item):
        return None, np.nan
    if isinstance(item, np.datetime64 | np.timedelta64):
        column = _read_array(np.array([item]), name)
        return column.kind, column.values[0]
    if isinstance(item, dt.datetime):
        return "datetime", (item if item.tzinfo else item.replace(tzinfo=dt.UTC)).timestamp()
    if isinstance(item, dt.date):
        return "datetime", (item - _EPOCH.date()).total_seconds()
    if isinstance(item, dt.timedelta):
        return "duration", item.total_seconds()
    try:
        return "boolean" if isinstance(item, bool | np.bool_) else "number", float(item)
    except TypeError:
        raise _unreadable(name, item) from None


def _unreadable(name: str, item: Any) -> TypeError:
    return TypeError(
        f"Column {name!r} holds {item!r}, of type {type(item).__name__}: each argument must be "
        "a string, a date or a real number."
    )


def _labelled(
    kind: Kind, codes: np.ndarray, distinct: list[Any], declared: bool = False
) -> RawColumn:
    """A column of labels, in which blank text and missing objects count as missing."""
    index: dict[Label, int] = {}
    recode = [
        -1 if (label := _as_label(item)) is None else index.setdefault(label, len(index))
        for item in distinct
    ]
    if not index:
        return RawColumn("number", np.full(len(codes), np.nan))
    return RawColumn(kind, np.array([*recode, -1])[codes], tuple(index), declared)


def _as_label(item: Any) -> Label | None:
    if isinstance(item, str):
        return str(item) if item.strip() else None
    if is_missing(item):
        return None
    if isinstance(item, bytes):
        return _as_label(item.decode())
    if isinstance(item, np.number | np.bool_):
        item = item.item()
    if isinstance(item, float) and item.is_integer():
        return int(item)
    return item if isinstance(item, int | float) else str(item)
