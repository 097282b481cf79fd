"""Where a ramp may lie, so that what a reader takes from it is true.

- It lies among its node's rows.
- It lies in the flat part of every ramp above it on the same feature. Then some value meets all of
  a path's conditions in full, and no leaf is both low and high.
- No more than `max_overlap` of its node's rows lie on it.

The stretch under a ramp could then never gain detail. So a new ramp may start on a *curve*, a split
whose whole subtree reads one feature, which then draws back. Any other split would lose its fit.
"""

import numpy as np

from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.sample import Sample, in_order
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.tree import NEW_ROOT, Splits, WorkingTree

# Of its width, on each side.
_MAX_RETREAT = 0.499
# Ends that differ by this share of a width are the same.
ROUNDING = 1e-9


def ramp_bounds(
    tree: WorkingTree,
    nodes: np.ndarray,
    splits: Splits,
    sample: Sample,
    memberships: np.ndarray,
    settings: Settings,
    are_new: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest start and the highest end of ramps at nodes with (n, n_rows) memberships."""
    if not settings.is_read:
        return sample.inputs.lowest[splits.feature], sample.inputs.highest[splits.feature]
    is_left, is_right = _sides(tree, nodes, splits.feature) & (~_curves(tree) if are_new else True)
    start, end = tree.splits.start, tree.splits.start + tree.splits.width
    stretches = [
        supports(sample, splits.feature, memberships),
        (_greatest(end, is_right), -_greatest(-start, is_left)),
    ]
    if settings.max_overlap < 1 and len(splits):
        stretches.append(_window(sample, splits, memberships, settings.max_overlap))
    lows, highs = zip(*stretches, strict=True)
    low, high = np.max(lows, axis=0), np.min(highs, axis=0)
    # A ramp above that ends on the last row leaves no room, however its end was rounded.
    is_rounding = high - low <= ROUNDING * _greatest(tree.splits.width, is_left | is_right)
    return low, np.where(is_rounding, np.minimum(low, high), high)


def room_above_others(tree: WorkingTree, ramps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each split, the stretch between the `ramps` below it on its feature."""
    splits = tree.splits[ramps]
    return _between(splits, *_sides(tree, ramps, splits.feature))


def _between(
    ramps: Splits, is_left: np.ndarray, is_right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return _greatest(ramps.start + ramps.width, is_left.T), -_greatest(-ramps.start, is_right.T)


def with_ramps_drawn_back(rows: ForwardPass) -> ForwardPass:
    """Of two ramps that overlap, the upper makes room if it is a curve or covers the other."""
    tree, splits = rows.tree, rows.tree.splits
    ramps = splits[rows.ramps]
    is_left, is_right = _sides(tree, rows.ramps, ramps.feature)
    low, high = _between(ramps, is_left, is_right)
    overlaps = np.array([low - splits.start, splits.start + splits.width - high])
    rounding = ROUNDING * splits.width
    is_covered = [
        _greatest(ramps.start, is_left.T) >= splits.start - rounding,
        -_greatest(-ramps.start - ramps.width, is_right.T)
        <= splits.start + splits.width + rounding,
    ]
    before, after = overlaps.clip(0, _MAX_RETREAT * splits.width) * (_curves(tree) | is_covered)
    if (before + after <= ROUNDING * splits.width).all():
        return rows
    start, width = splits.start + before, splits.width - before - after
    return rows.moved_to(tree.with_splits(start=start, width=width))


def _sides(tree: WorkingTree, nodes: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Whether each node is left, and right, below each split on its feature: (2, n, n_splits)."""
    topology = tree.topology
    is_above = topology.above[nodes] & (features[:, None] == tree.splits.feature)
    is_above[nodes == NEW_ROOT] = False
    is_right = topology.below[topology.pairs[:, 1], topology.below[nodes].argmax(axis=1)[:, None]]
    return np.array([is_above & ~is_right, is_above & is_right])


def _curves(tree: WorkingTree) -> np.ndarray:
    feature = tree.splits.feature
    return ~(tree.topology.above[: len(feature)] & (feature[:, None] != feature)).any(axis=0)


def _greatest(values: np.ndarray, is_among: np.ndarray) -> np.ndarray:
    return np.where(is_among, values, -np.inf).max(axis=1, initial=-np.inf)


def supports(
    sample: Sample, features: np.ndarray, memberships: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest start and the highest end of a ramp on each feature.

    Only rows that belong to the node at least half as much as any does count. So the many rows that
    barely reach a node cannot stand in for those that belong to it.

    `memberships` is (n_features, n_rows). No ramp fits where the two bounds meet or cross.
    """
    inputs = sample.inputs
    if inputs.missing is not None:
        memberships = memberships * ~inputs.missing[features]
    is_away = memberships <= memberships.max(axis=1, keepdims=True) * 0.4999
    # Adding is several times as fast as choosing, and scaled numbers are far smaller than this.
    away = is_away * memberships.dtype.type(1e30)
    numbers = inputs.numbers[features]
    return (numbers + away).min(axis=1).astype(float), (numbers - away).max(axis=1).astype(float)


def _window(
    sample: Sample, splits: Splits, memberships: np.ndarray, max_overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Two values around the middle of each ramp's rows, with at most `max_overlap` between them."""
    weights = memberships * sample.sizes
    totals = weights.sum(axis=1, dtype=float)
    shares = in_order(sample, splits.feature, weights).cumsum(axis=1, dtype=float) / (
        totals[:, None] + 1e-30
    )
    low, high = np.empty((2, len(splits)))
    for k, numbers in enumerate(sample.inputs.sorted_numbers(splits.feature).astype(float)):
        is_last = np.append(numbers[1:] > numbers[:-1], True)
        values, up_to = numbers[is_last], shares[k, is_last]
        start, end = splits.start[k], splits.start[k] + splits.width[k]
        on_ramp = values.searchsorted([start + _rounding(start), end - _rounding(end)])
        middle = np.append(0, up_to)[on_ramp].mean()
        first = min(up_to.searchsorted(middle - max_overlap / 2 - 1e-9), len(values) - 2)
        last = up_to.searchsorted(min(middle + max_overlap / 2, up_to[first] + max_overlap) + 1e-9)
        low[k], high[k] = values[first], values[np.clip(last, first + 1, len(values) - 1)]
    return low, high


def _rounding(x: np.ndarray) -> np.ndarray:
    return 1e-12 * np.abs(x) + 1e-15
