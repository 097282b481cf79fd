"""The best crisp split of every open node of one depth."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softwood.crisp.cuts import MIN_ALLOWED_GAIN, OpenNodes, place_cuts
from softwood.crisp.orderings import MISSING_RANK, Orderings, rows_of
from softwood.crisp.sequence import rounded_gains
from softwood.crisp.subsets import Groups, best_subsets

# From the rows of each node in order, and the gain of a cut after each, to each node's cut.
CutRule = Callable[[np.ndarray, np.ndarray, OpenNodes], np.ndarray]


class CategorySides(NamedTuple):
    """The categories that splits list, by node and then by code."""

    node: np.ndarray
    code: np.ndarray
    goes_right: np.ndarray


class SplitInfo(NamedTuple):
    """A split for each open node, whose gain is negative if it has none, and where its rows go."""

    column: np.ndarray
    position: np.ndarray
    missing_share: np.ndarray
    gain: np.ndarray
    categories: CategorySides | None
    rows: np.ndarray
    goes_right: np.ndarray


def best_cuts(rows: np.ndarray, gains: np.ndarray, nodes: OpenNodes) -> np.ndarray:
    return nodes.segments.argmax(gains, nodes.tolerance)


def score_orderings(orderings: Orderings, nodes: OpenNodes) -> tuple[np.ndarray, list[Groups]]:
    """The best gains, (n_orderings, n_nodes), and the best subsets of categories."""
    scores = np.empty((len(orderings.column), len(nodes.segments)))
    for block in orderings.numeric_blocks():
        direction = nodes.directions[orderings.column[block], None]
        has_ties = bool(orderings.has_ties[block].any())
        gains = nodes.cut_gains(orderings.entries[block], direction, has_ties)
        scores[block] = nodes.segments.max(gains)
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
) -> SplitInfo:
    """Find each node's split in its `ordering`, which gains `best`.

    `source` maps the rows of the orderings to those of `values`.
    """
    segments = nodes.segments
    entries = orderings.pick(ordering, segments)
    rows = rows_of(entries)
    column = orderings.column.take(ordering)
    gains = nodes.cut_gains(entries[None], segments.repeat(nodes.directions.take(column)))[0]
    cut = cut_rule(rows, gains, nodes)
    position, missing_share, goes_right = place_cuts(
        values, source.take(rows), segments, column, cut
    )
    is_numeric = ordering < orderings.n_numeric
    gain = np.where(is_numeric, gains.take(cut), best)
    is_subset = ~is_numeric & (best > MIN_ALLOWED_GAIN)
    categories = None
    if is_subset.any():
        groups = _winning_groups(subsets, np.where(is_subset, ordering, -1))
        goes_right[segments.repeat(is_subset)] = groups.goes_right.repeat(groups.size)
        position[is_subset] = 0
        gaps = groups.rank == MISSING_RANK
        missing_share[groups.node[gaps]] = groups.goes_right[gaps]
        categories = CategorySides(groups.node[~gaps], groups.rank[~gaps], groups.goes_right[~gaps])
    return SplitInfo(column, position, missing_share, gain, categories, rows, goes_right)


def _winning_groups(subsets: list[Groups], ordering: np.ndarray) -> Groups:
    groups = Groups(*map(np.concatenate, zip(*subsets, strict=True)))
    won = (groups.ordering == ordering.take(groups.node)).nonzero()[0]
    won = won.take(groups.node.take(won).argsort(kind="stable"))
    return Groups(*(part.take(won) for part in groups))
