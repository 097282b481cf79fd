"""The search for a subset of categories, in all open nodes and several columns at once.

A *group* is the rows of one node that share a category, and a *search* is one column in one node.
With one numeric output or two classes, the best subset is a cut of the groups ordered by their
mean. Otherwise all subsets of a few groups are tried, and more are ordered along the direction in
which their means differ most.

The best of many subsets gains much by chance alone, so a search is credited with only the part of
its gain that chance does not explain.
"""

from typing import NamedTuple

import numpy as np

from softwood.crisp.criteria import Criterion
from softwood.crisp.cuts import OpenNodes, is_too_small
from softwood.crisp.orderings import Segments, ranks_of, rows_of

MAX_ENUMERATED_GROUPS = 6
_POWER_STEPS = 4


class Groups(NamedTuple):
    """The groups of some searches, each with the side that the search's best subset gives it."""

    ordering: np.ndarray
    node: np.ndarray
    rank: np.ndarray
    size: np.ndarray
    goes_right: np.ndarray


def best_subsets(
    entries: np.ndarray, first_ordering: int, nodes: OpenNodes
) -> tuple[np.ndarray, Groups | None]:
    """The credited gains, (n_orderings, n_nodes), and the subsets."""
    segments = nodes.segments
    scores = np.full((len(entries), len(segments)), -1.0)
    # Deep in a tree, most columns have a single category left in most nodes.
    varies = ranks_of(entries[:, segments.first]) != ranks_of(entries[:, segments.last])
    ordering, node = varies.nonzero()
    if not len(ordering):
        return scores, None
    entries = entries.compress(segments.repeat(varies).ravel())
    rows, ranks = rows_of(entries), ranks_of(entries)
    search = Segments(segments.sizes.take(node)).index()
    groups = Segments.of_equal(search << 32 | ranks)
    searches = Segments.of_equal(search.take(groups.first))
    scores[ordering, node], goes_right = _search(rows, groups, searches, nodes, node)
    return scores, Groups(
        ordering=searches.repeat(ordering + first_ordering),
        node=searches.repeat(node),
        rank=ranks.take(groups.first),
        size=groups.sizes,
        goes_right=goes_right,
    )


def _search(
    rows: np.ndarray, groups: Segments, searches: Segments, nodes: OpenNodes, node: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The credited gain of each search, which lies in `node`, and the side of each group."""
    sums = nodes.criterion.group_sums(rows, groups)
    # Below the criterion's sums, the table has a row for each rule that needs one.
    extras = []
    if nodes.min_count > 1:
        extras.append(groups.sum(nodes.count.take(rows)))
    if nodes.evidence:
        extras.append(groups.sum(nodes.evidence.imbalance.take(rows)))
    table = np.vstack([sums, *extras])
    order = _order_of_groups(sums, searches, nodes.criterion)
    gain, goes_right = _best_cut(table, order, searches, nodes, node)
    if nodes.criterion.n_directions > 1:
        for n_groups in range(3, MAX_ENUMERATED_GROUPS + 1):
            few = (searches.sizes == n_groups).nonzero()[0]
            if len(few):
                at = searches.first[few, None] + np.arange(n_groups)
                gain[few], goes_right[at] = _best_of_all(table[:, at], nodes, node[few])
    explained = nodes.criterion.explained(sums, searches, nodes.stats.impurity.take(node))
    credibility = _credibility(explained, searches.sizes, nodes.n_observations.take(node))
    return np.where(gain > 0, gain * credibility, gain), goes_right


def _credibility(explained: np.ndarray, n_groups: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The part of the variance between groups that is beyond chance: a James-Stein factor.

    Each group after the second explains one row's worth of variance by chance. The margin is a
    chi-squared tail bound that widens with their number.
    """
    extra = np.maximum(n_groups - 2, 0)
    by_chance = extra + 2 * np.sqrt(extra * np.log(np.maximum(extra, 1)))
    return np.maximum(1 - by_chance / np.maximum(explained * (count - 2), 1e-10), 0)


def _order_of_groups(sums: np.ndarray, searches: Segments, criterion: Criterion) -> np.ndarray:
    """Sort each search's groups by their mean, and equal means by their category."""
    share = np.maximum(sums[0], np.finfo(float).tiny)
    if criterion.n_directions > 1:
        mean = _along_main_direction(sums[1:] / share, share, searches)
    else:
        mean = sums[-1] / share
    # Means lie within [-2, 2]. Rounding them keeps the order of the rows from deciding ties.
    keys = searches.index() << 35 | np.rint((mean + 2) * 2.0**32).astype(np.int64)
    return keys.argsort(kind="stable")


def _along_main_direction(means: np.ndarray, share: np.ndarray, searches: Segments) -> np.ndarray:
    """Project group means on their first principal component, found by power iteration."""
    centred = means - searches.repeat(searches.sum(means * share))
    farthest = searches.argmax(np.square(centred).sum(axis=0) * share, 1e-12)
    direction = centred[:, farthest]
    for _ in range(_POWER_STEPS):
        direction /= np.maximum(np.linalg.norm(direction, axis=0), 1e-10)
        projected = (centred * searches.repeat(direction)).sum(axis=0)
        direction = searches.sum(centred * (projected * share))
    return projected


def _gains(left: np.ndarray, total: np.ndarray, nodes: OpenNodes, node: np.ndarray) -> np.ndarray:
    """The gains of splits, from the table's sums on the left and in the whole node."""
    n_extras = int(nodes.min_count > 1) + int(nodes.evidence is not None)
    n_sums = len(left) - n_extras
    purity = nodes.criterion.purity
    gains = purity(left[:n_sums]) + purity((total - left)[:n_sums]) - purity(total[:n_sums])
    if nodes.evidence:
        gains = nodes.evidence.discount_subsets(gains, left[0], left[-1], node)
    if nodes.min_count > 1:
        gains -= is_too_small(left[n_sums], total[n_sums], nodes.min_count)
    if nodes.min_share is not None:
        gains -= is_too_small(left[0], total[0], nodes.min_share[node])
    return gains


def _best_cut(
    table: np.ndarray, order: np.ndarray, searches: Segments, nodes: OpenNodes, node: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    totals = searches.sum(table)
    left = searches.cumsum(table.take(order, axis=1), totals)
    gains = _gains(left, searches.repeat(totals), nodes, searches.repeat(node))
    gains[searches.last] = -1
    cut = searches.argmax(gains, nodes.tolerance.take(node))
    goes_right = np.empty(len(order), dtype=bool)
    goes_right[order] = np.arange(len(order)) > searches.repeat(cut)
    return gains.take(cut), goes_right


def _best_of_all(
    table: np.ndarray, nodes: OpenNodes, node: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Try every subset, given sums of shape (n_sums, n_searches, n_groups)."""
    n_groups = table.shape[2]
    subsets = (np.arange(2, 1 << n_groups, 2) >> np.arange(n_groups)[:, None]) & 1
    gains = _gains(table @ (1.0 - subsets), table.sum(axis=2, keepdims=True), nodes, node[:, None])
    best = gains.max(axis=1)
    return best, subsets.T[(gains >= (best - nodes.tolerance[node])[:, None]).argmax(axis=1)]
