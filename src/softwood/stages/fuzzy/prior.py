"""What a fuzzy fit believes before the data, and the cost that it puts on a tree's size."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softwood.stages.fuzzy.draft import Draft
from softwood.stages.fuzzy.flow import Flow
from softwood.stages.fuzzy.sample import Sample
from softwood.stages.fuzzy.settings import Settings


@dataclass(frozen=True, eq=False)
class Prior:
    settings: Settings
    ridge: float
    dispersion: float
    mass: np.ndarray  # (n_nodes,)
    means: np.ndarray  # (n_nodes, n_leaves)
    increments: np.ndarray  # (n_tests, n_leaves)
    offsets: np.ndarray  # (n_roots, n_leaves)
    right_share: np.ndarray

    @classmethod
    def at(cls, flow: Flow, settings: Settings, ridge: float) -> "Prior":
        shape, sample = flow.draft.shape, flow.sample
        means = shape.below * (flow.leaf_mass + 1e-9)
        mass = means.sum(axis=1)
        means /= mass[:, None]
        left, right = shape.pairs.T
        n_parameters = 2 * shape.n_tests + flow.draft.freedom.sum()
        dispersion = sample.loss.dispersion(flow.deviance, sample.total_weight, n_parameters)
        increments = means[right] - means[left]
        share = mass[right] / mass[: len(right)]
        if settings.mass_power:
            increments = increments * ((4 * share * (1 - share) * mass[: len(right)] / mass[shape.roots[0]] + 1e-3) ** (settings.mass_power / 2))[:, None]
        return cls(settings, ridge, dispersion, mass, means, increments, means[shape.roots], share)

    @cached_property
    def precision(self) -> np.ndarray:
        """The prior's precision on one output's leaves."""
        later = self.offsets[1:]
        precision = self.ridge * (self.increments.T @ self.increments + 100 * later.T @ later)
        precision += 1e-4 * self.offsets[:1].T @ self.offsets[:1]
        if self.settings.leaf_ridge:
            c = np.eye(len(precision)) - self.offsets[:1]
            precision += self.settings.leaf_ridge * self.ridge * c.T @ c
        return precision

    def leaf_penalty(self, values: np.ndarray) -> float:
        return float(np.vdot(values, self.precision @ values))

    def width_terms(self, width: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each ramp's penalty, its log steepness, and the stiffness that pulls that to zero."""
        steepness = self.settings.centre - np.log(width)
        strength = np.where(steepness > 0, self.settings.narrow, self.settings.wide)
        root = np.sqrt(1 + steepness * steepness)
        return 2 * strength * (root - 1), steepness, strength / root

    def penalty(self, draft: Draft) -> float:
        return self.leaf_penalty(draft.values) + self.width_terms(draft.width)[0].sum()

    def objective(self, flow: Flow) -> float:
        return flow.deviance / self.dispersion + self.penalty(flow.draft)

    def covariance(self, flow: Flow) -> np.ndarray:
        """The posterior covariance of the leaves, as (n_outputs or 1, n_leaves, n_leaves)."""
        gram = flow.leaf_equations.leaf_gram / self.dispersion + self.precision
        diagonal = np.einsum("cii->ci", gram)
        diagonal *= 1 + 20 * np.finfo(flow.output.dtype).eps
        return np.linalg.inv(gram)

    def determined(self, covariance: np.ndarray) -> np.ndarray:
        """How far the data, and not the ridge, sets each increment: (n_outputs or 1, n_tests)."""
        return 1 - self.ridge * ((self.increments @ covariance) * self.increments).sum(axis=2)

    def with_evidence(self, flow: Flow, covariance: np.ndarray) -> "Prior":
        """MacKay's update of the ridge, drawn toward its starting value."""
        if not self.settings.evidence:
            return self
        steps = self.increments @ flow.draft.values
        determined = self.determined(covariance).mean(axis=0).sum() * steps.shape[1]
        ridge = (self.settings.evidence * determined + 2) / (np.square(steps).sum() + 2 / self.settings.ridge)
        return replace(self, ridge=float(ridge))


def test_costs(
    settings: Settings, sample: Sample, features: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """What each test must gain in deviance, apart from the first use of its feature."""
    base = settings.cost - settings.binary_cost * sample.is_two_valued[features]
    base = np.minimum(base, np.log(sample.total_weight))
    return base + settings.class_cost * (len(sample.target) - 1) + settings.level_cost * freedom


def novelty_costs(settings: Settings, sample: Sample) -> np.ndarray:
    """The cost of the first feature to be used, the second, and so on; then zero."""
    n_features = len(sample.features)
    return settings.search * np.log(n_features / np.arange(1, n_features + 2)).clip(0)


def size_cost(settings: Settings, sample: Sample, features: np.ndarray, freedom: np.ndarray) -> float:
    cost = test_costs(settings, sample, features, freedom).sum()
    cost += novelty_costs(settings, sample)[: len(set(features.tolist()))].sum()
    n = sample.total_weight
    return cost * n / max(n - settings.small * len(features), n / 4)


def criterion(flow: Flow, prior: Prior, covariance=None) -> float:
    draft, sample, settings = flow.draft, flow.sample, prior.settings
    fit = sample.loss.criterion(flow.deviance, sample.total_weight)
    if settings.dof and covariance is not None:
        fit += settings.dof * prior.determined(covariance).sum()
    return fit + settings.prior_in * prior.penalty(draft) + size_cost(settings, sample, draft.feature, draft.freedom)
