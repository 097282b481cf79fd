"""Splits on categories against trying every subset, and against chance."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("criterion", "size", "n_labels"),
    [
        ("squared_error", 1, 9),
        ("poisson", 1, 9),
        ("squared_error", 3, 6),
        ("gini", 2, 9),
        ("entropy", 4, 6),
    ],
)
def test_finds_the_best_subset_with_missing_as_a_category(criterion, size, n_labels, seed):
    generator = np.random.default_rng(seed)
    codes, weight = generator.integers(n_labels, size=400), generator.random(400)
    y = generator.normal(size=(n_labels, size))[codes] + generator.normal(size=(400, size))
    subsets = np.array(list(product([0, 1], repeat=n_labels))).T[codes]
    X = np.where(codes == 0, np.nan, codes)[:, None]
    options = {"max_depth": 1, "criterion": criterion}
    if criterion == "poisson":
        y = np.exp(y)
    if criterion in ("squared_error", "poisson"):
        kinds, method = (CrispTreeRegressor, DecisionTreeRegressor), "predict"
    else:
        kinds, method = (CrispTreeClassifier, DecisionTreeClassifier), "predict_proba"
        y = y.argmax(axis=1)
    ours = kinds[0](pruning=None, categorical_features=[0], **options).fit(X, y, weight)
    exhaustive = kinds[1](random_state=0, **options).fit(subsets, y, weight)
    assert_allclose(getattr(ours, method)(X), getattr(exhaustive, method)(subsets))


def test_many_categories_of_many_classes_end_in_one_leaf_per_class():
    codes = np.arange(1200) % 40
    X, y = pd.DataFrame({"town": [f"town {code}" for code in codes]}), codes * 7 % 4
    model = CrispTreeClassifier().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.get_n_leaves() == 4


@pytest.mark.parametrize(
    "limit", [{"min_samples_leaf": 30}, {"min_weight_fraction_leaf": 0.1}], ids=str
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_leaves_keep_their_least_size(limit, n_classes):
    generator = np.random.default_rng(0)
    X = generator.geometric(0.5, size=(300, 3)).clip(max=5)
    model = CrispTreeClassifier(pruning=None, categorical_features=[0, 1, 2], **limit)
    model.fit(X, X.sum(axis=1) % n_classes)
    assert model.get_n_leaves() > 3
    assert model.memberships(X).sum(axis=0).min() >= 30


@pytest.mark.parametrize("n_labels", [20, 200, 800, 1500])
@pytest.mark.parametrize(
    "model",
    [
        CrispTreeRegressor(),
        CrispTreeClassifier(),
        CrispTreeClassifier(criterion="entropy", class_weight="balanced"),
    ],
    ids=repr,
)
def test_a_column_of_many_idle_labels_loses_to_a_weak_signal(model, n_labels):
    model.set_params(pruning=None, max_depth=1)
    for seed in range(4):
        generator = np.random.default_rng(seed)
        labels = [f"label {code}" for code in generator.integers(n_labels, size=2000)]
        X = pd.DataFrame({"idle": labels, "signal": generator.random(2000)})
        y = generator.random(2000) < 0.03 + 0.1 * (X["signal"] > 0.5)
        assert model.fit(X, y.astype(int)).tree_.column[0] == 1


def test_a_column_of_many_telling_labels_wins():
    generator = np.random.default_rng(0)
    codes, x = generator.integers(200, size=2000), generator.random(2000)
    y = generator.normal(size=200)[codes] + x + generator.normal(size=2000)
    model = CrispTreeRegressor(categorical_features=[0]).fit(np.column_stack([codes, x]), y)
    assert model.feature_importances_[0] > 0.8
