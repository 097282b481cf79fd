"""Cutting rows into blocks."""

from collections.abc import Iterator

# Working arrays of this many numbers stay in the processor's cache.
CACHE_CELLS = 1 << 18
# Below this many rows, a block's time goes to calls and not to arithmetic.
_MIN_ROWS = 1024
# Where only a few columns are at work at a time, this many rows of them stay in the cache.
STREAM_ROWS = 1 << 14


def block_rows(cells_per_row: int) -> int:
    """How many rows to work on at once."""
    return max(CACHE_CELLS // max(cells_per_row, 1), _MIN_ROWS)


def row_blocks(n_rows: int, cells_per_row: int) -> Iterator[slice]:
    """Slices of rows whose working arrays stay near the size of the processor's cache."""
    return slices(n_rows, block_rows(cells_per_row))


def slices(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))
