"""Damped Newton steps within bounds.

Each output's leaves meet the other outputs' only through the ramps. So the leaves are eliminated
output by output, and the ramps solved from their Schur complement, in time linear in the outputs.
A step is one vector: each output's leaves in turn, then the ramps.
"""

from functools import partial

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf

from softwood.fuzzy.optimiser.monotonic import LeafOrder
from softwood.fuzzy.working.passes import NormalEquations

# A parameter is held at a bound by a spring this much stiffer than the data.
_SPRING = 1e12
# The output is linear in the leaves, so they take this share of the ramps' damping.
_LEAF_DAMPING = 0.1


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
