"""Growing a crisp tree and choosing its size."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from sklearn.utils import Bunch

from softwood.core.pruning import PruningMixin, pruning_path
from softwood.core.subtrees import subtree
from softwood.core.tree import Tree
from softwood.crisp.growing import GrowthRules, grow_trees
from softwood.crisp.pruning import best_first, held_out_errors, training_errors, worst_last
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import Part

# Trees grow side by side while their rows together are this few. More would leave the cache.
_MOST_ROWS_TOGETHER = 60_000


class CrispFittingMixin(PruningMixin):
    """Grows a tree and prunes it. Its folds grow side by side, which is faster than in turn."""

    def _grow_and_prune(self, data: FitData, rules: GrowthRules) -> tuple[Tree, Bunch]:
        """The tree and its pruning path, in the target's units."""
        data, exponent = _within_unit_range(_without_weightless_classes(data))
        trees, order, scores = self._grow_and_score(data, rules)
        train_error = training_errors(trees, order, data.train)
        path = pruning_path(np.arange(1, len(order) + 2), train_error, scores)
        with np.errstate(over="ignore"):
            path.train_error = np.ldexp(path.train_error, 2 * exponent)
            path.pruning_error = np.ldexp(path.pruning_error, 2 * exponent)
        if trees.n_nodes > 2 * path.chosen + 1:
            trees = subtree(trees, order[: path.chosen], trees.roots[:1])
        return replace(trees, value=np.ldexp(trees.value, exponent)), path

    def _grow_and_score(
        self, data: FitData, rules: GrowthRules
    ) -> tuple[Tree, np.ndarray, np.ndarray | None]:
        """Trees of which the first is ours, its tests in order, and the error at each size."""
        if self.pruning == "cv" and data.validation is None:
            return _cross_validate(data.train, self._folds(data), rules)
        tree = grow_trees([data.train], rules)
        if self.pruning is None or data.validation is None:
            return tree, best_first(tree)[0], None
        orders = worst_last(tree)
        (errors,) = held_out_errors(tree, orders, {0: data.validation})
        return tree, orders[0], errors / len(data.validation)


def _cross_validate(
    train: Dataset, splits: Iterator[tuple[Part, Part]], rules: GrowthRules
) -> tuple[Tree, np.ndarray, np.ndarray | None]:
    """Grow the tree of all rows beside those of the folds, and compare them size by size."""
    n_together = max(_MOST_ROWS_TOGETHER // len(train), 1)
    errors: list[np.ndarray] = []
    first: list[Dataset] = []
    weight = 0.0
    while not first:
        batch = list(islice(splits, n_together))
        # Ours joins the last batch, so that it takes up no memory while the others grow.
        first = [train] if len(batch) < n_together else []
        ours, batch_errors, batch_weight = _grow_beside(first, batch, train, rules)
        errors, weight = errors + batch_errors, weight + batch_weight
    ((trees, order),) = ours
    if not errors:
        return trees, order, None
    n_tests = np.arange(len(order) + 1)
    return trees, order, np.sum([fold.take(n_tests, mode="clip") for fold in errors], 0) / weight


def _grow_beside(
    first: list[Dataset], splits: list[tuple[Part, Part]], train: Dataset, rules: GrowthRules
) -> tuple[list[tuple[Tree, np.ndarray]], list[np.ndarray], float]:
    """The trees and the order of tests of each of `first`, and the folds' errors and weight."""
    trees = grow_trees(first + [seen.of(train) for seen, _ in splits], rules)
    orders = worst_last(trees)
    held = {root: unseen.of(train) for root, (_, unseen) in enumerate(splits, len(first))}
    errors = held_out_errors(trees, orders, held) if held else []
    grown = [(trees, order) for order in orders[: len(first)]]
    return grown, errors, sum(sample.weight.sum() for sample in held.values())


def _without_weightless_classes(data: FitData) -> FitData:
    train = data.train
    if train.class_weight is None or train.class_weight.all():
        return data
    counts, kept = train.class_weight[train.target] > 0, data.kept.copy()
    kept[data.kept] = counts
    return replace(data, train=train.take(counts), kept=kept)


def _within_unit_range(data: FitData) -> tuple[FitData, int]:
    """Divide a numeric target by a power of two, which is exact, so that no square overflows."""
    if data.train.n_classes:
        return data, 0
    exponent = int(np.frexp(np.abs(data.train.target).max())[1])

    def scaled(rows: Dataset) -> Dataset:
        return replace(rows, target=np.ldexp(rows.target, -exponent))

    validation = None if data.validation is None else scaled(data.validation)
    return replace(data, train=scaled(data.train), validation=validation), exponent
