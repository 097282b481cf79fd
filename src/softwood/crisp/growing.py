"""Growing crisp trees, a whole level at a time.

A level costs a fixed number of array operations, however many nodes it has. Several small trees,
such as those of cross-validation, therefore grow side by side and share that cost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from softwood.core.subtrees import subtree
from softwood.core.tree import Tree
from softwood.crisp.budget import Budget, best_first_tests, comparable
from softwood.crisp.criteria import Criterion, Summary, make_criterion
from softwood.crisp.cuts import LEAST_ALLOWED_GAIN, OpenNodes
from softwood.crisp.levels import CLOSED, LEFT, RIGHT, Lines, Runs
from softwood.crisp.record import Record
from softwood.crisp.search import (
    CutRule,
    Tests,
    best_cuts,
    choose_tests,
    precedence_of_lines,
    score_lines,
)
from softwood.crisp.thresholds import bootstrapped_cuts, smoothed_cuts
from softwood.data.dataset import Dataset
from softwood.data.folds import merge_copies

N_RESAMPLES = 25


@dataclass(frozen=True)
class GrowthRules:
    criterion: str
    max_leaf_nodes: int | None = None
    max_depth: int | None = None
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    threshold: str = "best"
    seed: int = 0


def grow_trees(samples: Sequence[Dataset], rules: GrowthRules) -> Tree:
    """A tree for each sample, with its root at the sample's index.

    A numeric target must lie within [-1, 1], and no class of any row may have weight zero.
    """
    if rules.threshold == "bootstrap":
        # Random weights must fall on the same rows, however those are ordered or repeated.
        samples = [merge_copies(sample) for sample in samples]
    roots = Runs(np.array([len(sample) for sample in samples]))
    trees = _Growth(stacked(samples), roots, rules).run().freeze()
    if rules.max_leaf_nodes is None:
        return trees
    tests = [best_first_tests(trees, root, rules.max_leaf_nodes - 1) for root in trees.roots]
    return subtree(trees, np.concatenate(tests), trees.roots)


def stacked(samples: Sequence[Dataset]) -> Dataset:
    if len(samples) == 1:
        return samples[0]
    names = ("values", "target", "weight")
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in samples]) for name in names
    }
    return replace(samples[0], **arrays)


class _Level(NamedTuple):
    """Nodes of one depth: `n_left` left children, then right ones, with the rows of each."""

    rows: np.ndarray
    runs: Runs
    n_left: int
    tree: np.ndarray
    priority: np.ndarray


class _Growth:
    """The working state of trees that grow side by side, each from one run of the rows."""

    def __init__(self, data: Dataset, roots: Runs, rules: GrowthRules) -> None:
        self.data, self.roots, self.rules = data, roots, rules
        self.lines = Lines.sort(data.values, roots, *_usable_columns(data))
        self.criterion = make_criterion(rules.criterion, data)
        self.cut_rule = _cut_rule(data, rules)
        self.budget = Budget(rules.max_leaf_nodes - 1, len(roots)) if rules.max_leaf_nodes else None
        self.least_weight = rules.min_weight_fraction_leaf * roots.sum(data.loss_weight())
        self.precedence: np.ndarray | None = None

    def run(self) -> Record:
        n_rows, n_trees = len(self.data), len(self.roots)
        deepest = min(self.rules.max_depth or n_rows, (self.rules.max_leaf_nodes or n_rows) - 1)
        record = Record()
        level = _Level(
            np.arange(n_rows), self.roots, n_trees, np.arange(n_trees), np.full(n_trees, np.inf)
        )
        for depth in range(deepest + 1):
            summary = self.criterion.summarise(level.rows, level.runs)
            first_number = record.add_nodes(summary)
            at = (summary.impurity > 0).nonzero()[0]
            if depth == deepest or not len(at) or not len(self.lines.column):
                break
            nodes, tree, priority = (
                self._open(level, summary, at),
                level.tree[at],
                level.priority[at],
            )
            tests = self._best_tests(nodes, tree)
            made = tests.gain > LEAST_ALLOWED_GAIN
            tests.gain[:] *= (tests.gain > nodes.tolerance) * nodes.summary.unit
            if self.budget:
                priority = np.minimum(priority, comparable(tests.gain))
                made[made] = self.budget.admits(priority[made], tree[made])
            if not made.any():
                break
            record.add_tests(at + first_number, tests, made)
            level = _children(tests, nodes.runs, made, tree, priority)
        return record

    def _open(self, level: _Level, summary: Summary, at: np.ndarray) -> OpenNodes:
        """Bring the lines from the order of the parents to that of the nodes `at`."""
        node_side = np.full(len(level.runs), CLOSED, dtype=np.int8)
        n_left = at.searchsorted(level.n_left)
        node_side[at[:n_left]], node_side[at[n_left:]] = LEFT, RIGHT
        runs, summary = Runs(level.runs.sizes.take(at)), summary.take(at)
        left_rows = int(runs.sizes[:n_left].sum())
        self.lines.partition(
            level.rows, level.runs.spread(node_side), left_rows, runs.n_places - left_rows
        )
        least_share = None
        if self.rules.min_weight_fraction_leaf:
            least_share = self.least_weight[level.tree[at]] / summary.weight
        least_count = self.rules.min_samples_leaf
        return OpenNodes(runs, summary, self.criterion, self.data.weight, least_count, least_share)

    def _best_tests(self, nodes: OpenNodes, tree: np.ndarray) -> Tests:
        scored = score_lines(self.lines, nodes)
        if self.precedence is None:
            at_roots = precedence_of_lines(self.lines, scored[0], nodes.tolerance)
            self.precedence = np.zeros((len(at_roots), len(self.roots)), dtype=at_roots.dtype)
            self.precedence[:, tree] = at_roots
        precedence = self.precedence.take(tree, axis=1)
        return choose_tests(self.data.values, self.lines, nodes, scored, precedence, self.cut_rule)


def _children(
    tests: Tests, runs: Runs, made: np.ndarray, tree: np.ndarray, priority: np.ndarray
) -> _Level:
    at, is_split = made.nonzero()[0], runs.spread(made)
    n_right = runs.sum(tests.goes_right.astype(np.intp)).take(at)
    sides = (is_split > tests.goes_right, is_split & tests.goes_right)
    rows = np.concatenate([tests.rows.compress(side) for side in sides])
    sizes, twice = (
        np.concatenate([runs.sizes.take(at) - n_right, n_right]),
        np.concatenate([at, at]),
    )
    return _Level(rows, Runs(sizes), len(at), tree.take(twice), priority.take(twice))


def _usable_columns(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The columns of numbers and those of categories. Identifiers and empty columns are neither."""
    usable = np.array([not column.is_free or column.kind == "ordered" for column in data.columns])
    is_labelled = data.columns.n_categories > 0
    return np.flatnonzero(usable & ~is_labelled), np.flatnonzero(usable & is_labelled)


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
