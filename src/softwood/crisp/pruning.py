"""Choosing the size of a crisp tree, on a pruning set or by cross-validation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from softwood.core.pruning import pruning_path
from softwood.core.subtrees import subtree
from softwood.core.tree import Tree
from softwood.crisp.errors import Metric, held_out_errors, training_errors
from softwood.crisp.growing import TreeGrower
from softwood.crisp.sequence import best_first, worst_last
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import Part, weighted_folds
from softwood.utils.parameters import check_choice, check_splitter

# Trees grow side by side while they have this few rows and cells in all. More rows would leave
# the cache, and more cells would cost memory and save no time.
_MOST_ROWS_TOGETHER = 60_000
_MOST_CELLS_TOGETHER = 1 << 20
# On noise, the best of many sizes often beats one leaf by the error of this many rows.
_CHANCE_GAIN = 4.0


class _Sequence(NamedTuple):
    """The first of `trees`, its tests in `order`, and the held-out error at each size."""

    trees: Tree
    order: np.ndarray
    errors: np.ndarray | None


class CrispPruningMixin:
    """Prunes a crisp tree, worst branch first, to the size with the least held-out error."""

    pruning: str | None
    cv: Any
    random_state: Any

    def _check_pruning_parameters(self) -> None:
        check_choice("pruning", self.pruning, ("cv", None))
        check_splitter(self.cv)

    def _pruned_tree(self, grower: TreeGrower, data: FitData, metric: Metric) -> tuple[Tree, Bunch]:
        """The tree at the chosen size, with means for values, and its pruning path."""
        trees, order, errors = self._sequence(grower, data, metric)
        train_error = training_errors(trees, order, data.train, metric)
        path = pruning_path(np.arange(1, len(order) + 2), train_error, errors)
        if errors is not None and data.validation is None:
            n_observations = data.train.distinct.n_observations
            by_chance = min(_CHANCE_GAIN, np.log(n_observations)) / n_observations
            if errors[path.chosen] > (1 - by_chance) * errors[0]:
                path.chosen = 0
        if trees.n_nodes > 2 * path.chosen + 1:
            trees = subtree(trees, order[: path.chosen], trees.roots[:1])
        return trees, path

    def _sequence(self, grower: TreeGrower, data: FitData, metric: Metric) -> _Sequence:
        if self.pruning == "cv" and data.validation is None:
            return _cross_validate(grower, weighted_folds(self.cv, self.random_state, data), metric)
        tree = grower.grow([_whole(data.train)])
        if self.pruning is None or data.validation is None:
            return _Sequence(tree, best_first(tree)[0], None)
        orders = worst_last(tree)
        held_out = replace(data.validation, weight=data.validation.loss_weight())
        root = np.zeros(len(held_out), dtype=np.intp)
        errors = held_out_errors(tree, root, orders, data.train, held_out, metric)
        return _Sequence(tree, orders[0], errors / len(held_out))


def _cross_validate(
    grower: TreeGrower, folds: Iterator[tuple[Part, Part]], metric: Metric
) -> _Sequence:
    """Grow the trees of the folds in batches, and that of all rows beside the last batch."""
    train = grower.train
    n_together = min(_MOST_ROWS_TOGETHER // len(train), _MOST_CELLS_TOGETHER // train.values.size)
    n_together = max(n_together, 1)
    batch_errors = []
    held_out_weight = 0.0
    is_last = False
    while not is_last:
        batch = list(islice(folds, n_together))
        is_last = len(batch) < n_together
        parts = [_whole(train)] if is_last else []
        first_fold = len(parts)
        parts += [seen for seen, _ in batch]
        trees = grower.grow(parts)
        orders = worst_last(trees)
        if batch:
            unseen = [part for _, part in batch]
            held_out = _held_out_rows(train, unseen)
            root = np.arange(first_fold, len(parts)).repeat([len(part.rows) for part in unseen])
            batch_errors.append(held_out_errors(trees, root, orders, train, held_out, metric))
            held_out_weight += held_out.weight.sum()
            del held_out
        if not is_last:
            del trees, orders  # the next batch needs their memory
    if not batch_errors:
        return _Sequence(trees, orders[0], None)
    n_tests = np.arange(len(orders[0]) + 1)
    total = np.sum([errors.take(n_tests, mode="clip") for errors in batch_errors], axis=0)
    return _Sequence(trees, orders[0], total / held_out_weight)


def _whole(data: Dataset) -> Part:
    return Part(np.arange(len(data)), data.weight)


def _held_out_rows(train: Dataset, parts: list[Part]) -> Dataset:
    """The rows of some parts end to end, with class weights applied within each part."""
    weights = [
        replace(train, target=train.target[part.rows], weight=part.weight).loss_weight()
        for part in parts
    ]
    return Part(np.concatenate([part.rows for part in parts]), np.concatenate(weights)).of(train)
