"""Cross-validation folds that depend on what the rows hold, and not on how they are listed.

Reordering the rows, writing copies as whole weights, or changing a unit gives the same folds.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from softwood.data.dataset import Dataset, FitData
from softwood.utils.resampling import seed_of

# Held out whole, a row with more than this part of a fold's weight would decide that fold.
_MOST_SHARE_OF_FOLD = 0.25
# Copies are natural if a row can expect this many twins by chance.
_LEAST_NATURAL_TWINS = 0.05


class Part(NamedTuple):
    """Some rows of a training set, and how much of each."""

    rows: np.ndarray
    weight: np.ndarray

    def of(self, data: Dataset) -> Dataset:
        return replace(data.take(self.rows), weight=self.weight)


def weighted_folds(cv: Any, random_state: Any, data: FitData) -> Iterator[tuple[Part, Part]]:
    """What to fit on and what to hold out, fold by fold; neither is empty."""
    if isinstance(cv, Integral) and data.groups is None:
        rows, weight, fold = _deal(data.train, int(cv), random_state)
        splits: Any = ((fold != index, fold == index) for index in np.unique(fold) if fold.any())
    else:
        rows, weight = np.arange(len(data.train)), data.train.weight
        splits = _given_folds(cv, data)
    for seen, unseen in splits:
        yield Part(rows[seen], weight[seen]), Part(rows[unseen], weight[unseen])


def _given_folds(cv: Any, data: FitData) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The folds of the user's groups, splitter or list, as rows of `data.train`."""
    if isinstance(cv, Integral) and data.groups is not None:
        cv = GroupKFold(max(2, min(int(cv), len(np.unique(data.groups)))))
    # A splitter, or a list of indices, speaks of all the rows that the user passed.
    target = np.zeros((len(data.kept), *data.train.target.shape[1:]), data.train.target.dtype)
    target[data.kept] = data.train.target
    place = np.cumsum(data.kept) - 1
    splits = check_cv(cv).split(np.empty((len(target), 1)), target, data.groups)
    kept = ([place[rows][data.kept[rows]] for rows in split] for split in splits)
    return ((fitted, held) for fitted, held in kept if len(fitted) and len(held))


def _deal(data: Dataset, n_folds: int, random_state: Any) -> tuple[np.ndarray, ...]:
    """Shuffle the distinct rows, then deal each class round the folds.

    Returns pieces, each a row or some copies of it, as their row, their weight and their fold.
    """
    kinds = _Kinds.of(data)
    order = np.random.default_rng(seed_of(random_state)).permutation(len(kinds.first))
    if data.n_classes:
        # Classes take their turn as they first appear, so that their names do not matter.
        labels = data.target[kinds.first[order]]
        _, appearance, label = np.unique(labels, return_index=True, return_inverse=True)
        order = order[np.argsort(appearance[label], kind="stable")]
    rows = np.argsort(np.argsort(order)[kinds.of_row], kind="stable")
    kind, weight = kinds.of_row[rows], data.weight[rows]
    singly = _has_natural_copies(data, kinds, n_folds)[kind]
    # Each row takes `n_turns` consecutive turns of the deal, the last of which is `turn`.
    n_turns = np.where(singly, weight, np.append(True, kind[1:] != kind[:-1])).astype(np.int64)
    turn = np.cumsum(n_turns % n_folds) - 1
    n_pieces = np.where(singly, np.minimum(n_turns, n_folds), 1)
    at = np.arange(len(rows)).repeat(n_pieces)
    back = np.arange(len(at)) - (np.cumsum(n_pieces) - n_pieces)[at]
    copies = (n_turns[at] - back + n_folds - 1) // n_folds
    return rows[at], np.where(singly[at], copies, weight[at]), (turn[at] - back) % n_folds


def _has_natural_copies(data: Dataset, kinds: "_Kinds", n_folds: int) -> np.ndarray:
    """For each kind of row, whether its copies are separate observations, to be dealt singly.

    They are if the columns have so few values that rows must coincide, if the same inputs also
    occur with another target, or if the row has a large part of all the weight. Other copies, such
    as a bootstrap's, stay together, or a tree would be tested on rows that it has learnt by heart.
    """
    if (data.weight != np.rint(data.weight)).any():
        return np.zeros(len(kinds.first), dtype=bool)
    _, inputs, n_targets = np.unique(kinds.inputs, return_inverse=True, return_counts=True)
    is_heavy = kinds.weight > _MOST_SHARE_OF_FOLD * kinds.weight.sum() / n_folds
    must_coincide = kinds.coincidence * len(n_targets) > _LEAST_NATURAL_TWINS
    return must_coincide | (n_targets[inputs] > 1) | is_heavy


def merge_copies(data: Dataset) -> Dataset:
    """The distinct rows with their total weights, in an order that their content decides."""
    kinds = _Kinds.of(data)
    return replace(data.take(kinds.first), weight=kinds.weight)


class _Kinds(NamedTuple):
    """The distinct rows, in the order of a 64-bit hash of their ranks in the input columns."""

    of_row: np.ndarray
    first: np.ndarray
    weight: np.ndarray
    inputs: np.ndarray  # the hash without the target
    coincidence: float  # the chance that two rows have the same inputs, were columns independent

    @classmethod
    def of(cls, data: Dataset) -> "_Kinds":
        inputs, coincidence = np.zeros(len(data), dtype=np.uint64), 1.0
        share = data.weight / data.weight.sum()
        for ranks in _varying_ranks(data.values):
            inputs = _mixed(inputs, ranks)
            coincidence *= float(np.square(np.bincount(ranks, share)).sum())
        whole = reduce(_mixed, _varying_ranks(data.target.reshape(len(data), -1)), inputs)
        _, first, of_row = np.unique(whole, return_index=True, return_inverse=True)
        by_inputs = np.argsort(inputs[first], kind="stable")
        first, of_row = first[by_inputs], np.argsort(by_inputs)[of_row]
        return cls(of_row, first, np.bincount(of_row, data.weight), inputs[first], coincidence)


def _varying_ranks(table: np.ndarray) -> Iterator[np.ndarray]:
    for column in table.T:
        distinct, ranks = np.unique(column, return_inverse=True)
        if len(distinct) > 1:
            yield ranks


def _mixed(hashes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    hashes = (hashes + (ranks + 1).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return hashes ^ (hashes >> np.uint64(29))
