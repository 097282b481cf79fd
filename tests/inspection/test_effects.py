from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.inspection import partial_dependence

from softwood import FuzzyForestRegressor, FuzzyTreeRegressor, effects_table, explain
from softwood.data.encoding import encode
from softwood.inspection.dependence import Dependence, likeliest_pairs
from softwood.propagation import prediction
from tests.sample_trees import SEEDS, Split, chain, examples, mixed_table, model_of, random_model

TABLE = mixed_table()
SQUARE = np.random.default_rng(0).uniform(0, 1, (400, 3))


def effects(model, X, **options):
    return pd.DataFrame(effects_table(model, X, **options))


def averaged(tree, rows, columns):
    """By the definition: the mean output with each row's values put into all rows."""
    means = []
    for row in rows:
        changed = rows.copy()
        changed[:, columns] = row[list(columns)]
        means.append(prediction.outputs(tree, changed).mean(axis=0))
    return np.array(means) - np.mean(means, axis=0)


@given(SEEDS, st.sampled_from([None, None, "gaussian"]))
@examples(20)
def test_effects_are_the_partial_dependence(seed, noise):
    model = random_model(TABLE, seed, noise=noise)
    tree, rows = model.tree_, encode(model.columns_, TABLE[:12])
    even = np.full(12, 1 / 12)
    for pair in likeliest_pairs(tree, 2):
        first, second = (averaged(tree, rows, (column,)) for column in pair)
        np.testing.assert_allclose(Dependence(tree, pair[:1], rows, even).at_rows, first, atol=1e-9)
        together = averaged(tree, rows, pair) - first - second
        np.testing.assert_allclose(
            Dependence(tree, pair, rows, even).at(rows[:, pair]), together, atol=1e-9
        )


def test_the_curve_is_scikit_learns():
    model = FuzzyTreeRegressor().fit(SQUARE, SQUARE[:, 0] * SQUARE[:, 1])
    curve = effects(model, SQUARE, max_pairs=0).query("column == 'x0'")
    theirs = partial_dependence(model, SQUARE, [0], custom_values={0: curve["value"].to_numpy()})
    assert np.ptp(theirs["average"][0] - curve["effect"]) < 1e-12
    assert curve["baseline"].iloc[0] == pytest.approx(model.predict(SQUARE).mean())


def test_an_additive_model_is_its_table_and_nothing_is_left_out():
    towns = Split(1, 0.0, 1.0, levels={0: 0, 1: 1, 2: 0.5, 3: 1}, missing=0.25)
    model = model_of(TABLE, towns, Split(0, 10.0, 30.0, 50, 30, missing=1), link="log")
    table = effects(model, TABLE)
    assert list(table["column"].unique()) == ["size", "town"]
    assert table["left_out"].iloc[-1] == 0 < table["left_out"].iloc[0]
    size, town = (table[table["column"] == name] for name in ("size", "town"))
    assert list(town["value"]) == ["Ames", "Boone", "Colo", "Dike", None]
    curve = size[:-1].astype({"value": float})
    factors = np.exp(np.interp(TABLE["size"].fillna(99), curve["value"], curve["effect"]))
    factors *= [
        dict(zip(town["value"].fillna(""), town["factor"], strict=True))[name]
        for name in TABLE["town"].fillna("")
    ]
    np.testing.assert_allclose(np.exp(table["baseline"][0]) * factors, model.predict(TABLE))


def test_a_pair_holds_what_its_columns_leave_out():
    model = model_of(SQUARE, Split(0, Split(1, 1.0, 0.0, 0.5), Split(1, 0.0, 1.0, 0.5), 0.5))
    assert effects(model, SQUARE, max_pairs=0)["left_out"].min() > 0.95
    last = effects_table(model, SQUARE)[-1]
    assert (last["column"], last["column_2"], last["left_out"]) == ("x0", "x1", 0)
    assert last["effect"] == pytest.approx(0.5, abs=0.1)


def test_standard_errors_are_those_of_least_squares():
    X = pd.DataFrame({"group": ["a"] * 30 + ["b"] * 10})
    model = model_of(X, Split(0, 0.0, 1.0, levels={0: 0, 1: 1}))
    model.covariance_root_ = np.diag([30**-0.5, 10**-0.5, 0, 0])[None]
    # The variance of a group's mean less the grand mean.
    expected = np.sqrt([1 / 30 - 1 / 40, 1 / 10 - 1 / 40])
    np.testing.assert_allclose(effects(model, X)["std"], expected)


def test_a_rare_label_is_no_surer_than_its_own_rows_allow():
    X = pd.DataFrame({"group": ["a"] * 98 + ["b"] * 98 + ["rare"] * 4})
    model = model_of(X, Split(0, 0.0, 1.0, levels={0: 0, 1: 1, 2: 0.5}))
    model.covariance_root_ = np.diag([0.1, 0.1, 0, 0])[None]
    assert effects(model, X)["std"].iloc[-1] == pytest.approx(np.sqrt(1 / 4 - 1 / 200))


def test_a_forest_has_no_standard_errors():
    model = FuzzyForestRegressor(n_estimators=2).fit(SQUARE, SQUARE[:, 0])
    assert {record["std"] for record in effects_table(model, SQUARE)} == {None}


@pytest.mark.parametrize(("shift", "scale"), [(1e8, 1), (0, 1e-12), (0, 1e300)])
def test_the_targets_units_do_not_matter(shift, scale):
    model = model_of(TABLE, Split(0, 1.0, Split(5, 2.0, 4.0, 4, 3), 50, 40))
    plain = effects(model, TABLE)
    model.tree_ = replace(model.tree_, value=model.tree_.value * scale + shift)
    scaled = effects(model, TABLE)
    np.testing.assert_allclose(scaled["effect"] / scale, plain["effect"], atol=1e-7)
    np.testing.assert_allclose(scaled["left_out"], plain["left_out"], atol=1e-7)


def test_a_very_deep_tree():
    X = np.arange(5001.0)[:, None]
    table = effects(model_of(X, chain(5000)), X)
    np.testing.assert_allclose(table["baseline"] + table["effect"], table["value"], atol=0.5)


@pytest.mark.parametrize("options", [{"max_columns": 0}, {"max_pairs": -1}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        effects_table(model_of(TABLE, 1.0), TABLE, **options)


def test_weights_decide_the_slope_and_all_views_share_one_baseline():
    weight = np.where(SQUARE[:, 1] > 0.7, 20.0, 1)
    y = np.where(SQUARE[:, 1] > 0.7, 1, -1) * SQUARE[:, 0]
    model = FuzzyTreeRegressor().fit(SQUARE, y, weight)
    for passed, slope in ((weight, np.average(y / SQUARE[:, 0], weights=weight)), (None, -0.4)):
        table = effects(model, SQUARE, sample_weight=passed, max_pairs=0)
        curve = table.query("column == 'x0'").astype({"value": float})
        assert np.polyfit(curve["value"], curve["effect"], 1)[0] == pytest.approx(slope, abs=0.1)
        assert table["baseline"][0] == explain(model, SQUARE).baseline
    assert table["baseline"][0] == pytest.approx(np.average(model.predict(SQUARE), weights=weight))


def test_whole_weights_are_repeated_rows():
    model, weight = random_model(TABLE, 3), np.arange(len(TABLE)) % 3
    weighted, repeated = (
        effects(model, TABLE, sample_weight=weight),
        effects(model, TABLE.loc[TABLE.index.repeat(weight)]),
    )
    summaries = [name for name in weighted if name.startswith(("importance", "left_out"))]
    found, expected = (table.groupby("column")[summaries].first() for table in (weighted, repeated))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_curve_has_the_models_corners_where_no_row_lies():
    X = np.array([[0.0], [0.1], [0.2], [1.0]])
    curve = effects(model_of(X, Split(0, 0.0, 1.0, 0.6)), X)
    read = np.interp([0.59, 0.61], curve["value"], curve["effect"])
    np.testing.assert_allclose(read, [-0.5, 0.5])
