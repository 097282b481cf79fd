from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from softwood.core.columns import Columns
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import weighted_folds


def held_out(X, y, weight, n_folds=5, seed=None):
    """The weight of each row in each fold."""
    train = Dataset(X, y, weight.astype(float), Columns(()), y.max() + 1)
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
@given(st.integers(0, 10**6), st.integers(6, 60), st.sampled_from([2, 5, 1000]), st.integers(2, 7))
def test_folds_ignore_order_units_and_how_copies_are_written(seed, n_rows, n_values, n_folds):
    generator = np.random.default_rng(seed)
    X, y = generator.integers(n_values, size=(n_rows, 3)) * 1.0, generator.integers(3, size=n_rows)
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


def test_copies_in_a_table_of_counts_are_shared_out():
    weight = 5 * np.random.default_rng(0).integers(2, 30, 100) + np.arange(100) % 2
    cells = np.indices((10, 5, 2)).reshape(3, -1).T
    assert np.abs(held_out(cells[:, :2] * 1.0, cells[:, 2], weight) - weight / 5).max() < 1
