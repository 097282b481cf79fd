"""The scaled columns that a fuzzy tree is fitted on, and the knots at which ramps are tried."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from softwood.data.scales import distribution, quantile_indices, robust_scale

_KNOT_LEVELS = np.array([0.005, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.995])
N_KNOTS = len(_KNOT_LEVELS)
# Scaled values stop here, so that float32 can hold their squares.
FARTHEST = 1e12
# A gap feature puts present values here, beyond any ramp around the missing ones at zero.
PRESENT = -1e6
_SPAN_IN_SCALES = 3.5
_WILD_GAP = 10


class Role(Enum):
    NUMBER = auto()
    CATEGORY = auto()
    GAP = auto()  # whether a numeric column is missing


@dataclass(frozen=True)
class Feature:
    """How one column is read. A test's input is the scaled number plus the place of its level.

    A category has no number and one level per label. A number that can be missing has two levels,
    and any other none. The last level is missing; level 0 has no place of its own to learn, and
    holds present numbers and labels that are too rare to learn from.

    Attributes
    ----------
    centre, scale : float
        A scaled number is ``(x - centre) / scale``; the bulk of the column spans about 1.
    knots : (N_KNOTS,) float
        Ascending scaled numbers; a column with fewer values repeats its last.
    is_two_valued : bool
        Whether there is no threshold to search for, as for every category.
    level_of : int array or None
        The level of each label's code.
    """

    column: int
    role: Role
    centre: float = 0.0
    scale: float = 1.0
    knots: np.ndarray | None = None
    is_two_valued: bool = True
    n_levels: int = 0
    level_of: np.ndarray | None = None

    def read(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The scaled numbers and the levels of an encoded column."""
        if self.role is Role.GAP:
            return np.where(np.isnan(x), 0.0, PRESENT), None
        if self.level_of is not None:
            levels = self.level_of[np.where(np.isfinite(x), x, -1).astype(np.intp)]
            return np.zeros(len(x)), levels
        numbers = _scaled(x, self.centre, self.scale)
        if not self.n_levels:
            return numbers, None
        missing = np.isnan(x)
        numbers[missing] = 0
        return numbers, missing.astype(np.intp)


def features_of(column: int, x: np.ndarray, weight: np.ndarray, n_labels: int) -> list[Feature]:
    """The features of one encoded column: none if it does not vary, two for numbers with gaps."""
    if n_labels:
        return _category(column, x, weight, n_labels)
    has_gaps = bool(np.isnan(x.max()))
    distinct, cumulative = distribution(x, weight)
    features = [_number(column, distinct, cumulative, has_gaps)] if len(distinct) > 1 else []
    if has_gaps and len(distinct):
        features.append(Feature(column, Role.GAP, knots=np.r_[-1.0, np.zeros(N_KNOTS - 1)]))
    return features


def knots_at(distinct: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """The knots at some ascending indices, except that a lone wild value gives way to the next."""
    knots, halves = distinct[indices], distinct / 2
    reach = halves[indices[-2]] - halves[indices[1]]
    for end, inward in ((0, 1), (-1, -1)):
        index = indices[end]
        is_alone = index != indices[end + inward]
        if is_alone and abs(halves[index] - halves[index + inward]) / _WILD_GAP > reach:
            knots[end] = distinct[index + inward]
    return knots


def _scaled(x: np.ndarray, centre: float, scale: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return ((x - centre) / scale).clip(-FARTHEST, FARTHEST)


def _number(column: int, distinct: np.ndarray, cumulative: np.ndarray, has_gaps: bool) -> Feature:
    n_distinct = len(distinct)
    if n_distinct <= N_KNOTS:
        knots = distinct[np.minimum(np.arange(N_KNOTS), n_distinct - 1)]
    else:
        # Counting distinct values too keeps a common value from taking most of the knots.
        blend = cumulative + np.arange(1, n_distinct + 1) * (cumulative[-1] / n_distinct)
        knots = knots_at(distinct, quantile_indices(blend, _KNOT_LEVELS))
    centre = distinct[cumulative.searchsorted(cumulative[-1] * 0.4999)]
    reach = float(distinct[-1]) - float(distinct[0])
    scale = min(_SPAN_IN_SCALES * robust_scale(distinct, cumulative), reach, 1e308)
    knots = _scaled(knots, centre, scale)
    return Feature(column, Role.NUMBER, centre, scale, knots, n_distinct == 2, 2 * has_gaps)


def _category(column: int, x: np.ndarray, weight: np.ndarray, n_labels: int) -> list[Feature]:
    counts = np.bincount(np.where(np.isnan(x), n_labels, x).astype(np.intp), weight, n_labels + 1)
    learnt = counts > 1.5
    if learnt.sum() < 2:
        return []
    learnt[-1] = True
    level_of = np.cumsum(learnt) * learnt
    return [Feature(column, Role.CATEGORY, n_levels=level_of[-1] + 1, level_of=level_of)]
