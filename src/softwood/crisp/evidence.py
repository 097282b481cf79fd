"""Discounting a gain that rests on a few rows, such as a wild target or a rare class.

A gain is about ``S^2 / (P (1 - P))``, with P the share of the node's weight left of the cut and S
the left sum of residuals. CART ranks gains as if all rows were equally noisy. The sandwich estimate
of the gain that chance alone gives (White, Econometrica 48, 1980) takes each row's own loss::

    chance = ((1 - P)^2 L + P^2 (T - L)) / (P (1 - P))

Here T is the node's sum of ``share^2 loss / observations``, and L is the part of it on the left.
The split itself explains ``gain / m`` of that, where m counts the observations on the smaller side.
This part is removed in the proportion ``(m - 1) / m``, since one row cannot tell signal from noise.

The *usual* chance gain is the T of the tree's root. A split whose rows are no noisier keeps its
gain. Any other is credited with ``gain * usual / chance``, a score statistic on the root's scale,
and is forbidden unless its gain is several times the excess. But rows that agree are not wild: a
split that explains most of its chance gain keeps its gain too. Pruning ranks the chosen splits by
what they gain beyond several times their own node's T.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from softwood.crisp.criteria import FIXED_ONE, Criterion, NodeStats, balance, centred_cumsum
from softwood.crisp.orderings import Segments

# How many chance gains a split must exceed. A chi-square passes 3 with probability 0.08.
_MARGIN = 3.0
# Splits within that margin keep this part of their gain, which orders them among themselves.
_UNPROVEN_SHARE = 1e-3
# Rows agree beyond chance if a split explains this share of their noise, as two rows never can.
_PROVEN_SHARE = 0.6
_TINY = np.finfo(float).tiny


def row_noise(
    criterion: Criterion,
    rows: np.ndarray,
    nodes: Segments,
    stats: NodeStats,
    observations: np.ndarray,
) -> np.ndarray:
    """Each place's term of T, in units of the weighted loss."""
    losses = criterion.losses(rows, nodes, stats)
    weight = nodes.repeat(stats.weight)
    return np.square(criterion.shares(rows)) * weight * losses / observations.take(rows)


def net_gains(gains: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The part of each gain that the summed `row_noise` of its node cannot explain."""
    return np.maximum(gains - _MARGIN * noise, _UNPROVEN_SHARE * gains)


class Evidence:
    """Discounts the gains of splits in the open nodes of one depth.

    Parameters
    ----------
    rows, noise : (n_places,)
        The nodes' rows, and their `row_noise`.
    usual, n_observations : (n_nodes,)
        The summed noise of each node's root, and the node's own number of observations.
    """

    def __init__(
        self,
        criterion: Criterion,
        rows: np.ndarray,
        segments: Segments,
        stats: NodeStats,
        noise: np.ndarray,
        usual: np.ndarray,
        n_observations: np.ndarray,
    ) -> None:
        total = np.maximum(segments.sum(noise), _TINY)
        # In a node so quiet that the unit underflows, any finite scale leaves the gains alone.
        unit = np.maximum(stats.unit, 1e-100 * usual + _TINY)
        self._nodes = np.array([total / unit, usual / unit, n_observations, stats.rounding])
        # Summed over the rows left of a cut, this is ``L / T - P`` in fixed point.
        self.imbalance = np.empty(rows.max() + 1, dtype=np.int64)
        self.imbalance[rows] = (noise / segments.repeat(total) - criterion.shares(rows)) * FIXED_ONE
        per_place = segments.repeat(self._nodes)
        self._discount = criterion.per_cut(segments, partial(_discount, per_place))

    def discount_cuts(self, gains: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The credited gain of a cut after each of some sorted rows; negative if forbidden."""
        return self._discount(rows)(gains, centred_cumsum(self.imbalance, rows))

    def discount_subsets(
        self, gains: np.ndarray, left_share: np.ndarray, imbalance: np.ndarray, node: np.ndarray
    ) -> np.ndarray:
        """The same for any splits, given each one's `node` and its left sum of `self.imbalance`."""
        return _discount(self._nodes[:, node], left_share)(gains, imbalance / FIXED_ONE)


def _discount(
    nodes: np.ndarray, left_share: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From the gains and the imbalances of splits with these left shares to their credits."""
    total, usual, n_observations, rounding = nodes
    per_imbalance = total * (1 - 2 * left_share) / balance(left_share)
    n_smaller = np.maximum(np.minimum(left_share, 1 - left_share) * n_observations, 1)
    explained_share = (n_smaller - 1) / np.square(n_smaller)

    def credited(gains: np.ndarray, imbalance: np.ndarray) -> np.ndarray:
        chance = total + imbalance * per_imbalance
        explained = gains * explained_share
        is_proven = explained > _PROVEN_SHARE * chance
        chance = np.maximum(chance - explained, usual)
        is_forbidden = gains < _MARGIN * (chance - usual) - rounding
        return gains * np.maximum(usual / chance, is_proven) - is_forbidden

    return credited
