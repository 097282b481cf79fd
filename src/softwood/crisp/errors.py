"""The errors of a crisp tree at every size of its pruning sequence.

With the identity link an error is the squared error, summed over the outputs; over class
probabilities that is the Brier score. With the log link it is the Poisson deviance.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from softwood.core.links import IDENTITY, LOG, Link
from softwood.core.tree import Tree
from softwood.crisp.orderings import Segments
from softwood.data.dataset import Dataset
from softwood.propagation.frontier import descend
from softwood.utils.blocks import row_blocks

# A fold without a positive target predicts this mean, in place of zero.
_LEAST_MEAN = 1e-100
# About how many numbers a held-out row takes for each output, over all the tests on its path.
_CELLS_PER_OUTPUT = 16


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
    output=lambda mean: np.log(np.where(mean > 0, mean, _LEAST_MEAN)),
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
    """The mean error of the first tree on its own rows, with 0, 1, ... of the tests in `order`.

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
    """The summed error of rows, each in the tree at its `root`, with 0, 1, ... tests in each tree.

    A tree with fewer tests than the size keeps them all.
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
    """Each visit of a row to a test, by row and then by `step`: the row, the test, and its effect.

    The effect is what the test adds to the row's output, (n_visits, n_outputs). A row may take both
    branches, so its visits need not form one path.
    """
    visits = [(*one.tested, one.shares) for one in descend(trees, values, start=root)]
    row, node, mass, share = map(np.concatenate, zip(*visits, strict=True))
    order = (row * trees.n_nodes + step[node]).argsort()
    row, node, mass, share = row[order], node[order], mass[order, None], share[order, None]
    left, right = output[trees.children[node].T]
    return row, node, mass * (left + share * (right - left) - output[node])


def _targets(data: Dataset) -> np.ndarray:
    """The target as (n_rows, n_outputs), with classes one-hot coded."""
    return data.target[:, None] == np.arange(data.n_classes) if data.n_classes else data.target
