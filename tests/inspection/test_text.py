import re

import numpy as np
import pandas as pd
import pytest

from softwood.inspection import export_text
from tests.sample_trees import AWKWARD, Split, chain, mixed_table, model_of

PEOPLE = pd.DataFrame({"age": [1.0, 9, 30, 70, np.nan], "port": ["C", "Q", "S", "S", "C"]})


def lines(X, *roots, **options):
    """The text without the leaves' shares of the rows."""
    return re.sub(r"  \[.*", "", export_text(model_of(X, *roots, **options))).splitlines()


def test_a_fuzzy_tree_reads_in_the_users_terms():
    port = Split(1, 20.0, 30.0, levels={0: 1.0, 1: 0.25, 2: 0.0}, right_weight=0.2)
    model = model_of(PEOPLE, Split(0, 10.0, port, 11.5, 7, missing=0.7, right_weight=0.75))
    assert export_text(model).splitlines() == [
        "age: from 8 to 15",
        "├─ ≤ 8 → 10  [25% of rows]",
        "└─ ≥ 15, missing (70%) → port",
        "   ├─ S, Q (75%) → 20  [60% of rows]",
        "   └─ C → 30  [15% of rows]",
    ]


def test_a_crisp_test_shows_its_boundary_and_the_side_of_missing_values():
    assert lines(PEOPLE, Split(0, 1.0, 2.0, 19.5, missing=0)) == [
        "age: at 19.5",
        "├─ ≤ 19.5, missing → 1",
        "└─ > 19.5 → 2",
    ]


def test_a_test_on_missingness_alone():
    assert lines(PEOPLE, Split(0, 1.0, 2.0, np.inf, missing=1)) == [
        "age",
        "├─ present → 1",
        "└─ missing → 2",
    ]


def test_unreachable_labels_and_gaps_are_left_out():
    X = PEOPLE.assign(port=["C", "Q", "S", None, "C"])
    inner = Split(1, 1.0, 2.0, missing=1, levels={0: 0.0, 1: 1.0, 2: 1.0})
    outer = Split(1, inner, 3.0, missing=1, levels={0: 0.0, 1: 0.0, 2: 1.0})
    assert lines(X, outer)[2:4] == ["│  ├─ C → 1", "│  └─ Q → 2"]


def test_a_ramp_is_cut_to_the_reachable_range():
    ramp = Split(0, 1.0, 2.0, position=20, width=20)
    assert lines(PEOPLE.dropna(), Split(0, 0.0, ramp, position=15))[2:] == [
        "└─ > 15 → age: from 15 to 30",
        "   ├─ at 15 (75%) → 1",
        "   └─ ≥ 30 → 2",
    ]


def test_a_branch_names_no_value_beyond_the_training_range():
    assert lines(PEOPLE.dropna(), Split(0, 1.0, 2.0, position=110, width=160)) == [
        "age: from 30 to 190",
        "├─ ≤ 30 → 1",
        "└─ at 70 (25%) → 2",
    ]


def test_labels_that_a_test_does_not_list_follow_the_training_shares():
    X = pd.DataFrame({"code": [f"k{i}" for i in range(9)]})
    test = Split(0, 1.0, 2.0, levels={0: 0.0, 1: 1.0}, right_weight=0.75)
    assert lines(X, test)[1:] == ["├─ k0 → 1", "└─ k1, 7 others (75%) → 2"]


@pytest.mark.parametrize(
    ("values", "position", "width", "left", "right"),
    [
        (pd.Categorical(list("SML"), list("SML"), ordered=True), 1.25, 1, "S, M (75%)", "L"),
        (pd.Categorical(list("abcde"), ordered=True), 3.5, 0, "a … d", "e"),
        ([True, False], 0.25, 1, "False (75%)", "True"),
        ([2.5, 7.0, 7.0], 4.0, 0, "2.5", "7"),
        (
            pd.date_range("2024-01-01", periods=400),
            pd.Timestamp("2024-07-01").timestamp(),
            100 * 86400,
            "≤ 2024-05-12",
            "≥ 2024-08-20",
        ),
        (
            pd.date_range("2024-01-01", periods=60, freq="s"),
            pd.Timestamp("2024-01-01 00:00:29.5").timestamp(),
            0,
            "≤ 2024-01-01 00:00:29.500",
            "> 2024-01-01 00:00:29.500",
        ),
        (pd.to_timedelta(np.arange(9), "h"), 7200, 10800, "≤ 30 min", "≥ 3.5 h"),
        (np.linspace(0, 1e-9, 50), 4e-10, 2.5e-10, "≤ 2.75e-10", "≥ 5.25e-10"),
        (np.linspace(0, 1e300, 50), 4e299, 2.5e299, "≤ 2.75e+299", "≥ 5.25e+299"),
        (1.7e9 + np.arange(60), 1.7e9 + 29.5, 0, "≤ 1700000029.5", "> 1700000029.5"),
        (1.7e9 + np.arange(60), 1.7e9 + 20, 5, "≤ 1700000017.5", "≥ 1700000022.5"),
        (np.append(np.arange(9) / 7, 1e12), 1.2345678912, 0, "≤ 1.235", "> 1.235"),
        ([0, 0.416, 0.417, 5, 9], 0.4165, 0, "≤ 0.4165", "> 0.4165"),
    ],
)
def test_each_kind_of_column_is_shown_as_such(values, position, width, left, right):
    text = lines(pd.DataFrame({"x": values}), Split(0, 1.0, 2.0, position, width))
    assert text[1:] == [f"├─ {left} → 1", f"└─ {right} → 2"]


@pytest.mark.parametrize(
    ("leaves", "shown"),
    [((1e8 + 0.25, 1e8 + 1), ["100000000.25", "100000001"]), ((1e-12, 3e-12), ["1e-12", "3e-12"])],
)
def test_leaves_keep_the_digits_in_which_they_differ(leaves, shown):
    assert [line.split("→ ")[1] for line in lines(PEOPLE, Split(0, *leaves, 5))[1:]] == shown


def test_leaves_name_the_classes():
    text = lines(PEOPLE.dropna(), Split(0, -np.log(3), 9.0, 5), classes=[3, 7], link="logistic")
    assert text[1:] == ["├─ ≤ 5 → 3 75%, 7 25%", "└─ > 5 → 7 >99.9%"]


def test_a_sum_shows_a_baseline_and_what_each_tree_adds():
    assert lines(PEOPLE.dropna(), 100.0, Split(0, 1.0, 5.0, 5), Split(0, 0.0, 2.0, 20)) == [
        "The prediction is 104 plus what each of 2 trees adds.",
        "",
        *["Tree 1 of 2", "age: at 5", "├─ ≤ 5 → -2", "└─ > 5 → +2"],
        "",
        *["Tree 2 of 2", "age: at 20", "├─ ≤ 20 → -1", "└─ > 20 → +1"],
    ]


def test_dual_bagging_shows_its_noise():
    text = lines(PEOPLE.dropna(), Split(0, 1.0, 2.0, 19.5, 3 * 12**0.5), noise="gaussian")
    assert "gaussian noise" in text[0]
    assert text[2:] == ["age: at 19.5 ± 3", "├─ ≤ 19.5 → 1", "└─ > 19.5 → 2"]


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_names_keep_one_line_per_node(text):
    X = pd.DataFrame({text: [text, "~"]})
    code = int(text > "~")
    shown = lines(X, Split(0, 1.0, 2.0, levels={code: 0.0, 1 - code: 1.0}))
    assert shown[0] in (text, repr(text))
    assert shown[1] in (f"├─ {text} → 1", f"├─ {text!r} → 1")
    assert len(shown) == 3


def test_max_depth_folds():
    text = export_text(model_of(np.arange(5.0)[:, None], chain(4)), max_depth=1)
    assert text.splitlines()[-1] == "└─ > 0.5 → 2.5  [80% of rows, 4 leaves folded]"


def test_a_very_deep_tree_prints_every_leaf_in_short_lines():
    text = export_text(model_of(np.arange(5001.0)[:, None], chain(5000)))
    assert re.findall(r"→ (\d+)  \[", text) == [str(i) for i in range(5001)]
    assert max(map(len, text.splitlines())) < 130


@pytest.mark.parametrize("options", [{"max_depth": -1}, {"digits": 0}, {"digits": 2.5}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        export_text(model_of(mixed_table(), 1.0), **options)


def test_a_sum_names_the_class_that_a_leaf_favours_first():
    trees = [Split(0, [-1.0, 0, 1], [1.0, 0, -1], 5)] * 2
    text = lines(PEOPLE.dropna(), *trees, classes=["a", "b", "c"], link="softmax")
    assert text[4] == "├─ ≤ 5 → c +1, b +0, a -1"
