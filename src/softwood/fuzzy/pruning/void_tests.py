"""Tests that a reader could not use: a side has too few rows, or both sides say the same."""

from dataclasses import replace

import numpy as np

from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.working.passes import right_shares
from softwood.fuzzy.working.supports import clipped
from softwood.fuzzy.working.tree import Tests, WorkingTree

# A ramp is slid if its node has rows for this many leaves. In a smaller node it is removed.
_ROOM = 4
_BISECTIONS = 20


def without_void_tests(state: State, keeps_faint_tests: bool) -> WorkingTree | None:
    """None if there are none. A test yields its place to its larger side."""
    rows, tree, topology = state.rows, state.tree, state.tree.topology
    sizes = (rows.memberships @ state.sample.sizes)[topology.pairs]
    is_void = sizes.min(axis=1) < state.least_rows
    is_void[rows.ramps[state.is_cramped]] = True
    if state.settings.share_steps:
        is_void |= _lacks_whole_label(state)
    # Removing a test gives those below it more rows, so they are judged again afterwards.
    is_void &= ~(topology.above[: topology.n_tests] & is_void).any(axis=1)
    if state.settings.least_chi_square and not keeps_faint_tests:
        # Shrinking may have left two leaves within a standard error of each other.
        chi_squares = state.objective.chi_squares(tree, rows.leaf_equations)
        is_void |= topology.is_twig & (chi_squares < state.settings.least_chi_square)
    if not is_void.any():
        return None
    larger = topology.pairs[np.arange(len(sizes)), sizes.argmax(axis=1)]
    # A twig's two leaves merge into their mean.
    values = tree.values.copy()
    for twig in np.flatnonzero(is_void & topology.is_twig):
        leaves = topology.pairs[twig] - topology.n_tests
        values[leaves] = np.average(
            values[leaves], axis=0, weights=rows.leaf_weights[leaves] + 1e-30
        )
    heirs = {test: int(larger[test]) for test in np.flatnonzero(is_void).tolist()}
    return tree.with_values(values).contracted(heirs)


def _lacks_whole_label(state: State) -> np.ndarray:
    """Whether each test of labels has a side that none of those in its node takes wholly."""
    rows, inputs = state.rows, state.sample.inputs
    lacks = np.zeros(len(state.tree.tests), dtype=bool)
    for test, feature in enumerate(state.tree.tests.feature.tolist()):
        if feature in inputs.levels and not inputs.has_ramp[feature]:
            is_present = inputs.levels[feature] < inputs.features[feature].n_levels - 1
            shares = rows.shares[test, is_present & (rows.memberships[test] > 1e-6)]
            lacks[test] = shares.min(initial=1) > 0 or shares.max(initial=0) < 1
    return lacks


def with_filled_sides(state: State) -> WorkingTree:
    """Slide each ramp that backfitting has pushed too far, until its short side has enough rows."""
    rows, tree, ramps = state.rows, state.tree, state.rows.ramps
    sizes = (rows.memberships @ state.sample.sizes)[tree.topology.pairs[ramps]]
    wanted = state.least_rows + 0.01
    is_short = (sizes.min(axis=1) < state.least_rows) & (sizes.sum(axis=1) > _ROOM * wanted)
    is_short &= ~state.is_cramped
    if not is_short.any():
        return tree
    at, is_right = ramps[is_short], sizes[is_short].argmin(axis=1) == 1
    tests, weights = tree.tests[at], rows.memberships[at] * state.sample.sizes
    low, high = state.objective.low[is_short], state.objective.high[is_short]

    def slid(shift: np.ndarray) -> Tests:
        start = tests.start + shift
        start, width = clipped(start, start + tests.width, low, high)
        return replace(tests, start=start, width=width)

    short, enough = np.zeros(len(at)), np.where(is_right, low - high, high - low)
    for _ in range(_BISECTIONS):
        middle = (short + enough) / 2
        right = np.vecdot(right_shares(state.sample.inputs, slid(middle), rows.read[at]), weights)
        is_enough = np.where(is_right, right, weights.sum(axis=1) - right) >= wanted
        short, enough = np.where(is_enough, short, middle), np.where(is_enough, middle, enough)
    start, width = tree.tests.start.copy(), tree.tests.width.copy()
    start[at], width[at] = slid(enough).start, slid(enough).width
    return tree.with_tests(start=start, width=width)
