import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from softwood.core import columns as module
from softwood.core.columns import Column, Columns, categorical_mask
from softwood.core.splits import NEW_LABEL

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
    (size, town, day, zone), values = Columns.learn(frame(CELLS), ["zone"])
    assert_array_equal(values, ENCODED)
    assert (size.kind, size.has_missing, size.n_distinct) == ("number", True, 3)
    assert size.quantiles[::10] == (2, 4, 8)
    assert town == Column("town", "category", ("Bern", "Oslo"), True, False, (), (0.25, 0.5), 2)
    assert (day.kind, day.has_missing) == ("datetime", False)
    assert (zone.kind, zone.labels) == ("category", (5, 7))


# These sizes are read cell by cell, with the numbers together, and column by column.
sizes = pytest.mark.parametrize("times", [1, 20, 3000])


@sizes
def test_a_table_of_any_length_is_encoded_alike(frame, times):
    columns, _ = Columns.learn(frame(CELLS), ["zone"])
    assert_array_equal(columns.encode(frame(repeated(CELLS, times))), ENCODED * times)
    new = CELLS | {"town": ["Rome", "", "Bern", None], "zone": [5.0, 6.0, None, 7.0]}
    found = columns.encode(frame(repeated(new, times)))[-4:, [1, 3]]
    assert_array_equal(found.T, [[NEW_LABEL, NAN, 0, NAN], [0, NEW_LABEL, NAN, 1]])


@sizes
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": [1.0, 1.0, np.inf, 1.0]}, "'size' contains infinity, first in row 2"),
        ({"size": ["big"] * 4}, "'size' held number values in fit, but now holds labels"),
        ({"day": [1, 2, 3, 4]}, "'day' held datetime values in fit, but now holds number"),
        ({"day": ["2024-01-01"] * 4}, "'day' held datetime values .* '2024-01-01'"),
        ({"town": ["oslo"] * 4}, "'oslo', which was spelt 'Oslo'"),
        ({"zone": ["7"] * 4}, "'7', which was spelt 7"),
    ],
)
def test_a_column_that_changed_is_refused(frame, times, change, message):
    columns, _ = Columns.learn(frame(CELLS), ["zone"])
    with pytest.raises(ValueError, match=message):
        columns.encode(frame(repeated(CELLS | change, times)))


def test_identifiers_and_empty_columns_accept_anything_later(frame):
    table = frame({"id": [f"a{row}" for row in range(100)], "gap": [None] * 100})
    columns, _ = Columns.learn(table)
    assert [column.is_free for column in columns] == [True, True]
    assert_array_equal(columns.encode(frame({"id": ["A1"], "gap": ["text"]})), [[NEW_LABEL, NAN]])


def test_declaring_a_column_categorical_lifts_the_checks_of_its_text(frame):
    table = frame({"code": [f"{row:05}" for row in range(50)]})
    with pytest.raises(ValueError, match="numbers as text"):
        Columns.learn(table)
    assert Columns.learn(table, ["code"])[0][0].labels[:2] == ("00000", "00001")
    with pytest.warns(UserWarning, match="'CO' and 'Co'"):
        Columns.learn(frame({"c": ["Co", "CO"]}), ["c"])


def test_an_ordered_label_keeps_its_rank_without_a_training_row():
    sizes = pd.Categorical(["large", "small"], ["small", "medium", "large"], ordered=True)
    columns, values = Columns.learn(pd.DataFrame({"size": sizes}))
    assert values.ravel().tolist() == [2, 0]
    assert columns.encode(pd.DataFrame({"size": ["medium"]})) == 1


@pytest.mark.parametrize("order", "CF")
def test_summaries_see_every_row_of_a_long_array(order):
    values = np.zeros((10_001, 4), order=order)
    values[::2, :2], values[7, 1], values[-1, 2], values[3, 2] = 1, 0.5, -9, NAN
    columns, encoded = Columns.learn(values)
    assert np.shares_memory(encoded, values)
    assert [column.n_distinct for column in columns] == [2, 3, 2, 1]
    assert [column.has_missing for column in columns] == [False, False, True, False]
    assert columns[2].quantiles[::20] == (-9, 0)


@pytest.mark.parametrize("convert", [np.float32, sparse.csr_array, pd.DataFrame])
def test_blocks_make_up_the_table_and_errors_count_its_rows(convert, monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_CELLS", 60)
    values = np.arange(200.0).reshape(100, 2)
    columns, _ = Columns.learn(values)
    blocks = list(columns.encode_blocks(convert(values)))
    assert [len(block) for block in blocks] == [30, 30, 30, 10]
    assert_array_equal(np.vstack(blocks), values)
    for row in (77, 95):
        spoilt = np.where(values == 2 * row, np.inf, values)
        with pytest.raises(ValueError, match=f"'x0' contains infinity, first in row {row}"):
            list(columns.encode_blocks(convert(spoilt)))


def test_a_large_array_of_small_integers_is_never_converted_whole():
    values = np.ones((500_000, 20), dtype=np.int8)
    columns, _ = Columns.learn(values[:5])
    tracemalloc.start()
    total = sum(block.sum() for block in columns.encode_blocks(values))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == values.size
    assert peak < 8 * values.size / 3


@pytest.mark.parametrize("listed", [["b"], [1], [False, True], np.array([1])], ids=str)
def test_categories_are_listed_by_name_index_or_mask(listed):
    assert categorical_mask(listed, ["a", "b"]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("listed", "message"), [("b", "must be"), (["z"], "lists 'z'"), ([True], "mask of length 1")]
)
def test_a_bad_list_of_categories_is_refused(listed, message):
    with pytest.raises(ValueError, match=message):
        categorical_mask(listed, ["a", "b"])
