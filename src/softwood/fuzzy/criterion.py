"""The one criterion by which tests are grown and pruned.

It is the deviance over the dispersion, plus each test's cost times the noise around that test, as
in Takeuchi's information criterion. The cost is a multiple of the logarithm of each choice that the
search made for the test: its increment, its width, its feature and its levels' shares.
"""

from dataclasses import dataclass

import numpy as np

from softwood.fuzzy.noise import Noise, sampling_inflation
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.working.constraints import columns_above
from softwood.fuzzy.working.passes import ForwardPass
from softwood.fuzzy.working.sample import Sample
from softwood.fuzzy.working.tree import Tests

# Fewer observations than this could never pay the full cost of a test.
_HANDFUL = 20
# What a feature's first use costs more, per e-fold of rivals, if features far outnumber rows.
_WIDE_TABLE_COST = 5.0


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
    unexplained: np.ndarray | None = None,
) -> Prices:
    """Those of tests at `nodes`, which add the (n_tests, n_rows) `basis` to the output."""
    sample, squares = rows.sample, np.square(basis)
    relative_noise, information = noise.around(squares, ridge, unexplained)
    relative_noise = np.maximum(relative_noise, least_noise(rows, noise, squares, settings))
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


def least_noise(
    rows: ForwardPass, noise: Noise, squares: np.ndarray, settings: Settings
) -> np.ndarray:
    """The least dispersion around each test, over the mean, as a few rows may be quiet by luck."""
    if not rows.sample.loss.has_fixed_dispersion:
        return np.full(len(squares), settings.least_noise)
    # A fixed dispersion does not fall as the classes separate, though the noise does.
    unexplained = min(rows.deviance / (rows.sample.null_deviance + 1e-30), 1)
    # The rows of a rare class, which a subsample holds in full, lack its sampling noise.
    inflation = np.minimum(
        sampling_inflation(rows.sample, noise.variances, squares) / noise.inflation, 1
    )
    return settings.least_noise * unexplained**0.5 * inflation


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
