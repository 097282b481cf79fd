"""Tables with text, categories and dates, through every estimator."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.sample_models import NEW, SINGLE_TREES, X, Y, fitted, for_models, outputs, refitted

CELLS = {
    "label": [None if value < 3 else "lo" if value < 15 else "hi" for value in X[:, 0]],
    "count": [None if value < 3 else int(value) for value in X[:, 1]],
    "flag": [None if value < 3 else bool(value > 15) for value in X[:, 2]],
}
TABLE = pd.DataFrame(CELLS)


@for_models()
def test_every_kind_of_table_gives_one_result_and_is_left_alone(model):
    plain = fitted(model, TABLE, Y)
    expected = outputs(plain, TABLE)
    recoded = pd.CategoricalDtype(["lo", "unused", "hi"])
    typed = TABLE.astype({"label": recoded, "count": "Int64", "flag": "boolean"})
    nullable = TABLE.astype({"label": "string", "count": "Float64"})
    for table in (typed, nullable, nullable.astype(object), pl.DataFrame(CELLS)):
        before = repr(table.to_numpy().tolist())
        assert_allclose(refitted(model, table, Y, on=table), expected)
        assert_allclose(outputs(plain, table), expected)
        assert repr(table.to_numpy().tolist()) == before
    rows = list(zip(*CELLS.values(), strict=True))
    assert_allclose(refitted(model, rows, Y, on=rows), expected)


@for_models()
def test_a_row_of_a_table_alone_gets_what_it_gets_in_a_batch(model):
    model = fitted(model, TABLE, Y)
    records = [{name: cells[row : row + 1] for name, cells in CELLS.items()} for row in range(25)]
    for library in (pd, pl):
        alone = [outputs(model, library.DataFrame(record))[0] for record in records]
        assert_allclose(alone, outputs(model, TABLE)[:25], atol=1e-12)


@for_models()
def test_identifiers_are_not_chosen(model):
    table = pd.DataFrame({"id": [f"row {row}" for row in range(120)], "x": NEW[:, 0]})
    y = NEW[:, 0] + NEW[:, 1] > 30
    for weight in (None, 1 + np.arange(120) % 3):
        assert_array_equal(fitted(model, table, y, weight).feature_importances_, [0, 1])


@for_models(SINGLE_TREES)
def test_a_new_label_takes_the_leaves_by_their_training_shares(model):
    model = fitted(model, pd.DataFrame({"c": list("aaab" * 10)}), [0, 0, 0, 1] * 10)
    a, b, new, gap = model.memberships(pd.DataFrame({"c": ["a", "b", "new", None]}))
    assert np.abs(a - b).max() > 0.9
    assert_allclose([new, gap], [0.75 * a + 0.25 * b] * 2, atol=0.01)


@for_models()
def test_ordered_categories_dates_and_durations_are_used_as_their_ranks(model):
    def typed(rows):
        names = [f"level {rank * 7 % 30}" for rank in range(30)]
        return pd.DataFrame(
            {
                "day": pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rows[:, 0], "D"),
                "level": pd.Categorical.from_codes(rows[:, 1].astype(int), names, ordered=True),
                "wait": pd.to_timedelta(rows[:, 2], "h"),
            }
        )

    found, plain = fitted(model, typed(X), Y), fitted(model, X, Y)
    assert not found.tree_.is_categorical.any()
    if hasattr(found, "scales_"):
        assert_allclose(found.scales_, plain.scales_ * [86400, 0, 3600])
    else:
        assert_allclose(outputs(found, typed(NEW)), outputs(plain, NEW), atol=1e-5)


@for_models()
def test_other_columns_are_refused_in_predict(model):
    model = fitted(model, TABLE, Y)
    for table, message in [
        (TABLE[["count", "label", "flag"]], "count stands where label was"),
        (TABLE.drop(columns="flag"), "now missing:\n- flag"),
        (TABLE.rename(columns={"flag": "Flag"}), "unseen at fit time:\n- Flag"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(table)


@for_models()
def test_text_that_is_not_categories_is_refused_in_fit(model):
    for cells, message in [
        (["male", "Male "] * 40, "'c' holds both 'Male' and 'male'"),
        ([f"{row},5" for row in range(80)], "'c' holds numbers as text, such as '0,5'"),
        ([*map(str, range(79)), "?"], r"'c' holds numbers as text, such as '\?'"),
        (["2024-01-31", "2024-02-01"] * 40, "'c' holds dates as text, such as '2024-01-31'"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(model, TABLE.assign(c=cells), Y)


@for_models()
def test_a_file_read_with_the_wrong_separator_is_refused(model):
    for separator in ";\t|":
        table = pd.read_csv(io.StringIO(TABLE.to_csv(sep=separator, index=False)))
        with pytest.raises(ValueError, match="wrong separator"):
            fitted(model, table, Y)


@for_models()
def test_a_row_of_totals_is_refused(model):
    total = pd.DataFrame({"label": ["Total"], "count": [TABLE["count"].sum()]})
    for end, parts in [("last", [TABLE, total]), ("first", [total, TABLE])]:
        with pytest.raises(ValueError, match=f"{end} row looks like a row of totals.*'count'"):
            fitted(model, pd.concat(parts), np.append(Y, 0))
    doubling = 2.0 ** np.arange(80)[:, None]
    assert fitted(model, doubling, Y).n_features_in_ == 1


@for_models()
def test_numbered_columns_are_matched_by_their_numbers(model):
    table = pd.DataFrame(X, columns=[5, 3, 8])
    model = fitted(model, table, Y)
    assert_array_equal(outputs(model, pd.DataFrame(X)), outputs(model, table))
    with pytest.raises(ValueError, match="3 stands where 5 was"):
        model.predict(table[[3, 5, 8]])
    with pytest.raises(ValueError, match=r"'9'.*in fit they were.*'8'"):
        model.predict(table.rename(columns={8: 9}))
