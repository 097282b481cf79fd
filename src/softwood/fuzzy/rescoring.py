"""Exact gains for the short list of new splits, kept up to date as some are taken.

A split with share v at a node of membership m adds the basis function ``m (v - c)``, where c is the
node's mean share. It is scored by what it gains after every other parameter has adapted, that is,
orthogonalised against the tree's Jacobian and against the splits that were taken before it.
"""

import numpy as np

from softwood.fuzzy.criterion import clipped_evidence, noise_around, prices
from softwood.fuzzy.passes import NormalEquations, right_shares, values_read
from softwood.fuzzy.screening import Candidates, NodeResiduals
from softwood.fuzzy.solver import Cholesky, gradient_of, pushing, step_bounds
from softwood.fuzzy.state import State

# Ramps adapt less freely than their linear model says.
_DAMPING = 0.03
# Toward a rare class or count, or a distant quantile, a Newton step overshoots without limit.
_MAX_FIRST_INCREMENT = 4.0
# Above this many times the mean noise, a few wild rows may be hiding the evidence for a split.
_NOISY = 15.0


class Rescoring:
    """The gains of candidate splits.

    Attributes
    ----------
    gradient : (n_outputs, n_candidates) float
    hessian : (n_outputs, n_candidates, n_candidates) float
        In the candidates' increments, after the other parameters have adapted.
    prices : Prices
    smaller_side : (n_candidates,) float
        The observations on the side that has fewer.
    """

    gradient: np.ndarray
    hessian: np.ndarray
    unadapted: np.ndarray

    def __init__(
        self,
        state: State,
        equations: NormalEquations,
        candidates: Candidates,
        residuals: NodeResiduals,
    ) -> None:
        sample, self.state, splits = state.sample, state, candidates.splits
        memberships = residuals.memberships[candidates.at_node]
        basis = right_shares(sample.inputs, splits, values_read(sample.inputs, splits))
        basis *= memberships
        right_size, size = basis @ sample.sizes, memberships @ sample.sizes
        self.centre = (basis @ sample.weight) / (memberships @ sample.weight + 1e-30)
        basis -= memberships * self.centre[:, None]
        self.smaller_side = np.minimum(right_size, size - right_size)
        self.ridges = state.settings.ridge + splits.level_ridge
        directions = state.constraints.directions(sample)
        self.directions = None if directions is None else directions[splits.feature]
        self._orthogonalise(basis, equations)
        self.first_increments = self._limited(-self.gradient / self.unadapted)
        judged = state.rows, state.noise, state.objective
        around = noise_around(*judged, basis, self._unexplained(basis))
        noisy = np.flatnonzero(around[0] > _NOISY)
        if len(noisy) and not sample.loss.has_fixed_dispersion:
            splits.clipped_evidence[noisy] = clipped_evidence(state.rows, basis[noisy])
        nodes = residuals.nodes[candidates.at_node]
        self.prices = prices(*judged, splits, nodes, around, candidates.narrowness)

    def gains(self) -> np.ndarray:
        curvatures = self._curvatures()
        increments = self._limited(self.gradient / curvatures)
        gains = (increments * (2 * self.gradient - curvatures * increments)).sum(axis=0)
        if self.directions is not None:
            gains *= self.gradient[0] * self.directions <= 0
        return gains

    def take(self, index: int) -> None:
        """Adapt the other candidates to one."""
        column = self.hessian[:, :, index] / self._curvatures()[:, index, None]
        self.gradient = self.gradient - column * self.gradient[:, index, None]
        self.hessian = self.hessian - column[:, :, None] * self.hessian[:, None, index]

    def first_values(self, taken: list[int]) -> np.ndarray:
        """What the two leaves of some candidates add at first, as (n_taken, 2, n_outputs)."""
        sides = np.array([0, 1]) - self.centre[taken, None]
        return sides[:, :, None] * self.first_increments.T[taken, None]

    def _unexplained(self, basis: np.ndarray) -> np.ndarray | None:
        """The share of each row's squared gradient that each candidate would leave.

        Without this, a split that fits a few rows exactly would take its own signal for noise.
        """
        gradients, hessians = self.state.rows.derivatives
        if len(gradients) > 1:
            return None
        increments = -(basis @ gradients[0]) / (self.unadapted[0] * self.state.objective.dispersion)
        left = basis * increments.astype(basis.dtype)[:, None]
        left *= hessians[0] / np.where(np.abs(gradients[0]) > 1e-9, gradients[0], 1e-9)
        left += 1
        return np.square(left, out=left)

    def _limited(self, increments: np.ndarray) -> np.ndarray:
        if self.state.sample.loss.is_quadratic:
            return increments
        return increments.clip(-_MAX_FIRST_INCREMENT, _MAX_FIRST_INCREMENT)

    def _curvatures(self) -> np.ndarray:
        # Below the floor, the diagonal is rounding.
        floor = self.ridges + 1e-5 * self.unadapted
        return np.maximum(self.hessian.diagonal(axis1=1, axis2=2), floor)

    def _orthogonalise(self, basis: np.ndarray, equations: NormalEquations) -> None:
        rows, objective = self.state.rows, self.state.objective
        with_ramps = len(equations.ramp_gradient) > 0
        system = objective.system(rows, equations)
        gradient = gradient_of(system)
        held = pushing(gradient, *step_bounds(rows, objective, with_ramps)) != 0
        factors = Cholesky.stable(system, _DAMPING, held)
        step = -factors.solve(gradient)
        leaf_step = step[: system.leaf_gradient.size].reshape(system.leaf_gradient.shape)
        ramp_step = step[system.leaf_gradient.size :]
        gradients, hessians = rows.derivatives
        self.gradient = (gradients @ basis.T).astype(float) / objective.dispersion
        self.hessian = np.empty((len(gradients), len(basis), len(basis)))
        self.unadapted = np.empty_like(self.gradient)
        jacobians = rows.ramp_jacobians() if with_ramps else None
        for output, hessian in enumerate(hessians / objective.dispersion):
            weighted = (basis * hessian).T
            leaf_overlap = (rows.at_leaves @ weighted).astype(float)
            ramp_overlap = np.zeros((0, len(basis)))
            if jacobians:
                ramp_overlap = (next(jacobians) @ weighted).astype(float)
            own = basis @ weighted + np.diag(self.ridges)
            explained = factors.whiten(output, leaf_overlap, ramp_overlap)
            self.unadapted[output] = own.diagonal()
            self.hessian[output] = own - explained.T @ explained
            self.gradient[output] += leaf_step[output] @ leaf_overlap + ramp_step @ ramp_overlap
