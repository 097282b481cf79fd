"""Cross-validation folds that depend on what the rows hold, and not on how they are listed.

Reordering the rows, counting them into a frequency table, or changing a unit gives the same folds.
"""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from softwood.data.dataset import Dataset, FitData
from softwood.utils.parameters import seed_of

# A frequency table of more observations than this is dealt in blocks of them.
_MAX_CARDS = 1 << 22


class Part(NamedTuple):
    """Some rows of a training set, and the weight that each has in this part."""

    rows: np.ndarray
    weight: np.ndarray

    def of(self, data: Dataset) -> Dataset:
        return replace(data.take(self.rows), weight=self.weight)


def weighted_folds(cv: Any, random_state: Any, data: FitData) -> Iterator[tuple[Part, Part]]:
    """The training and the held-out part of each fold; neither is empty."""
    if isinstance(cv, Integral) and data.groups is None:
        yield from _dealt_folds(data.train, int(cv), random_state)
        return
    weight = data.train.weight
    for seen, held_out in _user_folds(cv, data):
        yield Part(seen, weight[seen]), Part(held_out, weight[held_out])


def _user_folds(cv: Any, data: FitData) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The folds of the user's groups, splitter or list, as rows of `data.train`."""
    if isinstance(cv, Integral) and data.groups is not None:
        cv = GroupKFold(max(2, min(int(cv), len(np.unique(data.groups)))))
    # A splitter, or a list of indices, refers to all the user's rows, those of zero weight too.
    target = np.zeros_like(data.train.target, shape=(len(data.kept), *data.train.target.shape[1:]))
    target[data.kept] = data.train.target
    position = np.cumsum(data.kept) - 1
    n_folds = 0
    for fold in check_cv(cv).split(data.table, target, data.groups):
        n_folds += 1
        seen, held_out = (position[rows][data.kept[rows]] for rows in fold)
        if len(seen) and len(held_out):
            yield seen, held_out
    if not n_folds:
        raise ValueError(
            "`cv` gave no folds. A generator is used up by one fit: pass the splitter itself, or "
            "a list of its folds."
        )


def _dealt_folds(data: Dataset, n_folds: int, random_state: Any) -> Iterator[tuple[Part, Part]]:
    """Shuffle the observations, and deal each class to the folds in turn.

    Copies of a row that are one observation, such as a bootstrap's, stay in one fold, or a tree
    would be scored on its own training rows. A row of a frequency table is divided among the folds.
    """
    rows, n_cards = _cards(data)
    weight = data.weight[rows]
    labels = data.target[rows] if data.n_classes else np.zeros(len(rows), np.int8)
    deck = _shuffled_by_class(np.arange(len(rows)).repeat(n_cards), labels, random_state)
    # A copy has no card of its own, and follows the first of its kind.
    leader = np.maximum.accumulate(np.arange(len(rows)) * (n_cards > 0))
    n_cards = n_cards[leader]

    for fold in range(min(n_folds, len(deck))):
        n_held_out = np.bincount(deck[fold::n_folds], minlength=len(rows))[leader]
        held_out = weight / n_cards * n_held_out
        is_seen, is_held_out = n_held_out < n_cards, n_held_out > 0
        if is_seen.any():
            seen = Part(rows[is_seen], (weight - held_out)[is_seen])
            yield seen, Part(rows[is_held_out], held_out[is_held_out])


def _cards(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the order of their content, and how many cards each has in the deck."""
    distinct = data.distinct
    rows = np.lexsort([data.weight, distinct.of_row])
    of_row = distinct.of_row[rows]
    counts, is_first = distinct.counts[of_row], np.diff(of_row, prepend=-1) != 0
    is_alone = np.bincount(of_row)[of_row] == 1
    n_cards = np.where(is_alone, counts, is_first | (counts > 1))
    return rows, np.ceil(n_cards * min(_MAX_CARDS / n_cards.sum(), 1)).astype(np.intp)


def _shuffled_by_class(cards: np.ndarray, labels: np.ndarray, random_state: Any) -> np.ndarray:
    """The cards, which index `labels`, in random order and then sorted by class."""
    cards = np.random.default_rng(seed_of(random_state)).permutation(cards)
    # Classes are sorted by first appearance, so that their names do not matter.
    _, appearance, label = np.unique(labels[cards], return_index=True, return_inverse=True)
    return cards[np.argsort(appearance[label], kind="stable")]
