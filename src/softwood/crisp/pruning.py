"""Choosing the size of a crisp tree, by its errors on a pruning set or in cross-validation.

The errors of a crisp tree at every size of its pruning sequence.

With the identity link an error is the squared error, summed over the outputs; over class
probabilities that is the Brier score. With the log link it is the Poisson deviance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import kl_div
from sklearn.utils import Bunch

from softwood.core.links import IDENTITY, LOG, Link
from softwood.core.pruning import pruning_path
from softwood.core.tree import Tree, subtree
from softwood.crisp.growing import TreeGrower
from softwood.crisp.orderings import Segments
from softwood.crisp.sequence import best_first, worst_last
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import Part, weighted_folds
from softwood.propagation.frontier import descend
from softwood.utils.blocks import row_blocks
from softwood.utils.parameters import check_choice, check_splitter

# A fold without a positive target predicts this mean, in place of zero.
_MIN_MEAN = 1e-100
# About how many numbers a held-out row takes for each output, over all the splits on its path.
_CELLS_PER_OUTPUT = 16

# Trees grow side by side while they have this few rows and cells in all. More rows would leave
# the cache, and more cells would cost memory and save no time.
_MAX_ROWS_TOGETHER = 60_000
_MAX_CELLS_TOGETHER = 1 << 20
# On noise, the best of many sizes often beats one leaf by the error of this many rows.
_CHANCE_GAIN = 4.0


class Metric(NamedTuple):
    """How a crisp tree's means are scored.

    Attributes
    ----------
    link : Link
    output : callable
        From means to outputs before the link.
    error : callable
        From targets and outputs, both (n, n_outputs), to (n,) errors.
    degree : int
        The power of the target's unit in which an error is measured.
    """

    link: Link
    output: Callable[[np.ndarray], np.ndarray]
    error: Callable[[np.ndarray, np.ndarray], np.ndarray]
    degree: int


SQUARED_ERROR = Metric(
    link=IDENTITY,
    output=lambda mean: mean,
    error=lambda target, output: np.square(target - output).sum(axis=1),
    degree=2,
)
POISSON_DEVIANCE = Metric(
    link=LOG,
    output=lambda mean: np.log(np.where(mean > 0, mean, _MIN_MEAN)),
    error=lambda target, output: 2 * kl_div(target, np.exp(output)).sum(axis=1),
    degree=1,
)


def predicted_means(trees: Tree, train: Dataset, metric: Metric) -> np.ndarray:
    """What each node predicts. A rate of zero is raised, as if by one more row of the mean rate."""
    if metric.link != LOG:
        return trees.value
    n_observations = trees.weight / trees.weight[trees.root_of] * train.distinct.n_observations
    least = trees.value[trees.root_of] / (1 + n_observations[:, None])
    return np.where(trees.value > 0, trees.value, least)


def with_positive_rates(tree: Tree, train: Dataset) -> Tree:
    """Raise a tree's rates of zero, and lower all leaves alike so that they keep their total."""
    rates = predicted_means(tree, train, POISSON_DEVIANCE)
    before, after = (tree.weight[tree.leaves] @ of[tree.leaves] for of in (tree.value, rates))
    return replace(tree, value=rates * (before / np.where(after > 0, after, 1)))


def training_errors(trees: Tree, order: np.ndarray, train: Dataset, metric: Metric) -> np.ndarray:
    """The mean error of the first tree on its own rows, with 0, 1, ... of the splits in `order`.

    Both errors are Bregman divergences, so a child's mean stands in for its rows.
    """
    output = metric.output(predicted_means(trees, train, metric))
    savings = np.zeros(len(order))
    for child in trees.children[order].T:
        before, after = (metric.error(trees.value[child], output[at]) for at in (order, child))
        savings += trees.weight[child] * (before - after)
    weight = train.loss_weight()
    at_root = weight @ metric.error(_targets(train), output[:1]) / weight.sum()
    return np.maximum(at_root - np.append(0, savings.cumsum()) / trees.weight[0], 0)


def held_out_errors(
    trees: Tree,
    root: np.ndarray,
    orders: Sequence[np.ndarray],
    train: Dataset,
    held_out: Dataset,
    metric: Metric,
) -> np.ndarray:
    """The summed error of rows, each in the tree at its `root`, with 0, 1, ... splits in each tree.

    A tree with fewer splits than the size keeps them all.
    """
    step = np.zeros(trees.n_nodes, dtype=np.intp)
    for order in orders:
        step[order] = np.arange(1, len(order) + 1)
    output = metric.output(predicted_means(trees, train, metric))
    changes = np.zeros(step.max() + 1)
    for rows in row_blocks(len(held_out), _CELLS_PER_OUTPUT * output.shape[1]):
        block = held_out.take(rows)
        target = _targets(block)
        at_root = output[root[rows]]
        changes[0] += block.weight @ metric.error(target, at_root)
        row, node, moves = _moves(trees, output, block.values, root[rows], step)
        if not len(row):
            continue
        paths = Segments.of_equal(row)
        after = at_root[row] + paths.cumsum(moves.T.copy(), paths.sum(moves.T)).T
        added = metric.error(target[row], after) - metric.error(target[row], after - moves)
        changes += np.bincount(step[node], block.weight[row] * added, len(changes))
    return np.maximum(changes.cumsum(), 0)


def _moves(
    trees: Tree, output: np.ndarray, values: np.ndarray, root: np.ndarray, step: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each visit of a row to a split, by row and then by `step`: the row, the split, its effect.

    The effect is what the split adds to the row's output, (n_visits, n_outputs). A row may take
    both branches, so its visits need not form one path.
    """
    visits = [(*one.at_splits, one.shares) for one in descend(trees, values, start=root)]
    row, node, mass, share = map(np.concatenate, zip(*visits, strict=True))
    order = (row * trees.n_nodes + step[node]).argsort()
    row, node, mass, share = row[order], node[order], mass[order, None], share[order, None]
    left, right = output[trees.children[node].T]
    return row, node, mass * (left + share * (right - left) - output[node])


def _targets(data: Dataset) -> np.ndarray:
    """The target as (n_rows, n_outputs), with classes one-hot coded."""
    return data.target[:, None] == np.arange(data.n_classes) if data.n_classes else data.target


class _Sequence(NamedTuple):
    """The first of `trees`, its splits in `order`, and the held-out error at each size."""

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
    n_together = min(_MAX_ROWS_TOGETHER // len(train), _MAX_CELLS_TOGETHER // train.values.size)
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
    n_splits = np.arange(len(orders[0]) + 1)
    total = np.sum([errors.take(n_splits, mode="clip") for errors in batch_errors], axis=0)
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
