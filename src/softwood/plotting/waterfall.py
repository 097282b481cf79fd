"""The waterfall plot of one explained row."""

from typing import Any

import numpy as np

from softwood.inspection import formatting as fmt
from softwood.plotting.canvas import (
    FAINT,
    HIGH,
    INK,
    LOW,
    PLAIN_TEXT,
    mark_exponentials,
    require_pyplot,
)

_MAX_LABEL_LENGTH = 42


def draw_waterfall(
    baseline: float,
    contributions: np.ndarray,
    labels: list[str],
    unit: str,
    remark: str,
    as_factors: bool,
    max_bars: int,
    ax: Any,
) -> Any:
    """Bars from `baseline` at the top to the output at the bottom, the largest first.

    With `as_factors`, the numbers are logarithms, and are labelled by their exponentials.
    """
    steps, labels = _largest(contributions, labels, max_bars)
    if ax is None:
        size = (7.5, 1.5 + 0.34 * len(steps))
        _, ax = require_pyplot().subplots(figsize=size, layout="constrained")
    stops = baseline + np.append(0, steps.cumsum())
    scale = np.ptp(stops)
    places = np.arange(1, len(steps) + 1)
    ax.barh(places, steps, left=stops[:-1], height=0.62, color=np.where(steps > 0, HIGH, LOW))
    ax.vlines(stops, np.append(0, places), np.append(places, len(stops)), color=INK, linewidth=0.7)
    ax.axvline(baseline, color=FAINT, linewidth=0.8, zorder=0)
    ends = [0, len(stops)]
    ax.plot(stops[[0, -1]], ends, "o", color=INK, markersize=5)
    write_step = fmt.factor if as_factors else fmt.signed
    write_stop = fmt.exponential if as_factors else fmt.number
    for place, step, right in zip(places, steps, np.maximum(stops[:-1], stops[1:]), strict=True):
        _note(ax, write_step(step, scale), right, place)
    _note(ax, write_stop(baseline, scale), baseline, ends[0])
    _note(ax, write_stop(stops[-1], scale) + remark, stops[-1], ends[1], weight="bold")
    names = ["baseline", *(fmt.shortened(text, _MAX_LABEL_LENGTH) for text in labels), "this row"]
    ax.set_yticks(range(len(names)), names, **PLAIN_TEXT)
    ax.set_ylim(len(stops) + 0.6, -0.6)
    if scale:
        ax.set_xlim(stops.min() - 0.05 * scale, stops.max() + 0.24 * scale)
    ax.set_xlabel(unit, **PLAIN_TEXT)
    ax.locator_params(axis="x", nbins=5)
    if as_factors:
        mark_exponentials(ax.xaxis)
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    return ax


def _largest(
    contributions: np.ndarray, labels: list[str], max_bars: int
) -> tuple[np.ndarray, list[str]]:
    order = np.argsort(-np.abs(contributions), kind="stable")[: np.count_nonzero(contributions)]
    if len(order) <= max_bars:
        return contributions[order], [labels[index] for index in order]
    kept, rest = order[: max_bars - 1], order[max_bars - 1 :]
    steps = np.append(contributions[kept], contributions[rest].sum())
    return steps, [*(labels[index] for index in kept), f"{len(rest)} other columns"]


def _note(ax: Any, text: str, x: Any, y: Any, **style: Any) -> None:
    ax.annotate(
        text, (x, y), (6, 0), textcoords="offset points", va="center", **style, **PLAIN_TEXT
    )
