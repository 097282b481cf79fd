"""Monotonic constraints as a property of predictions, and what they cost."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.isotonic import IsotonicRegression

from softwood import CrispTreeClassifier, CrispTreeRegressor

GRADES = ["low", "fair", "high"]
NUMBERS = [-9, 0, 1, 2, 3, 4, 9]


def table(up, down, free, town, grade):
    grades = pd.Categorical(grade, [*GRADES, "new"], ordered=True).remove_unused_categories()
    return pd.DataFrame({"up": up, "down": down, "free": free, "town": town, "grade": grades})


AXES = (
    [*NUMBERS, np.nan],
    [*NUMBERS, np.nan],
    [*NUMBERS, np.nan],
    ["Ayr", "Ely", "Rye", "Wye", "new", None],
    [*GRADES, "new", None],
)
EVERY_INPUT = table(*map(list, zip(*product(*AXES), strict=True)))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    criterion=st.sampled_from(["squared_error", "poisson", "gini", "entropy"]),
    pruning=st.sampled_from([None, "cv"]),
    missing=st.sampled_from([0, 0.15]),
    grade=st.sampled_from([0, 1]),
)
def test_the_constraint_holds_for_every_input(seed, criterion, pruning, missing, grade):
    generator = np.random.default_rng(seed)
    codes = generator.integers([5, 5, 5, 4, 3], size=(200, 5))
    X = table(*codes.T[:3], np.take(AXES[3], codes[:, 3]), np.take(GRADES, codes[:, 4]))
    X = X.mask(generator.random(X.shape) < missing)
    signal = (
        np.sin(codes @ generator.normal(size=(5, 2)) / 2).sum(axis=1) + codes @ [1, -1, 0, 0, 0] / 3
    )
    y = generator.poisson(np.exp(signal))
    options = {"criterion": criterion, "pruning": pruning}
    options["monotonic_cst"] = {"up": 1, "down": -1, "grade": grade}
    if criterion in ("gini", "entropy"):
        predicted = CrispTreeClassifier(**options).fit(X, y > 1).predict_proba(EVERY_INPUT)[:, 1]
    else:
        predicted = CrispTreeRegressor(**options).fit(X, y).predict(EVERY_INPUT)
    predicted = predicted.reshape([len(axis) for axis in AXES])
    assert np.diff(predicted[:-1], axis=0).min() >= -1e-12
    assert np.diff(predicted[:, :-1], axis=1).max() <= 1e-12
    assert (grade * np.diff(predicted[..., :3])).min() >= -1e-12


def test_on_one_column_the_full_tree_is_isotonic_regression():
    generator = np.random.default_rng(0)
    x = generator.random(300)
    y = generator.normal(np.sin(5 * x) + 3 * x)
    model = CrispTreeRegressor(pruning=None, monotonic_cst=[1]).fit(x[:, None], y)
    expected = IsotonicRegression().fit_transform(x, y)
    assert_allclose(model.predict(x[:, None]), expected)
    assert model.get_n_leaves() == len(np.unique(expected))


def test_leaves_that_no_row_can_step_between_are_not_compared():
    X = pd.DataFrame({"x": [0, 0, 1, 1], "town": ["Ayr", "Ely", "Ayr", "Ely"]})
    y, weight = [0, 10, 9, 19], [9, 1, 9, 1]
    model = CrispTreeRegressor(pruning=None, monotonic_cst={"x": 1}).fit(X, y, weight)
    assert model.tree_.column[0] == 0
    assert_allclose(model.predict(X), y)


@pytest.mark.parametrize("direction", [-1, 1])
def test_missing_values_have_no_order(direction):
    X, y = np.array([[0, 1, 2, np.nan, np.nan]]).T, [0, 0, 0, 5, 5]
    model = CrispTreeRegressor(pruning=None, monotonic_cst=[direction]).fit(X, y)
    assert_allclose(model.predict(X), y)


def test_a_true_constraint_costs_no_accuracy():
    test = make_friedman1(2000, random_state=99)
    errors = np.zeros(2)
    for seed in range(6):
        X, y = make_friedman1(500, noise=1, random_state=seed)
        for index, constraint in enumerate([None, {3: 1, 4: 1}]):
            errors[index] += 1 - CrispTreeRegressor(monotonic_cst=constraint).fit(X, y).score(*test)
    assert errors[1] < 1.01 * errors[0]


def test_three_classes_are_refused():
    with pytest.raises(ValueError, match="two classes"):
        CrispTreeClassifier(monotonic_cst=[1]).fit([[0], [1], [2]], [0, 1, 2])
