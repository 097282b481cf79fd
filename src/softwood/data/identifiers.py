"""Pooling the labels of a mostly unique column, such as names, notes or identifiers.

A label of one row says nothing about other rows. But such labels together are the best guide to
the labels that training did not see, so both become one category, `OTHER_LABEL`. A tree can then
test whether the column has a value at all, and test its few common labels.
"""

from dataclasses import replace

import numpy as np

from softwood.core.columns import OTHER_LABEL, Column, Columns
from softwood.data.dataset import Dataset
from softwood.data.merging import DistinctRows

_FEWEST_UNIQUE_LABELS = 20


def is_mostly_unique(n_unique: int, n_labels: int) -> bool:
    """Whether a column has enough labels of one row for those to be pooled."""
    return n_unique >= max(_FEWEST_UNIQUE_LABELS, n_labels / 2)


def pool_unique_labels(data: Dataset) -> Dataset:
    """Pool the unique labels of each mostly unique column.

    `data.values` is changed in place: with a column of labels, it is never the caller's array.
    """
    labelled = np.flatnonzero(data.columns.n_categories >= _FEWEST_UNIQUE_LABELS).tolist()
    candidates = [index for index in labelled if _may_be_mostly_unique(data, index)]
    if not candidates:
        return data
    # Counting observations, not rows, treats whole weights and repeated rows alike.
    distinct = DistinctRows.of(data)
    n_observations = np.zeros(len(data))
    n_observations[distinct.first] = distinct.observations(data)[0]
    items = list(data.columns)
    for index in candidates:
        rows, codes = _present_codes(data, index)
        labels = items[index].labels
        counts = np.bincount(codes, n_observations[rows], len(labels))
        if is_mostly_unique(int(np.sum(counts == 1)), int(np.sum(counts > 0))):
            is_common = (counts > 1) & [label != OTHER_LABEL for label in labels]
            items[index] = _pooled(items[index], is_common)
            recode = np.where(is_common, np.cumsum(is_common) - 1, is_common.sum())
            data.values[rows, index] = recode[codes]
    return replace(data, columns=Columns(tuple(items)))


def _may_be_mostly_unique(data: Dataset, index: int) -> bool:
    """A quick test: a label that occurs with two targets has more than one observation."""
    rows, codes = _present_codes(data, index)
    target = data.target.reshape(len(data), -1)[rows, 0]
    example = np.zeros(len(data.columns[index].labels))
    example[codes] = target
    n_seen = int(np.count_nonzero(np.bincount(codes)))
    n_varied = int(np.count_nonzero(np.bincount(codes, target != example[codes])))
    return is_mostly_unique(n_seen - n_varied, n_seen)


def _present_codes(data: Dataset, index: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero(~np.isnan(data.values[:, index]))
    return rows, data.values[rows, index].astype(np.intp)


def _pooled(column: Column, is_common: np.ndarray) -> Column:
    common = np.flatnonzero(is_common).tolist()
    labels = (*(column.labels[code] for code in common), OTHER_LABEL)
    other_share = min(float(np.sum(column.shares, where=~is_common)), 1.0)
    shares = (*(column.shares[code] for code in common), other_share)
    return replace(column, labels=labels, shares=shares, n_distinct=len(labels))
