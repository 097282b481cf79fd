"""The pruning sequence against scikit-learn's weakest links, and its errors against predictions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from softwood.core.subtrees import subtree
from softwood.crisp import fitting
from softwood.crisp.pruning import worst_last
from softwood.data.encoding import encode
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.propagation import prediction

X, Y = make_friedman1(400, noise=2, random_state=0)
X = X.astype(np.float32).astype(np.float64)


def test_passes_through_every_tree_of_cost_complexity_pruning():
    path = CrispTreeRegressor().fit(X, Y).pruning_path_
    theirs = DecisionTreeRegressor(random_state=0).cost_complexity_pruning_path(X, Y).impurities
    assert_array_equal(path.n_leaves, np.arange(1, 401))
    assert np.abs(theirs[:, None] - path.train_error).min(axis=1).max() < 1e-9
    assert (np.diff(path.train_error) <= 0).all()


@pytest.mark.parametrize("kind", [CrispTreeRegressor, CrispTreeClassifier])
def test_errors_are_those_of_each_pruned_tree_even_if_rows_take_both_branches(kind):
    y = Y if kind is CrispTreeRegressor else np.digitize(Y, [12, 17])
    target = y[:, None] if kind is CrispTreeRegressor else np.eye(3)[y]
    table = np.column_stack([X[:, :3], np.floor(X[:, 3] * 6)])
    table[100:][np.random.default_rng(0).random((300, 4)) < 0.2] = np.nan
    table[100::7, 3] = 99
    model = kind(categorical_features=[3])
    model.fit(table[:100], y[:100], X_val=table[100:], y_val=y[100:])
    full = kind(categorical_features=[3], pruning=None).fit(table[:100], y[:100])
    (order,), values = worst_last(full.tree_), encode(full.columns_, table)
    trees = [subtree(full.tree_, order[:size], np.array([0])) for size in range(len(order) + 1)]
    squares = np.array([np.square(prediction.outputs(t, values) - target).sum(1) for t in trees])
    assert_allclose(model.pruning_path_.train_error, squares[:, :100].mean(axis=1), atol=1e-12)
    assert_allclose(model.pruning_path_.pruning_error, squares[:, 100:].mean(axis=1))
    assert model.get_n_leaves() == 1 + squares[:, 100:].mean(axis=1).argmin()


@pytest.mark.parametrize("most_rows", [1, 1000, 10**6])
@pytest.mark.parametrize("max_leaf_nodes", [None, 30])
def test_cross_validation_is_the_mean_of_separate_fits(most_rows, max_leaf_nodes, monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_ROWS_TOGETHER", most_rows)
    model = CrispTreeRegressor(cv=KFold(4), max_leaf_nodes=max_leaf_nodes)
    folds = [
        model.fit(X[seen], Y[seen], X_val=X[unseen], y_val=Y[unseen]).pruning_path_.pruning_error
        for seen, unseen in model.cv.split(X)
    ]
    path = model.fit(X, Y).pruning_path_
    assert_allclose(path.pruning_error[:300], np.mean(folds, axis=0))
    assert model.get_n_leaves() == path.n_leaves[path.chosen]
    assert model.tree_.weight[0] == len(Y)


def test_a_useless_test_is_kept_for_the_sake_of_those_below_it():
    tree = CrispTreeRegressor(pruning=None, max_depth=3).fit(X, Y).tree_
    gain = np.zeros(tree.n_nodes)
    gain[[0, 1, 2]], gain[tree.children[2]] = [9, 3, 0], 6
    assert worst_last(replace(tree, gain=gain))[0][:5].tolist() == [0, 2, *tree.children[2], 1]


def test_noise_is_pruned_away():
    sizes = [
        CrispTreeRegressor().fit(X, np.random.default_rng(seed).normal(size=400)).get_n_leaves()
        for seed in range(7)
    ]
    assert np.median(sizes) == 1
