"""A sample on its way through a working tree: memberships, outputs and derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from softwood.fuzzy.features import Inputs, along_rows
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.tree import Splits, WorkingTree
from softwood.propagation.dense import forward, share_slopes
from softwood.utils.blocks import CACHE_CELLS, row_blocks, slices

# The most outputs x splits x rows of derivatives that are held at once.
_MAX_SLOPES = 1 << 23


class NormalEquations(NamedTuple):
    """The Gauss-Newton model of half the deviance, in the leaves and in the ramps.

    A ramp has two parameters, p and q, that take its unclipped share u to ``u + p (1 - u) + q u``:
    the changes of the share at its start and at its end. All starts come first. The outputs
    interact only through the ramps.
    """

    leaf_gradient: np.ndarray  # (n_outputs, n_leaves)
    leaf_hessian: np.ndarray  # (n_outputs, n_leaves, n_leaves)
    ramp_gradient: np.ndarray  # (2 n_ramps,)
    ramp_hessian: np.ndarray  # (2 n_ramps, 2 n_ramps)
    cross_hessian: np.ndarray  # (n_outputs, n_leaves, 2 n_ramps)


class Cores(NamedTuple):
    """The rows that belong most to some leaf, and the matrix that averages them by leaf."""

    rows: np.ndarray | slice  # (n_core_rows,)
    means: np.ndarray  # (n_leaves, n_core_rows)

    def of(self, per_row: np.ndarray) -> np.ndarray:
        """From (..., k, n_rows) values to their (..., n_leaves, k) means over the cores."""
        return self.means @ along_rows(per_row, self.rows).swapaxes(-1, -2)


@dataclass(frozen=True, eq=False)
class Slopes:
    """The derivatives of some outputs.

    Attributes
    ----------
    in_shares : (n_outputs, n_splits, n_rows) float
    shares, missing : (n_ramps, n_rows)
        Those of the splits that are `ramps`; the second is None if no number is missing.
    """

    outputs: slice
    in_shares: np.ndarray
    ramps: np.ndarray
    shares: np.ndarray
    missing: np.ndarray | None

    @cached_property
    def in_ramps(self) -> np.ndarray:
        """In the ramps' parameters, as (n_outputs, 2 n_ramps, n_rows)."""
        n_ramps, n_rows = self.shares.shape
        jacobian = np.empty((len(self.in_shares), 2, n_ramps, n_rows), self.shares.dtype)
        for block in slices(n_ramps, CACHE_CELLS // (4 * n_rows) + 1):
            shares = self.shares[block]
            # The margins keep rounding from deciding about a value at the very end of a ramp.
            is_on_ramp = (shares > 1e-5) & (shares < 1 - 1e-5)
            if self.missing is not None:
                is_on_ramp &= ~self.missing[block]
            on_ramp = is_on_ramp.astype(shares.dtype)
            for slopes, (starts, ends) in zip(self.in_shares, jacobian[:, :, block], strict=True):
                np.multiply(slopes[self.ramps[block]], on_ramp, starts)
                np.multiply(starts, shares, ends)
                starts -= ends
        return jacobian.reshape(len(jacobian), 2 * n_ramps, n_rows)


class Pass(ABC):
    """Sums over a sample's rows in a tree, whether or not they are held all at once.

    Attributes
    ----------
    gap_matrix : (n_leaves, n_leaves) float or None
        Takes the leaves' values to their gaps. See `softwood.fuzzy.objective`.
    """

    tree: WorkingTree
    sample: Sample
    deviance: float
    gap_matrix: np.ndarray | None

    @abstractmethod
    def moved_to(self, tree: WorkingTree) -> Self:
        """The same rows in a tree of the same topology and features."""

    @abstractmethod
    def blocks(self) -> Iterator["ForwardPass"]: ...

    def total(self, summands: Callable[["ForwardPass"], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Add up, entry by entry, what a function finds in each block."""
        found = map(summands, self.blocks())
        totals = next(found)
        for terms in found:
            totals = tuple(total + term for total, term in zip(totals, terms, strict=True))
        return totals

    @cached_property
    def ramps(self) -> np.ndarray:
        """The splits that have a ramp."""
        return self.sample.inputs.has_ramp[self.tree.splits.feature].nonzero()[0]

    @cached_property
    def leaf_weights(self) -> np.ndarray:
        return self.total(lambda rows: ((rows.at_leaves @ rows.sample.weight).astype(float),))[0]

    @cached_property
    def leaf_equations(self) -> NormalEquations:
        """The equations with the ramps held still."""
        return NormalEquations(*self.total(lambda rows: _equations(rows, with_ramps=False)))


class ForwardPass(Pass):
    """Holds every row's membership in every node.

    Attributes
    ----------
    read, shares : (n_splits, n_rows) float
        What each split reads, and the share that it sends right.
    memberships : (n_nodes, n_rows) float
    cores : Cores or None
    """

    read: np.ndarray
    shares: np.ndarray
    memberships: np.ndarray
    cores: Cores | None

    def __init__(
        self,
        tree: WorkingTree,
        sample: Sample,
        cores: Cores | None = None,
        like: "ForwardPass | None" = None,
    ) -> None:
        """`like` is a pass of the same rows and topology, whose work is reused where it holds."""
        self.tree, self.sample, self.cores = tree, sample, cores
        splits, topology = tree.splits, tree.topology
        if like is not None and like.tree.splits.level_shares is splits.level_shares:
            self.read = like.read
        else:
            self.read = values_read(sample.inputs, splits)
        if like is not None and like.tree.splits is splits:
            self.shares, self.memberships = like.shares, like.memberships
        else:
            self.shares = right_shares(sample.inputs, splits, self.read)
            n_nodes = topology.n_splits + topology.n_leaves
            self.memberships = np.empty((n_nodes, len(sample)), self.read.dtype)
            self.memberships[topology.roots] = 1
            forward(topology.branching, self.shares, list(self.memberships))
        self.at_leaves = self.memberships[topology.n_splits :]
        self.output = tree.values.T.astype(self.at_leaves.dtype) @ self.at_leaves
        self.deviance = sample.loss.deviance(self.output, sample.target, sample.weight)

    def moved_to(self, tree: WorkingTree) -> Self:
        return type(self)(tree, self.sample, self.cores, like=self)

    def blocks(self) -> Iterator["ForwardPass"]:
        yield self

    @cached_property
    def gap_matrix(self) -> np.ndarray | None:  # type: ignore[override]
        if self.cores is None:
            return None
        topology = self.tree.topology
        overlap = self.cores.of(self.at_leaves)
        if len(topology.roots) > 1:
            tree_of = topology.tree_of[topology.n_splits :]
            overlap *= tree_of[:, None] == tree_of
        return np.eye(len(overlap)) - overlap

    @cached_property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradients and the hessians, both (n_outputs, n_rows)."""
        return self.sample.loss.derivatives(self.output, self.sample.target, self.sample.weight)

    def slopes(self) -> Iterator[Slopes]:
        """Those of all outputs, in blocks; with many classes they would fill the memory at once."""
        n_outputs, size = len(self.output), max(_MAX_SLOPES // max(self.shares.size, 1), 1)
        if n_outputs <= size:
            return iter([self._all_slopes])
        return map(self._slopes_of, slices(n_outputs, size))

    def share_derivatives(self, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient and hessian in some splits' shares, both (n_splits, n_rows)."""
        gradients, hessians = np.zeros((2, len(splits), len(self.sample)), self.shares.dtype)
        for block in self.slopes():
            slopes = block.in_shares[:, splits]
            gradients += np.einsum("ctn,cn->tn", slopes, self.derivatives[0][block.outputs])
            hessians += np.einsum("ctn,cn->tn", slopes**2, self.derivatives[1][block.outputs])
        return gradients, hessians

    def ramp_jacobians(self) -> Iterator[np.ndarray]:
        """Each output's derivative in the ramps' parameters, as (2 n_ramps, n_rows)."""
        return chain.from_iterable(block.in_ramps for block in self.slopes())

    @cached_property
    def _all_slopes(self) -> Slopes:
        return self._slopes_of(slice(None))

    @cached_property
    def _slack(self) -> np.ndarray | None:
        """The part of the slopes that moves all outputs alike, and so changes no prediction."""
        weights = self.sample.loss.slack_weights(self.derivatives[1])
        if weights is None:
            return None
        return self._share_slopes((self.tree.values.astype(weights.dtype) @ weights)[:, None])

    def _slopes_of(self, outputs: slice) -> Slopes:
        slopes = self._share_slopes(self.tree.values[:, outputs])
        if self._slack is not None:
            slopes -= self._slack
        missing = self.sample.inputs.missing
        missing = None if missing is None else missing[self.tree.splits.feature[self.ramps]]
        return Slopes(outputs, slopes, self.ramps, self.shares[self.ramps], missing)

    def _share_slopes(self, leaves: np.ndarray) -> np.ndarray:
        topology = self.tree.topology
        by_node = np.concatenate([leaves[: topology.n_splits], leaves])
        return share_slopes(topology.branching, self.shares, self.memberships, by_node)

    @cached_property
    def equations(self) -> NormalEquations:
        return _equations(self, with_ramps=len(self.ramps) > 0)


class BlockedPass(Pass):
    """Passes the rows through in blocks each time it is asked, in memory that does not grow."""

    def __init__(
        self, tree: WorkingTree, sample: Sample, gap_matrix: np.ndarray | None = None
    ) -> None:
        self.tree, self.sample, self.gap_matrix = tree, sample, gap_matrix

    def moved_to(self, tree: WorkingTree) -> Self:
        return type(self)(tree, self.sample, self.gap_matrix)

    def blocks(self) -> Iterator[ForwardPass]:
        for rows in row_blocks(len(self.sample), self.tree.values.size):
            yield ForwardPass(self.tree, self.sample.take(rows))

    @cached_property
    def deviance(self) -> float:  # type: ignore[override]
        deviance, self.leaf_weights = self.total(lambda rows: (rows.deviance, rows.leaf_weights))
        return deviance

    @cached_property
    def leaf_equations(self) -> NormalEquations:
        # The other sums come with these at little cost.
        self.deviance, self.leaf_weights, *equations = self.total(
            lambda rows: (rows.deviance, rows.leaf_weights, *rows.leaf_equations)
        )
        return NormalEquations(*equations)

    @cached_property
    def output(self) -> np.ndarray:
        return np.concatenate([rows.output for rows in self.blocks()], axis=1)


def values_read(inputs: Inputs, splits: Splits) -> np.ndarray:
    """Each split's numbers or, for a category, its rows' shares, as (n_splits, n_rows)."""
    numbers = inputs.numbers
    is_category = splits.feature >= len(numbers)
    if not is_category.any():
        return numbers[splits.feature]
    read = np.empty((len(splits), numbers.shape[1]), numbers.dtype)
    read[~is_category] = numbers[splits.feature[~is_category]]
    for split in is_category.nonzero()[0].tolist():
        levels = inputs.levels[splits.feature[split]]
        splits.level_shares[split].astype(read.dtype).take(levels, out=read[split], mode="clip")
    return read


def right_shares(inputs: Inputs, splits: Splits, read: np.ndarray) -> np.ndarray:
    """The share of each row that each split sends right, as (n_splits, n_rows)."""
    shares = read - splits.start.astype(read.dtype)[:, None]
    shares /= splits.width.astype(read.dtype)[:, None]
    shares.clip(0, 1, out=shares)
    if inputs.missing is not None:
        for split, feature in enumerate(splits.feature.tolist()):
            if feature < len(inputs.numbers) and feature in inputs.levels:
                shares[split, inputs.levels[feature]] = splits.missing_share[split]
    return shares


def _equations(rows: ForwardPass, with_ramps: bool) -> NormalEquations:
    """One symmetric product per output gives all blocks, and the gradient as its last row."""
    gradients, hessians = rows.derivatives
    n_leaves = len(rows.at_leaves)
    size = n_leaves + (2 * len(rows.ramps) if with_ramps else 0)
    leaves, ramps = slice(n_leaves), slice(n_leaves, size)
    weighted = np.empty((size + 1, len(rows.sample)), gradients.dtype)
    products = np.empty((len(gradients), size + 1, size + 1))
    jacobians = rows.ramp_jacobians() if with_ramps else None
    for output, root in enumerate(np.sqrt(hessians)):
        np.multiply(rows.at_leaves, root, weighted[leaves])
        if jacobians:
            np.multiply(next(jacobians), root, weighted[ramps])
        np.divide(gradients[output], root, weighted[size])
        products[output] = weighted @ weighted.T
    shared = products[0] if len(products) == 1 else products.sum(axis=0)
    return NormalEquations(
        products[:, size, leaves],
        products[:, leaves, leaves],
        shared[size, ramps],
        shared[ramps, ramps],
        products[:, leaves, ramps],
    )
