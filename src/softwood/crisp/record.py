"""The nodes and tests of growing crisp trees, and their freezing into a `Tree`."""

from dataclasses import dataclass, field

import numpy as np

from softwood.core.tree import LEAF, Tree
from softwood.crisp.criteria import Summary
from softwood.crisp.search import Listing, Tests


@dataclass
class Record:
    """What has been grown, level by level. A level lists all left children, then all right ones."""

    n_nodes: int = 0
    nodes: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    tests: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)

    def add_nodes(self, summary: Summary) -> int:
        """Return the number of the first."""
        self.nodes.append((summary.weight, summary.value.T))
        self.n_nodes += len(summary.weight)
        return self.n_nodes - len(summary.weight)

    def add_tests(self, numbers: np.ndarray, tests: Tests, made: np.ndarray) -> None:
        """Record the tests that are `made`. Their children must be the next nodes added."""
        at = made.nonzero()[0]
        left = np.arange(self.n_nodes, self.n_nodes + len(at))
        parts = (numbers, tests.column, tests.position, tests.missing_share, tests.gain)
        self.tests.append((*(part.take(at) for part in parts), left, left + len(at)))
        if tests.listing is not None:
            node, code, goes_right = (part[made[tests.listing.node]] for part in tests.listing)
            self.listings.append(Listing(numbers[node], code, goes_right))

    def freeze(self) -> Tree:
        weight, value = map(np.concatenate, zip(*self.nodes, strict=True))
        children, column = np.full((self.n_nodes, 2), LEAF), np.full(self.n_nodes, LEAF)
        position, width, missing_share, gain = (np.zeros(self.n_nodes) for _ in range(4))
        if self.tests:
            at, *parts, left, right = map(np.concatenate, zip(*self.tests, strict=True))
            column[at], position[at], learnt, gain[at] = parts
            children[at, 0], children[at, 1] = left, right
            by_weight = weight[right] / (weight[left] + weight[right])
            missing_share[at] = np.where(np.isnan(learnt), by_weight, learnt)
        empty = Listing(*np.empty((3, 0), dtype=np.intp))
        node, codes, shares = map(np.concatenate, zip(empty, *self.listings, strict=True))
        offsets = np.append(0, np.bincount(node, minlength=self.n_nodes).cumsum())
        tests = (children, column, position, width, missing_share)
        value = np.ascontiguousarray(value)
        return Tree(*tests, offsets, codes, shares.astype(float), value, weight, gain)
