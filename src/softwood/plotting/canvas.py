"""What all plots share: colours, axes of factors, and the import of matplotlib."""

from types import MappingProxyType, ModuleType
from typing import Any

import numpy as np

# Keyword arguments under which matplotlib draws a user's text as it is, dollar signs included.
PLAIN_TEXT = MappingProxyType({"parse_math": False, "usetex": False})

INK, GREY, FAINT, ACCENT = "#22282f", "#69727d", "#c5cad1", "#b0246b"
# Blue and orange stay apart for colour-blind readers.
LOW, HIGH = "#3f7fbf", "#e2803a"
_CLASS_COLOURS = (LOW, HIGH, "#3fa374", "#9a72c4", "#d4b32e", "#d9666f", "#43b3c2", "#9c7b62")


def class_colour(index: int) -> str:
    return _CLASS_COLOURS[index % len(_CLASS_COLOURS)]


def mark_exponentials(axis: Any, prefix: str = "", max_marks: int = 6) -> None:
    """Label a matplotlib axis of logarithms with round values of their exponentials."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    low, high = np.exp(sorted(axis.get_view_interval()))
    if high < 6 * low:
        marks = MaxNLocator(max_marks, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    else:
        multiples = (1, 2, 5) if 3 * np.log10(high / low) <= max_marks + 1 else (1,)
        marks = LogLocator(subs=multiples, numticks=10).tick_values(low, high)
    marks = [mark for mark in marks if low <= mark <= high]
    axis.set_ticks(np.log(marks), [f"{prefix}{mark:.10g}" for mark in marks])


def require_pyplot() -> ModuleType:
    """Import `matplotlib.pyplot`, which is optional and slow, or say how to install it."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with `pip install matplotlib`, "
            "or install softwood with its `plot` extra."
        ) from error
    return pyplot
