"""The size of the residuals above and below the prediction, as a function of the row.

This is a gamma regression of the absolute residual, with a log link. The logarithm of each side's
scale is a sum of terms: one in the prediction, and one in each of a few columns that a chi-square
test picks. A term is linear between knots, or has an effect per label. A ridge penalty shrinks
every step, and the difference between the sides more so.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import chdtri
from sklearn.utils import Bunch

from softwood.core.columns import Columns
from softwood.core.scales import QUANTILE_SLACK
from softwood.core.splits import ramp
from softwood.data.dataset import Dataset

_KNOT_SHARES = np.array([0.01, 0.1, 0.35, 0.65, 0.9, 0.99])
N_KNOTS = len(_KNOT_SHARES)
_MAX_COLUMNS, _MAX_LABELS = 5, 60
# The chance that any column is picked if none matters.
_FALSE_ALARM = 0.2
# Prior standard deviations of one step in the logarithm: shared by both sides, and between them.
_SHARED_STD, _SIDE_STD = 0.3, 0.1
# A residual counts as at most this many times its scale, which bounds the say of an outlier.
_MAX_RATIO = 6.0
# Scoring ends once no logarithm of a scale moves by this much.
_TOLERANCE, _MAX_ITERATIONS = 0.03, 10
# The chi-square from which a label is sure to get an effect of its own.
_MIN_EVIDENCE = 4.0
_QUARTILE_ROWS = 256


def fit_scale(
    sample: Dataset, counts: np.ndarray, prediction: np.ndarray, residual: np.ndarray
) -> Bunch:
    """The arrays that `side_scales` reads. `residual` is (n_rows,), and not all zero.

    Returns
    -------
    Bunch
        ``columns`` (n_columns,), ``knots`` (1 + n_columns, N_KNOTS) with the prediction's first,
        and ``coefficients`` (2, 1 + knots.size) for the low and the high side. A column of many
        labels is listed several times.
    """
    weight = sample.weight
    knots = _prediction_knots(prediction)[None]
    design = np.vstack([np.ones(len(weight)), _basis(prediction, knots[0], False)])
    size = np.abs(residual)
    start = np.array([[np.log(_quantiles(size[size > 0], weight[size > 0], 0.6))], [0]])
    stds = np.full(len(design), _SHARED_STD)
    coefficients, ratio = _gamma_regression(design, stds, residual, weight, start)
    columns: list[int] = []
    for column in _screen_columns(sample, counts, ratio):
        x, is_category = sample.values[:, column], sample.columns.n_categories[column] > 0
        if is_category:
            found, std = _outstanding_labels(x, ratio, weight)
        else:
            present = np.isfinite(x)
            found, std = _quantiles(x[present], weight[present], _KNOT_SHARES)[None], _SHARED_STD
        columns += [column] * len(found)
        knots, stds = np.vstack([knots, found]), np.append(stds, np.full(found.size, std))
        design = np.vstack([design, *(_basis(x, some, is_category) for some in found)])
    if columns:
        coefficients, _ = _gamma_regression(design, stds, residual, weight, coefficients)
    shared, between = coefficients
    return Bunch(
        columns=np.array(columns, dtype=np.intp),
        knots=knots,
        coefficients=np.array([shared - between, shared + between]),
    )


def side_scales(
    model: Bunch, columns: Columns, values: np.ndarray, prediction: np.ndarray
) -> np.ndarray:
    """The scale of the residuals below and above each encoded row's prediction, as (2, n_rows)."""
    design = [np.ones((1, len(values))), _basis(prediction, model.knots[0], False)]
    for column, knots in zip(model.columns, model.knots[1:], strict=True):
        design.append(_basis(values[:, column], knots, columns.n_categories[column] > 0))
    return np.exp(model.coefficients @ np.concatenate(design))


def _quantiles(x: np.ndarray, weight: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    return np.quantile(x, shares * QUANTILE_SLACK, weights=weight, method="inverted_cdf")


def _prediction_knots(prediction: np.ndarray) -> np.ndarray:
    """Knots that all differ, since rounding would decide between equal ones. Spare ones go last."""
    distinct = np.unique(prediction)
    knots = np.unique(distinct[(_KNOT_SHARES * len(distinct)).astype(np.intp)])
    step = np.ptp(prediction) or abs(knots[0]) or 1.0
    return np.append(knots, knots[-1] + step * np.arange(1, N_KNOTS - len(knots) + 1))


def _basis(x: np.ndarray, knots: np.ndarray, is_category: bool) -> np.ndarray:
    """(N_KNOTS, n_rows): a flag per label, or the ramps between the knots and a flag for NaN."""
    if is_category:
        return np.where(np.isnan(x), -1, x) == knots[:, None]
    basis = np.empty((N_KNOTS, len(x)))
    width = np.diff(knots)[:, None]
    basis[:-1] = ramp(np.broadcast_to(x, basis[:-1].shape), knots[:-1, None] + width / 2, width)
    basis[:-1] -= 0.5
    basis[-1] = np.isnan(x)
    basis[:-1, ~np.isfinite(x)] = 0
    return basis


def _gamma_regression(
    design: np.ndarray,
    stds: np.ndarray,
    residual: np.ndarray,
    weight: np.ndarray,
    start: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fisher scoring from the leading coefficients `start`, with one Hessian for all steps.

    Returns the shared and the between-sides coefficients as (2, n_terms), and each residual's size
    over its scale.
    """
    n_terms = len(design)
    design = np.concatenate([design, design * np.sign(residual)])
    weighted = design * weight
    penalty = np.append(stds, np.full(n_terms, _SIDE_STD)) ** -2
    penalty[0], penalty[n_terms] = 0, 1
    hessian = cho_factor(weighted @ design.T + np.diag(penalty), check_finite=False)
    coefficients = np.zeros((2, n_terms))
    coefficients[:, : start.shape[1]] = start
    flat = coefficients.reshape(-1)
    with np.errstate(divide="ignore"):
        log_ratio = np.log(np.abs(residual)) - flat @ design
    for _ in range(_MAX_ITERATIONS):
        ratio = np.exp(np.minimum(log_ratio, np.log(_MAX_RATIO)))
        gradient = weighted @ (ratio - 1) - penalty * flat
        step = cho_solve(hessian, gradient, check_finite=False)
        change = step @ design
        # The Hessian is too small where the scale is, so long steps are cut short.
        length = 1 / max(change.max(), 1)
        flat += length * step
        log_ratio -= length * change
        if np.abs(change).max() < _TOLERANCE:
            break
    return coefficients, ratio


def _screen_columns(sample: Dataset, counts: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """The columns between whose quarters or labels the mean of `ratio` differs most surely."""
    weight, values = sample.weight, sample.values
    deviation = weight * (ratio - weight @ ratio / weight.sum())
    squares = weight * weight / counts
    variance = deviation @ (deviation / counts) / squares.sum()
    if variance < 1e-12:
        return np.empty(0, dtype=np.intp)
    chi_square, freedom = np.empty((2, values.shape[1]))
    for column, n_labels in enumerate(sample.columns.n_categories):
        bins = _bins(values[:, column], n_labels > 0)
        sums, variances = np.bincount(bins, deviation), np.bincount(bins, squares) * variance
        is_filled = variances > 0
        chi_square[column] = sums[is_filled] @ (sums[is_filled] / variances[is_filled])
        freedom[column] = np.count_nonzero(is_filled) - 1
    excess = chi_square - chdtri(np.maximum(freedom, 1), _FALSE_ALARM / len(freedom))
    best = np.argsort(-excess, kind="stable")[:_MAX_COLUMNS]
    return best[excess[best] > 0]


def _bins(x: np.ndarray, is_category: bool) -> np.ndarray:
    """Zero for a missing value, and otherwise one plus the value's label or quarter."""
    if is_category:
        return np.fmax(x + 1, 0).astype(np.intp)
    ordered = np.sort(x[:_QUARTILE_ROWS])
    quartiles = ordered[np.count_nonzero(~np.isnan(ordered)) * np.arange(1, 4) // 4]
    return np.where(np.isnan(x), 0, 1 + quartiles.searchsorted(x))


def _outstanding_labels(
    codes: np.ndarray, ratio: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, float]:
    """The codes whose mean of `ratio` stands out most, and the prior deviation of their effects.

    The codes are (n, N_KNOTS); -1 is a missing value, and -2 no label.
    """
    bins = np.fmax(codes + 2, 1).astype(np.intp)
    sizes = np.bincount(bins, weight)
    means = np.bincount(bins, weight * ratio) / np.where(sizes > 0, sizes, 1)
    # An effect is shrunk as by one more row, so that it is finite.
    effects = np.log((sizes * means / (sizes @ means / sizes.sum()) + 1) / (sizes + 1))
    evidence = sizes * np.square(effects)
    n_listed = np.clip(np.count_nonzero(evidence > _MIN_EVIDENCE), N_KNOTS, _MAX_LABELS)
    present = np.flatnonzero(sizes)
    best = present[np.argsort(-evidence[present], kind="stable")[:n_listed]]
    variance = (evidence.sum() - len(present)) / sizes.sum()
    labels = np.append(best - 2.0, np.full(-len(best) % N_KNOTS, -2.0))
    return labels.reshape(-1, N_KNOTS), float(np.sqrt(max(variance, _SHARED_STD**2)))
