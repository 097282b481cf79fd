"""A quick search, on histograms, for the best test of every feature at many nodes at once.

A *probe* is one output at one node. With g and h each row's gradient and hessian in the node's
value, a share v gains ``sum(g (v - c))**2 / (sum(h (v - c)**2) + ridge)``, where c is the mean of
v under h. With rows rounded to bins, two histograms give this for every ramp between knots, for
every cut between fine bins, and for an effect per level of a category.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softwood.fuzzy.optimiser.objective import narrowness
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.working.features import N_KNOTS
from softwood.fuzzy.working.inputs import Inputs

# The knots at which each ramp starts and ends: a few lengths, and all that reach an extreme.
_FIRST, _LAST = np.array(
    [
        (first, last)
        for first in range(N_KNOTS)
        for last in range(first + 1, N_KNOTS)
        if last - first in (1, 2, 4, 6) or first == 0 or last == N_KNOTS - 1
    ]
).T


@dataclass(frozen=True)
class Ramps:
    """The ramps that are tried on each numeric feature.

    Attributes
    ----------
    start, end, cost : (n_numeric, n_ramps) float
        The cost is infinite between equal knots.
    shares, squares : (n_numeric, N_KNOTS, n_ramps) float
        Each ramp's share at each knot, and its square.
    """

    start: np.ndarray
    end: np.ndarray
    cost: np.ndarray
    shares: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, inputs: Inputs, settings: Settings) -> "Ramps":
        knots, dtype = inputs.knots, inputs.numbers.dtype
        start, end = knots[:, _FIRST], knots[:, _LAST]
        width = np.where(end > start, end - start, 1)
        shares = ((knots[:, :, None] - start[:, None]) / width[:, None]).clip(0, 1).astype(dtype)
        cost = np.where(end > start, settings.width_cost * narrowness(width, 1.0, settings), np.inf)
        return cls(start, end, cost.astype(dtype), shares, np.square(shares))


@dataclass(frozen=True)
class Probes:
    """Nodes to search at, and what their rows leave unexplained.

    Attributes
    ----------
    nodes : (n_probes,) int
    memberships, gradients, hessians : (n_probes, n_rows) float
        The derivatives are those of half the deviance over the dispersion.
    noise : (n_probes,) float
        The variance of a sum of gradients, over the sum of their hessians.
    ridge : float
    directions : (n_features,) int or None
        The sign that a test's increment must have, or zero.
    """

    nodes: np.ndarray
    memberships: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray
    noise: np.ndarray
    ridge: float
    directions: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def stacked(self) -> np.ndarray:
        """The gradients and then the hessians, as (n_rows, 2 n_probes)."""
        stacked = np.empty((self.gradients.shape[1], 2 * len(self)), self.gradients.dtype)
        stacked[:, : len(self)], stacked[:, len(self) :] = self.gradients.T, self.hessians.T
        return stacked


@dataclass(frozen=True)
class Screen:
    """The best test of each feature for each probe.

    Attributes
    ----------
    gain : (n_features, n_probes) float
        Less the cost of its width or of its levels.
    ramp : (n_numeric, n_probes) int
    gradients, hessians : (n_levels of all categories, n_probes) float
        Each level's sums; the gradients of a category add up to zero.
    precision : (n_categories, n_probes) float
        That of the levels' effects.
    """

    gain: np.ndarray
    ramp: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray
    precision: np.ndarray


def screen(inputs: Inputs, ramps: Ramps, probes: Probes, design_effects: np.ndarray) -> Screen:
    n_probes, n_numeric = len(probes), len(inputs.numbers)
    gain, ramp = np.empty((n_numeric, n_probes)), np.empty((n_numeric, n_probes), dtype=np.intp)
    for block, histograms in inputs.knot_binning.histograms(probes.stacked):
        by_knot = histograms.reshape(-1, N_KNOTS + 1, 2 * n_probes)[:, :N_KNOTS].swapaxes(1, 2)
        gains = _ramp_gains(ramps, block, by_knot[:, :n_probes], by_knot[:, n_probes:], probes)
        gains -= ramps.cost[block, None] * probes.noise[:, None].astype(gains.dtype)
        ramp[block], gain[block] = gains.argmax(axis=2), gains.max(axis=2)
    if n_numeric == len(inputs.features):
        return Screen(gain, ramp, *np.zeros((3, 0, n_probes)))
    by_block = [sums for _, sums in inputs.level_binning.histograms(probes.stacked)]
    by_level = np.concatenate(by_block, dtype=np.float64)
    noise = np.outer(design_effects[n_numeric:], probes.noise)
    evidence, *sums = _level_effects(
        by_level[:, :n_probes], by_level[:, n_probes:], inputs.level_offsets, probes.ridge, noise
    )
    return Screen(np.concatenate([gain, evidence]), ramp, *sums)


def screen_cuts(inputs: Inputs, probes: Probes, least_shares: np.ndarray) -> np.ndarray:
    """The gain of the best sharp cut, as (n_features, n_probes); -inf without a ramp.

    Each side must have `least_shares` of its probe's hessians.
    """
    n_probes, features = len(probes), np.flatnonzero(inputs.has_ramp)
    gain = np.full((len(inputs.features), n_probes), -np.inf)
    for block, histograms in inputs.fine_binning.histograms(probes.stacked):
        at = features[block]
        left = histograms.reshape(len(at), -1, 2 * n_probes)[:, :-1].cumsum(axis=1)
        gradients, hessians = left[:, :, :n_probes], left[:, :, n_probes:]
        directions = None if probes.directions is None else probes.directions[at, None, None]
        gains = cut_gains(gradients, hessians, probes.ridge, directions)
        least = (least_shares * hessians[:, -1:]).astype(gains.dtype)
        gains *= (hessians >= least) & (hessians <= hessians[:, -1:] - least)
        gain[at] = gains.max(axis=1)
    return gain


def cut_gains(
    gradients: np.ndarray, hessians: np.ndarray, ridge: float, directions: np.ndarray | None = None
) -> np.ndarray:
    """The gain of a cut after each entry, from sums that are cumulative along axis 1."""
    total = hessians[:, -1:] + 1e-20
    share = hessians / total
    # The gradient on the left is minus that on the right, and so has the increment's sign.
    centred = gradients - share * gradients[:, -1:]
    if directions is not None:
        centred *= centred * directions >= 0
    # The last term outweighs rounding.
    return np.square(centred) / (hessians * (1 - share) + (ridge + 1e-5 * total))


def _ramp_gains(
    ramps: Ramps, block: slice, gradients: np.ndarray, hessians: np.ndarray, probes: Probes
) -> np.ndarray:
    """From (n_numeric, n_probes, N_KNOTS) histograms to (n_numeric, n_probes, n_ramps) gains."""
    total = hessians.sum(axis=2, keepdims=True) + 1e-20
    centred = gradients - hessians * (gradients.sum(axis=2, keepdims=True) / total)
    gains = centred @ ramps.shares[block]
    if probes.directions is not None:
        gains *= gains * probes.directions[block, None, None] <= 0
    gains *= gains
    variance = np.ascontiguousarray(hessians) @ ramps.squares[block]
    variance -= np.square((hessians / np.sqrt(total)) @ ramps.shares[block])
    variance += probes.ridge + 1e-5 * total
    gains /= variance
    return gains


def _level_effects(
    gradients: np.ndarray,
    hessians: np.ndarray,
    offsets: np.ndarray,
    ridge: float,
    noise: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The evidence for a random effect per level, which many levels do not raise by chance."""
    starts, n_levels = offsets[:-1], np.diff(offsets)

    def spread(by_category: np.ndarray) -> np.ndarray:
        return by_category.repeat(n_levels, axis=0)

    gradients[starts] = hessians[starts] = 0
    total = np.add.reduceat(hessians, starts) + 1e-20
    gradients = gradients - hessians * spread(np.add.reduceat(gradients, starts) / total)
    # The effects' variance, by moments, is what the fit of one mean per level has over chance.
    chance = hessians * spread(noise)
    excess = np.add.reduceat((np.square(gradients) - chance) / (hessians + ridge), starts) / noise
    precision = np.maximum(total / np.maximum(excess + 1, 0.5), ridge)
    gains = np.square(gradients) / (hessians + spread(precision))
    occam_factors = np.log1p(hessians / spread(precision))
    evidence = np.add.reduceat(gains - spread(noise) * occam_factors, starts)
    return evidence, gradients, hessians, precision
