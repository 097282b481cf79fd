"""The shares of a dual-bagged tree, whose rows carry one noise draw per column.

A row that reaches a split has a noisy value within the interval (low, high] that the splits above
leave for that column. With S(t) the probability that the noisy value exceeds t, the share that goes
right is::

    (S(position) - S(high)) / (S(low) - S(high))

Along a path these shares telescope to the mass of each column's final interval.
"""

import numpy as np
from scipy.special import ndtr

from softwood.core.splits import right_shares
from softwood.core.tree import Tree, per_tree
from softwood.utils.blocks import CACHE_CELLS, slices

WIDTH_IN_DEVIATIONS = np.sqrt(12)

# In widths. Beyond this, a Gaussian tail is below rounding.
_GAUSSIAN_REACH = 2.5
_STEPS_PER_WIDTH = 8192


def _gaussian_table() -> np.ndarray:
    """The Gaussian distribution function's Taylor coefficients at each step, as (3, n_steps)."""
    step = WIDTH_IN_DEVIATIONS / _STEPS_PER_WIDTH
    last = _GAUSSIAN_REACH * _STEPS_PER_WIDTH
    z = np.arange(-last, last + 1) * step
    slope = step * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return np.array([ndtr(z), slope, -slope * step * z / 2])


# Three terms are right to 1e-12, at a third of the cost of `ndtr`; one is right to 1e-4.
_TABLE = _gaussian_table()


def interval_shares(
    tree: Tree, nodes: np.ndarray, x: np.ndarray, *, rough: bool = False
) -> np.ndarray:
    """The share of each encoded value that its split sends right, given that it got there.

    If `rough`, Gaussian masses are right only to 1e-4.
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


def noisy_shares_at_splits(tree: Tree, values: np.ndarray) -> np.ndarray:
    """What `interval_shares` gives at every split for every encoded row, as (n_splits, n_rows)."""
    shares = np.empty((len(tree.splits), len(values)))
    by_column = np.ascontiguousarray(values.T)
    is_finite = np.isfinite(by_column)
    present = np.where(is_finite, by_column, 0)
    noisy, (column, bound, width), places = _distinct_bounds(tree)
    for rows in slices(len(values), CACHE_CELLS // 4 // (len(column) + 1) + 1):
        beyond = _mass_beyond(tree, present[column, rows], bound[:, None], width[:, None], False)
        shares[noisy, rows] = _conditional(beyond[places])
    plain = np.flatnonzero(tree.width[tree.splits] == 0)
    shares[plain] = right_shares(
        tree, tree.splits[plain], by_column[tree.column[tree.splits[plain]]]
    )
    for index in np.flatnonzero(~is_finite.all(axis=1)):
        at = np.flatnonzero(tree.column[tree.splits] == index)
        unknown = np.flatnonzero(~is_finite[index])
        x = np.tile(by_column[index, unknown], (len(at), 1))
        shares[at[:, None], unknown] = right_shares(tree, tree.splits[at], x)
    return shares


@per_tree
def _path_intervals(tree: Tree) -> np.ndarray:
    """The low bound, the position and the high bound of each split, as (3, n_nodes)."""
    low, high = np.full(tree.n_nodes, -np.inf), np.full(tree.n_nodes, np.inf)
    splits = below = tree.splits
    for _ in range(tree.depth.max() - 1):
        has_parent = tree.parent[below] >= 0
        splits, below = splits[has_parent], below[has_parent]
        above = tree.parent[below]
        same = np.flatnonzero(tree.column[above] == tree.column[splits])
        bounded, position = splits[same], tree.position[above[same]]
        went_right = tree.children[above[same], 1] == below[same]
        low[bounded] = np.maximum(low[bounded], np.where(went_right, position, -np.inf))
        high[bounded] = np.minimum(high[bounded], np.where(went_right, np.inf, position))
        below = above
    return np.array([low, tree.position.clip(low, high), high])


@per_tree
def _distinct_bounds(tree: Tree) -> tuple[np.ndarray, tuple[np.ndarray, ...], np.ndarray]:
    """Most bounds are the positions of other splits, and need no S(t) of their own.

    Returns the indices of the noisy splits among `tree.splits`; the column, value and width of each
    distinct bound; and the (3, n_noisy) places of the splits' `_path_intervals` among those.
    """
    noisy = np.flatnonzero(tree.width[tree.splits] > 0)
    splits = tree.splits[noisy]
    triples = np.broadcast_arrays(
        tree.column[splits], _path_intervals(tree)[:, splits], tree.width[splits]
    )
    distinct, places = np.unique(np.reshape(triples, (3, -1)), axis=1, return_inverse=True)
    column, bound, width = distinct
    return noisy, (column.astype(np.intp), bound.copy(), width.copy()), places.reshape(3, -1)


def _noisy_shares(
    tree: Tree, nodes: np.ndarray, x: np.ndarray, width: np.ndarray, rough: bool
) -> np.ndarray:
    bounds = _path_intervals(tree).take(nodes, axis=1)
    return _conditional(_mass_beyond(tree, x, bounds, width, rough))


def _conditional(beyond: np.ndarray) -> np.ndarray:
    """The shares, from S at the low bound, the position and the high bound. Overwrites those."""
    inside, right, past_high = beyond
    inside -= past_high
    right -= past_high
    right /= inside.clip(np.finfo(float).tiny, 1, out=inside)
    return right.clip(0, 1, out=right)


def _mass_beyond(
    tree: Tree, x: np.ndarray, bound: np.ndarray, width: np.ndarray, rough: bool
) -> np.ndarray:
    """S(bound) for each value x. The arguments broadcast."""
    with np.errstate(over="ignore"):
        z = x - bound
        z /= width
    if tree.noise == "uniform":
        z += 0.5
        return z.clip(0, 1, out=z)
    z.clip(-_GAUSSIAN_REACH, _GAUSSIAN_REACH, out=z)
    z *= _STEPS_PER_WIDTH
    z += _GAUSSIAN_REACH * _STEPS_PER_WIDTH
    nearest = np.rint(z)
    steps = nearest.astype(np.intp)
    if rough:
        return _TABLE[0].take(steps, mode="clip")
    z -= nearest
    mass = _TABLE[2].take(steps, mode="clip")
    for coefficients in _TABLE[1::-1]:
        mass *= z
        mass += coefficients.take(steps, out=nearest, mode="clip")
    return mass
