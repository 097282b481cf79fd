from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.optimize import lsq_linear

from softwood.fuzzy.descent import Moves, descend
from softwood.fuzzy.flow import Flow
from softwood.fuzzy.refitting import refit_leaves
from softwood.fuzzy.solver import Factors
from tests.sample_drafts import TASKS, for_seeds, random_fit


def test_eliminating_each_output_solves_the_whole_system():
    flow, prior = random_fit(0, "four classes")
    system = prior.posterior(flow.draft, flow.equations)
    cross = np.vstack(system.cross_gram)
    whole = np.block([[block_diag(*system.leaf_gram), cross], [cross.T, system.ramp_gram]])
    factors = Factors(system, 0.0, np.zeros(system.leaf_gradient.shape, dtype=bool))
    gradient = np.append(system.leaf_gradient, system.ramp_gradient)
    assert_allclose(np.append(*factors.step()), np.linalg.solve(whole, gradient), atol=1e-8)

    n_leaves = flow.draft.shape.n_leaves
    of_second = np.r_[n_leaves : 2 * n_leaves, len(cross) : len(whole)]
    root = factors.whiten(1, np.eye(len(of_second)))
    assert_allclose(root.T @ root, np.linalg.inv(whole)[np.ix_(of_second, of_second)], atol=1e-8)


@for_seeds
def test_refitting_is_bounded_least_squares(seed):
    flow, prior = random_fit(seed, n_tests=10)
    tight = replace(flow.sample.loss, lower=np.array([-0.2]), upper=np.array([0.3]))
    sample = replace(flow.sample, loss=tight)
    flow = Flow(flow.draft.with_values(flow.draft.values.clip(-0.2, 0.3)), sample)
    root = np.sqrt(sample.weight / prior.dispersion)
    ridge = np.sqrt(prior.contrast_precision)[:, None] * prior.contrasts
    design = np.vstack([(flow.at_leaves * root).T, ridge])
    wanted = np.append(sample.target[0] * root, np.zeros(len(ridge)))
    truth = lsq_linear(design, wanted, (-0.2, 0.3), method="bvls", tol=1e-14)
    assert truth.active_mask.any()
    assert_allclose(refit_leaves(flow, prior).draft.values[:, 0], truth.x, atol=1e-6)


@pytest.mark.parametrize("ramps", [False, True])
@pytest.mark.parametrize("task", TASKS)
@for_seeds
def test_refitting_and_backfitting_lower_their_objective_at_every_step(task, ramps, seed):
    flow, prior = random_fit(seed, task)
    flows = [flow, *descend(flow, prior, Moves(ramps))]
    assert len(flows) > 1
    assert (np.diff([prior.objective(each) for each in flows]) < 0).all()
    loss, values = flow.sample.loss, flows[-1].draft.values
    assert ((loss.lower <= values) & (values <= loss.upper)).all()
