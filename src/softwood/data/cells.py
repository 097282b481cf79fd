"""Reading one column of an array, of pandas or of polars as numbers or labels."""

import datetime as dt
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Kind = Literal["number", "boolean", "datetime", "duration", "category", "ordered"]
Label = str | int | float | bool

_EPOCH = dt.datetime(1970, 1, 1)
# Below this many rows, Python codes a polars column faster than polars plans the query.
_FEWEST_POLARS_ROWS = 3000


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


def is_missing(value: Any) -> bool:
    """Whether a Python object is None, NaN, NaT or ``pandas.NA``."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def unmasked(array: Any) -> Any:
    """A masked array as a plain one with missing values; anything else as it is."""
    if not np.ma.isMaskedArray(array):
        return array
    if not array.mask.any():
        return array.data
    kind = array.dtype.kind
    gap: Any = np.nan if kind in "fiu" else np.array("NaT", array.dtype) if kind in "Mm" else None
    return np.where(array.mask, gap, array.data)


def read_pandas(series: Any, name: str) -> RawColumn:
    dtype, array = series.dtype, series.array
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return read_array(np.asarray(array), name)
    if dtype.name == "category":
        kind: Kind = "ordered" if dtype.ordered else "category"
        return _labelled(kind, array.codes, dtype.categories.tolist(), declared=True)
    if dtype.kind in "fiub":
        values = array.to_numpy(dtype=np.float64, na_value=np.nan)
        return RawColumn("boolean" if dtype.kind == "b" else "number", values)
    if getattr(dtype, "tz", None):
        return read_array(np.asarray(array.tz_convert(None)), name)
    if hasattr(dtype, "pyarrow_dtype") and dtype.kind in "Mm":
        return read_array(np.asarray(array.__arrow_array__()), name)
    if dtype.type in (list, dict):
        raise _nested(name, dtype)
    try:
        codes, distinct = array.factorize()
    except TypeError:
        raise _unhashable(name, list(array)) from None
    return _read_distinct(codes, np.asarray(distinct, dtype=object).tolist(), name)


def read_polars(series: Any, name: str) -> RawColumn:
    dtype = series.dtype
    if dtype.is_nested():
        raise _nested(name, dtype)
    family = type(dtype).__name__
    if family not in ("String", "Categorical", "Enum"):
        is_wide = family in ("Int128", "UInt128", "Decimal")  # NumPy has none of these
        return read_array((series.cast(float) if is_wide else series).to_numpy(), name)
    if family == "Enum":
        codes = series.to_physical().cast(int).fill_null(-1).to_numpy()
        return _labelled("ordered", codes, dtype.categories.to_list(), declared=True)
    if len(series) < _FEWEST_POLARS_ROWS:
        codes, labels = _factorise(series.to_list())
    else:
        text = series.cast(str)
        distinct = text.drop_nulls().unique()
        codes = text.replace_strict(distinct, np.arange(len(distinct)), default=-1).to_numpy()
        labels = distinct.to_list()
    return _labelled("category", codes, labels, declared=family != "String")


def read_array(values: np.ndarray, name: str) -> RawColumn:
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
        codes, distinct = _factorise(items)
    except TypeError:
        raise _unhashable(name, items) from None
    return _read_distinct(codes, distinct, name)


def _factorise(items: list[Any]) -> tuple[np.ndarray, list[Any]]:
    index = {item: code for code, item in enumerate(dict.fromkeys(items))}
    return np.fromiter(map(index.get, items), np.intp, len(items)), list(index)


def _seconds(durations: np.ndarray) -> np.ndarray:
    """Whole seconds are split off first, so that one instant is one float in every time unit."""
    second = np.timedelta64(1, "s")
    whole = durations.astype("m8[s]")
    return whole / second + (durations - whole) / second


def _read_distinct(codes: np.ndarray, distinct: list[Any], name: str) -> RawColumn:
    """Read a column of Python objects, given as codes into its distinct values."""
    types = set(map(type, distinct))
    if types == {str}:
        return _labelled("category", codes, distinct)
    if types == {float}:
        return RawColumn("number", np.array([*distinct, np.nan])[codes])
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
        column = read_array(np.array([item]), name)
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
    except OverflowError:
        raise ValueError(f"Column {name!r} holds a number beyond the range of float64.") from None


def _nested(name: str, dtype: Any) -> TypeError:
    return TypeError(f"Column {name!r} has the nested type {dtype}.")


def _unhashable(name: str, items: list[Any]) -> TypeError:
    return _unreadable(name, next((item for item in items if item.__hash__ is None), items[0]))


def _unreadable(name: str, item: Any) -> TypeError:
    return TypeError(
        f"Column {name!r} holds {item!r}, of type {type(item).__name__}: each argument must be "
        "a string, a date or a real number. Convert the column to one of those."
    )


def _labelled(
    kind: Kind, codes: np.ndarray, distinct: list[Any], declared: bool = False
) -> RawColumn:
    """A column of labels, in which blank text and missing objects count as missing."""
    if set(map(type, distinct)) == {str} and all(map(str.strip, distinct)):
        return RawColumn(kind, codes.astype(np.intp, copy=False), tuple(distinct), declared)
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
        return _as_label(item.decode(errors="backslashreplace"))
    if isinstance(item, np.number | np.bool_):
        item = item.item()
    if isinstance(item, float) and item.is_integer():
        return int(item)
    return item if isinstance(item, int | float) else str(item)
