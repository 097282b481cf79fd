from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from softwood.fuzzy.screening import Ramps, cut_candidates, global_probes, screen, screen_cuts
from tests.sample_fits import N_NUMBERS, for_seeds, random_state


def gain(probes, probe, shares):
    """What a ridge regression on a share takes off the weighted squares, beside a free mean."""
    weight = probes.hessians[probe] + 1e-12
    residual = -probes.gradients[probe] / weight
    residual -= np.average(residual, weights=weight)
    design = np.column_stack([np.ones(len(shares)), shares])
    matrix = (design.T * weight) @ design + np.diag([0, probes.ridge])
    moments = design.T @ (weight * residual)
    return moments @ np.linalg.solve(matrix, moments)


@for_seeds(4)
def test_the_best_ramp_is_that_of_a_regression_on_each(seed):
    state = random_state(seed, n_splits=2)
    inputs, probes = state.sample.inputs, global_probes(state)
    ramps = Ramps.of(inputs, state.settings)
    found = screen(inputs, ramps, probes, np.ones(5))
    for feature, probe in np.ndindex(N_NUMBERS, len(probes)):
        x = inputs.knots[feature, inputs.knot_bins[feature]]
        profits = [
            gain(probes, probe, np.interp(x, ends, [0, 1])) - cost * probes.noise[probe]
            for *ends, cost in zip(
                ramps.start[feature], ramps.end[feature], ramps.cost[feature], strict=True
            )
        ]
        assert found.gain[feature, probe] == pytest.approx(max(profits), abs=0.02)


@for_seeds(4)
def test_a_category_scores_the_likelihood_ratio_of_a_random_effect(seed):
    state = random_state(seed, n_splits=0)
    inputs, probes = state.sample.inputs, global_probes(state)
    probes = replace(probes, noise=np.ones(1))
    found = screen(inputs, Ramps.of(inputs, state.settings), probes, np.ones(5))
    weight, levels = probes.hessians[0], inputs.levels[N_NUMBERS]
    residual = probes.gradients[0] / weight - probes.gradients[0].sum() / weight.sum()
    noise, effects = np.diag(1 / weight), (levels[:, None] == levels) / found.precision[0, 0]
    with_effects, without = (
        multivariate_normal(cov=c).logpdf(residual) for c in (noise + effects, noise)
    )
    assert found.gain[N_NUMBERS, 0] == pytest.approx(2 * (with_effects - without))


@for_seeds(4)
def test_the_best_cut_is_that_of_an_exhaustive_search(seed):
    state = random_state(seed, n_splits=0)
    inputs, probes = state.sample.inputs, global_probes(state)
    features = np.arange(N_NUMBERS)
    tests = cut_candidates(state, probes, features, 0 * features).splits
    screened = screen_cuts(inputs, probes, np.zeros(1))
    for feature, x in enumerate(inputs.numbers):
        gains = {cut: gain(probes, 0, x > cut) for cut in np.sort(x)[2:-3]}
        assert tests.start[feature] == max(gains, key=gains.get)
        assert 0 < screened[feature, 0] <= max(gains.values()) + 1e-6
