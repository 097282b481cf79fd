from dataclasses import replace

import numpy as np
import pytest

from softwood.fuzzy.criterion import Sandwich
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.tree import WorkingTree
from tests.sample_fits import random_sample


@pytest.mark.parametrize("has_groups", [False, True])
def test_the_noise_around_a_test_is_its_mean_gain_by_chance(has_groups):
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
