"""What the user allows a tree to be: its size, its interactions, and the order of its leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls

from softwood.fuzzy.features import FeatureKind
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.tree import NEW_ROOT, WorkingTree

MAX_LEAVES = 1024
# Without `min_samples_leaf`, a leaf has this many observations, or a tenth of a smaller table's.
_USUAL_MIN_ROWS = 3

# Rounds of adding the pairs that a step would put out of order.
_MAX_ROUNDS = 4


@dataclass(frozen=True)
class Constraints:
    """`monotonic` has -1, 0 or 1 for each column. None is no constraint."""

    max_leaves: int = MAX_LEAVES
    max_trees: int = 1
    max_depth: int | None = None
    min_rows: int | None = None
    monotonic: np.ndarray | None = None
    interactions: Any = None

    def min_leaf_rows(self, sample: Sample) -> float:
        """A little less than the least summed membership of a leaf, to allow for rounding."""
        usual = min(_USUAL_MIN_ROWS, max((sample.total_weight + 0.5) // 10, 1))
        return (self.min_rows or usual) - 1e-3

    def directions(self, sample: Sample) -> np.ndarray | None:
        """The sign that the output's slope must have in each feature, or zero."""
        if self.monotonic is None or not self.monotonic.any():
            return None
        is_missing_flag = [
            feature.kind is FeatureKind.MISSING for feature in sample.inputs.features
        ]
        return np.where(is_missing_flag, 0, self.monotonic[sample.inputs.columns])

    def has_room_for_tree(self, tree: WorkingTree) -> bool:
        topology = tree.topology
        return len(topology.roots) < self.max_trees and topology.n_leaves + 2 <= self.max_leaves

    def can_split(self, tree: WorkingTree) -> np.ndarray:
        """Whether each node is above the greatest depth."""
        return tree.topology.above.sum(axis=1) < (self.max_depth or MAX_LEAVES)

    def allowed(self, tree: WorkingTree, sample: Sample, nodes: np.ndarray) -> np.ndarray:
        """Whether each feature may split each node, as (n_features, n_nodes)."""
        columns = sample.inputs.columns
        if self.interactions is None:
            return np.ones((len(columns), len(nodes)), dtype=bool)
        return self.interactions.allowed(columns_above(tree, sample, nodes))[:, columns].T


def columns_above(tree: WorkingTree, sample: Sample, nodes: np.ndarray) -> np.ndarray:
    """Whether each column is split on the path to each node, as (n_nodes, n_columns)."""
    is_split_on = np.zeros((len(nodes), len(sample.data.columns)), dtype=bool)
    node, split = (tree.topology.above[nodes] & (nodes != NEW_ROOT)[:, None]).nonzero()
    is_split_on[node, sample.inputs.columns[tree.splits.feature[split]]] = True
    return is_split_on


@dataclass(frozen=True)
class LeafOrder:
    """The leaves that must be lower and higher at each constrained split, parents first.

    The output's derivative in a column is a sum, over the splits of that column, of a non-negative
    factor times ``F[right] - F[left]``, and each F is a mean of the leaves below it. So the output
    rises if, at each such split, no leaf on the left exceeds one on the right. No pair can be
    spared: a row with missing values or new labels reaches all of them.

    Both arrays are (n_constrained, n_leaves) booleans. There is one output.
    """

    lower: np.ndarray
    higher: np.ndarray

    @classmethod
    def of(cls, tree: WorkingTree, directions: np.ndarray | None) -> "LeafOrder | None":
        if directions is None or not directions[tree.splits.feature].any():
            return None
        signs = directions[tree.splits.feature]
        children = np.where(signs[:, None] > 0, tree.topology.pairs, tree.topology.pairs[:, ::-1])
        lower, higher = children[signs != 0].T
        return cls(tree.topology.below[lower], tree.topology.below[higher])

    def restored(self, values: np.ndarray) -> np.ndarray:
        """Clip both sides of each split to a value between them, which upsets no other order."""
        values = values.copy()
        for lower, higher in zip(self.lower, self.higher, strict=True):
            greatest, least = values[lower].max(), values[higher].min()
            if greatest > least:
                values[lower] = np.minimum(values[lower], (greatest + least) / 2)
                values[higher] = np.maximum(values[higher], (greatest + least) / 2)
        return values

    def forces(
        self, free: np.ndarray, whiten: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray | None:
        """What to take off the leaves' gradient so that a Newton step ends in order.

        `free` is where the plain step ends, and ``whiten(A)`` is Z with ``Z.T Z = A.T inv(H) A``.
        """
        identity = np.eye(len(free))
        roots = whiten(identity)
        # In these units the problem is well scaled, whatever the noise.
        unit = np.abs(roots).max()
        roots, forces, values = roots / unit, None, free
        pairs = np.zeros((len(free), 0))
        for _ in range(_MAX_ROUNDS):
            below, above = self._worst_pairs(values)
            if not len(below):
                break
            pairs = np.hstack([pairs, identity[:, above] - identity[:, below]])
            forces = pairs @ least_distance(roots @ pairs, -free @ pairs)
            values = free + roots.T @ (roots @ forces)
        return None if forces is None else forces / unit**2

    def _worst_pairs(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each leaf that is out of order, with the leaf that it oversteps most."""
        must_not_exceed = self.lower.T.astype(np.float32) @ self.higher.astype(np.float32) > 0
        excess = np.where(must_not_exceed, values[:, None] - values, 0)
        is_worst = (excess == excess.max(axis=0)) | (excess == excess.max(axis=1, keepdims=True))
        below, above = (is_worst & (excess > 1e-7)).nonzero()
        return below, above


def least_distance(normals: np.ndarray, shortfalls: np.ndarray) -> np.ndarray:
    """The multipliers m of the shortest ``z = normals @ m`` with ``normals.T @ z >= shortfalls``.

    Non-negative least squares solves this (Lawson and Hanson, 1974, "Solving Least Squares
    Problems", chapter 23).
    """
    target = np.append(np.zeros(len(normals)), 1)
    multipliers, _ = nnls(np.vstack([normals, shortfalls]), target, maxiter=50 * len(shortfalls))
    return multipliers / max(1 - shortfalls @ multipliers, 1e-12)
