"""The scaled columns that a fuzzy tree is fitted on."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from softwood.data.scales import distribution, quantile_indices, robust_scale

# Where new ramps may start and end: each decile, and two points in each tail.
_KNOT_QUANTILES = np.array([0.5, 3, 10, 20, 30, 40, 50, 60, 70, 80, 90, 97, 99.5]) / 100
N_KNOTS = len(_KNOT_QUANTILES)
_TWO_KNOTS = np.minimum(np.arange(N_KNOTS), 1.0)
# Scaled values stop here, so that float32 can hold their squares.
_FARTHEST = 1e12
# A uniform column spans this many standard deviations.
_SPAN_IN_DEVIATIONS = 12**0.5


class Kind(Enum):
    NUMBER = auto()  # tested by a ramp
    BINARY = auto()  # a column of two values, as 0 and 1
    GAP = auto()  # 1 where a column is missing
    CATEGORY = auto()  # tested by a share for each level


@dataclass(frozen=True)
class Feature:
    """One way to read a column.

    A *level* is a label with enough rows to learn from. Level 0 stands for all rarer labels, and
    the last level for a missing one. Numbers with gaps have two levels: present and missing.

    Attributes
    ----------
    centre, scale : float
        A scaled number is ``(x - centre) / scale``; the bulk of the column spans about 1.
    knots : (N_KNOTS,) float or None
        Ascending scaled numbers; a column with fewer values repeats its last.
    extremes : (float, float)
        The least and the greatest value, unscaled.
    level_of : int array or None
        The level of each label's code, followed by that of a missing label.
    codes : int array or None
        The labels that have any rows.
    """

    column: int
    kind: Kind
    centre: float = 0.0
    scale: float = 1.0
    knots: np.ndarray | None = None
    extremes: tuple[float, float] = (0.0, 1.0)
    n_levels: int = 0
    level_of: np.ndarray | None = None
    codes: np.ndarray | None = None

    def numbers(self, x: np.ndarray) -> np.ndarray:
        """An encoded column, scaled; zero where it is missing."""
        if self.kind is Kind.GAP:
            return np.isnan(x)
        if self.kind is Kind.BINARY:
            return x > self.extremes[0]
        numbers = _scaled(x, self.centre, self.scale)
        return np.nan_to_num(numbers, copy=False) if self.n_levels else numbers

    def levels(self, x: np.ndarray) -> np.ndarray:
        if self.level_of is None:
            return np.isnan(x)
        return self.level_of[np.where(np.isnan(x), -1, x).astype(np.intp)]


def features_of(column: int, x: np.ndarray, counts: np.ndarray, n_labels: int) -> list[Feature]:
    """The features of one encoded column: none if it does not vary, and a further one for gaps."""
    is_missing = np.isnan(x)
    has_gaps = bool(is_missing.any())
    features = (
        _category(column, x, counts, n_labels)
        if n_labels > 2
        else _numeric(column, x, counts, has_gaps)
    )
    if has_gaps and not is_missing.all():
        features.append(Feature(column, Kind.GAP, knots=_TWO_KNOTS))
    return features


def _numeric(column: int, x: np.ndarray, counts: np.ndarray, has_gaps: bool) -> list[Feature]:
    distinct, cumulative = distribution(x, counts)
    if len(distinct) > 2:
        return [_number(column, distinct, cumulative, has_gaps)]
    if len(distinct) < 2:
        return []
    extremes = float(distinct[0]), float(distinct[1])
    return [Feature(column, Kind.BINARY, 0, 1, _TWO_KNOTS, extremes, 2 * has_gaps)]


def _scaled(x: np.ndarray, centre: float, scale: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return ((x - centre) / scale).clip(-_FARTHEST, _FARTHEST)


def _number(column: int, distinct: np.ndarray, cumulative: np.ndarray, has_gaps: bool) -> Feature:
    n_distinct = len(distinct)
    if n_distinct <= N_KNOTS:
        knots = distinct[np.minimum(np.arange(N_KNOTS), n_distinct - 1)]
    else:
        # Counting distinct values too keeps a common value from taking most of the knots.
        blend = cumulative + np.arange(1, n_distinct + 1) * (cumulative[-1] / n_distinct)
        knots = distinct[quantile_indices(blend, _KNOT_QUANTILES)]
    # The middle of the distinct values stays among them, however frequent a wild code is.
    centre = float(distinct[n_distinct // 2])
    extremes = float(distinct[0]), float(distinct[-1])
    bulk = _SPAN_IN_DEVIATIONS * robust_scale(distinct, cumulative)
    scale = min(bulk, extremes[1] - extremes[0], 1e308)
    knots = _scaled(knots, centre, scale)
    return Feature(column, Kind.NUMBER, centre, scale, knots, extremes, 2 * has_gaps)


def _category(column: int, x: np.ndarray, counts: np.ndarray, n_labels: int) -> list[Feature]:
    codes = np.where(np.isnan(x), n_labels, x).astype(np.intp)
    by_label = np.bincount(codes, counts, n_labels + 1)
    # One row cannot tell its label's effect from its own noise, unless the labels are a few cases.
    is_level = by_label > (0 if counts.sum() <= N_KNOTS else 1)
    if is_level[:-1].sum() < 2:
        return []
    is_level[-1] = True
    level_of = np.where(is_level, np.cumsum(is_level), 0)
    codes = np.flatnonzero(by_label[:-1])
    return [
        Feature(
            column, Kind.CATEGORY, n_levels=int(level_of[-1]) + 1, level_of=level_of, codes=codes
        )
    ]
