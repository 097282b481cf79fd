"""Measured text and simple shapes on a page whose unit is the point, with y running down."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softwood.plotting.canvas import INK, PLAIN_TEXT

_LEADING = 1.28
_MAX_ENLARGEMENT = 1.4


@dataclass(frozen=True)
class Line:
    """One line of text."""

    text: str
    size: float = 8.5
    bold: bool = False
    colour: Any = INK

    @property
    def height(self) -> float:
        return self.size * _LEADING

    @property
    def width(self) -> float:
        from matplotlib.font_manager import FontProperties
        from matplotlib.textpath import text_to_path

        font = FontProperties(weight="bold" if self.bold else "normal", size=1)
        return self.size * text_to_path.get_text_width_height_descent(self.text, font, False)[0]


def height_of(lines: list[Line]) -> float:
    return sum(line.height for line in lines)


def width_of(lines: list[Line]) -> float:
    return max((line.width for line in lines), default=0.0)


def mixed(first: Any, second: Any, share: Any) -> np.ndarray:
    """The colour that lies `share` of the way from `first` to `second`."""
    from matplotlib.colors import to_rgb

    share = np.asarray(share)[..., None]
    return ((1 - share) * to_rgb(first) + share * to_rgb(second)).clip(0, 1)


class Painter:
    """Draws a page of a given size in the middle of an Axes, scaling text and lines to fit."""

    def __init__(self, ax: Any, width: float, height: float) -> None:
        room = ax.bbox.size * 72 / ax.figure.dpi
        self.ax = ax
        self.scale = min(*(room / [width, height]), _MAX_ENLARGEMENT)
        spare_x, spare_y = (room / self.scale - [width, height]) / 2
        ax.set(xlim=(-spare_x, width + spare_x), ylim=(height + spare_y, -spare_y))
        ax.set_autoscale_on(False)
        ax.set_axis_off()

    def text(self, lines: list[Line], x: float, top: float, align: str = "center") -> None:
        for line in lines:
            self.ax.text(
                x,
                top + line.size,
                line.text,
                size=line.size * self.scale,
                weight="bold" if line.bold else "normal",
                color=line.colour,
                ha=align,
                va="baseline",
                zorder=5,
                **PLAIN_TEXT,
            )
            top += line.height

    def box(self, left: float, top: float, width: float, height: float, **style: Any) -> None:
        from matplotlib.patches import FancyBboxPatch

        corners = "round,pad=0,rounding_size=4"
        style |= {"linewidth": 0.8 * self.scale}
        self.ax.add_artist(FancyBboxPatch((left, top), width, height, corners, **style))

    def stroke(self, x: Any, y: Any, thickness: float, colour: Any, **style: Any) -> None:
        style = {"zorder": 4, "solid_capstyle": "butt"} | style
        self.ax.plot(x, y, linewidth=thickness * self.scale, color=colour, **style)

    def bars(self, lefts: Any, width: float, base: float, heights: Any, colours: Any) -> None:
        from matplotlib.collections import PolyCollection

        corners = [
            [(x, base), (x + width, base), (x + width, base - height), (x, base - height)]
            for x, height in zip(lefts, heights, strict=True)
        ]
        self.ax.add_artist(PolyCollection(corners, facecolors=colours, linewidths=0, zorder=3))
