"""The shares of a long block of rows, one test at a time, so that they stay in the cache.

The arithmetic is that of `softwood.core.splits.right_shares`, to the last bit.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from softwood.core.splits import NEW_LABEL, right_shares
from softwood.core.tree import Tree
from softwood.utils.blocks import CACHE_CELLS, slices


class _BlockColumn:
    """One encoded column of a block, with what several tests need to know of it."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = np.ascontiguousarray(x)
        self.is_complete = bool(self.x.min() > NEW_LABEL)

    @cached_property
    def missing(self) -> np.ndarray:
        return np.flatnonzero(np.isnan(self.x))

    @cached_property
    def new(self) -> np.ndarray:
        return np.flatnonzero(self.x == NEW_LABEL)

    def category_shares(self, tree: Tree, tests: np.ndarray) -> Iterator[np.ndarray]:
        """The shares at each of this column's category tests, looked up by the labels met."""
        slots = np.fmax(self.x + 2, 0).astype(np.intp)
        slots[self.missing] = 1
        is_met = np.bincount(slots, minlength=2) > 0
        met = np.append([NEW_LABEL, np.nan], np.arange(len(is_met) - 2))[is_met]
        places = (is_met.cumsum() - 1).take(slots)
        for some in slices(len(tests), CACHE_CELLS // len(met) + 1):
            for table in right_shares(tree, tests[some], np.tile(met, (len(tests[some]), 1))):
                yield table.take(places, mode="clip")


def streamed_shares(tree: Tree, tests: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
    """For each of `tests` in turn, a new (n_rows,) array of the shares that go right."""
    columns = {index: _BlockColumn(values[:, index]) for index in set(tree.column[tests].tolist())}
    labelled = tests[tree.tests_categories[tests]]
    lookups = {
        index: columns[index].category_shares(tree, labelled[tree.column[labelled] == index])
        for index in set(tree.column[labelled].tolist())
    }
    half_widths = tree.width[tests] / 2
    starts, ends = tree.position[tests] - half_widths, tree.position[tests] + half_widths
    per_test = tests, tree.column[tests], tree.tests_categories[tests], starts, ends
    for test, index, is_category, start, end in zip(*(a.tolist() for a in per_test), strict=True):
        if is_category:
            yield next(lookups[index])
            continue
        column = columns[index]
        if end > start:
            shares = column.x.clip(start, end)
            shares -= start
            shares /= end - start
        else:
            shares = (column.x > tree.position[test]).astype(np.float64)
        if not column.is_complete:
            shares[column.missing] = tree.missing_share[test]
            shares[column.new] = tree.training_share[test]
        yield shares
