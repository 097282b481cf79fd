from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import same_color

from softwood import plot_tree
from softwood.plotting.canvas import ACCENT
from tests.sample_trees import AWKWARD, Split, chain, mixed_table, model_of, random_model

TABLE = mixed_table()
STEPS = np.arange(5001.0)[:, None]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def branches(ax):
    return [line for line in ax.lines if line.get_zorder() == 1 and line.get_linewidth()]


def assert_legible(ax):
    """No text or card covers another, and all lie within the figure."""
    renderer = ax.figure.canvas.get_renderer()
    cards = [card for card in ax.patches if card.get_zorder() >= 2]
    for artists in (ax.texts, cards):
        boxes = [artist.get_window_extent(renderer).shrunk(1, 0.85) for artist in artists]
        assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        extents = [box.extents.tolist() for box in boxes]
        for a, b in combinations(extents, 2):
            assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def balanced(depth, column, **options):
    nodes = [[1.0 * (leaf % 3 == k) for k in range(3)] for leaf in range(2**depth)]
    while len(nodes) > 1:
        nodes = [Split(column, *nodes[i : i + 2], **options) for i in range(0, len(nodes), 2)]
    return nodes[0]


@pytest.mark.parametrize("seed", range(6))
def test_labels_do_not_overlap_in_random_trees(seed):
    model = random_model(TABLE, seed, noise="gaussian" if seed == 5 else None)
    options = [{}, {"X": TABLE, "y": model.predict(TABLE)}, {"row": TABLE.iloc[seed]}][seed % 3]
    assert_legible(plot_tree(model, **options))


def test_sixteen_leaves_with_long_names_fit_any_axes():
    X = pd.DataFrame({"W" * 70: [f"Wide label number {i:02} of many" for i in range(30)]})
    tree = balanced(4, 0, levels={code: 0.1 + code / 40 for code in range(30)})
    model = model_of(X, tree, classes=["first " * 9, "second", "third"])
    for ax in (None, pyplot.subplots(figsize=(30, 12))[1]):
        ax = plot_tree(model, ax=ax)
        assert texts(ax).count("6% of rows") == 16
        assert_legible(ax)


def test_a_deep_chain_folds_and_continues_in_columns():
    ax = plot_tree(model_of(STEPS, chain(5000, 3)))
    assert sum(text.endswith("of rows") for text in texts(ax)) == 16
    assert "4986 leaves, node 30" in texts(ax)
    assert texts(ax).count("node 10") == 2
    assert ax.figure.get_figheight() < 14
    assert_legible(ax)


def test_folding_by_depth_and_drawing_from_a_node():
    model = model_of(STEPS[:9], chain(8))
    assert "7 leaves, node 4" in texts(plot_tree(model, max_depth=2))
    shown = texts(plot_tree(model, STEPS[:9], node=12))
    assert [text for text in shown if text.startswith("at ")] == ["at 6.5", "at 7.5"]


def test_a_large_sum_shows_the_trees_with_most_gain():
    model = model_of(STEPS, *(Split(0, 0.0, 1.0, position) for position in range(50)))
    is_large = np.isin(np.arange(model.tree_.n_nodes), [7, 30])
    model.tree_ = replace(model.tree_, gain=np.where(is_large, 9, model.tree_.gain))
    shown = texts(plot_tree(model, max_leaves=4))
    assert {"tree 8", "tree 31", "2 of the 50 trees are shown."} <= set(shown)


def test_thickness_follows_the_rows_and_colour_the_value():
    ax = plot_tree(model_of(TABLE, Split(0, 1.0, 9.0, 50, 20, right_weight=0.25)))
    left, right = branches(ax)
    assert left.get_linewidth() == pytest.approx(3 * right.get_linewidth())
    low, high = (card.get_facecolor() for card in ax.patches[1:])
    assert low[2] > low[0]
    assert high[0] > high[2]


@pytest.mark.parametrize("row", [[55.0], np.array([[55.0]]), pd.Series([55.0])])
def test_a_rows_flow(row):
    ax = plot_tree(model_of(STEPS[:99], Split(0, 0.0, Split(0, 8.0, 9.0, 70), 50, 20)), row=row)
    assert {"This row: 6", "this row: 55", "25% of this row", "75% of this row"} <= set(texts(ax))
    flows = [line.get_linewidth() for line in branches(ax) if same_color(line.get_color(), ACCENT)]
    np.testing.assert_allclose(flows / np.sum(flows[:2]), [0.25, 0.75, 0.75])


def test_the_ramp_lies_over_the_rows_that_reach_the_split():
    X = np.linspace(0, 96, 961)[:, None]
    ax = plot_tree(model_of(X, Split(0, 0.0, Split(0, 1.0, 2.0, 72, 24), 48)), X)
    heights = np.array([np.ptp(bar.vertices[:, 1]) for bar in ax.collections[1].get_paths()])
    assert not heights[:12].any()
    assert (heights[12:] > 0.9 * heights.max()).all()
    x, y = [line.get_data() for line in ax.lines if len(line.get_xdata()) > 90][1]
    np.testing.assert_allclose(
        (y.max() - y) / np.ptp(y),
        np.interp(96 * (x - x[0]) / np.ptp(x), [60, 84], [0, 1]),
        atol=1e-9,
    )


@pytest.mark.parametrize(
    ("values", "position", "width", "shown"),
    [
        (np.linspace(0, 1e-9, 50), 4e-10, 2e-10, "from low at 3e-10"),
        (np.linspace(-1, 1, 50) * 1e308, 4e299, 2e299, "to high at 5e+299"),
        (1.7e9 + np.arange(60), 1.7e9 + 29.5, 0, "at 1700000029.5"),
        (np.append(np.arange(99), 1e12), 50, 10, "from low at 45"),
        (np.append(np.zeros(99), [1, 2]), 0.5, 0, "at 0.5"),
        (np.array([3, 3, np.nan]), np.inf, 0, "present"),
    ],
)
def test_columns_of_any_scale(values, position, width, shown):
    X = values[:, None]
    for rows in (X, None):
        ax = plot_tree(model_of(X, Split(0, 0.0, 1.0, position, width, missing=1)), rows)
        assert shown in texts(ax)
        assert all(np.isfinite(line.get_xydata()).all() for line in ax.lines)


def test_awkward_names_stay_text():
    X = pd.DataFrame({AWKWARD[2]: AWKWARD})
    split = Split(0, [1.0, 0], [0, 1.0], levels={code: code % 2 for code in range(6)})
    ax = plot_tree(model_of(X, split, classes=["$a_$", "\\frac{$$"]), row=X[2:3])
    ax.figure.canvas.draw()
    assert {"$x^{$", "this row: $x^{$", "\\frac{$$ 100%"} <= set(texts(ax))


def test_the_data_stands_below_leaves_and_folded_ends():
    X = STEPS[:6]
    shown = texts(plot_tree(model_of(X, chain(5)), X, [7, 1, 2, 3, 4, 15], max_depth=1))
    assert shown[shown.index("1 row") :][1:3] == ["predicted 0", "observed 7"]
    assert shown[shown.index("5 rows") :][1:3] == ["predicted 3", "observed 5"]


@pytest.mark.parametrize(
    "options",
    [{"max_leaves": 1000}, {"max_depth": -1}, {"node": 1}, {"row": 3}, {"row": TABLE[:2]}],
    ids=lambda options: next(iter(options)),
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        plot_tree(model_of(TABLE, 1.0), **options)
