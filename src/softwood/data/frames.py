"""Reading the columns of a pandas or polars DataFrame, through narwhals.

Three steps call the frame's own library. narwhals has no factorisation, and its substitute is ten
times slower on pandas text. It hides a categorical's codes. And on a few rows, wrapping the frame
costs more than the prediction.
"""

import warnings
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series

from softwood.data.cells import RawColumn, factorise, read_array, read_categories, read_objects

# Any mixture of these has a common NumPy type.
_PLAIN_NUMBERS = frozenset(
    [nw.Float32, nw.Float64, nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32]
)
_NUMPY_TYPES = _PLAIN_NUMBERS | {nw.UInt64, nw.Boolean, nw.Date, nw.Datetime, nw.Duration}
_TEXT_TYPES = frozenset([nw.String, nw.Categorical, nw.Enum])
# Below this many rows, Python factorises a column faster than polars plans the query.
_MIN_QUERY_ROWS = 6000


def plain_number_columns(frame: nw.DataFrame[Any]) -> np.ndarray:
    """Which columns can be converted to floats together."""
    return np.array([type(dtype) in _PLAIN_NUMBERS for dtype in frame.schema.dtypes()])


def number_matrix(frame: nw.DataFrame[Any]) -> np.ndarray:
    """A frame of `plain_number_columns` as one array, without a copy if possible."""
    array = frame.to_numpy()
    if array.dtype != object:
        return array
    # Missing Arrow floats come as objects.
    return np.column_stack([series.to_numpy() for series in frame.iter_columns()])


def as_number_array(table: Any) -> Any:
    """A pandas frame of NumPy numbers as an array; any other table as it is."""
    if not is_pandas_dataframe(table):
        return table
    array = table.to_numpy()
    return array if array.dtype.kind in "fiu" else table


def python_rows(frame: Any) -> list[Any]:
    """A frame's rows as sequences of Python objects."""
    if is_pandas_dataframe(frame):
        with suppress(NotImplementedError):  # Arrow's string_view cannot fill in its nulls
            return frame.to_numpy(dtype=object).tolist()
        return list(frame.itertuples(index=False))
    return frame.rows()


def read_series(series: nw.Series[Any], name: str, as_labels: bool) -> RawColumn:
    """Read one column. With `as_labels`, numbers become exact labels."""
    dtype = series.dtype
    family = type(dtype)
    if dtype.is_nested():
        raise TypeError(f"Column {name!r} has the nested type {dtype}.")
    if family in (nw.Categorical, nw.Enum):
        return read_categories(*_categories(series, name))
    # NumPy holds integers beside missing values as floats, which lose digits.
    loses_digits = as_labels and dtype.is_integer() and series.null_count() > 0
    if family in _NUMPY_TYPES and not loses_digits:
        values = series.to_numpy()
        if values.dtype != object:
            return read_array(values, name, as_labels)
    if (dtype.is_numeric() or family is nw.Boolean) and not as_labels:
        numbers = series.cast(nw.Float64).to_numpy()
        return RawColumn("boolean" if family is nw.Boolean else "number", numbers)
    return read_objects(*_factorise(series, name), name, as_labels)


def warn_if_misaligned(X: Any, other: Any, name: str) -> None:
    """Warn if `other` has the pandas index of `X` in another order."""
    if not is_pandas_dataframe(X) or not (is_pandas_series(other) or is_pandas_dataframe(other)):
        return
    rows, others = X.index, other.index
    if len(rows) != len(others) or rows.nlevels != others.nlevels or rows.equals(others):
        return
    if rows.isin(others).all() and others.isin(rows).all():
        warnings.warn(
            f"{name} has the index of its table in another order. Rows are paired by position; "
            f"to pair them by index, reorder {name} with `.loc`.",
            stacklevel=2,
        )


def _categories(series: nw.Series[Any], name: str) -> tuple[np.ndarray, list[Any], bool]:
    """A categorical column's codes and categories, and whether those are ordered."""
    native, dtype = series.to_native(), series.dtype
    if is_pandas_series(native) and native.dtype.name == "category":
        return native.array.codes, native.dtype.categories.tolist(), native.dtype.ordered
    if is_pandas_series(native):
        # narwhals does not report the order of an Arrow dictionary.
        arrow = native.array.__arrow_array__().combine_chunks()
        codes = arrow.indices.cast("int64").fill_null(-1).to_numpy()
        return codes, arrow.dictionary.to_pylist(), arrow.type.ordered
    codes, distinct = _factorise(series, name)
    if not isinstance(dtype, nw.Enum):
        return codes, distinct, False
    rank = {category: code for code, category in enumerate(dtype.categories)}
    recode = np.array([rank.get(category, -1) for category in distinct] + [-1])
    return recode[codes], list(rank), True


def _factorise(series: nw.Series[Any], name: str) -> tuple[np.ndarray, list[Any]]:
    """Each cell's index among the distinct values, and those values. -1 is missing."""
    native = series.to_native()
    if is_pandas_series(native):
        try:
            codes, distinct = native.array.factorize()
            return codes, np.asarray(distinct, dtype=object).tolist()
        except (TypeError, NotImplementedError):  # unhashable cells; Arrow's string_view
            return factorise(list(native.array), name)
    if len(series) < _MIN_QUERY_ROWS or type(series.dtype) not in _TEXT_TYPES:
        return factorise(series.to_list(), name)
    filled = series.cast(nw.String).fill_null("")  # blank text is missing too
    texts = filled.unique().to_list()
    return filled.replace_strict(texts, list(range(len(texts)))).to_numpy(), texts
