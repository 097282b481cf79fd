import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softwood import FuzzyForestClassifier, FuzzyTreeClassifier, FuzzyTreeRegressor
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor
from softwood.export import to_sql
from tests.sample_trees import (
    AWKWARD,
    SEEDS,
    Split,
    chain,
    examples,
    mixed_table,
    model_of,
    random_model,
)

TABLE = mixed_table()
ROWS = mixed_table(60, seed=1).replace({"town": {"Dike": "Elgin"}})
ROWS.loc[5, "town"] = "  "
ROWS["grade"] = ROWS["grade"].astype(object).replace("good", "superb")

databases = pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
_DUCKDB = duckdb.connect(config={"threads": 1})


def run(query, rows, dialect, table="homes"):
    if dialect == "duckdb":
        _DUCKDB.register(table, rows)
        return _DUCKDB.execute(query).df()
    with closing(sqlite3.connect(":memory:")) as connection:
        rows.to_sql(table, connection, index=False)
        return pd.read_sql(query, connection)


def assert_agrees(model, rows, dialect, table="homes"):
    truth = getattr(model, "predict_proba", model.predict)(rows).reshape(len(rows), -1)
    result = run(to_sql(model, table, dialect=dialect), rows, dialect, table)
    found = result.iloc[:, -truth.shape[1] :].to_numpy(float)
    np.testing.assert_allclose(found, truth, rtol=1e-9, atol=1e-12 * np.abs(truth).max())
    return result


@databases
@given(seed=SEEDS, crisp=st.booleans())
@examples(25)
def test_random_trees_with_gaps_and_new_labels(dialect, seed, crisp):
    model = random_model(TABLE, seed, crisp=crisp)
    result = assert_agrees(model, ROWS, dialect)
    if hasattr(model, "classes_"):
        assert list(result)[-len(model.classes_) :] == [f"P({c})" for c in model.classes_]
        best = run(to_sql(model, "homes", probabilities=False, dialect=dialect), ROWS, dialect)
        assert list(best["prediction"]) == list(model.predict(ROWS))


@databases
@pytest.mark.parametrize(
    "model",
    [
        CrispTreeRegressor(pruning=None),
        CrispTreeClassifier(),
        FuzzyTreeRegressor(max_trees=3),
        FuzzyTreeClassifier(),
        FuzzyTreeClassifier(criterion="squared_error", max_trees=2),
        FuzzyForestClassifier(n_estimators=2, max_leaf_nodes=8),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fitted_models(dialect, model):
    X = mixed_table(300)
    y = X["size"].fillna(90) * X["rooms"] / 50 + 3 * (X["town"] == "Colo")
    y = np.digitize(y, [4, 7]) if hasattr(model, "predict_proba") else y
    assert model.fit(X, y).get_n_leaves() > 1
    assert_agrees(model, ROWS, dialect)


@databases
def test_the_tables_own_columns_come_first(dialect):
    rows = pd.DataFrame({"id": [7, 8, 9], "x": [1, 2, 3]})
    query = to_sql(model_of(rows[["x"]], Split(0, 0.0, 10.0, 2, 4)), "homes")
    assert query.startswith("SELECT ")
    expected = rows.assign(prediction=[2.5, 5, 7.5])
    pd.testing.assert_frame_equal(run(query, rows, dialect), expected)


@databases
@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_names_stay_text(dialect, text):
    rows = pd.DataFrame({text: [text, "plain", None]})
    test = Split(0, [0.9, 0.1], [0.2, 0.8], missing=0.3, levels={0: 1.0, 1: 0.0})
    model = model_of(rows, test, classes=[text, "other"])
    assert list(assert_agrees(model, rows, dialect, table=text))[-2] == f"P({text})"


@databases
@pytest.mark.parametrize("table", ["t", "scored t"])
def test_a_table_may_have_the_name_of_an_alias(dialect, table):
    model = model_of(TABLE, Split(0, -1.0, 1.0, 50, 9), classes=[0, 1], link="logistic")
    assert_agrees(model, ROWS, dialect, table)


@databases
@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (0, 1e298), (1.7e9, 1)])
def test_columns_in_any_unit(dialect, origin, unit):
    rows = pd.DataFrame({"x": origin + unit * np.arange(60.0)})
    crisp = Split(0, 2.0, 3.0, origin + 44.5 * unit)
    assert_agrees(model_of(rows, Split(0, 1.0, crisp, origin + 20 * unit, 9 * unit)), rows, dialect)


@databases
@pytest.mark.parametrize("labels", [[3, 5, 8], [0.5, 2, 4], [False, True, True], [1, "a", "b"]])
def test_labels_that_are_not_text(dialect, labels):
    X = pd.DataFrame({"x": pd.Categorical(labels[:2])})
    model = model_of(X, Split(0, 0.0, 1.0, missing=0.9, levels={0: 0.2, 1: 1.0}))
    column = pd.array([*map(str, labels), None] if "a" in labels else [*labels, None])
    result = run(to_sql(model, "homes"), pd.DataFrame({"x": column}), dialect)
    assert list(result["prediction"]) == [0.2, 1, 1 if labels[2] is True else 0.5, 0.9]


@databases
@pytest.mark.parametrize("labels", [[1.0, 2.0, 3.5], [2**60, 2**60 + 1, 5]])
def test_a_category_of_numbers_as_pandas_stores_it(dialect, labels):
    rows = pd.DataFrame({"x": pd.Categorical(labels)})
    model = model_of(rows, Split(0, 0.0, 1.0, levels={0: 0.1, 1: 0.2, 2: 0.9}))
    assert_agrees(model, rows, dialect)


def test_duckdbs_nan_durations_and_fractions_of_a_second():
    wait = np.array([1000, 1250, 1500, 9000], "m8[ms]")
    rows = pl.DataFrame({"x": [1.0, np.nan, None, 4], "wait": wait})
    model = model_of(rows, Split(0, 1.0, 2.0, 2.5, missing=0.25), Split(1, 0.0, 1.0, 1.5, 1))
    assert_agrees(model, rows, "duckdb")


@databases
def test_dates_keep_milliseconds(dialect):
    rows = pd.DataFrame({"at": pd.date_range("1969-12-31 23:59:59", periods=9, freq="250ms")})
    assert_agrees(model_of(rows, Split(0, 0.0, 1.0, 0, 1.5)), rows, dialect)


@pytest.mark.parametrize(("dialect", "depth"), [("sqlite", 400), ("duckdb", 100)])
def test_deep_chains_stay_within_the_parsers_limits(dialect, depth):
    X = np.random.default_rng(0).uniform(0, 2 * depth, (30, 2))
    rows = pd.DataFrame(X, columns=["a", "b"]).mask(depth / 9 > X)
    model = model_of(rows, chain(depth, 5, n_columns=2), classes=[0, 1], link="logistic")
    model.tree_.value[:] /= depth
    assert_agrees(model, rows, dialect)
    with closing(sqlite3.connect(":memory:")) as connection:
        rows.to_sql("homes", connection, index=False)
        view = f"CREATE VIEW scored AS SELECT * FROM ({to_sql(model, ('main', 'homes'))})"
        assert connection.execute(view).execute("SELECT count(*) FROM scored").fetchone() == (30,)


def test_a_sum_of_more_trees_than_an_expression_may_be_deep():
    stumps = [Split(0, 0.0, 1.0, position, 5) for position in np.linspace(0, 99, 1100)]
    assert_agrees(model_of(TABLE, *stumps), ROWS, "sqlite")


@databases
def test_a_missing_column_is_an_error_and_not_a_constant(dialect):
    with pytest.raises((pd.errors.DatabaseError, duckdb.Error), match="size"):
        run(to_sql(model_of(TABLE, Split(0, 0.0, 1.0)), "homes"), ROWS[["rooms"]], dialect)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (model_of(TABLE, Split(4, 0.0, 1.0)), {}, "'sold'.*dialect"),
        (model_of(TABLE, 1.0), {"dialect": "oracle"}, "oracle"),
        (model_of(TABLE, 1.0), {"table": TABLE}, "`table`"),
        (model_of(TABLE, 1.0), {"table": "a\0"}, "NUL"),
        (model_of(TABLE, np.zeros(101)), {}, "limit in SQL is 100"),
        (model_of(TABLE, Split(0, 0.0, 1.0, 5, 1), noise="uniform"), {}, "dual bagging"),
        (model_of(TABLE.rename(columns={"town": "SIZE"}), Split(0, 0.0, 1.0)), {}, "'size'.*case"),
        (model_of(TABLE, chain(5000, 3)), {}, "20,000,000 characters"),
    ],
)
def test_what_sql_cannot_express_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        to_sql(model, **{"table": "homes", **options})
