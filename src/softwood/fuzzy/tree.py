"""The tree that a fit works on, in scaled units, and the edits of its structure."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

# In place of a node: the root of a tree that a sum does not have yet.
NEW_ROOT = -1


@dataclass(frozen=True, eq=False)
class Topology:
    """Nodes are numbered tests first, parents before children, then leaves from left to right."""

    children: list[list[int]]
    roots: list[int]

    @property
    def n_tests(self) -> int:
        return len(self.children)

    @property
    def n_leaves(self) -> int:
        return len(self.children) + len(self.roots)

    @cached_property
    def branching(self) -> list[tuple[int, ...]]:
        return [(test, *pair) for test, pair in enumerate(self.children)]

    @cached_property
    def pairs(self) -> np.ndarray:
        return np.array(self.children, dtype=np.intp).reshape(-1, 2)

    @cached_property
    def is_twig(self) -> np.ndarray:
        """Whether both children of each test are leaves."""
        return self.pairs.min(axis=1) >= self.n_tests

    @cached_property
    def below(self) -> np.ndarray:
        """Whether each leaf is at or below each node, as (n_nodes, n_leaves) booleans."""
        leaves = list(range(self.n_leaves))
        first, last = [0] * self.n_tests + leaves, [0] * self.n_tests + leaves
        for test, left, right in reversed(self.branching):
            first[test], last[test] = first[left], last[right]
        index = np.arange(self.n_leaves)
        return (index >= np.array(first)[:, None]) & (index <= np.array(last)[:, None])

    @cached_property
    def above(self) -> np.ndarray:
        """Whether each test is an ancestor of each node, as (n_nodes, n_tests) booleans."""
        n_leaves = self.below.sum(axis=1)
        holds_first_leaf = self.below[: self.n_tests, self.below.argmax(axis=1)].T
        return holds_first_leaf & (n_leaves[: self.n_tests] > n_leaves[:, None])

    @cached_property
    def tree_of(self) -> np.ndarray:
        """The place in `roots` of each node's tree."""
        return self.below[self.roots].argmax(axis=0)[self.below.argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Tests:
    """Tests as arrays with one entry each.

    Attributes
    ----------
    feature : int
    start, width : float
        A number x goes right with the share ``clip((x - start) / width, 0, 1)``. Features without
        a ramp have a start of 0 and a width of 1.
    missing_share : float
        The share of a missing number.
    level_shares : object
        For a category, an array of each level's share; otherwise None.
    level_variance : float
        The prior variance of the levels' effects on the output; zero if the shares are final.
    level_ridge : float
        The ridge that this prior puts on the test's increment, at the present shares.
    level_df : float
        The degrees of freedom in the shares.
    clipped_evidence : float
        The chi-square that the test had on clipped residuals, when it was chosen.
    """

    __test__ = False

    feature: np.ndarray
    start: np.ndarray
    width: np.ndarray
    missing_share: np.ndarray
    level_shares: np.ndarray
    level_variance: np.ndarray
    level_ridge: np.ndarray
    level_df: np.ndarray
    clipped_evidence: np.ndarray

    @classmethod
    def on(cls, feature: np.ndarray) -> "Tests":
        """Tests of a 0 against a 1, for the caller to fill in."""
        n = len(feature)
        start, *rest = np.zeros((5, n))
        return cls(feature, start, np.ones(n), np.full(n, 0.5), np.full(n, None), *rest)

    def __len__(self) -> int:
        return len(self.feature)

    def __getitem__(self, which: np.ndarray | list[int]) -> "Tests":
        return Tests(*(array[which] for array in self._arrays()))

    def __add__(self, other: "Tests") -> "Tests":
        return Tests(*map(np.concatenate, zip(self._arrays(), other._arrays(), strict=True)))

    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]


@dataclass(frozen=True, eq=False)
class WorkingTree:
    """One tree or a sum of trees, whose leaves hold (n_leaves, n_outputs) `values`."""

    topology: Topology
    tests: Tests
    values: np.ndarray

    @classmethod
    def single_leaf(cls, value: np.ndarray) -> "WorkingTree":
        return cls(Topology([], [0]), Tests.on(np.zeros(0, dtype=np.intp)), value[None])

    def with_values(self, values: np.ndarray) -> "WorkingTree":
        return WorkingTree(self.topology, self.tests, values)

    def with_tests(self, **arrays: np.ndarray) -> "WorkingTree":
        return WorkingTree(self.topology, replace(self.tests, **arrays), self.values)

    def split(self, nodes: list[int], tests: Tests, values: np.ndarray) -> "WorkingTree":
        """Put a test at each given leaf or `NEW_ROOT`, with (n_nodes, 2, n_outputs) new leaves."""
        n_tests, n_leaves = self.topology.n_tests, self.topology.n_leaves
        children, roots = dict(enumerate(self.topology.children)), list(self.topology.roots)
        test_at = list(range(n_tests)) + [-1] * (n_leaves + 3 * len(nodes))
        for index, node in enumerate(nodes):
            left = n_tests + n_leaves + 2 * index
            if node == NEW_ROOT:
                node = len(test_at) - 1 - index
                roots.append(node)
            children[node], test_at[node] = [left, left + 1], n_tests + index
        topology, kept_tests, kept_leaves = _renumbered(children, roots)
        values = np.concatenate([self.values, values.reshape(-1, self.values.shape[1])])
        tests = (self.tests + tests)[[test_at[node] for node in kept_tests]]
        return WorkingTree(topology, tests, values[np.array(kept_leaves) - n_tests])

    def contracted(self, heirs: dict[int, int]) -> "WorkingTree":
        """The tree in which each given test yields its place to one of its children."""

        def heir(node: int) -> int:
            while node in heirs:
                node = heirs[node]
            return node

        old = self.topology
        children = {test: [heir(left), heir(right)] for test, left, right in old.branching}
        roots = [heir(root) for root in old.roots]
        # The trees of a sum that are left as one leaf go into the first that is not.
        bare = [root - old.n_tests for root in roots if root >= old.n_tests]
        constant = self.values[bare].sum(axis=0)
        if len(bare) == len(roots):
            return WorkingTree.single_leaf(constant)
        tree = self._rebuilt(children, [root for root in roots if root < old.n_tests])
        return tree.with_values(tree.values + np.outer(tree.topology.below[0], constant))

    def reordered(self, trees: list[int]) -> "WorkingTree":
        """The same sum with its trees in another order."""
        roots = [self.topology.roots[tree] for tree in trees]
        return self._rebuilt(dict(enumerate(self.topology.children)), roots)

    def _rebuilt(self, children: dict[int, list[int]], roots: list[int]) -> "WorkingTree":
        topology, tests, leaves = _renumbered(children, roots)
        values = self.values[np.array(leaves) - self.topology.n_tests]
        return WorkingTree(topology, self.tests[tests], values)


def _renumbered(
    children: dict[int, list[int]], roots: list[int]
) -> tuple[Topology, list[int], list[int]]:
    """The topology of the nodes that the roots reach, and the old numbers of tests and leaves."""
    tests, leaves, stack = [], [], roots[::-1]
    while stack:
        node = stack.pop()
        if node in children:
            tests.append(node)
            stack += children[node][::-1]
        else:
            leaves.append(node)
    number = {node: index for index, node in enumerate(tests + leaves)}
    pairs = [[number[child] for child in children[test]] for test in tests]
    return Topology(pairs, [number[root] for root in roots]), tests, leaves
