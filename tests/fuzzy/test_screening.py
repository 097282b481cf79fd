import numpy as np
from numpy.testing import assert_allclose

from softwood.core.columns import Columns
from softwood.core.losses import SquaredError
from softwood.data.dataset import Dataset
from softwood.fuzzy.sample import prepare
from softwood.fuzzy.screening import Ramps, screen
from softwood.fuzzy.settings import REGRESSION


def screened(X, y, categorical=None):
    columns, values = Columns.learn(X, categorical)
    data = Dataset(values, y[:, None], np.ones(len(y)), columns)
    sample, _ = prepare(data, SquaredError.of(data))
    ramps, pulls = Ramps.of(sample, REGRESSION), sample.target * sample.weight
    return sample, ramps, screen(sample, ramps, pulls, sample.weight[None], 0.0001, 1)


def test_on_values_at_the_knots_histogram_gains_are_those_of_least_squares():
    generator = np.random.default_rng(0)
    X = generator.integers(13, size=(400, 3)).astype(float) ** [1, 2, 0.5]
    y = np.clip(X[:, 0], 4, 8) + np.sin(X[:, 2]) + generator.normal(size=400)
    sample, ramps, found = screened(X, y)
    target = sample.target[0]
    for feature, x in enumerate(sample.numbers):
        shares = ((x - ramps.start[feature, :, None]) / ramps.width[feature, :, None]).clip(0, 1)
        left = [np.polyfit(share, target, 1, full=True)[1][0] for share in shares]
        gains = target @ target - np.array(left) - ramps.cost[feature]
        assert_allclose(found.gain[feature, 0], gains.max(), rtol=1e-3, atol=1e-3)


def test_many_categories_of_noise_gain_less_than_a_weak_number():
    generator = np.random.default_rng(0)
    X = np.column_stack([generator.random(2000), generator.integers(400, size=2000)])
    _, _, found = screened(X, 0.4 * X[:, 0] + generator.normal(size=2000), [1])
    assert found.gain[1, 0] < 8 < found.gain[0, 0]
