"""What a model knows of its input columns, and their encoding as one matrix of floats.

Numbers keep the user's units. Booleans are 0 and 1, dates are seconds since 1970 in UTC, and
durations are seconds. A label is its index in `Column.labels`, or `NEW_LABEL`. Missing is NaN.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from softwood.core.propagation import row_blocks
from softwood.core.spelling import find_respelling, refuse_disguised_values
from softwood.core.splits import NEW_LABEL
from softwood.core.tables import (
    Kind,
    Label,
    RawColumn,
    column_names,
    numeric_matrix,
    read_columns,
)

_FEWEST_IDENTIFIERS = 100
_QUANTILE_LEVELS = np.linspace(0, 1, 21)
_SUMMARY_ROWS = 2000
_PLAIN_NUMBERS = ("number", "boolean")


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

    def _encode_labels(self, raw: RawColumn) -> np.ndarray:
        codes = np.array([*(self._codes.get(label, NEW_LABEL) for label in raw.labels), np.nan])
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
    def _all_numbers(self) -> bool:
        return all(item.kind in _PLAIN_NUMBERS for item in self.items)

    @classmethod
    def learn(cls, table: Any, categorical_features: Any = None) -> tuple[Self, np.ndarray]:
        """Describe a table's columns, and encode it. The result may share the caller's memory."""
        names = column_names(table)
        listed = _categorical_mask(categorical_features, names)
        values = None if listed.any() else numeric_matrix(table)
        if values is not None:
            _refuse_infinity(values, names)
            items = list(map(Column, names))
        else:
            values, items = np.empty(table.shape, order="F"), []
            for index, raw in enumerate(_read_finite(table, names)):
                items.append(_describe(names[index], raw, listed[index]))
                values[:, index] = items[index].encode(raw)
        return cls(tuple(_summarise(items, values))), values

    def encode(self, table: Any) -> np.ndarray:
        """A table as (n_rows, n_columns) float64. The result may share the caller's memory."""
        names = [item.name for item in self.items]
        if self._all_numbers and (values := numeric_matrix(table)) is not None:
            _refuse_infinity(values, names)
            return values
        values = np.empty(table.shape, order="F")
        for index, raw in enumerate(_read_finite(table, names)):
            values[:, index] = self.items[index].encode(raw)
        return values

    def encode_blocks(self, table: Any) -> Iterator[np.ndarray]:
        """Encode a table; a sparse one in blocks of rows, so that it is never dense as a whole."""
        if not sparse.issparse(table):
            return iter([self.encode(table)])
        return (self.encode(table[rows]) for rows in row_blocks(*table.shape))


def _read_finite(table: Any, names: list[str]) -> Iterator[RawColumn]:
    for name, raw in zip(names, read_columns(table), strict=True):
        if raw.kind == "number":
            _refuse_infinity(raw.values[:, None], [name])
        yield raw


def _refuse_infinity(values: np.ndarray, names: list[str]) -> None:
    if (infinite := np.isinf(values)).any():
        row, index = np.argwhere(infinite)[0]
        raise ValueError(
            f"Column {names[index]!r} contains infinity, first in row {row}. "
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
        labels.sort(key=lambda label: (isinstance(label, str), label))
    declared = listed or raw.declared
    if not declared:
        refuse_disguised_values(name, labels)
    is_free = len(labels) >= max(_FEWEST_IDENTIFIERS, 0.9 * counts[1:].sum())
    if not is_free and (pair := find_respelling(labels)):
        message = f"Column {name!r} holds both {pair[1]!r} and {pair[0]!r}"
        if not declared:
            raise ValueError(
                f"{message}, which differ only in case, padding or type. Spell them alike or, if "
                "they are different categories, list the column in `categorical_features`."
            )
        warnings.warn(f"{message}; they count as different categories.", stacklevel=2)
    # An ordered label keeps its rank even if no training row has it.
    known = raw.labels if kind == "ordered" else tuple(labels)
    return Column(name, kind, known, is_free=bool(is_free), shares=tuple(shares[k] for k in known))


def _summarise(items: list[Column], values: np.ndarray) -> Iterator[Column]:
    """Add to each column what its encoded values show."""
    has_missing = np.isnan(values.max(axis=0)).tolist()
    extremes = [np.fmin.reduce(values), np.fmax.reduce(values)]
    sample = np.sort(np.vstack([values[:: 1 + len(values) // _SUMMARY_ROWS], *extremes]).T)
    last = (~np.isnan(sample)).sum(axis=1) - 1
    ranks = np.rint(last[:, None] * _QUANTILE_LEVELS).astype(np.intp)
    quantiles = np.take_along_axis(sample, ranks, axis=1).tolist()
    counts = ((sample[:, 1:] > sample[:, :-1]).sum(axis=1) + (last >= 0)).tolist()
    for index, item in enumerate(items):
        count, column = counts[index], values[:, index]
        if count == 2:
            count += bool(((column > extremes[0][index]) & (column < extremes[1][index])).any())
        yield replace(
            item,
            has_missing=has_missing[index],
            is_free=item.is_free or not count,
            quantiles=tuple(quantiles[index]) if count and item.kind != "category" else (),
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


def _categorical_mask(categorical_features: Any, names: list[str]) -> np.ndarray:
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
