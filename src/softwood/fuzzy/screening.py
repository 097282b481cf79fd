"""A quick search, on histograms, for the best test of every feature at many nodes at once.

A *probe* is one output at one node. With g and h each row's gradient and curvature in the node's
value, a share v gains ``(sum g (v - c))**2 / (sum h (v - c)**2 + ridge)``, where c is the mean of
v under h. Rows are rounded to the nearest knot, so two histograms give this for every ramp.
"""

from dataclasses import dataclass

import numpy as np

from softwood.fuzzy.features import N_KNOTS
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.settings import Settings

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
    """The ramps that are tried on each numeric feature, as (n_numbers, n_ramps) arrays.

    A ramp is *open* on a side where it reaches the feature's extreme, and so can be stretched.
    `cost` is infinite for a ramp between equal knots; `open_cost` also for one without an open
    side. `shares` and `squares` are (n_numbers, N_KNOTS, n_ramps).
    """

    start: np.ndarray
    width: np.ndarray
    open_left: np.ndarray
    open_right: np.ndarray
    cost: np.ndarray
    open_cost: np.ndarray
    shares: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, sample: Sample, settings: Settings) -> "Ramps":
        knots, dtype = sample.knots, sample.numbers.dtype
        start, end = knots[:, _FIRST], knots[:, _LAST]
        width = np.where(end > start, end - start, 1)
        shares = ((knots[:, :, None] - start[:, None]) / width[:, None]).clip(0, 1).astype(dtype)
        cost = np.where(
            end > start, -settings.screening_cost * np.log(np.minimum(width, 1)), np.inf
        )
        left, right = start == knots[:, :1], end == knots[:, -1:]
        open_cost = np.where(left | right, cost, np.inf).astype(dtype)
        return cls(start, width, left, right, cost.astype(dtype), open_cost, shares, shares**2)


@dataclass(frozen=True)
class Screen:
    """The best test of each feature for each probe.

    Attributes
    ----------
    gain : (n_features, n_probes) float
    ramp : (n_numbers, n_probes) int
    effects, determined : (n_levels of all categories, n_probes) float
        Each level's shrunken effect, and how far its rows set it, from 0 to 1.
    """

    gain: np.ndarray
    ramp: np.ndarray
    effects: np.ndarray
    determined: np.ndarray


def screen(
    sample: Sample,
    ramps: Ramps,
    pulls: np.ndarray,
    stiffness: np.ndarray,
    ridge: float,
    n_closed: int,
) -> Screen:
    """Score (n_probes, n_rows) gradients and curvatures. After `n_closed`, only open ramps."""
    n_probes, n_numbers = len(pulls), len(sample.knots)
    stacked = np.empty((len(sample), 2 * n_probes), pulls.dtype)
    stacked[:, :n_probes], stacked[:, n_probes:] = pulls.T, stiffness.T
    histograms = sample.binning @ stacked
    split = sample.bin_offsets[n_numbers]
    by_knot = histograms[:split].reshape(n_numbers, N_KNOTS + 1, 2 * n_probes)[:, :N_KNOTS]
    by_knot = by_knot.swapaxes(1, 2)
    gains = _ramp_gains(ramps, by_knot[:, :n_probes], by_knot[:, n_probes:], ridge)
    gains[:, :n_closed] -= ramps.cost[:, None]
    gains[:, n_closed:] -= ramps.open_cost[:, None]
    ramp = gains.argmax(axis=2)
    flat = gains.reshape(ramp.size, len(_FIRST))
    gain = flat[np.arange(ramp.size), ramp.ravel()].reshape(ramp.shape)
    by_level = histograms[split:].astype(np.float64)
    if not len(by_level):
        return Screen(gain, ramp, by_level, by_level)
    offsets = sample.bin_offsets[n_numbers:] - split
    evidence, *rest = _level_effects(by_level[:, :n_probes], by_level[:, n_probes:], offsets, ridge)
    return Screen(np.concatenate([gain, evidence]), ramp, *rest)


def _ramp_gains(ramps: Ramps, pulls: np.ndarray, stiffness: np.ndarray, ridge: float) -> np.ndarray:
    """From (n_numbers, n_probes, N_KNOTS) histograms to (n_numbers, n_probes, n_ramps) gains."""
    total = stiffness.sum(axis=2, keepdims=True) + 1e-20
    centred = pulls - stiffness * (pulls.sum(axis=2, keepdims=True) / total)
    gains = centred @ ramps.shares
    gains *= gains
    variance = np.ascontiguousarray(stiffness) @ ramps.squares
    variance -= np.square((stiffness / np.sqrt(total)) @ ramps.shares)
    variance += ridge + 1e-5 * total  # the second term outweighs rounding
    gains /= variance
    return gains


def _level_effects(
    pulls: np.ndarray, stiffness: np.ndarray, offsets: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The evidence for a random effect per level, which many levels do not raise by chance."""
    starts, sizes = offsets[:-1], np.diff(offsets)
    pulls[starts] = stiffness[starts] = 0
    total = np.add.reduceat(stiffness, starts) + 1e-20
    pulls = pulls - stiffness * (np.add.reduceat(pulls, starts) / total).repeat(sizes, axis=0)
    # The effects' variance, by moments, is what the fit of one mean per level has over chance.
    excess = np.add.reduceat((pulls * pulls - stiffness) / (stiffness + ridge), starts)
    precision = np.maximum(total / np.maximum(excess + 1, 0.5), ridge).repeat(sizes, axis=0)
    effects = pulls / (stiffness + precision)
    evidence = np.add.reduceat(pulls * effects - np.log1p(stiffness / precision), starts)
    return evidence, effects, stiffness / (stiffness + precision)
