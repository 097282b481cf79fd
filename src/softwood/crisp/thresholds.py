"""Steadier places for a cut than the top of its jagged score curve.

Both methods work on the share of the node's weight that lies left of a cut, and not on the column's
values, so that units and wild values do not matter. Both end on a cut that is allowed.
"""

from collections.abc import Iterable

import numpy as np

from softwood.crisp.criteria import Criterion
from softwood.crisp.cuts import LEAST_ALLOWED_GAIN, OpenNodes
from softwood.crisp.levels import Runs

_WIDEST_REACH = 0.25
_RIVAL_JITTERS = 3.0


def smoothed_cuts(rows: np.ndarray, gains: np.ndarray, nodes: OpenNodes) -> np.ndarray:
    """The top of a moving average of each node's score curve.

    The window is as wide as the stretch of cuts that chance could have made the best, so it is wide
    on a flat top and leaves a sharp step where it is.
    """
    runs = nodes.runs
    allowed = gains > LEAST_ALLOWED_GAIN
    best = np.maximum(runs.max(gains), nodes.tolerance)
    relative = gains / runs.spread(best)
    left_share = nodes.criterion.left_shares(runs)(rows)
    # Near its top, the curve wanders by about (noise / signal / rows)^(2/3) of its height.
    noise = np.maximum(nodes.summary.impurity - best - nodes.tolerance, 0)
    jitter = (noise / best / runs.sum(nodes.count.take(rows))) ** (2 / 3)
    rivals = allowed & (relative >= runs.spread(1 - _RIVAL_JITTERS * jitter))
    stretch = runs.max(left_share * rivals) - runs.min(np.where(rivals, left_share, 1))
    reach = runs.spread(stretch.clip(0, _WIDEST_REACH))

    # Nodes lie two apart on one axis, so that no window reaches from one into the next.
    axis = 2 * runs.index() + left_share
    edges = (2 * np.arange(len(runs))[:, None] + [0, 1]).ravel()
    knots = np.concatenate([axis[allowed], edges])
    curve = np.concatenate([relative[allowed], np.zeros(len(edges))])
    order = knots.argsort(kind="stable")
    knots, curve = knots[order], curve[order]
    area = np.append(0, np.cumsum(np.diff(knots) * (curve[1:] + curve[:-1]) / 2))
    window = np.interp(axis + reach, knots, area) - np.interp(axis - reach, knots, area)
    smooth = np.divide(window, 2 * reach, out=relative, where=reach > 0)
    return _best_allowed(smooth, allowed, runs)


def bootstrapped_cuts(
    rows: np.ndarray, gains: np.ndarray, nodes: OpenNodes, resamples: Iterable[Criterion]
) -> np.ndarray:
    """The cut nearest to the mean of the best cuts under resampled weights."""
    runs = nodes.runs
    allowed = gains > LEAST_ALLOWED_GAIN
    left_share = nodes.criterion.left_shares(runs)(rows)
    found = []
    for criterion in resamples:
        resampled = criterion.scan(runs, criterion.summarise(rows, runs))(rows[None])[0]
        found.append(left_share[_best_allowed(resampled, allowed, runs)])
    distance = np.abs(left_share - runs.spread(np.mean(found, axis=0)))
    return _best_allowed(-distance, allowed, runs)


def _best_allowed(scores: np.ndarray, allowed: np.ndarray, runs: Runs) -> np.ndarray:
    scores = np.where(allowed, scores, -2)
    return runs.first_best(scores, 1e-8 * np.abs(runs.max(scores)) + 1e-14)
