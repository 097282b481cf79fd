"""The frontier and the walk against dense propagation, which visits every node."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1

from softwood.core.splits import NEW_LABEL
from softwood.dual.trees import soften
from softwood.estimators.crisp import CrispTreeRegressor
from softwood.propagation import frontier, prediction, walk
from softwood.propagation.dense import soft_outputs


def grown(n_rows, categories=False):
    X, y = make_friedman1(n_rows, 5, noise=1, random_state=0)
    X[:, 4], X[::9, 0] = np.floor(X[:, 4] * 5), np.nan
    model = CrispTreeRegressor(pruning=None, categorical_features=[4] if categories else [])
    return model.fit(X, np.column_stack([y, -(y**2)])).tree_


def new_rows(n_rows, missing=0.1):
    generator = np.random.default_rng(1)
    values = generator.random((n_rows, 5))
    values[:, 4] = np.where(
        generator.random(n_rows) < missing, NEW_LABEL, np.floor(values[:, 4] * 5)
    )
    values[generator.random(values.shape) < missing] = np.nan
    return values


@pytest.mark.parametrize("width", [0, 0.2])
@pytest.mark.parametrize("categories", [False, True])
@pytest.mark.parametrize("n_leaves", [1, 40, 300])
def test_outputs_and_memberships_are_those_of_dense_propagation(n_leaves, categories, width):
    tree, values = grown(n_leaves + 1, categories), new_rows(200)
    tree = replace(soften(tree, np.array([width] * 4 + [0]), "uniform"), noise=None)
    expected = soft_outputs(tree, values)
    assert_allclose(prediction.outputs(tree, values), expected)
    memberships = prediction.leaf_memberships(tree, values)
    assert sparse.issparse(memberships) == (n_leaves > 256)
    assert_allclose(memberships @ tree.value[tree.leaves], expected)


@pytest.mark.parametrize("deviation", [0, 0.1])
@pytest.mark.parametrize("n_leaves", [100, 1500])
def test_a_row_gets_the_same_bits_alone_and_in_any_batch(n_leaves, deviation, monkeypatch):
    tree, values = soften(grown(n_leaves), np.full(5, deviation), "gaussian"), new_rows(40)
    together = prediction.outputs(tree, values)
    assert_array_equal([prediction.outputs(tree, row[None])[0] for row in values], together)
    monkeypatch.setattr(frontier, "_MAX_ENTRIES", 16)
    assert_array_equal(prediction.outputs(tree, values), together)


def test_the_walk_takes_long_batches_in_either_memory_order():
    tree, values = grown(60), new_rows(20_000, missing=0)
    for layout in (values, np.asfortranarray(values)):
        assert_allclose(prediction.outputs(tree, layout), soft_outputs(tree, values))


@pytest.mark.parametrize("max_slots", [0, 3000, 10**6])
@pytest.mark.parametrize("n_rows", [10, 500])
def test_the_walk_takes_many_categories_in_the_first_column(n_rows, max_slots, monkeypatch):
    monkeypatch.setattr(walk, "_MAX_CATEGORY_SLOTS", max_slots)
    generator = np.random.default_rng(0)
    X = np.column_stack([generator.integers(300, size=2000), generator.random(2000)])
    model = CrispTreeRegressor(pruning=None, max_leaf_nodes=30, categorical_features=[0])
    tree = model.fit(X, np.sin(X[:, 0]) + X[:, 1]).tree_
    assert tree.is_categorical.any()
    values = X[:n_rows].copy()
    values[:2, 0] = np.nan, NEW_LABEL
    assert_allclose(prediction.outputs(tree, values), soft_outputs(tree, values))


@pytest.mark.parametrize("noise", ["gaussian", "uniform"])
def test_ending_light_branches_saves_work_and_misses_by_little(noise):
    tree, values = soften(grown(3000), np.full(5, 0.1), noise), new_rows(100)
    exact = frontier.frontier_outputs(tree, values)
    misses = prediction.outputs(tree, values) - exact
    assert (np.sqrt(np.square(misses).mean(axis=0)) < 0.02 * exact.std(axis=0)).all()
    cut, whole = (
        sum(len(step.shares) for step in frontier.descend(tree, values, min_mass))
        for min_mass in (frontier.negligible_mass(tree), None)
    )
    assert cut < 0.75 * whole
