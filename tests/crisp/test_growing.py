"""Grown trees against scikit-learn's, and against trying every cut."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr
from sklearn.metrics import mean_poisson_deviance
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor

# The criterion, and the number of outputs or classes.
TASKS = [("squared_error", 1), ("squared_error", 3), ("gini", 2), ("gini", 4), ("entropy", 3)]


def sample(criterion, size, n_rows, seed, missing=0.0, n_values=200):
    generator = np.random.default_rng(seed)
    X = generator.integers(n_values, size=(n_rows, 4)) / 8
    y = np.sin(X * 40 / n_values) @ generator.normal(size=(4, size))
    y += generator.normal(size=y.shape)
    X[generator.random(X.shape) < missing] = np.nan
    return X, np.squeeze(y) if criterion == "squared_error" else y.argmax(axis=1)


def both(criterion, **options):
    if criterion == "squared_error":
        return CrispTreeRegressor(pruning=None, **options), DecisionTreeRegressor(
            random_state=0, **options
        )
    options["criterion"] = criterion
    return CrispTreeClassifier(pruning=None, **options), DecisionTreeClassifier(
        random_state=0, **options
    )


def impurity(criterion, y, weight):
    if criterion == "squared_error":
        return np.sum(weight @ np.square(y - np.average(y, axis=0, weights=weight)))
    shares = np.bincount(y, weight) / weight.sum()
    return weight.sum() * (1 - shares @ shares if criterion == "gini" else entr(shares).sum())


def gain(criterion, y, weight, right):
    sides = sum(impurity(criterion, y[side], weight[side]) for side in (right, ~right))
    return impurity(criterion, y, weight) - sides


def all_gains(criterion, X, y, weight, least=1):
    """The gain of every cut, with missing values on either side, ascending."""
    gains = [-1.0]
    for x in X.T:
        missing = np.isnan(x)
        for value in np.unique(x[~missing]):
            for right in [x > value] + [(x > value) | missing] * int(missing.any()):
                if min(weight[right].sum(), weight[~right].sum()) >= least:
                    gains.append(gain(criterion, y, weight, right))
    return np.sort(gains)


def goes_right(tree, node, X):
    x = X[:, tree.column[node]]
    return np.where(np.isnan(x), tree.missing_share[node] == 1, x > tree.position[node])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("criterion", "size"), TASKS)
def test_makes_scikit_learns_split_wherever_the_best_is_unique(criterion, size, weighted):
    X, y = sample(criterion, size, 150, seed=1, n_values=40)
    weight = np.random.default_rng(0).uniform(0.2, 3, len(y)) if weighted else np.ones(len(y))
    ours, theirs = (model.fit(X, y, weight).tree_ for model in both(criterion))
    pending, n_compared = [(0, 0, np.arange(len(y)))], 0
    while pending:
        node, twin, rows = pending.pop()
        assert_allclose(ours.value[node], theirs.value[twin].ravel(), atol=1e-12)
        gains = all_gains(criterion, X[rows], y[rows], weight[rows], least=1e-9)
        if gains[-1] < 1e-9 or gains[-1] - gains[-2] < 1e-9:
            continue
        assert ours.column[node] == theirs.feature[twin]
        assert ours.position[node] == pytest.approx(theirs.threshold[twin], rel=1e-10)
        right = goes_right(ours, node, X[rows])
        twins = theirs.children_left[twin], theirs.children_right[twin]
        pending += zip(ours.children[node], twins, (rows[~right], rows[right]), strict=True)
        n_compared += 1
    assert n_compared >= 5


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    task=st.sampled_from(TASKS),
    seed=st.integers(0, 10**6),
    missing=st.sampled_from([0, 0.3]),
    least=st.integers(1, 4),
    max_weight=st.sampled_from([1, 3]),
)
def test_every_split_is_the_best_and_no_leaf_could_be_split(task, seed, missing, least, max_weight):
    criterion, size = task
    X, y = sample(criterion, size, 25, seed, missing, n_values=6)
    weight = np.random.default_rng(seed).integers(1, max_weight + 1, len(y))
    tree = both(criterion, min_samples_leaf=least)[0].fit(X, y, weight).tree_
    pending = [(0, np.arange(len(y)))]
    while pending:
        node, rows = pending.pop()
        assert tree.weight[node] == pytest.approx(weight[rows].sum())
        best = all_gains(criterion, X[rows], y[rows], weight[rows], least)[-1]
        if tree.column[node] < 0:
            assert best == -1 or impurity(criterion, y[rows], weight[rows]) < 1e-12
            continue
        right = goes_right(tree, node, X[rows])
        assert gain(criterion, y[rows], weight[rows], right) == pytest.approx(best, abs=1e-9)
        pending += zip(tree.children[node], (rows[~right], rows[right]), strict=True)


@pytest.mark.parametrize(
    "limit",
    [
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 7},
        {"max_leaf_nodes": 40},
        {"max_leaf_nodes": 20, "max_depth": 5},
        {"max_depth": 3},
        {"min_samples_leaf": 150},
        {"min_weight_fraction_leaf": 0.04},
    ],
    ids=str,
)
@pytest.mark.parametrize(("criterion", "size"), TASKS)
def test_limits_give_scikit_learns_tree(criterion, size, limit):
    X, y = sample(criterion, size, 3000, seed=2)
    weight = None if "min_samples_leaf" in limit else np.random.default_rng(0).random(len(y))
    ours, theirs = (model.fit(X, y, weight) for model in both(criterion, **limit))
    assert ours.get_n_leaves() == theirs.get_n_leaves()
    method = "predict" if criterion == "squared_error" else "predict_proba"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-12)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_poisson_gives_scikit_learns_tree(n_outputs):
    # With missing values, scikit-learn 1.7 and later releases grow different Poisson trees.
    X, score = sample("squared_error", n_outputs, 2000, seed=5)
    generator = np.random.default_rng(0)
    y, weight = generator.poisson(np.exp(score / 2 - 1)), generator.random(len(X))
    options = {"criterion": "poisson", "max_depth": 4}
    ours = CrispTreeRegressor(pruning=None, **options).fit(X, y, weight)
    theirs = DecisionTreeRegressor(random_state=0, **options).fit(X, y, weight)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(np.exp(ours.memberships(X) @ ours.leaf_values_), ours.predict(X))


def test_no_poisson_leaf_has_a_mean_of_zero():
    generator = np.random.default_rng(0)
    X = generator.integers(12, size=(400, 2))
    y = generator.poisson(0.3 * (X[:, 0] > 5) * (X[:, 1] > 5))
    model = CrispTreeRegressor(criterion="poisson", pruning=None, categorical_features=[0])
    predicted = model.fit(X, y).predict(X)
    assert predicted.min() > 1e-4
    assert predicted.sum() == pytest.approx(y.sum())


def test_the_training_deviance_counts_a_raised_rate_of_zero():
    X = np.arange(3).repeat(200)[:, None]
    y = np.random.default_rng(0).poisson(np.array([0, 2, 5])[X[:, 0]])
    model = CrispTreeRegressor(criterion="poisson", pruning=None).fit(X, y)
    deviance = mean_poisson_deviance(y, model.predict(X))
    assert model.pruning_path_.train_error[-1] == pytest.approx(deviance, rel=1e-4)


def test_class_weights_and_importances_are_scikit_learns():
    X, y = sample("gini", 3, 2000, seed=3)
    ours, theirs = (
        m.fit(X, y) for m in both("gini", max_depth=3, class_weight={0: 5.5, 1: 1, 2: 0})
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)


def test_growth_passes_through_a_split_that_gains_nothing():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5), [0, 1, 1, 0] * 5
    assert_array_equal(CrispTreeClassifier(pruning=None).fit(X, y).predict(X), y)


def test_a_huge_target_in_one_node_does_not_blur_the_others():
    X, y = sample("squared_error", 1, 300, seed=4)
    alone = CrispTreeRegressor(pruning=None, max_depth=4).fit(X, y)
    beside = CrispTreeRegressor(pruning=None, max_depth=5)
    beside.fit(np.vstack([X, X + 100]), np.append(y, 1e16 + 1e14 * y))
    assert_allclose(beside.predict(X), alone.predict(X))


def test_a_tie_goes_to_the_column_that_did_better_at_the_root():
    X, y = np.array([[0, 0], [1, 1], [0, 2], [1, 3]]), [0, 1, 10, 11]
    for columns in ([0, 1], [1, 0]):
        model = CrispTreeRegressor(pruning=None).fit(X[:, columns], y)
        assert_array_equal(model.feature_importances_, columns)
