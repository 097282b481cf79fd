"""The tree that a fit works on, in scaled units, and the edits of its structure."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# In place of a node: the root of a tree that a sum does not have yet.
NEW_ROOT = -1


@dataclass(frozen=True, eq=False)
class Topology:
    """Nodes are numbered splits first, parents before children, then leaves from left to right."""

    children: list[list[int]]
    roots: list[int]

    @property
    def n_splits(self) -> int:
        return len(self.children)

    @property
    def n_leaves(self) -> int:
        return len(self.children) + len(self.roots)

    @cached_property
    def branching(self) -> list[tuple[int, ...]]:
        return [(split, *pair) for split, pair in enumerate(self.children)]

    @cached_property
    def pairs(self) -> np.ndarray:
        return np.array(self.children, dtype=np.intp).reshape(-1, 2)

    @cached_property
    def is_twig(self) -> np.ndarray:
        """Whether both children of each split are leaves."""
        return self.pairs.min(axis=1) >= self.n_splits

    @cached_property
    def below(self) -> np.ndarray:
        """Whether each leaf is at or below each node, as (n_nodes, n_leaves) booleans."""
        leaves = list(range(self.n_leaves))
        first, last = [0] * self.n_splits + leaves, [0] * self.n_splits + leaves
        for split, left, right in reversed(self.branching):
            first[split], last[split] = first[left], last[right]
        index = np.arange(self.n_leaves)
        return (index >= np.array(first)[:, None]) & (index <= np.array(last)[:, None])

    @cached_property
    def above(self) -> np.ndarray:
        """Whether each split is an ancestor of each node, as (n_nodes, n_splits) booleans."""
        n_leaves = self.below.sum(axis=1)
        holds_first_leaf = self.below[: self.n_splits, self.below.argmax(axis=1)].T
        return holds_first_leaf & (n_leaves[: self.n_splits] > n_leaves[:, None])

    @cached_property
    def tree_of(self) -> np.ndarray:
        """The place in `roots` of each node's tree."""
        return self.below[self.roots].argmax(axis=0)[self.below.argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Splits:
    """Splits as arrays with one entry each.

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
        The ridge that this prior puts on the split's increment, at the present shares.
    level_df : float
        The degrees of freedom in the shares.
    clipped_evidence : float
        The chi-square that the split had on clipped residuals, when it was chosen.
    """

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
    def on(cls, feature: np.ndarray) -> "Splits":
        """Splits of a 0 against a 1, for the caller to fill in."""
        n = len(feature)
        start, *rest = np.zeros((5, n))
        return cls(feature, start, np.ones(n), np.full(n, 0.5), np.full(n, None), *rest)

    def __len__(self) -> int:
        return len(self.feature)

    def __getitem__(self, which: np.ndarray | list[int]) -> "Splits":
        return Splits(*(array[which] for array in self._arrays()))

    def __add__(self, other: "Splits") -> "Splits":
        return Splits(*map(np.concatenate, zip(self._arrays(), other._arrays(), strict=True)))

    def _arrays(self) -> list[np.ndarray]:
        return list(vars(self).values())


@dataclass(frozen=True, eq=False)
class WorkingTree:
    """One tree or a sum of trees, whose leaves hold (n_leaves, n_outputs) `values`."""

    topology: Topology
    splits: Splits
    values: np.ndarray

    @classmethod
    def single_leaf(cls, value: np.ndarray) -> "WorkingTree":
        return cls(Topology([], [0]), Splits.on(np.zeros(0, dtype=np.intp)), value[None])

    def with_values(self, values: np.ndarray) -> "WorkingTree":
        return WorkingTree(self.topology, self.splits, values)

    def with_splits(self, **arrays: np.ndarray) -> "WorkingTree":
        return WorkingTree(self.topology, replace(self.splits, **arrays), self.values)

    def has_splits_of(self, other: "WorkingTree") -> bool:
        """Whether an edit of `other` has kept every split, and moved none."""
        ours, theirs = self.splits, other.splits
        is_unmoved = np.array_equal([ours.start, ours.width], [theirs.start, theirs.width])
        return is_unmoved and ours.level_shares is theirs.level_shares

    def split(self, nodes: list[int], splits: Splits, values: np.ndarray) -> "WorkingTree":
        """Put a split at each given leaf or `NEW_ROOT`, with (n_nodes, 2, n_outputs) new leaves."""
        n_splits, n_leaves = self.topology.n_splits, self.topology.n_leaves
        children, roots = dict(enumerate(self.topology.children)), list(self.topology.roots)
        split_at = list(range(n_splits)) + [-1] * (n_leaves + 3 * len(nodes))
        for index, node in enumerate(nodes):
            left = n_splits + n_leaves + 2 * index
            if node == NEW_ROOT:
                node = len(split_at) - 1 - index
                roots.append(node)
            children[node], split_at[node] = [left, left + 1], n_splits + index
        topology, kept_splits, kept_leaves = renumbered(children, roots)
        values = np.concatenate([self.values, values.reshape(-1, self.values.shape[1])])
        splits = (self.splits + splits)[[split_at[node] for node in kept_splits]]
        return WorkingTree(topology, splits, values[np.array(kept_leaves) - n_splits])

    def contracted(self, successors: dict[int, int]) -> "WorkingTree":
        """The tree in which each given split yields its place to one of its children."""

        def successor(node: int) -> int:
            while node in successors:
                node = successors[node]
            return node

        old = self.topology
        children = {
            split: [successor(left), successor(right)] for split, left, right in old.branching
        }
        roots = [successor(root) for root in old.roots]
        # The trees of a sum that are left as one leaf go into the first that is not.
        bare = [root - old.n_splits for root in roots if root >= old.n_splits]
        constant = self.values[bare].sum(axis=0)
        if len(bare) == len(roots):
            return WorkingTree.single_leaf(constant)
        tree = self._rebuilt(children, [root for root in roots if root < old.n_splits])
        return tree.with_values(tree.values + np.outer(tree.topology.below[0], constant))

    def reordered(self, trees: list[int]) -> "WorkingTree":
        """The same sum with its trees in another order."""
        roots = [self.topology.roots[tree] for tree in trees]
        return self._rebuilt(dict(enumerate(self.topology.children)), roots)

    def _rebuilt(self, children: dict[int, list[int]], roots: list[int]) -> "WorkingTree":
        topology, splits, leaves = renumbered(children, roots)
        values = self.values[np.array(leaves) - self.topology.n_splits]
        return WorkingTree(topology, self.splits[splits], values)


def renumbered(
    children: dict[int, list[int]], roots: list[int]
) -> tuple[Topology, list[int], list[int]]:
    """The topology of the nodes that the roots reach, and the old numbers of splits and leaves."""
    splits, leaves, stack = [], [], roots[::-1]
    while stack:
        node = stack.pop()
        if node in children:
            splits.append(node)
            stack += children[node][::-1]
        else:
            leaves.append(node)
    number = {node: index for index, node in enumerate(splits + leaves)}
    pairs = [[number[child] for child in children[split]] for split in splits]
    return Topology(pairs, [number[root] for root in roots]), splits, leaves
