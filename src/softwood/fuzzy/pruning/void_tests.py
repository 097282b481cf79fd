"""Tests that a reader could not use: a side has too few rows, or both sides say the same."""

import numpy as np

from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.working.tree import WorkingTree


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
    if not keeps_faint_tests:
        is_void |= _is_faint(state)
        if state.settings.least_chi_square:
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


def _is_faint(state: State) -> np.ndarray:
    """Whether all leaves below each test predict alike, with other trees at their means."""
    sample, topology, values = state.sample, state.tree.topology, state.tree.values
    roots = state.objective.contrasts[topology.n_tests :] @ values
    others = roots.sum(axis=0) - roots[topology.tree_of[topology.n_tests :]]
    predictions = sample.loss.mean_for(values + others)
    below = topology.below[: topology.n_tests, :, None]
    greatest = np.where(below, predictions, -np.inf).max(axis=1)
    least = np.where(below, predictions, np.inf).min(axis=1)
    return (greatest - least <= state.settings.least_difference * sample.spread).all(axis=1)
