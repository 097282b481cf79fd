"""Levenberg-Marquardt descent of a draft's objective, which never rises.

The output is linear in a ramp's parameters until a row crosses one of the ramp's ends. Where many
rows share a value, one such crossing can spoil a step for the whole tree. After a poor step, the
ends that rows crossed are therefore stiffened, by as much as would have foreseen the damage, and
the other parameters keep their pace.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from softwood.fuzzy.draft import Draft
from softwood.fuzzy.flow import Flow, NormalEquations, Passage, unclipped_shares
from softwood.fuzzy.prior import Prior
from softwood.fuzzy.solver import bounded_step, stepped

Rows = TypeVar("Rows", bound=Passage)

_MOST_TRIALS = 4
_LEAST_GAIN, _LEAST_GAIN_SHARE = 0.3, 0.003
_FIRST_DAMPING = 0.01
_LEAST_DAMPING, _LEAST_DAMPING_AFTER_FAILURE = 1e-4, 0.03
_POOR, _GOOD = 0.25, 0.6


@dataclass(frozen=True)
class Moves:
    """What a descent may move, and how closely it solves for the bounds."""

    ramps: bool
    leaves: bool = True
    exact: bool = False


def descend(flow: Rows, prior: Prior, moves: Moves) -> Iterator[Rows]:
    """Yield the flow after each step, until steps gain little."""
    loss = flow.sample.loss
    least_gain = max(_LEAST_GAIN, _LEAST_GAIN_SHARE * flow.deviance / prior.dispersion)
    tolerance = 1e-6 if moves.exact else least_gain
    ramps = moves.ramps and flow.draft.shape.n_tests > 0
    damping = _FIRST_DAMPING if ramps else 0.0 if moves.exact else _LEAST_DAMPING
    objective, stiffness = prior.objective(flow), np.zeros((2, flow.draft.shape.n_tests))
    while True:
        draft = flow.draft
        system = prior.posterior(draft, flow.equations if ramps else flow.leaf_equations)
        if not moves.leaves:
            system.leaf_gradient[:] = system.cross_gram[:] = 0
        length = 1.0
        for failures in range(_MOST_TRIALS):
            stiffened = _stiffened(system, stiffness)
            steps = bounded_step(draft, stiffened, loss, damping, 100 if moves.exact else 3)
            steps = steps[0] * length, steps[1] * length
            foreseen = np.vdot(steps[0], system.leaf_gradient) + steps[1] @ system.ramp_gradient
            trial = flow.moved_to(stepped(draft, *steps, loss, prior.right_share))
            gain = objective - prior.objective(trial)
            if gain <= 0 <= foreseen < tolerance:
                return
            if ramps and gain < _POOR * foreseen:
                stiffness += _end_stiffness(flow, trial.draft) / prior.dispersion
            if gain > 0:
                break
            # Far from its optimum, log loss bends much more than its curvature says.
            if failures or not loss.is_quadratic:
                length *= min(max(foreseen / (2 * foreseen - gain + 1e-12), 0.1) * 2, 1)
            damping = max(damping * (3 if ramps else 10), _LEAST_DAMPING_AFTER_FAILURE)
        else:
            return
        flow, objective = trial, objective - gain
        yield flow
        if gain < tolerance:
            return
        damping *= 0.25 if gain > _GOOD * foreseen else 1 if gain > _POOR * foreseen else 3
        stiffness /= 2


def _stiffened(system: NormalEquations, stiffness: np.ndarray) -> NormalEquations:
    """Add springs on the share at the start of each ramp, s - k / 2, and at its end, s + k / 2."""
    if not stiffness.any():
        return system
    both, tilt = stiffness[0] + stiffness[1], (stiffness[1] - stiffness[0]) / 2
    gram = system.ramp_gram.copy()
    blocks = np.einsum("aibi->abi", gram.reshape(2, len(both), 2, len(both)))
    blocks += [[both, tilt], [tilt, both / 4]]
    return system._replace(ramp_gram=gram)


def _end_stiffness(before: Passage, after: Draft) -> np.ndarray:
    """The unforeseen deviance from rows that crossed each end, per squared move of that end."""

    def damage(flow: Flow) -> tuple[np.ndarray]:
        moved = unclipped_shares(flow.inputs, after.start, after.width)
        surprise = moved.clip(0, 1)
        surprise -= flow.shares
        moved -= flow.shares
        surprise -= moved * flow.on_ramp
        errors = flow.slopes * surprise
        errors *= errors
        curvature = flow.derivatives[1][:, :, None]
        at_both = (errors @ curvature).sum(axis=(0, 2))
        errors *= flow.levers > 0
        at_end = (errors @ curvature).sum(axis=(0, 2))
        return (np.array([np.maximum(at_both - at_end, 0), at_end], dtype=np.float64),)

    start_move = (before.draft.start - after.start) / after.width
    moves = np.array([start_move, start_move + before.draft.width / after.width - 1])
    return before.total(damage)[0] / (moves * moves + 1e-8)
