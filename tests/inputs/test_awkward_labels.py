"""The identity of labels, and columns of mostly unique text, through every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

from softwood import CrispTreeRegressor, explain
from tests.sample_models import fitted, for_models, outputs, refitted

NOISE = np.random.default_rng(0).random(300)
CODES = np.arange(300) % 3
Y = (CODES == 1).astype(int)
# These are encoded cell by cell and column by column.
BATCH_SIZES = (3, 300)


def as_categories(model, listed=("c",)):
    name = "estimator__" if hasattr(model, "estimator") else ""
    return clone(model).set_params(**{f"{name}categorical_features": list(listed)})


def enlarged(model):
    """A forest needs more than two members to average out its resampling."""
    return clone(model).set_params(n_estimators=8) if hasattr(model, "n_estimators") else model


def column(labels, library=pd):
    return library.DataFrame({"c": np.array(labels)[CODES]})


def assert_learnt(model, table, y):
    found = outputs(model, table)
    assert_allclose(found[:, 1] if is_classifier(model) else found, y, atol=0.3)


def assert_learnt_in_any_batch(model, table):
    for size in BATCH_SIZES:
        assert_learnt(model, table[:size], Y[:size])


@for_models()
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["02134", "00501", "10001"], [2134, 501, 10001]),
        ([10, 20, 30], ["10.0", "20.0", "30.0"]),
        ([0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3])),
        (["nurse", "teacher ", "cook"], ["NURSE", " Teacher", "cook"]),
        ([2**53, 2**53 + 1, 2**53 + 2], [str(2**53 + step) for step in range(3)]),
    ],
    ids=["postcodes", "numerals", "float32", "case", "long"],
)
def test_labels_are_known_in_another_type_or_spelling(model, before, after):
    model = as_categories(model).fit(column(before), Y)
    for library in (pd, pl):
        assert_learnt_in_any_batch(model, column(before, library))
        assert_learnt_in_any_batch(model, column(after, library))


@for_models()
def test_long_integers_stay_exact_beside_missing_values_and_floats(model):
    cells = [2**53 + code for code in CODES.tolist()[:-1]] + [None]
    tables = [pd.DataFrame({"c": pd.array(cells, "Int64")}), pl.DataFrame({"c": cells})]
    tables += [tables[0].astype(object), tables[0].astype("category")]
    for table in tables:
        exact = as_categories(model).fit(table, Y)
        assert exact.columns_[0].labels == (2**53, 2**53 + 1, 2**53 + 2)
        assert_learnt(exact, table[:-1], Y[:-1])
    rows = [[cell, 0.5] for cell in cells[:-1]]
    assert_learnt(as_categories(model, [0]).fit(rows, Y[:-1]), rows, Y[:-1])


@for_models()
@pytest.mark.parametrize(("first", "dtype"), [(2**53, "float64"), (2**24, "float32")])
def test_integers_that_a_float_has_rounded_are_refused(model, first, dtype):
    table, model = column([first, first + 1, first + 2]), as_categories(model)
    with pytest.raises(ValueError, match=f"'c' holds categories as {dtype}"):
        model.fit(table.astype(dtype), Y)
    model.fit(table, Y)
    for size in BATCH_SIZES:
        with pytest.raises(ValueError, match=f"'c' held integers in fit.* {dtype} values"):
            model.predict(table.astype(dtype)[:size])


@for_models()
def test_a_tested_column_of_another_type_is_refused_and_an_untested_one_is_not_read(model):
    table = column(["a", "b", "c"]).assign(town="Oslo", size=1.0)
    model = fitted(model, table, Y)
    spoilt = table.assign(town=7, size=["big", np.inf, {}] * 100)
    assert_learnt_in_any_batch(model, spoilt)
    assert_array_equal(
        explain(model, spoilt[:3]).contributions, explain(model, table[:3]).contributions
    )
    for size in BATCH_SIZES:
        with pytest.raises(ValueError, match=r"'c' held text in fit.* now holds numbers"):
            model.predict(table.assign(c=CODES)[:size])


@for_models()
def test_padding_is_dropped_in_fit(model):
    table = pd.DataFrame({"c": ["a", " b", "a ", "a", "b\t", "a"] * 50})
    assert fitted(model, table, Y).columns_[0].labels == ("a", "b")


@for_models()
@pytest.mark.parametrize("common", [None, "none given"], ids=["presence", "common label"])
def test_mostly_unique_text_is_tested_and_new_texts_go_with_the_unique_ones(model, common):
    def notes(word):
        cells = [common if y else f"{word} {row}" for row, y in enumerate(Y)]
        return pd.DataFrame({"note": cells, "x": NOISE})

    for weight in (None, np.full(300, 100)):
        assert_learnt_in_any_batch(fitted(enlarged(model), notes("old"), Y, weight), notes("new"))


@for_models()
def test_labels_are_learnt_from_repeated_rows_and_not_from_one_heavy_row(model):
    table, y = pd.DataFrame({"c": [f"label {row}" for row in range(120)]}), Y[:120]
    model = enlarged(model)
    repeated = fitted(model, table.loc[table.index.repeat(20)], y.repeat(20))
    assert repeated.score(table, y) > 0.8
    assert_allclose(
        refitted(model, table, y, np.full(120, 20), on=table), refitted(model, table, y, on=table)
    )


@for_models()
def test_an_ordered_column_of_distinct_labels_is_used(model):
    names = [f"step {rank * 7 % 150}" for rank in range(150)]
    table = pd.DataFrame({"c": pd.Categorical(names, names, ordered=True)})
    y = (np.arange(150) >= 75).astype(int)
    assert fitted(enlarged(model), table, y).score(table, y) > 0.9


@for_models()
def test_versions_are_categories(model):
    table = column(["1.0.1", "1.2.0", "2.10.3"])
    assert_learnt(fitted(model, table, Y), table, Y)


@for_models()
def test_arrow_dictionaries_keep_their_order_and_string_views_are_text(model):
    labels = ("low", "middle", "high")
    ranks = pa.DictionaryArray.from_arrays(CODES, labels, ordered=True)
    views = pa.array(np.array(labels)[CODES].tolist(), pa.string_view())
    for array, kind, known in [(ranks, "ordered", labels), (views, "category", sorted(labels))]:
        table = pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(array)})
        found = fitted(model, table, Y)
        assert (found.columns_[0].kind, found.columns_[0].labels) == (kind, tuple(known))
        assert_learnt(found, table, Y)
        assert_learnt(found, table.iloc[:3], Y[:3])


@for_models()
def test_a_number_that_is_both_a_name_and_an_index_is_refused(model):
    table = pd.DataFrame({1: CODES, 2: NOISE, 3: NOISE})
    with pytest.raises(ValueError, match="lists 1, which is the name of one column and the index"):
        as_categories(model, [1]).fit(table, Y)
    columns = as_categories(model, ["1"]).fit(table, Y).columns_
    assert (columns.names, columns.n_categories.tolist()) == (["1", "2", "3"], [3, 0, 0])


@for_models()
def test_a_target_whose_index_is_in_another_order_draws_a_warning(model, recwarn):
    table, y = column(["a", "b", "c"]), pd.Series(Y)
    fitted(model, table, y)
    fitted(model, table, y.set_axis(y.index + 7))
    assert not recwarn
    with pytest.warns(UserWarning, match="y has the index of its table in another order"):
        by_position = fitted(model, table, y.set_axis(y.index[::-1]))
    assert_learnt(by_position, table, Y)


def test_bins_are_the_same_whatever_the_type_of_their_edges():
    x = pd.Series(np.arange(1.0, 21))

    def cut(*edges):
        return pd.cut(x, edges).to_frame("bin")

    model = CrispTreeRegressor().fit(cut(0, 5, 20), x > 5)
    assert model.predict(cut(0.0, 5, 20)).tolist() == (x > 5).tolist()
    with pytest.raises(ValueError, match=r"'bin' holds the bin '\(0, 6\]'.*same edges"):
        model.predict(cut(0, 6, 20))


def test_a_few_rows_of_arrows_string_view_with_a_null():
    table = pd.DataFrame({"text": ["a", "b", None] * 4, "x": 1.0})
    model = CrispTreeRegressor().fit(table, [0, 1, 2] * 4)
    viewed = table.assign(text=pd.array(["a", "b", None] * 4, pd.ArrowDtype(pa.string_view())))
    assert model.predict(viewed).tolist() == [0, 1, 2] * 4


@pytest.mark.parametrize("labels", [["AA", "Aa", "aa"], [*map(str, range(1, 23)), "X", "Y"]])
def test_genotypes_and_chromosomes_are_categories(labels):
    table, y = pd.DataFrame({"gene": labels * 10}), list(range(len(labels))) * 10
    assert CrispTreeRegressor().fit(table, y).predict(table) == pytest.approx(y)
