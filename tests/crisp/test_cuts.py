import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor

pytestmark = pytest.mark.parametrize("threshold", ["smoothed", "bootstrap"])


def root_positions(threshold, truth):
    stump = CrispTreeRegressor(max_depth=1, pruning=None, threshold=threshold)
    positions = []
    for generator in map(np.random.default_rng, range(60)):
        x = generator.random(300)
        positions.append(stump.fit(x[:, None], generator.normal(truth(x))).tree_.position[0])
    return np.array(positions)


def test_varies_less_on_a_slope(threshold):
    plain, steady = (root_positions(rule, lambda x: 3 * x) for rule in ("best", threshold))
    assert steady.var() < 0.65 * plain.var()
    assert steady.mean() == pytest.approx(0.5, abs=0.02)


def test_stays_on_a_step(threshold):
    assert_allclose(root_positions(threshold, lambda x: 4 * (x > 0.2)), 0.2, atol=0.025)


def test_cuts_clean_classes_exactly(threshold):
    X = np.arange(100.0)[:, None]
    model = CrispTreeClassifier(pruning=None, threshold=threshold).fit(X, X[:, 0] > 7)
    assert_allclose(model.tree_.position, [7.5, 0, 0])


def test_keeps_to_allowed_cuts(threshold):
    generator = np.random.default_rng(0)
    X = generator.integers(8, size=(300, 3)).astype(float)
    y = generator.integers(3, size=300)
    X[generator.random(X.shape) < 0.2] = np.nan
    model = CrispTreeClassifier(pruning=None, threshold=threshold, min_samples_leaf=5).fit(X, y)
    reached = model.memberships(X).sum(axis=0)
    assert_array_equal(reached, model.tree_.weight[model.tree_.leaves])
    assert reached.min() >= 5
