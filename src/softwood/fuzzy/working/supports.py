"""The stretch of a feature that a node's rows cover, within which its ramp must stay.

Only rows that belong to the node at least half as much as any does count. So the many rows that
barely reach a node cannot stand in for those that belong to it, and a ramp below another on the
same column stays in the part that its branch names.
"""

import numpy as np

from softwood.fuzzy.working.sample import Sample

# A ramp is wider than float32's rounding of its ends, and of the bulk of its column.
_RESOLUTION = 1e-7
# An end is moved to the nearest row if that is within this share of the ramp.
_SNAPPING = 0.1


def in_order(sample: Sample, features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n, n_rows) values, each in ascending order of its feature; zero where that is missing."""
    inputs = sample.inputs
    if inputs.missing is not None:
        values = values * ~inputs.missing[features]
    cells = inputs.order(features)
    cells += np.arange(len(features))[:, None] * len(sample)
    return values.take(cells, mode="clip")


def supports(
    sample: Sample, features: np.ndarray, memberships: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest start and the highest end of a ramp on each feature.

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


def clipped(
    start: np.ndarray, end: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The start and the width of each ramp, cut back to between `low` and `high`."""
    least_width = np.minimum(_RESOLUTION * np.maximum(np.abs(start), 1e-6), high - low)
    start = np.maximum(np.minimum(start, high - least_width), low)
    return start, np.maximum(np.minimum(end, high) - start, least_width)


def snapped(
    sample: Sample, features: np.ndarray, start: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The start and the width of each ramp, with its ends on values of the data where near one."""
    ends = np.column_stack([start, start + width])
    for numbers, pair, reach in zip(
        sample.inputs.sorted_numbers(features), ends, _SNAPPING * width, strict=True
    ):
        above = numbers.searchsorted(pair.astype(numbers.dtype)).clip(1, len(sample) - 1)
        lower, upper = numbers[above - 1], numbers[above]
        nearest = np.where(pair - lower < upper - pair, lower, upper)
        # With no row on the ramp, it may as well reach from one row to the next.
        if above[1] == numbers.searchsorted(numbers.dtype.type(pair[0]), "right"):
            nearest, reach = np.array([lower[1], upper[1]]), np.inf
        pair[:] = np.where(np.abs(nearest - pair) <= reach, nearest, pair)
    is_valid = ends[:, 1] > ends[:, 0]
    return np.where(is_valid, ends[:, 0], start), np.where(is_valid, ends[:, 1] - ends[:, 0], width)
