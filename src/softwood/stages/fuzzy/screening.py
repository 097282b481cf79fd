"""A quick search, on histograms, for the best test of every feature at many nodes at once."""

from dataclasses import dataclass

import numpy as np

from softwood.stages.fuzzy.features import N_KNOTS
from softwood.stages.fuzzy.sample import Sample
from softwood.stages.fuzzy.settings import Settings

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
    """The ramps that are tried on each numeric feature, as (n_numbers, n_ramps) arrays."""

    start: np.ndarray
    width: np.ndarray
    cost: np.ndarray
    open_left: np.ndarray
    open_right: np.ndarray
    shares: np.ndarray  # (n_numbers, n_ramps, N_KNOTS)
    squares: np.ndarray

    @classmethod
    def of(cls, sample: Sample, settings: Settings) -> "Ramps":
        knots = sample.knots
        start, end = knots[:, _FIRST], knots[:, _LAST]
        exists = end > start
        width = np.where(exists, end - start, 1)
        shares = ((knots[:, None] - start[:, :, None]) / width[:, :, None]).clip(0, 1)
        cost = np.where(exists, settings.screen_narrow * -np.log(np.minimum(width, 1)), np.inf)
        shares, cost = shares.astype(np.float32), cost.astype(np.float32)
        if sample.numbers.dtype == np.float64:
            shares = shares.astype(np.float64)
        return cls(start, width, cost, start == knots[:, :1], end == knots[:, -1:], shares, shares**2)


@dataclass(frozen=True)
class Screen:
    """The best test of each feature for each probe, as (n_features, n_probes) arrays."""

    gain: np.ndarray
    ramp: np.ndarray
    effects: np.ndarray  # (n_category_bins, n_probes)
    determined: np.ndarray


def screen(
    sample: Sample, ramps: Ramps, pulls: np.ndarray, stiffness: np.ndarray, ridge: float, n_open: int, settings
) -> Screen:
    """Score tests for (n_probes, n_rows) gradients and curvatures of a node's share."""
    n_probes, n_numbers = len(pulls), len(sample.knots)
    stacked = np.empty((len(sample), 2 * n_probes), pulls.dtype)
    stacked[:, :n_probes], stacked[:, n_probes:] = pulls.T, stiffness.T
    histograms = sample.binning @ stacked
    split = sample.bin_offsets[n_numbers]
    by_knot = histograms[:split].reshape(n_numbers, N_KNOTS + 1, 2 * n_probes)[:, :N_KNOTS]
    gain, ramp = _best_ramps(ramps, by_knot[:, :, :n_probes], by_knot[:, :, n_probes:], ridge, n_open)
    by_level = histograms[split:].astype(np.float64)
    offsets = sample.bin_offsets[n_numbers:] - split
    if len(by_level):
        more, effects, determined = _category_gains(
            by_level[:, :n_probes], by_level[:, n_probes:], offsets, ridge, settings
        )
        return Screen(np.vstack([gain, more]), ramp, effects, determined)
    return Screen(gain, ramp, by_level, by_level)


def _best_ramps(
    ramps: Ramps, pulls: np.ndarray, stiffness: np.ndarray, ridge: float, n_open: int
) -> tuple[np.ndarray, np.ndarray]:
    total = stiffness.sum(axis=1, keepdims=True) + 1e-20
    centred = pulls - stiffness * (pulls.sum(axis=1, keepdims=True) / total)
    shares, squares = ramps.shares.swapaxes(1, 2), ramps.squares.swapaxes(1, 2)
    gain = np.square(centred.swapaxes(1, 2) @ shares)
    variance = (stiffness + (ridge + 1e-5 * total) * 0).swapaxes(1, 2) @ squares
    variance -= np.square((stiffness / np.sqrt(total)).swapaxes(1, 2) @ shares)
    variance += (ridge + 1e-6 * total).swapaxes(1, 2)
    gain /= variance
    gain -= ramps.cost[:, None]
    if n_open:
        gain[:, -n_open:] -= np.where(ramps.open_left | ramps.open_right, 0, np.inf)[:, None].astype(gain.dtype)
    best = gain.argmax(axis=2)
    return np.take_along_axis(gain, best[:, :, None], axis=2)[:, :, 0], best


def _category_gains(
    pulls: np.ndarray, stiffness: np.ndarray, offsets: np.ndarray, ridge: float, settings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The evidence for a random effect per level, the effects, and their degrees of freedom."""
    starts, sizes = offsets[:-1], np.diff(offsets)
    pulls[starts] = stiffness[starts] = 0
    total = np.add.reduceat(stiffness, starts) + 1e-20
    pulls = pulls - stiffness * (np.add.reduceat(pulls, starts) / total).repeat(sizes, axis=0)
    plain = np.add.reduceat(pulls**2 / (stiffness + ridge), starts)
    expected = np.add.reduceat(stiffness / (stiffness + ridge), starts)
    precision = np.maximum(total / np.maximum(plain - expected + 1, 0.5), ridge).repeat(sizes, axis=0)
    effects = pulls / (stiffness + precision)
    evidence = np.add.reduceat(pulls * effects - np.log1p(stiffness / precision), starts)
    return evidence, effects, stiffness / (stiffness + precision)
