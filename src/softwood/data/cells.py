"""Reading one column of NumPy values or Python objects as numbers or labels."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from softwood.core.columns import NUMERIC_KINDS, Kind
from softwood.core.labels import Label, as_label, is_missing, may_be_rounded

_EPOCH = dt.date(1970, 1, 1)


@dataclass(frozen=True)
class RawColumn:
    """A column as it arrived.

    Attributes
    ----------
    kind : Kind
    values : (n_rows,) array
        Floats, with dates and durations in seconds and NaN if missing; or, if there are `labels`,
        indices into them, and -1 if missing.
    labels : tuple
    declared : bool
        Whether the dtype is categorical.
    rounded : float or None
        A label that arrived as a float too large to hold every digit, if there is one.
    blanks : tuple of str
        The texts that count as missing because they are blank.
    """

    kind: Kind
    values: np.ndarray
    labels: tuple[Label, ...] = ()
    declared: bool = False
    rounded: Any = None
    blanks: tuple[str, ...] = ()

    def is_empty(self) -> bool:
        return bool((self.values < 0).all() if self.labels else np.isnan(self.values).all())


def unmasked(array: Any) -> Any:
    """A masked array as a plain one with missing values; anything else as it is."""
    if not np.ma.isMaskedArray(array):
        return array
    if not array.mask.any():
        return array.data
    kind = array.dtype.kind
    fill: Any = np.nan if kind in "fiu" else np.array("NaT", array.dtype) if kind in "Mm" else None
    return np.where(array.mask, fill, array.data)


def read_array(values: np.ndarray, name: str, as_labels: bool = False) -> RawColumn:
    """Read a one-dimensional array. With `as_labels`, numbers become exact labels."""
    match values.dtype.kind:
        # Infinity stays a number, for the caller to refuse.
        case "f" | "i" | "u" | "b" if as_labels and not np.isinf(values).any():
            distinct = np.unique(values)
            return read_labels(distinct.searchsorted(values), list(distinct))
        case "f" | "i" | "u":
            return RawColumn("number", values.astype(np.float64, copy=False))
        case "b":
            return RawColumn("boolean", values.astype(np.float64))
        case "M":
            return RawColumn("datetime", _seconds(values - np.datetime64(0, "s")))
        case "m":
            return RawColumn("duration", _seconds(values))
        case "c":
            raise _complex(name)
    return read_objects(*factorise(values.tolist(), name), name, as_labels)


def factorise(items: list[Any], name: str) -> tuple[np.ndarray, list[Any]]:
    """Each item's index among the distinct items, and those in order of appearance."""
    try:
        index = {item: code for code, item in enumerate(dict.fromkeys(items))}
    except TypeError:
        unhashable = next((item for item in items if item.__hash__ is None), items[0])
        raise _unreadable(name, unhashable) from None
    return np.fromiter(map(index.get, items), np.intp, len(items)), list(index)


def read_objects(codes: np.ndarray, distinct: list[Any], name: str, as_labels: bool) -> RawColumn:
    """Read a column of Python objects, given as codes into its distinct values; -1 is missing."""
    # Cells of one common type need not be read one by one.
    types = set(map(type, distinct))
    if types == {str}:
        return read_labels(codes, distinct)
    if types == {float}:
        return read_array(np.array([*distinct, np.nan])[codes], name, as_labels)
    read = [_read_object(item, name) for item in distinct]
    kinds = {kind for kind, _ in read if kind}
    numbers = np.array([number for _, number in read] + [np.nan])
    are_codes = as_labels and kinds <= set(NUMERIC_KINDS) and not np.isinf(numbers).any()
    if "category" in kinds or are_codes:
        return read_labels(codes, distinct)
    if kinds == {"number", "boolean"}:
        kinds = {"number"}
    if len(kinds) > 1:
        raise TypeError(f"Column {name!r} mixes values of kinds {' and '.join(sorted(kinds))}.")
    return RawColumn(kinds.pop() if kinds else "number", numbers[codes])


def read_categories(codes: np.ndarray, categories: list[Any], ordered: bool) -> RawColumn:
    """Read a column of a categorical dtype."""
    raw = read_labels(codes, categories)
    kind: Kind = "ordered" if ordered else "category"
    return replace(raw, kind=kind, declared=True) if raw.labels else raw


def read_labels(codes: np.ndarray, distinct: list[Any]) -> RawColumn:
    """A column of labels. Cells that make the same label are merged; blank ones are missing."""
    is_text = set(map(type, distinct)) == {str}
    # Plain text needs no conversion, which would be slow in a column of many labels.
    if is_text and all(map(str.strip, distinct)):
        return RawColumn("category", codes.astype(np.intp, copy=False), tuple(distinct))
    index: dict[Label, int] = {}
    recode = [
        -1 if label is None else index.setdefault(label, len(index))
        for label in map(as_label, distinct)
    ]
    if not index:
        return RawColumn("number", np.full(len(codes), np.nan))
    rounded = next(filter(may_be_rounded, distinct), None)
    blanks = tuple(cell for cell in distinct if isinstance(cell, str) and cell.isspace())
    values = np.array([*recode, -1])[codes]
    return RawColumn("category", values, tuple(index), rounded=rounded, blanks=blanks)


def padding_of(raw: RawColumn) -> str:
    """The characters that pad a column's labels, or make up its blank cells."""
    padded = [label for label in raw.labels if isinstance(label, str) and label != label.strip()]
    return "".join(sorted(filter(str.isspace, set().union(*padded, *raw.blanks))))


def without_padding(raw: RawColumn) -> RawColumn:
    """A column whose text labels are stripped, and merged where that makes them equal."""
    labels = [label.strip() if isinstance(label, str) else label for label in raw.labels]
    if labels == list(raw.labels):
        return raw
    recode, distinct = factorise(labels, "")
    return replace(raw, values=np.append(recode, -1)[raw.values], labels=tuple(distinct))


def _seconds(durations: np.ndarray) -> np.ndarray:
    """Whole seconds are split off first, so that one instant is one float in every time unit."""
    second = np.timedelta64(1, "s")
    whole = durations.astype("m8[s]")
    return whole / second + (durations - whole) / second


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
        return "datetime", (item - _EPOCH).total_seconds()
    if isinstance(item, dt.timedelta):
        return "duration", item.total_seconds()
    if isinstance(item, complex | np.complexfloating):
        raise _complex(name)
    try:
        return "boolean" if isinstance(item, bool | np.bool_) else "number", float(item)
    except TypeError:
        raise _unreadable(name, item) from None
    except OverflowError:
        raise ValueError(f"Column {name!r} holds a number beyond the range of float64.") from None


def _complex(name: str) -> ValueError:
    return ValueError(f"Complex data not supported: column {name!r} is complex.")


def _unreadable(name: str, item: Any) -> TypeError:
    return TypeError(
        f"Column {name!r} holds {item!r}, of type {type(item).__name__}: each argument must be "
        "a string, a date or a real number. Convert the column to one of those."
    )
