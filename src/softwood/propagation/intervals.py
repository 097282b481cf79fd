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
from softwood.core.splits import right_shares
from softwood.core.tree import Tree

WIDTH_IN_DEVIATIONS = np.sqrt(12)

# In widths. Beyond the first, a Gaussian tail is below rounding; beyond the second, below 1e-6.
_GAUSSIAN_REACH, _TABLE_REACH = 2.5, 1.4
_TABLE_STEPS = 10_000
_TABLE = ndtr(np.linspace(-1, 1, 2 * _TABLE_STEPS + 1) * _TABLE_REACH * WIDTH_IN_DEVIATIONS)


@per_tree
def path_intervals(tree: Tree) -> np.ndarray:
    """The low bound, the position and the high bound of each test, as (3, n_nodes)."""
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
    return np.array([low, tree.position.clip(low, high), high])


def interval_shares(
    tree: Tree, nodes: np.ndarray, x: np.ndarray, *, rough: bool = False
) -> np.ndarray:
    """The share of each encoded value that its test sends right, given that it got there.

    If `rough`, Gaussian masses come from a table, to within 1e-4.
    """
    width = tree.width.take(nodes)
    noisy = (width > 0) & np.isfinite(x)
    if noisy.all():
        return _noisy_shares(tree, nodes, x, width, rough)
    shares = np.empty(len(x))
    at, others = noisy.nonzero()[0], (~noisy).nonzero()[0]
    shares[at] = _noisy_shares(tree, nodes.take(at), x.take(at), width.take(at), rough)
    shares[others] = right_shares(tree, nodes.take(others), x.take(others))
    return shares


def _noisy_shares(
    tree: Tree, nodes: np.ndarray, x: np.ndarray, width: np.ndarray, rough: bool
) -> np.ndarray:
    widths_past = path_intervals(tree).take(nodes, axis=1)
    with np.errstate(over="ignore"):
        np.subtract(x, widths_past, out=widths_past)
        widths_past /= width
    past_low, past_position, past_high = _mass_beyond(tree, widths_past, rough)
    inside = np.maximum(past_low - past_high, np.finfo(float).tiny)
    return (past_position - past_high) / inside


def _mass_beyond(tree: Tree, widths_past: np.ndarray, rough: bool) -> np.ndarray:
    """S(t), given how many widths each value lies past t. Overwrites its argument."""
    reach = 0.5 if tree.noise == "uniform" else _TABLE_REACH if rough else _GAUSSIAN_REACH
    z = widths_past.clip(-reach, reach, out=widths_past)
    if tree.noise == "uniform":
        return np.add(z, 0.5, out=z)
    if not rough:
        return ndtr(z * WIDTH_IN_DEVIATIONS)
    z *= _TABLE_STEPS / _TABLE_REACH
    z += _TABLE_STEPS + 0.5
    return _TABLE.take(z.astype(np.intp), out=z, mode="wrap")
