"""The small chart of a test: its ramp over the distribution of its column."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from softwood.core.columns import Column
from softwood.core.splits import right_shares
from softwood.core.tree import Tree
from softwood.inspection import formatting as fmt
from softwood.inspection.reach import LabelReach, RangeReach, Reach, ramp_ends
from softwood.propagation.intervals import WIDTH_IN_DEVIATIONS

_BINS = 24
_MOST_BARS = 40
_MOST_NAMED_BARS = 4
_CURVE = np.linspace(0, 1, 97)

# The encoded values of the rows that reach a test, and the membership of each.
Sample = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Chart:
    """Places and heights run from 0 to 1.

    Attributes
    ----------
    heights, bar_shares : float arrays
        The height of each bar, and the share of it that goes right.
    curve : (2, n_points) float
        Places, and the share that goes right there.
    is_discrete : bool
        Whether each bar is one label.
    ticks : list of str
        One per bar, or else the two ends.
    marker : float or None
        The place of the row that is traced.
    """

    heights: np.ndarray
    bar_shares: np.ndarray
    curve: np.ndarray
    is_discrete: bool
    ticks: list[str]
    marker: float | None


def chart_of(
    tree: Tree, node: int, column: Column, reach: Reach, sample: Sample | None, x: float
) -> Chart | None:
    """None for a test on missingness alone. `x` is the marked row's value, or NaN."""
    if tree.position[node] == np.inf:
        return None
    if isinstance(reach, LabelReach):
        return _label_chart(tree, node, column, reach, sample, x) if len(reach.codes) else None
    return _range_chart(tree, node, column, reach, sample, x) if column.quantiles else None


def _label_chart(
    tree: Tree, node: int, column: Column, reach: LabelReach, sample: Sample | None, x: float
) -> Chart:
    codes = reach.codes
    if sample is not None:
        known = np.isin(sample[0], codes)
        heights = np.bincount(codes.searchsorted(sample[0][known]), sample[1][known], len(codes))
    elif column.labels:
        heights = np.take(column.shares, codes.astype(np.intp)) * reach.shares
    else:
        heights = (np.equal.outer(codes, column.quantiles).sum(axis=1) + 0.1) * reach.shares
    shares = _shares(tree, node, codes)
    shown = np.sort(np.argsort(-heights, kind="stable")[:_MOST_BARS])
    if column.kind == "category":
        shown = shown[np.argsort(shares[shown], kind="stable")]
    places = (np.arange(len(shown)) + 0.5) / len(shown)
    named = shown if len(shown) <= _MOST_NAMED_BARS else shown[[0, -1]]
    return Chart(
        heights=_tallest_one(heights[shown]),
        bar_shares=shares[shown],
        curve=np.array([places, shares[shown]]),
        is_discrete=True,
        ticks=[fmt.cell(column, code) for code in codes[named].tolist()],
        marker=next(iter(places[codes[shown] == x]), None),
    )


def _range_chart(
    tree: Tree, node: int, column: Column, reach: RangeReach, sample: Sample | None, x: float
) -> Chart:
    low, high = _window(np.array(column.quantiles), *ramp_ends(tree, node))
    edges = _between(low, high, np.linspace(0, 1, _BINS + 1))
    middles = edges[:-1] / 2 + edges[1:] / 2
    if sample is None:
        ranks = np.linspace(0, 1, len(column.quantiles))
        below = np.interp(_place(low, high, edges), _place(low, high, column.quantiles), ranks)
        if low <= column.quantiles[0]:
            below[0] = 0  # ties at the least value belong to the first bar
        is_reachable = (edges[1:] > reach.low) & (edges[:-1] < reach.high)
        heights = np.where(is_reachable, np.diff(below), 0)
    else:
        inside = (sample[0] >= low) & (sample[0] <= high)
        places = _place(low, high, sample[0][inside])
        heights = np.histogram(places, _BINS, (0, 1), weights=sample[1][inside])[0]
    corners = _place(low, high, np.clip(ramp_ends(tree, node), low, high))
    places = np.sort([*_CURVE, *(corners + np.array([[-1e-4], [1e-4]])).ravel().clip(0, 1)])
    return Chart(
        heights=_tallest_one(heights),
        bar_shares=_shares(tree, node, middles),
        curve=np.array([places, _shares(tree, node, _between(low, high, places))]),
        is_discrete=False,
        ticks=[fmt.value(column, end, high - low, 2) for end in (low, high)],
        marker=float(_place(low, high, np.clip(x, low, high))) if np.isfinite(x) else None,
    )


def _window(quantiles: np.ndarray, start: float, end: float) -> tuple[float, float]:
    """The column's range without its far tails, widened to show a ramp that lies in them."""
    least, low, high, most = quantiles[[0, 1 % len(quantiles), -2 % len(quantiles), -1]].tolist()
    margin = high / 2 - low / 2 or np.inf
    low, high = min(low - margin, start - margin / 8), max(high + margin, end + margin / 8)
    low, high = max(low, least), min(high, most)
    return (low, high) if low < high else (low - abs(low) - 1, low + abs(low) + 1)


def _between(low: float, high: float, places: np.ndarray) -> np.ndarray:
    return low * (1 - places) + high * places


def _place(low: float, high: float, x: np.ndarray | tuple[float, ...]) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.clip((np.divide(x, 2) - low / 2) / (high / 2 - low / 2), -1e9, 1e9)


def _shares(tree: Tree, node: int, x: np.ndarray) -> np.ndarray:
    """The share that a test on its own sends right."""
    if tree.noise == "gaussian" and tree.width[node]:
        with np.errstate(over="ignore"):
            return ndtr((x - tree.position[node]) / tree.width[node] * WIDTH_IN_DEVIATIONS)
    return right_shares(tree, np.full(len(x), node), x)


def _tallest_one(heights: np.ndarray) -> np.ndarray:
    return heights / (heights.max() or 1.0)
