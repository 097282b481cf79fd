import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softwood.data.dataset import Dataset
from softwood.data.learning import learn_columns
from tests.sample_fits import for_seeds


def dataset(X, y, weight=None, groups=None):
    columns, values = learn_columns(X)
    weight = np.ones(len(y)) if weight is None else np.asarray(weight, dtype=float)
    return Dataset(values, np.asarray(y, dtype=float)[:, None], weight, columns).counted(groups)


@for_seeds(10)
def test_rows_merge_as_a_group_by_merges_them_in_any_order(seed):
    generator = np.random.default_rng(seed)
    # Beside the wild value, the small ones differ by less than the projection's rounding.
    X = generator.choice([0, 1e-9, 2e-9, 1e12, np.nan], (200, 3))
    y, order = generator.integers(2, size=200), generator.permutation(200)
    distinct, shuffled = dataset(X, y).distinct, dataset(X[order], y[order]).distinct
    table = pd.DataFrame(X).assign(y=y)
    sizes = table.groupby([0, 1, 2, "y"], dropna=False).y.transform("size")
    assert_array_equal(distinct.weight[distinct.of_row], sizes)
    assert_array_equal(X[distinct.first], X[order][shuffled.first])


generator = np.random.default_rng(0)
MEASURED, NOISE = generator.random((100, 3)), generator.random(100)
CELLS = np.indices((4, 2, 2)).reshape(3, -1).T * 1.0


DRAWS, COUNTS = generator.integers(100, size=100), generator.integers(20, 90, 16)
TABLES = {
    "equal weights": (MEASURED, NOISE, np.full(100, 30), 100),
    "survey weights": (MEASURED, NOISE, generator.integers(1000, 9000, 100), 100),
    "bootstrap": (MEASURED[DRAWS], NOISE[DRAWS], None, len(set(DRAWS))),
    "copied table": (MEASURED.repeat(3, axis=0), NOISE.repeat(3), None, 100),
    "discrete rows": (CELLS.repeat(9, axis=0)[:, :2], CELLS.repeat(9, axis=0)[:, 2], None, 144),
    "exact function": (CELLS.repeat(9, axis=0), CELLS.repeat(9, axis=0).sum(axis=1), None, 144),
    "frequency table": (CELLS[:, :2], CELLS[:, 2], COUNTS, COUNTS.sum()),
    "round counts": ([[0], [0], [1], [1]], [0, 1, 0, 1], [9000, 1000, 8900, 1100], 20_000),
    "an empty cell": ([[0], [0], [1]], [0, 1, 0], [40, 10, 50], 100),
    "shares": (CELLS[:, :2], CELLS[:, 2], COUNTS / 1000, 16),
    "rates with exposure": (CELLS[:, :2], NOISE[:16], COUNTS, 16),
    # Equal rows show that the table has not been counted. The first two are worth 16 / 10.
    "uneven equal rows": ([[0], [0], [0], [1], [1]], [0, 0, 1, 0, 1], [100, 300, 7, 8, 9], 4.6),
}


@pytest.mark.parametrize(("X", "y", "weight", "n_observations"), TABLES.values(), ids=TABLES)
def test_the_observations_in_a_table(X, y, weight, n_observations):
    assert dataset(np.array(X), y, weight).distinct.n_observations == pytest.approx(n_observations)


def test_rows_of_different_groups_are_not_copies():
    X, y = MEASURED.repeat(2, axis=0), NOISE.repeat(2)
    assert dataset(X, y, groups=np.arange(200) % 2).distinct.n_observations == 200


def test_a_part_is_counted_as_the_whole_table_is():
    half = dataset(CELLS[:, :2], CELLS[:, 2], COUNTS).part(np.arange(0, 16, 2), COUNTS[::2] / 2)
    assert half.distinct.n_observations == COUNTS[::2].sum() / 2
