"""Pooling the labels of a mostly unique column, such as names, notes or identifiers.

A label of one row says nothing about other rows. But such labels together are the best guide to
the labels that training did not see, so both become one category, `OTHER_LABEL`. A tree can then
test whether the column has a value at all, and test its few common labels.
"""

from dataclasses import replace

import numpy as np

from softwood.core.columns import OTHER_LABEL, Column, Columns
from softwood.data.dataset import Dataset

_FEWEST_UNIQUE_LABELS = 20


def is_mostly_unique(n_unique: int, n_labels: int) -> bool:
    """Whether a column has enough labels of one row for those to be pooled."""
    return n_unique >= max(_FEWEST_UNIQUE_LABELS, n_labels / 2)


def pool_unique_labels(data: Dataset) -> Dataset:
    """Pool the unique labels of each mostly unique column.

    `data.values` is changed in place: with a column of labels, it is never the caller's array.
    """
    items, distinct = list(data.columns), data.distinct
    for index in np.flatnonzero(data.columns.n_categories >= _FEWEST_UNIQUE_LABELS).tolist():
        codes, labels = data.values[:, index], items[index].labels
        # A missing value takes one more code.
        of_distinct = np.fmin(codes[distinct.first], len(labels)).astype(np.intp)
        counts = np.bincount(of_distinct, distinct.counts, len(labels))[: len(labels)]
        if is_mostly_unique(int(np.sum(counts == 1)), int(np.sum(counts > 0))):
            is_common = (counts > 1) & [label != OTHER_LABEL for label in labels]
            items[index] = _pooled(items[index], is_common)
            recode = np.where(is_common, np.cumsum(is_common) - 1, is_common.sum())
            codes[:] = np.append(recode, np.nan)[of_distinct[distinct.of_row]]
    return replace(data, columns=Columns(tuple(items)))


def _pooled(column: Column, is_common: np.ndarray) -> Column:
    common = np.flatnonzero(is_common).tolist()
    labels = (*(column.labels[code] for code in common), OTHER_LABEL)
    other_share = min(float(np.sum(column.shares, where=~is_common)), 1.0)
    shares = (*(column.shares[code] for code in common), other_share)
    return replace(column, labels=labels, shares=shares, n_distinct=len(labels))
