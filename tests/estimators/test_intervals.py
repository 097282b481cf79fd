"""Intervals of fitted regressors, on new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softwood import FuzzyAdditiveRegressor, FuzzyTreeRegressor
from softwood.export import load, save

_generator = np.random.default_rng(0)
X = _generator.normal(size=(5000, 4))
MEAN = np.exp(X[:, 0] / 2 + X[:, 1] / 3)
Y = MEAN * _generator.gamma(4, 0.25, len(X))
TRAIN, NEW = slice(1500), slice(1500, None)


@pytest.mark.parametrize(
    "model",
    [
        FuzzyTreeRegressor(),
        FuzzyTreeRegressor(criterion="gamma", max_trees=None),
        FuzzyTreeRegressor(criterion="absolute_error"),
        FuzzyTreeRegressor(criterion="quantile", quantile=0.9),
    ],
    ids=repr,
)
def test_quantiles_hold_for_small_and_large_targets_under_any_criterion(model):
    levels = [0.1, 0.5, 0.9]
    found = model.fit(X[TRAIN], Y[TRAIN]).predict_quantiles(X[NEW], levels)
    assert found.min() > 0
    for part in np.array_split((Y[NEW, None] <= found)[MEAN[NEW].argsort()], 2):
        assert_allclose(part.mean(axis=0), levels, atol=0.07)


def test_residuals_of_a_small_sample_are_not_taken_at_face_value():
    ratios = []
    for rows in np.arange(1200).reshape(10, -1):
        y = X[:, 0] + X[:, 1] + np.random.default_rng(rows[0]).normal(size=len(X))
        model = FuzzyTreeRegressor(pruning=None).fit(X[rows], y[rows])
        mean, std = model.predict(X[NEW], return_std=True)
        ratios.append(np.mean(np.square((y[NEW] - mean) / std)))
    assert 0.55 < np.mean(ratios) < 1.25


def test_rates_over_any_exposure_are_covered_before_and_after_saving(tmp_path):
    generator = np.random.default_rng(1)
    exposure = 50 * generator.lognormal(size=len(X))
    rate = generator.poisson(MEAN * exposure) / exposure
    model = FuzzyTreeRegressor(criterion="poisson").fit(X[TRAIN], rate[TRAIN], exposure[TRAIN])
    low, high = model.predict_quantiles(X, [0.05, 0.95], sample_weight=exposure).T
    covered = ((low <= rate) & (rate <= high))[NEW]
    for part in np.array_split(covered[exposure[NEW].argsort()], 3):
        assert part.mean() == pytest.approx(0.9, abs=0.06)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert_array_equal(loaded.predict_quantiles(X, 0.95, sample_weight=exposure), high)


def test_labels_of_few_rows_do_not_narrow_the_interval():
    generator = np.random.default_rng(2)
    table = np.column_stack([generator.integers(200, size=len(X)), X[:, 0]])
    y = 1.5 * generator.normal(size=200)[table[:, 0].astype(int)] + X[:, 0] + X[:, 1]
    model = FuzzyTreeRegressor(categorical_features=[0]).fit(table[:1000], y[:1000])
    low, high = model.predict_quantiles(table[NEW], [0.05, 0.95]).T
    assert np.mean((low <= y[NEW]) & (y[NEW] <= high)) == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("kind", [FuzzyAdditiveRegressor, FuzzyTreeRegressor])
def test_a_later_period_calibrates_the_intervals_of_the_next(kind):
    r = np.random.default_rng(0)
    X = r.random((6000, 2))
    # After the first period, each run of 20 rows has a level of its own.
    drift = np.where(np.arange(6000) < 2000, 0, r.normal(0, 2, 300).repeat(20))
    y = 5 * X[:, 0] + drift + r.normal(size=6000)

    def coverage(**later):
        model = kind().fit(X[:2000], y[:2000], **later)
        low, high = model.predict_quantiles(X[4000:], [0.05, 0.95]).T
        return np.mean((low <= y[4000:]) & (y[4000:] <= high))

    assert coverage() < 0.65
    assert coverage(X_val=X[2000:4000], y_val=y[2000:4000]) == pytest.approx(0.9, abs=0.04)
