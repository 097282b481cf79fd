"""Choosing the size of a crisp tree, by its errors on a pruning set or in cross-validation.

With the identity link an error is the squared error, summed over the outputs; over class
probabilities that is the Brier score. With the log link it is the Poisson deviance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import kl_div
from sklearn.utils import Bunch

from softwood.core.links import IDENTITY, LOG, Link
from softwood.core.pruning import pruning_path
from softwood.core.tree import Tree, subtree, subtree_sums
from softwood.crisp.growing import Grower
from softwood.crisp.orderings import Segments
from softwood.crisp.sequence import best_first, worst_last
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import Part, weighted_folds
from softwood.propagation.frontier import descend
from softwood.propagation.prediction import leaf_sums
from softwood.utils.blocks import row_blocks
from softwood.utils.parameters import check_choice, check_splitter

# A fold without a positive target predicts this rate, in place of zero.
_MIN_RATE = 1e-100
# About how many numbers a held-out row takes for each output, over all the splits on its path.
_CELLS_PER_OUTPUT = 16

# Trees grow side by side while they have this few rows and cells in all. More rows would leave
# the cache, and more cells would cost memory and save no time.
_MAX_ROWS_TOGETHER = 60_000
_MAX_CELLS_TOGETHER = 1 << 20
# On noise, the best of many sizes often beats one leaf by the error of this many rows.
_CHANCE_GAIN = 4.0


class CrispPruningMixin:
    """Prunes a crisp tree, worst branch first, to the size with the least held-out error."""

    pruning: str | None
    cv: Any
    random_state: Any

    def _check_pruning_parameters(self) -> None:
        check_choice("pruning", self.pruning, ("cv", None))
        check_splitter(self.cv)

    def _pruned_tree(self, grow: Grower, data: FitData, link: Link) -> tuple[Tree, Bunch]:
        """The tree at the chosen size, with means for values, and its pruning path."""
        train, validation = data.train, data.validation
        if self.pruning is None:
            trees = grow([_whole(train)])
            order, errors = best_first(trees)[0], None
        elif validation is None:
            folds = weighted_folds(self.cv, self.random_state, data)
            trees, order, errors = _cross_validate(grow, train, folds, link)
        else:
            trees = grow([_whole(train)])
            (order,) = worst_last(trees)
            errors = _held_out_errors(trees, [order], train, validation, [_whole(validation)], link)
            errors /= len(validation)
        train_error = _training_errors(trees, order, train, link)
        path = pruning_path(np.arange(1, len(order) + 2), train_error, errors)
        if errors is not None and validation is None:
            n_observations = train.distinct.n_observations
            by_chance = min(_CHANCE_GAIN, np.log(n_observations)) / n_observations
            if errors[path.chosen] > (1 - by_chance) * errors[0]:
                path.chosen = 0
        # A copy of a tree that is kept whole would raise the fit's peak of memory.
        if trees.n_nodes > 2 * path.chosen + 1:
            trees = subtree(trees, order[: path.chosen], trees.roots[:1])
        return trees, path


def with_means(tree: Tree, train: Dataset) -> Tree:
    """The tree with the weights and the mean targets of other rows, and gains in squared error."""
    weight = train.loss_weight()[:, None]
    sums = np.zeros((tree.n_nodes, 1 + tree.value.shape[1]))
    sums[tree.leaves] = leaf_sums(tree, train.values, np.hstack([weight, weight * _targets(train)]))
    sums = subtree_sums(tree, sums)
    tree = replace(tree, weight=sums[:, 0].copy(), value=sums[:, 1:] / sums[:, :1], link=IDENTITY)
    left, right = tree.children[tree.splits].T
    gain = np.zeros(tree.n_nodes)
    gain[tree.splits] = np.square(tree.value[right] - tree.value[left]).sum(axis=1)
    gain *= tree.weight * tree.training_share * (1 - tree.training_share)
    is_learnt = tree.missing_share % 1 == 0
    missing_share = np.where(is_learnt, tree.missing_share, tree.training_share)
    return replace(tree, gain=gain, missing_share=missing_share)


def with_positive_rates(tree: Tree, train: Dataset) -> Tree:
    """Raise a tree's rates of zero, and lower all leaves alike so that they keep their total."""
    rates = _positive_rates(tree, train)
    before, after = (tree.weight[tree.leaves] @ of[tree.leaves] for of in (tree.value, rates))
    return replace(tree, value=rates * (before / np.where(after > 0, after, 1)))


def log_rates(rates: np.ndarray) -> np.ndarray:
    """The outputs that predict some rates through the log link; always finite."""
    return np.log(np.where(rates > 0, rates, _MIN_RATE))


def _cross_validate(
    grow: Grower, train: Dataset, folds: Iterator[tuple[Part, Part]], link: Link
) -> tuple[Tree, np.ndarray, np.ndarray | None]:
    """Grow the trees of the folds in batches, and that of all rows beside the last batch.

    Returns those last trees, of which the first is that of all rows; its splits in order; and the
    mean held-out error at each of its sizes, if there was a fold.
    """
    n_together = min(_MAX_ROWS_TOGETHER // len(train), _MAX_CELLS_TOGETHER // train.values.size)
    n_together = max(n_together, 1)
    total, held_out_weight = np.zeros(1), 0.0
    while True:
        batch = list(islice(folds, n_together))
        is_last = len(batch) < n_together
        seen, unseen = [part for part, _ in batch], [part for _, part in batch]
        trees = grow([_whole(train), *seen] if is_last else seen)
        orders = worst_last(trees)
        if batch:
            errors = _held_out_errors(trees, orders, train, train, unseen, link)
            n_sizes = max(len(total), len(errors))
            total = _at_sizes(total, n_sizes) + _at_sizes(errors, n_sizes)
            held_out_weight += sum(part.weight.sum() for part in unseen)
        if is_last:
            break
        del trees, orders, errors  # The next batch needs their memory.
    total = _at_sizes(total, len(orders[0]) + 1)
    return trees, orders[0], total / held_out_weight if held_out_weight else None


def _at_sizes(errors: np.ndarray, n_sizes: int) -> np.ndarray:
    """A tree that has all its splits keeps its last error."""
    return errors.take(np.arange(n_sizes), mode="clip")


def _training_errors(trees: Tree, order: np.ndarray, train: Dataset, link: Link) -> np.ndarray:
    """The mean error of the first tree on its own rows, with 0, 1, ... of the splits in `order`.

    Both errors are Bregman divergences, so a child's mean stands in for its rows.
    """
    output = _outputs(trees, train, link)
    savings = np.zeros(len(order))
    for child in trees.children[order].T:
        before, after = (_errors(trees.value[child], output[at], link) for at in (order, child))
        savings += trees.weight[child] * (before - after)
    weight = train.loss_weight()
    at_root = weight @ _errors(_targets(train), output[:1], link) / weight.sum()
    return np.maximum(at_root - np.append(0, savings.cumsum()) / trees.weight[0], 0)


def _held_out_errors(
    trees: Tree,
    orders: Sequence[np.ndarray],
    train: Dataset,
    data: Dataset,
    parts: Sequence[Part],
    link: Link,
) -> np.ndarray:
    """The summed error of parts of `data`, each in one of the last trees, with 0, 1, ... splits.

    A tree with fewer splits than the size keeps them all.
    """
    source = np.concatenate([part.rows for part in parts])
    weight = np.concatenate([part.of(data).loss_weight() for part in parts])
    root = trees.roots[-len(parts) :].repeat([len(part.rows) for part in parts])
    step = np.zeros(trees.n_nodes, dtype=np.intp)
    for order in orders:
        step[order] = np.arange(1, len(order) + 1)
    output = _outputs(trees, train, link)
    changes = np.zeros(step.max() + 1)
    for rows in row_blocks(len(source), _CELLS_PER_OUTPUT * output.shape[1]):
        block = Part(source[rows], weight[rows]).of(data)
        target, at_root = _targets(block), output[root[rows]]
        changes[0] += block.weight @ _errors(target, at_root, link)
        row, node, moves = _moves(trees, output, block.values, root[rows], step)
        if not len(row):
            continue
        paths = Segments.of_equal(row)
        after = at_root[row] + paths.cumsum(moves.T.copy(), paths.sum(moves.T)).T
        added = _errors(target[row], after, link) - _errors(target[row], after - moves, link)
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


def _errors(target: np.ndarray, output: np.ndarray, link: Link) -> np.ndarray:
    """Each row's error, from targets and outputs that are both (n_rows, n_outputs)."""
    errors = 2 * kl_div(target, np.exp(output)) if link == LOG else np.square(target - output)
    return errors.sum(axis=1)


def _outputs(trees: Tree, train: Dataset, link: Link) -> np.ndarray:
    """What each node predicts, before the link."""
    return log_rates(_positive_rates(trees, train)) if link == LOG else trees.value


def _positive_rates(trees: Tree, train: Dataset) -> np.ndarray:
    """Each node's rate. One of zero is raised, as if by one more row of the mean rate."""
    n_observations = trees.weight / trees.weight[trees.root_of] * train.distinct.n_observations
    raised = trees.value[trees.root_of] / (1 + n_observations[:, None])
    return np.where(trees.value > 0, trees.value, raised)


def _targets(data: Dataset) -> np.ndarray:
    """The target as (n_rows, n_outputs), with classes one-hot coded."""
    return data.target[:, None] == np.arange(data.n_classes) if data.n_classes else data.target


def _whole(data: Dataset) -> Part:
    return Part(np.arange(len(data)), data.weight)
