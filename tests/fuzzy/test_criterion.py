from dataclasses import replace

import numpy as np
import pytest

from softwood.fuzzy.criterion import Sandwich, prices
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.tree import WorkingTree
from tests.sample_fits import random_sample, random_state


@pytest.mark.parametrize("has_groups", [False, True])
def test_the_noise_around_a_split_is_its_mean_gain_by_chance(has_groups):
    generator, sample = np.random.default_rng(0), random_sample(0, n_rows=400)
    x = sample.inputs.numbers[0]
    groups = x.argsort().argsort() // 8
    sample = replace(sample, groups=groups if has_groups else None)
    basis = (x > 0.2) - np.average(x > 0.2, weights=sample.weight)
    gains, estimates = [], []
    for _ in range(400):
        noise = generator.normal(size=400)
        noise = noise + generator.normal(size=50)[groups] if has_groups else noise * np.exp(2 * x)
        rows = ForwardPass(
            WorkingTree.single_leaf(np.zeros(1)), replace(sample, target=noise[None])
        )
        found = Sandwich.of(rows, null_dispersion=1)
        gains.append((basis @ rows.derivatives[0][0]) ** 2 / (basis**2 @ sample.weight))
        relative, _ = found.around(basis[None] ** 2, ridge=0)
        estimates.append(relative[0] * found.dispersion * found.design_effects[0])
    assert np.mean(estimates) == pytest.approx(np.mean(gains), rel=0.2)


def test_a_row_counts_with_the_residual_that_it_has_when_left_out():
    sample = random_sample(0, n_rows=12)
    sample = replace(sample, weight=np.ones(12))
    basis, target = np.append([3.0, 2.0], np.full(10, 0.5)), sample.target[0]
    fitted = replace(sample, target=(target - basis * (basis @ target) / (basis @ basis))[None])
    found = Sandwich.of(ForwardPass(WorkingTree.single_leaf(np.zeros(1)), fitted), 1)
    left_out = [
        target[row] - basis[row] * np.linalg.lstsq(basis[kept, None], target[kept])[0][0]
        for row, kept in enumerate(~np.eye(12, dtype=bool))
    ]
    relative, _ = found.around(basis[None] ** 2, ridge=0)
    expected = np.average(np.square(left_out), weights=basis**2)
    assert relative[0] * found.dispersion == pytest.approx(expected)


def test_a_split_pays_for_each_e_fold_by_which_its_increment_is_better_known():
    state = random_state(0, n_splits=2)
    splits, around = state.tree.splits, (np.ones(2), np.array([100, 100 * np.e]))
    judged = state.rows, state.noise, state.objective
    first, second = prices(*judged, splits, np.arange(2), around, np.zeros(2)).costs
    assert second - first == pytest.approx(0.65)
