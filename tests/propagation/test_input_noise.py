"""Dual-bagged trees against closed forms and against many draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from softwood.dual.trees import soften
from softwood.estimators.crisp import CrispTreeRegressor
from softwood.propagation import prediction

UNIT_NOISE = {"gaussian": stats.norm(), "uniform": stats.uniform(-(3**0.5), 12**0.5)}

pytestmark = pytest.mark.parametrize("noise", UNIT_NOISE)


def test_a_column_that_repeats_gives_the_mass_of_each_interval(noise):
    steps = np.random.default_rng(0).normal(size=30)
    tree = CrispTreeRegressor(pruning=None).fit(np.arange(30)[:, None], steps).tree_
    x = np.append(np.linspace(-20, 50, 141), [-1e300, 1e300])[:, None]
    bounds = np.concatenate([[-np.inf], np.arange(29) + 0.5, [np.inf]])
    expected = np.diff(UNIT_NOISE[noise].cdf((bounds - x) / 2.5)) @ steps
    found = prediction.outputs(soften(tree, np.array([2.5]), noise), x)
    assert_allclose(found[:, 0], expected, atol=1e-10)


def test_agrees_with_many_draws_beside_missing_values_and_categories(noise):
    generator = np.random.default_rng(0)
    X = np.column_stack([generator.random((200, 3)), generator.integers(4, size=200)])
    y = np.sin(9 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] % 2
    X[::5, 1] = np.nan
    tree = CrispTreeRegressor(pruning=None, categorical_features=[3]).fit(X, y).tree_
    deviations, rows = np.array([0.1, 0.3, 0, 0]), X[:12].copy()
    rows[1, 0] = np.nan
    shifts = deviations * UNIT_NOISE[noise].rvs((10_000, 4), random_state=0)
    drawn = np.array([prediction.outputs(tree, row + shifts)[:, 0] for row in rows])
    soft = prediction.outputs(soften(tree, deviations, noise), rows)[:, 0]
    assert (np.abs(soft - drawn.mean(axis=1)) <= 4 * stats.sem(drawn, axis=1) + 1e-12).all()
