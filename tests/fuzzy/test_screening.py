from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from softwood.fuzzy.screening import Ramps, cut_candidates, global_residuals, screen, screen_cuts
from tests.sample_fits import N_NUMBERS, for_seeds, random_state


def gain(residuals, at_node, shares):
    """What a ridge regression on a share takes off the weighted squares, beside a free mean."""
    weight = residuals.hessians[at_node] + 1e-12
    residual = -residuals.gradients[at_node] / weight
    residual -= np.average(residual, weights=weight)
    design = np.column_stack([np.ones(len(shares)), shares])
    matrix = (design.T * weight) @ design + np.diag([0, residuals.ridge])
    moments = design.T @ (weight * residual)
    return moments @ np.linalg.solve(matrix, moments)


@for_seeds(4)
def test_the_best_ramp_is_that_of_a_regression_on_each(seed):
    state = random_state(seed, n_splits=2)
    inputs, residuals = state.sample.inputs, global_residuals(state)
    ramps = Ramps.of(inputs, state.settings)
    found = screen(inputs, ramps, residuals, np.ones(5))
    for feature, at_node in np.ndindex(N_NUMBERS, len(residuals)):
        x = inputs.knots[feature, inputs.knot_bins[feature]]
        profits = [
            gain(residuals, at_node, np.interp(x, ends, [0, 1])) - cost * residuals.noise[at_node]
            for *ends, cost in zip(
                ramps.start[feature], ramps.end[feature], ramps.cost[feature], strict=True
            )
        ]
        assert found.gain[feature, at_node] == pytest.approx(max(profits), abs=0.02)


@for_seeds(4)
def test_a_category_scores_the_likelihood_ratio_of_a_random_effect(seed):
    state = random_state(seed, n_splits=0)
    inputs, residuals = state.sample.inputs, global_residuals(state)
    residuals = replace(residuals, noise=np.ones(1))
    found = screen(inputs, Ramps.of(inputs, state.settings), residuals, np.ones(5))
    weight, levels = residuals.hessians[0], inputs.levels[N_NUMBERS]
    residual = residuals.gradients[0] / weight - residuals.gradients[0].sum() / weight.sum()
    noise, effects = np.diag(1 / weight), (levels[:, None] == levels) / found.precision[0, 0]
    with_effects, without = (
        multivariate_normal(cov=c).logpdf(residual) for c in (noise + effects, noise)
    )
    assert found.gain[N_NUMBERS, 0] == pytest.approx(2 * (with_effects - without))


@for_seeds(4)
def test_the_best_cut_is_that_of_an_exhaustive_search(seed):
    state = random_state(seed, n_splits=0)
    inputs, residuals = state.sample.inputs, global_residuals(state)
    features = np.arange(N_NUMBERS)
    tests = cut_candidates(state, residuals, features, 0 * features).splits
    screened = screen_cuts(inputs, residuals, np.zeros(1))
    for feature, x in enumerate(inputs.numbers):
        gains = {cut: gain(residuals, 0, x > cut) for cut in np.sort(x)[2:-3]}
        assert tests.start[feature] == max(gains, key=gains.get)
        assert 0 < screened[feature, 0] <= max(gains.values()) + 1e-6
