"""Growing crisp trees, one whole depth at a time.

A depth costs a fixed number of array operations, however many nodes it has. Several small trees,
such as those of cross-validation, therefore grow side by side and share that cost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from softwood.core.tree import LEAF, Tree, subtree
from softwood.crisp.criteria import CRITERIA, Criterion, NodeStats
from softwood.crisp.cuts import MIN_ALLOWED_GAIN, OpenNodes, bootstrapped_cuts, smoothed_cuts
from softwood.crisp.evidence import Evidence, net_gains, row_noise
from softwood.crisp.orderings import CLOSED, LEFT, RIGHT, Orderings, Segments, rows_of
from softwood.crisp.search import (
    CategorySides,
    CutRule,
    SplitInfo,
    best_cuts,
    choose_splits,
    precedence_of_orderings,
    score_orderings,
)
from softwood.crisp.sequence import Budget, best_first_splits, rounded_gains
from softwood.data.dataset import Dataset
from softwood.data.folds import Part
from softwood.utils.parameters import check_choice, check_count, seed_of

N_RESAMPLES = 25


@dataclass
class TreeBuilder:
    """The nodes grown so far. Each depth lists all its left children, then all right ones."""

    n_nodes: int = 0
    nodes: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    splits: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    category_sides: list[CategorySides] = field(default_factory=list)

    def add_nodes(self, stats: NodeStats) -> int:
        """Return the number of the first."""
        self.nodes.append((stats.weight, stats.value.T))
        self.n_nodes += len(stats.weight)
        return self.n_nodes - len(stats.weight)

    def add_splits(self, numbers: np.ndarray, splits: SplitInfo, made: np.ndarray) -> None:
        """TreeBuilder the splits that are `made`. Their children must be the next nodes added."""
        at = made.nonzero()[0]
        left = np.arange(self.n_nodes, self.n_nodes + len(at))
        fields = (numbers, splits.column, splits.position, splits.missing_share, splits.gain)
        self.splits.append((*(field.take(at) for field in fields), left, left + len(at)))
        if splits.categories is not None:
            node, code, goes_right = splits.categories
            kept = made[node]
            self.category_sides.append(
                CategorySides(numbers[node[kept]], code[kept], goes_right[kept])
            )

    def freeze(self) -> Tree:
        weight, value = map(np.concatenate, zip(*self.nodes, strict=True))
        children, column = np.full((self.n_nodes, 2), LEAF), np.full(self.n_nodes, LEAF)
        position, width, missing_share, gain = (np.zeros(self.n_nodes) for _ in range(4))
        if self.splits:
            at, *parts, left, right = map(np.concatenate, zip(*self.splits, strict=True))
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

    def _grower(
        self, train: Dataset, directions: np.ndarray, weighs_evidence: bool
    ) -> "TreeGrower":
        distinct = train.distinct
        return TreeGrower(
            train=train,
            observations_per_weight=(distinct.counts / distinct.weight)[distinct.of_row],
            directions=directions,
            weighs_evidence=weighs_evidence,
            criterion=self.criterion,
            max_leaf_nodes=self.max_leaf_nodes,
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            threshold=self.threshold,
            seed=seed_of(self.random_state),
        )


@dataclass(frozen=True)
class TreeGrower:
    """Grows trees on parts of one training set.

    Attributes
    ----------
    train : Dataset
        A numeric target must lie within [-1, 1], and no row's class may have weight zero.
    observations_per_weight : (n_rows,) float
    directions : (n_columns,) int
        No cut of a column is made against its monotonic direction.
    weighs_evidence : bool
        Whether gains are discounted as `softwood.crisp.evidence` describes.
    """

    train: Dataset
    observations_per_weight: np.ndarray
    directions: np.ndarray
    weighs_evidence: bool
    criterion: str
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    threshold: str
    seed: int

    def grow(self, parts: Sequence[Part]) -> Tree:
        """A tree for each part, with its root at the part's index. Every value is a mean."""
        if self.threshold == "bootstrap":
            # Random weights must fall on the same rows, however those are ordered or repeated.
            parts = [self._merged(part) for part in parts]
        # The working state is released before the trees take their memory.
        trees = _Growth(self, parts).run().freeze()
        if self.max_leaf_nodes is None:
            return trees
        splits = [best_first_splits(trees, root, self.max_leaf_nodes - 1) for root in trees.roots]
        return subtree(trees, np.concatenate(splits), trees.roots)

    def _merged(self, part: Part) -> Part:
        weight = np.bincount(self.train.distinct.of_row[part.rows], part.weight)
        present = np.flatnonzero(weight)
        return Part(self.train.distinct.first[present], weight[present])


class _Frontier(NamedTuple):
    """The nodes of one depth: `n_left` left children, then the right ones."""

    rows: np.ndarray  # (n_places,)
    segments: Segments
    n_left: int
    tree: np.ndarray  # (n_nodes,)
    priority: np.ndarray  # (n_nodes,)


class _Growth:
    """The working state of trees that grow side by side. Their rows are numbered end to end."""

    def __init__(self, grower: TreeGrower, parts: Sequence[Part]) -> None:
        train = grower.train
        self.grower = grower
        self.roots = Segments(np.array([len(part.rows) for part in parts]))
        self.source = np.concatenate([part.rows for part in parts])
        # The inputs are read through `source`, so that no fold copies them.
        self.data = replace(
            train,
            values=np.empty((len(self.source), 0)),
            target=train.target[self.source],
            weight=np.concatenate([part.weight for part in parts]),
            merged=None,
        )
        self.observations = self.data.weight * grower.observations_per_weight[self.source]
        is_category = train.columns.n_categories > 0
        self.orderings = Orderings.sort(train.values, self.source, self.roots, is_category)
        self.criterion = CRITERIA[grower.criterion](self.data)
        self.min_weight = grower.min_weight_fraction_leaf * self.roots.sum(self.data.loss_weight())
        self.budget = None
        if grower.max_leaf_nodes:
            self.budget = Budget(grower.max_leaf_nodes - 1, len(parts))
        # The roots set these two.
        self.precedence = np.zeros((len(self.orderings.column), len(parts)), dtype=np.int32)
        self.usual_noise = np.zeros(len(parts))

    def run(self) -> TreeBuilder:
        n_rows, n_trees = len(self.data), len(self.roots)
        deepest = min(self.grower.max_depth or n_rows, (self.grower.max_leaf_nodes or n_rows) - 1)
        cut_rule = self._cut_rule()
        builder = TreeBuilder()
        frontier = _Frontier(
            np.arange(n_rows), self.roots, n_trees, np.arange(n_trees), np.full(n_trees, np.inf)
        )
        for depth in range(deepest + 1):
            stats = self.criterion.summarise(frontier.rows, frontier.segments)
            first_number = builder.add_nodes(stats)
            impure = (stats.impurity > 0).nonzero()[0]
            if depth == deepest or not len(impure):
                break
            tree, priority = frontier.tree[impure], frontier.priority[impure]
            segments = self._partition(frontier, impure)
            nodes = self._open(segments, stats.take(impure), tree, is_root=depth == 0)
            splits = self._best_splits(nodes, tree, cut_rule, is_root=depth == 0)
            made = splits.gain > MIN_ALLOWED_GAIN
            gain = np.where(splits.gain > nodes.tolerance, splits.gain * nodes.stats.unit, 0.0)
            gain = net_gains(gain, nodes.noise)
            if self.budget:
                priority = np.minimum(priority, rounded_gains(gain))
                made[made] = self.budget.admits(priority[made], tree[made])
            if not made.any():
                break
            builder.add_splits(impure + first_number, splits._replace(gain=gain), made)
            frontier = _children(splits, segments, made, tree, priority)
        return builder

    def _partition(self, frontier: _Frontier, opened: np.ndarray) -> Segments:
        """Bring the orderings from the order of the parents to that of the `opened` nodes."""
        n_left = opened.searchsorted(frontier.n_left)
        side = np.full(len(frontier.segments), CLOSED, dtype=np.int8)
        side[opened[:n_left]] = LEFT
        side[opened[n_left:]] = RIGHT
        segments = Segments(frontier.segments.sizes.take(opened))
        n_left_rows = int(segments.sizes[:n_left].sum())
        n_right_rows = segments.n_places - n_left_rows
        sent = frontier.segments.repeat(side)
        self.orderings.partition(frontier.rows, sent, n_left_rows, n_right_rows)
        return segments

    def _open(
        self, segments: Segments, stats: NodeStats, tree: np.ndarray, is_root: bool
    ) -> OpenNodes:
        rows = rows_of(self.orderings.entries[0])
        n_observations = segments.sum(self.observations.take(rows))
        min_share = evidence = None
        if self.grower.min_weight_fraction_leaf:
            min_share = self.min_weight[tree] / stats.weight
        node_noise = np.zeros(len(segments))
        if self.grower.weighs_evidence:
            noise = row_noise(self.criterion, rows, segments, stats, self.observations)
            node_noise = segments.sum(noise)
            if is_root:
                self.usual_noise[tree] = node_noise
            usual = self.usual_noise[tree]
            # A chance gain is a weighted mean of noise over share, so it cannot exceed their most.
            if (segments.max(noise / self.criterion.shares(rows)) > usual).any():
                evidence = Evidence(
                    self.criterion, rows, segments, stats, noise, usual, n_observations
                )
        return OpenNodes(
            segments=segments,
            stats=stats,
            criterion=self.criterion,
            count=self.data.weight,
            n_observations=n_observations,
            min_count=self.grower.min_samples_leaf,
            min_share=min_share,
            directions=self.grower.directions,
            noise=node_noise,
            evidence=evidence,
        )

    def _best_splits(
        self, nodes: OpenNodes, tree: np.ndarray, cut_rule: CutRule, is_root: bool
    ) -> SplitInfo:
        scores, subsets = score_orderings(self.orderings, nodes)
        if is_root:
            self.precedence[:, tree] = precedence_of_orderings(
                self.orderings, scores, nodes.tolerance
            )
        best = scores.max(axis=0)
        precedence = self.precedence.take(tree, axis=1)
        precedence *= scores >= best - nodes.tolerance
        ordering = precedence.argmax(axis=0)
        values = self.grower.train.values
        return choose_splits(
            values, self.source, self.orderings, nodes, ordering, best, subsets, cut_rule
        )

    def _cut_rule(self) -> CutRule:
        if self.grower.threshold == "bootstrap":
            return partial(bootstrapped_cuts, resamples=list(self._resamples()))
        return smoothed_cuts if self.grower.threshold == "smoothed" else best_cuts

    def _resamples(self) -> Iterator[Criterion]:
        """The Bayesian bootstrap: no row's weight is zero, so no node is ever empty."""
        generator = np.random.default_rng(self.grower.seed)
        shape = np.maximum(self.observations, 1)
        for _ in range(N_RESAMPLES):
            weight = self.data.weight * generator.gamma(shape) / shape
            yield CRITERIA[self.grower.criterion](replace(self.data, weight=weight))


def _children(
    splits: SplitInfo, segments: Segments, made: np.ndarray, tree: np.ndarray, priority: np.ndarray
) -> _Frontier:
    """The frontier below the splits that are `made`."""
    split = made.nonzero()[0]
    is_split = segments.repeat(made)
    left_rows = splits.rows.compress(is_split & ~splits.goes_right)
    right_rows = splits.rows.compress(is_split & splits.goes_right)
    n_right = segments.sum(splits.goes_right.astype(np.intp)).take(split)
    n_left = segments.sizes.take(split) - n_right
    parent = np.concatenate([split, split])
    return _Frontier(
        rows=np.concatenate([left_rows, right_rows]),
        segments=Segments(np.concatenate([n_left, n_right])),
        n_left=len(split),
        tree=tree.take(parent),
        priority=priority.take(parent),
    )
