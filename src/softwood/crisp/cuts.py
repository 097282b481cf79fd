"""Scoring the cuts of a column of numbers in all open nodes at once, and choosing one in each.

The top of a node's score curve is jagged, so two rules offer a steadier cut. Both work on the share
of the node's weight that lies left of a cut, and not on the column's values, so that units and wild
values do not matter. Both end on a cut that is allowed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from softwood.crisp.criteria import Criterion, NodeStats
from softwood.crisp.evidence import Evidence
from softwood.crisp.orderings import MISSING_RANK, Segments, ranks_of, rows_of

# Gains lie in [0, 0.7], and one is subtracted from that of a forbidden cut.
MIN_ALLOWED_GAIN = -0.25
# Gains closer than this part of the node's impurity are tied, whatever rounding made of them.
_TIE = 1e-10
# What reaches a minimum but for rounding counts as reaching it.
_NEARLY = 1 - 1e-9
# A smaller sum of residuals is rounding.
_MIN_RESIDUAL = 1e-12

# A moving average reaches over at most this share of a node's weight on either side.
_MAX_REACH = 0.25
# Chance could have made a cut the best if it is within this many jitters of the top.
_RIVAL_JITTERS = 3.0


@dataclass
class OpenNodes:
    """The nodes of one depth that may be split, and what it takes to score their cuts.

    Attributes
    ----------
    rows : (n_places,)
        The nodes' rows, in any order within a node.
    count : (n_rows,)
        How many rows each row stands for.
    n_observations : (n_nodes,)
        How many independent observations each node holds.
    min_count : int
        The fewest rows in a leaf.
    min_share : (n_nodes,) or None
        The least share of each node's weight in either child.
    directions : (n_columns,) int
        The monotonic constraint on each column.
    noise : (n_nodes,)
        What chance gains in each node, as a weighted loss; zero if evidence is not weighed.
    evidence : Evidence or None
        What discounts the gains, if anything does.
    """

    rows: np.ndarray
    segments: Segments
    stats: NodeStats
    criterion: Criterion
    count: np.ndarray
    n_observations: np.ndarray
    min_count: int
    min_share: np.ndarray | None
    directions: np.ndarray
    noise: np.ndarray
    evidence: Evidence | None

    def __post_init__(self) -> None:
        self.tolerance = _TIE * self.stats.impurity + self.stats.rounding
        self._counts_vary = self.min_count > 1 and np.ptp(self.count) > 0
        self._scan = self.criterion.scan(self.rows, self.segments, self.stats)

    def cut_gains(self, entries: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The gain of a cut after each entry, (n_orderings, n_places); negative if forbidden.

        `direction` is the monotonic constraint at each entry, and broadcasts to that shape.
        """
        segments, rows = self.segments, rows_of(entries)
        gains = self._scan(rows)
        if self.evidence:
            gains = self.evidence.discount_cuts(gains, rows)
        if direction.any():
            gains -= self._runs_against(direction, entries)
        # No cut lies between equal values.
        ranks = ranks_of(entries).ravel()
        gains.ravel()[:-1] -= ranks[1:] == ranks[:-1]
        if self.min_count > 1:
            gains -= self._too_few_rows(rows if self._counts_vary else rows[0])
        if self.min_share is not None:
            left = self.criterion.left_shares(rows, segments)
            gains -= is_too_small(left, 1.0, segments.repeat(self.min_share))
        gains[:, segments.last] = -1
        return gains

    def _runs_against(self, direction: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """Whether each cut's means are in the wrong order. Missing values alone have no order."""
        is_wrong = self.criterion.left_residuals(rows_of(entries)) * direction > _MIN_RESIDUAL
        ranks = ranks_of(entries)
        is_wrong &= ranks > 0
        is_wrong[:, :-1] &= ranks[:, 1:] < MISSING_RANK
        return is_wrong

    def _too_few_rows(self, rows: np.ndarray) -> np.ndarray:
        counts = self.count.take(rows)
        total = self.segments.sum(counts)
        left = self.segments.cumsum(counts, total)
        return is_too_small(left, self.segments.repeat(total), self.min_count)


# From the rows of each node in order, and the gain of a cut after each, to each node's cut.
CutRule = Callable[[np.ndarray, np.ndarray, OpenNodes], np.ndarray]


def best_cuts(rows: np.ndarray, gains: np.ndarray, nodes: OpenNodes) -> np.ndarray:
    """The top of each node's score curve."""
    return nodes.segments.argmax(gains, nodes.tolerance)


def smoothed_cuts(rows: np.ndarray, gains: np.ndarray, nodes: OpenNodes) -> np.ndarray:
    """The top of a moving average of each node's score curve.

    The window is as wide as the stretch of cuts that chance could have made the best, so it is wide
    on a flat top and leaves a sharp step where it is.
    """
    segments = nodes.segments
    allowed = gains > MIN_ALLOWED_GAIN
    best = np.maximum(segments.max(gains), nodes.tolerance)
    relative = gains / segments.repeat(best)
    left_share = nodes.criterion.left_shares(rows, segments)
    # Near its top, the curve wanders by about (noise / signal / rows)^(2/3) of its height.
    noise = np.maximum(nodes.stats.impurity - best - nodes.tolerance, 0)
    jitter = (noise / best / nodes.n_observations) ** (2 / 3)
    rivals = allowed & (relative >= segments.repeat(1 - _RIVAL_JITTERS * jitter))
    stretch = segments.max(left_share * rivals) - segments.min(np.where(rivals, left_share, 1))
    reach = segments.repeat(stretch.clip(0, _MAX_REACH))

    # Nodes lie two apart on one axis, so that no window reaches from one into the next.
    axis = 2 * segments.index() + left_share
    edges = (2 * np.arange(len(segments))[:, None] + [0, 1]).ravel()
    knots = np.concatenate([axis[allowed], edges])
    curve = np.concatenate([relative[allowed], np.zeros(len(edges))])
    order = knots.argsort(kind="stable")
    knots, curve = knots[order], curve[order]
    area = np.append(0, np.cumsum(np.diff(knots) * (curve[1:] + curve[:-1]) / 2))
    window = np.interp(axis + reach, knots, area) - np.interp(axis - reach, knots, area)
    smooth = np.divide(window, 2 * reach, out=relative, where=reach > 0)
    return _best_allowed(smooth, allowed, segments)


def bootstrapped_cuts(
    rows: np.ndarray, gains: np.ndarray, nodes: OpenNodes, resamples: Iterable[Criterion]
) -> np.ndarray:
    """The cut nearest to the mean of the best cuts under resampled weights."""
    segments = nodes.segments
    allowed = gains > MIN_ALLOWED_GAIN
    left_share = nodes.criterion.left_shares(rows, segments)
    found = []
    for criterion in resamples:
        scan = criterion.scan(rows, segments, criterion.summarise(rows, segments))
        found.append(left_share[_best_allowed(scan(rows[None])[0], allowed, segments)])
    distance = np.abs(left_share - segments.repeat(np.mean(found, axis=0)))
    return _best_allowed(-distance, allowed, segments)


def between(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The middle between each two values, or infinity if one is missing.

    It is raised by a few roundings, so that a value exactly midway goes left in any unit.
    """
    half_step = above / 2 - below / 2
    middle = below + half_step
    middle += 1e-15 * np.abs(middle) + 1e-12 * half_step
    return np.where(np.isnan(middle), np.inf, np.where(middle < above, middle, below))


def is_too_small(left: np.ndarray, total: Any, minimum: Any) -> np.ndarray:
    """Whether either side of a split has less than the `minimum`."""
    return np.minimum(left, total - left) < minimum * _NEARLY


def _best_allowed(scores: np.ndarray, allowed: np.ndarray, segments: Segments) -> np.ndarray:
    scores = np.where(allowed, scores, -2)
    return segments.argmax(scores, 1e-8 * np.abs(segments.max(scores)) + 1e-14)
