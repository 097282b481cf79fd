"""The one criterion by which tests are grown and pruned.

It is the deviance over the dispersion, plus each test's cost times the noise around that test, as
in Takeuchi's information criterion. The cost is a multiple of the logarithm of each choice that the
search made for the test: its increment, its width, its feature and its levels' shares.
"""

from dataclasses import dataclass

import numpy as np

from softwood.fuzzy.noise import Noise, sampling_inflation
from softwood.fuzzy.optimiser.objective import Objective
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.working.constraints import columns_above
from softwood.fuzzy.working.passes import ForwardPass
from softwood.fuzzy.working.sample import Sample
from softwood.fuzzy.working.tree import Tests

# Fewer observations than this could never pay the full cost of a test, and pay Schwarz's.
_HANDFUL = 20
# What a feature's first use costs more, per e-fold of rivals, if features far outnumber rows.
_WIDE_TABLE_COST = 5.0
# A tree of fewer tests is easy to read, and pays only that part of `size_cost`.
_SMALL_TREE = 4
# The noise around a test is divided by this power of its clipped evidence over its cost.
_PROOF_POWER = 3
# A further ramp on a column must move the output by this share of the column's greatest increment,
# in root mean square. Without noise, nothing else would stop ramps from retracing one curve.
_RESOLUTION = 0.004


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
        Below which a ramp would only retrace the curve that others on its feature draw.
    """

    noise: np.ndarray
    costs: np.ndarray
    least_gains: np.ndarray


def prices(
    rows: ForwardPass,
    noise: Noise,
    objective: Objective,
    tests: Tests,
    nodes: np.ndarray,
    around: tuple[np.ndarray, np.ndarray],
    narrowness: np.ndarray,
) -> Prices:
    """Those of tests at `nodes`, given what `noise_around` finds for them."""
    sample, settings, (relative_noise, information) = rows.sample, objective.settings, around
    # Where other tests have large increments, a faint one is the more likely to be chance.
    costs = settings.test_cost + settings.occam_cost * np.log(information / objective.ridge)
    size = min(len(rows.tree.tests) / _SMALL_TREE, 1)
    costs += settings.size_cost * size * max(np.log(sample.n_observations / 100), 0)
    costs += settings.width_cost * narrowness
    if settings.interaction_cost:
        above = columns_above(rows.tree, sample, nodes)
        is_known = above[np.arange(len(nodes)), sample.inputs.columns[tests.feature]]
        costs += settings.interaction_cost * np.where(is_known, 0, above.sum(axis=1))
    if sample.n_observations < _HANDFUL:
        costs[:] = np.log(sample.n_observations)
    costs += settings.output_cost * (len(sample.target) - 1) + 2 * tests.level_df

    design_effects = noise.design_effects[tests.feature]
    whole_costs = design_effects * (np.maximum(costs, 0) + first_use_costs(sample, settings)[0] + 1)
    # The further clipped residuals exceed a test's cost, the less its wild rows count against it.
    proofs = np.maximum(tests.clipped_evidence / whole_costs, 1) ** _PROOF_POWER
    relative_noise = np.minimum(np.maximum(relative_noise / proofs, 1), relative_noise)
    relative_noise *= design_effects
    of_all_rows = (noise.hessians / noise.precision).mean(axis=0).sum() / noise.dispersion
    least_gains = _RESOLUTION**2 * _greatest_squares(rows, objective)[tests.feature] * of_all_rows
    return Prices(relative_noise, relative_noise * costs, least_gains)


def noise_around(
    rows: ForwardPass,
    noise: Noise,
    objective: Objective,
    basis: np.ndarray,
    unexplained: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`Noise.around` for tests that add the (n_tests, n_rows) `basis`, with its floor."""
    squares = np.square(basis)
    relative_noise, information = noise.around(squares, objective.ridge, unexplained)
    floor = least_noise(rows, noise, squares, objective.settings)
    return np.maximum(relative_noise, floor), information


def _greatest_squares(rows: ForwardPass, objective: Objective) -> np.ndarray:
    """The greatest squared increment of a ramp on each feature, by its output's precision."""
    values, n_features = rows.tree.values, len(rows.sample.inputs.features)
    greatest = np.zeros((n_features, values.shape[1]))
    squares = np.square(objective.contrasts[rows.ramps] @ values)
    np.maximum.at(greatest, rows.tree.tests.feature[rows.ramps], squares)
    weighted = greatest * np.ravel(rows.sample.loss.precision)
    return weighted[np.arange(n_features), greatest.argmax(axis=1)]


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
