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
    candidates = np.flatnonzero(data.columns.n_categories >= _FEWEST_UNIQUE_LABELS).tolist()
    common_labels = {index: _common_labels(data, index) for index in candidates}
    items = list(data.columns)
    for index, is_common in common_labels.items():
        if is_common is None:
            continue
        items[index] = _pooled(items[index], is_common)
        recode = np.where(is_common, np.cumsum(is_common) - 1, is_common.sum())
        codes = data.values[:, index]
        present = ~np.isnan(codes)
        codes[present] = recode[codes[present].astype(np.intp)]
    return replace(data, columns=Columns(tuple(items))) if candidates else data


def _common_labels(data: Dataset, index: int) -> np.ndarray | None:
    """Whether each label of a column has several observations; None if most labels have.

    Equal rows are copies of one observation, so that whole weights and repeated rows agree. The
    exception is a frequency table of this column alone, where observations cannot but be equal.
    """
    n_labels = len(data.columns[index].labels)
    rows = np.flatnonzero(~np.isnan(data.values[:, index]))
    codes = data.values[rows, index].astype(np.intp)
    totals = np.bincount(codes, data.weight[rows], n_labels)
    example = np.zeros(n_labels, dtype=np.intp)
    example[codes] = rows
    others = [values for other, values in enumerate(data.values.T) if other != index]
    is_common = np.zeros(n_labels, dtype=bool)
    for values in [*data.target.reshape(len(data), -1).T, *others]:
        is_common[codes[_differ(values[rows], values[example[codes]])]] = True
        undecided = ~is_common[codes] & (rows != example[codes])
        rows, codes = rows[undecided], codes[undecided]
        if not len(rows):
            break
    if not any(_differ(values, values[0]).any() for values in others):
        are_counts = (data.weight == np.rint(data.weight)).all()
        is_common |= (totals > 1) & are_counts
    if OTHER_LABEL in data.columns[index].labels:
        is_common[data.columns[index].labels.index(OTHER_LABEL)] = False
    n_seen = int(np.count_nonzero(totals))
    n_unique = n_seen - int(is_common.sum())
    return is_common if is_mostly_unique(n_unique, n_seen) else None


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first != second) & ~(np.isnan(first) & np.isnan(second))


def _pooled(column: Column, is_common: np.ndarray) -> Column:
    common = np.flatnonzero(is_common).tolist()
    labels = (*(column.labels[code] for code in common), OTHER_LABEL)
    other_share = min(float(np.sum(column.shares, where=~is_common)), 1.0)
    shares = (*(column.shares[code] for code in common), other_share)
    return replace(column, labels=labels, shares=shares, n_distinct=len(labels))
