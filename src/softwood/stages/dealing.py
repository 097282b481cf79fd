"""Cross-validation folds that depend on what the rows hold, and not on how they are listed.

Reordering the rows, writing copies as whole weights, or changing a unit gives the same folds.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from softwood.core.dataset import Dataset
from softwood.stages.pruning import FitData

# Held out whole, a row with more than this part of a fold's weight would decide that fold.
_MOST_SHARE_OF_FOLD = 0.25


class Pieces(NamedTuple):
    """Rows, or some copies of them, each in one fold."""

    rows: np.ndarray
    weight: np.ndarray
    fold: np.ndarray


def with_dealt_folds(data: FitData, cv: Any, random_state: Any) -> FitData:
    """Express a whole number of folds as groups, one per fold. Any other choice is left alone."""
    if not isinstance(cv, Integral) or data.groups is not None or data.validation is not None:
        return data
    rows, weight, fold = deal(data.train, int(cv), random_state)
    train = replace(data.train.take(rows), weight=weight)
    return FitData(train, None, fold if fold.any() else None, np.ones(len(rows), dtype=bool))


def deal(data: Dataset, n_folds: int, random_state: Any) -> Pieces:
    """Shuffle the distinct rows, then deal each class round the folds.

    Copies of a row stay together, or a tree would be tested on rows that it has learnt by heart.
    They are dealt singly where copies are in the nature of the data: if the same inputs also occur
    with another target, or if the row has a large part of all the weight.
    """
    inputs = _fingerprints(data.values)
    first, kind = _distinct(data, inputs)
    total = np.bincount(kind, data.weight)
    _, same_inputs, n_targets = np.unique(inputs[first], return_inverse=True, return_counts=True)
    singly = (n_targets[same_inputs] > 1) | (total > _MOST_SHARE_OF_FOLD * total.sum() / n_folds)
    singly &= bool((data.weight == np.rint(data.weight)).all())

    order = check_random_state(0 if random_state is None else random_state).permutation(len(first))
    if data.n_classes:
        order = order[np.argsort(data.target[first[order]], kind="stable")]
    rows = np.argsort(np.argsort(order)[kind], kind="stable")
    kind, weight = kind[rows], data.weight[rows]
    singly = singly[kind]
    # Each row takes `n_cards` consecutive turns of the deal, the last of which is `turn`.
    n_cards = np.where(singly, weight, np.append(True, kind[1:] != kind[:-1])).astype(np.int64)
    turn = np.cumsum(n_cards % n_folds) - 1
    n_pieces = np.where(singly, np.minimum(n_cards, n_folds), 1)
    at = np.arange(len(rows)).repeat(n_pieces)
    back = np.arange(len(at)) - (np.cumsum(n_pieces) - n_pieces)[at]
    copies = (n_cards[at] - back + n_folds - 1) // n_folds
    return Pieces(rows[at], np.where(singly[at], copies, weight[at]), (turn[at] - back) % n_folds)


def merge_copies(data: Dataset) -> Dataset:
    """The distinct rows with their total weights, in an order that their content decides."""
    first, kind = _distinct(data, _fingerprints(data.values))
    return replace(data.take(first), weight=np.bincount(kind, data.weight))


def _distinct(data: Dataset, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One row of each kind, and the kind of each row."""
    whole = _fingerprints(data.target.reshape(len(data), -1), inputs)
    _, first, kind = np.unique(whole, return_index=True, return_inverse=True)
    return first, kind


def _fingerprints(table: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """A 64-bit hash of each row's ranks, continued from `start`. Constant columns have no part."""
    prints = np.zeros(len(table), dtype=np.uint64) if start is None else start.copy()
    for column in table.T:
        distinct, ranks = np.unique(column, return_inverse=True)
        if len(distinct) > 1:
            prints += ranks.astype(np.uint64) + np.uint64(1)
            prints *= np.uint64(0x9E3779B97F4A7C15)
            prints ^= prints >> np.uint64(29)
    return prints
