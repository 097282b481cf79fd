import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from softwood import export_text
from tests.sample_trees import SEEDS, Split, examples, model_of

AGES = pd.DataFrame({"age": np.arange(81.0)})


def table(X, *roots, **options):
    return export_text(model_of(X, *roots), **options).split("\n\n")[1].splitlines()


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
    ]


def test_a_step_at_zero_and_a_test_on_presence():
    X = AGES.mask(AGES == 1) - 40
    gaps = Split(0, -1.0, 1.0, np.inf, missing=1)
    assert table(X, gaps, gaps)[1:] == ["  present → -2", "  missing → +2"]
    assert table(X, gaps, Split(0, -2.0, 2.0, 0))[1:3] == ["  ≤ 0     → -3", "  > 0     → +1"]


def test_labels_with_equal_points_share_a_line():
    X = pd.DataFrame({"job": ["a", "b", "c", "d"]})
    first = Split(0, -1.0, 1.0, levels={0: 0, 1: 1, 2: 0, 3: 0.5})
    second = Split(0, -2.0, 2.0, levels={0: 0, 1: 0, 2: 0, 3: 1})
    assert table(X, first, second) == ["job", "  d    → +2", "  b    → -1", "  a, c → -3"]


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
    for line in card.splitlines()[1:]:
        places, effect = line.split("→")
        points += [(float(x), float(effect)) for x in places.strip(" ≤≥").split(" to ")]
    read = float(note.split()[3]) + np.interp(AGES["age"], *zip(*points, strict=True))
    predicted = model.predict(AGES)
    assert read == pytest.approx(predicted, abs=0.025 * np.ptp(predicted))


def test_a_smooth_curve_of_many_trees_stays_short():
    trees = [Split(0, 0.0, np.sin(start / 25), start + 1, 2) for start in range(78)]
    assert len(table(AGES, *trees)) < 16
    assert len(table(AGES, *trees, digits=17)) > 70
