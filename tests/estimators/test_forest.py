import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_poisson_deviance, r2_score, root_mean_squared_error

from softwood import FuzzyForestClassifier, FuzzyForestRegressor, explain, load, save

X, Y = make_friedman1(600, noise=1, random_state=0)
NEW, NEW_Y = make_friedman1(2000, noise=1, random_state=1)


@pytest.fixture(scope="module")
def forest():
    return FuzzyForestRegressor(oob_score=True).fit(X, Y)


def test_it_beats_boosting_on_a_smooth_function(forest):
    peer = HistGradientBoostingRegressor().fit(X, Y)
    assert 1 - forest.score(NEW, NEW_Y) < 0.7 * (1 - peer.score(NEW, NEW_Y))
    assert forest.feature_importances_[:5].sum() > 0.9


def test_the_out_of_bag_score_tells_the_test_score_and_not_the_training_score(forest):
    assert forest.oob_score_ == pytest.approx(r2_score(Y, forest.oob_prediction_))
    assert forest.score(NEW, NEW_Y) - 0.03 < forest.oob_score_ < forest.score(NEW, NEW_Y) + 0.005


def test_out_of_bag_rows_find_nothing_in_noise():
    noise = np.random.default_rng(0).normal(size=len(X))
    assert FuzzyForestRegressor(oob_score=True).fit(X, noise).oob_score_ < 0.02


def test_out_of_bag_probabilities_skip_rows_without_weight():
    x, y = load_wine(return_X_y=True)
    weight = np.arange(len(y)) % 10 > 0
    found = FuzzyForestClassifier(oob_score=True).fit(x, y, weight).oob_decision_function_
    assert np.isnan(found[~weight]).all()
    assert_allclose(found[weight].sum(axis=1), 1)
    assert np.mean(found[weight].argmax(axis=1) == y[weight]) > 0.9


def test_the_result_depends_on_the_seed_and_not_on_n_jobs():
    one, two, other = (
        FuzzyForestRegressor(8, max_leaf_nodes=12, n_jobs=n_jobs, random_state=seed).fit(X, Y)
        for n_jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert_array_equal(one.predict(NEW), two.predict(NEW))
    assert not np.allclose(one.predict(NEW), other.predict(NEW))


def test_it_is_explained_and_saved_like_a_tree(forest, tmp_path):
    found = explain(forest, NEW[:20])
    assert_allclose(found.baseline + found.contributions.sum(axis=1), forest.predict(NEW[:20]))
    save(forest, tmp_path / "forest.json")
    assert_array_equal(load(tmp_path / "forest.json").predict(NEW), forest.predict(NEW))


def rugged_table(n_rows, seed):
    """A table with gaps and labels, and a target with steps that a few ramps cannot follow."""
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(generator.random((n_rows, 2)), columns=["a", "b"])
    shop = generator.integers(6, size=n_rows)
    y = 3 * table.a + np.sign(np.sin(20 * table.a + shop)) + np.sign(np.sin(15 * table.b))
    table = table.mask(generator.random(table.shape) < 0.1).assign(shop=[f"s{i}" for i in shop])
    return table, y.to_numpy() + 0.1 * generator.standard_normal(n_rows)


def test_boosting_adds_the_detail_that_small_sums_leave():
    train, test = rugged_table(1500, 0), rugged_table(1500, 1)
    smooth, boosted, unbagged = (
        FuzzyForestRegressor(2, max_leaf_nodes=16, **options).fit(*train)
        for options in ({"max_rounds": 0}, {}, {"max_samples": 1.0})
    )
    assert smooth.get_n_leaves() <= 2 * 16
    assert 1 - boosted.score(*test) < 0.8 * (1 - smooth.score(*test))
    assert 1 - unbagged.score(*test) < 0.8 * (1 - smooth.score(*test))


def test_no_member_misses_the_one_useful_column():
    y = X[:, 3] + np.random.default_rng(0).normal(0, 0.1, len(X))
    model = FuzzyForestRegressor(10, max_features=0.2, max_rounds=0).fit(X, y)
    assert root_mean_squared_error(NEW[:, 3], model.predict(NEW)) < 0.03


def test_it_learns_an_effect_for_each_integer_code_beside_columns_of_noise():
    generator = np.random.default_rng(0)
    codes = generator.integers(100, size=4000)
    truth = generator.normal(size=100)[codes]
    x = np.column_stack([codes, generator.normal(size=(4000, 4))])
    model = FuzzyForestRegressor().fit(x, truth + generator.normal(size=4000))
    assert root_mean_squared_error(truth, model.predict(x)) < 0.4


def test_it_follows_twenty_years_of_a_seasonal_curve():
    days = np.arange(7300.0)[:, None]
    truth = 10 * np.sin(2 * np.pi * days[:, 0] / 365)
    y = truth + np.random.default_rng(0).normal(0, 3, len(days))
    assert root_mean_squared_error(truth, FuzzyForestRegressor().fit(days, y).predict(days)) < 1.2


def test_order_copies_and_the_scale_of_weights_and_columns_change_nothing():
    (table, y), (new, _) = rugged_table(300, 0), rugged_table(100, 1)
    generator = np.random.default_rng(0)
    weight = generator.integers(1, 4, len(y))
    rows = generator.permutation(np.repeat(np.arange(len(y)), weight))
    model = FuzzyForestRegressor(2, max_leaf_nodes=4, max_rounds=10)
    expected = model.fit(table, y, weight).predict(new)
    assert model.get_n_leaves() > 2 * 4
    assert_array_equal(model.fit(table.iloc[rows], y[rows]).predict(new), expected)
    assert_allclose(model.fit(table, y, weight * 100).predict(new), expected)
    model.fit(table.assign(a=table.a * 1000), y, weight)
    assert_allclose(model.predict(new.assign(a=new.a * 1000)), expected, atol=1e-6)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([-1, 1]), st.booleans())
def test_a_monotonic_constraint_holds_for_any_input(seed, direction, has_classes):
    table, y = rugged_table(300, seed)
    kind = FuzzyForestClassifier if has_classes else FuzzyForestRegressor
    model = kind(2, max_leaf_nodes=4, max_rounds=10, monotonic_cst={"a": direction})
    model.fit(table, direction * y > direction * 1.5 if has_classes else direction * y)
    others = rugged_table(40, seed + 1)[0]
    others.loc[:5, "shop"] = [None] * 3 + ["new"] * 3
    grid = others.loc[others.index.repeat(200)].assign(a=np.tile(np.linspace(-1, 2, 200), 40))
    output = model.decision_function(grid) if has_classes else model.predict(grid)
    steps = direction * np.diff(output.reshape(40, 200))
    assert steps.min() > -1e-12
    assert steps.max() > 0


def test_with_groups_out_of_bag_rows_find_nothing_in_the_noise_of_groups():
    generator = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 10)
    x = generator.normal(size=(60, 3))[groups] + 0.01 * generator.normal(size=(600, 3))
    y = generator.normal(size=60)[groups]
    model = FuzzyForestRegressor(oob_score=True, max_leaf_nodes=8, max_rounds=10)
    assert model.fit(x, y).oob_score_ > 0.3
    assert model.fit(x, y, groups=groups).oob_score_ < 0.1


def test_every_member_sees_each_label_of_a_discrete_table():
    table = pd.DataFrame({"label": list("abcdefghijkl") * 30})
    y = np.tile(np.arange(12.0) ** 2, 30)
    assert_allclose(FuzzyForestRegressor().fit(table, y).predict(table), y, atol=0.5)


def test_poisson_predicts_counts_in_the_targets_units():
    rate, new_rate = np.exp((Y - 14) / 5), np.exp((NEW_Y - 14) / 5)
    counts = np.random.default_rng(0).poisson(rate)
    model = FuzzyForestRegressor(criterion="poisson", oob_score=True).fit(X, counts)
    peer = HistGradientBoostingRegressor(loss="poisson").fit(X, counts)
    errors = [mean_poisson_deviance(new_rate, one.predict(NEW)) for one in (model, peer)]
    assert errors[0] < errors[1]
    assert model.oob_prediction_.mean() == pytest.approx(counts.mean(), rel=0.1)


def test_the_quantile_criterion_leaves_its_share_of_new_targets_below():
    model = FuzzyForestRegressor(criterion="quantile", quantile=0.8).fit(X, Y)
    assert np.mean(model.predict(NEW) > NEW_Y) == pytest.approx(0.8, abs=0.07)


def test_intervals_cover_new_targets(forest):
    low, high = forest.predict_quantiles(NEW, [0.05, 0.95]).T
    assert np.mean((low < NEW_Y) & (high > NEW_Y)) == pytest.approx(0.9, abs=0.05)
    mean, std = forest.predict(NEW, return_std=True)
    assert np.std((NEW_Y - mean) / std) == pytest.approx(1, abs=0.15)


def test_verbose_shows_progress(capsys):
    FuzzyForestRegressor(2, max_leaf_nodes=3, verbose=1).fit(X, Y)
    assert "2 of 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"n_estimators": 10**6},
        {"max_rounds": -1},
        {"criterion": "gini"},
        {"monotonic_cst": [1]},
        {"max_samples": 2},
        {"max_features": 0},
        {"oob_score": True, "max_samples": 1.0},
    ],
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FuzzyForestRegressor(**options).fit(X, Y)


def test_a_whole_max_features_counts_columns():
    X = np.random.default_rng(0).random((200, 4))
    one, quarter, every = (
        FuzzyForestRegressor(2, max_features=given).fit(X, X.sum(axis=1) ** 2).predict(X)
        for given in (1, 0.25, 1.0)
    )
    assert (one == quarter).all()
    assert (one != every).any()
