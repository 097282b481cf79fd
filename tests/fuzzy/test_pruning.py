from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softwood.fuzzy.fit import Fitter
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.pruning import Pruner
from softwood.fuzzy.tree import Splits
from tests.sample_fits import N_NUMBERS, TASKS, for_seeds, random_state


@pytest.mark.parametrize("n_trees", [1, 2])
@for_seeds(5)
def test_each_subtree_has_the_leaves_of_a_fresh_ridge_fit(n_trees, seed):
    state = random_state(seed, n_trees=n_trees)
    pruner, sample, objective = Pruner(state), state.sample, state.objective
    weight = sample.weight / objective.dispersion
    with mock.patch("softwood.fuzzy.pruning._JITTER", 0):
        subtrees = list(pruner.subtrees())
    assert [subtree.kept.sum() for subtree in subtrees] == [5, 4, 3, 2, 1, 0]
    for subtree in subtrees:
        live = np.append(subtree.kept, [True] * n_trees)
        basis = pruner.basis[live]
        matrix = (basis * weight) @ basis.T + np.diag(objective.contrast_precision[live])
        truth = np.linalg.solve(matrix, basis @ (weight * sample.target[0]))
        assert_allclose(subtree.coefficients[0, live], truth, atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
@for_seeds(3)
def test_a_contracted_tree_has_its_subtrees_output(task, seed):
    state = random_state(seed, task, n_trees=3)
    pruner = Pruner(state)
    for subtree in pruner.subtrees():
        output = ForwardPass(pruner.tree(subtree), state.sample).output
        assert_allclose(output, pruner.output(subtree.coefficients), atol=1e-8)


def test_a_root_whose_subtrees_say_the_same_is_removed():
    state = random_state(0, n_splits=1)
    state = state.on(state.tree.with_splits(feature=np.array([1])))
    splits = Splits.on(np.full(2, N_NUMBERS))
    splits.level_shares[0] = splits.level_shares[1] = np.array([0.5, 0, 0.25, 0.5, 0.75, 1, 0.5])
    fitter = Fitter(state.settings, state.constraints)
    state = fitter.backfit(state.on(state.tree.split([1, 2], splits, np.zeros((2, 2, 1)))), 0)
    lifted = fitter.lift(state)
    assert lifted.tree.splits.feature.tolist() == [N_NUMBERS]
