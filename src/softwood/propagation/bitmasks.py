"""The sum of many small crisp trees, by one bit per leaf.

The cuts of all trees divide a column into bins. For each bin and tree, a mask holds the leaves that
a value in the bin can reach. The AND of a row's masks over the columns leaves one bit per tree. The
cost follows the numbers of columns and trees, and not that of tests. The idea is QuickScorer's
(Lucchese et al., SIGIR 2015).
"""

from typing import NamedTuple

import numpy as np

from softwood.core.caching import per_tree
from softwood.core.splits import NEW_LABEL, right_shares
from softwood.core.subtrees import levels_of_tests
from softwood.core.tree import Tree
from softwood.propagation.binning import Bins
from softwood.utils.blocks import CACHE_CELLS, STREAM_ROWS, slices

MOST_LEAVES = 64


class _ColumnMasks(NamedTuple):
    """`masks` is (2 + n_bins, n_trees), and begins with a new label's and a missing value's."""

    column: int
    bins: Bins | None  # None if the bins are category codes; the last then takes all greater codes
    masks: np.ndarray
    is_split: np.ndarray  # (2 + n_bins,) whether some test sends the bin both ways

    def slots(self, values: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(values[:, self.column])
        is_complete = x.min() > NEW_LABEL
        present = x if is_complete else np.where(x > NEW_LABEL, x, 0)
        if self.bins is None:
            slots = np.minimum(present, len(self.masks) - 3).astype(np.intp)
        else:
            slots = self.bins.find(present)
        slots += 2
        return slots if is_complete else np.where(x > NEW_LABEL, slots, np.isnan(x))


def masked_outputs(tree: Tree, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n_rows, n_outputs) outputs of a crisp sum, and the rows for which they do not hold.

    Those rows have a gap or a label that some test sends both ways.
    """
    columns, leaf_values, first_leaf = _tables(tree)
    result = np.empty((len(leaf_values), len(values)))
    is_split = np.zeros(len(values), dtype=bool)
    for block in slices(len(values), STREAM_ROWS):
        slots = [column.slots(values[block]) for column in columns]
        for column, found in zip(columns, slots, strict=True):
            is_split[block] |= column.is_split.take(found, mode="clip")
        for rows in slices(len(slots[0]), CACHE_CELLS // 4 // len(first_leaf) + 1):
            reached = columns[0].masks.take(slots[0][rows], axis=0, mode="clip")
            for column, found in zip(columns[1:], slots[1:], strict=True):
                reached &= column.masks.take(found[rows], axis=0, mode="clip")
            reached -= 1
            leaves = first_leaf + np.bitwise_count(reached)
            for output, table in zip(result[:, block], leaf_values, strict=True):
                output[rows] = table.take(leaves, mode="clip").sum(axis=1)
    return result.T, np.flatnonzero(is_split)


@per_tree
def _tables(tree: Tree) -> tuple[list[_ColumnMasks], np.ndarray, np.ndarray]:
    """Each column's masks, the (n_outputs, n_leaves) values, and each tree's first leaf there."""
    owner = tree.roots.searchsorted(tree.root_of)
    leaves = tree.leaves[np.argsort(owner[tree.leaves], kind="stable")]
    first_leaf = owner[leaves].searchsorted(np.arange(len(tree.roots)))
    bit = np.arange(len(leaves)) - first_leaf[owner[leaves]]
    below = np.zeros(tree.n_nodes, dtype=np.min_scalar_type(1 << int(bit.max())))
    below[leaves] = 1 << bit.astype(below.dtype)
    for tests in levels_of_tests(tree)[::-1]:
        below[tests] = below[tree.children[tests]].sum(axis=1)
    columns = []
    kinds = 2 * tree.column[tree.tests] + tree.tests_categories[tree.tests]
    for kind in np.unique(kinds):
        tests = tree.tests[kinds == kind]
        columns.append(_column_masks(tree, tests, owner[tests], below))
    return columns, np.ascontiguousarray(tree.value[leaves].T), first_leaf


def _column_masks(
    tree: Tree, tests: np.ndarray, owner: np.ndarray, below: np.ndarray
) -> _ColumnMasks:
    """The masks of the `tests` of one column, given their trees and the leaves below each node."""
    if tree.tests_categories[tests[0]]:
        greatest_code = tree.level_codes[tree.level_offsets[tests + 1] - 1].max()
        bins, examples = None, np.arange(greatest_code + 2.0)
    else:
        cuts = np.unique(tree.position[tests])
        cuts = cuts[np.isfinite(cuts)]
        bins, examples = Bins(cuts), np.append(cuts, np.finfo(np.float64).max)
    examples = np.append([NEW_LABEL, np.nan], examples)
    masks = np.full((len(tree.roots), len(examples)), ~below.dtype.type(0))
    is_split = np.zeros(len(examples), dtype=bool)
    for some in slices(len(tests), CACHE_CELLS // len(examples) + 1):
        shares = right_shares(tree, tests[some], np.tile(examples, (len(tests[some]), 1)))
        left, right = below[tree.children[tests[some]].T][:, :, None]
        np.bitwise_and.at(masks, owner[some], ~np.where(shares == 1, left, right))
        is_split |= ((shares > 0) & (shares < 1)).any(axis=0)
    masks &= below[tree.roots, None]
    return _ColumnMasks(tree.column[tests[0]], bins, np.ascontiguousarray(masks.T), is_split)
