"""The distribution of one output's target around its prediction.

A residual is a scale times a standardised residual z. `softwood.uncertainty.scale` gives the scale
on each side of the prediction. The quantiles of z are tabulated at a few predictions, from the rows
near each, and read off linearly in the prediction and in the normal score of the probability.

The prediction is itself uncertain, by a standard error e. With s the root mean square of the
residual, t = hypot(s, e) and g the normal score, a quantile lies at::

    prediction + (s / t) scale z + (e / t) e g

This rises with the probability, and is exact if the noise is Gaussian.
"""

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.utils import Bunch

from softwood.core.columns import Column, Columns
from softwood.data.dataset import Dataset
from softwood.uncertainty.scale import N_KNOTS, fit_scale, side_scales

# The normal scores at which z is tabulated. No float has a score beyond 40.
SCORES = np.concatenate([[-40, -5, -4, -3.5], np.linspace(-3, 3, 25), [3.5, 4, 5, 40]])
_TABLE_PROBABILITIES = ndtr(SCORES)
# Each knot's table is filled up with this many rows' worth of all residuals.
_POOLED_ROWS = 150


def fit_noise(
    sample: Dataset,
    counts: np.ndarray,
    target: np.ndarray,
    prediction: np.ndarray,
    residual: np.ndarray,
    support: np.ndarray,
) -> Bunch:
    """One output's noise, from (n_rows,) residuals that the fit has not shrunk.

    `counts` are the observations in each row, and the weights sum to their effective number.

    Returns
    -------
    Bunch
        What `fit_scale` returns; the ``support``; and for each knot of the prediction, the
        ``quantiles`` of z as (N_KNOTS, len(SCORES)) and the root mean squares of its negative and
        its positive part, ``side_stds``, as (2, N_KNOTS).
    """
    if not residual.any():
        return gaussian_noise(0.0, support)
    model = fit_scale(sample, counts, prediction, residual)
    low, high = side_scales(model, sample.columns, sample.values, prediction)
    # A quantile may be a common value of the target, and rounding must not leave that outside.
    z = residual / np.where(residual > 0, high, low) * (1 + 1e-9)
    weight = sample.weight * _scatter_shares(sample, model.columns, z)
    order = np.argsort(z)
    z, target, weight, counts = z[order], target[order], weight[order], counts[order]
    weights = _knot_weights(model.knots[0], prediction[order]) + _POOLED_ROWS / weight.sum()
    weights *= weight
    weights /= weights.sum(axis=1, keepdims=True)
    n_effective = 1 / (np.square(weights) @ (1 / counts))
    model.side_stds = np.sqrt(np.square([np.minimum(z, 0), np.maximum(z, 0)]) @ weights.T)
    weights = _uncensored(weights, target == support[0])
    weights = _uncensored(weights[:, ::-1], target[::-1] == support[1])[:, ::-1]
    model.quantiles = _quantile_table(z, weights, counts, n_effective, np.hypot(*model.side_stds))
    model.support = support
    return model


def gaussian_noise(std: float, support: np.ndarray) -> Bunch:
    """What `fit_noise` would return for Gaussian noise of one size in all rows."""
    return Bunch(
        columns=np.empty(0, dtype=np.intp),
        knots=np.zeros((1, N_KNOTS)),
        coefficients=np.zeros((2, 1 + N_KNOTS)),
        side_stds=np.full((2, N_KNOTS), std / np.sqrt(2)),
        quantiles=np.tile(std * SCORES, (N_KNOTS, 1)),
        support=support,
    )


def with_exposure(
    columns: Columns, values: np.ndarray, exposure: np.ndarray
) -> tuple[Columns, np.ndarray]:
    """The columns and the encoded rows, with the exposure as one more column."""
    return Columns((*columns, Column("exposure"))), np.column_stack([values, exposure])


class Forecast:
    """One output's distribution at some encoded rows, given (n_rows,) predictions and errors."""

    def __init__(
        self,
        model: Bunch,
        columns: Columns,
        values: np.ndarray,
        prediction: np.ndarray,
        error: np.ndarray,
        exposure: np.ndarray | None,
    ) -> None:
        self.model, self.prediction, self.error = model, prediction, error
        if exposure is None:
            self.scales = side_scales(model, columns, values, prediction)
        else:
            scales = side_scales(model, *with_exposure(columns, values, exposure), prediction)
            self.scales = scales / np.sqrt(exposure)
        self.knot_weights = _knot_weights(model.knots[0], prediction)
        self.noise_std = np.hypot(*(self.scales * (model.side_stds @ self.knot_weights)))
        self.std = np.hypot(self.noise_std, error)

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """The quantiles at (n_quantiles,) probabilities, as (n_rows, n_quantiles)."""
        scores = ndtri(probabilities)
        at_knots = np.array([np.interp(scores, SCORES, row) for row in self.model.quantiles])
        # One order of addition for all levels, so that rounding cannot make two of them cross.
        z = (at_knots[:, :, None] * self.knot_weights[:, None, :]).sum(axis=0)
        std = np.where(self.std > 0, self.std, 1)
        offsets = z * np.where(z > 0, self.scales[1], self.scales[0]) * (self.noise_std / std)
        offsets += scores[:, None] * (self.error * (self.error / std))
        return (self.prediction + offsets).T.clip(*self.model.support)

    def widening(self, target: np.ndarray, weight: np.ndarray) -> float:
        """By how much to `widen` the noise so that its 90 % interval covers these rows; at least 1.

        This is split conformal prediction, with a row's distance from its median as the score.
        """
        low, median, high = self.quantiles(np.array([0.05, 0.5, 0.95])).T
        reach = np.where(target > median, high - median, median - low)
        scores = np.abs(target - median) / np.where(reach > 0, reach, np.inf)
        level = min(0.9 * (1 + 1 / len(target)), 1)
        return max(float(np.quantile(scores, level, weights=weight, method="inverted_cdf")), 1.0)


def widen(model: Bunch, factor: float) -> None:
    """Stretch a model's distribution about its median."""
    median = model.quantiles[:, SCORES == 0]
    model.quantiles = median + factor * (model.quantiles - median)
    model.side_stds = factor * model.side_stds


def _scatter_shares(sample: Dataset, columns: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The share of each row's squared z that is scatter, and not the mean of its label.

    A quiet label's residuals are all the error of its prediction. They would thin the tails that
    the noisy labels need.
    """
    shares = np.ones(len(z))
    for column in np.unique(columns[sample.columns.n_categories[columns] > 0]):
        label = np.fmax(sample.values[:, column] + 1, 0).astype(np.intp)
        size, total, squares = (np.bincount(label, sample.weight * z**k)[label] for k in range(3))
        shares = np.minimum(shares, 1 + 1 / size - np.square(total) / (size * squares + 1e-300))
    return shares


def _knot_weights(knots: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """The weights of linear interpolation between the knots, as (N_KNOTS, n_rows)."""
    place = np.interp(prediction, knots, np.arange(N_KNOTS))
    return np.maximum(1 - np.abs(place - np.arange(N_KNOTS)[:, None]), 0)


def _uncensored(weights: np.ndarray, is_censored: np.ndarray) -> np.ndarray:
    """Share out each censored row's weight among the rows before it, as Kaplan and Meier do.

    A target at an end of its support, such as a count of zero, only shows that z went at least
    that far. Each row of the (N_KNOTS, n_rows) `weights` sums to one.
    """
    if not is_censored[1:].any():
        return weights
    at_risk = weights.cumsum(axis=1)
    hazard = np.where(is_censored, 0, weights / np.where(at_risk > 0, at_risk, 1))
    hazard[:, 0] = 1
    share_before = np.cumprod(1 - hazard[:, ::-1], axis=1)[:, ::-1]
    return np.diff(share_before, append=1, axis=1)


def _quantile_table(
    z: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    n_effective: np.ndarray,
    stds: np.ndarray,
) -> np.ndarray:
    """The quantiles of ascending `z` at `SCORES` under each row of `weights`."""
    # A row spans the shares from the middle of its first observation to that of its last.
    through, margin = weights.cumsum(axis=1), weights / (2 * np.maximum(counts, 1))
    shares = np.dstack([through - weights + margin, through - margin]).reshape(len(weights), -1)
    # Of n rows, the i-th exceeds a new one with probability i / (n + 1).
    n_rows, z = n_effective[:, None], z.repeat(2)
    probabilities = (shares * n_rows + 0.5) / (n_rows + 1)
    table = np.array([np.interp(_TABLE_PROBABILITIES, known, z) for known in probabilities])
    # Past the last residual on either side, the tail is Gaussian.
    beyond = SCORES - SCORES.clip(ndtri(probabilities[:, :1]), ndtri(probabilities[:, -1:]))
    return np.maximum.accumulate(table + beyond * stds[:, None], axis=1)
