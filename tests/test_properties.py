"""What holds of every fitted tree, whatever the data."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from softwood import FuzzyTreeRegressor
from softwood.propagation import prediction
from tests.sample_fits import for_seeds
from tests.sample_models import REGRESSORS, SINGLE_TREES, fitted, for_models, outputs

SINGLE_REGRESSORS = [name for name in SINGLE_TREES if name in REGRESSORS]


def untidy_data(seed):
    """Skewed, tied and missing values; a target of three classes; and rows far out of range."""
    generator = np.random.default_rng(seed)
    X = generator.lognormal(size=(generator.integers(20, 120), 3))
    X[:, 1] = X[:, 1].round()
    y = np.digitize(
        np.log(X[:, 0]) + np.sqrt(X[:, 1]) + generator.normal(0, 0.3, len(X)), [0.7, 1.7]
    )
    X[generator.random(len(X)) < 0.15, generator.integers(3)] = np.nan
    new = generator.standard_cauchy((50, 3)) ** 3
    new[generator.random(new.shape) < 0.1] = np.nan
    return X, y, new


@for_models([name for name in SINGLE_TREES if "dual" not in name])
@for_seeds(12)
def test_memberships_sum_to_one(model, seed):
    X, y, new = untidy_data(seed)
    memberships = fitted(model, X, y).memberships(new)
    assert memberships.min() >= 0
    assert_allclose(memberships.sum(axis=1), 1)


@for_models([name for name in SINGLE_REGRESSORS if "dual" not in name])
@for_seeds(12)
def test_predictions_stay_within_the_leaves_and_those_within_the_target(model, seed):
    X, y, new = untidy_data(seed)
    model = fitted(model, X, y)
    leaves, predicted = model.leaf_values_, model.predict(new)
    assert y.min() <= leaves.min() <= predicted.min() <= predicted.max() <= leaves.max() <= y.max()


@for_models()
@for_seeds(12)
def test_row_order_and_the_units_of_columns_change_nothing(model, seed):
    X, y, _ = untidy_data(seed)
    order, unit = np.random.default_rng(seed).permutation(len(X)), np.array([1e-7, 3.0, 1e9])
    changed = fitted(model, X[order] * unit, y[order])
    assert_allclose(outputs(changed, X * unit), outputs(fitted(model, X, y), X), atol=1e-6)


@for_models(REGRESSORS)
@for_seeds(12)
def test_the_unit_of_the_target_changes_nothing(model, seed):
    X, y, _ = untidy_data(seed)
    y = y + np.random.default_rng(seed).normal(0, 0.1, len(y))
    changed = fitted(model, X, 1e6 * y - 3e6).predict(X)
    assert_allclose(changed / 1e6 + 3, fitted(model, X, y).predict(X), atol=1e-6)


@for_seeds(12)
def test_a_ramp_of_width_zero_is_the_crisp_tree(seed):
    X, y, new = untidy_data(seed)
    soft = FuzzyTreeRegressor(max_leaf_nodes=8, pruning=None).fit(X, y).tree_
    tree, new = replace(soft, width=0 * soft.width), np.nan_to_num(new)
    nodes = np.zeros(len(new), dtype=int)
    for _ in range(tree.depth.max()):
        goes_right = new[np.arange(len(new)), tree.column[nodes]] > tree.position[nodes]
        nodes = np.where(tree.column[nodes] < 0, nodes, tree.children[nodes, goes_right * 1])
    assert_allclose(prediction.soft_outputs(tree, new), tree.value[nodes], atol=1e-12)
    assert_allclose(prediction.outputs(tree, new), tree.value[nodes], atol=1e-12)
