"""The noise that a tree leaves in its rows, as a sandwich estimate.

A test adds a basis function b to the output. With g and h the rows' gradients and hessians, noise
alone lets it gain ``sum(b**2 var(g)) / sum(b**2 h)`` on average. The variance is the observed one,
summed over the observations (White, 1980, "A heteroskedasticity-consistent covariance matrix
estimator"). So the scale of the weights cancels, copies of a row are worth one row, and a wild row
raises the noise around a test as fast as its gain.

With the user's groups, the noise is further multiplied by each feature's design effect (Moulton,
1986, "Random group effects and the precision of regression estimates").
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from softwood.fuzzy.working.passes import ForwardPass
from softwood.fuzzy.working.sample import Sample
from softwood.fuzzy.working.tree import Tests

# Noise below this share of the target's variance is taken for rounding.
_LEAST_DISPERSION = 1e-7
# A test has an increment and two ends, and was the best of many.
_TEST_DF = 3.0
# A few rows that agree by chance leave small residuals, so this share of the noise around a new
# test is measured before it is fitted.
_UNFITTED_SHARE = 0.4
# Bounds the correction for a row that decides an increment alone.
_LEAST_KEPT = 0.01
# Residuals are clipped at this many times their median size: three Gaussian deviations.
_CLIPPED_MEDIANS = 4.5


def degrees_of_freedom(tests: Tests) -> np.ndarray:
    return _TEST_DF + tests.level_df


@dataclass(frozen=True)
class Noise:
    """The noise that a tree leaves in its rows.

    Attributes
    ----------
    variances, hessians : (n_outputs, n_rows) float
        The variance of each gradient, and each hessian; their ratio is the row's dispersion.
    dispersion : float
        The mean dispersion, which divides the deviance.
    inflation : float
        How many times that of all rows it is, in a subsample.
    design_effects : (n_features,) float
    model_variances : (n_rows,) float or None
        What class probabilities say the variances are. A test is charged no more than that, or
        the rows of a rare class would pass for wild ones.
    """

    variances: np.ndarray
    hessians: np.ndarray
    precision: np.ndarray | float
    counts: np.ndarray
    dispersion: float
    inflation: float
    design_effects: np.ndarray
    model_variances: np.ndarray | None

    @classmethod
    def of(cls, rows: ForwardPass, null_dispersion: float) -> Self:
        sample, (gradients, hessians) = rows.sample, rows.derivatives
        df = degrees_of_freedom(rows.tree.tests)
        variances = gradient_variances(sample, gradients)
        design_effects = np.ones(len(sample.inputs.features))
        if sample.groups is not None:
            design_effects = _design_effects(rows, variances, df)
        variances *= _unbiasing(sample.n_observations, df.sum())
        inflation = float(
            sampling_inflation(sample, variances, np.ones(len(sample), variances.dtype))
        )
        if sample.loss.has_fixed_dispersion:
            dispersion = null_dispersion * inflation
            expected = hessians.mean(axis=0) * sample.weight / sample.counts
        else:
            observed = float(variances.sum() / hessians.sum())
            dispersion, expected = max(observed, _LEAST_DISPERSION * null_dispersion), None
        shared = sample.loss.precision, sample.counts, dispersion, inflation, design_effects
        return cls(variances, hessians, *shared, expected)

    def around(
        self, squared_basis: np.ndarray, ridge: float, unexplained: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For (n, n_rows) basis functions, the dispersion over the mean, and the information.

        Each row's variance is that of its residual when it is left out of the increment's fit.
        For an increment that is yet to be fitted, `unexplained` is the share of each squared
        residual that it would leave.
        """
        hessians = (self.hessians / self.precision).mean(axis=0) / self.dispersion
        information = squared_basis @ hessians + ridge
        # One less each row's leverage, squared.
        kept = squared_basis * (hessians / self.counts)
        kept /= information[:, None]
        kept -= 1
        kept *= kept
        np.maximum(kept, _LEAST_KEPT, out=kept)
        if unexplained is None:
            weights = np.divide(squared_basis, kept, out=kept)
        else:
            weights = np.divide(unexplained, kept, out=kept)
            weights += _UNFITTED_SHARE / (1 - _UNFITTED_SHARE)
            weights *= squared_basis
            weights *= 1 - _UNFITTED_SHARE
        variance = weights @ (self.variances / self.precision).mean(axis=0)
        if self.model_variances is not None:
            variance = np.minimum(variance, squared_basis @ self.model_variances)
        return variance / self.dispersion**2 / information, information


def gradient_variances(sample: Sample, gradients: np.ndarray) -> np.ndarray:
    """Each row's part in the variance of a sum of (n_outputs, n_rows) gradients."""
    return np.square(gradients) * (sample.loss.coupling / sample.counts)


def clipped_evidence(rows: ForwardPass, basis: np.ndarray) -> np.ndarray:
    """The sandwich chi-square of (n, n_rows) new basis functions, on clipped residuals.

    On a skewed target a few rows hold most of the variance, and the plain sandwich cannot exceed
    a few times their number. Clipped, every row has a say.
    """
    sample, evidence = rows.sample, np.zeros(len(basis))
    weighted = basis * sample.weight
    for residual in rows.derivatives[0] / sample.weight:
        residual = residual - np.median(residual)
        limit = _CLIPPED_MEDIANS * np.median(np.abs(residual))
        residual = residual.clip(-limit, limit)
        residual -= residual @ sample.weight / sample.total_weight
        sums = weighted @ residual
        left = residual - basis * (sums / (np.vecdot(weighted, basis) + 1e-30))[:, None]
        squares = (1 - _UNFITTED_SHARE) * np.square(left) + _UNFITTED_SHARE * np.square(residual)
        variances = np.vecdot(np.square(weighted) / sample.counts, squares)
        evidence = np.maximum(evidence, np.square(sums) / (variances + 1e-30))
    return evidence


def sampling_inflation(sample: Sample, variances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By how much subsampling raises the variance of sums with (..., n_rows) squared weights."""
    if sample.inclusion is None:
        return np.ones(weights.shape[:-1])
    by_row = variances.sum(axis=0)
    return (weights @ by_row + 1e-30) / (weights @ (by_row * sample.inclusion) + 1e-30)


def null_dispersion(sample: Sample) -> float:
    """The dispersion of all rows around the best constant."""
    gradients, hessians = sample.loss.derivatives(sample.null_output, sample.target, sample.weight)
    variances = gradient_variances(sample, gradients)
    if sample.inclusion is not None:
        variances *= sample.inclusion
    dispersion = float(variances.sum() / hessians.sum())
    # A constant target has none, and then any will do.
    return dispersion if dispersion > 1e-12 else 1.0


def _unbiasing(n_observations: float, df: float) -> float:
    """Residuals understate the noise, by the share of the observations that the fit has used."""
    return n_observations / max(n_observations - df, n_observations / 4)


def _design_effects(rows: ForwardPass, variances: np.ndarray, df: np.ndarray) -> np.ndarray:
    """By how much groups raise the variance of a gradient along each feature."""
    sample = rows.sample
    assert sample.groups is not None
    correlations = sample.group_correlations
    between = sum(np.square(np.bincount(sample.groups, g)).sum() for g in rows.derivatives[0])
    n_groups = len(np.unique(sample.groups))
    between *= _unbiasing(n_groups, df @ correlations[rows.tree.tests.feature])
    of_mean = between * sample.loss.coupling / (variances.sum() + 1e-30)
    return 1 + max(of_mean - 1, 0) * correlations
