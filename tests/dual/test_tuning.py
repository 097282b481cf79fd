import numpy as np
import pytest
from numpy.testing import assert_allclose

from softwood.dual.tuning import refine_by_column, search_noise


@pytest.mark.parametrize("best", [0, 0.015, 0.1, 0.37, 1, 2.5])
def test_ten_evaluations_bracket_the_best_level(best):
    asked = []

    def error(noise):
        asked.append(noise)
        return 1 + (noise - best) ** 2

    noises, errors = search_noise(error)
    assert len(asked) == 10
    assert noises[errors.argmin()] == pytest.approx(best, rel=0.08)


def test_each_column_gets_its_own_level():
    best = np.array([0, 0.1, 0.2, 0.8, 0.4])
    found = refine_by_column(lambda noises: 1 + np.square(noises - best).sum(), 0.2, range(4), 5)
    assert_allclose(found, [0, 0.1, 0.2, 0.8, 0.2])
