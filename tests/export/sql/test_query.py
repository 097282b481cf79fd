import sqlite3
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

from softwood import (
    CrispTreeClassifier,
    CrispTreeRegressor,
    FuzzyForestClassifier,
    FuzzyTreeClassifier,
    FuzzyTreeRegressor,
    to_sql,
)
from softwood.core.links import LINKS
from tests.sample_trees import AWKWARD, Split, chain, mixed_table, model_of, random_model

TABLE = mixed_table()
ROWS = mixed_table(60, seed=1).replace({"town": {"Dike": "Elgin"}})
ROWS.loc[5, "town"] = "  "
ROWS["grade"] = ROWS["grade"].astype(object).replace("good", "superb")
CLASSIFIER = model_of(TABLE, Split(0, -1.0, 1.0, 50, 9), classes=[0, 1], link="logistic")
LONG = ["é" * 32 + end for end in "12"]
TWINS = pd.DataFrame([[1, 2], [3, 4]], columns=LONG)
WAITS = pd.DataFrame({"wait": pd.to_timedelta([1, 2], "h")})


def only(*databases):
    return pytest.mark.parametrize("database", databases, indirect=True)


def columns_for(database):
    """Dates need a dialect."""
    return [name for name in TABLE if database.dialect or name != "sold"]


@pytest.mark.parametrize("crisp", [False, True])
def test_random_trees_with_missing_values_and_new_labels(database, crisp):
    rows = ROWS[columns_for(database)]
    for seed in range(12):
        model = random_model(TABLE[list(rows)], seed + 12 * crisp, crisp=crisp)
        result = database.assert_agrees(model, rows)
        if hasattr(model, "classes_"):
            assert list(result)[-len(model.classes_) :] == [f"P({c})" for c in model.classes_]
            best = database.score(model, probabilities=False)
            assert list(best["prediction"]) == list(model.predict(rows))


@pytest.fixture(
    scope="module",
    params=[
        CrispTreeRegressor(pruning=None, max_leaf_nodes=40),
        CrispTreeClassifier(),
        CrispTreeRegressor(criterion="poisson", monotonic_cst={"size": 1}),
        FuzzyTreeRegressor(max_trees=3),
        FuzzyTreeClassifier(max_leaf_nodes=8),
        FuzzyTreeClassifier(criterion="squared_error", max_trees=2, max_leaf_nodes=6),
        FuzzyForestClassifier(n_estimators=2, max_leaf_nodes=8, max_rounds=3),
    ],
    ids=lambda model: type(model).__name__,
)
def fitted(request):
    X = mixed_table(300).drop(columns="sold")
    y = X["size"].fillna(90).abs() * X["rooms"] / 50 + 3 * (X["town"] == "Colo")
    is_classifier = hasattr(request.param, "predict_proba")
    return request.param.fit(X, np.digitize(y, [4, 7]) if is_classifier else y)


def test_fitted_models(database, fitted):
    assert fitted.get_n_leaves() > 1
    database.assert_agrees(fitted, ROWS.drop(columns="sold"))


@pytest.mark.parametrize("link", LINKS)
def test_every_link(database, link):
    classes = {"logistic": ["a", "b"], "softmax": ["a", "b", "c"]}.get(link)
    low, high = ([-1.0, 0, 2], [3.0, 0.5, -2]) if link == "softmax" else (-1.0, 3.0)
    model = model_of(TABLE, Split(0, low, high, 50, 30), classes=classes, link=link)
    database.assert_agrees(model, ROWS)


def test_logits_whose_exponential_overflows(database):
    model = model_of(TABLE, Split(0, -900.0, 900.0, 50, 9), classes=[0, 1], link="logistic")
    database.assert_agrees(model, ROWS)


def test_a_sum_of_probabilities_is_brought_back_to_the_simplex(database):
    trees = Split(0, [0.9, -0.3], [0.1, 0.5], 50, 9), Split(5, [0.3, 0.1], [-0.2, 0.6], 4.5)
    database.assert_agrees(model_of(TABLE, *trees, classes=[0, 1]), ROWS)


def test_one_class(database):
    database.assert_agrees(FuzzyTreeClassifier().fit(TABLE, ["only"] * len(TABLE)), ROWS)


def test_the_tables_own_columns_come_first(database):
    rows = pd.DataFrame({"id": [7, 8, 9], "x": [1, 2, 3]})
    database.store(rows)
    found = database.score(model_of(rows[["x"]], Split(0, 0.0, 10.0, 2, 4)))
    pd.testing.assert_frame_equal(found, rows.assign(prediction=[2.5, 5, 7.5]))
    model = model_of(rows[["x"]], Split(0, 0.0, 10.0, 2, 4), classes=[0, 1], link="logistic")
    found = database.score(model)
    assert list(found) == ["id", "x", "softwood_score_0", "P(0)", "P(1)"]
    assert list(found["softwood_score_0"]) == [2.5, 5, 7.5]


@pytest.mark.parametrize("text", [*AWKWARD, "back\\slash\\", "100%s ?"])
def test_awkward_names_stay_text(database, text):
    rows = pd.DataFrame({text: [text, "plain", None]})
    split = Split(0, [0.9, 0.1], [0.2, 0.8], missing=0.3, levels={0: 1.0, 1: 0.0})
    model = model_of(rows, split, classes=[text, "other"])
    assert list(database.assert_agrees(model, rows, table=text))[-2] == f"P({text})"
    best = database.score(model, text, probabilities=False)["prediction"]
    assert list(best) == list(model.predict(rows))


@only("postgresql")
def test_a_backslash_stays_text_under_postgresqls_old_escapes(database):
    rows = pd.DataFrame({"x": ["a\\", "b\\n"]})
    database.store(rows)
    database.execute("SET LOCAL standard_conforming_strings = off")
    model = model_of(rows, Split(0, 0.0, 1.0, levels={0: 1.0, 1: 0.0}))
    assert list(database.score(model)["prediction"]) == [1, 0]


@pytest.mark.parametrize("table", ["t", "scores"])
def test_a_table_may_have_the_name_of_an_alias(database, table):
    database.assert_agrees(CLASSIFIER, ROWS, table)


def test_columns_named_by_numbers(database):
    rows = pd.DataFrame({1: np.arange(40.0) % 3, 2: np.arange(40.0), 3: np.arange(40.0) % 7})
    model = CrispTreeRegressor().fit(rows, 1.0 * (rows[2] > 20))
    assert set(database.assert_agrees(model, rows)["prediction"]) == {0, 1}


def test_a_table_that_was_scored_before_needs_a_prefix(database):
    database.store(ROWS)
    changed = ROWS.assign(size=100 - ROWS["size"])
    database.store(database.score(CLASSIFIER).assign(size=changed["size"]), "scored")
    query = to_sql(CLASSIFIER, "scored", dialect=database.dialect, prefix="new ")
    database.execute(f"CREATE VIEW again AS {query}")
    found = database.read("SELECT * FROM again")["new P(1)"]
    np.testing.assert_allclose(found, CLASSIFIER.predict_proba(changed)[:, 1])
    with pytest.raises((sqlite3.Error, duckdb.Error, psycopg.Error), match=r"[Aa]mbiguous"):
        database.score(CLASSIFIER, "scored")


@only("postgresql")
def test_postgresql_tells_names_apart_by_case(database):
    model = model_of(TABLE, Split(0, -1.0, 1.0, 50, 9), classes=["A", "a"], link="logistic")
    assert list(database.assert_agrees(model, ROWS))[-2:] == ["P(A)", "P(a)"]


def test_a_query_that_duckdb_would_plan_for_minutes_must_be_asked_for():
    stumps = [Split(0, np.zeros(9), np.ones(9), position, 5) for position in range(1000)]
    model = model_of(TABLE, *stumps, classes=list(range(9)), link="softmax")
    with pytest.raises(ValueError, match=r"1,500,000 characters.*`max_rounds`.*`max_characters`"):
        to_sql(model, "homes", dialect="duckdb")
    assert len(to_sql(model, "homes", dialect="duckdb", max_characters=10**7)) > 1_500_000


@only("sqlite", "sqlite without dialect", "postgresql")
@pytest.mark.parametrize("probabilities", [True, False])
def test_a_filter_on_a_classifiers_view_uses_the_index(database, probabilities):
    database.store(mixed_table(2000).assign(id=range(2000)))
    database.execute("CREATE INDEX by_id ON homes (id)")
    query = to_sql(CLASSIFIER, "homes", dialect=database.dialect, probabilities=probabilities)
    database.execute(f"CREATE VIEW scored AS {query}")
    explain = "EXPLAIN" if database.dialect == "postgresql" else "EXPLAIN QUERY PLAN"
    assert "by_id" in str(
        database.execute(f"{explain} SELECT * FROM scored WHERE id = 5").fetchall()
    )
    assert list(database.read("SELECT * FROM scored WHERE id = 5")["id"]) == [5]


@pytest.mark.parametrize("column", ["number", "code", "boolean"])
def test_deep_chains_stay_within_the_parsers_limits(database, column):
    """Codes that need every rule of matching make the most deeply nested shares."""
    depth = 400 if column == "number" and database.dialect == "sqlite" else 40
    rng = np.random.default_rng(0)
    values = {
        "number": rng.uniform(0, 2 * depth, 30),
        "code": pd.Categorical(
            np.resize(np.array(["01", "001", 7, 2.5], object), 30), ordered=True
        ),
        "boolean": pd.array(rng.random(30) < 0.5),
    }[column]
    rows = pd.DataFrame({"a": values, "b": rng.uniform(0, 2 * depth, 30)})
    rows = rows.mask(rng.random(rows.shape) < 0.1)
    width = 5 if column == "number" else 2 * depth
    model = model_of(rows, chain(depth, width, n_columns=2), classes=[0, 1], link="logistic")
    model.tree_ = replace(model.tree_, value=model.tree_.value / depth)
    stored = rows.astype({"a": object}).map(str, "ignore").assign(b=rows["b"])
    database.assert_agrees(model, rows, stored=stored if column == "code" else rows)
    query = to_sql(model, "homes", dialect=database.dialect)
    database.execute(f"CREATE VIEW scored AS SELECT * FROM ({query}) AS inner_query")
    assert database.execute("SELECT count(*) FROM scored").fetchone() == (30,)


@only("sqlite", "duckdb", "postgresql")
def test_a_forest_of_more_trees_than_an_expression_may_be_deep(database):
    stumps = [Split(0, 0.0, 1.0, position, 5) for position in np.linspace(0, 99, 1100)]
    database.assert_agrees(model_of(TABLE, *stumps), ROWS)


@only("postgresql")
@pytest.mark.parametrize("classes", [None, [0, 1]])
def test_postgresql_is_not_tempted_to_compile_a_large_model(database, classes):
    """Its JIT compiler starts by the plan's cost, and takes minutes on thousands of leaves."""
    database.store(ROWS)
    link = "logistic" if classes else "identity"
    costs = []
    for n_trees in (1, 100):
        model = model_of(TABLE, *[Split(0, 0.0, 1.0, 50, 5)] * n_trees, classes=classes, link=link)
        query = to_sql(model, "homes", dialect="postgresql")
        plan = database.execute(f"EXPLAIN (FORMAT JSON) {query}").fetchone()[0]
        costs.append(plan[0]["Plan"]["Total Cost"])
    assert costs[0] == costs[1]


def test_a_table_in_a_schema(database):
    database.execute('CREATE TABLE homes AS SELECT 70 AS "size"')
    schema = "public" if database.dialect == "postgresql" else "main"
    assert list(database.score(CLASSIFIER, (schema, "homes"))["softwood_score_0"]) == [1]


def test_a_missing_column_is_an_error_and_not_a_constant(database):
    database.store(ROWS[["rooms"]])
    with pytest.raises((sqlite3.Error, duckdb.Error, psycopg.Error), match="size"):
        database.score(CLASSIFIER)


def test_a_query_that_is_too_long_without_a_dialect_says_so():
    stumps = [Split(0, np.zeros(50), np.ones(50), position, 5) for position in range(50)]
    model = model_of(TABLE, *stumps, classes=list(range(50)), link="softmax")
    with pytest.raises(ValueError, match=r"20,000,000 characters\. Pass a `dialect`"):
        to_sql(model, "homes")
    assert len(to_sql(model, "homes", dialect="sqlite")) < 2_000_000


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
        (model_of(TABLE, [0.5, 0.5], classes=["A", "a"]), {}, r"'P\(a\)' from 'P\(A\)'.*rename"),
        (
            model_of(TABLE, [0.5, 0.5], classes=LONG),
            {"dialect": "postgresql"},
            "rename the classes",
        ),
        (model_of(TWINS, Split(1, 0.0, 1.0)), {"dialect": "postgresql"}, "63 bytes"),
        (model_of(TABLE.rename(columns={"town": "Prediction"}), 1.0), {}, "`prefix`"),
        (model_of(WAITS, Split(0, 0.0, 1.0)), {"dialect": "sqlite"}, "'wait'.*`duration_unit`"),
        (model_of(TABLE, chain(5000, 3)), {}, "20,000,000 characters"),
    ],
)
def test_what_sql_cannot_express_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        to_sql(model, **{"table": "homes", **options})
