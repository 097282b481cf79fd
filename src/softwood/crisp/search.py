"""The best crisp test of every open node of one depth."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softwood.crisp.budget import comparable
from softwood.crisp.cuts import LEAST_ALLOWED_GAIN, OpenNodes, place_cuts
from softwood.crisp.levels import MISSING_RANK, Lines, rows_of
from softwood.crisp.subsets import Groups, best_subsets

# From the rows of each node in order, and the gain of a cut after each, to each node's cut.
CutRule = Callable[[np.ndarray, np.ndarray, OpenNodes], np.ndarray]


class Listing(NamedTuple):
    """The categories that tests list, by node and then by code."""

    node: np.ndarray
    code: np.ndarray
    goes_right: np.ndarray


class Tests(NamedTuple):
    """A test for each open node, whose gain is negative if it has none, and where its rows go."""

    column: np.ndarray
    position: np.ndarray
    missing_share: np.ndarray
    gain: np.ndarray
    listing: Listing | None
    rows: np.ndarray
    goes_right: np.ndarray


def best_cuts(rows: np.ndarray, gains: np.ndarray, nodes: OpenNodes) -> np.ndarray:
    return nodes.runs.first_best(gains, nodes.tolerance)


def score_lines(lines: Lines, nodes: OpenNodes) -> tuple[np.ndarray, list[Groups]]:
    """The best gain of each line in each node, (n_lines, n_nodes), and the category subsets."""
    scores = np.empty((len(lines.column), len(nodes.runs)))
    for block in lines.numeric_blocks():
        gains = nodes.cut_gains(lines.entries[block], bool(lines.has_ties[block].any()))
        scores[block] = nodes.runs.max(gains)
    subsets = []
    for block in lines.category_blocks():
        scores[block], groups = best_subsets(lines.entries[block], block.start, nodes)
        if groups is not None:
            subsets.append(groups)
    return scores, subsets


def precedence_of_lines(lines: Lines, root_scores: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Which line wins a tie in each tree: the higher number, as (n_lines, n_trees).

    Small nodes are full of ties, and a column that did well at the root is the likelier to matter.
    """
    merit = comparable(np.where(root_scores > tolerance, root_scores, 0))
    column = np.broadcast_to(lines.column[:, None], merit.shape)
    standing = np.lexsort((column, -merit), axis=0).argsort(axis=0)
    return (len(merit) - standing).astype(np.min_scalar_type(len(merit)))


def choose_tests(
    values: np.ndarray,
    lines: Lines,
    nodes: OpenNodes,
    scored: tuple[np.ndarray, list[Groups]],
    precedence: np.ndarray,
    cut_rule: CutRule,
) -> Tests:
    """Take each node's best line, and find the test in it. `precedence` is (n_lines, n_nodes)."""
    scores, subsets = scored
    best = scores.max(axis=0)
    line = ((scores >= best - nodes.tolerance) * precedence).argmax(axis=0)
    entries, column = lines.pick(line, nodes.runs), lines.column.take(line)
    rows = rows_of(entries)
    gains = nodes.cut_gains(entries[None])[0]
    cut = cut_rule(rows, gains, nodes)
    position, missing_share, goes_right = place_cuts(values, rows, nodes.runs, column, cut)
    gain, listing = np.where(line < lines.n_numeric, gains.take(cut), best), None
    if subsets and (is_labelled := (line >= lines.n_numeric) & (best > LEAST_ALLOWED_GAIN)).any():
        groups = _winning_groups(subsets, np.where(is_labelled, line, -1))
        goes_right[nodes.runs.spread(is_labelled)] = groups.goes_right.repeat(groups.size)
        position[is_labelled] = 0
        gaps = groups.rank == MISSING_RANK
        missing_share[groups.node[gaps]] = groups.goes_right[gaps]
        listing = Listing(groups.node[~gaps], groups.rank[~gaps], groups.goes_right[~gaps])
    return Tests(column, position, missing_share, gain, listing, rows, goes_right)


def _winning_groups(subsets: list[Groups], line: np.ndarray) -> Groups:
    groups = Groups(*map(np.concatenate, zip(*subsets, strict=True)))
    won = (groups.line == line.take(groups.node)).nonzero()[0]
    won = won.take(groups.node.take(won).argsort(kind="stable"))
    return Groups(*(part.take(won) for part in groups))
