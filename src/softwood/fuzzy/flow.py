"""A sample on its way through a draft: memberships, outputs and derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from softwood.fuzzy.draft import Draft
from softwood.fuzzy.sample import Sample
from softwood.propagation.dense import forward, share_slopes
from softwood.utils.blocks import row_blocks


class NormalEquations(NamedTuple):
    """The Gauss-Newton model of half the deviance, in the leaves and in the ramps.

    A test with unclipped share u has two ramp parameters, s and k, that take it to
    ``u + s + k (u - 1/2)``. All shifts s come first. Outputs interact only through the ramps.
    """

    leaf_gradient: np.ndarray  # (n_outputs, n_leaves), downhill
    leaf_gram: np.ndarray  # (n_outputs, n_leaves, n_leaves)
    ramp_gradient: np.ndarray  # (n_ramp_parameters,)
    ramp_gram: np.ndarray  # (n_ramp_parameters, n_ramp_parameters)
    cross_gram: np.ndarray  # (n_outputs, n_leaves, n_ramp_parameters)


class Passage(ABC):
    """Sums over a sample's rows in a draft, whether or not they are held all at once."""

    draft: Draft
    sample: Sample
    deviance: float

    @abstractmethod
    def __init__(self, draft: Draft, sample: Sample) -> None: ...

    @abstractmethod
    def moved_to(self, draft: Draft) -> Self:
        """The same rows in a draft of the same shape."""

    @abstractmethod
    def blocks(self) -> Iterator["Flow"]: ...

    def total(self, summands: Callable[["Flow"], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Add up, entry by entry, what a function finds in each block."""
        found = map(summands, self.blocks())
        totals = next(found)
        for terms in found:
            totals = tuple(total + term for total, term in zip(totals, terms, strict=True))
        return totals

    @cached_property
    def leaf_mass(self) -> np.ndarray:
        return self.total(lambda f: ((f.at_leaves @ f.sample.weight).astype(np.float64),))[0]

    @cached_property
    def equations(self) -> NormalEquations:
        return NormalEquations(*self.total(lambda flow: _equations(flow, len(flow.shares))))

    @cached_property
    def leaf_equations(self) -> NormalEquations:
        """The equations with the ramps held still."""
        return NormalEquations(*self.total(lambda flow: _equations(flow, 0)))


class Flow(Passage):
    """Holds every row's membership in every node."""

    inputs: np.ndarray  # (n_tests, n_rows)
    shares: np.ndarray  # (n_tests, n_rows)
    memberships: np.ndarray  # (n_nodes, n_rows)

    def __init__(self, draft: Draft, sample: Sample, like: "Flow | None" = None) -> None:
        """`like` is a flow of the same rows and shape, whose work is reused where it holds."""
        self.draft, self.sample = draft, sample
        if like is not None and like.draft.places is not draft.places:
            like = None
        self.inputs = like.inputs if like else inputs_of(sample, draft.feature, draft.places)
        if like and like.draft.start is draft.start:
            self.shares, self.memberships = like.shares, like.memberships
        else:
            self.shares = shares_of(self.inputs, draft.start, draft.width)
            n_nodes = draft.shape.n_tests + draft.shape.n_leaves
            self.memberships = np.empty((n_nodes, len(sample)), self.inputs.dtype)
            self.memberships[draft.shape.roots] = 1
            forward(draft.shape.branching, self.shares, list(self.memberships))
        self.at_leaves = self.memberships[draft.shape.n_tests :]
        self.output = sample.output(draft.values.T, self.at_leaves)
        self.deviance = sample.loss.deviance(self.output, sample.target, sample.weight)

    def moved_to(self, draft: Draft) -> Self:
        return type(self)(draft, self.sample, self)

    def blocks(self) -> Iterator["Flow"]:
        yield self

    @cached_property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The residual and the curvature, both (n_outputs, n_rows)."""
        return self.sample.loss.derivatives(self.output, self.sample.target, self.sample.weight)

    @cached_property
    def slopes(self) -> np.ndarray:
        """The output's derivative in each test's share, as (n_outputs, n_tests, n_rows)."""
        shape, values = self.draft.shape, self.draft.values
        by_node = np.concatenate([values[: shape.n_tests], values])
        slopes = share_slopes(shape.branching, self.shares, self.memberships, by_node)
        return self.sample.loss.without_slack(slopes, self.derivatives[1])

    @cached_property
    def levers(self) -> np.ndarray:
        return self.shares - 0.5

    @cached_property
    def on_ramp(self) -> np.ndarray:
        # The margin keeps rounding from deciding about a value at the very end of a ramp.
        return np.abs(self.levers) < 0.49999

    def jacobian(self, output: int, factor: np.ndarray, rows: np.ndarray) -> None:
        """Fill `rows` with an output's derivatives in the leaves and, if they fit, the ramps."""
        n_leaves, n_tests = len(self.at_leaves), len(self.shares)
        np.multiply(self.at_leaves, factor, rows[:n_leaves])
        if len(rows) > n_leaves:
            shifts = np.multiply(self.slopes[output], factor, rows[n_leaves:-n_tests])
            shifts *= self.on_ramp
            np.multiply(shifts, self.levers, rows[-n_tests:])


class Stream(Passage):
    """Passes the rows through in blocks each time it is asked, in memory that does not grow."""

    def __init__(self, draft: Draft, sample: Sample) -> None:
        self.draft, self.sample = draft, sample
        self.deviance, self.leaf_mass = self.total(lambda flow: (flow.deviance, flow.leaf_mass))

    def moved_to(self, draft: Draft) -> Self:
        return type(self)(draft, self.sample)

    def blocks(self) -> Iterator[Flow]:
        for rows in row_blocks(len(self.sample), self.draft.values.size):
            yield Flow(self.draft, self.sample.take(rows))


def inputs_of(sample: Sample, features: np.ndarray, places: list[np.ndarray | None]) -> np.ndarray:
    """What each test reads, as (n_tests, n_rows)."""
    inputs = sample.numbers[features]
    for test, place in enumerate(places):
        if place is not None:
            inputs[test] += place.astype(inputs.dtype).take(sample.levels[features[test]])
    return inputs


def unclipped_shares(inputs: np.ndarray, start: np.ndarray, width: np.ndarray) -> np.ndarray:
    shares = inputs - start.astype(inputs.dtype)[:, None]
    shares *= (1 / width).astype(inputs.dtype)[:, None]
    return shares


def shares_of(inputs: np.ndarray, start: np.ndarray, width: np.ndarray) -> np.ndarray:
    shares = unclipped_shares(inputs, start, width)
    return shares.clip(0, 1, out=shares)


def _equations(flow: Flow, n_ramps: int) -> NormalEquations:
    """One symmetric product per output gives all blocks, and the gradient as its last row."""
    residual, curvature = flow.derivatives
    n_leaves = len(flow.at_leaves)
    size = n_leaves + 2 * n_ramps
    rows = np.empty((size + 1, len(flow.sample)), residual.dtype)
    grams = np.empty((len(residual), size + 1, size + 1))
    for output, root in enumerate(np.sqrt(curvature)):
        flow.jacobian(output, root, rows[:size])
        np.divide(residual[output], root, rows[size])
        grams[output] = rows @ rows.T
    leaves, ramps = slice(n_leaves), slice(n_leaves, size)
    shared = grams[0] if len(grams) == 1 else grams.sum(axis=0)
    return NormalEquations(
        grams[:, size, leaves],
        grams[:, leaves, leaves],
        shared[size, ramps],
        shared[ramps, ramps],
        grams[:, leaves, ramps],
    )
