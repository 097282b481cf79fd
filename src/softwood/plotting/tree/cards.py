"""The card that stands for a node in a drawn tree, with the words of its branch above it."""

import re
import textwrap
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from softwood.inspection import formatting as fmt
from softwood.plotting.canvas import ACCENT, FAINT, GREY, INK
from softwood.plotting.tree.charts import Chart
from softwood.plotting.tree.painter import Line, Painter, height_of, mixed, width_of

_PADDING = 5.0
_CHART_WIDTH, _CHART_HEIGHT = 84.0, 24.0
_TICK_SIZE = 6.5
_LEFT_BARS, _RIGHT_BARS = "#d9dde3", "#8d9aab"
LINE_CHARACTERS = 24
_DIMMING = 0.55
_BRANCH_CHARACTERS = 32


@dataclass(frozen=True)
class Card:
    """A box of text lines, over a chart if it is a test. A `footer` hangs below the box."""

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
        most = LINE_CHARACTERS + 6
        if self.chart.is_discrete:
            most = 9 if len(texts) > 2 else 14
        return [Line(fmt.shortened(text, most), _TICK_SIZE, colour=GREY) for text in texts]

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
        step, gap = width / len(chart.heights), 0.16 if chart.is_discrete else 0.08
        lefts = left + step * (np.arange(len(chart.heights)) + gap / 2)
        colours = mixed(self._shade(_LEFT_BARS), self._shade(_RIGHT_BARS), chart.bar_shares)
        painter.bars(lefts, step * (1 - gap), base, chart.heights * _CHART_HEIGHT, colours)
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


def wrapped(text: str, most_lines: int = 2) -> list[str]:
    """A name on a few short lines."""
    lines = textwrap.wrap(text, LINE_CHARACTERS)
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = [lines[most_lines - 1][: LINE_CHARACTERS - 1] + "…"]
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
