import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softwood.data.dataset import Dataset
from softwood.data.learning import learn_columns
from softwood.data.merging import DistinctRows
from tests.sample_fits import for_seeds


def dataset(X, y, weight=None):
    columns, values = learn_columns(X)
    weight = np.ones(len(y)) if weight is None else np.asarray(weight, dtype=float)
    return Dataset(values, np.asarray(y, dtype=float)[:, None], weight, columns)


@for_seeds(10)
def test_rows_merge_as_a_group_by_merges_them_in_any_order(seed):
    generator = np.random.default_rng(seed)
    # Beside the wild value, the small ones differ by less than the projection's rounding.
    X = generator.choice([0, 1e-9, 2e-9, 1e12, np.nan], (200, 3))
    y, order = generator.integers(2, size=200), generator.permutation(200)
    distinct, shuffled = (
        DistinctRows.of(dataset(X, y)),
        DistinctRows.of(dataset(X[order], y[order])),
    )
    table = pd.DataFrame(X).assign(y=y)
    sizes = table.groupby([0, 1, 2, "y"], dropna=False).y.transform("size")
    assert_array_equal(distinct.weight[distinct.of_row], sizes)
    assert distinct.unit[-1] + 1 == len(table[[0, 1, 2]].drop_duplicates())
    assert_array_equal(X[distinct.first], X[order][shuffled.first])


generator = np.random.default_rng(0)
MEASURED, NOISE = generator.random((100, 3)), generator.random(100)
CELLS = np.indices((4, 2, 2)).reshape(3, -1).T * 1.0


@pytest.mark.parametrize(
    ("X", "y", "weight", "n_observations"),
    [
        (MEASURED, NOISE, np.full(100, 30), 100),
        (MEASURED, NOISE, generator.integers(1000, 9000, 100), 100),
        (MEASURED, NOISE, generator.integers(1, 4, 100), 100),
        (MEASURED, NOISE, np.append(np.ones(99), 500), 599),
        (CELLS[:, :2], CELLS[:, 2], np.full(16, 30), 480),
    ],
    ids=["equal", "survey", "bootstrap", "one frequent row", "frequency table"],
)
def test_copies_count_only_where_they_are_real(X, y, weight, n_observations):
    data = dataset(X, y, weight)
    assert DistinctRows.of(data).observations(data)[0].sum() == n_observations
