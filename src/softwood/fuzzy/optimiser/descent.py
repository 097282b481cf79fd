"""Levenberg-Marquardt descent of the objective, which never rises.

Each step solves the Gauss-Newton model with a damped diagonal. The damping falls after a step that
gains about what the model foresaw, and rises after one that does not (Marquardt, 1963, "An
algorithm for least-squares estimation of nonlinear parameters").
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from softwood.fuzzy.optimiser.objective import Objective
from softwood.fuzzy.optimiser.solver import bounded_step, gradient_of
from softwood.fuzzy.working.passes import ForwardPass, Pass
from softwood.fuzzy.working.supports import clipped
from softwood.fuzzy.working.tree import WorkingTree

Rows = TypeVar("Rows", bound=Pass)

_MOST_TRIALS = 4
# Descent ends at a step that gains less than this chi-square, or, if ramps move, this share
# of the objective.
_LEAST_GAIN, _LEAST_GAIN_SHARE = 0.3, 0.003
_FIRST_DAMPING = 0.01
# The shares of the foreseen gain below which the damping rises, and above which it falls.
_POOR, _GOOD = 0.25, 0.6
# One step leaves a ramp at least this share of its slope.
_LEAST_SLOPE = 0.3


def descend(
    rows: Rows, objective: Objective, *, moves_ramps: bool, moves_leaves: bool = True
) -> Iterator[Rows]:
    """Yield the pass after each step, until steps gain little."""
    moves_ramps = moves_ramps and len(rows.ramps) > 0
    is_exact = rows.sample.loss.is_quadratic and not moves_ramps
    value = objective(rows)
    tolerance = _LEAST_GAIN
    if moves_ramps:
        tolerance = max(tolerance, _LEAST_GAIN_SHARE * min(value, rows.sample.n_observations))
    damping = _FIRST_DAMPING if moves_ramps else 0.0
    while True:
        has_ramps = moves_ramps and isinstance(rows, ForwardPass)
        equations = rows.equations if has_ramps else rows.leaf_equations  # type: ignore[attr-defined]
        system = objective.system(rows, equations)
        lower, upper = step_bounds(rows, objective, moves_ramps)
        if not moves_leaves:
            lower[: rows.tree.values.size] = upper[: rows.tree.values.size] = 0
        order = objective.order if moves_leaves else None
        length = 1.0
        for n_failures in range(_MOST_TRIALS):
            n_passes = 100 if is_exact else 2
            step = length * bounded_step(
                system, lower, upper, damping, n_passes, order, rows.tree.values
            )
            foreseen = -step @ gradient_of(system)
            trial = rows.moved_to(_stepped(rows, step, objective))
            gain = value - objective(trial)
            if gain > 0:
                break
            if is_exact or 0 <= foreseen < tolerance:
                return
            # Far from its optimum, a loss may bend much more than its hessian says.
            if n_failures or not rows.sample.loss.is_quadratic:
                length *= float(np.clip(2 * foreseen / (2 * foreseen - gain + 1e-12), 0.2, 1))
            damping = 3 * max(damping, _FIRST_DAMPING)
        else:
            return
        rows, value = trial, value - gain
        yield rows
        if is_exact or gain < tolerance:
            return
        if gain > _GOOD * foreseen:
            damping /= 3
        elif gain < _POOR * foreseen:
            damping *= 3


def step_bounds(
    rows: Pass, objective: Objective, with_ramps: bool
) -> tuple[np.ndarray, np.ndarray]:
    """How far each parameter may fall and rise."""
    loss, values = rows.sample.loss, rows.tree.values
    lower, upper = (loss.lower - values).T.ravel(), (loss.upper - values).T.ravel()
    if not with_ramps:
        return lower, upper
    start, width = rows.tree.tests.start[rows.ramps], rows.tree.tests.width[rows.ramps]
    # Raising the share at the start moves it left, and lowering that at the end moves it right.
    room_left = (start - objective.low) / width
    room_right = (objective.high - start - width) / width
    free = np.full(len(start), 1e9)
    return np.concatenate([lower, -free, -room_right]), np.concatenate([upper, room_left, free])


def _stepped(rows: Pass, step: np.ndarray, objective: Objective) -> WorkingTree:
    tree, loss, ramps = rows.tree, rows.sample.loss, rows.ramps
    n_values = tree.values.size
    values = (tree.values + step[:n_values].reshape(-1, len(tree.values)).T).clip(
        loss.lower, loss.upper
    )
    if objective.order is not None:
        values = objective.order.restored(values)
    if len(step) == n_values:
        return tree.with_values(values)
    at_start, at_end = step[n_values:].reshape(2, -1)
    start, width = tree.tests.start.copy(), tree.tests.width.copy()
    # A ramp that flattens too fast is stopped, and turned about its node's mean share.
    pivot = objective.mean_shares[ramps]
    share_at_pivot = pivot + at_start * (1 - pivot) + at_end * pivot
    new_width = width[ramps] / np.maximum(1 + at_end - at_start, _LEAST_SLOPE)
    new_start = start[ramps] + pivot * width[ramps] - share_at_pivot * new_width
    start[ramps], width[ramps] = clipped(
        new_start, new_start + new_width, objective.low, objective.high
    )
    return tree.with_values(values).with_tests(start=start, width=width)
