"""Intervals around trees that are built by hand, against the known distribution of the noise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from softwood.data.dataset import Dataset, FitData, read_weights
from softwood.estimators.intervals import IntervalRegressor
from softwood.export.model_file.validation import check_noise_model
from tests.sample_trees import SEEDS, Split, examples, mixed_table, model_of

LINE = Split(1, -5, 5, 0, 10)  # predicts column 1
X = np.random.default_rng(0).normal(size=(3000, 8))
GRID = np.zeros((3, 8))


def fitted(table, y, *roots, weight=None, link="identity", out_of_bag=None):
    model = model_of(table, *roots, link=link, model=IntervalRegressor())
    weight = np.ones(len(y)) if weight is None else weight
    train = Dataset(
        model._encode(table),
        np.reshape(y, (len(y), -1)),
        read_weights(weight, len(y)),
        model.columns_,
    )
    model._fit_intervals(
        FitData(train.counted(), None, None, weight > 0, table), out_of_bag, weight
    )
    check_noise_model(model.noise_model_, model.n_outputs_, len(model.columns_))
    return model


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_the_width_follows_a_column_that_the_tree_does_not_split_on(rng):
    model = fitted(X, X[:, 1] + np.exp(X[:, 0] / 2) * rng.normal(size=len(X)), LINE)
    rows = GRID + np.outer([-1.5, 0, 1.5], np.eye(8)[0])
    truth = np.exp(rows[:, 0] / 2)
    assert_allclose(model.predict(rows, return_std=True)[1], truth, rtol=0.15)
    expected = np.outer(truth, [-1.645, 1.645])
    assert_allclose(model.predict_quantiles(rows, [0.05, 0.95]), expected, rtol=0.2)


def test_the_width_follows_a_label_and_a_missing_value(rng):
    table = pd.DataFrame({"town": rng.choice(list("abcdefghij"), len(X)), "x": X[:, 1]})
    table["age"] = np.where(X[:, 2] > 1, np.nan, X[:, 3])
    truth = np.where(table["town"] == "h", 4, 1) * np.where(table["age"].isna(), 0.3, 1)
    model = fitted(table, X[:, 1] + truth * rng.normal(size=len(X)), LINE)
    ratios = pd.Series(model.predict(table, return_std=True)[1] / truth)
    assert_allclose(ratios.groupby(truth).mean(), 1, rtol=0.25)


def test_skewed_noise_that_grows_with_the_prediction_under_the_log_link(rng):
    model = fitted(X, np.exp(X[:, 1]) * rng.gamma(2, 0.5, len(X)), LINE, link="log")
    rows = GRID + np.outer([-1.5, 0, 1.5], np.eye(8)[1])
    levels = [0.05, 0.5, 0.95]
    truth = stats.gamma(2, scale=np.exp(rows[:, [1]]) / 2)
    assert_allclose(truth.cdf(model.predict_quantiles(rows, levels)), [levels] * 3, atol=0.04)
    assert model.predict_quantiles(X, 1e-9).min() > 0


def test_the_skew_follows_the_prediction(rng):
    noise = (rng.exponential(size=len(X)) - 1) * np.sign(X[:, 1])
    rows = GRID + np.outer([-1.5, 0, 1.5], np.eye(8)[1])
    offsets = fitted(X, X[:, 1] + noise, LINE).predict_quantiles(rows, [0.05, 0.95]) - rows[:, [1]]
    assert_allclose(offsets[[0, 2]], [[-2, 0.95], [-0.95, 2]], atol=0.35)


def test_a_count_that_is_often_zero_has_a_lower_end_of_exactly_zero(rng):
    y = rng.poisson(np.exp(X[:, 1])).astype(float)
    low = fitted(X, y, LINE, link="log").predict_quantiles(X, 0.05)
    assert not low[X[:, 1] < 0.3].any()
    assert low[X[:, 1] > 2].min() > 1


def test_proportions_stay_between_zero_and_one(rng):
    found = fitted(X, rng.beta(0.5, 0.5, len(X)), 0.5).predict_quantiles(X, [1e-12, 1 - 1e-12])
    assert found.min() > 0
    assert found.max() <= 1


@pytest.mark.parametrize("n_rows", [300, 3000])
def test_row_order_and_repeats_in_place_of_weights_change_nothing(rng, n_rows):
    table, counts = X[:n_rows], rng.integers(1, 4, n_rows)
    y = table[:, 1] + np.exp(table[:, 0]) * rng.normal(size=n_rows)
    rows = rng.permutation(np.arange(n_rows).repeat(counts))
    weighted = fitted(table, y, LINE, weight=counts * 100.0).predict_quantiles(X)
    assert_allclose(fitted(table[rows], y[rows], LINE).predict_quantiles(X), weighted, atol=1e-9)


def test_rates_are_covered_in_proportion_to_their_exposure(rng):
    exposure = np.exp(X[:, 5:7].sum(axis=1) / 2 + rng.normal(size=len(X)))
    rate, new_rate = 10 + rng.normal(size=(2, len(X))) / np.sqrt(exposure)
    low, high = fitted(X, rate, 10, weight=exposure).predict_quantiles(X, [0.05, 0.95]).T
    covered = (low <= new_rate) & (new_rate <= high)
    assert np.average(covered, weights=exposure) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("floor", [0, 1])
def test_a_rate_over_a_known_exposure_gets_the_width_of_that_exposure(rng, floor):
    exposure = 1000 * np.exp(X[:, 5] + rng.normal(size=len(X)))
    rate = 10 + rng.normal(size=len(X)) * np.sqrt(floor + 1000 / exposure)
    model, new = fitted(X, rate, 10, weight=exposure), np.array([100, 1000, 10_000])
    found = model.predict_quantiles(GRID, [0.05, 0.95], sample_weight=new) - 10
    assert_allclose(found, np.outer(np.sqrt(floor + 1000 / new), [-1.645, 1.645]), rtol=0.2)
    with pytest.raises(ValueError, match="zero in row 1"):
        model.predict_quantiles(GRID, sample_weight=[1, 0, 1])
    with pytest.raises(ValueError, match="not fitted with weights"):
        fitted(X, rate, 10).predict_quantiles(GRID, sample_weight=new)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_each_output_has_its_own_noise_in_its_own_unit(rng, unit):
    y = (X[:, 1] + np.exp(X[:, 0]) * rng.normal(size=len(X)))[:1000]
    both = Split(1, [-5, -5 * unit], [5, 5 * unit], 0, 10)
    model = fitted(X[:1000], np.column_stack([y, y * unit]), both)
    found, (_, std) = model.predict_quantiles(X), model.predict(X, return_std=True)
    assert found.shape == (len(X), 2, 3)
    assert_allclose(found[:, 1] / unit, found[:, 0], atol=1e-6)
    assert_allclose(std[:, 1] / unit, std[:, 0], rtol=1e-6)


def test_a_value_that_training_lacked_adds_the_spread_of_the_known_ones(rng):
    table = pd.DataFrame({"town": np.resize(["a", "b"], len(X)), "x": X[:, 1]})
    y = np.resize([0, 6], len(X)) + X[:, 1] + 0.1 * rng.normal(size=len(X))
    model = fitted(table, y, Split(0, 0, 6, levels={0: 0, 1: 1}), LINE)
    rows = pd.DataFrame({"town": ["a", "new", None, "a"], "x": [0, 0, 0, np.nan]})
    assert_allclose(model.predict(rows, return_std=True)[1], [0.1, 3, 3, 1.2], rtol=0.25)
    assert np.ptp(model.predict_quantiles(rows, [0.05, 0.95])[1]) > 6


def test_out_of_bag_outputs_replace_the_trees_own(rng):
    out_of_bag = X[:, [1]] + 2 * rng.normal(size=(len(X), 1))
    out_of_bag[::3] = np.nan
    assert_allclose(fitted(X, X[:, 1], LINE, out_of_bag=out_of_bag).noise_std_, 2, rtol=0.1)


@examples(40)
@given(SEEDS)
def test_quantiles_are_finite_never_cross_and_do_not_depend_on_the_batch(seed):
    rng = np.random.default_rng(seed)
    table = mixed_table(int(rng.choice([5, 12, 400])), seed)
    y = rng.standard_cauchy(len(table)) * table["rooms"].to_numpy() ** 2.0
    y = [y, np.abs(y), np.maximum(y, 0).round(), np.sign(y), 0 * y][rng.integers(5)]
    model = fitted(table, y, Split(0, y.min(), np.median(y), 50, rng.choice([0, 30])))
    levels = np.sort(np.append(rng.random(40), [1e-300, 1 - 1e-16]))
    found = model.predict_quantiles(table, levels)
    assert np.isfinite(found).all()
    assert (np.diff(found) >= 0).all()
    assert found.min() >= 0 or y.min() < 0
    assert_allclose(model.predict_quantiles(table[3:4], levels), found[3:4], rtol=1e-9)
    assert_array_equal(model.predict(table, return_std=True)[0], model.predict(table))


@pytest.mark.parametrize("levels", [[], [0, 0.5], 1, [5, 95], "0.5", [[0.5]], [np.nan], None])
def test_levels_outside_the_open_unit_interval_are_refused(levels):
    with pytest.raises(ValueError, match="`quantiles` must be"):
        fitted(X[:20], X[:20, 0], 0.0).predict_quantiles(X, levels)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("quantiles", np.negative),
        ("columns", lambda columns: columns + 8),
        ("knots", lambda knots: knots[1:]),
        ("coefficients", lambda array: array * np.nan),
        ("support", np.flip),
    ],
)
def test_a_damaged_noise_model_is_refused(rng, name, damage):
    model = fitted(X, np.exp(X[:, 0]) * rng.normal(size=len(X)), 0.0).noise_model_
    model.outputs[0][name] = damage(model.outputs[0][name])
    with pytest.raises(ValueError, match="noise_model_"):
        check_noise_model(model, 1, 8)
