"""A draft's rows on their way through it: memberships, outputs and derivatives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softwood.core.propagation import backward, forward
from softwood.stages.fuzzy.draft import Draft
from softwood.stages.fuzzy.sample import Sample


@dataclass(frozen=True)
class NormalEquations:
    """The Gauss-Newton model of half the deviance, in the leaves and in the ramps.

    A test with unclipped share u has two ramp parameters: a shift of u, and the log of a factor on
    ``u - 1/2``. All shifts come first. Outputs interact only through the ramps.
    """

    leaf_gradient: np.ndarray  # (n_outputs, n_leaves), downhill
    leaf_gram: np.ndarray  # (n_outputs or 1, n_leaves, n_leaves)
    ramp_gradient: np.ndarray  # (n_ramp_parameters,)
    ramp_gram: np.ndarray  # (n_ramp_parameters, n_ramp_parameters)
    cross_gram: np.ndarray  # (n_outputs, n_leaves, n_ramp_parameters)


class Flow:
    """The forward pass of a sample through a draft, and what follows from it on demand."""

    def __init__(self, draft: Draft, sample: Sample, like: "Flow | None" = None) -> None:
        """`like` is a flow of the same sample and tests, whose work is reused where it holds."""
        self.draft, self.sample = draft, sample
        dtype = sample.numbers.dtype
        same_inputs = like is not None and like.draft.places is draft.places
        self.inputs: np.ndarray = like.inputs if like and same_inputs else _inputs(draft, sample)
        self.shares: np.ndarray
        self.memberships: np.ndarray
        if like and same_inputs and like.draft.start is draft.start:
            self.shares, self.memberships = like.shares, like.memberships
        else:
            self.shares = self.inputs - draft.start.astype(dtype)[:, None]
            self.shares *= (1 / draft.width).astype(dtype)[:, None]
            self.shares.clip(0, 1, out=self.shares)
            self.memberships = np.empty((len(draft.start) + len(draft.values), len(sample)), dtype)
            self.memberships[draft.shape.roots] = 1
            forward(draft.shape.branching, self.shares, list(self.memberships))
        self.at_leaves = self.memberships[draft.shape.n_tests :]
        self.output = draft.values.T.astype(dtype) @ self.at_leaves
        self.deviance = sample.loss.deviance(self.output, sample.target, sample.weight)

    def moved_to(self, draft: Draft) -> "Flow":
        """The flow through a draft of the same shape."""
        return Flow(draft, self.sample, self)

    @cached_property
    def leaf_mass(self) -> np.ndarray:
        return (self.at_leaves @ self.sample.weight).astype(np.float64)

    @cached_property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sample.loss.derivatives(self.output, self.sample.target, self.sample.weight)

    @cached_property
    def slopes(self) -> np.ndarray:
        """The output's derivative in each test's share, as (n_outputs, n_tests, n_rows)."""
        values, n_tests = self.draft.values.astype(self.output.dtype), len(self.shares)
        slopes = np.empty((values.shape[1], *self.shares.shape), self.output.dtype)
        single = values.shape[1] == 1
        outputs = [None] * n_tests + (values[:, 0].tolist() if single else list(values[:, :, None]))
        steps = backward(self.draft.shape.branching, self.shares, outputs)
        by_test = slopes[0] if single else slopes.swapaxes(0, 1)
        for test, step in zip(range(n_tests - 1, -1, -1), steps, strict=True):
            np.multiply(self.memberships[test], step, by_test[test])
        if self.sample.loss.link == "softmax" and CENTRE:
            curvature = self.derivatives[1]
            slopes -= np.einsum("ckn,cn->kn", slopes, curvature / curvature.sum(axis=0))
        return slopes

    @cached_property
    def leaf_equations(self) -> NormalEquations:
        """The equations with the ramps held still."""
        residual, curvature = self.derivatives
        gram = np.empty((len(curvature), len(self.at_leaves), len(self.at_leaves)))
        for index, root in enumerate(np.sqrt(curvature)):
            rows = self.at_leaves * root
            gram[index] = rows @ rows.T
        gradient = (residual @ self.at_leaves.T).astype(np.float64)
        return NormalEquations(
            gradient, gram, np.zeros(0), np.zeros((0, 0)), np.zeros((*gradient.shape, 0))
        )

    @cached_property
    def equations(self) -> NormalEquations:
        residual, curvature = self.derivatives
        n_leaves, n_tests = len(self.at_leaves), len(self.shares)
        levers = self.shares - 0.5
        inside = np.abs(levers) < 0.5
        size = n_leaves + 2 * n_tests
        rows = np.empty((size + 1, len(self.sample)), self.output.dtype)
        shifts = rows[n_leaves : n_leaves + n_tests]
        grams = np.empty((len(residual), size + 1, size + 1))
        roots = np.broadcast_to(np.sqrt(curvature), residual.shape)
        for index, root in enumerate(roots):
            np.multiply(self.at_leaves, root, rows[:n_leaves])
            np.multiply(self.slopes[index], root, shifts)
            shifts *= inside
            np.multiply(shifts, levers, rows[n_leaves + n_tests : size])
            np.divide(residual[index], root, rows[size])
            grams[index] = rows @ rows.T
        leaves, ramps = slice(n_leaves), slice(n_leaves, size)
        return NormalEquations(
            grams[:, size, leaves],
            grams[:, leaves, leaves],
            grams[:, size, ramps].sum(axis=0),
            grams[:, ramps, ramps].sum(axis=0),
            grams[:, leaves, ramps],
        )

CENTRE = 1

def inputs_of(sample: Sample, features: np.ndarray, places: list[np.ndarray | None]) -> np.ndarray:
    """What each test reads, as (n_tests, n_rows)."""
    inputs = sample.numbers[features]
    for row, feature, place in zip(inputs, features.tolist(), places, strict=True):
        if place is not None:
            row += place.astype(row.dtype).take(sample.levels[feature])
    return inputs


def _inputs(draft: Draft, sample: Sample) -> np.ndarray:
    return inputs_of(sample, draft.feature, draft.places)
