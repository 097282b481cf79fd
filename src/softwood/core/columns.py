"""What a model knows of its input columns, and their encoding as one matrix of floats.

Numbers keep the user's units. Booleans are 0 and 1, dates are seconds since 1970 in UTC, and
durations are seconds. A label is its index in `Column.labels`, or `NEW_LABEL`. Missing is NaN.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np

from softwood.core.splits import NEW_LABEL
from softwood.data import tables
from softwood.data.cells import Kind, Label, RawColumn
from softwood.data.spelling import find_respelling, refuse_disguised_values, refuse_unsplit_lines
from softwood.data.summaries import extremes, summaries

_FEWEST_IDENTIFIERS = 100
_PLAIN_NUMBERS = ("number", "boolean")
_NO_COLUMNS = np.empty(0, dtype=np.intp)
_BLOCK_CELLS = 1 << 20
# Taking a column out of a frame costs as much as looking at dozens of its cells in Python,
_MOST_ROWS_BY_CELL = 16
# and as much as copying thousands of them.
_MOST_ROWS_COPIED_TOGETHER = 10_000


@dataclass(frozen=True)
class Column:
    """One input column.

    Attributes
    ----------
    name : str
    kind : {"number", "boolean", "datetime", "duration", "category", "ordered"}
    labels : tuple
        The labels of a "category" or "ordered" column, in the order of their codes.
    has_missing : bool
        Whether any training row lacked a value.
    is_free : bool
        Whether training showed no fixed set of values: nearly every row had a label of its own,
        as identifiers do, or no row had a value. Later values are then not checked against it.
    quantiles : tuple of float
        Evenly spaced training quantiles from the least value to the greatest, for display; those
        between come from a few thousand rows. Empty for a "category" column or one without values.
    shares : tuple of float
        The share of the training rows that has each label.
    n_distinct : int
        The number of labels or distinct values: exact up to two, and a lower bound beyond.
    """

    name: str
    kind: Kind = "number"
    labels: tuple[Label, ...] = ()
    has_missing: bool = False
    is_free: bool = False
    quantiles: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()
    n_distinct: int = 0

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return {label: code for code, label in enumerate(self.labels)}

    def encode(self, raw: RawColumn) -> np.ndarray:
        if self.labels and raw.kind in (*_PLAIN_NUMBERS, "category", "ordered"):
            return self._encode_labels(raw if raw.labels else _numbers_as_labels(raw))
        if raw.kind == self.kind or {raw.kind, self.kind} <= {*_PLAIN_NUMBERS}:
            return raw.values
        if self.is_free or raw.is_empty():
            return np.full(len(raw.values), np.nan)
        if raw.labels and self.kind in _PLAIN_NUMBERS:
            texts = [label for label in raw.labels if isinstance(label, str)]
            if not texts:
                return np.array([*raw.labels, np.nan], dtype=np.float64)[raw.values]
            refuse_disguised_values(self.name, raw.labels)
            example = texts[0]
        else:
            example = str(raw.labels[0] if raw.labels else raw.kind)
        raise ValueError(
            f"Column {self.name!r} held {self.kind} values in fit, but now holds "
            + (f"labels such as {example!r}." if raw.labels else f"{example} values.")
        )

    def encode_cell(self, cell: Any) -> float:
        """The code of a plain number, a known label or a gap; infinity leaves it to `encode`."""
        if type(cell) not in (float, str, int, bool):
            return np.nan if cell is None else np.inf
        if self.labels:
            return self._codes.get(cell, np.inf if cell == cell else np.nan)
        if self.kind not in _PLAIN_NUMBERS or type(cell) is str or abs(cell) > 1e308:
            return np.inf
        return cell

    def _encode_labels(self, raw: RawColumn) -> np.ndarray:
        codes = np.array([*map(self._codes.get, raw.labels, repeat(NEW_LABEL)), np.nan])
        if not self.is_free and NEW_LABEL in codes:
            met = np.unique(raw.values)
            new = [raw.labels[index] for index in met[codes[met] == NEW_LABEL]]
            if pair := find_respelling(new, self.labels):
                raise ValueError(
                    f"Column {self.name!r} holds {pair[0]!r}, which was spelt {pair[1]!r} in fit."
                )
        return codes[raw.values]


@dataclass(frozen=True)
class Columns:
    """The input columns of a fitted model, in order. Tables come from `tables.as_table`."""

    items: tuple[Column, ...]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.items)

    def __getitem__(self, index: int) -> Column:
        return self.items[index]

    @cached_property
    def n_categories(self) -> np.ndarray:
        """The number of labels of each unordered category column; zero for every other column."""
        return np.array([len(item.labels) * (item.kind == "category") for item in self.items])

    @cached_property
    def _names(self) -> list[str]:
        return [item.name for item in self.items]

    @cached_property
    def _is_plain(self) -> np.ndarray:
        return np.array([item.kind in _PLAIN_NUMBERS for item in self.items])

    @cached_property
    def _all_plain(self) -> bool:
        return bool(self._is_plain.all())

    def _is_encoded(self, table: Any) -> bool:
        return type(table) is np.ndarray and table.dtype == np.float64 and self._all_plain

    @classmethod
    def learn(cls, table: Any, categorical_features: Any = None) -> tuple[Self, np.ndarray]:
        """Describe a table's columns, and encode it. The result may share the caller's memory."""
        names = tables.column_names(table)
        listed = categorical_mask(categorical_features, names)
        values, unread = _read_numbers(table, ~listed)
        items = list(map(Column, names))
        for index, raw in _read_some(table, unread, names):
            items[index] = _describe(names[index], raw, listed[index])
            values[:, index] = items[index].encode(raw)
        if len(items) == 1:
            refuse_unsplit_lines(names[0], items[0].labels)
        low, high, has_missing = extremes(values)
        if np.isinf([low, high]).any():
            _refuse_infinity(values, names)
        quantiles, counts = summaries(values, low, high)
        described = map(_with_summary, items, has_missing.tolist(), quantiles, counts)
        return cls(tuple(described)), values

    def encode(self, table: Any, first_row: int = 0) -> np.ndarray:
        """A table as (n_rows, n_columns) float64. The result may share the caller's memory.

        Errors number its rows from `first_row`.
        """
        if self._is_encoded(table):
            _refuse_infinity(table, self._names, first_row)
            return table
        if tables.is_frame(table) and len(table) <= _MOST_ROWS_BY_CELL:
            rows = tables.python_rows(table)
            values = np.array([list(map(Column.encode_cell, self, row)) for row in rows], float)
            unread = np.isinf(values).any(axis=0).nonzero()[0]
        else:
            values, unread = _read_numbers(table, self._is_plain)
            _refuse_infinity(values, self._names, first_row)
        for index, raw in _read_some(table, unread, self._names, first_row):
            values[:, index] = self.items[index].encode(raw)
        return values

    def encode_blocks(self, table: Any) -> Iterator[np.ndarray]:
        """Encode a table; a large one of numbers in blocks of rows, so that it is never copied."""
        n_rows, size = table.shape[0], max(_BLOCK_CELLS // table.shape[1], _MOST_ROWS_BY_CELL)
        # Labels would be matched anew in every block.
        if n_rows <= size or self._is_encoded(table) or not tables.numeric_columns(table).all():
            return iter([self.encode(table)])
        return (
            self.encode(tables.row_range(table, slice(first, first + size)), first)
            for first in range(0, n_rows, size)
        )


def _read_numbers(table: Any, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix that holds the wanted columns of plain numbers, and the columns left to fill."""
    together = wanted & tables.numeric_columns(table)
    if together.all():
        return tables.as_floats(table), _NO_COLUMNS
    values = np.zeros(table.shape, order="F")
    together &= len(values) <= _MOST_ROWS_COPIED_TOGETHER
    if len(indices := together.nonzero()[0]):
        values[:, indices] = tables.as_floats(tables.take_columns(table, indices))
    return values, (~together).nonzero()[0]


def _read_some(
    table: Any, indices: np.ndarray, names: list[str], first_row: int = 0
) -> Iterator[tuple[int, RawColumn]]:
    if not len(indices):
        return
    raws = tables.read_columns(tables.take_columns(table, indices), [names[i] for i in indices])
    for index, raw in zip(indices.tolist(), raws, strict=True):
        if raw.kind == "number":
            _refuse_infinity(raw.values[:, None], [names[index]], first_row)
        yield index, raw


def _refuse_infinity(values: np.ndarray, names: list[str], first_row: int = 0) -> None:
    if (infinite := np.isinf(values)).any():
        row, index = np.argwhere(infinite)[0]
        raise ValueError(
            f"Column {names[index]!r} contains infinity, first in row {first_row + row}. "
            "Replace it with a number, or with NaN for a missing value."
        )


def _describe(name: str, raw: RawColumn, listed: bool) -> Column:
    if raw.is_empty():
        return Column(name)
    if listed and not raw.labels:
        if raw.kind not in _PLAIN_NUMBERS:
            raise ValueError(f"`categorical_features` lists {name!r}, a {raw.kind} column.")
        raw = _numbers_as_labels(raw)
    if not raw.labels:
        return Column(name, raw.kind)
    counts = np.bincount(raw.values + 1, minlength=len(raw.labels) + 1)
    shares = dict(zip(raw.labels, (counts[1:] / len(raw.values)).tolist(), strict=True))
    labels = [label for label in raw.labels if shares[label]]
    kind: Kind = "category" if listed else raw.kind
    if kind == "category":
        texts = [label for label in labels if isinstance(label, str)]
        labels = [*sorted(label for label in labels if not isinstance(label, str)), *sorted(texts)]
    declared = listed or raw.declared
    if not declared:
        refuse_disguised_values(name, labels)
    is_free = len(labels) >= max(_FEWEST_IDENTIFIERS, 0.9 * counts[1:].sum())
    if not is_free and (pair := find_respelling(labels)):
        message = f"Column {name!r} holds both {pair[1]!r} and {pair[0]!r}"
        if not declared:
            raise ValueError(
                f"{message}, which differ only in case, padding, Unicode form or type. Spell them "
                "alike or, if they are different categories, list the column in "
                "`categorical_features`."
            )
        warnings.warn(f"{message}; they count as different categories.", stacklevel=2)
    # An ordered label keeps its rank even if no training row has it.
    known = raw.labels if kind == "ordered" else tuple(labels)
    return Column(name, kind, known, is_free=bool(is_free), shares=tuple(shares[k] for k in known))


def _with_summary(item: Column, has_missing: bool, quantiles: list[float], count: int) -> Column:
    return replace(
        item,
        has_missing=has_missing,
        is_free=item.is_free or not count,
        quantiles=tuple(quantiles) if count and item.kind != "category" else (),
        n_distinct=len(item.labels) or count,
    )


def _numbers_as_labels(raw: RawColumn) -> RawColumn:
    present = ~np.isnan(raw.values)
    distinct = np.unique(raw.values[present])
    labels = tuple(
        bool(value) if raw.kind == "boolean" else int(value) if value.is_integer() else value
        for value in distinct.tolist()
    )
    return RawColumn("category", np.where(present, distinct.searchsorted(raw.values), -1), labels)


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
    places: dict[Any, int] = {key: i for i, name in enumerate(names) for key in (i, name)}
    for key in categorical_features:
        if key not in places:
            raise ValueError(f"`categorical_features` lists {key!r}, which is not a column of X.")
        mask[places[key]] = True
    return mask
