import numpy as np
import pandas as pd
import pytest

from softwood import effects_table, plot_effects
from tests.sample_trees import AWKWARD, Split, mixed_table, model_of, random_model

TABLE = mixed_table(200)


def titles(figure):
    return [cell.get_suptitle() for cell in figure.subfigs]


def curve(ax):
    return max(ax.lines, key=lambda line: len(line.get_xdata())).get_data()


def test_the_panels_hold_the_tables_numbers_and_the_caption_what_is_left_out():
    towns = Split(1, 0.0, 1.0, levels={0: 0, 1: 1, 2: 0.5, 3: 1})
    model = model_of(TABLE, towns, Split(0, 0.0, 4.0, 50, 30), Split(5, 0.0, 0.5, 4))
    figure = plot_effects(model, TABLE, max_columns=2)
    table = pd.DataFrame(effects_table(model, TABLE, max_columns=2))
    assert titles(figure) == ["size", "town"]
    size, town = (table[table["column"] == name] for name in ("size", "town"))
    x, y = curve(figure.axes[0])
    np.testing.assert_allclose(y, size.set_index("value")["effect"][x])
    assert figure.axes[0].get_xticklabels()[-1].get_text() == "missing"
    names = [label.get_text() for label in figure.axes[1].get_yticklabels()]
    drawn = dict(zip(names, figure.axes[1].containers[0].datavalues, strict=True))
    assert drawn == dict(zip(town["value"].fillna("missing"), town["effect"], strict=True))
    caption = figure.get_supxlabel().replace("\n", " ")
    assert f"leave out {town['left_out'].iloc[0]:.0%}" in caption
    assert "2 of its 3 columns" in caption
    assert "standard errors" not in caption


def test_the_band_spans_two_standard_errors():
    X = TABLE[["size"]].dropna()
    model = model_of(X, Split(0, 0.0, 4.0, 50, 30))
    model.covariance_root_ = 0.1 * np.eye(4)[None]
    table = pd.DataFrame(effects_table(model, X))
    heights = plot_effects(model, X).axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert heights.max() == pytest.approx((table["effect"] + 2 * table["std"]).max())


@pytest.mark.parametrize("seed", [0, 3, 4])
def test_every_kind_of_column_and_output_is_drawn(seed):
    model = random_model(TABLE, seed)
    figure = plot_effects(model, TABLE)
    figure.canvas.draw()
    effects = {(record["column"], record["column_2"]) for record in effects_table(model, TABLE)}
    assert len(titles(figure)) == len(effects)


def test_a_wild_value_is_left_off_and_a_rare_step_is_not():
    X = np.append(np.arange(999.0), 1e12)[:, None]
    for position in (500, 996.5):
        x, y = curve(plot_effects(model_of(X, Split(0, 0.0, 1.0, position)), X).axes[0])
        assert x.max() < 2000
        assert np.ptp(y) == pytest.approx(1)


def test_the_log_link_is_marked_in_factors():
    figure = plot_effects(model_of(TABLE, Split(0, 0.0, 3.0, 50, 30), link="log"), TABLE)
    ax = figure.axes[0]
    factors = [float(label.get_text()[1:]) for label in ax.get_yticklabels()]
    np.testing.assert_allclose(np.log(factors), ax.get_yticks())
    assert figure.get_suptitle() == "Factors on the prediction"


def test_one_class_of_several_and_awkward_names():
    X = pd.DataFrame({AWKWARD[2]: AWKWARD})
    split = Split(0, [1.0, 0, 0], [0, 0, 1.0], levels={code: code % 2 for code in range(6)})
    model = model_of(X, split, classes=["a", "b", "$_$"], link="softmax")
    plot_effects(model, X).canvas.draw()
    figure = plot_effects(model, X, output="$_$")
    figure.canvas.draw()
    assert figure.get_suptitle() == "Effects on the logit of $_$"
    with pytest.raises(ValueError, match="output"):
        plot_effects(model, X, output="z")


def test_a_constant_model_and_a_single_row():
    assert "splits on no column" in plot_effects(model_of(TABLE, 1.0), TABLE).get_supxlabel()
    _, y = curve(plot_effects(model_of(TABLE, Split(0, 0.0, 4.0, 50, 30)), TABLE[:1]).axes[0])
    assert np.ptp(y) == pytest.approx(4)
