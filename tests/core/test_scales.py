import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softwood.core.scales import distribution, quantile_indices, robust_scale, standardise

NORMAL = np.random.default_rng(0).normal(size=2000)


def scale(x):
    return robust_scale(*distribution(x, np.ones(len(x))))


def test_a_distribution_merges_ties_and_leaves_out_missing_values():
    found = distribution(np.array([3, 1, np.nan, 3]), np.array([1.0, 2, 9, 4]))
    assert_array_equal(found, [[1, 3], [2, 7]])


def test_a_share_reached_exactly_is_not_decided_by_rounding():
    levels = np.arange(1, 11) / 10
    assert_array_equal(quantile_indices(np.cumsum(np.full(10, 0.1)), levels), range(10))


@pytest.mark.parametrize("x", [NORMAL, np.linspace(0, 1, 500)], ids=["normal", "uniform"])
@pytest.mark.parametrize("unit", [1, 1e-300, 4e307])
def test_the_scale_is_about_the_standard_deviation_in_any_unit(x, unit):
    assert scale(x * unit) / unit == pytest.approx(x.std(), rel=0.08)


def test_wild_values_leave_the_scale_usable():
    assert scale(np.append(NORMAL, 1e12)) == pytest.approx(scale(NORMAL), rel=0.01)
    assert scale(np.append(NORMAL, np.full(500, -9999))) < 4 * scale(NORMAL)


def test_only_a_constant_column_has_no_scale():
    assert scale(np.ones(5)) == 0
    assert 0.1 < scale(np.append(np.zeros(1000), [1, 2, 3])) < 3


@pytest.mark.parametrize("unit", [1, 1e-300, 1e300])
def test_a_standardised_target_has_mean_zero_and_variance_one(unit):
    target, weight = np.array([[1.0, 7], [5, 7]]) * unit, np.array([3.0, 1])
    scaled, mean, deviation = standardise(target, weight)
    assert_allclose([mean / unit, deviation / unit], [[2, 7], [3**0.5, 0]])
    assert_allclose(scaled, [[-(3**-0.5), 0], [3**0.5, 0]])
