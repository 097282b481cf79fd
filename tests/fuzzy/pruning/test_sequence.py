import numpy as np
import pytest
from numpy.testing import assert_allclose

from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.pruning import Pruner
from tests.sample_fits import TASKS, for_seeds, random_state


@pytest.mark.parametrize("n_trees", [1, 2])
@for_seeds(5)
def test_each_subtree_has_the_leaves_of_a_fresh_ridge_fit(n_trees, seed):
    state = random_state(seed, n_trees=n_trees)
    pruner, sample, objective = Pruner(state), state.sample, state.objective
    weight = sample.weight / objective.dispersion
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
