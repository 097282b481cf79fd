"""The changing state of a fuzzy fit: a tree in scaled units, and the edits of its shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

NEW_ROOT = -1


@dataclass(frozen=True, eq=False)
class Shape:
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
    def below(self) -> np.ndarray:
        """Whether each leaf is at or below each node, as (n_nodes, n_leaves) floats."""
        leaves = list(range(self.n_leaves))
        first, last = [0] * self.n_tests + leaves, [0] * self.n_tests + leaves
        for test, left, right in reversed(self.branching):
            first[test], last[test] = first[left], last[right]
        index = np.arange(self.n_leaves)
        return ((index >= np.array(first)[:, None]) & (index <= np.array(last)[:, None])) * 1.0


@dataclass(frozen=True, eq=False)
class Draft:
    """A test sends right the share ``clip((input - start) / width, 0, 1)``.

    Attributes
    ----------
    feature, start, width : (n_tests,) arrays
    places : list
        For each test, the place of each level of its feature, or None. See `Feature`.
    freedom : (n_tests,) float
        How many parameters a test's places amount to.
    values : (n_leaves, n_outputs) float
    """

    shape: Shape
    feature: np.ndarray
    start: np.ndarray
    width: np.ndarray
    places: list[np.ndarray | None]
    freedom: np.ndarray
    values: np.ndarray

    @classmethod
    def single_leaf(cls, value: np.ndarray) -> "Draft":
        none = np.zeros(0)
        return cls(Shape([], [0]), none.astype(np.intp), none, none, [], none, value[None])

    def with_values(self, values: np.ndarray) -> "Draft":
        return replace(self, values=values)


@dataclass(frozen=True)
class Graft:
    """A new test, put in the place of `node`, with that node on one side and a leaf on the other.

    At a leaf this is the usual split. At `NEW_ROOT` it starts a tree, with `other` beside `value`.
    """

    node: int
    feature: int
    start: float
    width: float
    places: np.ndarray | None
    freedom: float
    value: np.ndarray
    leaf_is_right: bool = True
    other: np.ndarray | None = None


def grafted(draft: Draft, grafts: Sequence[Graft]) -> Draft:
    """The draft with new tests. A node takes one graft at most."""
    n_tests = draft.shape.n_tests
    children = dict(enumerate(draft.shape.children))
    values: dict[int, np.ndarray] = dict(enumerate(draft.values, n_tests))
    roots, stand_in = list(draft.shape.roots), {}
    tests = dict(zip(children, children, strict=True))
    for index, graft in enumerate(grafts):
        node, test = graft.node, n_tests + len(draft.values) + 3 * index
        if graft.other is not None:
            node, values[test + 2] = test + 2, graft.other
            roots.append(node)
        values[test + 1], tests[test] = graft.value, n_tests + index
        children[test] = [~node, test + 1] if graft.leaf_is_right else [test + 1, ~node]
        stand_in[node] = test
    # A complemented number means the node itself, and not the test that now stands in for it.
    children = {
        test: [~child if child < 0 else stand_in.get(child, child) for child in pair]
        for test, pair in children.items()
    }
    shape, test_order, leaf_order = _renumbered(children, [stand_in.get(r, r) for r in roots])
    longer = replace(
        draft,
        feature=np.append(draft.feature, [graft.feature for graft in grafts]),
        start=np.append(draft.start, [graft.start for graft in grafts]),
        width=np.append(draft.width, [graft.width for graft in grafts]),
        places=draft.places + [graft.places for graft in grafts],
        freedom=np.append(draft.freedom, [graft.freedom for graft in grafts]),
    )
    order = [tests[test] for test in test_order]
    return _reordered(longer, shape, order, np.array([values[leaf] for leaf in leaf_order]))


def contracted(draft: Draft, heirs: dict[int, int]) -> Draft:
    """The draft in which each given test yields its place to one of its children."""

    def heir(node: int) -> int:
        while node in heirs:
            node = heirs[node]
        return node

    children = {test: [heir(left), heir(right)] for test, left, right in draft.shape.branching}
    shape, tests, leaves = _renumbered(children, [heir(root) for root in draft.shape.roots])
    values = draft.values[np.array(leaves) - draft.shape.n_tests]
    return _without_bare_roots(_reordered(draft, shape, tests, values))


def _without_bare_roots(draft: Draft) -> Draft:
    """Fold the trees of a sum that are one leaf into the first that is not."""
    n_tests = draft.shape.n_tests
    bare = [root - n_tests for root in draft.shape.roots if root >= n_tests]
    if not bare or len(draft.shape.roots) == 1:
        return draft
    constant = draft.values[bare].sum(axis=0)
    if not n_tests:
        return Draft.single_leaf(constant)
    roots = [root for root in draft.shape.roots if root < n_tests]
    shape, tests, leaves = _renumbered(dict(enumerate(draft.shape.children)), roots)
    values = draft.values[np.array(leaves) - n_tests] + shape.below[0, :, None] * constant
    return _reordered(draft, shape, tests, values)


def _renumbered(
    children: dict[int, list[int]], roots: list[int]
) -> tuple[Shape, list[int], list[int]]:
    """The shape of the nodes that the roots reach, and the old numbers of its tests and leaves."""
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
    return Shape(pairs, [number[root] for root in roots]), tests, leaves


def _reordered(draft: Draft, shape: Shape, tests: list[int], values: np.ndarray) -> Draft:
    order = np.array(tests, dtype=np.intp)
    return Draft(
        shape,
        draft.feature[order],
        draft.start[order],
        draft.width[order],
        [draft.places[test] for test in tests],
        draft.freedom[order],
        values,
    )
