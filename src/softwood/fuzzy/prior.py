"""What a fuzzy fit believes before it sees the data.

A node's value is the mean of the leaves below it, by weight, and a test's *increment* is its right
child's value less its left child's. A ridge on the increments shrinks each child to its parent.
A ramp pays for being narrower than its column's bulk and, less, for being wider; the cost grows
only linearly in the log of the width, so that data can make a test as crisp as it likes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softwood.fuzzy.draft import Draft
from softwood.fuzzy.flow import NormalEquations, Passage
from softwood.fuzzy.settings import Settings

_BASELINE_PRECISION = 1e-4
# In a sum, the first tree carries the baseline and the others are held to a mean of zero.
_LATER_ROOT_PRECISION = 100
_MOST_SHRINKAGE = 0.7
_WIDE_COST = 0.7


@dataclass(frozen=True, eq=False)
class Prior:
    """The prior on a draft's parameters, at the node weights where it was made.

    Attributes
    ----------
    dispersion : float
        The variance of the noise, which weighs the data against the prior.
    mass : (n_nodes,) float
    means : (n_nodes, n_leaves) float
        Takes the leaves to each node's value.
    contrasts : (n_leaves, n_leaves) float
        Takes the leaves to each test's increment, followed by each root's value.
    right_share : (n_tests,) float
    doubt : (n_tests,) float or 0
        A further ridge on each test's increment.
    """

    settings: Settings
    ridge: float
    dispersion: float
    mass: np.ndarray
    means: np.ndarray
    contrasts: np.ndarray
    right_share: np.ndarray
    doubt: np.ndarray | float = 0.0

    @classmethod
    def at(cls, flow: Passage, settings: Settings, ridge: float) -> "Prior":
        shape, sample = flow.draft.shape, flow.sample
        means = shape.below * (np.maximum(flow.leaf_mass, 0) + 1e-9)
        mass = means.sum(axis=1)
        means /= mass[:, None]
        left, right = shape.pairs.T
        n_parameters = 2 * shape.n_tests + flow.draft.freedom.sum()
        dispersion = sample.loss.dispersion(flow.deviance, sample.total_weight, n_parameters)
        contrasts = np.concatenate([means[right] - means[left], means[shape.roots]])
        share = mass[right] / mass[: shape.n_tests]
        return cls(settings, ridge, dispersion, mass, means, contrasts, share)

    @cached_property
    def contrast_precision(self) -> np.ndarray:
        precision, n_tests = np.full(len(self.contrasts), float(self.ridge)), len(self.right_share)
        precision[:n_tests] += self.doubt
        precision[n_tests] = _BASELINE_PRECISION
        precision[n_tests + 1 :] *= _LATER_ROOT_PRECISION
        return precision

    @cached_property
    def precision(self) -> np.ndarray:
        """The precision of one output's leaves."""
        return (self.contrasts.T * self.contrast_precision) @ self.contrasts

    def width_penalties(self, width: np.ndarray) -> np.ndarray:
        steepness, strength = self._steepness(width)
        return 2 * strength * (np.hypot(1, steepness) - 1)

    def penalty(self, draft: Draft) -> float:
        on_leaves = np.vdot(draft.values, self.precision @ draft.values)
        return float(on_leaves + self.width_penalties(draft.width).sum())

    def objective(self, flow: Passage) -> float:
        """Twice the negative log posterior: what refitting and backfitting lower."""
        return flow.deviance / self.dispersion + self.penalty(flow.draft)

    def posterior(self, draft: Draft, equations: NormalEquations) -> NormalEquations:
        """The Gauss-Newton model of half the objective."""
        leaf_gradient, leaf_gram, ramp_gradient, ramp_gram, cross_gram = (
            part / self.dispersion for part in equations
        )
        leaf_gradient -= draft.values.T @ self.precision
        leaf_gram += self.precision
        if n_tests := len(ramp_gradient) // 2:
            steepness, strength = self._steepness(draft.width)
            stiffness = strength / np.hypot(1, steepness)
            ramp_gradient[n_tests:] -= stiffness * steepness
            # The anchor holds a ramp that few rows touch near where it is.
            diagonal = ramp_gram.reshape(-1)[:: 2 * n_tests + 1]
            diagonal[:n_tests] += 4 * self.settings.anchor
            diagonal[n_tests:] += stiffness + self.settings.anchor / 2
        return NormalEquations(leaf_gradient, leaf_gram, ramp_gradient, ramp_gram, cross_gram)

    def with_evidence(self, draft: Draft, equations: NormalEquations) -> "Prior":
        """MacKay's update of the ridge, drawn toward its starting value."""
        steps, variances = self._increments(draft, equations)
        determined = max(steps.size - self.ridge * variances.sum(), 0)
        spread = np.vdot(steps, steps) + 2 / self.settings.ridge
        return replace(self, ridge=float((self.settings.ridge_factor * determined + 2) / spread))

    def doubting_weak_tests(self, draft: Draft, equations: NormalEquations) -> "Prior":
        """Shrink each increment by the part of its chi-square that selection may have supplied."""
        steps, variances = self._increments(draft, equations)
        chi_square = (steps * steps / variances).sum(axis=0)
        shrinkage = np.minimum(self.settings.selection_bias / (chi_square + 1e-9), _MOST_SHRINKAGE)
        from_data = np.maximum(1 / variances - self.ridge, 0).mean(axis=0)
        return replace(self, doubt=from_data * shrinkage / (1 - shrinkage))

    def _increments(
        self, draft: Draft, equations: NormalEquations
    ) -> tuple[np.ndarray, np.ndarray]:
        """The increments and their posterior variances, both (n_outputs, n_tests)."""
        increments = self.contrasts[: draft.shape.n_tests]
        gram = equations.leaf_gram / self.dispersion + self.precision
        np.einsum("cii->ci", gram)[...] *= 1 + 1e-6
        variances = np.vecdot(increments @ np.linalg.inv(gram), increments)
        return (increments @ draft.values).T, np.maximum(variances, 1e-30)

    def _steepness(self, width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steepness, settings = np.log(self.settings.usual_width / width), self.settings
        return steepness, np.where(steepness > 0, settings.narrow_cost, _WIDE_COST)
