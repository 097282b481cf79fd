import numpy as np
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

from softwood.forest.growing import LevelwiseGrower


def test_without_a_ridge_each_tree_is_the_one_that_scikit_learn_grows():
    generator = np.random.default_rng(0)
    bins = generator.integers(10, size=(3, 500), dtype=np.uint8)
    targets = np.sin(bins[:2] * 1.0) * bins[2] + generator.normal(size=(2, 500))
    grower = LevelwiseGrower(bins, 10, np.tile(np.arange(3), (3, 1)), np.zeros(3, int))
    _, leaves = grower.grow(-targets[None], np.ones((2, 500)), ridge=1e-6)
    totals, counts = leaves.sums(np.array([targets.ravel(), np.ones(1000)]))
    for target, leaf in zip(targets, leaves.of_rows, strict=True):
        expected = DecisionTreeRegressor(max_depth=3).fit(bins.T, target).predict(bins.T)
        assert_allclose(totals[leaf] / counts[leaf], expected)
