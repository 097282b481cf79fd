"""The shares of a dual-bagged tree, whose rows carry one noise draw per column.

A row that reaches a test has a noisy value within the interval (low, high] that the tests above
leave for that column. With S(t) the probability that the noisy value exceeds t, the share that goes
right is::

    (S(position) - S(high)) / (S(low) - S(high))

Along a path these shares telescope to the mass of each column's final interval.
"""

import numpy as np
from scipy.special import ndtr

from softwood.core.caching import per_tree
from softwood.core.splits import ramp, right_shares
from softwood.core.tree import Tree

WIDTH_IN_DEVIATIONS = np.sqrt(12)


@per_tree
def path_intervals(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The bounds (low, high] that the path to each test sets on that test's own column."""
    low, high = np.full(tree.n_nodes, -np.inf), np.full(tree.n_nodes, np.inf)
    tests = below = tree.tests
    while (climbing := tree.parent[below] >= 0).any():
        tests, below = tests[climbing], below[climbing]
        above = tree.parent[below]
        same = np.flatnonzero(tree.column[above] == tree.column[tests])
        bounded, position = tests[same], tree.position[above[same]]
        went_right = tree.children[above[same], 1] == below[same]
        low[bounded] = np.maximum(low[bounded], np.where(went_right, position, -np.inf))
        high[bounded] = np.minimum(high[bounded], np.where(went_right, np.inf, position))
        below = above
    return low, high


def interval_shares(tree: Tree, nodes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The share of each encoded value that its test sends right, given that it got there."""
    position, width = tree.position.take(nodes), tree.width.take(nodes)
    noisy = (width > 0) & np.isfinite(x)
    if noisy.all():
        return _noisy_shares(tree, nodes, x, position, width)
    shares = np.empty(len(x))
    shares[~noisy] = right_shares(tree, nodes[~noisy], x[~noisy])
    shares[noisy] = _noisy_shares(tree, nodes[noisy], x[noisy], position[noisy], width[noisy])
    return shares


def _noisy_shares(
    tree: Tree, nodes: np.ndarray, x: np.ndarray, position: np.ndarray, width: np.ndarray
) -> np.ndarray:
    low, high = (bound.take(nodes) for bound in path_intervals(tree))
    past_low, past_high = np.ones(len(x)), np.zeros(len(x))
    for past, bound in ((past_low, low), (past_high, high)):
        at = np.flatnonzero(np.isfinite(bound))
        past[at] = _mass_beyond(tree, bound.take(at), x.take(at), width.take(at))
    inside = np.maximum(past_low - past_high, np.finfo(float).tiny)
    return (_mass_beyond(tree, position, x, width) - past_high).clip(0, inside) / inside


def _mass_beyond(tree: Tree, bound: np.ndarray, x: np.ndarray, width: np.ndarray) -> np.ndarray:
    if tree.noise == "uniform":
        return ramp(x, bound, width)
    with np.errstate(over="ignore"):
        return ndtr((x - bound) / width * WIDTH_IN_DEVIATIONS)
