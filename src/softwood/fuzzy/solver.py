"""Damped Newton steps, with the leaves inside their bounds.

Each output's leaves meet the other outputs' only through the ramps. So the leaves are eliminated
output by output, and the ramps solved from their Schur complement, in time linear in the outputs.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf

from softwood.core.losses import Loss
from softwood.fuzzy.draft import Draft
from softwood.fuzzy.flow import NormalEquations

# A leaf is held at a bound by a spring this much stiffer than the data.
_PINNING = 1e12
_LEAF_DAMPING = 0.1
_LEAST_WIDTH, _MOST_WIDTH = 1e-9, 1e13
_LEAST_STEEPENING = -0.7


class Factors:
    """The Cholesky factors of damped normal equations, in which some leaves may be held."""

    def __init__(self, system: NormalEquations, damping: float, held: np.ndarray) -> None:
        """Raises LinAlgError if the damping is too slight to outweigh rounding."""
        self.system = system
        grams, schur = system.leaf_gram.copy(), system.ramp_gram.copy()
        diagonals = grams.reshape(len(grams), -1)[:, :: grams.shape[1] + 1]
        self.springs = diagonals * (held * _PINNING)
        diagonals += diagonals * (_LEAF_DAMPING * damping) + self.springs
        self.leaves = [_cholesky(gram) for gram in grams]
        self.couplings = list(map(_forward, self.leaves, system.cross_gram))
        schur.reshape(-1)[:: len(schur) + 1] *= 1 + damping
        for coupling in self.couplings:
            schur -= coupling.T @ coupling
        self.ramps = _cholesky(schur)

    @classmethod
    def stable(cls, system: NormalEquations, damping: float, held: np.ndarray) -> "Factors":
        """The factors at the first damping, from the given one up, that has any."""
        while damping < 1e3:
            try:
                return cls(system, damping, held)
            except np.linalg.LinAlgError:
                damping = max(30 * damping, 1e-6)
        return cls(system, damping, held)

    def step(self, held_at: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The step of the leaves and that of the ramps."""
        gradients = self.system.leaf_gradient + self.springs * held_at
        halves = list(map(_forward, self.leaves, gradients[:, :, None]))
        rest = self.system.ramp_gradient[:, None]
        for coupling, half in zip(self.couplings, halves, strict=True):
            rest = rest - coupling.T @ half
        ramp_step = _backward(self.ramps, _forward(self.ramps, rest))
        leaf_step = [
            _backward(factor, half - coupling @ ramp_step)
            for factor, half, coupling in zip(self.leaves, halves, self.couplings, strict=True)
        ]
        return np.array(leaf_step)[:, :, 0], ramp_step[:, 0]

    def whiten(self, output: int, columns: np.ndarray) -> np.ndarray:
        """Z with ``Z.T @ Z == columns.T @ covariance @ columns``, over one output's parameters."""
        n_leaves = len(self.leaves[output])
        of_leaves = _forward(self.leaves[output], columns[:n_leaves])
        rest = columns[n_leaves:] - self.couplings[output].T @ of_leaves
        return np.concatenate([of_leaves, _forward(self.ramps, rest)])


def pushing_at_bounds(draft: Draft, system: NormalEquations, loss: Loss) -> np.ndarray:
    """+1 or -1 for each output and leaf at an upper or lower bound that holds it back; else 0."""
    values, gradient = draft.values.T, system.leaf_gradient
    at_upper = (values >= loss.upper[:, None]) & (gradient > 0)
    return at_upper * 1 - ((values <= loss.lower[:, None]) & (gradient < 0))


def bounded_step(
    draft: Draft, system: NormalEquations, loss: Loss, damping: float, passes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the quadratic within the bounds, by block pivoting; exact once the pivots rest."""
    lower, upper = (loss.lower - draft.values).T, (loss.upper - draft.values).T
    sides = pushing_at_bounds(draft, system, loss)
    for done in range(passes):
        factors = Factors.stable(system, damping, sides != 0)
        leaf_step, ramp_step = factors.step(np.where(sides < 0, lower, upper))
        # On its spring, a held leaf ends just beyond the bound if it still pushes.
        found = (leaf_step > upper) * 1 - (leaf_step < lower)
        changed = np.flatnonzero(found != sides)
        if not len(changed):
            break
        # Block pivots can cycle; single ones in a fixed order cannot.
        changed = changed if done < 8 else changed[-1:]
        sides.flat[changed] = found.flat[changed]
    return leaf_step, ramp_step


def stepped(
    draft: Draft, leaf_step: np.ndarray, ramp_step: np.ndarray, loss: Loss, pivot: np.ndarray
) -> Draft:
    """Take a step. A ramp that flattens too fast is stopped, and turned about the share `pivot`."""
    values = (draft.values + leaf_step.T).clip(loss.lower, loss.upper)
    if not len(ramp_step):
        return draft.with_values(values)
    shift, steepening = ramp_step.reshape(2, -1)
    width = draft.width / (1 + np.maximum(steepening, _LEAST_STEEPENING))
    width = width.clip(_LEAST_WIDTH, _MOST_WIDTH)
    moved_pivot = pivot + shift + (pivot - 0.5) * steepening
    start = draft.start + pivot * draft.width - moved_pivot * width
    return replace(draft, start=start, width=width, values=values)


def _cholesky(gram: np.ndarray) -> np.ndarray:
    if not len(gram):
        return gram
    factor, info = dpotrf(gram.T, lower=1, overwrite_a=1)
    if info:
        raise np.linalg.LinAlgError("The damped normal equations are not positive definite.")
    return factor


def _forward(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return dtrsm(1.0, factor, columns, lower=1) if columns.size else columns


def _backward(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return dtrsm(1.0, factor, columns, lower=1, trans_a=1) if columns.size else columns
