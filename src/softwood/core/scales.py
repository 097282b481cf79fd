"""Summaries of columns that one wild value, or any choice of unit, cannot upset."""

import numpy as np

# The shares of the weight between which the spread is taken. A uniform and a Gaussian column both
# give their standard deviation, to within 8 %, after the division by `_SPREAD_IN_DEVIATIONS`.
_SPREAD_LEVELS = np.array([0.05, 0.95])
_SPREAD_IN_DEVIATIONS = 3.2
_MAX_SPREAD_OVER_CORE = 8
# This factor keeps rounding in sums of weights from deciding a share that is reached exactly.
QUANTILE_SLACK = 1 - 1e-10


def distribution(x: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column's distinct finite values, ascending, and the cumulative weight up to each."""
    if not (present := np.isfinite(x)).all():
        x, weight = x[present], weight[present]
    if not len(x):
        return x, weight
    if (weight == weight[0]).all():
        ordered = np.sort(x)  # more than twice as fast as `argsort`
    else:
        order = np.argsort(x)
        ordered, weight = x[order], weight[order]
    last = np.append(ordered[1:] != ordered[:-1], True)
    return ordered[last], np.cumsum(weight)[last]


def quantile_indices(cumulative: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The first distinct value at which the cumulative weight reaches each share."""
    return cumulative.searchsorted(levels * (cumulative[-1] * QUANTILE_SLACK))


def blended_indices(cumulative: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Quantiles that count distinct values too, so that a common value does not take most."""
    ranks = np.arange(1, len(cumulative) + 1)
    return quantile_indices(cumulative + ranks * (cumulative[-1] / len(cumulative)), levels)


def robust_scale(distinct: np.ndarray, cumulative: np.ndarray) -> float:
    """About the standard deviation of a column's bulk; zero only for a constant column.

    Distinct values stand in for rows where one value has most of the weight, as in a mostly-zero
    column, or where a repeated wild value reaches the 5 % tail.
    """
    if len(distinct) < 2:
        return 0.0
    halves = distinct / 2  # their differences cannot overflow
    low, high = halves[quantile_indices(cumulative, _SPREAD_LEVELS)]
    quarter = (len(distinct) + 1) // 4 if len(distinct) > 3 else 0
    core = halves[-1 - quarter] - halves[quarter]
    spread = min((high - low) / _MAX_SPREAD_OVER_CORE, core) * _MAX_SPREAD_OVER_CORE
    return float((spread or core or distinct[-1] - distinct[0]) * (2 / _SPREAD_IN_DEVIATIONS))


def standardise(
    target: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An (n_rows, n_outputs) target in standard deviations, with its mean and deviation.

    A constant output has deviation zero. Squares are taken within [-1, 1], so none overflows.
    """
    low, high = target.min(axis=0), target.max(axis=0)
    middle, reach = np.where(low == high, low, low / 2 + high / 2), high / 2 - low / 2
    unit = (target - middle) / np.where(reach > 0, reach, 1)
    share = weight / weight.sum()
    mean = share @ unit
    unit -= mean
    deviation = np.sqrt(share @ np.square(unit))
    unit /= np.where(deviation > 0, deviation, 1)
    return unit, middle + reach * mean, reach * deviation


def extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's min and max, NaN if it has no value, and whether a value is missing."""
    low, high = np.fmin.reduce(values), values.max(axis=0)
    has_missing = np.isnan(high)
    if has_missing.any():
        high = np.fmax.reduce(values)
    return low, high, has_missing
