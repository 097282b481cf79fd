"""For each heuristic of the fit that no other test needs, a table on which it matters.

Each bound lies between the result with the heuristic and that without it.
"""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_friedman1

from softwood import FuzzyForestRegressor, FuzzyTreeClassifier, FuzzyTreeRegressor
from softwood.fuzzy.rescoring import Rescoring
from softwood.fuzzy.screening import Ramps, global_residuals, screen, screened_candidates
from tests.sample_fits import random_state


def generators(n=8):
    return map(np.random.default_rng, range(n))


def friedman(X):
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]


def error_and_leaves(shape, truth, noise=1.0, **parameters):
    """The mean squared distance from the truth, and the mean size, over a few samples."""
    results = []
    for r in generators():
        X, new = r.random(shape), r.random((1000, shape[1]))
        model = FuzzyTreeRegressor(**parameters)
        model.fit(X, truth(X) + noise * r.normal(size=truth(X).shape))
        results.append([np.mean(np.square(model.predict(new) - truth(new))), model.get_n_leaves()])
    return np.mean(results, axis=0)


def test_the_costs_of_a_column_and_a_width_and_the_floor_on_noise_keep_noise_out():
    error, n_leaves = error_and_leaves((300, 20), lambda X: 0 * X[:, 0])
    assert n_leaves == 1
    assert error < 0.002


def test_a_column_costs_more_in_a_wide_table():
    assert error_and_leaves((60, 600), lambda X: 4 * X[:, 0])[1] < 3


def test_the_cost_of_size_keeps_a_tall_tables_tree_small():
    assert error_and_leaves((3000, 8), lambda X: X[:, 0] + X[:, 1] * X[:, 2])[1] < 12


def test_a_small_tree_is_spared_the_cost_of_size():
    # The chi-square of this table is 15, which is less than that cost in full.
    model = FuzzyTreeClassifier().fit([[0], [0], [1], [1]], [0, 1, 0, 1], [4200, 1800, 4005, 1995])
    assert model.get_n_leaves() == 2


def test_the_cost_of_an_interaction_keeps_a_sum_near_additive():
    assert error_and_leaves((300, 10), friedman, noise=3, max_trees=None)[0] < 2.5


def test_further_outputs_raise_the_cost():
    assert error_and_leaves((200, 6), lambda X: np.outer(X[:, 0], np.ones(6)))[1] < 14


def test_shrinking_for_selection_helps_faint_effects():
    assert error_and_leaves((2000, 8), lambda X: X.sum(axis=1) / 4, max_trees=None)[0] < 0.0175


def test_leaves_that_read_the_same_are_merged():
    assert error_and_leaves((30, 3), lambda X: 3 * X[:, 0])[1] < 3.3


def test_growth_goes_on_past_one_round_that_does_not_pay():
    def steps(X):
        return np.floor(4 * X[:, 0]) + (X[:, 1] > 0.8)

    assert error_and_leaves((400, 3), steps, noise=0.3, max_trees=None)[0] < 0.04


def test_a_full_tree_gains_by_regrowing():
    samples = (make_friedman1(1000, 5, random_state=seed) for seed in range(8))
    scores = [FuzzyTreeRegressor(max_leaf_nodes=32).fit(X, y).score(X, y) for X, y in samples]
    assert 1 - np.mean(scores) < 0.036


def test_a_column_of_a_sum_is_refined_in_its_own_tree():
    for r in generators(4):
        X = r.random((1000, 2))
        y = np.sin(12 * X[:, 0]) + X[:, 1] + 0.1 * r.normal(size=1000)
        tree = FuzzyTreeRegressor(max_trees=None, interaction_cst="no_interactions").fit(X, y).tree_
        assert sorted(tree.column[tree.roots]) == [0, 1]


def test_a_subtree_that_needs_leaves_beyond_their_bounds_is_not_chosen():
    r = np.random.default_rng(4)
    X = r.integers(4, size=(300, 2))
    y = r.normal(size=4)[X[:, 0]] * r.normal(size=4)[X[:, 1]]
    assert FuzzyTreeRegressor(max_trees=None).fit(X, y).score(X, y) > 0.995


def first_candidates(state):
    residuals, ramps = global_residuals(state), Ramps.of(state.sample.inputs, state.settings)
    found = screen(state.sample.inputs, ramps, residuals, np.ones(5))
    return residuals, screened_candidates(
        state, residuals, ramps, found, np.arange(4), np.zeros(4, int)
    )


def test_a_new_ramp_reaches_past_its_knots_so_that_their_rows_can_move_it():
    state = random_state(0, n_splits=0)
    splits, inputs = first_candidates(state)[1].splits, state.sample.inputs
    is_inside = splits.start > inputs.lowest[splits.feature]
    distances = inputs.knots[splits.feature] - splits.start[:, None]
    assert np.abs(distances[is_inside]).min() > 1e-3


def test_a_first_increment_toward_a_rare_class_is_bounded():
    state = random_state(0, "two classes", n_splits=0)
    state = state.on(state.tree.with_values(np.array([[-7.0]])))
    residuals, candidates = first_candidates(state)
    values = Rescoring(state, state.rows.equations, candidates, residuals).first_values(
        [0, 1, 2, 3]
    )
    assert np.abs(np.diff(values, axis=1)).max() == pytest.approx(4)


def test_a_splits_own_signal_is_not_taken_for_noise():
    state = random_state(0, n_splits=0)
    is_rare = state.sample.inputs.numbers[0] > np.sort(state.sample.inputs.numbers[0])[-16]
    state = state.on(state.tree, replace(state.sample, target=1.0 * is_rare[None]))
    residuals, candidates = first_candidates(state)
    share = np.average(is_rare, weights=state.sample.weight)
    # Taken for noise, the rare rows would be 1 / share times as noisy as the mean row.
    assert (
        Rescoring(state, state.rows.equations, candidates, residuals).prices.noise[0] < 0.6 / share
    )


def test_members_on_the_same_rows_try_different_ramps():
    r = np.random.default_rng(0)
    X = r.random((300, 2))
    forest = FuzzyForestRegressor(max_rounds=0, max_samples=1.0, max_features=1.0)
    tree = forest.fit(X, np.sin(6 * X[:, 0]) + 0.1 * r.normal(size=300)).tree_
    # Five equal members would leave at most a fifth of the positions distinct.
    assert len(np.unique(tree.position[tree.splits])) > 0.25 * len(tree.splits)
