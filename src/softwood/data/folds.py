"""Cross-validation folds that depend on what the rows hold, and not on how they are listed.

Reordering the rows, writing copies as whole weights, or changing a unit gives the same folds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from softwood.data.dataset import Dataset, FitData
from softwood.utils.resampling import seed_of

# A row with more than this share of a fold's weight would decide that fold if held out whole.
_MOST_SHARE_OF_FOLD = 0.25
# Equal rows are separate observations if chance alone gives a row this many expected copies.
_LEAST_CHANCE_COPIES = 0.05


class Part(NamedTuple):
    """Some rows of a training set, and the weight that each has in this part."""

    rows: np.ndarray
    weight: np.ndarray

    def of(self, data: Dataset) -> Dataset:
        return replace(data.take(self.rows), weight=self.weight)


@dataclass(frozen=True)
class FitDataWithTable(FitData):
    """The arguments of `fit`, and `X` as the user passed it, which a splitter may read."""

    table: Any


def weighted_folds(cv: Any, random_state: Any, data: FitData) -> Iterator[tuple[Part, Part]]:
    """The training and the test part of each fold; neither is empty."""
    if isinstance(cv, Integral) and data.groups is None:
        rows, weight, fold = _assign_folds(data.train, int(cv), random_state)
        splits: Any = ((fold != index, fold == index) for index in np.unique(fold) if fold.any())
    else:
        rows, weight = np.arange(len(data.train)), data.train.weight
        splits = _user_folds(cv, data)
    for train, test in splits:
        yield Part(rows[train], weight[train]), Part(rows[test], weight[test])


def _user_folds(cv: Any, data: FitData) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The folds of the user's groups, splitter or list, as rows of `data.train`."""
    if isinstance(cv, Integral) and data.groups is not None:
        cv = GroupKFold(max(2, min(int(cv), len(np.unique(data.groups)))))
    # A splitter, or a list of indices, refers to all the user's rows, those of zero weight too.
    target = _with_dropped_rows(data.train.target, data.kept)
    if isinstance(data, FitDataWithTable):
        table = data.table
    else:
        table = _with_dropped_rows(data.train.values, data.kept)
    position = np.cumsum(data.kept) - 1
    n_splits = 0
    for split in check_cv(cv).split(table, target, data.groups):
        n_splits += 1
        train, test = (position[rows][data.kept[rows]] for rows in split)
        if len(train) and len(test):
            yield train, test
    if not n_splits:
        raise ValueError(
            "`cv` gave no folds. A generator is used up by one fit: pass the splitter itself, or "
            "a list of its folds."
        )


def _with_dropped_rows(array: np.ndarray, kept: np.ndarray) -> np.ndarray:
    whole = np.zeros((len(kept), *array.shape[1:]), array.dtype)
    whole[kept] = array
    return whole


def _assign_folds(data: Dataset, n_folds: int, random_state: Any) -> tuple[np.ndarray, ...]:
    """Shuffle the distinct rows, sort them by class, and assign them to the folds round-robin.

    A row whose copies are replicates takes one turn for each copy, and so is divided into up to
    `n_folds` pieces. Other equal rows share one turn.

    Returns
    -------
    rows, weight, fold : (n_pieces,) arrays
    """
    distinct = _DistinctRows.of(data)
    order = np.random.default_rng(seed_of(random_state)).permutation(len(distinct.first))
    if data.n_classes:
        # Classes are sorted by first appearance, so that their names do not matter.
        labels = data.target[distinct.first[order]]
        _, appearance, label = np.unique(labels, return_index=True, return_inverse=True)
        order = order[np.argsort(appearance[label], kind="stable")]
    rows = np.argsort(np.argsort(order)[distinct.inverse], kind="stable")
    inverse, weight = distinct.inverse[rows], data.weight[rows]
    is_divided = _has_replicates(data, distinct, n_folds)[inverse]
    is_first_copy = np.append(True, inverse[1:] != inverse[:-1])
    n_turns = np.where(is_divided, weight, is_first_copy).astype(np.int64)
    last_turn = np.cumsum(n_turns % n_folds) - 1
    n_pieces = np.where(is_divided, np.minimum(n_turns, n_folds), 1)
    owner = np.arange(len(rows)).repeat(n_pieces)
    turns_back = np.arange(len(owner)) - (np.cumsum(n_pieces) - n_pieces)[owner]
    n_copies = (n_turns[owner] - turns_back + n_folds - 1) // n_folds
    piece_weight = np.where(is_divided[owner], n_copies, weight[owner])
    return rows[owner], piece_weight, (last_turn[owner] - turns_back) % n_folds


def _has_replicates(data: Dataset, distinct: "_DistinctRows", n_folds: int) -> np.ndarray:
    """For each distinct row, whether its copies are separate observations.

    They are if the columns have so few values that rows must coincide, if the same inputs also
    occur with another target, or if the row has a large share of all the weight. Other copies, such
    as a bootstrap's, stay in one fold, or a tree would be tested on its own training rows.
    """
    if (data.weight != np.rint(data.weight)).any():
        return np.zeros(len(distinct.first), dtype=bool)
    _, inputs, n_targets = np.unique(distinct.input_hash, return_inverse=True, return_counts=True)
    is_heavy = distinct.weight > _MOST_SHARE_OF_FOLD * distinct.weight.sum() / n_folds
    must_coincide = distinct.coincidence * len(n_targets) > _LEAST_CHANCE_COPIES
    return must_coincide | (n_targets[inputs] > 1) | is_heavy


class _DistinctRows(NamedTuple):
    """The distinct rows, in the order of a 64-bit hash of their ranks in the input columns."""

    inverse: np.ndarray  # (n_rows,) the distinct row that each row equals
    first: np.ndarray  # (n_distinct,) the first row that equals each
    weight: np.ndarray  # (n_distinct,)
    input_hash: np.ndarray  # (n_distinct,) the hash without the target
    coincidence: float  # the chance that two rows have the same inputs, were columns independent

    @classmethod
    def of(cls, data: Dataset) -> "_DistinctRows":
        input_hash = np.zeros(len(data), dtype=np.uint64)
        coincidence = 1.0
        share = data.weight / data.weight.sum()
        for ranks in _varying_ranks(data.values):
            input_hash = _mixed(input_hash, ranks)
            coincidence *= float(np.square(np.bincount(ranks, share)).sum())
        row_hash = reduce(_mixed, _varying_ranks(data.target.reshape(len(data), -1)), input_hash)
        _, first, inverse = np.unique(row_hash, return_index=True, return_inverse=True)
        by_inputs = np.argsort(input_hash[first], kind="stable")
        first, inverse = first[by_inputs], np.argsort(by_inputs)[inverse]
        weight = np.bincount(inverse, data.weight)
        return cls(inverse, first, weight, input_hash[first], coincidence)


def _varying_ranks(table: np.ndarray) -> Iterator[np.ndarray]:
    for column in table.T:
        distinct, ranks = np.unique(column, return_inverse=True)
        if len(distinct) > 1:
            yield ranks


def _mixed(hashes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    hashes = (hashes + (ranks + 1).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return hashes ^ (hashes >> np.uint64(29))
