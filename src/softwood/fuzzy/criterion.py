"""The one criterion by which splits are grown and pruned, and the noise that it charges for.

    deviance / dispersion  +  sum over splits of (noise around the split) * (its cost)

This is Takeuchi's information criterion. The cost is a multiple of the logarithm of each choice
that the search made for the split: its increment, its width, its feature and its levels' shares.

A split adds a basis function b to the output. With g and h the rows' gradients and hessians, noise
alone lets it gain ``sum(b**2 var(g)) / sum(b**2 h)`` on average. The variance is the observed one,
summed over the observations (White, 1980, "A heteroskedasticity-consistent covariance matrix
estimator"). So the scale of the weights cancels, and a wild row raises the noise around a split as
fast as its gain. With the user's groups, the noise is further multiplied by each feature's design
effect (Moulton, 1986, "Random group effects and the precision of regression estimates").
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from softwood.fuzzy.constraints import columns_above
from softwood.fuzzy.objective import Objective
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.tree import Splits

# Noise below this share of the target's variance is taken for rounding.
_MIN_DISPERSION = 1e-7
# The noise around a split counts as at least this share of the mean noise.
_MIN_NOISE = 0.7
# Classes count as no better separated than this, or useless splits would cost nothing.
_MIN_UNEXPLAINED = 0.05
# A split has an increment and two ends, and was the best of many.
_SPLIT_DF = 3.0
# A few rows that agree by chance leave small residuals, so this share of the noise around a new
# split is measured before it is fitted.
_UNFITTED_SHARE = 0.4
# Bounds the correction for a row that decides an increment alone.
_MIN_KEPT = 0.01
# Residuals are clipped at this many times their median size: three Gaussian deviations.
_CLIPPED_MEDIANS = 4.5

# Fewer observations than this could never pay the full cost of a split, and pay Schwarz's.
_HANDFUL = 20
# What a feature's first use costs more, per e-fold of rivals, if features far outnumber rows.
_WIDE_TABLE_COST = 5.0
# What a split costs more per e-fold by which its ramp is narrow.
WIDTH_COST = 2.5
# A tree of fewer splits is easy to read, and pays only that part of `size_cost`.
_SMALL_TREE = 4
# The noise around a split is divided by this power of its clipped evidence over its cost.
_PROOF_POWER = 3
# A further ramp on a column must move the output by this share of the column's greatest increment,
# in root mean square. Without noise, nothing else would stop ramps from retracing one curve.
_RESOLUTION = 0.004
# That increment counts up to this many deviations of the target, or the peak of a skewed one would
# hide the curve under all other rows.
_MAX_DEVIATIONS = 8.0


def degrees_of_freedom(splits: Splits) -> np.ndarray:
    return _SPLIT_DF + splits.level_df


@dataclass(frozen=True)
class Sandwich:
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
        What class probabilities say the variances are. A split is charged no more than that, or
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
        df = degrees_of_freedom(rows.tree.splits)
        variances = gradient_variances(sample, gradients)
        design_effects = np.ones(len(sample.inputs.features))
        if sample.groups is not None:
            correlations = sample.group_correlations
            df_between = df @ correlations[rows.tree.splits.feature]
            design_effects += (
                design_effect(sample, gradients, variances, df_between) - 1
            ) * correlations
        variances *= unbiasing(sample.n_observations, df.sum())
        inflation = float(
            sampling_inflation(sample, variances, np.ones(len(sample), variances.dtype))
        )
        if sample.loss.has_fixed_dispersion:
            dispersion = null_dispersion * inflation
            expected = hessians.mean(axis=0) * sample.weight / sample.counts
        else:
            observed = float(variances.sum() / hessians.sum())
            dispersion, expected = max(observed, _MIN_DISPERSION * null_dispersion), None
        shared = sample.loss.precision, sample.counts, dispersion, inflation, design_effects
        return cls(variances, hessians, *shared, expected)

    @cached_property
    def mean_hessians(self) -> np.ndarray:
        """Each row's hessian, averaged over the outputs without their precisions."""
        return (self.hessians / self.precision).mean(axis=0)

    def around(
        self, squared_basis: np.ndarray, ridge: float, unexplained: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For (n, n_rows) basis functions, the dispersion over the mean, and the information.

        Each row's variance is that of its residual when it is left out of the increment's fit.
        For an increment that is yet to be fitted, `unexplained` is the share of each squared
        residual that it would leave.
        """
        hessians = self.mean_hessians / self.dispersion
        information = squared_basis @ hessians + ridge
        # One less each row's leverage, squared.
        kept = squared_basis * (hessians / self.counts)
        kept /= information[:, None]
        kept -= 1
        kept *= kept
        np.maximum(kept, _MIN_KEPT, out=kept)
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


def unbiasing(n_observations: float, df: float) -> float:
    """Residuals understate the noise, by the share of the observations that the fit has used."""
    return n_observations / max(n_observations - df, n_observations / 4)


def design_effect(sample: Sample, gradients: np.ndarray, variances: np.ndarray, df: float) -> float:
    """By how much groups raise the variance of the gradients' sum; `df` were spent between them."""
    assert sample.groups is not None
    between = sum(np.square(np.bincount(sample.groups, g)).sum() for g in gradients)
    between *= unbiasing(len(np.unique(sample.groups)), df)
    return max(between * sample.loss.coupling / (variances.sum() + 1e-30), 1)


@dataclass(frozen=True)
class Prices:
    """What each of some splits must gain, apart from the first use of its feature.

    Attributes
    ----------
    noise : (n_splits,) float
        The dispersion around each split, over the mean.
    costs : (n_splits,) float
        With the noise counted in.
    min_gains : (n_splits,) float
        Below which a ramp would only retrace the curve that others on its feature draw.
    """

    noise: np.ndarray
    costs: np.ndarray
    min_gains: np.ndarray


def prices(
    rows: ForwardPass,
    noise: Sandwich,
    objective: Objective,
    splits: Splits,
    nodes: np.ndarray,
    around: tuple[np.ndarray, np.ndarray],
    narrowness: np.ndarray,
) -> Prices:
    """Those of splits at `nodes`, given what `noise_around` finds for them."""
    sample, settings, (relative_noise, information) = rows.sample, objective.settings, around
    # Where other splits have large increments, a weak one is the more likely to be chance.
    costs = settings.split_cost + settings.occam_cost * np.log(
        information / objective.settings.ridge
    )
    size = min(len(rows.tree.splits) / _SMALL_TREE, 1)
    costs += settings.size_cost * size * max(np.log(sample.n_observations / 100), 0)
    costs += WIDTH_COST * narrowness
    if settings.interaction_cost:
        above = columns_above(rows.tree, sample, nodes)
        is_known = above[np.arange(len(nodes)), sample.inputs.columns[splits.feature]]
        costs += settings.interaction_cost * np.where(is_known, 0, above.sum(axis=1))
    if sample.n_observations < _HANDFUL:
        costs[:] = np.log(sample.n_observations)
    costs += 2 * splits.level_df
    if not sample.loss.has_fixed_dispersion:
        # Each further output gains one by chance. The classes' logits mostly do not move.
        costs += len(sample.target) - 1

    design_effects = noise.design_effects[splits.feature]
    whole_costs = design_effects * (np.maximum(costs, 0) + first_use_costs(sample, settings)[0] + 1)
    # The further clipped residuals exceed a split's cost, the less its wild rows count against it.
    proofs = np.maximum(splits.clipped_evidence / whole_costs, 1) ** _PROOF_POWER
    relative_noise = np.minimum(np.maximum(relative_noise / proofs, 1), relative_noise)
    relative_noise *= design_effects
    of_all_rows = noise.mean_hessians.sum() / noise.dispersion
    min_gains = _RESOLUTION**2 * _greatest_squares(rows, objective)[splits.feature] * of_all_rows
    return Prices(relative_noise, relative_noise * costs, min_gains)


def noise_around(
    rows: ForwardPass,
    noise: Sandwich,
    objective: Objective,
    basis: np.ndarray,
    unexplained: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`Sandwich.around` for splits that add the (n_splits, n_rows) `basis`, with its floor."""
    squares = np.square(basis)
    relative_noise, information = noise.around(squares, objective.settings.ridge, unexplained)
    floor = min_noise(rows, noise, squares)
    return np.maximum(relative_noise, floor), information


def _greatest_squares(rows: ForwardPass, objective: Objective) -> np.ndarray:
    """The greatest squared increment of a ramp on each feature, by its output's precision."""
    values, n_features = rows.tree.values, len(rows.sample.inputs.features)
    greatest = np.zeros((n_features, values.shape[1]))
    squares = np.square(objective.contrasts[rows.ramps] @ values)
    if rows.sample.loss.is_quadratic:
        squares = np.minimum(squares, _MAX_DEVIATIONS**2)
    np.maximum.at(greatest, rows.tree.splits.feature[rows.ramps], squares)
    weighted = greatest * np.ravel(rows.sample.loss.precision)
    return weighted[np.arange(n_features), greatest.argmax(axis=1)]


def min_noise(rows: ForwardPass, noise: Sandwich, squares: np.ndarray) -> np.ndarray:
    """The least dispersion around each split, over the mean, as a few rows may be quiet by luck."""
    if not rows.sample.loss.has_fixed_dispersion:
        return np.full(len(squares), _MIN_NOISE)
    # A fixed dispersion does not fall as the classes separate, though the noise does.
    unexplained = np.clip(rows.deviance / (rows.sample.null_deviance + 1e-30), _MIN_UNEXPLAINED, 1)
    # The rows of a rare class, which a subsample holds in full, lack its sampling noise.
    inflation = np.minimum(
        sampling_inflation(rows.sample, noise.variances, squares) / noise.inflation, 1
    )
    return unexplained**0.5 * inflation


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
