"""Exact scores for the short list of new tests, and the greedy choice among them.

A test at a node of membership m adds the basis function ``m (v - c)``. It is scored by what it
gains after every other parameter has adapted, that is, orthogonalised against the tree's Jacobian.

A test *above* an inner node gives a new leaf the share ``e v`` of that node's rows, and scales the
subtree by the rest. With a small strength e and a leaf near a bound, that is nearly the sum of the
subtree and a main effect: one test does what would otherwise take one in every leaf. It is scored
as the same basis function, less the harm that the scaling does.
"""

import numpy as np

from softwood.fuzzy.candidates import Candidates
from softwood.fuzzy.draft import NEW_ROOT, Graft
from softwood.fuzzy.flow import Flow, NormalEquations, inputs_of, shares_of
from softwood.fuzzy.prior import Prior
from softwood.fuzzy.solver import Factors, pushing_at_bounds

_DAMPING = 0.03
_LEAST_DILUTION = 0.02
# The harm of scaling a subtree is counted this many times, for the leaves that bounds then hold.
_CAUTION = 1.5
# Toward a rare class, a Newton step overshoots without limit.
_MOST_FIRST_LOGIT = 3.0
# The share that a new leaf takes is v on the right and 1 - v on the left.
_SIDES = np.array([[1.0], [-1.0]])


class Rescoring:
    """The gains of candidates, kept up to date as they are taken. `values` are the old leaves."""

    gradient: np.ndarray  # (n_outputs, n_candidates), after the other parameters have adapted
    gram: np.ndarray  # (n_outputs, n_candidates, n_candidates), likewise
    raw: np.ndarray  # its diagonal before that
    floor: np.ndarray  # below which its diagonal is rounding
    dilution: np.ndarray  # (2, n_candidates): the new leaf's weight against its subtree's, by side
    side: np.ndarray  # (n_candidates,): 0 if the new leaf is better on the right, else 1

    def __init__(
        self,
        flow: Flow,
        prior: Prior,
        equations: NormalEquations,
        candidates: Candidates,
        memberships: np.ndarray,
    ) -> None:
        """`memberships` has a row for each candidate's node."""
        draft, sample = flow.draft, flow.sample
        self.flow, self.prior, self.candidates = flow, prior, candidates
        self.values = draft.values.copy()
        self.is_inner = (candidates.node != NEW_ROOT) & (candidates.node < draft.shape.n_tests)
        inputs = inputs_of(sample, candidates.feature, candidates.places)
        shares = shares_of(inputs, candidates.start, candidates.width)
        basis = memberships * shares
        self.centre = (basis @ sample.weight) / (memberships @ sample.weight + 1e-9)
        system = prior.posterior(draft, equations)
        pushing = pushing_at_bounds(draft, system, sample.loss)
        self._centre_on_bounds(basis, memberships, pushing)
        basis -= memberships * self.centre[:, None]
        self._orthogonalise(basis, Factors.stable(system, _DAMPING, pushing != 0))
        self.means = (prior.means @ draft.values)[candidates.node]
        self._measure_dilution(shares)

    def gains(self) -> np.ndarray:
        variance = np.maximum(self.gram.diagonal(axis1=1, axis2=2), self.floor)
        self.increments, self.variance = self.gradient / variance, variance
        gains = (self.gradient * self.increments).sum(axis=0)
        if self.is_inner.any():
            gains -= np.where(self.is_inner, self._least_harm(), 0)
        return gains

    def take(self, index: int) -> Graft:
        """Graft a candidate, with leaves that start toward what it gains. Call after `gains`."""
        # The other parameters have yet to adapt, so the increment starts short of its goal.
        caution = np.sqrt(min(self.variance[:, index].sum() / self.raw[:, index].sum(), 1))
        if not self.flow.sample.loss.is_quadratic:
            caution /= max(np.abs(self.increments[:, index]).max() * caution / _MOST_FIRST_LOGIT, 1)
        increment, centre = self.increments[:, index] * caution, float(self.centre[index])
        column = self.gram[:, :, index] / self.variance[:, index, None]
        self.gradient = self.gradient - column * self.gradient[:, index, None]
        self.gram = self.gram - column[:, :, None] * self.gram[:, None, index]
        node, shape, loss = (
            self.candidates.node[index],
            self.flow.draft.shape,
            self.flow.sample.loss,
        )
        if node == NEW_ROOT:
            right, left = np.outer([1 - centre, -centre], increment).clip(loss.lower, loss.upper)
            return self.candidates.graft(index, right, other=left)
        if not self.is_inner[index]:
            leaf = self.values[node - shape.n_tests]
            right = (leaf + increment * (1 - centre)).clip(loss.lower, loss.upper)
            leaf -= increment * centre
            return self.candidates.graft(index, right)
        side = self.side[index]
        dilution, taken = self.dilution[side, index] * caution, self.taken[side, index]
        value = self.means[index] + _SIDES[side] * increment / dilution
        value = value.clip(loss.lower, loss.upper)
        strength, below = dilution / (1 + dilution * taken), shape.below[node] > 0
        self.values[below] += (self.values[below] - value) * (dilution * taken)
        return self.candidates.graft(index, value, leaf_is_right=not side, strength=strength)

    def _centre_on_bounds(
        self, basis: np.ndarray, memberships: np.ndarray, pushing: np.ndarray
    ) -> None:
        """Of the children of a leaf at a bound, only the one that wants to leave it can move."""
        self.blocked = np.zeros(len(basis))
        if len(pushing) > 1 or not pushing.any():
            return
        leaves = self.candidates.node - self.flow.draft.shape.n_tests
        bound = np.where(leaves >= 0, pushing[0, np.maximum(leaves, 0)], 0)
        residual = self.flow.derivatives[0][0]
        direction = np.sign(basis @ residual - self.centre * (memberships @ residual))
        self.centre = np.where(bound, direction == bound, self.centre).astype(basis.dtype)
        self.blocked = -direction * np.abs(bound)

    def _orthogonalise(self, basis: np.ndarray, factors: Factors) -> None:
        flow, dispersion = self.flow, self.prior.dispersion
        residual, curvature = flow.derivatives
        leaf_step, ramp_step = factors.step()
        jacobian = np.empty((leaf_step.shape[1] + len(ramp_step), basis.shape[1]), basis.dtype)
        self.gradient = (residual @ basis.T).astype(np.float64) / dispersion
        self.gram = np.empty((len(residual), len(basis), len(basis)))
        self.raw = np.empty_like(self.gradient)
        for output, root in enumerate(np.sqrt(curvature / dispersion)):
            flow.jacobian(output, root, jacobian)
            weighted = basis * root
            overlap = (jacobian @ weighted.T).astype(np.float64)
            gram = weighted @ weighted.T + self.prior.ridge * np.eye(len(basis))
            explained = factors.whiten(output, overlap)
            self.raw[output], self.gram[output] = gram.diagonal(), gram - explained.T @ explained
            self.gradient[output] -= np.concatenate([leaf_step[output], ramp_step]) @ overlap
        self.gradient[self.gradient * self.blocked > 0] = 0
        self.floor = self.prior.ridge + 1e-5 * self.raw

    def _measure_dilution(self, shares: np.ndarray) -> None:
        """The first and second derivative of the deviance as a subtree is scaled by 1 - e v."""
        self.slope, self.bend = np.zeros((2, len(shares)))
        self.taken = np.array([self.centre, 1 - self.centre], dtype=np.float64)
        if not len(inner := np.flatnonzero(self.is_inner)):
            return
        flow, draft = self.flow, self.flow.draft
        residual, curvature = flow.derivatives
        nodes, first, which = np.unique(self.candidates.node[inner], True, True)
        offsets = draft.values.T[:, None] - self.means[inner[first]].T[:, :, None]
        swings = (offsets * draft.shape.below[nodes]).astype(shares.dtype) @ flow.at_leaves
        swings = flow.sample.loss.without_slack(swings, curvature)
        pulls = np.einsum("ckn,cn->kn", swings, residual)[which]
        stiffness = np.einsum("ckn,cn->kn", swings * swings, curvature)[which]
        centred = shares[inner] - self.centre[inner, None]
        self.slope[inner] = np.vecdot(centred, pulls) / self.prior.dispersion
        self.bend[inner] = (
            _CAUTION * np.vecdot(centred * centred, stiffness) / self.prior.dispersion
        )

    def _least_harm(self) -> np.ndarray:
        """The harm on the better side, at the least dilution that keeps the new leaf in bounds."""
        loss, steps = self.flow.sample.loss, _SIDES[:, :, None] * self.increments.T
        room = np.where(steps > 0, loss.upper - self.means, self.means - loss.lower) + 1e-9
        dilution = (np.abs(steps) / room).max(axis=2) + _LEAST_DILUTION
        self.dilution = np.minimum(dilution, 1 / np.maximum(1 - self.taken, 1e-3))
        harm = self.dilution * (2 * _SIDES * self.slope + self.dilution * self.bend)
        harm[~self.candidates.is_open] = np.inf
        self.side = harm.argmin(axis=0)
        return harm.min(axis=0)
