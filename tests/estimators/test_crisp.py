"""The crisp estimators' parameters, pruning and handling of columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold

from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("criterion", "gini"),
        ("max_leaf_nodes", 0),
        ("max_depth", 2.5),
        ("min_samples_leaf", 0),
        ("min_weight_fraction_leaf", 0.7),
        ("threshold", "mean"),
        ("pruning", "criterion"),
        ("cv", 1),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"`{name}`"):
        CrispTreeRegressor(**{name: value}).fit([[0], [1]], [0, 1])


def test_a_negative_count_is_named_by_its_row():
    with pytest.raises(ValueError, match="row 2 has -1"):
        CrispTreeRegressor(criterion="poisson").fit([[0], [1], [2]], [0, 1, -1], [0, 1, 1])


def test_a_single_positive_count_gives_the_mean_rate():
    X = np.arange(20)[:, None]
    model = CrispTreeRegressor(criterion="poisson").fit(X, X[:, 0] == 3)
    assert model.predict(X) == pytest.approx(0.05)


def test_a_wide_sparse_table_takes_less_than_three_times_its_dense_size():
    X = sparse.random_array((2000, 1500), density=0.01, format="csr", rng=0)
    y = X[:, :50].sum(axis=1) > 0.3
    tracemalloc.start()
    CrispTreeClassifier(max_depth=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 8 * X.shape[0] * X.shape[1]


def test_pruning_beats_the_full_tree_on_noisy_data():
    (X, y), test = make_friedman1(1000, noise=4, random_state=0), make_friedman1(random_state=1)
    pruned, full = (CrispTreeRegressor(pruning=way).fit(X, y) for way in ("cv", None))
    assert pruned.score(*test) > full.score(*test) + 0.3
    assert np.isnan(full.pruning_path_.pruning_error).all()
    assert full.pruning_path_.train_error[[0, -1]] == pytest.approx([y.var(), 0], abs=1e-9)


def test_a_budget_of_one_leaf_predicts_the_mean():
    model = CrispTreeRegressor(max_leaf_nodes=1).fit([[0], [1], [2]], [0, 0, 3])
    assert_array_equal(model.predict([[2]]), [1])


@pytest.mark.parametrize("cv", [5, KFold(5)], ids=str)
def test_a_class_of_weight_zero_is_known_but_never_predicted(cv):
    rows = np.arange(5)[:, None]
    model = CrispTreeClassifier(class_weight={0: 0, 1: 1}, cv=cv).fit(rows, [0, 0, 0, 0, 1])
    assert_array_equal(model.predict_proba(rows), [[0, 1]] * 5)


def test_ordered_categories_and_dates_are_cut_in_order():
    sizes = pd.Categorical(["small", "huge", "medium", "large"] * 10)
    sizes = sizes.reorder_categories(["small", "medium", "large", "huge"], ordered=True)
    X = pd.DataFrame({"size": sizes, "day": pd.date_range("2024-01-01", periods=40)})
    y = 2 * (X["size"] > "medium") + (X["day"] > "2024-01-20")
    model = CrispTreeRegressor().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.get_n_leaves() == 4
    assert not model.tree_.is_categorical.any()


def test_an_unknown_value_takes_both_branches_by_their_training_shares():
    model = CrispTreeRegressor().fit(pd.DataFrame({"c": list("aaab" * 5)}), [0, 0, 0, 8] * 5)
    assert_array_equal(model.predict(pd.DataFrame({"c": ["new", None, "b"]})), [2, 2, 8])
