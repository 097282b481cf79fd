from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from softwood.core.columns import Columns
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import weighted_folds


def held_out(X, y, weight, n_folds=5, seed=None):
    """The weight of each row in each fold."""
    train = Dataset(X, y, weight.astype(float), Columns(()), y.max() + 1).counted()
    folds = []
    for parts in weighted_folds(
        n_folds, seed, FitData(train, None, None, weight > 0, train.values)
    ):
        seen, unseen = (np.bincount(part.rows, part.weight, len(y)) for part in parts)
        assert_array_equal(seen + unseen, weight)
        folds.append(unseen)
    assert_array_equal(np.sum(folds, axis=0), weight)
    return np.array(folds)


def contents(X, y, folds):
    rows = [(*row, label) for row, label in zip(X.tolist(), y.tolist(), strict=True)]
    return [Counter(rows[at] for at in np.arange(len(y)).repeat(f.astype(int))) for f in folds]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(6, 60), st.booleans(), st.integers(2, 7))
def test_folds_ignore_order_units_and_how_copies_are_written(seed, n_rows, is_counted, n_folds):
    generator = np.random.default_rng(seed)
    X, y = generator.random((n_rows, 8)), generator.integers(3, size=n_rows)
    if is_counted:
        X, y = np.arange(n_rows * 3)[:, None] // 3 * 1.0, np.arange(n_rows * 3) % 3
    n_rows = len(y)
    weight = generator.integers(1, 9, n_rows)
    rows = generator.permutation(np.arange(n_rows).repeat(weight))
    repeated = held_out(X[rows] * 1e-9 + 1, y[rows], np.ones(len(rows)), n_folds)
    assert contents(X[rows], y[rows], repeated) == contents(X, y, held_out(X, y, weight, n_folds))


def test_classes_are_spread_evenly_and_the_seed_matters():
    X, y = np.random.default_rng(0).random((100, 3)), np.repeat([0, 1, 2], [80, 15, 5])
    folds = held_out(X, y, np.ones(100))
    assert_array_equal(folds @ np.eye(3)[y], [[16, 3, 1]] * 5)
    assert (folds != held_out(X, y, np.ones(100), seed=1)).any()


def test_copies_of_a_continuous_row_stay_together():
    generator = np.random.default_rng(0)
    folds = held_out(generator.random((100, 3)), np.arange(100) % 2, generator.integers(1, 5, 100))
    assert_array_equal((folds > 0).sum(axis=0), 1)


def test_a_table_of_counts_is_divided_as_random_rows_would_be():
    """Equal parts would make every fold a copy of the others, and any tree would look right."""
    cells = np.indices((50, 5, 2)).reshape(3, -1).T
    folds = held_out(cells[:, :2] * 1.0, cells[:, 2], np.full(500, 100))
    assert_array_equal(folds.sum(axis=1), 10_000)
    assert folds.var() == pytest.approx(100 * 0.2 * 0.8, rel=0.1)
