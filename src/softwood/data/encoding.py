"""Encoding a table as the matrix of floats that a tree reads.

Numbers keep the user's units. Booleans are 0 and 1, dates are seconds since 1970 in UTC, and
durations are seconds. A label is its index in `Column.labels`, or `NEW_LABEL`. Missing is NaN.
Tables come from `tables.as_table`, and a result may share the caller's memory.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from softwood.core.columns import NUMERIC_KINDS, Column, Columns
from softwood.core.labels import as_label, label_key
from softwood.core.splits import NEW_LABEL
from softwood.core.tree import LEAF, Tree, per_tree
from softwood.data.cells import RawColumn
from softwood.data.frames import as_number_array, python_rows
from softwood.data.spelling import refuse_disguised_values
from softwood.data.tables import Reader, is_frame, refuse_large_sparse
from softwood.utils.blocks import CACHE_CELLS, block_rows, row_blocks

# Taking a column out of a frame costs as much as encoding this many of its cells in Python.
_MAX_ROWS_BY_CELL = 64
# Every whole number below this is exact in float32.
_MIN_ROUNDED_FLOAT = 2**24


def encode(columns: Columns, table: Any, tree: Tree | None = None) -> np.ndarray:
    """A table as (n_rows, n_columns) float64.

    Given a `tree`, a column that it does not split is never refused: if unreadable, it is missing.
    """
    if _is_encoded(columns, table):
        return table
    refuse_large_sparse(table)
    try:
        return _encode_some(columns, table, np.arange(len(columns)))
    except (TypeError, ValueError):
        if tree is None:
            raise
    values = np.full(table.shape, np.nan)
    tested = _narrowed(tree)[1]
    values[:, tested] = _encode_some(columns, table, tested)
    for index in np.setdiff1d(np.arange(len(columns)), tested):
        with suppress(TypeError, ValueError):
            values[:, [index]] = _encode_some(columns, table, np.array([index]))
    return values


def encode_tested(columns: Columns, table: Any, tree: Tree) -> tuple[Tree, Iterator[np.ndarray]]:
    """Encode only what a tree splits, in blocks of rows, so that a large table is never copied.

    Returns the tree with its columns renumbered to those of the blocks, and the blocks.
    """
    if _is_encoded(columns, table):
        return tree, iter([table])
    narrowed, tested = _narrowed(tree)
    if not len(tested):
        return narrowed, iter([np.zeros((table.shape[0], 1))])
    return narrowed, _blocks(columns, table, tested)


def encode_blocks(columns: Columns, table: Any, indices: np.ndarray) -> Iterator[np.ndarray]:
    """Blocks of rows, as (n_block_rows, n_columns). Only the ascending `indices` need be read."""
    if _is_encoded(columns, table):
        yield table
        return
    for block in _blocks(columns, table, indices):
        for rows in row_blocks(len(block), len(columns)):
            values = np.zeros((len(block[rows]), len(columns)), order="F")
            values[:, indices] = block[rows]
            yield values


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
    """The tree with its tested columns numbered from zero, and their former indices."""
    tested = np.unique(tree.column[tree.splits])
    column = np.where(tree.column == LEAF, LEAF, tested.searchsorted(tree.column))
    return replace(tree, column=column.astype(tree.column.dtype)), tested


def _is_encoded(columns: Columns, table: Any) -> bool:
    is_float64 = type(table) is np.ndarray and table.dtype == np.float64
    return is_float64 and bool(columns.is_numeric.all()) and not np.isinf(table).any()


def _blocks(columns: Columns, table: Any, indices: np.ndarray) -> Iterator[np.ndarray]:
    # A frame is read column by column, at a fixed cost for each.
    size = block_rows(1 if is_frame(table) else len(indices))
    if table.shape[0] <= size:
        yield _encode_some(columns, table, indices)
        return
    reader = Reader(table)
    for first in range(0, table.shape[0], size):
        yield _encode_by_column(columns, reader.rows(slice(first, first + size)), indices, first)


def _encode_some(columns: Columns, table: Any, indices: np.ndarray) -> np.ndarray:
    """The columns at the ascending `indices`, as (n_rows, len(indices))."""
    n_rows, n_columns = table.shape
    if columns.has_only_numbers and n_rows * n_columns <= CACHE_CELLS:
        table = as_number_array(table)
    is_small = n_rows <= _MAX_ROWS_BY_CELL
    if not (is_small and is_frame(table)):
        return _encode_by_column(columns, Reader(table), indices)
    rows = python_rows(table)
    chosen = [(index, columns[index]) for index in indices.tolist()]
    cells = [[_encode_cell(column, row[index]) for index, column in chosen] for row in rows]
    values = np.array(cells, dtype=np.float64)
    left = np.flatnonzero((values == np.inf).any(axis=0))
    if len(left):
        values[:, left] = _encode_by_column(columns, Reader(table), indices[left])
    return values


def _encode_by_column(
    columns: Columns, reader: Reader, indices: np.ndarray, first_row: int = 0
) -> np.ndarray:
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
    """The code of a plain number, a label or a gap. Infinity leaves the cell to `encode_column`."""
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
    index = column.label_index
    if raw.rounded is not None:
        _refuse_lost_digits(column, raw.rounded)
    codes = np.array([*map(index.codes.get, raw.labels, repeat(NEW_LABEL)), np.nan])
    is_unknown = codes == NEW_LABEL
    if is_unknown.any():
        # A categorical dtype may list labels that no row has.
        is_used = np.zeros(len(codes), dtype=bool)
        is_used[raw.values] = True
        unknown = np.flatnonzero(is_unknown & is_used)
        codes[unknown] = [index.find(raw.labels[code]) for code in unknown.tolist()]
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
