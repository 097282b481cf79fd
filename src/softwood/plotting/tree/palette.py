"""The colour of each node's value."""

import numpy as np

from softwood.inspection.fitted import FittedTree
from softwood.plotting.canvas import class_colour
from softwood.plotting.tree.painter import mixed

_NEUTRAL = "#efece6"
# Dark text stays readable on the strongest colour.
_MOST_STRENGTH = 0.78


def node_colours(fitted: FittedTree, nodes: list[int]) -> dict[int, np.ndarray]:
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
        node: mixed(_NEUTRAL, class_colour(hue), _MOST_STRENGTH * strength)
        for node, hue, strength in zip(nodes, hues, strengths, strict=True)
    }
