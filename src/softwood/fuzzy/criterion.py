"""The one criterion by which tests are grown, pruned and shrunk.

It is the deviance over the dispersion, plus a cost for each test times the noise around that test.
A test adds a basis function b to the output. With g and h the rows' gradients and hessians, noise
alone lets it gain the sandwich ``sum(b**2 var(g)) / sum(b**2 h)`` on average, as in Takeuchi's
information criterion. The variance is the observed one, summed over independent units (White, 1980,
"A heteroskedasticity-consistent covariance matrix estimator"). So the scale of the weights cancels,
copies of a row are worth one row, and a wild row raises a test's cost as fast as its gain.

With the user's groups, the noise is further multiplied by each feature's design effect (Moulton,
1986, "Random group effects and the precision of regression estimates").
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from softwood.fuzzy.settings import Settings
from softwood.fuzzy.working.constraints import columns_above
from softwood.fuzzy.working.passes import ForwardPass
from softwood.fuzzy.working.sample import Sample
from softwood.fuzzy.working.tree import Tests

# Noise below this share of the target's variance is taken for rounding.
_LEAST_DISPERSION = 1e-7
# A test has an increment and two ends, and was the best of many.
_TEST_DF = 3.0
# Fewer observations than this could never pay the full cost of a test.
_HANDFUL = 20
# What a feature's first use costs more, per e-fold of rivals, if features far outnumber rows.
_WIDE_TABLE_COST = 5.0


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
    design_effects : (n_features,) float
    model_variances : (n_rows,) float or None
        What class probabilities say the variances are. A test is charged no more than that, or
        the rows of a rare class would pass for wild ones.
    """

    variances: np.ndarray
    hessians: np.ndarray
    counts: np.ndarray
    dispersion: float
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
        if sample.loss.has_fixed_dispersion:
            expected = hessians.mean(axis=0) * sample.weight / sample.counts
            return cls(
                variances, hessians, sample.counts, null_dispersion, design_effects, expected
            )
        dispersion = max(
            float(variances.sum() / hessians.sum()), _LEAST_DISPERSION * null_dispersion
        )
        return cls(variances, hessians, sample.counts, dispersion, design_effects, None)

    def around(
        self, squared_basis: np.ndarray, ridge: float, factors: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For (n, n_rows) basis functions, the dispersion over the mean, and the information.

        Each row's variance is that of its residual when it is left out of the increment's fit.
        `factors` are on those variances.
        """
        hessians = self.hessians.mean(axis=0) / self.dispersion
        information = squared_basis @ hessians + ridge
        kept = squared_basis * (hessians / self.counts)
        kept /= information[:, None]
        kept -= 1
        kept *= kept
        weights = squared_basis / np.maximum(kept, 0.01, out=kept)
        if factors is not None:
            weights *= factors
        variance = weights @ self.variances.mean(axis=0)
        if self.model_variances is not None:
            variance = np.minimum(variance, squared_basis @ self.model_variances)
        return variance / self.dispersion**2 / information, information


def gradient_variances(sample: Sample, gradients: np.ndarray) -> np.ndarray:
    """Each row's part in the variance of a sum of (n_outputs, n_rows) gradients."""
    if sample.units is None:
        return np.square(gradients) * (sample.loss.coupling / sample.counts)
    units = sample.units
    part = sample.weight / np.bincount(units, sample.weight)[units] / sample.counts
    sums = np.array([np.bincount(units, output)[units] for output in gradients])
    return (np.square(sums) * part * sample.loss.coupling).astype(gradients.dtype)


def null_dispersion(sample: Sample) -> float:
    """The dispersion around the best constant."""
    gradients, hessians = sample.loss.derivatives(sample.null_output, sample.target, sample.weight)
    dispersion = float(gradient_variances(sample, gradients).sum() / hessians.sum())
    # A constant target has none, and then any will do.
    return dispersion if dispersion > 1e-12 else 1.0


@dataclass(frozen=True)
class Prices:
    """What each of some tests must gain, apart from the first use of its feature.

    Attributes
    ----------
    noise : (n_tests,) float
        The dispersion around each test, over the mean.
    costs : (n_tests,) float
        With the noise counted in.
    least_gains : (n_tests,) float
        Below which a test's two sides would read the same.
    """

    noise: np.ndarray
    costs: np.ndarray
    least_gains: np.ndarray


def prices(
    rows: ForwardPass,
    noise: Noise,
    settings: Settings,
    ridge: float,
    tests: Tests,
    nodes: np.ndarray,
    basis: np.ndarray,
    narrowness: np.ndarray,
    factors: np.ndarray | None = None,
) -> Prices:
    """Those of tests at `nodes`, which add the (n_tests, n_rows) `basis` to the output."""
    sample, squares = rows.sample, np.square(basis)
    relative_noise, information = noise.around(squares, ridge, factors)
    relative_noise = np.maximum(relative_noise, least_noise(rows, settings))
    relative_noise *= noise.design_effects[tests.feature]
    # Where other tests have large increments, a faint one is the more likely to be chance.
    costs = settings.test_cost + settings.occam_cost * np.log(information / ridge)
    costs += settings.size_cost * max(np.log(sample.n_observations / 100), 0)
    costs += settings.width_cost * narrowness
    if settings.interaction_cost:
        above = columns_above(rows.tree, sample, nodes)
        is_known = above[np.arange(len(nodes)), sample.inputs.columns[tests.feature]]
        costs += settings.interaction_cost * np.where(is_known, 0, above.sum(axis=1))
    if sample.n_observations < _HANDFUL:
        costs = np.minimum(costs, np.log(sample.n_observations))
    costs += settings.output_cost * (len(sample.target) - 1) + 2 * tests.level_df
    variance = sample.null_variance / noise.dispersion
    least_gains = settings.least_difference**2 * variance * (squares @ sample.weight)
    return Prices(relative_noise, relative_noise * costs, least_gains)


def least_noise(rows: ForwardPass, settings: Settings) -> float:
    """The least dispersion around a test, over the mean; lest a quiet stretch pass for certainty."""
    if not rows.sample.loss.has_fixed_dispersion:
        return settings.least_noise
    # A fixed dispersion does not fall as the classes separate, though the noise does.
    unexplained = min(rows.deviance / (rows.sample.null_deviance + 1e-30), 1)
    # Nor do the rows that a subsample holds in full have its sampling noise.
    return (
        settings.least_noise * unexplained * rows.sample.n_observations / rows.sample.total_weight
    )


def first_use_costs(sample: Sample, settings: Settings) -> np.ndarray:
    """The cost of the first feature to be used, of the second, and so on; then zero.

    The k-th of p features pays in proportion to log(p / k). With few useful features among many
    that keeps chance out, and with many useful ones it fades.
    """
    n_features = len(sample.inputs.features)
    rivals = np.maximum(n_features / np.arange(1, n_features + 2), 1)
    # A feature that is chosen by chance does the more harm, the fewer the rows.
    wideness = n_features / (n_features + sample.n_observations / 2)
    return (settings.search_cost + _WIDE_TABLE_COST * wideness) * np.log(rivals)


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
