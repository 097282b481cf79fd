"""The crisp estimators' contract with scikit-learn and with their users."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    [
        CrispTreeRegressor(),
        CrispTreeClassifier(),
        CrispTreeRegressor(threshold="bootstrap", max_leaf_nodes=8),
        CrispTreeClassifier(criterion="entropy", threshold="smoothed", pruning=None),
    ],
    ids=repr,
)
def test_passes_scikit_learns_checks(model):
    check_estimator(model)
    check_dataframe_column_names_consistency(type(model).__name__, model)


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
    assert not model.tree_.tests_categories.any()


def test_an_unknown_value_takes_both_branches_by_their_training_shares():
    model = CrispTreeRegressor().fit(pd.DataFrame({"c": list("aaab" * 5)}), [0, 0, 0, 8] * 5)
    assert_array_equal(model.predict(pd.DataFrame({"c": ["new", None, "b"]})), [2, 2, 8])


def test_rare_positives_get_calibrated_probabilities_or_their_class_weight():
    generator = np.random.default_rng(0)
    X = generator.random((10_000, 3))
    y = generator.random(10_000) < np.where(X[:, 0] > 0.9, 0.09, 0.001)
    rows = [[0.5, 0.5, 0.5], [0.95, 0.5, 0.5]]
    new = generator.random((2000, 3))
    chance = CrispTreeClassifier().fit(X, y).predict_proba(new)[:, 1]
    found = [chance[new[:, 0] < 0.9].mean(), chance[new[:, 0] > 0.9].mean()]
    assert found == pytest.approx([0.001, 0.09], rel=0.3, abs=0.001)
    assert_array_equal(CrispTreeClassifier(class_weight="balanced").fit(X, y).predict(rows), [0, 1])
