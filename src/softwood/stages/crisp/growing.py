"""Growing crisp trees, a whole level at a time.

A level costs a fixed number of array operations, however many nodes it has. Several small trees,
such as those of cross-validation, therefore grow side by side and share that cost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from softwood.core.dataset import Dataset
from softwood.core.subtrees import subtree
from softwood.core.tree import LEAF, Tree
from softwood.stages.crisp.budget import Budget, best_first_tests, comparable
from softwood.stages.crisp.criteria import Criterion, Summary, make_criterion
from softwood.stages.crisp.cuts import LEAST_ALLOWED_GAIN, OpenNodes
from softwood.stages.crisp.levels import CLOSED, LEFT, RIGHT, Lines, Runs
from softwood.stages.crisp.search import (
    CutRule,
    Listing,
    Tests,
    best_cuts,
    choose_tests,
    precedence_of_lines,
    score_lines,
)
from softwood.stages.crisp.thresholds import bootstrapped_cuts, smoothed_cuts
from softwood.stages.dealing import merge_copies

N_RESAMPLES = 25


@dataclass(frozen=True)
class GrowthRules:
    criterion: str
    max_leaf_nodes: int | None = None
    max_depth: int | None = None
    min_samples_leaf: int = 1
    threshold: str = "best"
    seed: int = 0


def grow_trees(samples: Sequence[Dataset], rules: GrowthRules) -> list[Tree]:
    """One tree for each sample. A numeric target must lie within [-1, 1]."""
    samples = [_weighty_rows(sample) for sample in samples]
    if rules.threshold == "bootstrap":
        # Random weights must fall on the same rows, however those are ordered or repeated.
        samples = [merge_copies(sample) for sample in samples]
    record = _grow(_stacked(samples), Runs(np.array([len(sample) for sample in samples])), rules)
    forest, owner = record.freeze()
    if rules.max_leaf_nodes is not None:
        tests = [best_first_tests(forest, root, rules.max_leaf_nodes - 1) for root in forest.roots]
    elif len(samples) > 1:
        tests = [forest.tests[owner[forest.tests] == root] for root in forest.roots]
    else:
        return [forest]
    return [subtree(forest, kept, root) for root, kept in enumerate(tests)]


@dataclass
class _Record:
    """What has been grown, level by level. A level lists all left children, then all right ones."""

    n_nodes: int = 0
    nodes: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    tests: list[tuple[np.ndarray, ...]] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)

    def add_nodes(self, summary: Summary, owner: np.ndarray) -> int:
        """Return the number of the first."""
        self.nodes.append((summary.weight, summary.value.T, owner))
        self.n_nodes += len(owner)
        return self.n_nodes - len(owner)

    def add_tests(self, numbers: np.ndarray, tests: Tests, made: np.ndarray) -> None:
        """Record the tests that are `made`. Their children must be the next nodes added."""
        at = made.nonzero()[0]
        left = np.arange(self.n_nodes, self.n_nodes + len(at))
        parts = (numbers, tests.column, tests.position, tests.missing_share, tests.gain)
        self.tests.append((*(part.take(at) for part in parts), left, left + len(at)))
        if tests.listing is not None:
            node, code, goes_right = (part[made[tests.listing.node]] for part in tests.listing)
            self.listings.append(Listing(numbers[node], code, goes_right))

    def freeze(self) -> tuple[Tree, np.ndarray]:
        """All trees as one `Tree`, and the root of each node."""
        weight, value, owner = map(np.concatenate, zip(*self.nodes, strict=True))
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
        return Tree(*tests, offsets, codes, shares.astype(float), value, weight, gain), owner


def _grow(data: Dataset, runs: Runs, rules: GrowthRules) -> _Record:
    lines = Lines.sort(data.values, runs, *_usable_columns(data))
    criterion, cut_rule = make_criterion(rules.criterion, data), _cut_rule(data, rules)
    budget = Budget(rules.max_leaf_nodes - 1, len(runs)) if rules.max_leaf_nodes else None
    most_depth = min(rules.max_depth or len(data), (rules.max_leaf_nodes or len(data)) - 1)
    record, side = _Record(), np.empty(len(data), dtype=np.int8)
    rows, n_left = np.arange(len(data)), len(runs)
    owner, priority = np.arange(len(runs), dtype=np.int32), np.full(len(runs), np.inf)
    precedence = np.zeros((len(lines.column), len(runs)), dtype=np.uint8)
    for depth in range(most_depth + 1):
        summary = criterion.summarise(rows, runs)
        first_number = record.add_nodes(summary, owner)
        is_open = summary.impurity > 0
        if depth == most_depth or not is_open.any() or not len(lines.column):
            break
        _keep_open_rows(lines, side, rows, runs, is_open, n_left)
        at = is_open.nonzero()[0]
        runs, summary, owner = Runs(runs.sizes.take(at)), summary.take(at), owner.take(at)
        nodes = OpenNodes(runs, summary, criterion, data.weight, rules.min_samples_leaf)
        scored = score_lines(lines, nodes)
        if depth == 0:
            ranking = precedence_of_lines(lines, scored[0], nodes.tolerance)
            precedence = precedence.astype(ranking.dtype)
            precedence[:, owner] = ranking
        tests = choose_tests(
            data.values, lines, nodes, scored, precedence.take(owner, axis=1), cut_rule
        )
        made = tests.gain > LEAST_ALLOWED_GAIN
        tests = tests._replace(gain=tests.gain * (tests.gain > nodes.tolerance) * summary.unit)
        if budget:
            priority = np.minimum(priority.take(at), comparable(tests.gain))
            made[made] = budget.admits(priority[made], owner[made])
            priority = np.tile(priority[made], 2)
        if not made.any():
            break
        record.add_tests(at + first_number, tests, made)
        side[tests.rows] = CLOSED
        rows, runs = _children(tests, runs, made)
        n_left, owner = len(runs) // 2, np.concatenate([owner[made]] * 2)
    return record


def _keep_open_rows(
    lines: Lines, side: np.ndarray, rows: np.ndarray, runs: Runs, is_open: np.ndarray, n_left: int
) -> None:
    """Bring the lines from the parents' order to that of the open nodes; `n_left` are left ones."""
    node_side = is_open * np.int8(LEFT)
    node_side[n_left:] *= RIGHT
    side[rows] = runs.spread(node_side)
    sizes = runs.sizes * is_open
    lines.partition(side, int(sizes[:n_left].sum()), int(sizes[n_left:].sum()))


def _children(tests: Tests, runs: Runs, made: np.ndarray) -> tuple[np.ndarray, Runs]:
    """The rows of all left children, then those of all right children."""
    is_split = runs.spread(made)
    n_right = runs.sum(tests.goes_right.astype(np.intp))[made]
    sides = (is_split & ~tests.goes_right, is_split & tests.goes_right)
    rows = np.concatenate([tests.rows.compress(side) for side in sides])
    return rows, Runs(np.concatenate([runs.sizes[made] - n_right, n_right]))


def _usable_columns(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The columns of numbers and those of categories. Identifiers and empty columns are neither."""
    usable = np.array([not column.is_free or column.kind == "ordered" for column in data.columns])
    is_labelled = data.columns.n_categories > 0
    return np.flatnonzero(usable & ~is_labelled), np.flatnonzero(usable & is_labelled)


def _weighty_rows(data: Dataset) -> Dataset:
    """Drop the classes of weight zero or, if no other class is here, the class weights."""
    if data.class_weight is None or (counts := data.class_weight[data.target] > 0).all():
        return data
    return data.take(counts) if counts.any() else replace(data, class_weight=None)


def _stacked(samples: Sequence[Dataset]) -> Dataset:
    if len(samples) == 1:
        return samples[0]
    names = ("values", "target", "weight")
    arrays = {name: np.concatenate([getattr(part, name) for part in samples]) for name in names}
    return replace(samples[0], **arrays)


def _cut_rule(data: Dataset, rules: GrowthRules) -> CutRule:
    if rules.threshold == "bootstrap":
        return partial(bootstrapped_cuts, resamples=list(_resamples(data, rules)))
    return smoothed_cuts if rules.threshold == "smoothed" else best_cuts


def _resamples(data: Dataset, rules: GrowthRules) -> Iterator[Criterion]:
    """The Bayesian bootstrap: no row's weight is zero, so no node is ever empty."""
    generator = np.random.default_rng(rules.seed)
    copies = np.maximum(data.weight, 1)
    for _ in range(N_RESAMPLES):
        weight = data.weight * generator.gamma(copies) / copies
        yield make_criterion(rules.criterion, replace(data, weight=weight))
