"""Partitions, tables and their trees, against interpolation and brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import RegularGridInterpolator

from softwood.additive.priors import learnt_variances
from softwood.additive.pruning import purified
from softwood.additive.steps import best_steps
from softwood.additive.trees import tree_of
from softwood.core.columns import Column, Columns
from softwood.core.links import IDENTITY
from softwood.core.terms import Partition, Term, outputs_of, table_at, table_sums
from softwood.propagation.dense import soft_outputs

NONE = np.zeros(0)
COLUMNS = Columns((Column("a"), Column("b"), Column("c", "category", tuple("pqrs"))))


def random_term(generator, partitions, n_outputs=2):
    shape = tuple(map(len, partitions))
    weights = generator.dirichlet(np.ones(np.prod(shape))).reshape(shape)
    return Term(tuple(partitions), generator.normal(size=(n_outputs, *shape)), weights)


@pytest.mark.parametrize("n_rows", [50, 5000])
def test_a_map_is_bilinear_between_its_knots_and_flat_beyond(n_rows):
    generator = np.random.default_rng(0)
    knots = [np.sort(generator.normal(size=n)) for n in (7, 4)]
    term = random_term(generator, [Partition(j, one, NONE) for j, one in enumerate(knots)])
    x = 2 * generator.normal(size=(2, n_rows))
    inside = np.column_stack([v.clip(k[0], k[-1]) for v, k in zip(x, knots, strict=True)])
    expected = RegularGridInterpolator(knots, np.moveaxis(term.values[:, :-1, :-1], 0, -1))(inside)
    assert_allclose(outputs_of([term], dict(enumerate(x))).T, expected, atol=1e-12)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 9), st.sets(st.sampled_from([-9.0, 0.0, 99.0])))
def test_the_tree_gives_what_the_terms_give_and_sums_are_their_transpose(seed, n_knots, codes):
    generator = np.random.default_rng(seed)
    a = Partition(0, np.sort(generator.normal(size=n_knots)), np.array(sorted(codes)))
    b, c = Partition(1, np.arange(3.0), NONE), Partition(2, NONE, np.arange(4.0))
    terms = [random_term(generator, one) for one in ([a], [b], [c], [a, b], [a, c], [b, c])]
    x = np.vstack([2 * generator.normal(size=(2, 200)), generator.integers(4, size=200)])
    x[0, :60] = generator.choice([-9, -8.999, 0, 1e-3, 99, 100], 60)
    x[generator.random(x.shape) < 0.1] = np.nan
    tree = tree_of(np.array([1.0, -2.0]), terms, COLUMNS, IDENTITY, 10.0)
    expected = outputs_of(terms, dict(enumerate(x))).T + np.array([1, -2])
    assert_allclose(soft_outputs(tree, x.T), expected, atol=1e-9)
    assert_allclose(tree.weight[tree.roots], 10)

    per_row = generator.normal(size=(2, 200))
    for term in terms:
        hats = [one.hats(x[one.column]) for one in term.partitions]
        sums = table_sums(per_row, hats, term.weights.shape)
        assert np.vdot(sums, term.values) == pytest.approx(
            np.vdot(per_row, table_at(term.values, hats))
        )


def test_a_purified_map_is_the_residual_of_a_weighted_additive_fit():
    partitions = [Partition(j, np.arange(n, dtype=float), NONE) for j, n in enumerate((4, 3))]
    term = random_term(np.random.default_rng(0), partitions, 1)
    pure, (first, second) = purified(term, [False, False])
    design = np.hstack([np.eye(5).repeat(4, axis=0), np.tile(np.eye(4), (5, 1))])
    root, values = np.sqrt(term.weights.ravel()), term.values.ravel()
    fitted = design @ np.linalg.lstsq(design * root[:, None], values * root)[0]
    assert_allclose(pure.values.ravel(), values - fitted, atol=1e-6)
    assert_allclose(pure.values + first[:, :, None] + second[:, None], term.values)


def test_a_step_is_the_best_of_all_places_by_least_squares():
    generator = np.random.default_rng(0)
    x = np.sort(generator.random(400))
    y = np.sin(3 * x) + 5 * (x > 0.6) + generator.normal(size=400)
    known = np.array([x, x**2])
    errors = [np.linalg.lstsq(np.c_[x**0, known.T, x > cut], y)[1][0] for cut in x[:-1]]
    below, above, _ = best_steps(x, known, -y[None], np.ones(400), 1.0)
    assert [*below, *above] == x[np.argmin(errors) :][:2].tolist()


@pytest.mark.parametrize("n_real", [5, 200])
def test_groups_of_a_kind_share_their_strength_only_if_many_matter(n_real):
    generator, information = np.random.default_rng(0), 1000.0
    truth = np.where(np.arange(200) < n_real, 0.1 if n_real == 200 else 1, 0)
    observed = (
        truth * generator.choice([-1, 1], 200) + generator.normal(size=200) / information**0.5
    )
    observed[-1] = 0
    df = np.full((1, 200), information / (information + 1))
    kinds, sizes = np.zeros(200, np.intp), np.ones(200, np.intp)
    found = learnt_variances(observed * df, df, np.ones(200), sizes, kinds, np.zeros(1))
    kept = found * information / (1 + found * information)
    assert np.median(kept[:n_real]) > 0.85
    assert kept[-1] > 0.7 if n_real == 200 else kept[-1] < 0.1
