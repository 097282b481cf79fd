"""What a drawn tree shows: a card for each visible node, and a caption."""

import heapq
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softwood.core.tree import LEAF, Tree, subtree, subtree_sums
from softwood.fitted import FittedTree, Observed
from softwood.inspection import formatting as fmt
from softwood.inspection.products import path_products, row_shares, share_blocks
from softwood.inspection.wording import LabelLists, Wording
from softwood.plotting.canvas import ACCENT, GREY, class_colour
from softwood.plotting.tree.cards import (
    LINE_CHARACTERS,
    Arrivals,
    Card,
    branch_lines,
    chart_of,
    wrapped,
)
from softwood.plotting.tree.painter import Line, mixed
from softwood.propagation import prediction

_SMALL = 7.0
_MAX_SAMPLE_ROWS = 50_000
_MAX_OUTCOME_LINES = 4
_MAX_BRANCH_LABELS = 5
_MAX_SPLITS_DOWN = 7

_NEUTRAL = "#efece6"
# Dark text stays readable on the strongest colour.
_MAX_STRENGTH = 0.78


@dataclass(frozen=True, eq=False)
class Scene:
    """The visible part of a tree.

    Attributes
    ----------
    fitted : FittedTree
    candidates : list of int
        The nodes from which to draw, if there is room.
    max_leaves, digits, max_depth : as in `plot_tree`
    rows : encoded rows for the histograms, or None
    data : what the rows and their targets say of each node, or None
    row : (1, n_columns) encoded row to trace, or None
    """

    fitted: FittedTree
    candidates: list[int]
    max_leaves: int
    digits: int
    max_depth: int | None = None
    rows: np.ndarray | None = None
    data: Observed | None = None
    row: np.ndarray | None = None

    @property
    def tree(self) -> Tree:
        return self.fitted.tree

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.fitted, self.digits, LabelLists(_MAX_BRANCH_LABELS, LINE_CHARACTERS))

    @cached_property
    def membership(self) -> np.ndarray:
        """The membership of `row` in each node; zero without one."""
        if self.row is None:
            return np.zeros(self.tree.n_nodes)
        return path_products(self.tree, row_shares(self.tree, self.row))[:, 0]

    @cached_property
    def children(self) -> dict[int, list[int]]:
        """The children of each split that is not folded; ``~node`` if a child continues beside."""
        gains = subtree_sums(self.tree, self.tree.gain)
        interest = self.membership + fmt.MIN_SHOWN_SHARE * gains / (gains.max() or 1.0)
        opened = _open_splits(self.tree, self.candidates, interest, self.max_leaves, self.max_depth)
        continued = _continued_splits(self.tree, opened)
        return {
            split: [
                ~node if node in continued else node for node in self.tree.children[split].tolist()
            ]
            for split in sorted(opened)
        }

    @cached_property
    def tops(self) -> list[int]:
        """The first node of each column of cards."""
        roots = [node for node in self.candidates if node in self.children] or self.candidates[:1]
        tops = roots + [~node for pair in self.children.values() for node in pair if node < 0]
        return sorted(tops, key=lambda node: (self.tree.root_of[node], node))

    @cached_property
    def nodes(self) -> list[int]:
        """Everything that has a card, parents first."""
        return self.tops + [child for pair in self.children.values() for child in pair]

    @cached_property
    def colours(self) -> dict[int, np.ndarray]:
        return _node_colours(self.fitted, [max(node, ~node) for node in self.nodes])

    @cached_property
    def cards(self) -> dict[int, Card]:
        branches = {top: self._top_lines(top) for top in self.tops}
        cards = {}
        for node in self.nodes:
            if node < 0:
                lines = [Line("continued at", 7.5), Line(f"node {~node}", bold=True)]
                cards[node] = Card(branches[node], lines, is_dimmed=self._is_dimmed(~node))
            elif node in self.children:
                cards[node] = self._split_card(node, branches[node])
                taken = map(branch_lines, self.wording.branches(node))
                branches.update(zip(self.children[node], taken, strict=True))
            else:
                cards[node] = self._end_card(node, branches[node])
        return cards

    @cached_property
    def caption(self) -> list[Line]:
        notes = list(self.wording.notes())
        n_shown = len({*self.tops} & {*self.candidates})
        if n_shown < len(self.candidates):
            notes.append(f"{n_shown} of the {len(self.candidates)} trees are shown.")
        lines = [Line(fmt.shortened(note, 140), colour=GREY) for note in notes]
        if self.row is not None:
            predicted = self.fitted.predict(prediction.outputs(self.tree, self.row))[0]
            result = fmt.shortened(", ".join(self.wording.prediction(predicted)), 100)
            lines.insert(0, Line(f"This row: {result}", 10, bold=True, colour=ACCENT))
        return lines

    @cached_property
    def key(self) -> list[Line]:
        notes = []
        if self.children:
            notes.append("Bars: a column's distribution. Line: the share that goes right.")
        notes += self.wording.interval_key()
        if self._members is not None:
            notes.append("Below a leaf: the rows that belong most to it, and their means.")
        return [Line(note, _SMALL, colour=GREY) for note in notes]

    @property
    def _members(self) -> Observed | None:
        return self.data or self.fitted.training_rows

    @cached_property
    def _arrivals(self) -> dict[int, Arrivals]:
        """What `rows` bring to each open split."""
        if self.rows is None:
            return {}
        tree, sample = self.tree, self.rows[:: 1 + len(self.rows) // _MAX_SAMPLE_ROWS]
        is_open = np.isin(np.arange(tree.n_nodes), list(self.children))
        is_kept = subtree_sums(tree, is_open)
        part = subtree(tree, np.flatnonzero(is_kept), tree.roots[is_kept[tree.roots]])
        opened = part.splits[is_open[is_kept]]
        blocks = [path_products(part, shares)[opened] for shares in share_blocks(part, sample)]
        return {
            node: (sample[:, tree.column[node]], memberships)
            for node, memberships in zip(self.children, np.hstack(blocks), strict=True)
        }

    def _top_lines(self, top: int) -> list[Line]:
        fitted = self.fitted
        if self.tree.parent[top] >= 0:
            return [Line(f"node {top}", bold=True)]
        if fitted.is_sum and top in fitted.grown_roots:
            return [Line(f"tree {fitted.grown_roots.index(top) + 1}", colour=GREY)]
        return []

    def _split_card(self, node: int, branch: list[Line]) -> Card:
        wording, column = self.wording, self.wording.column(node)
        lines = [Line(text, bold=True) for text in wrapped(fmt.name(column.name))]
        place = wording.place(node)
        if place:
            parts = place.replace(" to ", "\nto ") if len(place) > LINE_CHARACTERS else place
            lines += [Line(text, 7.5) for text in parts.split("\n")]
        x = np.nan
        if self.row is not None and not self._is_dimmed(node):
            x = self.row[0, self.tree.column[node]]
            value = fmt.shortened(fmt.cell(column, x), 26)
            lines.append(Line(f"this row: {value}", _SMALL, colour=ACCENT))
        chart = chart_of(
            self.tree, node, column, wording.paths.reach(node), self._arrivals.get(node), x
        )
        return Card(branch, lines, chart, is_dimmed=self._is_dimmed(node))

    def _end_card(self, node: int, branch: list[Line]) -> Card:
        first, *others = self._outcome_texts(self.wording.outcome(node))
        lines = [Line(first, 9, bold=True)]
        if interval := self.wording.interval(node):
            lines.append(Line(f"({interval})", 7.5))
        lines += [
            Line(text, 7.5) if self.fitted.classes else Line(text, 9, True) for text in others
        ]
        notes = [] if self.fitted.training_rows else self.wording.members(node, None)
        members = self.wording.members(node, self._members) if self._members else []
        is_folded = self.tree.column[node] != LEAF
        if is_folded:
            notes.append(f"{self.fitted.n_leaves_below[node]} leaves, node {node}")
        lines += [Line(note, _SMALL) for note in notes]
        if self.membership[node] >= fmt.MIN_SHOWN_SHARE:
            share = fmt.percent(self.membership[node])
            lines.append(Line(f"{share} of this row", _SMALL, bold=True))
        return Card(
            branch,
            lines,
            footer=[Line(fmt.shortened(text, LINE_CHARACTERS + 8), _SMALL) for text in members],
            fill=self.colours[node],
            is_folded=is_folded,
            is_dimmed=self._is_dimmed(node),
        )

    @staticmethod
    def _outcome_texts(outcome: list[str]) -> list[str]:
        if len(outcome) > _MAX_OUTCOME_LINES:
            outcome = [*outcome[: _MAX_OUTCOME_LINES - 1], "…"]
        return [fmt.shortened(text, LINE_CHARACTERS + 2) for text in outcome]

    def _is_dimmed(self, node: int) -> bool:
        return self.row is not None and self.membership[node] < fmt.MIN_SHOWN_SHARE


def _open_splits(
    tree: Tree, tops: list[int], interest: np.ndarray, max_leaves: int, max_depth: int | None
) -> set[int]:
    """The splits to show, the most interesting first, until `max_leaves` branches end.

    Only the `tops` among them are drawn, so a sum of many trees shows its main ones.
    """
    waiting = [(-interest[top], top, 0) for top in tops]
    heapq.heapify(waiting)
    opened, n_ends = set(), 0
    while waiting:
        _, node, depth = heapq.heappop(waiting)
        new_ends = 1 if depth else 2
        if tree.column[node] == LEAF or depth == max_depth or n_ends + new_ends > max_leaves:
            continue
        opened.add(node)
        n_ends += new_ends
        for child in tree.children[node].tolist():
            heapq.heappush(waiting, (-interest[child], child, depth + 1))
    return opened


def _continued_splits(tree: Tree, opened: set[int]) -> set[int]:
    """The open splits at which to start a new column, so that a chain stays on the page."""
    heights: dict[int, int] = {}
    for split in sorted(opened, reverse=True):
        heights[split] = 1 + max(heights.get(child, 0) for child in tree.children[split].tolist())
    tallest = max(heights.values(), default=1)
    n_columns = math.ceil(tallest / _MAX_SPLITS_DOWN)
    column_height = math.ceil(tallest / n_columns)
    top = min(tree.depth[list(opened)], default=0)
    cut = (split for split in opened if (tree.depth[split] - top) % column_height == 0)
    return {split for split in cut if tree.depth[split] > top and heights[split] > 1}


def _node_colours(fitted: FittedTree, nodes: list[int]) -> dict[int, np.ndarray]:
    """Blue below the mean and orange above, or the likeliest class's colour by its lead."""
    n_classes = len(fitted.classes)
    if n_classes and not fitted.is_sum:
        chances = fitted.predictions[nodes]
        hues = chances.argmax(axis=1)
        strengths = (n_classes * chances.max(axis=1) - 1) / max(n_classes - 1, 1)
    else:
        effects = fitted.effects[nodes][:, fitted.shown_outputs]
        signed = effects.max(axis=1) if n_classes > 2 else effects[:, 0]
        hues = effects.argmax(axis=1) if n_classes > 2 else (signed > 0).astype(np.intp)
        strengths = np.abs(signed) / (np.abs(signed).max() or 1.0)
    return {
        node: mixed(_NEUTRAL, class_colour(hue), _MAX_STRENGTH * strength)
        for node, hue, strength in zip(nodes, hues, strengths, strict=True)
    }
