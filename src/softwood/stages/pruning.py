"""Pruning: the choice of a size from a sequence of nested trees, crisp or fuzzy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import Bunch, check_random_state

from softwood.core.dataset import Dataset

Fold = tuple[np.ndarray, np.ndarray]


class PruningSequence(Protocol):
    """The trees that pruning passes through, smallest first. Errors are means per unit weight."""

    @property
    def n_leaves(self) -> np.ndarray: ...

    def training_errors(self) -> np.ndarray: ...

    def errors(self, held_out: Dataset) -> np.ndarray: ...


@dataclass(frozen=True)
class FitData:
    """The checked arguments of `fit`.

    Attributes
    ----------
    train : Dataset
    validation : Dataset or None
        The user's pruning set.
    groups : array or None
        One per row that the user passed.
    kept : bool array
        Which of the user's rows have a positive weight, and so are in `train`.
    """

    train: Dataset
    validation: Dataset | None
    groups: np.ndarray | None
    kept: np.ndarray


class PruningMixin:
    """Chooses a size. The host has `cv`, `random_state`, and `pruning`."""

    cv: Any
    random_state: Any
    pruning: str | None

    def _choose_size(
        self,
        sequence: PruningSequence,
        data: FitData,
        grow: Callable[[Dataset], PruningSequence],
        criterion: np.ndarray | None = None,
    ) -> tuple[int, Bunch]:
        """The index of the chosen tree, and the pruning path.

        A pruning set decides if there is one, then `cv` folds grown by `grow`, then `criterion`.
        """
        sizes = sequence.n_leaves
        if self.pruning is None:
            scores = None
        elif data.validation is not None:
            scores = sequence.errors(data.validation)
        elif self.pruning == "cv":
            scores = cross_validated_errors(
                sizes, data.train, folds(self.cv, self.random_state, data), grow
            )
        else:
            scores = criterion
        chosen = len(sizes) - 1 if scores is None else first_minimum(scores)
        path = Bunch(
            n_leaves=sizes,
            train_error=sequence.training_errors(),
            pruning_error=np.full(len(sizes), np.nan) if scores is None else scores,
            chosen=chosen,
        )
        return chosen, path


def first_minimum(scores: np.ndarray) -> int:
    """The first score within rounding of the least, so that ties go to the smaller tree."""
    least = scores.min()
    return int(np.argmax(scores <= least + 1e-10 * abs(least)))


def cross_validated_errors(
    sizes: np.ndarray,
    train: Dataset,
    splits: Iterator[Fold],
    grow: Callable[[Dataset], PruningSequence],
) -> np.ndarray | None:
    """The held-out error at each size; None if the rows are too few to hold any out."""
    total, weight = np.zeros(len(sizes)), 0.0
    for fitted, held in splits:
        sequence, held_out = grow(train.take(fitted)), train.take(held)
        nearest = np.maximum(sequence.n_leaves.searchsorted(sizes, side="right") - 1, 0)
        total += sequence.errors(held_out)[nearest] * held_out.weight.sum()
        weight += held_out.weight.sum()
    return total / weight if weight else None


def folds(cv: Any, random_state: Any, data: FitData) -> Iterator[Fold]:
    """The rows of `data.train` to fit on and to hold out, fold by fold; neither is empty."""
    train = data.train
    if isinstance(cv, Integral):
        if data.groups is None:
            return _dealt_folds(min(int(cv), len(train)), random_state, train)
        cv = GroupKFold(max(2, min(int(cv), len(np.unique(data.groups)))))
    # A splitter, or a list of indices, speaks of all the rows that the user passed.
    target = np.zeros((len(data.kept), *train.target.shape[1:]), train.target.dtype)
    target[data.kept] = train.target
    place = np.cumsum(data.kept) - 1
    splits = check_cv(cv).split(np.empty((len(target), 1)), target, data.groups)
    kept = ([place[rows][data.kept[rows]] for rows in split] for split in splits)
    return ((fitted, held) for fitted, held in kept if len(fitted) and len(held))


def _dealt_folds(n_folds: int, random_state: Any, train: Dataset) -> Iterator[Fold]:
    """Shuffle the rows, then deal each class round the folds."""
    if n_folds < 2:
        return
    generator = check_random_state(0 if random_state is None else random_state)
    order = generator.permutation(len(train))
    if train.n_classes:
        order = order[np.argsort(train.target[order], kind="stable")]
    fold = np.empty(len(train), dtype=np.intp)
    fold[order] = np.arange(len(train)) % n_folds
    for index in range(n_folds):
        yield np.flatnonzero(fold != index), np.flatnonzero(fold == index)
