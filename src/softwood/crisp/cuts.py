"""The search for a cut in a column of numbers, in all open nodes at once.

Steadier places for a cut than the top of its jagged score curve.

Both methods work on the share of the node's weight that lies left of a cut, and not on the column's
values, so that units and wild values do not matter. Both end on a cut that is allowed.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from softwood.crisp.criteria import FIXED_ONE, Criterion, NodeStats
from softwood.crisp.evidence import Evidence
from softwood.crisp.orderings import MISSING_RANK, Segments, ranks_of, rows_of

# Gains lie in [0, 0.7], and one is subtracted from that of a forbidden cut.
MIN_ALLOWED_GAIN = -0.25
# Gains closer than this part of the node's impurity are tied, whatever rounding made of them.
_TIE = 1e-10
# What reaches a minimum but for rounding counts as reaching it.
_NEARLY = 1 - 1e-9
# A smaller sum of residuals is rounding.
_MIN_RESIDUAL = 1e-12 * FIXED_ONE

_WIDEST_REACH = 0.25
_RIVAL_JITTERS = 3.0


@dataclass
class OpenNodes:
    """The nodes of one depth that may be split, and what it takes to score their cuts.

    Attributes
    ----------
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
        self._scan = self.criterion.scan(self.segments, self.stats)

    def cut_gains(
        self, entries: np.ndarray, direction: np.ndarray, has_ties: bool = True
    ) -> np.ndarray:
        """The gain of a cut after each entry, (n_orderings, n_places); negative if forbidden.

        `direction` is the monotonic constraint at each entry, and broadcasts to that shape.
        """
        segments, rows = self.segments, rows_of(entries)
        gains = self._scan(rows)
        if self.evidence:
            gains = self.evidence.discount_cuts(gains, rows)
        if direction.any():
            gains -= self._runs_against(direction, entries)
        if has_ties:
            ranks = ranks_of(entries).ravel()
            gains.ravel()[:-1] -= ranks[1:] == ranks[:-1]
        if self.min_count > 1:
            gains -= self._too_few_rows(rows if self.counts_vary else rows[0])
        if self.min_share is not None:
            left = self.criterion.left_shares(segments)(rows)
            gains -= is_too_small(left, 1.0, segments.repeat(self.min_share))
        gains[:, segments.last] = -1
        return gains

    @cached_property
    def counts_vary(self) -> bool:
        return bool(self.count.min() < self.count.max())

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


def is_too_small(left: np.ndarray, total: Any, least: Any) -> np.ndarray:
    """Whether either side of a split has less than the `least` allowed."""
    return np.minimum(left, total - left) < least * _NEARLY


class Cuts(NamedTuple):
    """One split per node. `missing_share` is NaN where the node has no missing value."""

    position: np.ndarray
    missing_share: np.ndarray
    goes_right: np.ndarray  # per place


def place_cuts(
    values: np.ndarray, source: np.ndarray, nodes: Segments, column: np.ndarray, cut: np.ndarray
) -> Cuts:
    """The splits that cut each node after the place `cut`.

    `source` has the row of `values` at each place, sorted in each node by that node's `column`.
    """
    places = np.array([nodes.first, cut, np.minimum(cut + 1, nodes.last), nodes.last])
    first, below, above, last = values[source.take(places), column]
    goes_right = np.arange(nodes.n_places) > nodes.repeat(cut)
    gaps_alone_left = np.isnan(below)
    if gaps_alone_left.any():
        goes_right ^= nodes.repeat(gaps_alone_left)
    gaps_right = np.isnan(last) | gaps_alone_left
    missing_share = np.where(gaps_right | np.isnan(first), gaps_right, np.nan)
    return Cuts(between(below, above), missing_share, goes_right)


def between(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The middle of each gap, or infinity if one end is missing.

    It is raised by a few roundings, so that a value exactly midway goes left in any unit.
    """
    half_gap = above / 2 - below / 2
    middle = below + half_gap
    middle += 1e-15 * np.abs(middle) + 1e-12 * half_gap
    return np.where(np.isnan(middle), np.inf, np.where(middle < above, middle, below))


def smoothed_cuts(rows: np.ndarray, gains: np.ndarray, nodes: OpenNodes) -> np.ndarray:
    """The top of a moving average of each node's score curve.

    The window is as wide as the stretch of cuts that chance could have made the best, so it is wide
    on a flat top and leaves a sharp step where it is.
    """
    segments = nodes.segments
    allowed = gains > MIN_ALLOWED_GAIN
    best = np.maximum(segments.max(gains), nodes.tolerance)
    relative = gains / segments.repeat(best)
    left_share = nodes.criterion.left_shares(segments)(rows)
    # Near its top, the curve wanders by about (noise / signal / rows)^(2/3) of its height.
    noise = np.maximum(nodes.stats.impurity - best - nodes.tolerance, 0)
    jitter = (noise / best / nodes.n_observations) ** (2 / 3)
    rivals = allowed & (relative >= segments.repeat(1 - _RIVAL_JITTERS * jitter))
    stretch = segments.max(left_share * rivals) - segments.min(np.where(rivals, left_share, 1))
    reach = segments.repeat(stretch.clip(0, _WIDEST_REACH))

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
    left_share = nodes.criterion.left_shares(segments)(rows)
    found = []
    for criterion in resamples:
        resampled = criterion.scan(segments, criterion.summarise(rows, segments))(rows[None])[0]
        found.append(left_share[_best_allowed(resampled, allowed, segments)])
    distance = np.abs(left_share - segments.repeat(np.mean(found, axis=0)))
    return _best_allowed(-distance, allowed, segments)


def _best_allowed(scores: np.ndarray, allowed: np.ndarray, segments: Segments) -> np.ndarray:
    scores = np.where(allowed, scores, -2)
    return segments.argmax(scores, 1e-8 * np.abs(segments.max(scores)) + 1e-14)
