"""Horizontal places for the nodes of a drawn tree, as close as they can be without touching."""

import numpy as np

# The left and the right edge of a subtree at each depth, relative to its top node.
Outline = tuple[np.ndarray, np.ndarray]


def centres(
    tops: list[int], children: dict[int, list[int]], widths: dict[int, float], gap: float
) -> dict[int, float]:
    """Each node's centre, with the leftmost edge at zero. `widths` lists parents first.

    Siblings are pushed together until their outlines are `gap` apart, so a chain stays narrow.
    """
    outlines: dict[int, Outline] = {}
    offsets: dict[int, float] = {}
    for node in reversed(widths):
        lefts = rights = np.empty(0)
        if node in children:
            left, right = children[node]
            shift, (lefts, rights) = _joined(outlines.pop(left), outlines.pop(right), gap)
            offsets[left], offsets[right] = -shift / 2, shift / 2
            lefts, rights = lefts - shift / 2, rights - shift / 2
        outlines[node] = np.append(-widths[node] / 2, lefts), np.append(widths[node] / 2, rights)
    places, forest = {tops[0]: 0.0}, outlines[tops[0]]
    for top in tops[1:]:
        places[top], forest = _joined(forest, outlines[top], 3 * gap)
    for node in filter(children.__contains__, widths):
        places |= {child: places[node] + offsets[child] for child in children[node]}
    return {node: place - forest[0].min() for node, place in places.items()}


def _joined(left: Outline, right: Outline, gap: float) -> tuple[float, Outline]:
    """How far to move `right` to clear `left`, and the outline of both."""
    shared = min(len(left[0]), len(right[0]))
    shift = float((left[1][:shared] - right[0][:shared]).max()) + gap
    lefts = np.append(left[0], right[0][shared:] + shift)
    return shift, (lefts, np.append(right[1] + shift, left[1][shared:]))
