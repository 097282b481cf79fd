"""The held-out error of dual bagging, and the noise level that makes it least."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from softwood.core.pruning import first_minimum
from softwood.data.dataset import FitData
from softwood.data.folds import Part, weighted_folds
from softwood.dual.search import refine_by_column, search_noise

# One number is being tuned, and more rows than this would hardly move it.
MOST_ROWS_PER_FOLD = 2000

# From the (n_columns,) standard deviations of the noise to a model's averages on some rows.
Outputs = Callable[[np.ndarray], np.ndarray]


class HeldOut(NamedTuple):
    """Rows that a model has not seen, and its outputs on them under any noise."""

    outputs: Outputs
    target: np.ndarray  # (n_rows, n_outputs), or one column per class
    weight: np.ndarray

    @classmethod
    def of(cls, fitted: Any, outputs: Outputs, y: np.ndarray, weight: np.ndarray) -> Self:
        if not is_classifier(fitted):
            return cls(outputs, y.reshape(len(y), -1), weight)
        target = y[:, None] == fitted.classes_
        if hasattr(fitted, "predict_proba"):
            return cls(outputs, target, weight)
        # Scores and votes are no probabilities, so only the decisions that they lead to are judged.
        decisions = np.eye(len(fitted.classes_))
        return cls(lambda noise: decisions[outputs(noise).argmax(axis=1)], target, weight)


def choose_noise(
    held_out: list[HeldOut], scales: np.ndarray, per_column: bool
) -> tuple[float | np.ndarray, Bunch]:
    """The best level or levels, and the errors of the shared levels that were tried."""
    total = sum(part.weight.sum() for part in held_out)
    if not total or not scales.any():
        none = np.zeros(len(scales)) if per_column else 0.0
        return none, Bunch(noise=np.empty(0), error=np.empty(0))
    # Errors are taken in this unit, so that no square overflows.
    unit = max(float(np.abs(part.target).max()) for part in held_out) or 1.0

    def error(noises: float | np.ndarray) -> float:
        summed = 0.0
        for outputs, target, weight in held_out:
            residuals = outputs(noises * scales).reshape(target.shape) - target.astype(np.float64)
            summed += weight @ np.square(residuals / unit).sum(axis=1)
        return summed / total

    noises, errors = search_noise(error)
    best = float(noises[first_minimum(errors)])
    with np.errstate(over="ignore"):
        path = Bunch(noise=noises, error=errors * unit * unit)
    if per_column:
        return refine_by_column(error, best, np.flatnonzero(scales), len(scales)), path
    return best, path


def held_out_folds(data: FitData, cv: Any, random_state: Any) -> Iterator[tuple[Part, Part]]:
    """The rows to fit on and to hold out, fold by fold, numbered as the user passed them."""
    source = np.flatnonzero(data.kept)
    for seen, unseen in weighted_folds(cv, random_state, data):
        # Many classifiers refuse a single class, and noise would change nothing in the others.
        if data.train.n_classes and np.ptp(data.train.target[seen.rows]) == 0:
            continue
        thinned = slice(None, None, math.ceil(len(unseen.rows) / MOST_ROWS_PER_FOLD))
        yield (
            Part(source[seen.rows], seen.weight),
            Part(source[unseen.rows[thinned]], unseen.weight[thinned]),
        )
