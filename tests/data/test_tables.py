import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from softwood.data import tables

CELLS = {"a": [1, 2, 3], "b": ["x", "y", "z"], "c": [0.5, None, 2.5]}


def test_columns_and_rows_are_taken_alike_from_either_library(frame):
    table = tables.as_table(frame(CELLS))
    assert tables.column_names(table) == ["a", "b", "c"]
    assert tables.numeric_columns(table).tolist() == [True, False, True]
    assert tables.numeric_matrix(table) is None
    part = tables.take_columns(tables.row_range(table, slice(1, 3)), np.array([0, 2]))
    assert_array_equal(tables.numeric_matrix(part), [[2, np.nan], [3, 2.5]])
    assert list(tables.python_rows(table)[2]) == [3, "z", 2.5]


def test_mixed_types_of_number_lose_no_digits(frame):
    cells = {"a": np.float32([0.5]), "b": np.int32([2**24 + 1]), "c": np.uint64([2**63])}
    assert tables.as_floats(frame(cells)).tolist() == [[0.5, 2**24 + 1, 2**63]]
    del cells["c"]
    assert tables.as_floats(frame(cells)).tolist() == [[0.5, 2**24 + 1]]


def test_columns_without_names_of_text_are_numbered():
    assert tables.column_names(np.ones((1, 2))) == ["x0", "x1"]
    assert tables.column_names(pd.DataFrame({5: [1], 3: [2]})) == ["x5", "x3"]


def test_numbers_beside_text_in_a_list_stay_numbers():
    assert tables.as_table([[1.5, "a"]]).tolist() == [[1.5, "a"]]


def test_a_frame_needs_rows(frame):
    with pytest.raises(ValueError, match="0 rows and 1 columns"):
        tables.as_table(frame({"a": []}))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pl.LazyFrame({"a": [1]}), TypeError, "LazyFrame of polars.*collect"),
        (pd.DataFrame([[1, 2, 3]], columns=list("aba")), ValueError, "2 columns named 'a'"),
        (pd.Series([1, 2]), ValueError, "2-dimensional"),
        ([1, 2], ValueError, "Expected 2D array"),
    ],
    ids=["lazy", "twice", "series", "flat"],
)
def test_what_is_no_table_is_refused(X, error, message):
    with pytest.raises(error, match=message):
        tables.as_table(X)


def test_a_sparse_matrix_too_large_to_make_dense_is_refused():
    with pytest.raises(ValueError, match="limit of 1,000,000,000 cells"):
        tables.as_floats(sparse.csr_array((100_000, 100_000)))
