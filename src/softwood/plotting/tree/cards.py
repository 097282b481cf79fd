"""The card that stands for a node in a drawn tree, with its branch and its split's chart."""

import re
import textwrap
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from softwood.core.columns import Column
from softwood.core.splits import right_shares
from softwood.core.tree import Tree
from softwood.inspection import formatting as fmt
from softwood.inspection.reach import LabelReach, RangeReach, Reach, ramp_ends
from softwood.plotting.canvas import ACCENT, FAINT, GREY, INK
from softwood.plotting.tree.painter import Line, Painter, height_of, mixed, width_of
from softwood.propagation.input_noise import WIDTH_IN_DEVIATIONS

LINE_CHARACTERS = 24
_BRANCH_CHARACTERS = 32

_BINS = 24
_MAX_BARS = 40
_MAX_NAMED_BARS = 4
_CURVE = np.linspace(0, 1, 97)

# In points.
_PADDING = 5.0
_CHART_WIDTH, _CHART_HEIGHT = 84.0, 24.0
_TICK_SIZE = 6.5
_LEFT_BARS, _RIGHT_BARS = "#d9dde3", "#8d9aab"
_DIMMING = 0.55

# Some rows' encoded values in a split's column, and the membership of each row in the split.
Arrivals = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Chart:
    """Places and heights run from 0 to 1.

    Attributes
    ----------
    heights, bar_shares : float arrays
        The height of each bar, and the share of it that goes right.
    curve : (2, n_points) float
        Places, and the share that goes right there.
    is_discrete : bool
        Whether each bar is one label.
    ticks : list of str
        One per bar, or else the two ends.
    marker : float or None
        The place of the row that is traced.
    """

    heights: np.ndarray
    bar_shares: np.ndarray
    curve: np.ndarray
    is_discrete: bool
    ticks: list[str]
    marker: float | None


@dataclass(frozen=True)
class Card:
    """A box of text lines, over a chart if it is a split. A `footer` hangs below the box."""

    branch: list[Line]
    lines: list[Line]
    chart: Chart | None = None
    footer: list[Line] = field(default_factory=list)
    fill: Any = "white"
    is_folded: bool = False
    is_dimmed: bool = False

    @cached_property
    def ticks(self) -> list[Line]:
        if self.chart is None:
            return []
        texts = self.chart.ticks
        max_length = LINE_CHARACTERS + 6
        if self.chart.is_discrete:
            max_length = 9 if len(texts) > 2 else 14
        return [Line(fmt.shortened(text, max_length), _TICK_SIZE, colour=GREY) for text in texts]

    @cached_property
    def width(self) -> float:
        chart = max(_CHART_WIDTH, (width_of(self.ticks) + 4) * len(self.ticks)) if self.chart else 0
        return max(width_of(self.lines + self.footer), chart) + 2 * _PADDING

    @property
    def height(self) -> float:
        footer = height_of(self.footer) + _PADDING if self.footer else 0
        return self._box_height + footer

    @property
    def _box_height(self) -> float:
        chart = _CHART_HEIGHT + _PADDING + self.ticks[0].height if self.chart else 0
        return height_of(self.lines) + chart + 1.4 * _PADDING

    def draw(self, painter: Painter, x: float, top: float) -> None:
        left = x - self.width / 2
        style = {"facecolor": self._shade(self.fill), "edgecolor": self._shade(GREY)}
        for shift in (4, 2, 0) if self.is_folded else (0,):
            corner = left + shift, top + shift
            painter.box(*corner, self.width, self._box_height, zorder=2 - shift / 10, **style)
        painter.text(self._shaded(self.footer), x, top + self._box_height + 0.8 * _PADDING)
        painter.text(self._shaded(self.branch), x, top - height_of(self.branch) - 1.5)
        painter.text(self._shaded(self.lines), x, top + 0.6 * _PADDING)
        if self.chart:
            base = top + 1.4 * _PADDING + height_of(self.lines) + _CHART_HEIGHT
            self._draw_chart(painter, self.chart, left + _PADDING, base)

    def _draw_chart(self, painter: Painter, chart: Chart, left: float, base: float) -> None:
        width = self.width - 2 * _PADDING
        step, space = width / len(chart.heights), 0.16 if chart.is_discrete else 0.08
        lefts = left + step * (np.arange(len(chart.heights)) + space / 2)
        colours = mixed(self._shade(_LEFT_BARS), self._shade(_RIGHT_BARS), chart.bar_shares)
        painter.bars(lefts, step * (1 - space), base, chart.heights * _CHART_HEIGHT, colours)
        painter.stroke([left, left + width], [base, base], 0.5, FAINT)
        x, y = left + chart.curve[0] * width, base - chart.curve[1] * _CHART_HEIGHT
        if chart.is_discrete:  # a slope between two labels would suggest a ramp
            edges = left + step * np.arange(len(x) + 1)
            painter.stroke(edges.repeat(2)[1:-1], y.repeat(2), 1.2, self._shade(INK))
        else:
            painter.stroke(x, y, 1.2, self._shade(INK))
        if chart.marker is not None:
            at = left + chart.marker * width
            painter.stroke([at, at], [base + 1.5, base - _CHART_HEIGHT - 1.5], 1.8, ACCENT)
        ticks = self._shaded(self.ticks)
        if chart.is_discrete and len(ticks) == len(x):
            places = [(middle, "center") for middle in x]
        else:
            places = [(left, "left"), (left + width, "right")]
        for tick, (place, align) in zip(ticks, places, strict=True):
            painter.text([tick], place, base + 1.5, align)

    def _shade(self, colour: Any) -> Any:
        return tuple(mixed(colour, "white", _DIMMING if self.is_dimmed else 0.0))

    def _shaded(self, lines: list[Line]) -> list[Line]:
        return [replace(line, colour=self._shade(line.colour)) for line in lines]


def wrapped(text: str, max_lines: int = 2) -> list[str]:
    """A name on a few short lines."""
    lines = textwrap.wrap(text, LINE_CHARACTERS)
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = [lines[max_lines - 1][: LINE_CHARACTERS - 1] + "…"]
    return lines


def branch_lines(groups: list[str]) -> list[Line]:
    """What a branch takes. Each group starts a line, and those taken in part are grey."""
    lines = []
    for group in groups:
        colour = GREY if re.match(r"\S+% of ", group) else INK
        unbroken = re.sub(r"and (\d+) more", "and\xa0\\1\xa0more", group)
        texts = textwrap.wrap(unbroken, _BRANCH_CHARACTERS, break_on_hyphens=False)
        lines += [Line(text, 7.5, colour=colour) for text in texts]
    return lines


def chart_of(
    tree: Tree, node: int, column: Column, reach: Reach, rows: Arrivals | None, x: float
) -> Chart | None:
    """None for a split on missingness alone. `x` is the marked row's value, or NaN."""
    if tree.position[node] == np.inf:
        return None
    if isinstance(reach, LabelReach):
        return _label_chart(tree, node, column, reach, rows, x) if len(reach.codes) else None
    return _range_chart(tree, node, column, reach, rows, x) if column.quantiles else None


def _label_chart(
    tree: Tree, node: int, column: Column, reach: LabelReach, rows: Arrivals | None, x: float
) -> Chart:
    codes = reach.codes
    if rows is not None:
        known = np.isin(rows[0], codes)
        heights = np.bincount(codes.searchsorted(rows[0][known]), rows[1][known], len(codes))
    elif column.labels:
        heights = np.take(column.shares, codes.astype(np.intp)) * reach.shares
    else:
        heights = (np.equal.outer(codes, column.quantiles).sum(axis=1) + 0.1) * reach.shares
    shares = _shares(tree, node, codes)
    shown = np.sort(np.argsort(-heights, kind="stable")[:_MAX_BARS])
    if not column.has_order:
        shown = shown[np.argsort(shares[shown], kind="stable")]
    places = (np.arange(len(shown)) + 0.5) / len(shown)
    named = shown if len(shown) <= _MAX_NAMED_BARS else shown[[0, -1]]
    return Chart(
        heights=_tallest_one(heights[shown]),
        bar_shares=shares[shown],
        curve=np.array([places, shares[shown]]),
        is_discrete=True,
        ticks=[fmt.cell(column, code) for code in codes[named].tolist()],
        marker=next(iter(places[codes[shown] == x]), None),
    )


def _range_chart(
    tree: Tree, node: int, column: Column, reach: RangeReach, rows: Arrivals | None, x: float
) -> Chart:
    low, high = _window(np.array(column.quantiles), *ramp_ends(tree, node))
    edges = _between(low, high, np.linspace(0, 1, _BINS + 1))
    middles = edges[:-1] / 2 + edges[1:] / 2
    if rows is None:
        ranks = np.linspace(0, 1, len(column.quantiles))
        below = np.interp(_place(low, high, edges), _place(low, high, column.quantiles), ranks)
        if low <= column.quantiles[0]:
            below[0] = 0  # ties at the minimum belong to the first bar
        is_reachable = (edges[1:] > reach.low) & (edges[:-1] < reach.high)
        heights = np.where(is_reachable, np.diff(below), 0)
    else:
        inside = (rows[0] >= low) & (rows[0] <= high)
        places = _place(low, high, rows[0][inside])
        heights = np.histogram(places, _BINS, (0, 1), weights=rows[1][inside])[0]
    corners = _place(low, high, np.clip(ramp_ends(tree, node), low, high))
    places = np.sort([*_CURVE, *(corners + np.array([[-1e-4], [1e-4]])).ravel().clip(0, 1)])
    return Chart(
        heights=_tallest_one(heights),
        bar_shares=_shares(tree, node, middles),
        curve=np.array([places, _shares(tree, node, _between(low, high, places))]),
        is_discrete=False,
        ticks=[fmt.value(column, end, high - low, 2) for end in (low, high)],
        marker=float(_place(low, high, np.clip(x, low, high))) if np.isfinite(x) else None,
    )


def _window(quantiles: np.ndarray, start: float, end: float) -> tuple[float, float]:
    """The column's range without its far tails, widened to show a ramp that lies in them."""
    x_min, low, high, x_max = quantiles[[0, 1 % len(quantiles), -2 % len(quantiles), -1]].tolist()
    margin = high / 2 - low / 2 or np.inf
    low, high = min(low - margin, start - margin / 8), max(high + margin, end + margin / 8)
    low, high = max(low, x_min), min(high, x_max)
    return (low, high) if low < high else (low - abs(low) - 1, low + abs(low) + 1)


def _between(low: float, high: float, places: np.ndarray) -> np.ndarray:
    return low * (1 - places) + high * places


def _place(low: float, high: float, x: np.ndarray | tuple[float, ...]) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.clip((np.divide(x, 2) - low / 2) / (high / 2 - low / 2), -1e9, 1e9)


def _shares(tree: Tree, node: int, x: np.ndarray) -> np.ndarray:
    """The share that a split on its own sends right."""
    if tree.noise == "gaussian" and tree.width[node]:
        with np.errstate(over="ignore"):
            return ndtr((x - tree.position[node]) / tree.width[node] * WIDTH_IN_DEVIATIONS)
    return right_shares(tree, np.full(len(x), node), x)


def _tallest_one(heights: np.ndarray) -> np.ndarray:
    return heights / (heights.max() or 1.0)
