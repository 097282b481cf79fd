"""Cross-validation folds that depend on what the rows hold, and not on how they are listed.

Reordering the rows, writing copies as whole weights, or changing a unit gives the same folds.
"""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from softwood.data.dataset import Dataset, FitData
from softwood.data.merging import DistinctRows
from softwood.utils.resampling import seed_of


class Part(NamedTuple):
    """Some rows of a training set, and the weight that each has in this part."""

    rows: np.ndarray
    weight: np.ndarray

    def of(self, data: Dataset) -> Dataset:
        return replace(data.take(self.rows), weight=self.weight)


def weighted_folds(cv: Any, random_state: Any, data: FitData) -> Iterator[tuple[Part, Part]]:
    """The training and the test part of each fold; neither is empty."""
    if isinstance(cv, Integral) and data.groups is None:
        yield from _dealt_folds(data.train, int(cv), random_state)
        return
    weight = data.train.weight
    for train, test in _user_folds(cv, data):
        yield Part(train, weight[train]), Part(test, weight[test])


def _user_folds(cv: Any, data: FitData) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The folds of the user's groups, splitter or list, as rows of `data.train`."""
    if isinstance(cv, Integral) and data.groups is not None:
        cv = GroupKFold(max(2, min(int(cv), len(np.unique(data.groups)))))
    # A splitter, or a list of indices, refers to all the user's rows, those of zero weight too.
    target = _with_dropped_rows(data.train.target, data.kept)
    position = np.cumsum(data.kept) - 1
    n_splits = 0
    for split in check_cv(cv).split(data.table, target, data.groups):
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


def _dealt_folds(data: Dataset, n_folds: int, random_state: Any) -> Iterator[tuple[Part, Part]]:
    """Assign the independent observations to the folds round-robin.

    Copies of a row that are one observation, such as a bootstrap's, stay in one fold, or a tree
    would be tested on its own training rows. Replicates are divided among the folds.
    """
    distinct = DistinctRows.of(data)
    observations, _ = distinct.observations(data)
    order = _shuffled_by_class(data, distinct, random_state)
    turns = (observations[order] % n_folds).astype(np.int64)
    first_fold = np.empty_like(turns)
    first_fold[order] = (turns.cumsum() - turns) % n_folds

    rows = np.argsort(np.argsort(order)[distinct.of_row], kind="stable")
    of_row, weight = distinct.of_row[rows], data.weight[rows]
    # The copies of a divided row lie end to end on an axis of weight, which is whole there.
    divided = np.flatnonzero(observations[of_row] > 1)
    starts = weight[divided].cumsum() - weight[divided]
    is_first_copy = np.diff(of_row[divided], prepend=-1) != 0
    starts -= np.maximum.accumulate(starts * is_first_copy)
    bounds = np.array([starts, starts + weight[divided]])
    per_observation = (distinct.weight / observations)[of_row[divided]]
    n_rounds, remainder = np.divmod(bounds, n_folds * per_observation)

    for fold in range(int(min(n_folds, observations.sum()))):
        turn = (fold - first_fold[of_row]) % n_folds
        held_out = np.where(turn == 0, weight, 0.0)
        in_last_round = (remainder - turn[divided] * per_observation).clip(0, per_observation)
        before, through = n_rounds * per_observation + in_last_round
        held_out[divided] = through - before
        is_seen, is_held_out = held_out < weight, held_out > 0
        if is_seen.any():
            seen = Part(rows[is_seen], (weight - held_out)[is_seen])
            yield seen, Part(rows[is_held_out], held_out[is_held_out])


def _shuffled_by_class(data: Dataset, distinct: DistinctRows, random_state: Any) -> np.ndarray:
    """The distinct rows in random order, and then sorted by class, which stratifies the folds."""
    order = np.random.default_rng(seed_of(random_state)).permutation(len(distinct.first))
    if not data.n_classes:
        return order
    # Classes are sorted by first appearance, so that their names do not matter.
    labels = data.target[distinct.first[order]]
    _, appearance, label = np.unique(labels, return_index=True, return_inverse=True)
    return order[np.argsort(appearance[label], kind="stable")]
