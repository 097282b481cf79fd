import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from softwood import (
    SyntheticClassification,
    SyntheticRegression,
    threshold_spread,
    variance_sources,
)
from softwood.estimators.crisp import CrispTreeClassifier, CrispTreeRegressor

STUMP = CrispTreeRegressor(max_depth=1, pruning=None)


def test_a_clean_step_is_found_to_within_the_gap_between_rows():
    step = SyntheticRegression(lambda X: X[:, 1] > 0.3, inputs=2, noise=0)
    found = threshold_spread(STUMP, step, n_train=100, n_sets=300)
    assert (found.column, found.share) == ("x1", 1)
    assert found.mean == pytest.approx(0.3, abs=0.002)
    # Half the difference of two exponential gaps, each of mean 1 / 100.
    assert found.std == pytest.approx(0.01 / np.sqrt(2), rel=0.2)


def test_a_root_without_a_cut_has_no_threshold():
    table = pd.DataFrame({"c": ["a", "b"] * 10})
    with pytest.raises(ValueError, match="No numeric column"):
        threshold_spread(STUMP, table, [0, 1] * 10, n_sets=3)


def coins(n_rows, generator):
    return generator.integers(2, size=(n_rows, 2))


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("leaves", SyntheticRegression(lambda X: 9 * X[:, 0], coins)),
        ("thresholds", SyntheticRegression(lambda X: X[:, 0] > 0.5, noise=0)),
        ("structure", SyntheticRegression(lambda X: X.sum(axis=1), coins, noise=0)),
    ],
)
def test_finds_the_one_source_that_a_problem_has(source, problem):
    found = variance_sources(STUMP, problem, n_sets=20, n_train=200)
    assert found[source] == pytest.approx(1, abs=0.04)
    assert found.leaves + found.thresholds + found.structure == pytest.approx(1)


def test_the_leaves_of_a_weighted_classifier_vary_as_in_a_fresh_fit():
    problem = SyntheticClassification(lambda X: 0.1 + 0.7 * X[:, 0], coins)
    model = CrispTreeClassifier(max_depth=1, pruning=None, class_weight="balanced")
    assert variance_sources(model, problem, n_sets=10).leaves == pytest.approx(1)


def test_only_a_crisp_tree_has_these_sources():
    with pytest.raises(TypeError, match="crisp tree"):
        variance_sources(DecisionTreeRegressor(), SyntheticRegression(np.sin))
