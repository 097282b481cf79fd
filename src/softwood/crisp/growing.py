"""Growing crisp trees, one whole depth at a time.

A depth costs a fixed number of array operations, however many nodes it has. Several small trees,
such as those of cross-validation, therefore grow side by side and share that cost.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from softwood.core.tree import LEAF, Tree, subtree
from softwood.crisp.criteria import CRITERIA, NodeStats
from softwood.crisp.cuts import (
    MIN_ALLOWED_GAIN,
    CutRule,
    OpenNodes,
    best_cuts,
    bootstrapped_cuts,
    smoothed_cuts,
)
from softwood.crisp.evidence import Evidence, net_gains, row_noise
from softwood.crisp.orderings import CLOSED, LEFT, RIGHT, Orderings, Segments, rows_of
from softwood.crisp.search import Splits, choose_splits, precedence_of_orderings, score_orderings
from softwood.crisp.sequence import Budget, best_first_splits, rounded_gains
from softwood.data.dataset import Dataset
from softwood.data.folds import Part
from softwood.utils.parameters import check_choice, check_count, seed_of

N_RESAMPLES = 25

# From parts of a training set to a tree of means for each, with its root at the part's index.
Grower = Callable[[Sequence[Part]], Tree]


class CrispGrowingMixin:
    """Grows crisp trees within the limits that the host's parameters set."""

    _criteria: ClassVar[tuple[str, ...]]
    criterion: str
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    threshold: str
    random_state: Any

    def _check_growing_parameters(self) -> None:
        check_choice("criterion", self.criterion, self._criteria)
        check_count("max_leaf_nodes", self.max_leaf_nodes, 1, optional=True)
        check_count("max_depth", self.max_depth, 1, optional=True)
        check_count("min_samples_leaf", self.min_samples_leaf, 1)
        fraction = self.min_weight_fraction_leaf
        if not isinstance(fraction, Real) or not 0 <= fraction <= 0.5:
            raise ValueError(f"`min_weight_fraction_leaf` must be from 0 to 0.5; got {fraction!r}.")
        check_choice("threshold", self.threshold, ("best", "smoothed", "bootstrap"))

    def _grower(self, train: Dataset, directions: np.ndarray, weighs_evidence: bool) -> Grower:
        """What grows trees on parts of one training set.

        Parameters
        ----------
        train : Dataset
            A numeric target must lie within [-1, 1], and no row's class may have weight zero.
        directions : (n_columns,) int
            No cut of a column is made against its monotonic direction.
        weighs_evidence : bool
            Whether gains are discounted as `softwood.crisp.evidence` describes.
        """
        seed = seed_of(self.random_state)

        def grow(parts: Sequence[Part]) -> Tree:
            if self.threshold == "bootstrap":
                # Random weights must fall on the same rows, however those are ordered or repeated.
                parts = [_merged(part, train) for part in parts]
            # The working state is released before the trees take their memory.
            trees = _Growth(self, train, parts, directions, weighs_evidence).run(seed).build()
            if self.max_leaf_nodes is None:
                return trees
            kept = [best_first_splits(trees, root, self.max_leaf_nodes - 1) for root in trees.roots]
            return subtree(trees, np.concatenate(kept), trees.roots)

        return grow


class _Frontier(NamedTuple):
    """The nodes of one depth: all left children, then all right ones."""

    rows: np.ndarray  # (n_places,)
    segments: Segments
    side: np.ndarray  # (n_nodes,), like those below
    tree: np.ndarray
    priority: np.ndarray


class _Growth:
    """The working state of trees that grow side by side. Their rows are numbered end to end."""

    def __init__(
        self,
        parameters: CrispGrowingMixin,
        train: Dataset,
        parts: Sequence[Part],
        directions: np.ndarray,
        weighs_evidence: bool,
    ) -> None:
        self.parameters = parameters
        self.directions = directions
        self.weighs_evidence = weighs_evidence
        self.roots = Segments(np.array([len(part.rows) for part in parts]))
        # The inputs are read through `source`, so that no fold copies them.
        self.values, self.source = train.values, np.concatenate([part.rows for part in parts])
        self.data = replace(
            train,
            values=np.empty((len(self.source), 0)),
            target=train.target[self.source],
            weight=np.concatenate([part.weight for part in parts]),
            merged=None,
        )
        per_weight = train.distinct.counts / train.distinct.weight
        self.observations = self.data.weight * per_weight[train.distinct.of_row[self.source]]
        is_category = train.columns.n_categories > 0
        self.orderings = Orderings(train.values, self.source, self.roots, is_category)
        self.criterion = CRITERIA[parameters.criterion](self.data)
        tree_weight = self.roots.sum(self.data.loss_weight())
        self.min_weight = parameters.min_weight_fraction_leaf * tree_weight
        # The roots set these two.
        n_orderings = len(self.orderings.column)
        self.precedence = np.zeros((n_orderings, len(parts)), np.min_scalar_type(n_orderings))
        self.usual_noise = np.zeros(len(parts))

    def run(self, seed: int) -> "_TreeBuilder":
        n_rows, n_trees, max_leaves = (
            len(self.data),
            len(self.roots),
            self.parameters.max_leaf_nodes,
        )
        max_depth = min(self.parameters.max_depth or n_rows, (max_leaves or n_rows) - 1)
        budget = Budget(max_leaves - 1, n_trees) if max_leaves else None
        cut_rule, builder = self._cut_rule(seed), _TreeBuilder()
        side, priority = np.full(n_trees, LEFT), np.full(n_trees, np.inf)
        frontier = _Frontier(np.arange(n_rows), self.roots, side, np.arange(n_trees), priority)
        for depth in range(max_depth + 1):
            stats = self.criterion.summarise(frontier.rows, frontier.segments)
            numbers = builder.add_nodes(stats)
            impure = (stats.impurity > 0).nonzero()[0]
            if depth == max_depth or not len(impure):
                break
            side = np.where(stats.impurity > 0, frontier.side, CLOSED).astype(np.int8)
            self.orderings.partition(frontier.rows, frontier.segments.repeat(side))
            segments = Segments(frontier.segments.sizes[impure])
            tree, priority = frontier.tree[impure], frontier.priority[impure]
            nodes = self._open(segments, stats.take(impure), tree, is_root=depth == 0)
            splits = self._best_splits(nodes, tree, cut_rule, is_root=depth == 0)
            made = splits.gain > MIN_ALLOWED_GAIN
            gain = np.where(splits.gain > nodes.tolerance, splits.gain * nodes.stats.unit, 0.0)
            gain = net_gains(gain, nodes.noise)
            if budget:
                priority = np.minimum(priority, rounded_gains(gain))
                made[made] = budget.admits(priority[made], tree[made])
            if not made.any():
                break
            builder.add_splits(numbers[impure], splits._replace(gain=gain), made)
            frontier = _children(splits, segments, made, tree, priority)
            del nodes, splits  # The next depth needs their memory.
        return builder

    def _open(
        self, segments: Segments, stats: NodeStats, tree: np.ndarray, is_root: bool
    ) -> OpenNodes:
        rows = rows_of(self.orderings.entries[0])
        n_observations = segments.sum(self.observations.take(rows))
        node_noise, evidence = np.zeros(len(segments)), None
        if self.weighs_evidence:
            noise = row_noise(self.criterion, rows, segments, stats, self.observations)
            node_noise = segments.sum(noise)
            if is_root:
                self.usual_noise[tree] = node_noise
            usual = self.usual_noise[tree]
            # A chance gain is a weighted mean of noise over share, and so at most their maximum.
            if (segments.max(noise / self.criterion.shares(rows)) > usual).any():
                evidence = Evidence(
                    self.criterion, rows, segments, stats, noise, usual, n_observations
                )
        return OpenNodes(
            rows=rows,
            segments=segments,
            stats=stats,
            criterion=self.criterion,
            count=self.data.weight,
            n_observations=n_observations,
            min_count=self.parameters.min_samples_leaf,
            min_share=self.min_weight[tree] / stats.weight if self.min_weight.any() else None,
            directions=self.directions,
            noise=node_noise,
            evidence=evidence,
        )

    def _best_splits(
        self, nodes: OpenNodes, tree: np.ndarray, cut_rule: CutRule, is_root: bool
    ) -> Splits:
        scores, subsets = score_orderings(self.orderings, nodes)
        if is_root:
            self.precedence[:, tree] = precedence_of_orderings(
                self.orderings, scores, nodes.tolerance
            )
        best = scores.max(axis=0)
        precedence = self.precedence.take(tree, axis=1)
        precedence *= scores >= best - nodes.tolerance
        ordering = precedence.argmax(axis=0)
        return choose_splits(
            self.values, self.source, self.orderings, nodes, ordering, best, subsets, cut_rule
        )

    def _cut_rule(self, seed: int) -> CutRule:
        if self.parameters.threshold != "bootstrap":
            return smoothed_cuts if self.parameters.threshold == "smoothed" else best_cuts
        # In the Bayesian bootstrap no row's weight is zero, so no node is ever empty.
        generator, shape = np.random.default_rng(seed), np.maximum(self.observations, 1)
        weights = (self.data.weight * generator.gamma(shape) / shape for _ in range(N_RESAMPLES))
        criterion = CRITERIA[self.parameters.criterion]
        resamples = [criterion(replace(self.data, weight=weight)) for weight in weights]
        return partial(bootstrapped_cuts, resamples=resamples)


class _TreeBuilder:
    """The nodes grown so far, depth by depth."""

    def __init__(self) -> None:
        self.n_nodes = 0
        self.nodes: list[tuple[np.ndarray, ...]] = []
        self.splits: list[tuple[np.ndarray, ...]] = []
        self.categories = [np.empty((3, 0), dtype=np.intp)]

    def add_nodes(self, stats: NodeStats) -> np.ndarray:
        """Record the nodes of a depth, and return their numbers."""
        self.nodes.append((stats.weight, stats.value.T))
        self.n_nodes += len(stats.weight)
        return np.arange(self.n_nodes - len(stats.weight), self.n_nodes)

    def add_splits(self, numbers: np.ndarray, splits: Splits, made: np.ndarray) -> None:
        """Record the splits that are `made`. Their children must be the next nodes added."""
        at = made.nonzero()[0]
        left = np.arange(self.n_nodes, self.n_nodes + len(at))
        fields = (numbers, splits.column, splits.position, splits.missing_share, splits.gain)
        self.splits.append((*(field.take(at) for field in fields), left, left + len(at)))
        listed = splits.categories[:, made[splits.categories[0]]]
        listed[0] = numbers[listed[0]]
        self.categories.append(listed)

    def build(self) -> Tree:
        weight, value = map(np.concatenate, zip(*self.nodes, strict=True))
        children, column = np.full((self.n_nodes, 2), LEAF), np.full(self.n_nodes, LEAF)
        position, width, missing_share, gain = (np.zeros(self.n_nodes) for _ in range(4))
        if self.splits:
            at, *parts, left, right = map(np.concatenate, zip(*self.splits, strict=True))
            column[at], position[at], learnt, gain[at] = parts
            children[at, 0], children[at, 1] = left, right
            by_weight = weight[right] / (weight[left] + weight[right])
            missing_share[at] = np.where(np.isnan(learnt), by_weight, learnt)
        node, codes, shares = np.hstack(self.categories)
        return Tree(
            children=children,
            column=column,
            position=position,
            width=width,
            missing_share=missing_share,
            level_offsets=np.append(0, np.bincount(node, minlength=self.n_nodes).cumsum()),
            level_codes=codes.copy(),
            level_shares=shares.astype(float),
            value=np.ascontiguousarray(value),
            weight=weight,
            gain=gain,
        )


def _children(
    splits: Splits, segments: Segments, made: np.ndarray, tree: np.ndarray, priority: np.ndarray
) -> _Frontier:
    """The frontier below the splits that are `made`."""
    is_split = segments.repeat(made)
    sides = np.array([is_split & ~splits.goes_right, is_split & splits.goes_right])
    sizes = segments.sum(sides)
    is_right, parent = sizes.nonzero()
    return _Frontier(
        rows=np.concatenate([splits.rows.compress(side) for side in sides]),
        segments=Segments(sizes[is_right, parent]),
        side=np.where(is_right, RIGHT, LEFT),
        tree=tree[parent],
        priority=priority[parent],
    )


def _merged(part: Part, train: Dataset) -> Part:
    """The same part, with one row for each set of equal ones."""
    weight = np.bincount(train.distinct.of_row[part.rows], part.weight)
    present = np.flatnonzero(weight)
    return Part(train.distinct.first[present], weight[present])
