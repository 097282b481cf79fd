"""The choice of a size from a sequence of nested trees, crisp or fuzzy."""

import numpy as np
from sklearn.utils import Bunch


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
    """The first score within rounding of the min, so that ties go to the smaller tree."""
    best = scores.min()
    return int(np.argmax(scores <= best + 1e-10 * abs(best)))
