"""A classifier's intervals hold the true probability, and narrow as evidence grows."""

import numpy as np
import pytest
import risks
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binomtest, norm

from softwood import FuzzyTreeClassifier, export_text, rules_table
from softwood.uncertainty.probabilities import _WIDENING


@pytest.mark.parametrize(
    "options", [{}, {"max_leaf_nodes": 6}, {"max_trees": None}, {"criterion": "squared_error"}]
)
def test_rows_and_leaves_are_covered_with_selection_included(options):
    runs = [risks.coverage(name, 800, seed, **options) for name in risks.TRUTHS for seed in (0, 1)]
    assert np.mean([run["rows"] for run in runs]) >= 0.85
    if "max_trees" not in options:
        assert np.mean([run["leaves"] for run in runs]) >= 0.85


def test_intervals_narrow_as_rows_are_added():
    few, many = (risks.coverage("ramps", n_rows, 0)["width"] for n_rows in (500, 8000))
    assert many < few / 2.5


@pytest.mark.parametrize("cases", [[80, 45], [80, 60]], ids=["mixed", "pure"])
def test_two_groups_get_wilsons_interval_widened(cases):
    sizes = np.array([400, 60])
    X, y = [[0], [1], [0], [1]], [0, 0, 1, 1]
    counts = np.concatenate([sizes - cases, cases])
    model = FuzzyTreeClassifier().fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    level = 2 * norm.cdf(_WIDENING * norm.ppf(0.975)) - 1
    tests = map(binomtest, cases, sizes)
    expected = [test.proportion_ci(level, method="wilson") for test in tests]
    found = model.predict_proba_interval([[0], [1]], confidence=0.95)
    assert_allclose(found[:, 1], expected, atol=0.025)
    assert_allclose(found[:, 0], 1 - found[:, 1, ::-1])


def test_the_misfit_is_the_spread_of_the_log_odds_that_the_tree_leaves_out():
    generator = np.random.default_rng(0)
    X = generator.choice([-1.0, 1.0], (20_000, 3))
    y = generator.random(20_000) < expit(X[:, 0] + 0.5 * X[:, 1])
    assert FuzzyTreeClassifier(max_depth=1).fit(X, y).misfit_std_ == pytest.approx(0.5, abs=0.05)
    assert FuzzyTreeClassifier().fit(X, y).misfit_std_ < 0.06


def test_a_leaf_shows_the_interval_of_its_rows_without_the_misfit():
    X, y, _ = risks.draw("steps", 2000, np.random.default_rng(0))
    model = FuzzyTreeClassifier().fit(X, y)
    rows = X[model.memberships(X).argmax(axis=0)]
    leaves = [[leaf["low(1)"], leaf["high(1)"]] for leaf in rules_table(model)]
    model.misfit_std_ = 0.0
    assert_allclose(leaves, model.predict_proba_interval(rows)[:, 1])
    for low, high in leaves:
        assert f"({100 * low:.0f}\N{EN DASH}{high:.0%})" in export_text(model)


@pytest.mark.parametrize("confidence", [0, 1, 90, "0.9"])
def test_the_confidence_must_be_a_share(confidence):
    model = FuzzyTreeClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="`confidence` must be between 0 and 1"):
        model.predict_proba_interval([[0]], confidence)
