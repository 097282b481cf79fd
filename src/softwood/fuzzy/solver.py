"""Levenberg-Marquardt descent of the objective within bounds.

Each step solves the Gauss-Newton model with a damped diagonal. The damping falls after a step that
gains about what the model foresaw, and rises after one that does not (Marquardt, 1963, "An
algorithm for least-squares estimation of nonlinear parameters").

Each output's leaves meet the other outputs' only through the ramps. So the leaves are eliminated
output by output, and the ramps solved from their Schur complement, in time linear in the outputs.
A step is one vector: each output's leaves in turn, then the ramps.
"""

from collections.abc import Iterator
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf, dtrtri

from softwood.fuzzy.constraints import LeafOrder
from softwood.fuzzy.objective import Objective
from softwood.fuzzy.passes import ForwardPass, NormalEquations, Pass
from softwood.fuzzy.sample import clipped
from softwood.fuzzy.tree import WorkingTree

Rows = TypeVar("Rows", bound=Pass)

_MAX_TRIALS = 4
# Descent ends at a step that gains less than this chi-square, or, if ramps move, this share
# of the objective.
_MIN_GAIN, _MIN_GAIN_SHARE = 0.3, 0.003
_FIRST_DAMPING = 0.01
# The shares of the foreseen gain below which the damping rises, and above which it falls.
_POOR, _GOOD = 0.25, 0.6
# One step leaves a ramp at least this share of its slope.
_MIN_SLOPE = 0.3

# A parameter is held at a bound by a spring this much stiffer than the data.
_SPRING = 1e12
# The output is linear in the leaves, so they take this share of the ramps' damping.
_LEAF_DAMPING = 0.1


def descend(
    rows: Rows, objective: Objective, *, moves_ramps: bool, moves_leaves: bool = True
) -> Iterator[Rows]:
    """Yield the pass after each step, until steps gain little."""
    moves_ramps = moves_ramps and len(rows.ramps) > 0
    is_exact = rows.sample.loss.is_quadratic and not moves_ramps
    value = objective(rows)
    tolerance = _MIN_GAIN
    if moves_ramps:
        tolerance = max(tolerance, _MIN_GAIN_SHARE * min(value, rows.sample.n_observations))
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
        for n_failures in range(_MAX_TRIALS):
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
    start, width = rows.tree.splits.start[rows.ramps], rows.tree.splits.width[rows.ramps]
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
    start, width = tree.splits.start.copy(), tree.splits.width.copy()
    # A ramp that flattens too fast is stopped, and turned about its node's mean share.
    pivot = objective.mean_shares[ramps]
    share_at_pivot = pivot + at_start * (1 - pivot) + at_end * pivot
    new_width = width[ramps] / np.maximum(1 + at_end - at_start, _MIN_SLOPE)
    new_start = start[ramps] + pivot * width[ramps] - share_at_pivot * new_width
    start[ramps], width[ramps] = clipped(
        new_start, new_start + new_width, objective.low, objective.high
    )
    return tree.with_values(values).with_splits(start=start, width=width)


class Cholesky:
    """The factors of damped normal equations, in which some parameters may be held."""

    def __init__(self, system: NormalEquations, damping: float, held: np.ndarray | None) -> None:
        """Raises LinAlgError if the damping is too slight to outweigh rounding."""
        hessians, schur = system.leaf_hessian.copy(), system.ramp_hessian.copy()
        self.shape = system.leaf_gradient.shape
        leaf_diagonals = hessians.reshape(len(hessians), -1)[:, :: hessians.shape[1] + 1]
        ramp_diagonal = schur.reshape(-1)[:: len(schur) + 1]
        leaf_diagonals *= 1 + _LEAF_DAMPING * damping
        ramp_diagonal *= 1 + damping
        self.springs: np.ndarray | float = 0.0
        if held is not None:
            self.springs = np.concatenate([leaf_diagonals.ravel(), ramp_diagonal]) * held * _SPRING
            leaf_diagonals += self.springs[: leaf_diagonals.size].reshape(self.shape)
            ramp_diagonal += self.springs[leaf_diagonals.size :]
        self.leaves = [_factorise(hessian) for hessian in hessians]
        self.couplings = list(map(_forward, self.leaves, system.cross_hessian))
        for coupling in self.couplings:
            schur -= coupling.T @ coupling
        self.ramps = _factorise(schur)

    @classmethod
    def stable(
        cls, system: NormalEquations, damping: float, held: np.ndarray | None = None
    ) -> "Cholesky":
        """The factors at the first damping, from the given one up, that has any."""
        while damping < 1e3:
            try:
                return cls(system, damping, held)
            except np.linalg.LinAlgError:
                damping = max(30 * damping, 1e-6)
        return cls(system, damping, held)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        n_values = self.shape[0] * self.shape[1]
        halves = list(map(_forward, self.leaves, vector[:n_values].reshape(*self.shape, 1)))
        rest = vector[n_values:, None]
        for coupling, half in zip(self.couplings, halves, strict=True):
            rest = rest - coupling.T @ half
        ramps = _backward(self.ramps, _forward(self.ramps, rest))
        leaves = [
            _backward(factor, half - coupling @ ramps)
            for factor, half, coupling in zip(self.leaves, halves, self.couplings, strict=True)
        ]
        return np.concatenate([*leaves, ramps])[:, 0]

    def whiten(
        self, output: int, of_leaves: np.ndarray, of_ramps: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Z with ``Z.T Z = A.T inv(H) A``, for columns A in one output's leaves and the ramps."""
        leaves = _forward(self.leaves[output], of_leaves)
        rest = of_ramps - self.couplings[output].T @ leaves
        return np.concatenate([leaves, _forward(self.ramps, rest)])


def stable_inverses(hessians: np.ndarray) -> list[np.ndarray]:
    """Those of (n_outputs, n, n) hessians of leaves, damped if rounding has left any singular."""
    no_ramps = np.zeros(0), np.zeros((0, 0)), hessians[:, :, :0]
    factors = Cholesky.stable(NormalEquations(hessians[:, 0], hessians, *no_ramps), 0.0)
    return [root.T @ root for root, _ in (dtrtri(factor, lower=1) for factor in factors.leaves)]


def gradient_of(system: NormalEquations) -> np.ndarray:
    return np.concatenate([system.leaf_gradient.ravel(), system.ramp_gradient])


def pushing(gradient: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """+1 or -1 for each parameter whose step an upper or a lower bound of zero blocks; else 0."""
    at_upper = (upper <= 1e-9) & (gradient < 0)
    at_lower = (lower >= -1e-9) & (gradient > 0)
    return np.subtract(at_upper, at_lower, dtype=np.int8)


def bounded_step(
    system: NormalEquations,
    lower: np.ndarray,
    upper: np.ndarray,
    damping: float,
    n_passes: int,
    order: LeafOrder | None = None,
    values: np.ndarray | None = None,
) -> np.ndarray:
    """Minimise the quadratic within the bounds, by block pivoting; exact once the pivots rest.

    With `order`, the step also keeps that among the leaves, which are now at `values`.
    """
    gradient = gradient_of(system)
    sides = pushing(gradient, lower, upper)
    for done in range(n_passes):
        held_at = np.where(sides < 0, lower, np.where(sides > 0, upper, 0))
        factors = Cholesky.stable(system, damping, sides != 0 if sides.any() else None)
        downhill = factors.springs * held_at - gradient
        step = factors.solve(downhill)
        if order is not None and values is not None:
            n_leaves = len(values)
            forces = order.forces(values[:, 0] + step[:n_leaves], partial(factors.whiten, 0))
            if forces is not None:
                downhill[:n_leaves] += forces
                step = factors.solve(downhill)
        # On its spring, a held parameter ends just beyond the bound if it still pushes.
        found = np.subtract(step > upper, step < lower, dtype=np.int8)
        changed = (found != sides).nonzero()[0]
        if not len(changed):
            break
        # Block pivots can cycle; single ones in a fixed order cannot.
        changed = changed if done < 8 else changed[-1:]
        sides[changed] = found[changed]
    return step.clip(lower, upper)


def _factorise(hessian: np.ndarray) -> np.ndarray:
    if not len(hessian):
        return hessian
    factor, info = dpotrf(hessian.T, lower=1, overwrite_a=1)
    if info:
        raise np.linalg.LinAlgError("The damped normal equations are not positive definite.")
    return factor


def _forward(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return dtrsm(1.0, factor, columns, lower=1) if columns.size else columns


def _backward(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return dtrsm(1.0, factor, columns, lower=1, trans_a=1) if columns.size else columns
