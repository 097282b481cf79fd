"""The shares of a long block of rows, one split at a time, so that they stay in the cache.

The arithmetic is that of `softwood.core.splits.right_shares`, to the last bit.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softwood.core.splits import NEW_LABEL
from softwood.core.tree import Tree, per_tree
from softwood.propagation.slots import Slots, label_shares


class _BlockColumn:
    """One encoded column of a block, with what several splits need to know of it."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = np.ascontiguousarray(x)
        self.is_complete = bool(self.x.min() > NEW_LABEL)

    @cached_property
    def missing(self) -> np.ndarray:
        return np.flatnonzero(np.isnan(self.x))

    @cached_property
    def new(self) -> np.ndarray:
        return np.flatnonzero(self.x == NEW_LABEL)


class _LabelTables(NamedTuple):
    slots: dict[int, Slots]  # by column
    shares: dict[int, np.ndarray]  # by split, one per slot


@per_tree
def _label_tables(tree: Tree) -> _LabelTables:
    tables, labelled = _LabelTables({}, {}), np.flatnonzero(tree.is_categorical)
    for index in np.unique(tree.column[labelled]).tolist():
        splits = labelled[tree.column[labelled] == index]
        tables.slots[index], shares = label_shares(tree, splits)
        tables.shares.update(zip(splits.tolist(), shares, strict=True))
    return tables


def streamed_shares(tree: Tree, splits: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
    """For each of `splits` in turn, a new (n_rows,) array of the shares that go right."""
    by_label = _label_tables(tree)
    slots = {index: column.find(values[:, index]) for index, column in by_label.slots.items()}
    numeric = tree.column[splits[~tree.is_categorical[splits]]]
    columns = {index: _BlockColumn(values[:, index]) for index in set(numeric.tolist())}
    half_widths = tree.width[splits] / 2
    starts, ends = tree.position[splits] - half_widths, tree.position[splits] + half_widths
    per_split = splits, tree.column[splits], tree.is_categorical[splits], starts, ends
    for split, index, is_category, start, end in zip(*(a.tolist() for a in per_split), strict=True):
        if is_category:
            yield by_label.shares[split].take(slots[index], mode="clip")
            continue
        column = columns[index]
        if end > start:
            shares = column.x.clip(start, end)
            shares -= start
            shares /= end - start
        else:
            shares = (column.x > tree.position[split]).astype(np.float64)
        if not column.is_complete:
            shares[column.missing] = tree.missing_share[split]
            shares[column.new] = tree.training_share[split]
        yield shares
