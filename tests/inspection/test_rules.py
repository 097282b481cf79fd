import datetime as dt
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from softwood import rules_table, splits_table
from tests.sample_trees import SEEDS, Split, chain, examples, mixed_table, model_of, random_model

TABLE = mixed_table()[["size", "town", "pool", "rooms"]]
_SHARE = r"(?:[<>]?([\d.]+)% of )?"


def _share(percent):
    return float(percent or 100) / 100


def _follow_limit(limit, x):
    if match := re.fullmatch(r"\w+ is (?:low \(≤|high \(≥) (\S+) fading to (\S+)\)", limit):
        ends = sorted([(float(match[1]), 1), (float(match[2]), 0)])
        return np.interp(x, *zip(*ends, strict=True))
    if match := re.fullmatch(r"(\S+) < \w+ ≤ (\S+)", limit):
        return float(match[1]) < x <= float(match[2])
    _, sign, bound = limit.split()
    return bound == "present" if sign == "is" else (x > float(bound)) == (sign == ">")


def follow(rule, row):
    """A row's membership, as a reader would work it out from the rule's text alone."""
    membership = 1.0
    for condition in re.findall(r"(?:^| and )(\(.*?missing\)|.+?)(?= and |$)", rule):
        if condition in ("always", "never"):
            return float(condition == "always")
        name = next(word for word in re.findall(r"\w+", condition) if word in row)
        shown = "missing" if pd.isna(row[name]) else str(row[name])
        if shown == "missing" or name in ("town", "pool"):
            match = re.search(rf"{_SHARE}(?:\w+, )*{shown}", condition)
            membership *= _share(match[1]) if match else 0
        else:
            limits = re.sub(r"^\(| or .*", "", condition).split(" and ")
            membership *= np.prod(
                ["missing" not in c and _follow_limit(c, row[name]) for c in limits]
            )
    return membership


@given(SEEDS)
@examples(40)
def test_the_rules_give_the_models_memberships(seed):
    model = random_model(TABLE, seed)
    rules = [record["rule"] for record in rules_table(model, digits=17)]
    read = [[follow(rule, row) for rule in rules] for row in TABLE.to_dict("records")]
    # Shares are printed in whole percents.
    np.testing.assert_allclose(read, model.memberships(TABLE), atol=0.02)


def test_crisp_conditions_on_a_column_merge():
    table = rules_table(model_of(np.arange(5001.0)[:, None], chain(5000)))
    assert table[3000] == {
        "node": 6001,
        "leaf": 3000,
        "rule": "2999.5 < x0 ≤ 3000.5",
        "share": pytest.approx(1 / 5001),
        "value": 3000,
    }


def test_a_ramp_that_a_later_split_makes_idle_is_dropped():
    model = model_of(TABLE, Split(3, 0.0, Split(3, 1.0, 2.0, position=6.5), 3, 2))
    assert [record["rule"] for record in rules_table(model)] == [
        "rooms is low (≤ 2 fading to 4)",
        "rooms ≤ 6.5 and rooms is high (≥ 4 fading to 2)",
        "rooms > 6.5",
    ]


@given(SEEDS)
@examples(20)
def test_classifiers_list_the_probabilities_of_leaf_values(seed):
    model = random_model(TABLE, seed)
    table = pd.DataFrame(rules_table(model))
    assert table["share"].sum() == pytest.approx(len(model.tree_.roots))
    if hasattr(model, "classes_"):
        listed = table[[f"P({label})" for label in model.classes_]]
        np.testing.assert_allclose(listed, model.leaf_values_)
        assert list(table["class"]) == list(model.classes_[model.leaf_values_.argmax(axis=1)])


def test_the_effects_of_a_sum_add_up_to_its_prediction():
    model = model_of(TABLE, Split(0, 10.0, 20.0, 50, 30), Split(3, -1.0, 3.0, 4, 2))
    table = pd.DataFrame(rules_table(model))
    assert list(table["tree"]) == [1, 1, 2, 2]
    np.testing.assert_allclose(
        16 + model.memberships(TABLE) @ table["effect"], model.predict(TABLE)
    )


def test_the_data_beside_each_leaf_is_that_of_a_group_by():
    X = mixed_table(300)
    y, weight = np.random.default_rng(0).exponential(size=(2, 300))
    model = model_of(X, Split(0, 0.0, Split(5, 1.0, 2.0, 4.2, 4), 50, 30, missing=0.25), link="log")
    rows = pd.DataFrame({"w": weight, "y": weight * y, "p": weight * model.predict(X), "n": 1})
    sums = rows.groupby(model.memberships(X).argmax(axis=1)).sum()
    table = pd.DataFrame(rules_table(model, X, y, sample_weight=weight))
    np.testing.assert_allclose(table["value"], np.exp([0, 1, 2]))
    np.testing.assert_array_equal(table["rows"], sums["n"])
    np.testing.assert_allclose(table["observed"], sums["y"] / sums["w"])
    np.testing.assert_allclose(table["predicted"], sums["p"] / sums["w"])


def test_each_tree_of_a_sum_sorts_all_rows_and_an_empty_leaf_has_no_mean():
    X, y = np.arange(4.0)[:, None], ["no", "yes", "yes", "yes"]
    trees = Split(0, 0.0, 1.0, 1.5), Split(0, 0.0, 1.0, 9)
    model = model_of(X, *trees, classes=["no", "yes"], link="logistic")
    table = pd.DataFrame(rules_table(model, X, y))
    assert list(table["rows"]) == [2, 2, 4, 0]
    np.testing.assert_array_equal(table["observed(yes)"], [0.5, 1, 0.75, np.nan])
    assert "observed(yes)" not in rules_table(model, X)[0]


def test_the_rows_of_a_large_tree_find_their_leaves():
    X = np.arange(400.0)[:, None]
    table = pd.DataFrame(rules_table(model_of(X, chain(399)), X, X[:, 0]))
    np.testing.assert_array_equal(table["observed"], table["value"])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (None, [1] * 40, "pass `X`"),
        (TABLE, [1] * 39, "40 and 39 rows"),
        (TABLE, np.ones((40, 2)), "2 outputs"),
    ],
)
def test_a_target_that_does_not_fit_is_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        rules_table(model_of(TABLE, 1.0), X, y)


def test_standard_errors_stand_in_both_tables():
    X = mixed_table()
    sold = Split(4, 1.0, 2.0, pd.Timestamp("2021-01-11").timestamp(), 20 * 86400, missing=1)
    model = model_of(X, Split(1, Split(5, 0.0, sold, 4, 2), 3.0, levels={0: 0.0, 1: 1.0}))
    model.position_std_ = np.array([np.nan, 0.25, 3 * 86400])
    assert rules_table(model)[1]["rule"].endswith("rooms is low (≤ 3 fading to 5 [± 0.25])")
    town, rooms, date = splits_table(model)
    assert (town["position"], town["position_std"]) == (None, None)
    assert (rooms["start"], rooms["end"], rooms["position_std"]) == (3, 5, 0.25)
    assert (date["start"], date["position_std"]) == (dt.datetime(2021, 1, 1), dt.timedelta(3))
    assert (date["right"], date["missing_share"], date["share"]) == (
        "later, missing",
        1,
        0.25,
    )


def test_a_dual_bagged_split_is_crisp_with_its_noise_beside_it():
    (split,) = splits_table(model_of(TABLE, Split(3, 0.0, 1.0, 4.5, 2 * 12**0.5), noise="gaussian"))
    assert (split["start"], split["end"], split["noise"]) == (4.5, 4.5, pytest.approx(2))
