"""What the user allows a tree to be."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softwood.fuzzy.working.features import Kind
from softwood.fuzzy.working.sample import Sample
from softwood.fuzzy.working.tree import NEW_ROOT, WorkingTree

MOST_LEAVES = 1024
# Without `min_samples_leaf`, a leaf has this many observations, or a tenth of a smaller table's.
USUAL_LEAST_ROWS = 3


@dataclass(frozen=True)
class Constraints:
    """`monotonic` has -1, 0 or 1 for each column. None is no constraint."""

    max_leaves: int = MOST_LEAVES
    max_trees: int = 1
    max_depth: int | None = None
    min_rows: int | None = None
    monotonic: np.ndarray | None = None
    interactions: Any = None

    def least_rows(self, sample: Sample) -> float:
        """A little less than the least summed membership of a leaf, to allow for rounding."""
        usual = min(USUAL_LEAST_ROWS, max((sample.total_weight + 0.5) // 10, 1))
        return (self.min_rows or usual) - 1e-3

    def directions(self, sample: Sample) -> np.ndarray | None:
        """The sign that the output's slope must have in each feature, or zero."""
        if self.monotonic is None or not self.monotonic.any():
            return None
        is_gap = [feature.kind is Kind.GAP for feature in sample.inputs.features]
        return np.where(is_gap, 0, self.monotonic[sample.inputs.columns])

    def has_room_for_tree(self, tree: WorkingTree) -> bool:
        topology = tree.topology
        return len(topology.roots) < self.max_trees and topology.n_leaves + 2 <= self.max_leaves

    def can_split(self, tree: WorkingTree) -> np.ndarray:
        """Whether each node is above the greatest depth."""
        return tree.topology.above.sum(axis=1) < (self.max_depth or MOST_LEAVES)

    def allowed(self, tree: WorkingTree, sample: Sample, nodes: np.ndarray) -> np.ndarray:
        """Whether each feature may be tested at each node, as (n_features, n_nodes)."""
        columns = sample.inputs.columns
        if self.interactions is None:
            return np.ones((len(columns), len(nodes)), dtype=bool)
        return self.interactions.allowed(columns_above(tree, sample, nodes))[:, columns].T


def columns_above(tree: WorkingTree, sample: Sample, nodes: np.ndarray) -> np.ndarray:
    """Whether each column is tested on the path to each node, as (n_nodes, n_columns)."""
    is_tested = np.zeros((len(nodes), len(sample.data.columns)), dtype=bool)
    node, test = (tree.topology.above[nodes] & (nodes != NEW_ROOT)[:, None]).nonzero()
    is_tested[node, sample.inputs.columns[tree.tests.feature[test]]] = True
    return is_tested
