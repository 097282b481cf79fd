"""Backfitting: Levenberg-Marquardt on the positions, widths and leaves together."""

from contextlib import suppress

import numpy as np

from softwood.stages.fuzzy.flow import Flow
from softwood.stages.fuzzy.prior import Prior
from softwood.stages.fuzzy.solver import newton_step

_MOST_TRIALS = 4
STATS = [0, 0]

def descend(flow: Flow, prior: Prior, steps: int, *, ramps: bool) -> Flow:
    """Take steps that lower the objective, until they gain little."""
    damping = prior.settings.damping if ramps else 1e-4
    objective = prior.objective(flow)
    for _ in range(steps):
        equations = flow.equations if ramps else flow.leaf_equations
        STATS[0] += ramps
        for _ in range(_MOST_TRIALS):
            with suppress(np.linalg.LinAlgError):
                STATS[1] += ramps
                draft, fall = newton_step(flow.draft, equations, prior, flow.sample.loss, damping)
                trial = flow.moved_to(draft)
                gain = objective - prior.objective(trial)
                if gain > 0:
                    break
                if 0 <= fall < prior.settings.tol:
                    return flow
            damping = max(damping * 8, 0.03)
        else:
            break
        flow, objective = trial, objective - gain
        damping *= 0.25 if gain > 0.6 * fall else 1 if gain > 0.25 * fall else 3
        damping = max(damping, 1e-4)
        if gain < prior.settings.tol:
            break
    return flow
