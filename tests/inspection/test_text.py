import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from softwood import CrispTreeRegressor, FuzzyTreeClassifier, FuzzyTreeRegressor, export_text
from tests.sample_trees import (
    AWKWARD,
    SEEDS,
    Split,
    chain,
    examples,
    mixed_table,
    model_of,
)

PEOPLE = pd.DataFrame({"age": [1.0, 9, 30, 70, np.nan], "port": ["C", "Q", "S", "S", "C"]})
AGES = pd.DataFrame({"age": np.arange(81.0)})


def lines(X, *roots, **options):
    """The text without the leaves' shares of the rows."""
    return re.sub(r"  \[.*", "", export_text(model_of(X, *roots, **options))).splitlines()


def table(X, *roots, **options):
    return export_text(model_of(X, *roots), **options).split("\n\n")[1].splitlines()


def test_a_fuzzy_tree_reads_in_the_users_terms():
    port = Split(1, 20.0, 30.0, levels={0: 1.0, 1: 0.25, 2: 0.0}, right_weight=0.2)
    model = model_of(PEOPLE, Split(0, 10.0, port, 11.5, 7, missing=0.7, right_weight=0.75))
    assert export_text(model).splitlines() == [
        "age: from low at 8 to high at 15",
        "├─ low; 30% of missing → 10  [25% of rows]",
        "└─ high; 70% of missing → port",
        "   ├─ S; 75% of Q → 20  [60% of rows]",
        "   └─ C; 25% of Q → 30  [15% of rows]",
    ]


def test_a_crisp_split_shows_its_boundary_and_the_side_of_missing_values():
    assert lines(PEOPLE, Split(0, 1.0, 2.0, 19.5, missing=0)) == [
        "age: at 19.5",
        "├─ ≤ 19.5, missing → 1",
        "└─ > 19.5 → 2",
    ]


def test_a_split_on_missingness_alone():
    assert lines(PEOPLE, Split(0, 1.0, 2.0, np.inf, missing=1)) == [
        "age",
        "├─ present → 1",
        "└─ missing → 2",
    ]


def test_unreachable_labels_and_missing_values_are_left_out():
    X = PEOPLE.assign(port=["C", "Q", "S", None, "C"])
    inner = Split(1, 1.0, 2.0, missing=1, levels={0: 0.0, 1: 1.0, 2: 1.0})
    outer = Split(1, inner, 3.0, missing=1, levels={0: 0.0, 1: 0.0, 2: 1.0})
    assert lines(X, outer)[2:4] == ["│  ├─ C → 1", "│  └─ Q → 2"]


def test_a_ramp_is_cut_to_the_reachable_range():
    ramp = Split(0, 1.0, 2.0, position=20, width=20)
    assert lines(PEOPLE.dropna(), Split(0, 0.0, ramp, position=15))[2:] == [
        "└─ > 15 → age: from 75% low at 15 to high at 30",
        "   ├─ low → 1",
        "   └─ high → 2",
    ]


def test_labels_come_in_groups_by_share_with_missing_values_among_them():
    X = pd.DataFrame({"code": [*"abcde", None]})
    split = Split(0, 1.0, 2.0, levels=dict(enumerate([0.25, 0, 1, 0.25, 0.5])), missing=0.25)
    assert lines(X, split)[1:] == [
        "├─ b; 75% of a, d, missing; 50% of e → 1",
        "└─ c; 50% of e; 25% of a, d, missing → 2",
    ]


def test_labels_that_a_split_does_not_list_follow_the_training_shares():
    X = pd.DataFrame({"code": list("abcd")})
    split = Split(0, 1.0, 2.0, levels={0: 0.0, 1: 1.0}, right_weight=0.6)
    assert lines(X, split)[1:] == ["├─ a; 40% of c, d → 1", "└─ b; 60% of c, d → 2"]


def test_a_long_list_names_its_commonest_labels_and_counts_the_rest():
    X = pd.DataFrame({"code": [*"abcdefghij", *"hhc"]})
    model = model_of(X, Split(0, 1.0, 2.0, levels=dict(enumerate([0] * 8 + [0.5, 1]))))
    assert "├─ h, c and 6 more; 50% of i → " in export_text(model, max_labels=3)
    assert "├─ a, b, c, d, e, f, g, h; 50% of i → " in export_text(model, max_labels=None)


def test_a_long_list_of_unrounded_shares_gives_their_ranges_and_loses_no_label():
    X = pd.DataFrame({"code": [f"k{i:02}" for i in range(41)]})
    right = lines(X, Split(0, 1.0, 2.0, levels={i: i / 40 for i in range(41)}))[2]
    assert right.startswith("└─ k40; 78\N{EN DASH}98% of k31 and 8 more; 52")
    assert right.count("k") + sum(map(int, re.findall(r"(\d+) more", right))) == 40


@pytest.mark.parametrize(
    ("values", "position", "width", "left", "right"),
    [
        (pd.Categorical([*"SML"], [*"SML"], ordered=True), 1.25, 1, "S; 75% of M", "L; 25% of M"),
        (pd.Categorical(list("abcde"), ordered=True), 3.5, 0, "a … d", "e"),
        ([True, False], 0.25, 1, "75% of False", "True; 25% of False"),
        ([2.5, 7.0, 7.0], 4.0, 0, "2.5", "7"),
        (
            pd.date_range("2024-01-01", periods=400),
            pd.Timestamp("2024-07-01").timestamp(),
            100 * 86400,
            "earlier at 2024-05-12",
            "later at 2024-08-20",
        ),
        (
            pd.date_range("2024-01-01", periods=60, freq="s"),
            pd.Timestamp("2024-01-01 00:00:29.5").timestamp(),
            0,
            "≤ 2024-01-01 00:00:29.500",
            "> 2024-01-01 00:00:29.500",
        ),
        (pd.to_timedelta(np.arange(9), "h"), 7200, 10800, "shorter at 30 min", "longer at 3.5 h"),
        (np.linspace(0, 1e-9, 50), 4e-10, 2.5e-10, "low at 2.75e-10", "high at 5.25e-10"),
        (np.linspace(0, 1e300, 50), 4e299, 2.5e299, "low at 2.75e+299", "high at 5.25e+299"),
        (1.7e9 + np.arange(60), 1.7e9 + 29.5, 0, "≤ 1700000029.5", "> 1700000029.5"),
        (1.7e9 + np.arange(60), 1.7e9 + 20, 5, "low at 1700000017.5", "high at 1700000022.5"),
        (np.append(np.arange(9) / 7, 1e12), 1.2345678912, 0, "≤ 1.235", "> 1.235"),
        ([0, 0.416, 0.417, 5, 9], 0.4165, 0, "≤ 0.4165", "> 0.4165"),
    ],
)
def test_each_kind_of_column_is_shown_as_such(values, position, width, left, right):
    text = lines(pd.DataFrame({"x": values}), Split(0, 1.0, 2.0, position, width))
    if " at " in left:
        assert text[0] == f"x: from {left} to {right}"
        left, right = left.split()[0], right.split()[0]
    assert text[1:] == [f"├─ {left} → 1", f"└─ {right} → 2"]


@pytest.mark.parametrize(
    "names",
    [
        ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sept", "oct", "nov", "dec"],
    ],
)
def test_days_and_months_come_in_calendar_order_and_none_is_left_out(names):
    X = pd.DataFrame({"when": sorted(names) * 9})
    model = CrispTreeRegressor().fit(X, X.when == names[2])
    others = ", ".join(names[:2] + names[3:])
    assert f"─ {others} → 0" in export_text(model, max_labels=3)


def test_a_fuzzy_leaf_shows_its_own_rows_without_being_given_them():
    generator = np.random.default_rng(0)
    X = generator.random((1500, 1))
    model = FuzzyTreeRegressor(max_leaf_nodes=2).fit(X, 9 * X[:, 0] + generator.normal(size=1500))
    is_high = model.memberships(X)[:, 1] > 0.5
    text = export_text(model, node_ids=True).splitlines()
    for node, rows in ((1, X[~is_high]), (2, X[is_high])):
        assert f"→ #{node} " in text[node]
        assert text[node].endswith(f"[{len(rows)} rows, predicted {model.predict(rows).mean():.3}]")


@pytest.mark.parametrize(
    ("leaves", "shown"),
    [((1e8 + 0.25, 1e8 + 1), ["100000000.25", "100000001"]), ((1e-12, 3e-12), ["1e-12", "3e-12"])],
)
def test_leaves_keep_the_digits_in_which_they_differ(leaves, shown):
    assert [line.split("→ ")[1] for line in lines(PEOPLE, Split(0, *leaves, 5))[1:]] == shown


@pytest.mark.parametrize(("classes", "name"), [(["no", "yes"], "yes"), ([3, 7], "P(7)")])
def test_every_leaf_gives_the_second_of_two_classes(classes, name):
    text = lines(PEOPLE.dropna(), Split(0, -np.log(3), 9.0, 5), classes=classes, link="logistic")
    assert text[1:] == [f"├─ ≤ 5 → {name} 25%", f"└─ > 5 → {name} >99.9%"]


def test_a_sum_shows_a_baseline_and_what_each_part_adds():
    port = Split(1, 0.0, 4.0, levels={0: 0.0, 1: 1.0, 2: 1.0})
    assert lines(PEOPLE.dropna(), 100.0, Split(0, 1.0, 5.0, 5), Split(0, 0.0, port, 20)) == [
        "The prediction is 104 plus what each part adds.",
        "",
        *["age", "  ≤ 5     → -2", "  > 5     → +2", "  missing → +0"],
        "",
        *["Tree 2", "age: at 20", "├─ ≤ 20 → -1", "└─ > 20 → port"],
        *["   ├─ C → -1", "   └─ Q, S → +3"],
    ]


def test_the_log_link_gives_leaves_in_the_targets_units_and_effects_as_factors():
    rates = Split(0, np.log(0.0712), np.log(250), 5)
    assert lines(PEOPLE.dropna(), rates, link="log")[1:] == ["├─ ≤ 5 → 0.0712", "└─ > 5 → 250"]
    parts = Split(0, np.log(5), np.log(20), 5), Split(1, -np.log(4), np.log(4), levels={0: 0, 1: 1})
    text = "\n".join(lines(PEOPLE.dropna(), *parts, link="log"))
    assert text.startswith("The prediction is 10 times a factor from each part.")
    assert re.findall("\N{MULTIPLICATION SIGN}(.*)", text) == [
        "0.5",
        "2",
        "1",
        "4",
        "1",
        "0.25",
        "1",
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


@pytest.mark.parametrize("options", [{"max_depth": -1}, {"max_labels": 0}, {"digits": 2.5}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        export_text(model_of(mixed_table(), 1.0), **options)


def test_a_sum_names_the_class_that_a_leaf_favours_first():
    trees = [Split(0, [-1.0, 0, 1], [1.0, 0, -1], 5)] * 2
    text = lines(PEOPLE.dropna(), *trees, classes=["a", "b", "c"], link="softmax")
    assert text[3] == "  ≤ 5     → c +2, b +0, a -2"


def test_all_trees_on_one_column_make_one_table():
    X = AGES.mask(AGES == 1)
    trees = Split(0, -2.0, 2.0, 15, 10, missing=1), Split(0, 1.0, -1.0, 60.5, missing=0.25)
    assert table(X, *trees) == [
        "age (linear between the lines)",
        "  ≤ 10       → -1",
        "  20 to 60.5 → +3",
        "  > 60.5     → +1",
        "  missing    → +2.5",
    ]


def test_steps_make_ranges():
    assert table(AGES, Split(0, -1.0, 1.0, 5.5), Split(0, -2.0, 2.0, 20.5)) == [
        "age",
        "  ≤ 5.5         → -3",
        "  > 5.5 to 20.5 → -1",
        "  > 20.5        → +3",
        "  missing       → +0",
    ]


def test_a_step_at_zero_and_a_split_on_presence():
    X = AGES.mask(AGES == 1) - 40
    presence = Split(0, -1.0, 1.0, np.inf, missing=1)
    assert table(X, presence, presence)[1:] == ["  present → -2", "  missing → +2"]
    assert table(X, presence, Split(0, -2.0, 2.0, 0))[1:3] == ["  ≤ 0     → -3", "  > 0     → +1"]


def test_labels_with_equal_points_share_a_line():
    X = pd.DataFrame({"job": ["a", "b", "c", "d"]})
    first = Split(0, -1.0, 1.0, levels={0: 0, 1: 1, 2: 0, 3: 0.5})
    second = Split(0, -2.0, 2.0, levels={0: 0, 1: 0, 2: 0, 3: 1})
    assert table(X, first, second) == [
        "job",
        "  d       → +2",
        "  b       → -1",
        "  a, c    → -3",
        "  missing → +0",
    ]


@given(SEEDS)
@examples(40)
def test_a_reader_who_interpolates_gets_the_prediction(seed):
    rng = np.random.default_rng(seed)

    def grown(depth):
        if depth == 0:
            return rng.normal()
        return Split(0, grown(depth - 1), grown(0), rng.uniform(20, 60), rng.uniform(5, 40))

    model = model_of(AGES, *(grown(depth) for depth in rng.integers(1, 3, 3)))
    note, card = export_text(model).split("\n\n")
    points = []
    for line in card.splitlines()[1:-1]:
        places, effect = line.split("→")
        points += [(float(x), float(effect)) for x in places.strip(" ≤≥").split(" to ")]
    read = float(note.split()[3]) + np.interp(AGES["age"], *zip(*points, strict=True))
    predicted = model.predict(AGES)
    assert read == pytest.approx(predicted, abs=0.025 * np.ptp(predicted))


def test_a_smooth_curve_of_many_trees_stays_short():
    trees = [Split(0, 0.0, np.sin(start / 25), start + 1, 2) for start in range(78)]
    assert len(table(AGES, *trees)) < 16
    assert len(table(AGES, *trees, digits=17)) > 70


def test_a_tariff_of_factors_is_linear_between_its_lines():
    model = model_of(AGES, Split(0, 1.0, -1.0, 30, 20), Split(0, 0.0, 0.5, 60, 30), link="log")
    note, card = export_text(model).split("\n\n")
    points = re.findall(r"([\d.]+)(?: to ([\d.]+))? +→ .([\d.]+)", card)
    points = [(float(x), float(factor)) for *places, factor in points for x in places if x]
    read = float(note.split()[3]) * np.interp(AGES["age"], *zip(*points, strict=True))
    assert read == pytest.approx(model.predict(AGES), rel=0.015)
    assert len(points) < 25


def test_a_named_target_is_named():
    model = FuzzyTreeClassifier().fit(AGES, (AGES["age"] > 40).astype(int).rename("death"))
    assert "P(death = 1) " in export_text(model)
    trees = Split(0, 0.0, 1.0, 5), Split(0, 0.0, 1.0, 9)
    summed = model_of(AGES, *trees, classes=[0, 1], link="logistic")
    summed.target_name_ = "death"
    assert export_text(summed).startswith("The log-odds of death = 1 is 1 plus")
