"""A model as a page of panels: one for each column's effect, and a map for each strong pair."""

import math
import textwrap
from typing import Any

import numpy as np

from softwood.inspection import formatting as fmt
from softwood.inspection.effects import Effect, find_effects
from softwood.inspection.fitted import FittedTree, find_tree
from softwood.inspection.wording import unit_notes
from softwood.plotting.canvas import GREY, INK, PLAIN_TEXT, class_colour, require_pyplot
from softwood.plotting.panels import BAND_ERRORS, Panels, cells_needed

# In inches.
_CELL_WIDTH, _CELL_HEIGHT, _NOTE_HEIGHT, _PADDING = 3.3, 2.5, 0.2, 0.08
_CHARACTERS_PER_CELL = 46


def plot_effects(
    model: Any, X: Any, *, max_columns: int | None = 12, max_pairs: int = 3, output: Any = None
) -> Any:
    """Draw what each column adds to a model's output, the most important first.

    A panel shows a column's effect, as in `effects_table`, with a band of two standard errors if
    the model has them, over the column's distribution in `X`. All panels have one scale. The
    caption says how much of the model's variance they leave out.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    X : table, as `model.predict` takes it
    max_columns : int or None, default=12
        The most columns to draw.
    max_pairs : int, default=3
        The most maps of pairs. One is drawn only if it has 1 % of the model's variance.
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
    baseline, effects = find_effects(fitted, X, max_columns, max_pairs)
    heights = [cells_needed(effect) for effect in effects]
    n_across = 4 if sum(heights) > 9 else 3 if sum(heights) not in (1, 2, 4) else 2
    places, n_down = _places(heights, n_across)

    title, notes = _caption(fitted, baseline, effects)
    notes = textwrap.wrap(" ".join(notes), _CHARACTERS_PER_CELL * n_across)
    size = n_across * _CELL_WIDTH, n_down * _CELL_HEIGHT + (len(notes) + 2) * _NOTE_HEIGHT
    figure = pyplot.figure(figsize=size, layout="constrained")
    figure.get_layout_engine().set(w_pad=_PADDING, h_pad=_PADDING)
    figure.suptitle(title, size=12, weight="bold", color=INK, **PLAIN_TEXT)
    figure.supxlabel("\n".join(notes), size=8, color=GREY, **PLAIN_TEXT)
    grid = figure.add_gridspec(n_down, n_across)
    panels = Panels.for_effects(fitted, effects)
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
    subject = fitted.prediction_unit if fitted.has_factors else fitted.output_unit
    if fitted.classes and len(baseline) == 1:
        subject += f" of {fmt.shortened(fmt.label(fitted.output_names[0]), 24)}"
    title = f"Factors on the {subject}" if fitted.has_factors else f"Effects on the {subject}"
    if not effects:
        return title, ["The model tests no column."]

    notes = []
    if len(baseline) == 1:
        write = fmt.exponential if fitted.has_factors else fmt.number
        notes.append(f"The baseline is {write(baseline[0], effects[0].spread[0], 2)}.")
    left_out = effects[-1].left_out
    amount = fmt.percent(left_out) if left_out < 1 else f"{left_out:.0%}"
    notes.append(f"The panels leave out {amount} of the model's variance.")
    n_tested = len(np.unique(fitted.tree.column[fitted.tree.tests]))
    n_drawn = sum(len(effect.axes) == 1 for effect in effects)
    if n_drawn < n_tested:
        notes.append(f"{n_drawn} of its {n_tested} columns are drawn.")
    if effects[0].errors is not None:
        notes.append(f"Bands and whiskers: ± {BAND_ERRORS} standard errors.")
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
