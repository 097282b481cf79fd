import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.optimize import lsq_linear, minimize

from softwood.fuzzy.constraints import LeafOrder
from softwood.fuzzy.solver import Cholesky, bounded_step, gradient_of
from tests.sample_fits import TASKS, for_seeds, random_state


def system_and_matrix(state):
    system = state.objective.system(state.rows, state.rows.equations)
    cross = np.concatenate(system.cross_hessian)
    return system, np.block(
        [[block_diag(*system.leaf_hessian), cross], [cross.T, system.ramp_hessian]]
    )


@pytest.mark.parametrize("task", TASKS)
@for_seeds(4)
def test_a_bounded_step_is_bounded_least_squares(task, seed):
    system, matrix = system_and_matrix(random_state(seed, task))
    root, bound = np.linalg.cholesky(matrix), np.full(len(matrix), 0.2)
    target = -np.linalg.solve(root, gradient_of(system))
    truth = lsq_linear(root.T, target, (-bound, bound), method="bvls", tol=1e-14)
    assert truth.active_mask.any()
    assert_allclose(bounded_step(system, -bound, bound, 0, 500), truth.x, atol=1e-6)


@for_seeds(4)
def test_whitening_gives_the_covariance(seed):
    system, matrix = system_and_matrix(random_state(seed))
    of_leaves, of_ramps = np.split(np.eye(len(matrix)), [6])
    root = Cholesky(system, 0, None).whiten(0, of_leaves, of_ramps)
    assert_allclose(root.T @ root, np.linalg.inv(matrix), atol=1e-9)


@for_seeds(8)
def test_an_ordered_step_solves_the_quadratic_programme(seed):
    state = random_state(seed)
    order = LeafOrder.of(state.tree, np.array([1, -1, 1, -1, 0]))
    system, matrix = system_and_matrix(state)
    values, gradient, free = state.tree.values, gradient_of(system), np.full(len(matrix), 1e9)
    lower, higher = (order.lower.T @ order.higher).nonzero()

    def slack(step):
        leaves = values[:, 0] + step[:6]
        return leaves[higher] - leaves[lower]

    def quadratic(step):
        return (gradient @ step + step @ matrix @ step / 2) / 100

    truth = minimize(quadratic, 0 * free, constraints={"type": "ineq", "fun": slack}, tol=1e-12)
    step = bounded_step(system, -free, free, 0, 1, order, values)
    assert slack(step).min() > -1e-6
    assert quadratic(step) == pytest.approx(truth.fun, abs=1e-5)
