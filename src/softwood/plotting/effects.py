"""A model as a page of panels: one for each column's effect, and a map for each strong pair."""

import datetime as dt
import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from softwood.fitted import FittedTree, find_tree
from softwood.inspection import formatting as fmt
from softwood.inspection.effects import Axis, Effect, find_effects
from softwood.inspection.wording import subject_of, unit_notes
from softwood.plotting.canvas import (
    FAINT,
    GREY,
    HIGH,
    INK,
    LOW,
    PLAIN_TEXT,
    class_colour,
    mark_exponentials,
    require_pyplot,
)

# In inches.
_CELL_WIDTH, _CELL_HEIGHT, _NOTE_HEIGHT, _PADDING = 3.3, 2.5, 0.2, 0.08
_NOTE_CHARACTERS_PER_CELL = 46

_BAND_ERRORS = 2
_USUAL_COLUMNS, _ADDITIVE_COLUMNS = 12, 60

_LABELS_PER_CELL, _MAX_PANEL_CELLS = 16, 2
_MIN_BAR_SLOTS = 5
_MAX_MAP_LABELS = 10
_MAX_MAP_DOTS = 600
_BINS = 30
_FONT_SIZE = 8
_CHARACTERS_PER_CELL = 34
_MAX_LABEL_LENGTH = 22
# As shares of a panel's height and width.
_DISTRIBUTION_HEIGHT, _MISSING_OFFSET = 0.14, 0.17
_DISTRIBUTION: dict[str, Any] = {"color": "#d5d9df", "zorder": 0}
_DOTS: dict[str, Any] = {"fmt": "o", "markersize": 4, "elinewidth": 0.9, "zorder": 3}


def plot_effects(
    model: Any,
    X: Any,
    *,
    sample_weight: Any = None,
    max_columns: int | Literal["auto"] | None = "auto",
    max_pairs: int | None = None,
    output: Any = None,
) -> Any:
    """Draw what each column adds to a model's output, the most important first.

    A panel shows a column's effect, as in `effects_table`, with a band of two standard errors if
    the model has them, over the column's distribution in `X`. All panels have one scale. The
    caption says how much of the model's variance they leave out.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    X : table, as `model.predict` takes it
    sample_weight : array of shape (n_rows,), optional
        Weighs the rows. Pass the weights of a weighted fit.
    max_columns : int, "auto" or None, default="auto"
        The most columns to draw. "auto" is 12, or 60 for an additive model.
    max_pairs : int, optional
        The most maps of pairs, as in `effects_table`.
    output : class or index of an output, optional
        Draw this one alone. By default, all of several outputs or classes share each panel.

    Returns
    -------
    matplotlib Figure
    """
    pyplot = require_pyplot()
    fitted = find_tree(model)
    if output is not None:
        fitted = fitted.showing(output)
    if max_columns == "auto":
        max_columns = _ADDITIVE_COLUMNS if fitted.terms else _USUAL_COLUMNS
    baseline, effects = find_effects(fitted, X, sample_weight, max_columns, max_pairs)
    heights = [_cells_needed(effect) for effect in effects]
    n_across = 4 if sum(heights) > 9 else 3 if sum(heights) not in (1, 2, 4) else 2
    places, n_down = _places(heights, n_across)

    title, notes = _caption(fitted, baseline, effects)
    notes = textwrap.wrap(" ".join(notes), _NOTE_CHARACTERS_PER_CELL * n_across)
    size = n_across * _CELL_WIDTH, n_down * _CELL_HEIGHT + (len(notes) + 2) * _NOTE_HEIGHT
    figure = pyplot.figure(figsize=size, layout="constrained")
    figure.get_layout_engine().set(w_pad=_PADDING, h_pad=_PADDING)
    figure.suptitle(title, size=12, weight="bold", color=INK, **PLAIN_TEXT)
    figure.supxlabel("\n".join(notes), size=8, color=GREY, **PLAIN_TEXT)
    grid = figure.add_gridspec(n_down, n_across)
    panels = _Panels.for_effects(fitted, effects)
    for effect, height, (top, across) in zip(effects, heights, places, strict=True):
        # In a subfigure, one panel's long labels do not narrow its neighbours.
        cell = figure.add_subfigure(grid[top : top + height, across])
        panels.draw(cell.add_subplot(), effect)
    if effects and len(fitted.output_names) > 1:
        _add_legend(figure, fitted.output_names)
    return figure


def _places(heights: list[int], n_across: int) -> tuple[list[tuple[int, int]], int]:
    """The top cell of each panel, which goes in the shortest stack; and the tallest stack."""
    stacks = [0] * n_across
    places = []
    for height in heights:
        across = stacks.index(min(stacks))
        places.append((stacks[across], across))
        stacks[across] += height
    return places, max(*stacks, 1)


def _caption(
    fitted: FittedTree, baseline: np.ndarray, effects: list[Effect]
) -> tuple[str, list[str]]:
    """The figure's title, and the sentences below it."""
    unit = fitted.prediction_unit if fitted.has_factors else fitted.output_unit
    subject = fmt.shortened(subject_of(fitted, unit), 52)
    title = f"Factors on the {subject}" if fitted.has_factors else f"Effects on the {subject}"
    if not effects:
        return title, ["The model splits on no column."]

    notes = []
    if len(baseline) == 1:
        write = fmt.exponential if fitted.has_factors else fmt.number
        notes.append(f"The baseline is {write(baseline[0], effects[0].spread[0], 2)}.")
    left_out = effects[-1].left_out
    amount = fmt.percent(left_out) if left_out < 1 else f"{left_out:.0%}"
    if len(effects) == len(fitted.terms or ()):
        notes.append("The panels are the whole model.")
    else:
        notes.append(f"The panels leave out {amount} of the model's variance.")
    n_used = len(np.unique(fitted.tree.column[fitted.tree.splits]))
    n_used = len(fitted.one_column_roots) if fitted.terms else n_used
    n_drawn = sum(len(effect.axes) == 1 for effect in effects)
    if n_drawn < n_used:
        notes.append(f"{n_drawn} of its {n_used} columns are drawn.")
    if any(effect.errors is not None for effect in effects):
        notes.append(f"Bands and whiskers: ± {_BAND_ERRORS} standard errors.")
    notes.append("Grey: the rows, without far tails.")
    if n_drawn < len(effects):
        notes.append("A map shows what two columns do beyond their own panels.")
    return title, [*notes, *unit_notes(fitted)]


def _add_legend(figure: Any, names: list[Any]) -> None:
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], color=class_colour(index)) for index in range(len(names))]
    labels = [fmt.shortened(fmt.name(name), 20) for name in names]
    legend = figure.legend(
        handles,
        labels,
        loc="outside right upper",
        ncols=math.ceil(len(names) / 12),
        frameon=False,
        fontsize=8,
    )
    for text in legend.get_texts():
        text.set(**PLAIN_TEXT)


def _cells_needed(effect: Effect) -> int:
    """How many cells of the page a panel spans."""
    axis = effect.axes[0]
    if len(effect.axes) > 1 or axis.window is not None:
        return 1
    return min(math.ceil(len(axis.points) / _LABELS_PER_CELL), _MAX_PANEL_CELLS)


@dataclass(frozen=True)
class _Panels:
    """Draws the effects of one model on one scale, which runs from `low` to `high`."""

    fitted: FittedTree
    low: float
    high: float

    @classmethod
    def for_effects(cls, fitted: FittedTree, effects: list[Effect]) -> Self:
        drawn = [np.zeros(1)]
        for effect in effects:
            if len(effect.axes) == 1:
                places = _drawn_places(effect.axes[0], _LABELS_PER_CELL * _MAX_PANEL_CELLS)
                drawn.append(effect.values[places].ravel())
        low, high = np.concatenate(drawn).min(), np.concatenate(drawn).max()
        margin = 0.12 * (high - low) or 1.0
        return cls(fitted, low - margin, high + margin)

    def draw(self, ax: Any, effect: Effect) -> None:
        ax.tick_params(labelsize=_FONT_SIZE, colors=GREY, labelcolor=INK, length=2.5)
        ax.spines[:].set_color(FAINT)
        if len(effect.axes) == 2:
            self._draw_map(ax, effect)
            return
        axis = effect.axes[0]
        _set_title(ax, fmt.shortened(fmt.name(axis.column.name), _CHARACTERS_PER_CELL))
        ax.spines[["top", "right"]].set_visible(False)
        if axis.window is None:
            self._draw_bars(ax, effect)
        else:
            self._draw_curve(ax, effect, *axis.window)

    def _mark_effects(self, axis: Any, max_marks: int) -> None:
        if self.fitted.has_factors:
            mark_exponentials(axis, fmt.TIMES, max_marks)
        else:
            axis.get_major_locator().set_params(nbins=max_marks, steps=[1, 2, 5, 10])

    def _draw_curve(self, ax: Any, effect: Effect, low: float, high: float) -> None:
        axis = effect.axes[0]
        span = high - low or 1.0
        ax.axhline(0, color=FAINT, linewidth=0.8, zorder=1)
        ax.set_ylim(self.low - (self.high - self.low) * _DISTRIBUTION_HEIGHT, self.high)
        self._mark_effects(ax.yaxis, 6)
        inside = _drawn_places(axis, 0)[: -axis.n_apart or None]
        x = axis.points[inside]
        for output, y in enumerate(effect.values[inside].T):
            colour = class_colour(output)
            ax.plot(x, y, color=colour, linewidth=1.8, zorder=3)
            if effect.errors is not None:
                error = _BAND_ERRORS * effect.errors[inside, output]
                ax.fill_between(x, y - error, y + error, color=colour, alpha=0.2, linewidth=0)

        middles, shares, width = _histogram(axis, low, high)
        ticks, labels = _number_ticks(axis, low, high)
        margin = max(0.02 * span, width / 2)
        right = high + margin
        for place in range(-axis.n_apart, 0):
            middle = right + (_MISSING_OFFSET if place == -axis.n_apart else 0.1) * span
            for at, y, error, colour in self._dots(effect, np.array([place]), 0.1 * span):
                ax.errorbar(middle + at, y, yerr=error, color=colour, **_DOTS)
            middles, shares = np.append(middles, middle), np.append(shares, axis.shares[place])
            ticks, labels = [*ticks, middle], [*labels, _apart_label(axis, place)]
            right = middle + 0.08 * span
        heights = _DISTRIBUTION_HEIGHT * shares / (shares.max() or 1.0)
        ax.bar(middles, heights, 0.92 * width, transform=ax.get_xaxis_transform(), **_DISTRIBUTION)
        ax.set_xticks(ticks, labels, **PLAIN_TEXT)
        ax.set_xlim(low - margin, right)

    def _draw_bars(self, ax: Any, effect: Effect) -> None:
        axis = effect.axes[0]
        places = _drawn_places(axis, _LABELS_PER_CELL * _MAX_PANEL_CELLS)
        if not axis.column.has_order:
            keys = np.where(np.isnan(axis.points), np.inf, -effect.values[:, -1])
            places = places[np.argsort(keys[places], kind="stable")]
        y = np.arange(len(places))
        ax.axvline(0, color=FAINT, linewidth=0.8, zorder=1)
        ax.set_xlim(self.low - (self.high - self.low) * _DISTRIBUTION_HEIGHT, self.high)
        self._mark_effects(ax.xaxis, 4)
        is_single = effect.values.shape[1] == 1
        for at, x, error, colour in self._dots(effect, places, 0.6):
            if is_single:
                colours = np.where(x > 0, HIGH, LOW)
                whiskers = {"ecolor": INK, "elinewidth": 0.9}
                ax.barh(y, x, 0.66, xerr=error, color=colours, error_kw=whiskers, zorder=2)
                self._write_values(ax, x, y, np.maximum(x if error is None else x + error, 0))
            else:
                ax.errorbar(x, y + at, xerr=error, color=colour, **_DOTS)

        shares = axis.shares[places]
        lengths = _DISTRIBUTION_HEIGHT * shares / (shares.max() or 1.0)
        ax.barh(y, lengths, 0.66, transform=ax.get_yaxis_transform(), **_DISTRIBUTION)
        ax.set_yticks(y, _labels(axis, places), **PLAIN_TEXT)
        ax.tick_params(axis="y", length=0, labelsize=_FONT_SIZE - 1 if len(y) > 10 else _FONT_SIZE)
        ax.spines["left"].set_visible(False)
        margin = 0.6 + max(_MIN_BAR_SLOTS - len(y), 0) / 2
        ax.set_ylim(len(y) - 1 + margin, -margin)
        if len(places) < len(axis.points):
            note = f"the commonest of {len(axis.points):,} labels"
            ax.set_xlabel(note, size=_FONT_SIZE, color=GREY)

    def _write_values(self, ax: Any, values: np.ndarray, y: np.ndarray, ends: np.ndarray) -> None:
        """On the common scale, a weak column's bars are too short to read off."""
        write = fmt.factor if self.fitted.has_factors else fmt.signed
        style = {"textcoords": "offset points", "va": "center", "size": _FONT_SIZE - 1}
        for value, end, height in zip(values, np.minimum(ends, self.high), y, strict=True):
            text = write(value, np.abs(values).max() / 3, 2)
            ax.annotate(text, (end, height), (3, 0), color=GREY, **style)

    def _dots(
        self, effect: Effect, places: np.ndarray, width: float
    ) -> Iterator[tuple[float, np.ndarray, np.ndarray | None, str]]:
        """Each output's offset within `width`, effects at `places`, whiskers and colour."""
        n_outputs = effect.values.shape[1]
        for output in range(n_outputs):
            offset = width * ((output + 0.5) / n_outputs - 0.5)
            error = None if effect.errors is None else _BAND_ERRORS * effect.errors[places, output]
            yield offset, effect.values[places, output], error, class_colour(output)

    def _draw_map(self, ax: Any, effect: Effect) -> None:
        from matplotlib.colors import LinearSegmentedColormap

        output = int(effect.spread.argmax())
        axes, values = effect.axes, effect.values[..., output]
        # Labels read best down the side.
        if axes[0].window is None and len(axes[0].points) >= _n_labels(axes[1]):
            axes, values = axes[::-1], values.T
        places = [_drawn_places(axis, _MAX_MAP_LABELS) for axis in axes]
        values = values[np.ix_(*places)]
        across, up = map(_MapSide.of, axes, places)
        limit = np.abs(values).max() or 1.0
        colours = LinearSegmentedColormap.from_list("effect", [LOW, "#f7f6f3", HIGH])
        mesh = ax.pcolormesh(
            across.edges, up.edges, values.T, cmap=colours, vmin=-limit, vmax=limit, rasterized=True
        )
        ax.plot(across.dots, up.dots, ".", color=INK, alpha=0.3, markersize=3, markeredgewidth=0)
        is_crowded = max(map(len, across.labels), default=0) * len(across.labels) > 28
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        ax.set_xticks(across.ticks, across.labels, **slant, **PLAIN_TEXT)
        ax.set_yticks(up.ticks, up.labels, **PLAIN_TEXT)
        ax.set(xlim=across.edges[[0, -1]], ylim=up.edges[[0, -1]])

        first, second = (fmt.shortened(fmt.name(axis.column.name), 24) for axis in axes)
        ax.set_xlabel(first, size=_FONT_SIZE, color=INK, labelpad=2, **PLAIN_TEXT)
        title = fmt.shortened(f"{second} {fmt.TIMES} {first}", _CHARACTERS_PER_CELL)
        if len(effect.spread) > 1:
            title += f"\nfor {fmt.shortened(fmt.name(self.fitted.output_names[output]), 24)}"
        _set_title(ax, title)
        bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
        bar.outline.set_visible(False)
        bar.ax.tick_params(labelsize=_FONT_SIZE - 1, colors=GREY, length=2)
        self._mark_effects(bar.ax.yaxis, 5)


@dataclass(frozen=True)
class _MapSide:
    """One side of a map: the edges of its cells, its ticks, and where some of the rows lie."""

    edges: np.ndarray
    ticks: list[float]
    labels: list[str]
    dots: np.ndarray

    @classmethod
    def of(cls, axis: Axis, places: np.ndarray) -> Self:
        points = axis.points[places]
        x = axis.values[:: 1 + len(axis.values) // _MAX_MAP_DOTS]
        # Rows with one label are spread across its cell.
        jitter = np.random.default_rng(list(axis.column.name.encode())).uniform(-0.4, 0.4, len(x))
        if axis.window is None:
            matches = (x[:, None] == points) | (np.isnan(x)[:, None] & np.isnan(points))
            dots = np.where(matches.any(axis=1), matches.argmax(axis=1) + jitter, np.nan)
            edges = np.arange(len(points) + 1) - 0.5
            return cls(edges, (edges[:-1] + 0.5).tolist(), _labels(axis, places), dots)

        low, high = axis.window
        span, present = high - low or 1.0, points[: -axis.n_apart or None]
        half = span / len(present) / 2
        edges = np.concatenate([[low - half], present[:-1] / 2 + present[1:] / 2, [high + half]])
        ticks, labels = _number_ticks(axis, low, high)
        dots = np.where((x >= low) & (x <= high), x, np.nan)
        width = _MISSING_OFFSET * span
        ticks = [tick for tick in ticks if tick < edges[-1] - width or not axis.n_apart]
        labels = labels[: len(ticks)]
        for place in range(-axis.n_apart, 0):
            middle, value = edges[-1] + width / 2, points[place]
            dots = np.where(
                np.isnan(x) if np.isnan(value) else x == value, middle + width * jitter, dots
            )
            edges = np.append(edges, edges[-1] + width)
            ticks, labels = [*ticks, middle], [*labels, _apart_label(axis, place)]
        return cls(edges, ticks, labels, dots)


def _n_labels(axis: Axis) -> int:
    return len(axis.points) if axis.window is None else 0


def _drawn_places(axis: Axis, max_labels: int) -> np.ndarray:
    """The indices of the points within the window, or of the commonest labels."""
    if axis.window is None:
        return np.sort(np.argsort(-axis.shares, kind="stable")[:max_labels])
    low, high = axis.window
    is_apart = np.arange(len(axis.points)) >= len(axis.points) - axis.n_apart
    return np.flatnonzero(is_apart | ((axis.points >= low) & (axis.points <= high)))


def _apart_label(axis: Axis, place: int) -> str:
    return fmt.value(axis.column, axis.points[place], 0, 6)


def _labels(axis: Axis, places: np.ndarray) -> list[str]:
    texts = (fmt.cell(axis.column, x) for x in axis.points[places].tolist())
    return [fmt.shortened(text, _MAX_LABEL_LENGTH) for text in texts]


def _histogram(axis: Axis, low: float, high: float) -> tuple[np.ndarray, np.ndarray, float]:
    """The middles of the bars, the share of the rows in each, and their width."""
    is_inside = (axis.values >= low) & (axis.values <= high)
    is_inside &= ~np.isin(axis.values, axis.points[len(axis.points) - axis.n_apart :])
    x = axis.values[is_inside]
    span = high - low or 1.0
    width, start = span / _BINS, low
    steps = np.diff(np.unique(x))
    if len(steps) and steps.min() > width / 8:
        # On a lattice, every bar must hold equally many values, or some would stand out.
        width = steps.min() * max(round(width / steps.min()), 1)
        start = x.min() - steps.min() / 2
    shares = np.bincount(((x - start) / width).astype(np.intp), axis.row_shares[is_inside], 1)
    return start + width * (np.arange(len(shares)) + 0.5), shares, width


def _number_ticks(axis: Axis, low: float, high: float) -> tuple[list[float], list[str]]:
    from matplotlib import dates, ticker

    column = axis.column
    ends = [fmt.native(column, x) for x in (low, high)]
    if isinstance(ends[0], dt.datetime) and isinstance(ends[1], dt.datetime) and low < high:
        locator = dates.AutoDateLocator(dt.UTC, minticks=2, maxticks=5)
        days = locator.tick_values(*(end.replace(tzinfo=dt.UTC) for end in ends))
        ticks = [day.timestamp() for day in dates.num2date(days)]
        labels = dates.ConciseDateFormatter(locator, dt.UTC).format_ticks(days)
    else:
        unit = fmt.time_unit(high - low)[1] if column.kind == "duration" else 1
        whole = bool((axis.values[np.isfinite(axis.values)] % 1 == 0).all())
        numbers = ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole)
        ticks = [tick * unit for tick in numbers.tick_values(low / unit, high / unit)]
        labels = [fmt.value(column, tick, high - low) for tick in ticks]
    inside = [index for index, tick in enumerate(ticks) if low <= tick <= high]
    if sum(len(labels[index]) + 2 for index in inside) > _CHARACTERS_PER_CELL:
        inside = inside[::2]
    return [ticks[index] for index in inside], [labels[index] for index in inside]


def _set_title(ax: Any, title: str) -> None:
    ax.figure.suptitle(title, x=0.03, ha="left", size=9.5, weight="bold", color=INK, **PLAIN_TEXT)
