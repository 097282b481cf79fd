"""Pruning: the choice of a size from a sequence of nested trees, crisp or fuzzy."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
from sklearn.utils import Bunch

from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import Part


class PruningSequence(Protocol):
    """The trees that pruning passes through, smallest first. Errors are means per unit weight."""

    @property
    def n_leaves(self) -> np.ndarray: ...

    def errors(self, held_out: Dataset) -> np.ndarray: ...


def held_out_errors(
    sequence: PruningSequence,
    data: FitData,
    folds: Iterable[tuple[Part, Part]],
    grow: Callable[[Dataset], PruningSequence],
) -> np.ndarray | None:
    """The error at each size on the pruning set, or else on the folds; None if there are none."""
    if data.validation is not None:
        return sequence.errors(data.validation)
    total, weight = np.zeros(len(sequence.n_leaves)), 0.0
    for seen, unseen in folds:
        fold, held_out = grow(data.train.part(*seen)), unseen.of(data.train)
        nearest = np.maximum(fold.n_leaves.searchsorted(sequence.n_leaves, "right") - 1, 0)
        total += fold.errors(held_out)[nearest] * held_out.weight.sum()
        weight += held_out.weight.sum()
    return total / weight if weight else None


def pruning_path(
    n_leaves: np.ndarray, train_error: np.ndarray, scores: np.ndarray | None, unit: float = 1.0
) -> Bunch:
    """The path, with the size that the scores choose; without scores, the largest.

    The errors and the scores are multiples of `unit`, which may have overflowed.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        return Bunch(
            n_leaves=n_leaves,
            train_error=train_error * unit,
            pruning_error=np.full(len(n_leaves), np.nan) if scores is None else scores * unit,
            chosen=len(n_leaves) - 1 if scores is None else first_minimum(scores),
        )


def first_minimum(scores: np.ndarray) -> int:
    """The first score within rounding of the least, so that ties go to the smaller tree."""
    least = scores.min()
    return int(np.argmax(scores <= least + 1e-10 * abs(least)))
