import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from softwood.data import tables

CELLS = {"a": [1, 2, 3], "b": ["x", "y", "z"], "c": [0.5, None, 2.5]}


def test_a_table_of_numbers_is_one_matrix(frame):
    assert tables.numeric_matrix(frame(CELLS)) is None
    numbers = frame({name: CELLS[name] for name in "ac"})
    assert_array_equal(tables.numeric_matrix(numbers), [[1, 0.5], [2, np.nan], [3, 2.5]])


def test_columns_without_names_are_numbered():
    assert tables.column_names(np.ones((1, 2))) == ["x0", "x1"]
    assert tables.column_names(pd.DataFrame({5: [1], 3: [2]})) == ["5", "3"]
    assert tables.column_names(pd.DataFrame([[1, 2]])) == ["x0", "x1"]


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


@pytest.mark.parametrize("shape", [(100_000, 2000), (2, 2_000_000)])
def test_a_sparse_matrix_too_large_to_make_dense_is_refused(shape):
    with pytest.raises(ValueError, match=r"1\.6 GB when dense, beyond the limit of 100,000,000"):
        tables.refuse_large_sparse(sparse.csr_array(shape))


@pytest.mark.parametrize("listed", [["b"], [1], [False, True], np.array([1])], ids=str)
def test_categories_are_listed_by_name_index_or_mask(listed):
    assert tables.categorical_mask(listed, ["a", "b"]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("listed", "message"), [("b", "must be"), (["z"], "lists 'z'"), ([True], "mask of length 1")]
)
def test_a_bad_list_of_categories_is_refused(listed, message):
    with pytest.raises(ValueError, match=message):
        tables.categorical_mask(listed, ["a", "b"])
