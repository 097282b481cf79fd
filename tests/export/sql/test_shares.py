"""A cell, however it is stored, goes the way that `predict` sends it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from softwood import CrispTreeClassifier, CrispTreeRegressor
from tests.sample_trees import Split, mixed_table, model_of, random_model

MISSING, NEW = 0.9375, 0.0625


def only(*databases):
    return pytest.mark.parametrize("database", databases, indirect=True)


def label_model(labels):
    """Predicts a tenth of a label's place in the list, counted from one."""
    X = pd.DataFrame({"x": pd.Categorical(labels, pd.Index(labels, dtype=object), ordered=True)})
    levels = {code: (code + 1) / 10 for code in range(len(labels))}
    return model_of(X, Split(0, 0.0, 1.0, missing=MISSING, levels=levels, right_weight=NEW))


def as_text(rows):
    """A table as SQLite's ``.import`` stores it."""
    return rows.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell))


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (0, 1e298), (1.7e9, 1)])
def test_columns_in_any_unit(database, origin, unit):
    rows = pd.DataFrame({"x": origin + unit * np.arange(60.0)})
    crisp = Split(0, 2.0, 3.0, origin + 44.5 * unit)
    database.assert_agrees(model_of(rows, Split(0, 1.0, crisp, origin + 20 * unit, 9 * unit)), rows)


@only("sqlite", "sqlite without dialect")
def test_a_table_that_holds_only_text(database):
    table = mixed_table(80).assign(dummy=np.arange(80) % 2, code=pd.Categorical(np.arange(80) % 12))
    table = table if database.dialect else table.drop(columns="sold")
    for seed in range(15):
        database.assert_agrees(random_model(table, seed), table, stored=as_text(table))


@only("sqlite", "sqlite without dialect")
def test_numbers_as_text_are_not_compared_as_strings(database):
    database.store(pd.DataFrame({"x": ["9", "10", "100", " 2.5e1 ", "-30", "", "NA"]}))
    model = model_of(pd.DataFrame({"x": [1.0, 50]}), Split(0, 0.0, 1.0, 20, missing=MISSING))
    assert list(database.score(model)["prediction"]) == [0, 0, 1, 1, 0, MISSING, MISSING]


@pytest.mark.parametrize("trained", [[False, True], pd.Categorical([0, 1], ordered=True)])
def test_truth_values_as_text(database, trained):
    cells = ["true", "TRUE", "True\r", "1", "1.0", "false", " False", "0", "0.00", "", " ", None]
    database.store(pd.DataFrame({"x": cells}))
    model = model_of(pd.DataFrame({"x": trained}), Split(0, 0.0, 1.0, 0.5, missing=MISSING))
    assert list(database.score(model)["prediction"]) == [1] * 5 + [0] * 4 + [MISSING] * 3


@only("sqlite", "sqlite without dialect")
def test_truth_values_in_a_column_of_zeros_and_ones(database):
    database.store(pd.DataFrame({"x": ["true", "FALSE", "", "1", "0"]}))
    model = model_of(pd.DataFrame({"x": [0, 1]}), Split(0, 0.0, 1.0, 0.5, missing=MISSING))
    assert list(database.score(model)["prediction"]) == [1, 0, MISSING, 1, 0]


@pytest.mark.filterwarnings("ignore:Column 'x' holds both")
@pytest.mark.parametrize(
    ("labels", "cells", "expected"),
    [
        (["teacher", "Nurse"], ["Teacher", " NURSE\r\n", "cook", " "], [0.1, 0.2, NEW, MISSING]),
        (["New York", "Ames"], ["new  york", "\tAmes", None], [0.1, 0.2, MISSING]),
        (["Évry", "ωμέγα"], ["ÉVRY", "évry", "E\u0301vry", "ΩΜΈΓΑ"], [0.1, 0.1, 0.1, 0.2]),
        (["a", "A", "b"], ["a", "A ", "B"], [0.1, 0.2, 0.3]),
        (["02134", "K1A"], [2134, 7], [0.1, NEW]),
        (["02134", "K1A"], ["2134.0", "k1a", "2134x", "1.0.1", "1-2", "-"], [0.1, 0.2, *[NEW] * 4]),
        (["0", "x"], ["00", "-0.0", "y", ".", ""], [0.1, 0.1, NEW, NEW, MISSING]),
        (["01", "1", "2"], ["01", "1", "02"], [0.1, 0.2, 0.3]),
        ([3, -5, 10], [3.0, -5.0, 8.0, None], [0.1, 0.2, NEW, MISSING]),
        ([3, -5, 10], ["10.0", "03", "-5", ""], [0.3, 0.1, 0.2, MISSING]),
        ([False, True], [True, False], [0.2, 0.1]),
        ([0, 1, 2], [True, False], [0.2, 0.1]),
        ([1, "a"], ["1", "a", "b"], [0.1, 0.2, NEW]),
        ([0.1, 1 / 3, 1e-7], np.float32([0.1, 1 / 3, 1e-7, 0.2]), [0.1, 0.2, 0.3, NEW]),
        (np.float32([0.1, 0.7]).tolist(), [0.1, 0.7], [0.1, 0.2]),
        ([0.3, 0.1 + 0.2], [0.1 + 0.2, 0.3], [0.2, 0.1]),
        (["1.10", "x"], ["1.10", "1.1"], [0.1, NEW]),
        (["1.10", "x"], [1.1, 1.2], [0.1, NEW]),
        ([2**60, 2**60 + 1], [2**60 + 1, 2**60, 2**60 + 2], [0.2, 0.1, NEW]),
        ([2**60, 2**60 + 1], [str(2**60 + 1), str(2**60 + 2)], [0.2, NEW]),
        ([2**70, 5], [2.0**70, 5.0], [0.1, 0.2]),
    ],
    ids=lambda value: str(value[0]),
)
def test_labels_have_one_identity(database, labels, cells, expected):
    rows = pd.DataFrame({"x": cells})
    found = database.assert_agrees(label_model(labels), rows)
    assert list(found["prediction"]) == pytest.approx(expected)


@pytest.mark.parametrize("labels", [[1.0, 2.0, 3.5], [2**60, 2**60 + 1, 5]])
def test_a_category_of_numbers_as_pandas_stores_it(database, labels):
    rows = pd.DataFrame({"x": pd.Categorical(labels)})
    database.assert_agrees(
        model_of(rows, Split(0, 0.0, 1.0, levels={0: 0.1, 1: 0.2, 2: 0.9})), rows
    )


@pytest.mark.filterwarnings("ignore:Column 'x' holds both")
@pytest.mark.parametrize(
    "cells",
    [
        ["Kyoto\u3000", "Kyoto", "\u202fNara", "Kobe\f", "\u3000"],
        ["a\tb", "a b", "a\xa0b", "a  b", "a   b"],
        ["İzmir", "izmir", "\u212a", "k", "Straße", "strasse"],
        ["AA", "Aa", "aa"],
    ],
    ids=["padding", "inner space", "folding", "genotypes"],
)
def test_every_spelling_that_training_saw(database, cells):
    rows = pd.DataFrame({"x": cells})
    model = CrispTreeRegressor(pruning=None, categorical_features=["x"]).fit(rows, range(len(rows)))
    assert database.assert_agrees(model, rows)["prediction"].nunique() >= len(cells) - 1


def test_decimals(database):
    database.execute("CREATE TABLE homes (x DECIMAL(9, 2))")
    database.execute("INSERT INTO homes VALUES (2.5), (10), (NULL)")
    found = database.score(label_model([2.5, 10]))["prediction"]
    assert list(found) == pytest.approx([0.1, 0.2, MISSING])
    found = database.score(label_model(["2.5", "10"]))["prediction"]
    assert list(found) == pytest.approx([0.1, 0.2, MISSING])
    model = model_of(pd.DataFrame({"x": [1.0, 9]}), Split(0, 0.0, 1.0, 5, 10, missing=MISSING))
    assert list(database.score(model)["prediction"]) == [0.25, 1, MISSING]


def test_a_split_that_lists_many_labels(database):
    rows = pd.DataFrame({"x": pd.Categorical([f"Label {k}" for k in range(300)] * 2)})
    levels = {code: code % 3 / 2 for code in range(300)}
    database.assert_agrees(model_of(rows, Split(0, 0.0, 1.0, levels=levels)), rows)


def test_unseen_text_is_present_in_a_column_of_unique_text(database):
    notes = [None if k % 3 == 0 else "usual" if k % 3 == 1 else f"note {k}!" for k in range(300)]
    model = CrispTreeRegressor().fit(pd.DataFrame({"x": notes}), np.arange(300) % 3)
    found = database.assert_agrees(model, pd.DataFrame({"x": [None, "Usual", "unseen"]}))
    assert list(found["prediction"]) == [0, 1, 2]


def test_an_array_has_columns_named_by_place(database):
    X = np.arange(80.0).reshape(40, 2)
    model = CrispTreeClassifier().fit(X, X[:, 0] > 30)
    database.assert_agrees(model, X, stored=pd.DataFrame(X, columns=["x0", "x1"]))


@only("duckdb", "duckdb without dialect", "postgresql")
def test_nan_is_missing(database):
    database.execute("CREATE TABLE homes (x FLOAT8)")
    database.execute("INSERT INTO homes VALUES (1), ('NaN'), (NULL), (4)")
    model = model_of(pl.DataFrame({"x": [1.0, 4]}), Split(0, 0.0, 1.0, 2.5, missing=MISSING))
    assert list(database.score(model)["prediction"]) == [0, MISSING, MISSING, 1]
    found = database.score(label_model([1, 4]))["prediction"]
    assert list(found) == pytest.approx([0.1, MISSING, MISSING, 0.2])


@only("sqlite", "duckdb", "postgresql")
@pytest.mark.filterwarnings("ignore:the .timedelta. type")
def test_durations_keep_fractions_of_a_second(database):
    rows = pd.DataFrame({"wait": pd.to_timedelta([1000, 1250, 1500, 9000, None], "ms")})
    model = model_of(rows, Split(0, 0.0, 1.0, 1.5, 1, 0.3))
    database.assert_agrees(model, rows, duration_unit=rows["wait"].dt.unit)


@only("duckdb", "postgresql")
def test_an_interval_of_years_and_months_is_as_long_as_in_python(database):
    database.execute("CREATE TABLE homes (wait INTERVAL)")
    database.execute("INSERT INTO homes VALUES ('2 years'), ('14 months'), ('400 days')")
    rows = database.read("SELECT * FROM homes")
    model = model_of(rows, Split(0, 0.0, 1.0, 500 * 86400, 1000 * 86400))
    np.testing.assert_allclose(database.score(model)["prediction"], model.predict(rows))


@only("sqlite")
def test_every_form_of_a_time_zone(database):
    times = [
        "12:00:00+00",
        "12:00:00+0000",
        "15:00:00.000+03",
        "06:30-0530",
        "13:00+01:00",
        "12:00Z",
    ]
    database.store(pd.DataFrame({"at": [*(f"1970-01-01 {at}" for at in times), "1970-01-02"]}))
    rows = pd.DataFrame({"at": pd.to_datetime(["1970-01-01", "1970-01-03"])})
    model = model_of(rows, Split(0, 0.0, 1.0, 86400, 2 * 86400))
    assert list(database.score(model)["prediction"]) == [0.25] * 6 + [0.5]


@only("sqlite", "duckdb", "postgresql")
def test_dates_keep_milliseconds(database):
    rows = pd.DataFrame({"at": pd.date_range("1969-12-31 23:59:59", periods=9, freq="250ms")})
    database.assert_agrees(model_of(rows, Split(0, 0.0, 1.0, 0, 1.5)), rows)


@only("postgresql")
@pytest.mark.parametrize(
    "value", ["date '1970-01-02'", "timestamp '1970-01-02'", "timestamptz '1970-01-02 03:00+03'"]
)
def test_the_sessions_time_zone_does_not_matter(database, value):
    database.execute("SET LOCAL TIME ZONE -7")
    database.execute(f"CREATE TABLE homes AS SELECT {value} AS at")
    rows = pd.DataFrame({"at": pd.to_datetime(["1970-01-01", "1970-01-03"])})
    model = model_of(rows, Split(0, 0.0, 1.0, 86400, 86400))
    assert list(database.score(model)["prediction"]) == [0.5]
