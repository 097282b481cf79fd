import numpy as np
import pytest

from softwood.fuzzy import rescoring
from softwood.fuzzy.passes import right_shares, values_read
from softwood.fuzzy.screening import Ramps, global_residuals, screen, screened_candidates
from tests.sample_fits import random_state


@pytest.mark.parametrize("seed", range(4))
def test_gains_are_those_of_refitting_all_leaves(seed, monkeypatch):
    monkeypatch.setattr(rescoring, "_DAMPING", 0)
    state = random_state(seed, n_splits=2, gap_penalty=0)
    rows, sample, objective = state.rows, state.sample, state.objective
    residuals, ramps = global_residuals(state), Ramps.of(sample.inputs, state.settings)
    found = screen(sample.inputs, ramps, residuals, np.ones(5))
    candidates = screened_candidates(state, residuals, ramps, found, np.arange(5), np.arange(5) % 2)
    splits, memberships = candidates.splits, residuals.memberships[candidates.at_node]
    scores = rescoring.Rescoring(state, rows.leaf_equations, candidates, residuals)
    shares = right_shares(sample.inputs, splits, values_read(sample.inputs, splits))
    basis = memberships * (shares - scores.centre[:, None])

    def least_objective(chosen):
        design, weight = (
            np.vstack([rows.at_leaves, basis[chosen]]),
            sample.weight / objective.dispersion,
        )
        precision = np.diag(
            np.append(np.zeros(3), objective.settings.ridge + splits.level_ridge[chosen])
        )
        precision[:3, :3] = objective.precision
        moments = design @ (weight * sample.target[0])
        return -moments @ np.linalg.solve((design * weight) @ design.T + precision, moments)

    for index, gain in enumerate(scores.gains()):
        assert gain == pytest.approx(least_objective([]) - least_objective([index]), rel=1e-5)
    scores.take(0)
    for index, gain in list(enumerate(scores.gains()))[1:]:
        assert gain == pytest.approx(least_objective([0]) - least_objective([0, index]), rel=1e-5)
