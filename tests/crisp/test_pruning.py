"""The pruning sequence against scikit-learn's weakest links, and its errors against predictions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.metrics import mean_poisson_deviance, mean_squared_error
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from softwood.core import pruning as core_pruning
from softwood.core.tree import subtree
from softwood.crisp import pruning
from softwood.crisp.sequence import worst_last
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.propagation import prediction

X, Y = make_friedman1(400, noise=2, random_state=0)
X = X.astype(np.float32).astype(np.float64)


def pruned_trees(tree):
    (order,) = worst_last(tree)
    return [subtree(tree, order[:size], tree.roots) for size in range(len(order) + 1)]


def test_passes_through_every_tree_of_cost_complexity_pruning():
    trees = pruned_trees(CrispTreeRegressor(pruning=None).fit(X, Y).tree_)
    errors = [np.mean(np.square(prediction.outputs(tree, X)[:, 0] - Y)) for tree in trees]
    theirs = DecisionTreeRegressor(random_state=0).cost_complexity_pruning_path(X, Y).impurities
    assert_array_equal([len(tree.leaves) for tree in trees], np.arange(1, 401))
    assert np.abs(theirs[:, None] - errors).min(axis=1).max() < 1e-9


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gini"])
def test_errors_are_those_of_each_pruned_tree_even_if_rows_take_both_branches(
    criterion, monkeypatch
):
    kind = CrispTreeClassifier if criterion == "gini" else CrispTreeRegressor
    y = np.digitize(Y, [12, 17]) if criterion == "gini" else Y.clip(0)
    table = np.column_stack([X[:, :3], np.floor(X[:, 3] * 6)])
    table[100:][np.random.default_rng(0).random((300, 4)) < 0.2] = np.nan
    table[100::7, 3] = 99

    def error(size, rows):
        """Of the model when it is made to choose that size."""
        monkeypatch.setattr(core_pruning, "first_minimum", lambda _: size)
        model = fit()
        if criterion == "gini":
            return np.square(model.predict_proba(table[rows]) - np.eye(3)[y[rows]]).sum(1).mean()
        metric = mean_poisson_deviance if criterion == "poisson" else mean_squared_error
        return metric(y[rows], model.predict(table[rows]))

    def fit():
        model = kind(criterion=criterion, categorical_features=[3])
        return model.fit(table[:100], y[:100], X_val=table[100:], y_val=y[100:])

    model = fit()
    path = model.pruning_path_
    assert model.get_n_leaves() == 1 + path.pruning_error.argmin()
    for size in (0, 1, 5, 12, len(path.n_leaves) - 1):
        assert path.train_error[size] == pytest.approx(error(size, slice(100)), abs=1e-10)
        assert path.pruning_error[size] == pytest.approx(error(size, slice(100, None)))


@pytest.mark.parametrize("max_rows", [1, 1000, 10**6])
@pytest.mark.parametrize("max_leaf_nodes", [None, 30])
def test_cross_validation_is_the_mean_of_separate_fits(max_rows, max_leaf_nodes, monkeypatch):
    monkeypatch.setattr(pruning, "_MAX_ROWS_TOGETHER", max_rows)
    model = CrispTreeRegressor(cv=KFold(4), max_leaf_nodes=max_leaf_nodes)
    folds = [
        model.fit(X[seen], Y[seen], X_val=X[unseen], y_val=Y[unseen]).pruning_path_.pruning_error
        for seen, unseen in model.cv.split(X)
    ]
    path = model.fit(X, Y).pruning_path_
    n_sizes = min(map(len, folds))
    assert_allclose(
        path.pruning_error[:n_sizes], np.mean([fold[:n_sizes] for fold in folds], axis=0)
    )
    assert model.get_n_leaves() == path.n_leaves[path.chosen]
    assert model.tree_.weight[0] == len(Y)


def test_a_useless_split_is_kept_for_the_sake_of_those_below_it():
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
