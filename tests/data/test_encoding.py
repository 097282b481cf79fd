import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from softwood import CrispTreeRegressor, FuzzyTreeRegressor
from softwood.core.columns import Column, Columns
from softwood.core.splits import NEW_LABEL
from softwood.data import encoding
from softwood.data.encoding import encode, encode_for_tree
from softwood.data.learning import learn_columns

NAN = np.nan
CELLS = {
    "size": [2.0, None, 4.0, 8.0],
    "town": ["Oslo", "Bern", None, "Oslo"],
    "day": [dt.datetime(1970, 1, day) for day in (1, 2, 3, 3)],
    "zone": [7, 5, 7, 7],
}
ENCODED = [[2, 1, 0, 1], [NAN, 0, 86400, 0], [4, NAN, 172800, 1], [8, 1, 172800, 1]]


def repeated(cells, times):
    return {name: values * times for name, values in cells.items()}


def test_what_is_learnt_of_each_column(frame):
    (size, town, day, zone), values = learn_columns(frame(CELLS), ["zone"])
    assert_array_equal(values, ENCODED)
    assert (size.kind, size.has_missing, size.n_distinct) == ("number", True, 3)
    assert size.quantiles[::10] == (2, 4, 8)
    assert town == Column("town", "category", ("Bern", "Oslo"), True, False, (), (0.25, 0.5), 2)
    assert (day.kind, day.has_missing) == ("datetime", False)
    assert (zone.kind, zone.labels) == ("category", (5, 7))


# These sizes are read cell by cell, and column by column in Python and in the frame's library.
sizes = pytest.mark.parametrize("times", [1, 100, 3000])


@sizes
def test_a_table_of_any_length_is_encoded_alike(frame, times):
    columns, _ = learn_columns(frame(CELLS), ["zone"])
    assert_array_equal(encode(columns, frame(repeated(CELLS, times))), ENCODED * times)
    new = CELLS | {"town": ["Rome", "", "Bern", None], "zone": [5.0, 6.0, None, 7.0]}
    found = encode(columns, frame(repeated(new, times)))[-4:, [1, 3]]
    assert_array_equal(found.T, [[NEW_LABEL, NAN, 0, NAN], [0, NEW_LABEL, NAN, 1]])


@sizes
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": [1.0, 1.0, np.inf, 1.0]}, "'size' contains infinity, first in row 2"),
        ({"size": ["big"] * 4}, "'size' held number values in fit, but now holds labels"),
        ({"day": [1, 2, 3, 4]}, "'day' held datetime values in fit, but now holds number"),
        ({"day": ["2024-01-01"] * 4}, "'day' held datetime values .* '2024-01-01'"),
        ({"town": [1] * 4}, "'town' held text in fit, such as 'Bern', but now holds numbers"),
        ({"zone": ["north"] * 4}, "'zone' held numbers in fit, such as 5, but now holds text"),
    ],
)
def test_a_column_that_changed_is_refused(frame, times, change, message):
    columns, _ = learn_columns(frame(CELLS), ["zone"])
    with pytest.raises(ValueError, match=message):
        encode(columns, frame(repeated(CELLS | change, times)))


def test_an_empty_column_accepts_anything_later(frame):
    columns, _ = learn_columns(frame({"empty": [None] * 5}))
    assert_array_equal(encode(columns, frame({"empty": ["text"]})), [[NAN]])


@sizes
def test_many_columns_of_mixed_numbers_lose_no_digits(frame, times):
    cells = {"a": np.float32([0.5]), "b": np.int32([2**24 + 1]), "c": np.uint64([2**63])}
    cells |= {f"n{index}": np.int64([index]) for index in range(8)}
    for names in (list(cells), [name for name in cells if name != "c"]):
        table = frame({name: cells[name].repeat(4 * times) for name in names})
        columns, values = learn_columns(table)
        assert values[-1].tolist() == [cells[name].item() for name in names]
        assert_array_equal(encode(columns, table), values)


@sizes
@pytest.mark.parametrize("dtype", ["Int64", "Float32", "double[pyarrow]", "Sparse[float]", object])
def test_missing_values_in_many_columns_of_any_type_of_number(dtype, times):
    expected = np.tile([[1.0], [NAN], [3.0], [4.0]], (times, 10))
    table = pd.DataFrame(expected).astype(dtype)
    columns, values = learn_columns(table)
    assert_array_equal(values, expected)
    assert_array_equal(encode(columns, table), expected)


def test_the_chunks_of_an_arrow_dictionary_have_their_own_codes():
    chunks = [pa.array(cells).dictionary_encode() for cells in (["a", "b"], ["c", None, "a"])]
    table = pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks))})
    assert_array_equal(learn_columns(table)[1][:, 0], [0, 1, 2, NAN, 0])


@sizes
def test_labels_of_format_1_that_differ_in_padding_stay_apart(frame, times):
    columns = Columns((Column("c", "category", ("AA", "aa", "aa ")),))
    found = encode(columns, frame({"c": ["aa ", "aa", "AA", " aa"] * times}))
    assert found[:4, 0].tolist() == [2, 1, 0, 1]


def test_an_ordered_label_keeps_its_rank_without_a_training_row():
    sizes = pd.Categorical(["large", "small"], ["small", "medium", "large"], ordered=True)
    columns, values = learn_columns(pd.DataFrame({"size": sizes}))
    assert values.ravel().tolist() == [2, 0]
    assert encode(columns, pd.DataFrame({"size": ["medium"]})) == 1


@pytest.mark.parametrize("convert", [np.float32, sparse.csr_array, pd.DataFrame])
def test_blocks_make_up_the_columns_in_use_and_errors_count_the_tables_rows(convert, monkeypatch):
    monkeypatch.setattr(encoding, "block_rows", lambda cells_per_row: 30)
    values = np.column_stack([np.zeros(100), np.arange(100.0)])
    model = CrispTreeRegressor(max_depth=1).fit(values, values[:, 1])
    tree, blocks = encode_for_tree(model.columns_, convert(values), model.tree_)
    blocks = list(blocks)
    assert tree.column[0] == 0
    assert [len(block) for block in blocks] == [30, 30, 30, 10]
    assert_array_equal(np.vstack(blocks), values[:, 1:])
    assert_array_equal(model.memberships(convert(values)), model.memberships(values))
    for row in (77, 95):
        spoilt = np.where(values == row, np.inf, values)
        with pytest.raises(ValueError, match=f"'x1' contains infinity, first in row {row}"):
            model.predict(convert(spoilt))


@sizes
def test_a_tree_without_splits_reads_no_column(frame, times):
    model = FuzzyTreeRegressor().fit(frame(CELLS), [5, 5, 5, 5])
    table = frame(repeated(CELLS | {"size": ["big"] * 4}, times))
    assert_array_equal(model.predict(table), [5] * len(table))
    assert_array_equal(model.predict(table, return_std=True)[0], [5] * len(table))


def peak_bytes(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_a_large_array_of_small_integers_is_never_converted_whole():
    values = np.random.default_rng(0).integers(9, size=(500_000, 20), dtype=np.int8)
    model = CrispTreeRegressor(pruning=None).fit(values[:200], values[:200].sum(axis=1))
    assert peak_bytes(model.predict, values) < 8 * values.size / 3


def test_sparse_input_is_made_dense_once_in_fit_and_never_in_predict():
    table = sparse.random_array((1000, 10_000), density=1e-3, format="csr", rng=0)
    assert peak_bytes(learn_columns, table) < 1.5 * 8 * 1000 * 10_000
    few = table[:40]
    model = CrispTreeRegressor(pruning=None, max_depth=3).fit(few, few.sum(axis=1))
    tall = sparse.vstack([table] * 50, "csr")
    assert peak_bytes(model.predict, tall) < 8 * 50_000 * 10_000 / 100
    assert_array_equal(model.predict(tall)[:40], model.predict(few.toarray()))
