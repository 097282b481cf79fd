"""The short list of new tests that screening leaves, each made to fit its node."""

from dataclasses import dataclass

import numpy as np

from softwood.fuzzy.growing.screening import Probes, Ramps, Screen, cut_gains
from softwood.fuzzy.optimiser.objective import narrowness
from softwood.fuzzy.optimiser.shares import level_df, rounded, whole_sides
from softwood.fuzzy.optimiser.state import State, ramp_bounds
from softwood.fuzzy.working.supports import in_order
from softwood.fuzzy.working.tree import Tests

# A ramp starts a little outside its knots, so that the rows at them have a gradient.
_OVERHANG = 0.02
# Labels that leave less than this share of a node's variance are distinct cases, never blended.
_DISTINCT_LABELS = 0.1
# Nor are this few, since a further leaf does the same and reads more plainly.
_MOST_WHOLE_LABELS = 3


@dataclass(frozen=True)
class Candidates:
    """Tests, each with its probe and the narrowness of its ramp."""

    tests: Tests
    probe: np.ndarray
    narrowness: np.ndarray

    def __len__(self) -> int:
        return len(self.probe)

    def __getitem__(self, which: np.ndarray) -> "Candidates":
        return Candidates(self.tests[which], self.probe[which], self.narrowness[which])

    def __add__(self, other: "Candidates") -> "Candidates":
        probe, narrow = (
            np.append(self.probe, other.probe),
            np.append(self.narrowness, other.narrowness),
        )
        return Candidates(self.tests + other.tests, probe, narrow)


def screened_candidates(
    state: State,
    probes: Probes,
    ramps: Ramps,
    found: Screen,
    feature: np.ndarray,
    probe: np.ndarray,
) -> Candidates:
    """The best ramp or shares of each given feature at its probe."""
    inputs, tests = state.sample.inputs, Tests.on(feature)
    at = np.flatnonzero(inputs.has_ramp[feature])
    ramp = feature[at], found.ramp[feature[at], probe[at]]
    overhang = _OVERHANG * (ramps.end[ramp] - ramps.start[ramp])
    tests.start[at] = ramps.start[ramp] - overhang
    tests.width[at] = ramps.end[ramp] + overhang - tests.start[at]
    for index in np.flatnonzero(feature >= len(inputs.numbers)).tolist():
        _fill_shares(tests, index, state, probes, found, probe[index])
    return _fitted_to_nodes(state, probes, tests, probe)


def cut_candidates(
    state: State, probes: Probes, feature: np.ndarray, probe: np.ndarray
) -> Candidates:
    """The best sharp cut of each given feature at its probe, and a ramp around that cut."""
    sample = state.sample
    sizes = np.square(probes.memberships[probe]) * sample.sizes
    gradients, hessians, sizes = (
        in_order(sample, feature, values).cumsum(axis=1)
        for values in (probes.gradients[probe], probes.hessians[probe], sizes)
    )
    numbers = sample.inputs.sorted_numbers(feature)
    directions = None if probes.directions is None else probes.directions[feature, None]
    gains = cut_gains(gradients, hessians, probes.ridge, directions)[:, :-1]
    smaller_side = np.minimum(sizes, sizes[:, -1:] - sizes)[:, :-1]
    gains *= (numbers[:, 1:] > numbers[:, :-1]) & (smaller_side >= state.least_rows)
    each, cut = np.arange(len(feature)), gains.argmax(axis=1)
    # The sharp ramp joins two of the node's own rows, and the wide one takes half the smaller side.
    left, reach = sizes[each, cut, None], smaller_side[each, cut, None]
    starts, ends = [], []
    for margin in (0.01, reach / 2):
        starts.append(numbers[each, (sizes >= left - margin).argmax(axis=1)])
        ends.append(numbers[each, (sizes > left + margin).argmax(axis=1)])
    tests = Tests.on(np.tile(feature, 2))
    tests.start[:] = np.concatenate(starts)
    tests.width[:] = np.concatenate(ends) - tests.start
    return _fitted_to_nodes(state, probes, tests, np.tile(probe, 2))


def _fitted_to_nodes(state: State, probes: Probes, tests: Tests, probe: np.ndarray) -> Candidates:
    """Cut each ramp back to its node's rows, and drop those of which nothing is left."""
    at = np.flatnonzero(state.sample.inputs.has_ramp[tests.feature])
    memberships = probes.memberships[probe[at]]
    low, high = ramp_bounds(state.sample, tests.feature[at], memberships, state.settings)
    end = np.minimum(tests.start[at] + tests.width[at], high)
    tests.start[at] = np.maximum(tests.start[at], low)
    tests.width[at] = end - tests.start[at]
    narrow = np.zeros(len(tests))
    narrow[at] = narrowness(np.maximum(tests.width[at], 1e-30), high - low, state.settings)
    has_room = tests.width > 0
    # In a node with one of two values, a test could only part off the missing ones.
    pairs = np.flatnonzero(np.isin(tests.feature, state.sample.inputs.pairs_with_missing))
    memberships = probes.memberships[probe[pairs]]
    has_room[pairs] = np.less(
        *ramp_bounds(state.sample, tests.feature[pairs], memberships, state.settings)
    )
    # A missing number starts where the median goes.
    median_share = (-tests.start[at] / np.maximum(tests.width[at], 1e-30)).clip(0, 1)
    tests.missing_share[at] = rounded(median_share, state.settings)
    return Candidates(tests, probe, narrow)[has_room]


def _fill_shares(
    tests: Tests, index: int, state: State, probes: Probes, found: Screen, probe: int
) -> None:
    """Spread a category's shrunken effects from 0 to 1."""
    inputs, feature = state.sample.inputs, tests.feature[index]
    category = feature - len(inputs.numbers)
    levels = slice(*inputs.level_offsets[category : category + 2])
    gradients, hessians = found.gradients[levels, probe], found.hessians[levels, probe]
    precision = found.precision[category, probe]
    effects = -gradients / (hessians + precision)
    sizes = np.square(probes.memberships[probe]) * state.sample.sizes
    sizes = np.bincount(inputs.levels[feature], sizes, len(effects))
    lowest, highest = whole_sides(effects, sizes, state.least_rows)
    spread = effects[highest] - effects[lowest]
    if spread <= 1e-12:
        tests.width[index] = 0
        return
    shares = ((effects - effects[lowest]) / spread).clip(0, 1)
    information = hessians / precision
    tests.level_df[index] = level_df(information, np.zeros(1, np.intp))[0]
    are_few = np.count_nonzero(sizes[1:] > 1e-3) <= _MOST_WHOLE_LABELS
    if state.settings.share_steps and (are_few or _are_distinct(state, probes, probe, feature)):
        order = effects.argsort(kind="stable")
        sums = gradients[None, order].cumsum(axis=1), hessians[None, order].cumsum(axis=1)
        cut = effects[order[cut_gains(*sums, probes.ridge).argmax()]]
        is_right = effects > np.clip(cut, effects[lowest], np.nextafter(effects[highest], -np.inf))
        tests.level_df[index] = 0 if are_few else tests.level_df[index]
        tests.level_shares[index] = is_right.astype(float)
        return
    tests.level_shares[index] = rounded(shares, state.settings)
    tests.level_variance[index] = 1 / precision
    tests.level_ridge[index] = precision * np.square(shares - shares[0]).sum()


def _are_distinct(state: State, probes: Probes, probe: int, feature: int) -> bool:
    """Whether a category's rows scatter far less within its levels than between them."""
    levels = state.sample.inputs.levels[feature]
    gradients, hessians = probes.gradients[probe], probes.hessians[probe] + 1e-30
    total = np.square(gradients) @ (1 / hessians)
    between = np.square(np.bincount(levels, gradients)) @ (
        1 / (np.bincount(levels, hessians) + 1e-30)
    )
    counts = np.bincount(levels, np.square(probes.memberships[probe]) * state.sample.counts)
    df_within = np.maximum(counts - 1, 0).sum()
    return bool(
        2 * df_within >= counts.sum()
        and (total - between) / df_within < _DISTINCT_LABELS * total / counts.sum()
    )
