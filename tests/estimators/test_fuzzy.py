import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import log_loss, mean_squared_error

from softwood import FuzzyTreeClassifier, FuzzyTreeRegressor
from softwood.estimators import fuzzy

X, Y = make_friedman1(400, noise=1, random_state=0)
# One tree's error varies by a fifth from sample to sample.
SAMPLES = [(X, Y), *(make_friedman1(400, noise=1, random_state=seed) for seed in (2, 3, 4))]
NEW, NEW_Y = make_friedman1(2000, noise=1, random_state=1)


def uniform(n_rows, n_columns, seed=0):
    generator = np.random.default_rng(seed)
    return generator.random((n_rows, n_columns)), generator.standard_normal(n_rows)


def error(model):
    return mean_squared_error(NEW_Y, model.predict(NEW))


def test_one_small_tree_beats_a_random_forest_on_a_smooth_function():
    trees = [FuzzyTreeRegressor().fit(*sample) for sample in SAMPLES]
    forests = [RandomForestRegressor(30, random_state=0).fit(*sample) for sample in SAMPLES]
    assert sum(map(error, trees)) < 0.65 * sum(map(error, forests))
    assert np.mean([tree.feature_importances_[:5].sum() for tree in trees]) > 0.97


def test_a_ramp_is_recovered_with_an_honest_standard_error():
    misses = []
    for seed in range(30):
        x, noise = uniform(300, 1, seed)
        y = np.interp(x[:, 0], [0.3, 0.5], [0, 4]) + 0.5 * noise
        model = FuzzyTreeRegressor(max_leaf_nodes=2).fit(x, y)
        assert model.tree_.width[0] == pytest.approx(0.2, abs=0.05)
        misses.append((model.tree_.position[0] - 0.4) / model.position_std_[0])
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.5


def test_intervals_cover_new_targets_of_each_output():
    model = FuzzyTreeRegressor().fit(X, np.column_stack([Y, 5 - 1000 * Y]))
    mean, std = model.predict(NEW, return_std=True)
    covered = np.abs(np.column_stack([NEW_Y, 5 - 1000 * NEW_Y]) - mean) < 1.645 * std
    assert_allclose(covered.mean(axis=0), 0.9, atol=0.06)
    assert np.ptp(std[:, 0]) > 0.05


@pytest.mark.parametrize(
    ("truth", "shape", "noise_level", "most_error"),
    [
        (lambda x: 2.0 * ((x[:, 0] > 0.5) ^ (x[:, 1] > 0.5)), (2000, 10), 0.3, 0.24),
        (lambda x: 10.0 * (x[:, 0] > 0.99), (2000, 10), 0.3, 0.25),
        (lambda x: np.zeros(len(x)), (300, 500), 1, 0.15),
    ],
    ids=["xor", "rare step", "pure noise"],
)
def test_problems_that_defeat_greedy_growth(truth, shape, noise_level, most_error):
    (x, noise), (new, _) = uniform(*shape), uniform(4000, shape[1], seed=1)
    model = FuzzyTreeRegressor().fit(x, truth(x) + noise_level * noise)
    assert mean_squared_error(truth(new), model.predict(new)) ** 0.5 < most_error
    assert model.get_n_leaves() <= 12


def test_each_stage_lowers_the_error():
    local = {"split_score": "local", "pruning": None, "max_leaf_nodes": 24}
    stages = [local | {"refit": False, "backfit": False}, local | {"backfit": False}, local, {}]
    samples = [make_friedman1(400, noise=1, random_state=seed) for seed in range(2, 8)]
    errors = [[error(FuzzyTreeRegressor(**how).fit(*rows)) for how in stages] for rows in samples]
    assert (np.diff(np.mean(errors, axis=0)) < 0).all()


@pytest.mark.parametrize("backfit", [False, True])
def test_without_refitting_leaves_are_local_means(backfit):
    model = FuzzyTreeRegressor(refit=False, backfit=backfit).fit(X, Y)
    memberships = model.memberships(X)
    assert model.get_n_leaves() > 4
    assert_allclose(model.leaf_values_, Y @ memberships / memberships.sum(axis=0))


@pytest.mark.parametrize("max_trees", [1, None])
@pytest.mark.parametrize("n_leaves", [1, 2, 7, 20])
def test_an_unpruned_tree_fills_its_budget(n_leaves, max_trees):
    model = FuzzyTreeRegressor(max_leaf_nodes=n_leaves, max_trees=max_trees, pruning=None)
    assert model.fit(X, Y).get_n_leaves() == n_leaves
    assert_allclose(model.memberships(NEW) @ model.leaf_values_, model.predict(NEW))


def test_a_sum_of_trees_needs_fewer_tests_for_additive_data():
    x, noise = uniform(1000, 6)
    y = (x > 0.5).sum(axis=1) + 0.1 * noise
    one, several = (FuzzyTreeRegressor(max_trees=n).fit(x, y) for n in (1, None))
    assert len(several.tree_.splits) < len(one.tree_.splits)
    new, _ = uniform(4000, 6, seed=1)
    truth = (new > 0.5).sum(axis=1)
    assert several.score(new, truth) > max(one.score(new, truth), 0.98)
    assert len(FuzzyTreeRegressor(max_trees=3).fit(x, y).tree_.roots) == 3


@pytest.mark.parametrize("how", ["criterion", "cv", "validation"])
def test_the_size_is_the_least_of_the_pruning_path(how):
    held_out = {"X_val": NEW, "y_val": NEW_Y} if how == "validation" else {}
    model = FuzzyTreeRegressor(pruning="cv" if how == "cv" else "criterion").fit(X, Y, **held_out)
    path = model.pruning_path_
    assert path.chosen == path.pruning_error.argmin()
    assert 0.6 < model.get_n_leaves() / path.n_leaves[path.chosen] <= 1
    assert path.train_error[0] == pytest.approx(Y.var())
    assert np.mean([error(clone(model).fit(*sample, **held_out)) for sample in SAMPLES]) < 3.2
    if held_out:
        assert path.pruning_error[0] == pytest.approx(np.mean((NEW_Y - Y.mean()) ** 2))


def test_a_pruning_set_that_shares_no_signal_leaves_one_leaf():
    model = FuzzyTreeRegressor().fit(X, Y, X_val=NEW, y_val=2 * Y.mean() - NEW_Y)
    assert model.get_n_leaves() == 1


def test_categories_and_missing_values_get_their_own_shares():
    x, noise = uniform(1500, 2)
    effects = {"ash": 0.0, "elm": 3.0, "fir": 1.0, "oak": 3.0}
    wood = pd.Series(list(effects))[(4 * x[:, 0]).astype(int)].reset_index(drop=True)
    age = np.where(np.arange(1500) % 5 == 0, np.nan, x[:, 1])
    truth = wood.map(effects) + 2 * np.nan_to_num(age, nan=0.9)
    table = pd.DataFrame({"wood": wood, "age": age})
    model = FuzzyTreeRegressor().fit(table, truth + 0.3 * noise)
    assert mean_squared_error(truth, model.predict(table)) < 0.01


def test_rows_beyond_the_growing_sample_count():
    x, noise = uniform(40_000, 3)
    y = x[:, 0] + noise
    model = FuzzyTreeRegressor().fit(x, y)
    assert model.tree_.weight[0] == pytest.approx(40_000)
    assert np.mean(y - model.predict(x)) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("criterion", ["log_loss", "squared_error"])
def test_probabilities_are_near_the_truth(criterion):
    (x, _), (new, _) = uniform(4000, 3), uniform(2000, 3, seed=1)

    def chance(rows):
        return expit(6 * rows[:, 0] - 4 * rows[:, 1] - 1)

    y = np.random.default_rng(2).random(4000) < chance(x)
    model = FuzzyTreeClassifier(criterion=criterion).fit(x, y)
    assert np.abs(model.predict_proba(new)[:, 1] - chance(new)).mean() < 0.035
    assert_allclose(expit(model.decision_function(new)), model.predict_proba(new)[:, 1], atol=1e-9)
    assert_allclose(model.leaf_values_.sum(axis=1), 1)


@pytest.mark.parametrize("criterion", ["log_loss", "squared_error"])
def test_ten_classes(criterion):
    x, y = load_digits(return_X_y=True)
    model = FuzzyTreeClassifier(criterion=criterion, max_leaf_nodes=24).fit(x[::2], y[::2])
    assert model.score(x[1::2], y[1::2]) > 0.8
    assert log_loss(y[1::2], model.predict_proba(x[1::2])) < 1
    assert_array_equal(model.decision_function(x).argmax(axis=1), model.predict(x))


def test_an_interrupt_leaves_the_earlier_model(monkeypatch):
    model = FuzzyTreeRegressor(max_leaf_nodes=4).fit(X, Y)
    before = model.predict(NEW)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(fuzzy, "covariances", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :3], -Y)
    assert_array_equal(model.predict(NEW), before)


def test_verbose_reports_each_round(capsys):
    FuzzyTreeRegressor(max_leaf_nodes=3).fit(X, Y)
    assert not capsys.readouterr().out
    FuzzyTreeRegressor(max_leaf_nodes=3, verbose=1).fit(X, Y)
    assert "2 leaves on 400 rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("max_leaf_nodes", 10**6, "limit is 1,024"),
        ("max_leaf_nodes", 0, "at least 1"),
        ("max_trees", 1.5, "whole number"),
        ("pruning", "best", "one of"),
        ("split_score", None, "one of"),
        ("cv", 1, "at least 2"),
        ("refit", "yes", "True or False"),
    ],
)
def test_a_bad_parameter_is_named(name, value, message):
    with pytest.raises(ValueError, match=f"`{name}`.*{message}"):
        FuzzyTreeRegressor(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(("y", "class_weight"), [(0 * Y, None), (Y > 14, {False: 0})])
def test_squared_error_is_sure_of_the_only_class_that_has_weight(y, class_weight):
    model = FuzzyTreeClassifier(criterion="squared_error", class_weight=class_weight)
    found = model.fit(X, y, np.linspace(0.1, 0.7, len(y))).predict_proba(NEW)
    assert found.shape[1] == len(model.classes_)
    assert_allclose(found[:, -1], 1)


def test_one_threshold_that_separates_the_classes_is_the_whole_tree():
    x, _ = uniform(2000, 5)
    assert FuzzyTreeClassifier().fit(x, x[:, 0] > 0.5).get_n_leaves() == 2


def test_a_pattern_too_rare_for_the_first_rows_is_found():
    x, noise = uniform(100_000, 4)
    model = FuzzyTreeClassifier().fit(x, (x[:, 3] > 0.998) & (noise > 0))
    assert_allclose(model.predict_proba([[0.999] * 4, [0.5] * 4])[:, 1], [0.5, 0], atol=0.15)
    assert model.get_n_leaves() <= 12
