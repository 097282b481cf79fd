"""Encoding a table as the matrix of floats that a tree reads.

Numbers keep the user's units. Booleans are 0 and 1, dates are seconds since 1970 in UTC, and
durations are seconds. A label is its index in `Column.labels`, or `NEW_LABEL`. Missing is NaN.
Tables come from `tables.as_table`, and a result may share the caller's memory.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from softwood.core.columns import NUMERIC_KINDS, Column, Columns
from softwood.core.labels import as_label, label_key
from softwood.core.tree import LEAF, Tree, per_tree
from softwood.data.cells import RawColumn
from softwood.data.frames import as_number_array, python_rows
from softwood.data.spelling import refuse_disguised_values
from softwood.data.tables import Reader, is_frame, refuse_large_sparse
from softwood.utils.blocks import CACHE_CELLS, block_rows, slices

# Taking a column out of a frame costs as much as encoding this many of its cells in Python.
_MAX_ROWS_BY_CELL = 64
# Every whole number below this is exact in float32.
_MIN_ROUNDED_FLOAT = 2**24


def encode(columns: Columns, table: Any, tree: Tree | None = None) -> np.ndarray:
    """A table as (n_rows, n_columns) float64.

    Given a `tree`, a column that none of its splits reads is missing if it cannot be encoded.
    """
    if _is_encoded(columns, table):
        return table
    refuse_large_sparse(table)
    indices = np.arange(len(columns))
    try:
        return _encode(columns, table, indices)
    except (TypeError, ValueError):
        if tree is None:
            raise
    values = np.full(table.shape, np.nan)
    for index in indices:
        try:
            values[:, [index]] = _encode(columns, table, indices[[index]])
        except (TypeError, ValueError):
            if index in tree.column:
                raise
    return values


def encode_for_tree(columns: Columns, table: Any, tree: Tree) -> tuple[Tree, Iterator[np.ndarray]]:
    """Encode only the columns that a tree's splits read, in blocks of rows.

    Returns the tree with its columns renumbered to those of the blocks, and the blocks.
    """
    if _is_encoded(columns, table):
        return tree, iter([table])
    narrowed, indices = _narrowed(tree)
    if not len(indices):
        return narrowed, iter([np.zeros((table.shape[0], 1))])
    if len(indices) == len(columns):
        narrowed = tree  # Its numbers stay, and so do the tables that were built for it.
    return narrowed, encode_blocks(columns, table, indices)


def encode_blocks(columns: Columns, table: Any, indices: np.ndarray) -> Iterator[np.ndarray]:
    """The columns at the ascending `indices` in blocks of rows, so that no table is copied."""
    # A frame is read column by column, at a fixed cost for each.
    size = block_rows(1 if is_frame(table) else len(indices))
    if table.shape[0] <= size:
        yield _encode(columns, table, indices)
        return
    for rows in slices(table.shape[0], size):
        yield _encode(columns, getattr(table, "iloc", table)[rows], indices, rows.start)


def encode_column(column: Column, raw: RawColumn) -> np.ndarray:
    """One column as (n_rows,) float64."""
    if column.labels and raw.labels:
        return _encode_labels(column, raw)
    if raw.kind == column.kind or {raw.kind, column.kind} <= set(NUMERIC_KINDS):
        return raw.values
    if column.is_free or raw.is_empty():
        return np.full(len(raw.values), np.nan)
    found = f"{raw.kind} values"
    if raw.labels:
        texts = [label for label in raw.labels if isinstance(label, str)]
        if column.kind in NUMERIC_KINDS:
            if not texts:
                return np.array([*raw.labels, np.nan], dtype=np.float64)[raw.values]
            refuse_disguised_values(column.name, raw.labels)
        found = f"labels such as {(texts or raw.labels)[0]!r}"
    raise ValueError(
        f"Column {column.name!r} held {column.kind} values in fit, but now holds {found}."
    )


def refuse_infinity(values: np.ndarray, names: list[str], first_row: int = 0) -> None:
    """Raise if a matrix holds infinity. The error numbers its rows from `first_row`."""
    infinite = np.isinf(values)
    if infinite.any():
        row, index = np.argwhere(infinite)[0]
        raise ValueError(
            f"Column {names[index]!r} contains infinity, first in row {first_row + row}. "
            "Replace it with a number, or with NaN for a missing value."
        )


@per_tree
def _narrowed(tree: Tree) -> tuple[Tree, np.ndarray]:
    """The tree with the columns of its splits numbered from zero, and their former indices."""
    indices = np.unique(tree.column[tree.splits])
    column = np.where(tree.column == LEAF, LEAF, indices.searchsorted(tree.column))
    return replace(tree, column=column.astype(tree.column.dtype)), indices


def _is_encoded(columns: Columns, table: Any) -> bool:
    is_float64 = type(table) is np.ndarray and table.dtype == np.float64
    return is_float64 and bool(columns.is_numeric.all()) and not np.isinf(table).any()


def _encode(columns: Columns, table: Any, indices: np.ndarray, first_row: int = 0) -> np.ndarray:
    """The columns at the ascending `indices`, as (n_rows, len(indices)).

    As much as possible is converted in one step, and the rest goes through `encode_column`.
    """
    n_rows, n_columns = table.shape
    if columns.has_only_numbers and n_rows * n_columns <= CACHE_CELLS:
        table = as_number_array(table)
    if n_rows <= _MAX_ROWS_BY_CELL and is_frame(table):
        chosen = [(index, columns[index]) for index in indices.tolist()]
        rows = python_rows(table)
        cells = [[_encode_cell(column, row[index]) for index, column in chosen] for row in rows]
        values = np.array(cells, dtype=np.float64)
        left = np.flatnonzero((values == np.inf).any(axis=0))
        if not len(left):
            return values
        reader = Reader(table)
    else:
        reader = Reader(table)
        values, left = reader.numbers(indices, columns.is_numeric[indices])
        if len(left) < len(indices) and np.isinf(values).any():
            refuse_infinity(values, [columns.names[index] for index in indices], first_row)
    for position, index in zip(left.tolist(), indices[left].tolist(), strict=True):
        column = columns[index]
        raw = reader.column(index, column.name, as_labels=bool(column.labels))
        if raw.kind == "number":
            refuse_infinity(raw.values[:, None], [column.name], first_row)
        values[:, position] = encode_column(column, raw)
    return values


def _encode_cell(column: Column, cell: Any) -> float:
    """The code of a plain number, a label or None. Infinity leaves the cell to `encode_column`."""
    kind = type(cell)
    if kind not in (float, str, int, bool):
        return np.nan if cell is None else np.inf
    if not column.labels:
        is_plain = column.kind in NUMERIC_KINDS and kind is not str and not abs(cell) > 1e308
        return cell if is_plain else np.inf
    if kind is float and abs(cell) >= _MIN_ROUNDED_FLOAT:
        return np.inf
    label = as_label(cell)
    return np.nan if label is None else column.label_index.find(label)


def _encode_labels(column: Column, raw: RawColumn) -> np.ndarray:
    if raw.rounded is not None:
        _refuse_lost_digits(column, raw.rounded)
    # A categorical dtype may list labels that no row has, and those must not be refused.
    is_used = np.zeros(len(raw.labels) + 1, dtype=bool)
    is_used[raw.values] = True
    codes = np.full(len(is_used), np.nan)
    used = np.flatnonzero(is_used[:-1])
    codes[used] = [column.label_index.find(raw.labels[code]) for code in used.tolist()]
    return codes[raw.values]


def _refuse_lost_digits(column: Column, rounded: Any) -> None:
    """Raise if the type of a rounded cell cannot hold one of the column's integer labels."""
    dtype = np.asarray(rounded).dtype
    largest = int(np.finfo(dtype).max)
    for label in column.labels:
        key = label_key(label)
        if isinstance(key, int) and abs(key) <= largest and int(dtype.type(key)) != key:
            raise ValueError(
                f"Column {column.name!r} held integers in fit, such as {label!r}, but now holds "
                f"{dtype} values, which lose their last digits. Read it as integers or as text."
            )
