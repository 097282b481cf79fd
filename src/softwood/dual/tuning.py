"""The scale of each column's noise, and the level of it that has the least held-out error."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from softwood.core.pruning import first_minimum
from softwood.core.scales import distribution, robust_scale
from softwood.data.dataset import FitData
from softwood.data.folds import Part, weighted_folds

# One number is being tuned, and more rows than this would hardly move it.
MAX_ROWS_PER_FOLD = 2000

# From the (n_columns,) standard deviations of the noise to a model's averages on some rows.
Outputs = Callable[[np.ndarray], np.ndarray]

_MIN_SEARCHED, _MAX_SEARCHED = 0.01, 3.0
_GOLDEN = (np.sqrt(5) - 1) / 2
_BRACKETING_STEPS = 9
_COLUMN_FACTORS = (0.0, 0.5, 2.0, 4.0)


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


def column_scales(values: np.ndarray, weight: np.ndarray, is_measure: np.ndarray) -> np.ndarray:
    """A robust standard deviation for each measurement with more than two values; else zero."""
    scales = np.zeros(values.shape[1])
    for column in np.flatnonzero(is_measure):
        distinct, cumulative = distribution(values[:, column], weight)
        if len(distinct) > 2:
            scales[column] = robust_scale(distinct, cumulative)
    return scales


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
        thinned = slice(None, None, math.ceil(len(unseen.rows) / MAX_ROWS_PER_FOLD))
        yield (
            Part(source[seen.rows], seen.weight),
            Part(source[unseen.rows[thinned]], unseen.weight[thinned]),
        )


def search_noise(error: Callable[[float], float]) -> tuple[np.ndarray, np.ndarray]:
    """The ten levels that a search tries, ascending, and their errors.

    One is zero. The others narrow a bracket on the logarithm of the level by golden sections.
    Unlike a parabolic search, this tries the same levels if the errors differ only by rounding.
    """
    tried = {0.0: error(0.0)}

    def error_at(log_noise: float) -> float:
        noise = float(np.exp(log_noise))
        tried[noise] = error(noise)
        return tried[noise]

    # `inner` is the best point so far. It lies between the bracket's ends, nearer to `near`.
    far, near = np.log([_MIN_SEARCHED, _MAX_SEARCHED])
    inner = far + _GOLDEN * (near - far)
    least = error_at(inner)
    for _ in range(_BRACKETING_STEPS - 1):
        other = near + _GOLDEN * (far - near)
        found = error_at(other)
        if _is_lower(found, least):
            near, far, inner, least = inner, far, other, found
        else:
            near, far = other, near
    noises = np.array(sorted(tried))
    return noises, np.array([tried[noise] for noise in noises])


def refine_by_column(
    error: Callable[[np.ndarray], float], noise: float, columns: np.ndarray, n_columns: int
) -> np.ndarray:
    """From one shared level, give each of `columns` in turn the multiple of it that does best."""
    noises = np.full(n_columns, noise)
    base, least = noise or np.sqrt(_MIN_SEARCHED * _MAX_SEARCHED), error(noises)
    for column in columns:
        for factor in _COLUMN_FACTORS:
            trial = noises.copy()
            trial[column] = factor * base
            found = error(trial)
            if _is_lower(found, least):
                noises, least = trial, found
    return noises


def _is_lower(error: float, least: float) -> bool:
    """Whether an error is lower by more than rounding."""
    return first_minimum(np.array([least, error])) == 1
