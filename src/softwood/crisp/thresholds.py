"""Steadier places for a cut than the top of its jagged score curve.

Both methods work on the share of the node's weight that lies left of a cut, and not on the column's
values, so that units and wild values do not matter. Both end on a cut that is allowed.
"""

from collections.abc import Iterable

import numpy as np

from softwood.crisp.criteria import Criterion
from softwood.crisp.cuts import LEAST_ALLOWED_GAIN, OpenNodes
from softwood.crisp.orderings import Segments

_WIDEST_REACH = 0.25
_RIVAL_JITTERS = 3.0


def smoothed_cuts(rows: np.ndarray, gains: np.ndarray, nodes: OpenNodes) -> np.ndarray:
    """The top of a moving average of each node's score curve.

    The window is as wide as the stretch of cuts that chance could have made the best, so it is wide
    on a flat top and leaves a sharp step where it is.
    """
    segments = nodes.segments
    allowed = gains > LEAST_ALLOWED_GAIN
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
    allowed = gains > LEAST_ALLOWED_GAIN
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
