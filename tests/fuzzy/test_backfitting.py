import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from softwood import FuzzyTreeRegressor
from tests.sample_fits import for_seeds


@for_seeds(6)
def test_a_sharp_step_is_cut_where_an_exact_search_cuts_it(seed):
    generator = np.random.default_rng(seed)
    X = generator.random((400, 2))
    y = (X[:, 0] > generator.uniform(0.1, 0.9)) + 0.01 * generator.normal(size=400)
    tree = FuzzyTreeRegressor(max_leaf_nodes=2).fit(X, y).tree_
    exact = DecisionTreeRegressor(max_depth=1).fit(X, y).tree_.threshold[0]
    assert (np.rint((X[:, 0] - tree.position[0]) > 0) == (X[:, 0] > exact)).all()
    assert tree.width[0] < 0.02


@pytest.mark.parametrize("seed", range(8))
def test_a_step_beside_a_slope_ends_as_one_sharp_cut(seed):
    generator = np.random.default_rng(seed)
    X = generator.random((2000, 2))
    y = 2 * (X[:, 0] > 0.37) + 3 * X[:, 1] + 0.1 * generator.normal(size=2000)
    tree = FuzzyTreeRegressor(max_trees=None).fit(X, y).tree_
    (split,) = np.flatnonzero(tree.column == 0)
    assert tree.width[split] == 0
    assert_array_equal(X[:, 0] > tree.position[split], X[:, 0] > 0.37)
