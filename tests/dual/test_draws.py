import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from softwood.data.tables import read_columns
from softwood.dual.draws import average_over_draws, unit_draws


@pytest.mark.parametrize("n_draws", [64, 101])
@pytest.mark.parametrize(
    ("noise", "law"), [("gaussian", stats.norm()), ("uniform", stats.uniform(-(3**0.5), 12**0.5))]
)
def test_draws_follow_their_law_more_closely_than_random_ones(noise, law, n_draws):
    draws = unit_draws(n_draws, 8, noise, seed=0)
    assert draws.shape == (n_draws, 8)
    assert_allclose(draws.mean(axis=0), 0, atol=1e-15)
    # Random draws are typically 0.87 / sqrt(n) away.
    assert stats.kstest(draws, law.cdf).statistic.max() < 0.4 / n_draws**0.5


def test_rows_go_through_in_bounded_blocks():
    X, offsets, sizes = (
        np.random.default_rng(0).random((3000, 2)),
        np.array([[1, 0], [-1, 0]] * 50),
        [],
    )

    def squares(rows):
        sizes.append(len(rows))
        return np.square(rows)

    assert_allclose(average_over_draws(squares, X, offsets), np.square(X) + np.array([1, 0]))
    assert max(sizes) < 20_000


RECORDS = {
    "count": [1, None, 3],
    "label": ["a", "b", None],
    "when": [dt.datetime(1970, 1, 1, 0, 1), dt.datetime(1970, 1, 1, 0, 2), None],
}


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(RECORDS, index=[7, 7, 2]),
        pd.DataFrame(RECORDS).convert_dtypes(),
        pd.DataFrame(RECORDS, dtype=object),
        pl.DataFrame(RECORDS),
        np.array(list(RECORDS.values()), dtype=object).T,
    ],
    ids=["pandas", "nullable", "objects", "polars", "array"],
)
def test_numbers_and_dates_move_while_labels_and_missing_values_stay(table):
    def read(copies):
        assert type(copies) is type(table)
        count, label, when = read_columns(copies)
        return np.column_stack([count.values, label.values < 0, when.values])

    before = read(table)
    found = average_over_draws(read, table, np.array([[0.5, 0, 10], [1.0, 0, 20]]))
    assert_allclose(found, [[1.75, 0, 75], [np.nan, 0, 135], [3.75, 1, np.nan]])
    assert_allclose(read(table), before)


def test_sparse_rows_stay_sparse():
    found = average_over_draws(lambda X: X.toarray(), sparse.csr_array(np.eye(2)), np.eye(2))
    assert_allclose(found, np.eye(2) + 0.5)


DAYS = np.array([18_000, 18_010, "NaT"], dtype="m8[D]")
DATES = np.datetime64(0, "D") + DAYS
TIMES = [
    *(pd.Series(DATES.astype(f"M8[{unit}]")) for unit in ("s", "ms", "us", "ns")),
    pd.Series(DATES.astype("M8[ms]")).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    pd.Series(DAYS.astype("m8[s]")),
    pd.Series(DATES.tolist(), dtype="date32[pyarrow]"),
    pd.Series(DATES.astype("M8[s]")).astype("timestamp[ms][pyarrow]"),
    pd.Series(DATES.tolist(), dtype=object),
    *(pl.Series(DATES.astype(f"M8[{unit}]")) for unit in ("D", "ms", "ns")),
    pl.Series(DAYS.astype("m8[ns]")),
    DATES,
]


@pytest.mark.parametrize("times", TIMES, ids=lambda times: str(times.dtype))
def test_times_keep_their_dtype_and_move_evenly_both_ways(times):
    table = times[:, None] if isinstance(times, np.ndarray) else times.to_frame()

    def days(copies):
        column = copies.iloc[:, 0] if isinstance(copies, pd.DataFrame) else copies[:, 0]
        assert column.dtype == times.dtype
        return next(read_columns(copies)).values / 86_400

    for shifts, mean in (([2, 4], 3), ([0.7, -0.7], 0)):
        found = average_over_draws(days, table, np.array(shifts)[:, None] * 86_400.0)
        assert_allclose(found, np.array([18_000, 18_010, np.nan]) + mean, rtol=1e-12)
