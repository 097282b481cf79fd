"""Edits do what they say, and leave a model that agrees with itself and keeps its constraints."""

import datetime as dt
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softwood import (
    CrispTreeClassifier,
    CrispTreeRegressor,
    FuzzyForestRegressor,
    FuzzyTreeClassifier,
    FuzzyTreeRegressor,
    cut_branch,
    effects_table,
    explain,
    export_text,
    load,
    move_split,
    plot_tree,
    refit,
    round_splits,
    rules_table,
    save,
    split_leaf,
    splits_table,
    to_sql,
)
from tests.sample_fits import assert_every_path_can_happen


def patients(seed=0, n_rows=1500, start=40):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": generator.uniform(20, 80, n_rows),
            "size": np.where(generator.random(n_rows) < 0.1, np.nan, generator.random(n_rows) * 50),
            "site": generator.choice(list("abcd"), n_rows),
            "noise": generator.random(n_rows),
        }
    )
    mean = 4 * np.clip((X.age - start) / 20, 0, 1) + X["size"].fillna(0) / 30 + (X.site == "b")
    return X, (mean + generator.normal(0, 0.3, n_rows)).to_numpy()


X, Y = patients()
CLASSES = np.digitize(Y + np.random.default_rng(1).normal(size=len(Y)), [2, 4.5])
CASES = {
    "fuzzy": (FuzzyTreeRegressor(max_leaf_nodes=6), Y),
    "sum": (FuzzyTreeRegressor(max_leaf_nodes=8, max_trees=3), Y),
    "poisson": (FuzzyTreeRegressor(max_leaf_nodes=6, criterion="poisson"), Y + 2),
    "quantile": (FuzzyTreeRegressor(max_leaf_nodes=6, criterion="quantile", quantile=0.8), Y),
    "outputs": (FuzzyTreeRegressor(max_leaf_nodes=6), np.column_stack([Y, CLASSES])),
    "two classes": (FuzzyTreeClassifier(max_leaf_nodes=6), CLASSES > 0),
    "three classes": (FuzzyTreeClassifier(max_leaf_nodes=6), CLASSES),
    "probabilities": (FuzzyTreeClassifier(max_leaf_nodes=6, criterion="squared_error"), CLASSES),
    "crisp": (CrispTreeRegressor(max_leaf_nodes=6), Y),
    "crisp poisson": (CrispTreeRegressor(max_leaf_nodes=6, criterion="poisson"), Y + 2),
    "crisp classes": (CrispTreeClassifier(max_leaf_nodes=6, class_weight="balanced"), CLASSES),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    model, y = CASES[request.param]
    return model.fit(X, y).set_params(max_leaf_nodes=20), y


def predicted(model, rows=X):
    return getattr(model, "predict_proba", model.predict)(rows)


def largest_leaf(model):
    return max(rules_table(model), key=lambda leaf: leaf["share"])["node"]


def stump(model=FuzzyTreeRegressor, **parameters):
    fitted = model(max_leaf_nodes=2, **parameters).fit(X, Y)
    return fitted.set_params(max_leaf_nodes=20)


def test_a_refit_on_the_training_rows_changes_little(case):
    model, y = case
    before = pickle.dumps(model)
    again = refit(model, X, y)
    assert pickle.dumps(model) == before
    assert_array_equal(again.tree_.children, model.tree_.children)
    tolerance = 1e-9 if "Crisp" in type(model).__name__ else 0.06 * predicted(model).std()
    assert np.abs(predicted(again) - predicted(model)).mean() < tolerance


def test_a_model_after_every_edit_agrees_with_itself(case, tmp_path):
    model, y = case
    model = cut_branch(model, X, y, node=splits_table(model)[-1]["node"])
    model = split_leaf(model, X, y, node=largest_leaf(model), column="noise", at=0.43)
    model = move_split(model, X, y, node=model.tree_.parent[-1], to=0.62)
    model = split_leaf(model, X, y, node=model.tree_.n_nodes - 1, column="noise", at=0.77)
    model = refit(round_splits(model, X, y, steps={"noise": 0.1}), X, y)
    expected = predicted(model)
    assert "noise: at 0.6\n" in export_text(model, node_ids=True)
    assert "noise: at 0.8\n" in export_text(model, node_ids=True)
    assert_every_path_can_happen(model.tree_)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert_array_equal(predicted(loaded), expected)
    assert export_text(loaded) == export_text(model)
    with sqlite3.connect(":memory:") as database:
        X.to_sql("t", database, index=False)
        scored = pd.read_sql(to_sql(model, "t", dialect="sqlite"), database)
    n_outputs = expected.size // len(X)
    assert_allclose(scored.iloc[:, -n_outputs:].squeeze(), expected, atol=1e-9)
    if y.ndim == 1 and not hasattr(model, "classes_"):
        explanation = explain(model, X[:50])
        output = explanation.baseline + explanation.contributions.sum(axis=1)
        assert_allclose(model.tree_.link.inverse(output), expected[:50], atol=1e-9)
    if hasattr(model, "leaf_rows_"):
        assert_allclose(model.leaf_rows_, [leaf["rows"] for leaf in rules_table(model, X)])
    assert plot_tree(model, X, y).texts
    assert "noise" in {record["column"] for record in effects_table(model, X)}


@pytest.mark.parametrize("model", [FuzzyTreeRegressor, CrispTreeRegressor])
def test_thresholds_by_hand_give_the_means_of_their_groups(model):
    edited = move_split(stump(model), X, Y, node=0, to=50)
    edited = split_leaf(edited, X, Y, node=1, column="site", at=["b", "c"])
    edited = split_leaf(edited, X, Y, node=2, column="size", at=25, missing="right")
    groups = np.where(X.age > 50, 2 + ~(X["size"] <= 25), X.site.isin(["b", "c"]))
    means = pd.Series(Y).groupby(groups).transform("mean")
    assert_allclose(edited.predict(X), means, atol=0.01)


def test_a_ramp_by_hand_gives_the_least_squares_line_and_its_errors():
    edited = move_split(stump(), X, Y, node=0, to=(40, 60))
    share = np.clip((X.age.to_numpy() - 40) / 20, 0, 1)
    basis = np.column_stack([1 - share, share])
    leaves, (squares,) = np.linalg.lstsq(basis, Y)[:2]
    assert_allclose(edited.leaf_values_, leaves, atol=0.03)
    covariance = np.linalg.inv(basis.T @ basis) * squares / len(Y)
    errors = np.linalg.norm(edited.covariance_root_[0, :, :2], axis=0)
    assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=0.1)
    assert np.isnan(edited.position_std_).all()


def test_cutting_the_root_leaves_the_weighted_mean():
    weight = np.where(X.age > 50, 3.5, 1.0)
    for model in (stump(), stump(CrispTreeRegressor), FuzzyTreeRegressor(max_trees=2).fit(X, Y)):
        while model.get_depth():
            model = cut_branch(model, X, Y, node=0, sample_weight=weight)
        assert_allclose(model.predict(X), np.average(Y, weights=weight), rtol=1e-3)


def test_a_refit_moves_free_ramps_to_new_rows_but_not_those_set_by_hand():
    new_X, new_y = patients(seed=1, start=47)
    new_X.loc[:20, "site"] = "new"
    model = split_leaf(stump(), X, Y, node=2, column="size", at=(10, 40))
    first, second = splits_table(refit(model, new_X, new_y))
    assert_allclose([first["start"], first["end"]], [47, 67], atol=3)
    assert 0 < first["position_std"] < 1
    assert (second["start"], second["end"]) == (10, 40)


def test_a_refit_keeps_a_free_ramp_clear_of_a_fixed_one():
    model = split_leaf(stump(), X, Y, node=2, column="age", at=(63, 75))
    first, _ = splits_table(refit(model, *patients(seed=1, start=50)))
    assert 62 < first["end"] <= 63


def test_rounding_puts_ends_on_multiples_of_dates_too():
    days = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(X.age, "D")})
    model = FuzzyTreeRegressor(max_leaf_nodes=2).fit(days, Y)
    (before,) = splits_table(model)
    (split,) = splits_table(round_splits(model, days, Y, steps={"day": dt.timedelta(days=1)}))
    assert [split[end] for end in ("start", "end")] == [
        pd.Timestamp(before[end]).round("D") for end in ("start", "end")
    ]
    moved = move_split(model, days, Y, node=0, to=(dt.date(2020, 2, 1), pd.Timestamp("2020-03-01")))
    assert "day: from earlier at 2020-02-01 to later at 2020-03-01" in export_text(moved)


def test_ordered_labels_and_flags_split_after_the_given_value():
    table = X.assign(site=pd.Categorical(X.site, list("dcba"), ordered=True), flag=X.noise > 0.5)
    model = CrispTreeRegressor(max_depth=1).fit(table, Y).set_params(max_depth=None)
    model = split_leaf(model, table, Y, node=1, column="site", at="c")
    model = split_leaf(model, table, Y, node=2, column="flag", at=False)
    found = [(split["left"], split["right"]) for split in splits_table(model)[1:]]
    assert found == [("d, c", "b, a"), ("False", "True")]


def test_a_pipeline_is_edited_in_its_trees_units():
    numbers = X[["age", "noise"]]
    tree = TransformedTargetRegressor(CrispTreeRegressor(max_depth=1), transformer=StandardScaler())
    model = make_pipeline(StandardScaler(), tree).fit(numbers, Y)
    edited = move_split(model, numbers, Y, node=0, to=0)
    means = pd.Series(Y).groupby(X.age > X.age.mean()).transform("mean")
    assert_allclose(edited.predict(numbers), means)


def test_a_split_against_a_monotonic_constraint_cannot_break_it():
    model = stump(monotonic_cst={"size": -1})
    edited = split_leaf(model, X, Y, node=2, column="size", at=(10, 40))
    assert (edited.predict(X.assign(size=45.0)) <= edited.predict(X.assign(size=5.0)) + 1e-9).all()
    model = stump(CrispTreeRegressor, monotonic_cst={"size": -1})
    with pytest.raises(ValueError, match="`monotonic_cst` would give"):
        split_leaf(model, X, Y, node=2, column="size", at=25, missing="left")


@pytest.mark.parametrize(
    ("parameters", "column", "at", "message"),
    [
        ({"max_leaf_nodes": 2}, "size", 9, "`max_leaf_nodes=2`, but this edit would give it 3"),
        ({"max_depth": 1}, "size", 9, "`max_depth=1`"),
        ({"min_samples_leaf": 200}, "size", 3, "`min_samples_leaf=200`"),
        ({"interaction_cst": "no_interactions"}, "size", 9, "would join 'size'"),
        ({"max_overlap": 0.5}, "size", (1, 49), r"divide 8\d% of the rows at node 2"),
        ({}, "age", 50, "node 0 must end before the one at node 2"),
        ({}, "noise", 7, "No row would reach node 4"),
        ({}, "size", (9, 3), "a start and a later end"),
        ({}, "size", "big", "`at` does not suit its column"),
        ({}, "size", None, "`at` holds None"),
        ({}, "site", ["z"], "`at` holds 'z', no value of column 'site'"),
        ({}, "height", 3, "'height', which is not a column"),
    ],
)
def test_a_split_that_breaks_a_limit_is_refused(parameters, column, at, message):
    with pytest.raises(ValueError, match=message):
        split_leaf(stump().set_params(**parameters), X, Y, node=2, column=column, at=at)


@pytest.mark.parametrize(
    ("limit", "message"),
    [({"min_samples_leaf": 100}, "leave a leaf with"), ({"max_overlap": 0.5}, "divide 100%")],
)
def test_a_refit_on_rows_that_break_a_limit_is_refused(limit, message):
    model = move_split(stump(), X, Y, node=0, to=(40, 60)).set_params(**limit)
    rows = X.age.between(40, 60, inclusive="neither") & (X.noise < 0.3)
    with pytest.raises(ValueError, match=message):
        refit(model, X[rows], Y[rows])


def test_other_mistakes_are_named():
    with pytest.raises(ValueError, match="Node 1 is a leaf, but this edit takes a split"):
        cut_branch(stump(), X, Y, node=1)
    with pytest.raises(ValueError, match="A crisp tree has no ramps"):
        move_split(stump(CrispTreeRegressor), X, Y, node=0, to=(40, 60))
    with pytest.raises(ValueError, match="one positive step for 'age'"):
        round_splits(stump(), X, Y, steps={"age": 0})
    with pytest.raises(ValueError, match=r"y has the classes \[False, True\], but in fit"):
        refit(CrispTreeClassifier().fit(X, CLASSES), X, CLASSES > 0)
    with pytest.raises(TypeError, match="got FuzzyForestRegressor"):
        refit(FuzzyForestRegressor(n_estimators=2).fit(X, Y), X, Y)
