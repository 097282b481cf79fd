"""The nodes and tests of growing crisp trees, and their freezing into a `Tree`."""

from dataclasses import dataclass, field

import numpy as np

from softwood.core.tree import LEAF, Tree
from softwood.crisp.criteria import NodeStats
from softwood.crisp.search import CategorySides, SplitInfo


@dataclass
class TreeBuilder:
    """The nodes grown so far. Each depth lists all its left children, then all right ones."""

    n_nodes: int = 0
    nodes: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    tests: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    category_sides: list[CategorySides] = field(default_factory=list)

    def add_nodes(self, stats: NodeStats) -> int:
        """Return the number of the first."""
        self.nodes.append((stats.weight, stats.value.T))
        self.n_nodes += len(stats.weight)
        return self.n_nodes - len(stats.weight)

    def add_tests(self, numbers: np.ndarray, tests: SplitInfo, made: np.ndarray) -> None:
        """TreeBuilder the tests that are `made`. Their children must be the next nodes added."""
        at = made.nonzero()[0]
        left = np.arange(self.n_nodes, self.n_nodes + len(at))
        fields = (numbers, tests.column, tests.position, tests.missing_share, tests.gain)
        self.tests.append((*(field.take(at) for field in fields), left, left + len(at)))
        if tests.categories is not None:
            node, code, goes_right = tests.categories
            kept = made[node]
            self.category_sides.append(
                CategorySides(numbers[node[kept]], code[kept], goes_right[kept])
            )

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
        empty = CategorySides(*np.empty((3, 0), dtype=np.intp))
        node, codes, shares = map(np.concatenate, zip(empty, *self.category_sides, strict=True))
        return Tree(
            children=children,
            column=column,
            position=position,
            width=width,
            missing_share=missing_share,
            level_offsets=np.append(0, np.bincount(node, minlength=self.n_nodes).cumsum()),
            level_codes=codes,
            level_shares=shares.astype(float),
            value=np.ascontiguousarray(value),
            weight=weight,
            gain=gain,
        )
