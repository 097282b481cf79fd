"""The best crisp split of every open node of one depth."""

from typing import NamedTuple

import numpy as np

from softwood.crisp.cuts import MIN_ALLOWED_GAIN, CutRule, OpenNodes, between
from softwood.crisp.orderings import MISSING_RANK, Orderings, rows_of
from softwood.crisp.sequence import rounded_gains
from softwood.crisp.subsets import Groups, best_subsets


class Splits(NamedTuple):
    """A split for each open node, and where it sends the node's rows.

    Attributes
    ----------
    column, position : (n_nodes,)
    missing_share : (n_nodes,)
        NaN where the node has no missing value.
    gain : (n_nodes,)
        Negative where no split is allowed.
    categories : (3, n_listed) int
        The node, the code and the side of each category that a split lists, by node and code.
    rows, goes_right : (n_places,)
    """

    column: np.ndarray
    position: np.ndarray
    missing_share: np.ndarray
    gain: np.ndarray
    categories: np.ndarray
    rows: np.ndarray
    goes_right: np.ndarray


def score_orderings(orderings: Orderings, nodes: OpenNodes) -> tuple[np.ndarray, list[Groups]]:
    """The best gains, (n_orderings, n_nodes), and the best subsets of categories."""
    scores = np.empty((len(orderings.column), len(nodes.segments)))
    for block in orderings.numeric_blocks():
        direction = nodes.directions[orderings.column[block], None]
        scores[block] = nodes.segments.max(nodes.cut_gains(orderings.entries[block], direction))
    subsets = []
    for block in orderings.category_blocks():
        scores[block], groups = best_subsets(orderings.entries[block], block.start, nodes)
        if groups is not None:
            subsets.append(groups)
    return scores, subsets


def precedence_of_orderings(
    orderings: Orderings, root_scores: np.ndarray, tolerance: np.ndarray
) -> np.ndarray:
    """Numbers that break ties in each tree, (n_orderings, n_trees); the higher wins.

    Ties are common in small nodes. They go to the column that gained more at the root.
    """
    merit = rounded_gains(np.where(root_scores > tolerance, root_scores, 0))
    column = np.broadcast_to(orderings.column[:, None], merit.shape)
    standing = np.lexsort((column, -merit), axis=0).argsort(axis=0)
    return len(merit) - standing


def choose_splits(
    values: np.ndarray,
    source: np.ndarray,
    orderings: Orderings,
    nodes: OpenNodes,
    ordering: np.ndarray,
    best: np.ndarray,
    subsets: list[Groups],
    cut_rule: CutRule,
) -> Splits:
    """Find each node's split in its `ordering`, which gains `best`.

    `source` maps the rows of the orderings to those of `values`.
    """
    segments = nodes.segments
    entries = orderings.entries[segments.repeat(ordering), np.arange(segments.n_places)]
    rows = rows_of(entries)
    column = orderings.column.take(ordering)
    gains = nodes.cut_gains(entries[None], segments.repeat(nodes.directions.take(column)))[0]
    cut = cut_rule(rows, gains, nodes)
    places = np.array([segments.first, cut, np.minimum(cut + 1, segments.last), segments.last])
    first, below, above, last = values[source.take(rows.take(places)), column]
    position = between(below, above)
    # A split that sets the missing values apart sends them right, even if they were sorted first.
    is_flipped = np.isnan(below)
    goes_right = (np.arange(segments.n_places) > segments.repeat(cut)) ^ segments.repeat(is_flipped)
    missing_right = np.isnan(last) | is_flipped
    missing_share = np.where(missing_right | np.isnan(first), missing_right, np.nan)

    is_numeric = ordering < orderings.n_numeric
    gain = np.where(is_numeric, gains.take(cut), best)
    is_subset = ~is_numeric & (best > MIN_ALLOWED_GAIN)
    categories = np.empty((3, 0), dtype=np.intp)
    if is_subset.any():
        groups = _winning_groups(subsets, np.where(is_subset, ordering, -1))
        goes_right[segments.repeat(is_subset)] = groups.goes_right.repeat(groups.size)
        position[is_subset] = 0
        is_missing = groups.rank == MISSING_RANK
        missing_share[groups.node[is_missing]] = groups.goes_right[is_missing]
        categories = np.array([groups.node, groups.rank, groups.goes_right])[:, ~is_missing]
    return Splits(column, position, missing_share, gain, categories, rows, goes_right)


def _winning_groups(subsets: list[Groups], ordering: np.ndarray) -> Groups:
    groups = Groups(*map(np.concatenate, zip(*subsets, strict=True)))
    won = (groups.ordering == ordering.take(groups.node)).nonzero()[0]
    won = won.take(groups.node.take(won).argsort(kind="stable"))
    return Groups(*(part.take(won) for part in groups))
