"""The stretch of a feature that a node's rows cover, within which its ramp must stay.

A row counts by its squared membership, so that the many rows which barely reach a node cannot
stand in for a few that belong to it.
"""

import numpy as np

from softwood.fuzzy.working.sample import Sample

# A ramp is wider than float32's rounding of its ends, and of the bulk of its column.
_RESOLUTION = 1e-7


def in_order(sample: Sample, features: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(n, n_rows) values, each in ascending order of its feature; zero where that is missing."""
    inputs = sample.inputs
    if inputs.missing is not None:
        values = values * ~inputs.missing[features]
    cells = inputs.order[features]
    cells += np.arange(len(features))[:, None] * len(sample)
    return values.take(cells, mode="clip")


def supports(
    sample: Sample, features: np.ndarray, memberships: np.ndarray, least_rows: float
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest start and the highest end that leave `least_rows` at or beyond each end.

    `memberships` is (n_features, n_rows). No ramp fits where the two bounds meet or cross.
    """
    cumulative = in_order(sample, features, np.square(memberships) * sample.sizes).cumsum(axis=1)
    least = least_rows * (1 - 1e-4)
    first = (cumulative >= least).argmax(axis=1)
    last = (cumulative > cumulative[:, -1:] - least).argmax(axis=1)
    last[cumulative[:, -1] < least] = 0
    numbers = sample.inputs.sorted_numbers
    return numbers[features, first].astype(float), numbers[features, last].astype(float)


def clipped(
    start: np.ndarray, end: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The start and the width of each ramp, cut back to between `low` and `high`."""
    least_width = np.minimum(_RESOLUTION * np.maximum(np.abs(start), 1e-6), high - low)
    start = np.maximum(np.minimum(start, high - least_width), low)
    return start, np.maximum(np.minimum(end, high) - start, least_width)
