"""Every fast path against the frontier, which follows the definition entry by entry."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from softwood.core.bins import Bins
from softwood.core.splits import NEW_LABEL
from softwood.core.tree import weighted_sum
from softwood.propagation import bitplanes
from softwood.propagation.frontier import frontier_outputs
from softwood.propagation.prediction import outputs
from tests.sample_trees import SEEDS, Split, build_tree, chain, examples

N_LABELS = 6


def random_tree(rng, n_leaves, n_outputs, softness):
    """Column 3 holds categories. Positions repeat, and some rows lie exactly on them."""
    parts = list(rng.normal(size=(n_leaves, n_outputs)))
    while len(parts) > 1:
        left, right = (parts.pop(rng.integers(len(parts))) for _ in range(2))
        node = Split(int(rng.integers(4)), left, right, right_weight=rng.uniform(0.1, 0.9))
        node.missing = rng.integers(2) if node.column else rng.random()
        if rng.random() < 0.1:
            node.position, node.missing = np.inf, 1.0
        elif node.column == 3:
            listed = range(N_LABELS - (rng.random() < 0.1))
            node.levels = {code: rng.random() if softness else rng.integers(2) for code in listed}
        else:
            node.position, node.width = rng.integers(20) / 20, softness * node.column
        parts.append(node)
    return build_tree(*parts)


def random_rows(rng, n_rows):
    values = rng.integers(-2, 42, (n_rows, 4)) / 40
    values[:, 3] = rng.integers(N_LABELS, size=n_rows)
    values[rng.random(values.shape) < 0.05] = np.nan
    values[rng.random(n_rows) < 0.05, 2:] = NEW_LABEL
    return values


def check(tree, values):
    together = outputs(tree, values)
    assert_allclose(together[:150], frontier_outputs(tree, values[:150]), atol=1e-10)
    for n_rows in (1, 5, 100):
        assert_array_equal(outputs(tree, values[-n_rows:]), together[-n_rows:])


@examples(25)
@given(SEEDS, st.sampled_from([1, 2, 5, 12, 25, 50]), st.sampled_from([1, 3]))
def test_a_sum_of_soft_and_crisp_trees_gives_the_same_bits_in_any_batch(seed, n_leaves, n_outputs):
    rng = np.random.default_rng(seed)
    softnesses = rng.permutation([0] * 10 + [0.2] * rng.integers(3))
    trees = [random_tree(rng, n_leaves, n_outputs, softness) for softness in softnesses]
    check(weighted_sum(trees, rng.random(len(trees))), random_rows(rng, 1100))


@examples(12)
@given(SEEDS, st.sampled_from([1, 3]), st.sampled_from([1, 2]))
def test_a_dual_bagged_tree_gives_the_same_bits_in_any_batch(seed, n_outputs, n_trees):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, 80, n_outputs, 0.1) for _ in range(n_trees)]
    check(replace(weighted_sum(trees, [1] * n_trees), noise="gaussian"), random_rows(rng, 1100))


def test_many_trees_and_many_rows_go_through_in_groups_and_blocks():
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, 3, 1, 0.1 * (index < 2)) for index in range(300)]
    check(weighted_sum(trees, np.ones(300)), random_rows(rng, 17_000))


def test_bit_planes_leave_only_the_rows_that_take_both_branches():
    tree = build_tree(Split(0, 1, 2, 0.5, missing=1), Split(1, 10, 20, levels={0: 0, 2: 1}))
    values = np.array([[0.5, 0], [np.nan, 2], [1, 1], [1, np.nan], [1, NEW_LABEL], [1, 7]])
    found, split = bitplanes.crisp_sum_outputs(tree, values)
    assert_array_equal(found[:2, 0], [11, 22])
    assert_array_equal(split, [2, 3, 4, 5])


def test_a_deep_soft_tree_needs_no_recursion():
    tree = build_tree(chain(1500, width=0.5), 0.0)
    assert_allclose(outputs(tree, np.array([[700.0]])), 700)


@pytest.mark.parametrize(
    "cuts",
    [[], [3.0], [-1e308, 0, 1e308], [0, 5e-324], np.arange(100.0), 1.5 ** np.arange(200.0)],
    ids=len,
)
def test_bins_agree_with_searchsorted(cuts):
    cuts = np.array(cuts, dtype=float)
    x = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    x = np.resize(np.append(x, [-1.7e308, 0, 1.7e308]), 1000)
    assert_array_equal(Bins(cuts).find(x), cuts.searchsorted(x))
