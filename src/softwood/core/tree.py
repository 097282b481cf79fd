"""The flat-array tree that every fitted model is made of, its subtrees, and sums of trees."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from softwood.core.links import IDENTITY, Link

LEAF = -1

Noise = Literal["gaussian", "uniform"]

Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False)
class ReadOnlyArrays:
    """Predictions rest on cached copies of a model's arrays, which a write would not reach."""

    def __post_init__(self) -> None:
        for name, array in vars(self).items():
            if isinstance(array, np.ndarray):
                vars(self)[name] = array.view()
                vars(self)[name].flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cached arrays out of pickles."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, eq=False)
class Tree(ReadOnlyArrays):
    """One tree, or a sum of trees, as read-only arrays with one entry per node.

    A parent comes before its children. A node without a parent is a root, and the output is the
    sum over all leaves of membership times value. `softwood.core.splits` defines the splits.

    Attributes
    ----------
    children : (n_nodes, 2) int
        The left and right child, or `LEAF` twice.
    column : (n_nodes,) int
        The input column that a split reads; `LEAF` at a leaf.
    position, width : (n_nodes,) float
        The middle and the length of a split's ramp, in the column's encoded units. A position of
        infinity sends every present value left. Both are zero at leaves and category splits.
    missing_share : (n_nodes,) float
        The share of a missing value that goes right.
    level_offsets : (n_nodes + 1,) int
        Node t lists the categories ``level_codes[level_offsets[t]:level_offsets[t + 1]]``.
        Only a category split lists any.
    level_codes, level_shares : (n_listed,) int and float
        Category codes, ascending within a node, and the share of each that goes right.
    value : (n_nodes, n_outputs) float
        A leaf's output before the link; at a split, the mean of its children's by weight.
    weight : (n_nodes,) float
        The training weight that reached the node; positive.
    gain : (n_nodes,) float
        How much of the fit a split accounts for, in any common unit; zero at a leaf.
    link : softwood.core.links.Link
        What turns the output into a prediction. A classifier with the identity link holds one
        probability per class; the logistic link has one output, the second class's logit.
    noise : {"gaussian", "uniform"} or None
        Set in a dual-bagged tree, whose shares are the mass of noise with standard deviation
        ``width / sqrt(12)``. A row then has one noise draw per column, however often a path splits
        on that column. With None, the shares on a path multiply.
    """

    children: np.ndarray
    column: np.ndarray
    position: np.ndarray
    width: np.ndarray
    missing_share: np.ndarray
    level_offsets: np.ndarray
    level_codes: np.ndarray
    level_shares: np.ndarray
    value: np.ndarray
    weight: np.ndarray
    gain: np.ndarray
    link: Link = IDENTITY
    noise: Noise | None = None

    @property
    def n_nodes(self) -> int:
        return len(self.column)

    @cached_property
    def splits(self) -> np.ndarray:
        """The nodes that have children, ascending."""
        return np.flatnonzero(self.column != LEAF)

    @cached_property
    def leaves(self) -> np.ndarray:
        """The nodes without children, ascending."""
        return np.flatnonzero(self.column == LEAF)

    @cached_property
    def parent(self) -> np.ndarray:
        """Each node's parent, or -1 at a root."""
        parent = np.full(self.n_nodes, -1)
        parent[self.children[self.splits]] = self.splits[:, None]
        return parent

    @cached_property
    def roots(self) -> np.ndarray:
        return np.flatnonzero(self.parent < 0)

    @cached_property
    def root_of(self) -> np.ndarray:
        """The root above each node, by pointer doubling."""
        above = np.where(self.parent < 0, np.arange(self.n_nodes), self.parent)
        while (above != above[above]).any():
            above = above[above]
        return above

    @cached_property
    def splits_by_depth(self) -> list[np.ndarray]:
        """The splits of each depth, from the roots down."""
        by_depth: list[np.ndarray] = []
        nodes = self.roots
        while True:
            splits = nodes[self.column[nodes] != LEAF]
            if not len(splits):
                return by_depth
            by_depth.append(splits)
            nodes = self.children[splits].ravel()

    @cached_property
    def depth(self) -> np.ndarray:
        """The number of splits above each node."""
        depth = np.zeros(self.n_nodes, dtype=np.intp)
        for above, splits in enumerate(self.splits_by_depth, 1):
            depth[self.children[splits]] = above
        return depth

    @cached_property
    def depth_of_trees(self) -> np.ndarray:
        """The greatest depth below each of `roots`."""
        depths = np.zeros(self.n_nodes, dtype=np.intp)
        np.maximum.at(depths, self.root_of, self.depth)
        return depths[self.roots]

    @cached_property
    def training_share(self) -> np.ndarray:
        """The share of each split's training weight that went right; zero at a leaf."""
        left, right = self.weight[self.children[self.splits]].T
        share = np.zeros(self.n_nodes)
        share[self.splits] = right / (left + right)
        return share

    @cached_property
    def start(self) -> np.ndarray:
        """Where each ramp starts."""
        return self.position - self.width / 2

    @cached_property
    def end(self) -> np.ndarray:
        return self.position + self.width / 2

    @cached_property
    def is_categorical(self) -> np.ndarray:
        """Whether each node is a category split."""
        return np.diff(self.level_offsets) > 0

    @cached_property
    def level_keys(self) -> np.ndarray:
        """``node << 32 | code`` for each listed category, ascending, for one binary search."""
        nodes = np.repeat(np.arange(self.n_nodes, dtype=np.int64), np.diff(self.level_offsets))
        return nodes << 32 | self.level_codes

    @cached_property
    def is_crisp(self) -> bool:
        """Whether every complete row of known categories follows one path from each root."""
        return not self.width.any() and bool(np.isin(self.level_shares, (0, 1)).all())

    @cached_property
    def output_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The min and the max leaf value of each output."""
        return self.value[self.leaves].min(axis=0), self.value[self.leaves].max(axis=0)

    def levels(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The category codes that a node lists, and the share of each that goes right."""
        listed = slice(self.level_offsets[node], self.level_offsets[node + 1])
        return self.level_codes[listed], self.level_shares[listed]

    def at_or_below(self, nodes: Sequence[int]) -> np.ndarray:
        """Some nodes and all their descendants, ascending."""
        is_found = np.isin(np.arange(self.n_nodes), nodes)
        for splits in self.splits_by_depth:
            is_found[self.children[splits]] |= is_found[splits, None]
        return np.flatnonzero(is_found)

    def with_ramps(self, splits: np.ndarray, start: np.ndarray, end: np.ndarray) -> "Tree":
        """The tree with some splits moved. Rounding carries no end outward."""
        position, width = self.position.copy(), self.width.copy()
        middle, length = np.where(start < end, start / 2 + end / 2, start), end - start
        is_exact = (middle - length / 2 == start) & (middle + length / 2 == end)
        rounding = 4 * np.spacing(np.maximum(np.abs(start), np.abs(end))) * ~is_exact
        width[splits] = np.maximum(length - rounding, 0)
        position[splits] = np.where(width[splits] > 0, middle, start)
        return replace(self, position=position, width=width)


def ordered_pairs(tree: Tree) -> Iterator[tuple[int, int]]:
    """Splits of one path on the same numbers, as the one that should be lower and the other."""
    is_placed = np.isfinite(tree.position) & ~tree.is_categorical
    for split in tree.splits[is_placed[tree.splits]].tolist():
        node = split
        while (parent := int(tree.parent[node])) >= 0:
            if tree.column[parent] == tree.column[split] and is_placed[parent]:
                yield (parent, split) if tree.children[parent, 1] == node else (split, parent)
            node = parent


def per_tree(derive: Callable[[Tree], Derived]) -> Callable[[Tree], Derived]:
    """Remember a function's result for each tree. The result must not refer to the tree."""
    known: WeakKeyDictionary[Tree, Derived] = WeakKeyDictionary()

    @wraps(derive)
    def remembered(tree: Tree) -> Derived:
        if tree not in known:
            known[tree] = derive(tree)
        return known[tree]

    return remembered


def with_averaged_splits(tree: Tree) -> Tree:
    """The tree in which each split's value is the mean of its children's, by weight."""
    value = tree.value.copy()
    for splits in tree.splits_by_depth[::-1]:
        left, right = value[tree.children[splits].T]
        value[splits] = left + tree.training_share[splits, None] * (right - left)
    return replace(tree, value=value)


def subtree_sums(tree: Tree, own: np.ndarray) -> np.ndarray:
    """The sum of `own`, which has one entry per node, over each node and all below it."""
    sums = own.copy()
    for splits in reversed(tree.splits_by_depth):
        left, right = tree.children[splits].T
        sums[splits] += sums[left] + sums[right]
    return sums


def subtree(tree: Tree, splits: np.ndarray, roots: np.ndarray) -> Tree:
    """The trees below `roots` that keep only `splits`, which must include their own ancestors."""
    is_split = np.zeros(tree.n_nodes, dtype=bool)
    is_split[splits] = True
    nodes = np.sort(np.append(tree.children[splits], roots))
    place = np.empty(tree.n_nodes, dtype=np.intp)
    place[nodes] = np.arange(len(nodes))
    kept = is_split[nodes]
    n_listed = np.diff(tree.level_offsets)
    listed = is_split.repeat(n_listed)
    of_splits: dict[str, Any] = {
        name: np.where(kept, getattr(tree, name)[nodes], 0.0)
        for name in ("position", "width", "missing_share", "gain")
    }
    return replace(
        tree,
        children=np.where(kept[:, None], place[tree.children[nodes]], LEAF),
        column=np.where(kept, tree.column[nodes], LEAF),
        level_offsets=np.append(0, np.cumsum(n_listed[nodes] * kept)),
        level_codes=tree.level_codes[listed],
        level_shares=tree.level_shares[listed],
        value=tree.value[nodes],
        weight=tree.weight[nodes],
        **of_splits,
    )


def weighted_sum(trees: Sequence[Tree], factors: Sequence[float] | np.ndarray) -> Tree:
    """One `Tree` whose output is the sum of each tree's output times its factor.

    The trees keep their order, and must share their link and their noise.
    """

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    sizes = [tree.n_nodes for tree in trees]
    first_node = np.repeat(np.cumsum(sizes) - sizes, sizes)
    factor = np.repeat(factors, sizes)
    children = joined("children")
    n_listed = np.concatenate([[0], *(np.diff(tree.level_offsets) for tree in trees)])
    return Tree(
        children=np.where(children == LEAF, LEAF, children + first_node[:, None]),
        column=joined("column"),
        position=joined("position"),
        width=joined("width"),
        missing_share=joined("missing_share"),
        level_offsets=n_listed.cumsum(),
        level_codes=joined("level_codes"),
        level_shares=joined("level_shares"),
        value=joined("value") * factor[:, None],
        weight=joined("weight"),
        gain=joined("gain") * np.abs(factor),
        link=trees[0].link,
        noise=trees[0].noise,
    )
