"""A large sum is worked on in groups of trees, and its pairs are screened on a few rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

from softwood import FuzzyForestRegressor, effects_table, explain
from softwood.inspection import effects, products

X, Y = make_friedman1(400, 6, noise=0.5, random_state=0)


@pytest.fixture(scope="module")
def forest():
    return FuzzyForestRegressor(n_estimators=3, max_rounds=10).fit(X, Y)


def numbers(forest):
    table = effects_table(forest, X)
    pairs = {(line["column"], line["column_2"]) for line in table if line["column_2"]}
    return explain(forest, X[:70]).contributions, [line["effect"] for line in table], pairs


def test_groups_and_screening_change_no_result(forest, monkeypatch):
    monkeypatch.setattr(products, "CACHE_CELLS", 1 << 40)
    monkeypatch.setattr(effects, "_SCREENED_CELLS", 1 << 40)
    contributions, values, pairs = numbers(forest)

    monkeypatch.setattr(products, "CACHE_CELLS", 1 << 12)
    monkeypatch.setattr(effects, "_SCREENED_CELLS", 1)
    groups = products.tree_groups(forest.tree_, len(X))
    assert len(groups) > 2
    assert np.sum([group.n_nodes for group, _ in groups]) == forest.tree_.n_nodes
    found = numbers(forest)
    assert_allclose(found[0], contributions, atol=1e-10)
    assert_allclose(found[1], values, atol=1e-10)
    assert found[2] == pairs == {("x0", "x1")}
