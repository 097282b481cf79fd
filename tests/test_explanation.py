from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

from softwood import FuzzyTreeClassifier, explain
from softwood.core.splits import NEW_LABEL
from softwood.data.encoding import encode
from softwood.propagation import prediction
from tests.sample_trees import SEEDS, Split, chain, examples, mixed_table, model_of, random_model

TABLE = mixed_table()
ROWS = mixed_table(12, seed=1).replace({"town": {"Dike": "Elgin"}})
NOISES = st.sampled_from([None, None, "gaussian", "uniform"])


def enumerated_shapley_values(tree, row):
    """By the definition. A split treats an unknown column as it does a new label."""
    n = len(row)
    coalitions = np.array(list(product([False, True], repeat=n)))
    worth = prediction.outputs(tree, np.where(coalitions, row, NEW_LABEL))
    values = []
    for known in coalitions.T:
        weights = [1 / (n * comb(n - 1, size)) for size in coalitions[~known].sum(axis=1)]
        values.append(weights @ (worth[known] - worth[~known]))
    return np.array(values)


@given(SEEDS, NOISES)
@examples(40)
def test_contributions_are_the_shapley_values(seed, noise):
    model = random_model(TABLE, seed, noise=noise)
    found = explain(model, ROWS).contributions.reshape(*ROWS.shape, -1)
    truth = [enumerated_shapley_values(model.tree_, row) for row in encode(model.columns_, ROWS)]
    np.testing.assert_allclose(found, np.array(truth)[..., -found.shape[2] :], atol=1e-12)


def test_a_chain_over_many_columns_matches_enumeration():
    X = np.random.default_rng(0).uniform(5, 60, (3, 11))
    model = model_of(X, chain(40, width=30, n_columns=11))
    truth = [enumerated_shapley_values(model.tree_, row)[:, 0] for row in X]
    np.testing.assert_allclose(explain(model, X).contributions, truth, atol=1e-11)


@given(SEEDS, st.booleans())
@examples(40)
def test_explanations_sum_to_the_prediction(seed, crisp):
    model = random_model(TABLE, seed, crisp=crisp)
    result = explain(model, ROWS)
    total = result.baseline + result.contributions.sum(axis=1)
    np.testing.assert_allclose(total, result.output, atol=1e-12)
    if result.unit == "prediction":
        np.testing.assert_array_equal(result.output, model.predict(ROWS))
        return
    chances = model.predict_proba(ROWS)
    if result.unit == "logit":
        total = np.exp(total) / np.exp(total).sum(axis=1, keepdims=True)
    total = expit(total) if result.unit == "log-odds" else total
    np.testing.assert_allclose(total, chances if total.ndim == 2 else chances[:, 1], atol=1e-12)
    assert result.output_names == model.classes_.tolist()[-len(result.output_names) :]


@given(SEEDS)
@examples(40)
def test_contributions_in_probability_units_sum_to_the_probability(seed):
    model = random_model(TABLE, seed)
    if not hasattr(model, "classes_"):
        with pytest.raises(ValueError, match="unit"):
            explain(model, ROWS, unit="probability")
        return
    result, chances = explain(model, ROWS, unit="probability"), model.predict_proba(ROWS)
    total = result.baseline + result.contributions.sum(axis=1)
    np.testing.assert_allclose(total, chances if total.ndim == 2 else chances[:, 1], atol=1e-12)
    if total.ndim == 2:  # what a column gives to one class, it takes from the others
        np.testing.assert_allclose(result.contributions.sum(axis=2), 0, atol=1e-12)


@pytest.mark.parametrize("size", [1e-3, 1, 40])
def test_probability_units_keep_the_proportions_of_the_log_odds(size):
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    trees = Split(0, -size, size, 0.5), Split(1, -size, size, 0.5)
    model = model_of(X, *trees, classes=[0, 1], link="logistic")
    found = explain(model, X, unit="probability").contributions
    agreeing = (expit(2 * size) - 0.5) / 2
    # Where the two cancel, the slope is that of the logistic function at zero.
    expected = (2 * X - 1) * np.array([agreeing, size / 4, size / 4, agreeing])[:, None]
    np.testing.assert_allclose(found, expected)


def test_the_log_link_is_explained_in_factors_or_in_the_targets_units(axes):
    X = np.array([[0.0, 0], [1, 1]])
    trees = Split(0, np.log(5), np.log(20), 0.5), Split(1, -np.log(4), np.log(4), 0.5)
    model = model_of(X, *trees, link="log")
    result = explain(model, X)
    np.testing.assert_allclose(np.exp(result.contributions[1]), [2, 4])
    notes = [
        text.get_text().lstrip("\N{MULTIPLICATION SIGN}") for text in result.plot(1, ax=axes).texts
    ]
    assert notes == ["4", "2", "10", "80"]
    result = explain(model, X, unit="prediction")
    assert result.baseline == pytest.approx(10)
    np.testing.assert_allclose(result.contributions[1], [70 / 3, 140 / 3])


@pytest.mark.filterwarnings("ignore")
def test_shaps_plots_take_the_result():
    shap = pytest.importorskip("shap")
    tree = Split(1, [1.0, 0, 0], Split(0, [0, 1.0, 0], [0, 0, 1.0], 50, 20), levels={0: 0, 1: 1})
    result = explain(model_of(TABLE, tree, classes=["a", "b", "c"], link="softmax"), ROWS)
    converted = result.to_shap()[:, :, "b"]
    np.testing.assert_array_equal(converted.values, result.contributions[..., 1])
    ax = shap.plots.waterfall(converted[0], show=False)
    assert "Ames = town" in [label.get_text() for label in ax.figure.axes[0].get_yticklabels()]


@pytest.mark.parametrize(("width", "noise"), [(0, None), (3, None), (40, "gaussian")])
def test_a_very_deep_tree(width, noise):
    X = np.array([[17.0, 4000], [4990, 5000], [np.nan, 300]])
    model = model_of(X, chain(5000, width, n_columns=2), noise=noise)
    result = explain(model, X)
    np.testing.assert_allclose(result.baseline + result.contributions.sum(axis=1), model.predict(X))
    assert result.baseline == pytest.approx(2500)


@pytest.mark.parametrize(("shift", "scale"), [(1e8, 1), (0, 1e-12), (0, 1e300)])
def test_the_targets_units_do_not_matter(shift, scale):
    model = model_of(TABLE, Split(0, 1.0, Split(5, 2.0, 4.0, 4, 3), 50, 40))
    plain = explain(model, ROWS).contributions
    model.tree_ = replace(model.tree_, value=model.tree_.value * scale + shift)
    np.testing.assert_allclose(explain(model, ROWS).contributions / scale, plain, atol=1e-14)


def test_many_rows_match_one_at_a_time_and_sparse_input():
    X = np.random.default_rng(0).uniform(-20, 60, (1500, 8)).clip(0)
    model = model_of(X, chain(63, width=20, n_columns=8))
    together = explain(model, sparse.csr_array(X)).contributions
    for row in (0, 700, 1499):
        np.testing.assert_allclose(explain(model, X[[row]]).contributions[0], together[row])


def test_leaves_list_what_carried_a_row_even_if_X_changes():
    X = np.array([[10.0], [0], [20]])
    result = explain(model_of(X, Split(0, 4.0, Split(0, 8.0, 9.0, 15), 9, 4)), X)
    X[0] = 99
    assert [(r["membership"], r["rule"], r["value"]) for r in result.leaves(0)] == [
        (0.75, "x0 ≤ 15 and x0 is high (≥ 11 fading to 7)", 8),
        (0.25, "x0 is low (≤ 7 fading to 11)", 4),
    ]


def test_the_waterfall_runs_from_the_baseline_to_the_output(axes):
    X = np.random.default_rng(0).uniform(0, 30, (5, 8))
    result = explain(model_of(X, chain(16, width=40, n_columns=8)), X)
    bars = result.plot(2, max_columns=4, ax=axes).patches
    assert bars[0].get_x() == pytest.approx(result.baseline)
    assert bars[-1].get_x() + bars[-1].get_width() == pytest.approx(result.output[2])
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert names[1].startswith(f"x{np.abs(result.contributions[2]).argmax()} = ")
    assert names[-2:] == ["5 other columns", "this row"]


def test_the_waterfall_names_the_class_and_keeps_text_as_text(axes):
    X = TABLE[["town"]].rename(columns={"town": "$x^{$"})
    split = Split(0, [2.0, 0, 0], [0, 0, 2.0], levels={0: 1.0, 1: 0.0})
    explain(model_of(X, split, classes=["a", "b", "$_$"], link="softmax"), X).plot(0, ax=axes)
    axes.figure.canvas.draw()
    assert axes.get_xlabel() == "logit of $_$"
    assert axes.get_yticklabels()[1].get_text() == "$x^{$ = Ames"
    assert axes.texts[-1].get_text() == "2 (79%)"


@pytest.mark.parametrize("options", [{"row": 12}, {"output": "z"}, {"max_columns": 0}])
def test_bad_plot_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        explain(model_of(TABLE, 1.0), ROWS).plot(**options)


def test_reordered_columns_are_refused():
    with pytest.raises(ValueError, match="rooms stands where size was"):
        explain(model_of(TABLE, 1.0), ROWS.iloc[:, ::-1])


def test_in_probability_units_the_baseline_is_the_mean_prediction():
    r = np.random.default_rng(0)
    X = r.normal(size=(3000, 4))
    model = FuzzyTreeClassifier().fit(X, 3 * X[:, 0] + X[:, 1] + r.logistic(size=3000) > 5.5)
    chances, weight = model.predict_proba(X)[:, 1], r.random(50)
    for passed, mean in (
        (None, chances.mean()),
        (weight, np.average(chances[:50], weights=weight)),
    ):
        result = explain(model, X[:50], sample_weight=passed, unit="probability")
        assert result.baseline == pytest.approx(mean)
        np.testing.assert_allclose(
            mean + result.contributions.sum(axis=1), chances[:50], atol=1e-12
        )
        assert not result.contributions[:, model.feature_importances_ == 0].any()


def test_weights_make_the_baseline_the_mean_of_the_given_rows():
    model, weight = model_of(TABLE, Split(0, 0.0, 8.0, 50, 20)), np.arange(len(ROWS))
    result = explain(model, ROWS, sample_weight=weight)
    assert result.baseline == pytest.approx(np.average(model.predict(ROWS), weights=weight))
    np.testing.assert_allclose(result.baseline + result.contributions[:, 0], model.predict(ROWS))


@pytest.mark.filterwarnings("ignore")
def test_shaps_scatter_plot_shows_dates_as_years():
    shap = pytest.importorskip("shap")
    table = mixed_table(300)
    converted = explain(model_of(table, Split(4, 0.0, 1.0, 1.61e9, 1e7)), table).to_shap()
    assert str(converted.display_data[0, 4]) == str(table["sold"][0].date())
    ticks = shap.plots.scatter(converted[:, "sold"], show=False).get_xticks()
    assert len(ticks) < 12
    assert 2019 <= ticks.min() < ticks.max() <= 2023
