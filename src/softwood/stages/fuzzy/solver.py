"""One damped Newton step on a draft, with its leaves inside their bounds."""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtrs

from softwood.core.losses import Loss
from softwood.stages.fuzzy.draft import Draft
from softwood.stages.fuzzy.flow import NormalEquations
from softwood.stages.fuzzy.prior import Prior

_PINNING = 1e12
_LEAST_WIDTH, _MOST_WIDTH = 1e-9, 1e13


def newton_step(
    draft: Draft, equations: NormalEquations, prior: Prior, loss: Loss, damping: float, passes: int = 3, still: bool = False
) -> tuple[Draft, float]:
    """The draft after the step, and the fall in the objective that the model predicts."""
    system = _with_prior(draft, equations, prior, damping)
    values = draft.values.T
    lower, upper = loss.lower[:, None] - values, loss.upper[:, None] - values
    if still:
        lower = upper = np.zeros_like(values)
    leaf_step, ramp_step = bounded_solve(system, lower, upper, passes)
    fall = float(np.vdot(leaf_step, system.leaf_gradient) + ramp_step @ system.ramp_gradient)
    new_values = (values + leaf_step).T.clip(loss.lower, loss.upper)
    if not len(ramp_step):
        return draft.with_values(new_values), fall
    shift, steepening = ramp_step.reshape(2, -1)
    # The ramp turns about the share of the rows that it sends right, where most of them are.
    pivot = prior.right_share
    width = (draft.width * np.exp(-steepening.clip(-1.5, 1.5))).clip(_LEAST_WIDTH, _MOST_WIDTH)
    start = draft.start + pivot * draft.width - (pivot + shift + (pivot - 0.5) * steepening) * width
    return replace(draft, start=start, width=width, values=new_values), fall


def _with_prior(
    draft: Draft, equations: NormalEquations, prior: Prior, damping: float
) -> NormalEquations:
    scale = 1 / prior.dispersion
    leaf_gradient = equations.leaf_gradient * scale - draft.values.T @ prior.precision
    leaf_gram = equations.leaf_gram * scale + prior.precision
    np.einsum("cii->ci", leaf_gram)[...] *= 1 + damping * LEAFDAMP
    ramp_gradient, ramp_gram = equations.ramp_gradient * scale, equations.ramp_gram * scale
    if len(ramp_gradient):
        _, steepness, stiffness = prior.width_terms(draft.width)
        diagonal = ramp_gram.reshape(-1)[:: len(ramp_gram) + 1]
        ramp_gradient[len(steepness) :] -= stiffness * steepness
        diagonal[len(steepness) :] += stiffness
        diagonal[: len(steepness)] += 4 * prior.settings.anchor
        diagonal[len(steepness) :] += prior.settings.anchor * ANCH2
        diagonal *= 1 + damping
    return NormalEquations(
        leaf_gradient, leaf_gram, ramp_gradient, ramp_gram, equations.cross_gram * scale
    )

LEAFDAMP = 0.1
ANCH2 = 0.5

def bounded_solve(
    system: NormalEquations, lower: np.ndarray, upper: np.ndarray, passes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the quadratic with each leaf's step in [lower, upper], by block pivoting."""
    at_lower = (lower >= 0) & (system.leaf_gradient < 0)
    at_upper = (upper <= 0) & (system.leaf_gradient > 0)
    for _ in range(passes):
        pinned = np.where(at_lower, lower, upper)
        leaf_step, ramp_step = _solve(system, at_lower | at_upper, pinned)
        # A pinned leaf is held by a stiff spring, and so ends just beyond its bound if it pushes.
        below, above = leaf_step < lower, leaf_step > upper
        if (below == at_lower).all() and (above == at_upper).all():
            break
        at_lower, at_upper = below, above
    return leaf_step, ramp_step


def _solve(
    system: NormalEquations, is_pinned: np.ndarray, pinned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Eliminate each output's leaves, solve for the ramps, and substitute back."""
    n_outputs, n_leaves = system.leaf_gradient.shape
    springs = is_pinned * (_PINNING * system.leaf_gram.diagonal(axis1=1, axis2=2))
    grams = system.leaf_gram + springs[:, :, None] * np.eye(n_leaves)
    sides = np.concatenate(
        [system.cross_gram, (system.leaf_gradient + springs * pinned)[:, :, None]], axis=2
    )
    solved = np.array([_solve_definite(*pair) for pair in zip(grams, sides, strict=True)])
    if not len(system.ramp_gradient):
        return solved[:, :, 0], system.ramp_gradient
    flat = solved.reshape(n_outputs * n_leaves, -1)
    explained = system.cross_gram.reshape(len(flat), -1).T @ flat
    ramp_step = _solve_definite(
        system.ramp_gram - explained[:, :-1], system.ramp_gradient - explained[:, -1]
    )
    return solved[:, :, -1] - solved[:, :, :-1] @ ramp_step, ramp_step


def _solve_definite(gram: np.ndarray, side: np.ndarray) -> np.ndarray:
    _, solution, info = dposv(gram, side, lower=1)
    if info:
        raise np.linalg.LinAlgError("The damped system is not positive definite.")
    return solution
