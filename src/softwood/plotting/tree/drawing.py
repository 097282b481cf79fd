"""A tree as a picture: where its cards go, and the branches between them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from softwood.fitted import FittedTree, find_tree
from softwood.inspection.formatting import MIN_SHOWN_SHARE
from softwood.inspection.rules import check_data, observe
from softwood.plotting.canvas import ACCENT, FAINT, GREY, require_pyplot
from softwood.plotting.tree.painter import Painter, height_of, mixed, width_of
from softwood.plotting.tree.scene import Scene
from softwood.utils.parameters import check_count

DRAWN_LEAVES = 16
_MAX_DRAWN_LEAVES = 256
DRAWN_DIGITS = 2

# In points.
_MARGIN, _SPACE, _BRANCH_HEIGHT = 10.0, 12.0, 28.0
_STRAIGHT_END = 3.0
_MAX_THICKNESS, _MIN_THICKNESS = 13.0, 0.7

_ALONG = np.linspace(0, 1, 33)

# The left and the right edge of a subtree at each depth, relative to its top node.
Outline = tuple[np.ndarray, np.ndarray]


def plot_tree(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    row: Any = None,
    max_leaves: int = DRAWN_LEAVES,
    max_depth: int | None = None,
    node: int | None = None,
    digits: int = DRAWN_DIGITS,
    ax: Any = None,
) -> Any:
    """Draw a fitted tree with matplotlib.

    A split shows the share that goes right, as a line over its column's distribution. A branch is
    as thick as its share of the rows, and a leaf is coloured by its value or its likeliest class.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    X : table, optional
        With it, each split shows the distribution of the rows that reach it. Without, it shows
        that of the whole training column.
    y : array, optional
        The targets of `X`. Below each leaf then stand the number of rows that belong more to it
        than to any other, their mean prediction and their mean target. Without it, a fuzzy tree
        shows the first two for its training rows.
    sample_weight : array of shape (n_rows,), optional
        Weighs those means.
    row : table of one row, Series or one-dimensional array, optional
        Show this row's flow through the tree, and its prediction.
    max_leaves : int, default=16
        Fold the tree to this many ends, at most 256. The splits that carry `row` are kept first,
        then those with the most gain below them.
    max_depth : int, optional
        Also fold what lies below this many splits.
    node : int, optional
        Draw from this node down. A folded end shows its number.
    digits : int, default=2
        As in `export_text`.
    ax : matplotlib Axes, optional
        The drawing is scaled to fit it. By default a figure is made of the size that it needs.

    Returns
    -------
    matplotlib Axes
    """
    pyplot = require_pyplot()
    fitted = find_tree(model)
    check_count("max_leaves", max_leaves, 2, _MAX_DRAWN_LEAVES)
    check_count("max_depth", max_depth, 0, optional=True)
    check_count("node", node, 0, fitted.tree.n_nodes - 1, optional=True)
    check_data(X, y, sample_weight)
    rows = None if X is None else fitted.encode(X)
    scene = Scene(
        fitted,
        candidates=fitted.grown_roots if node is None else [int(node)],
        max_leaves=max_leaves,
        digits=digits,
        max_depth=max_depth,
        rows=rows,
        data=None if rows is None or y is None else observe(fitted, rows, y, sample_weight),
        row=None if row is None else _encoded_row(fitted, row),
    )
    return draw_scene(scene, pyplot.figure, ax)


def draw_scene(scene: Scene, new_figure: Callable[..., Any], ax: Any = None) -> Any:
    """Draw on `ax`, or else on a new figure of the right size."""
    cards = scene.cards
    widths = {node: max(card.width, width_of(card.branch)) for node, card in cards.items()}
    x = _centres(scene, widths)
    tops, turns = _heights(scene)
    tree_width = max(x[node] + widths[node] / 2 for node in cards)
    key = scene.key
    bottom = max(tops[node] + card.height for node, card in cards.items()) + _SPACE
    width = max(tree_width, width_of(scene.caption + key)) + 2 * _MARGIN
    height = bottom + height_of(key) + _MARGIN / 2
    x = {node: place + (width - tree_width) / 2 for node, place in x.items()}
    if ax is None:
        ax = new_figure(figsize=(width / 72, height / 72), layout="none").add_axes((0, 0, 1, 1))
    painter = Painter(ax, width, height)
    painter.text(scene.caption, width / 2, _MARGIN)
    painter.text(key, width / 2, bottom)
    for node, card in cards.items():
        card.draw(painter, x[node], tops[node])
    for split, pair in scene.children.items():
        start = x[split], tops[split] + cards[split].height
        ends = [(x[child], tops[child] - height_of(cards[child].branch) - 3) for child in pair]
        _draw_branches(painter, scene, pair, start, turns[split], ends)
    return ax


def _encoded_row(fitted: FittedTree, row: Any) -> np.ndarray:
    if np.ndim(row) == 0:
        raise ValueError(f"`row` must hold one row's values, such as X[:1]; got {row!r:.80}.")
    if np.ndim(row) == 1:
        row = row.to_frame().T if hasattr(row, "iloc") else [list(row)]
    values = fitted.encode(row)
    if len(values) != 1:
        raise ValueError(f"`row` must hold one row; it has {len(values)}.")
    return values


def _heights(scene: Scene) -> tuple[dict[int, float], dict[int, float]]:
    """The top of each card, and the height below all cards of its depth, where branches turn."""
    tops: dict[int, float] = {}
    turns: dict[int, float] = {}
    nodes = scene.tops
    y = _MARGIN + (height_of(scene.caption) + _SPACE if scene.caption else 0)
    while nodes:
        y += max(height_of(scene.cards[node].branch) for node in nodes)
        tops |= dict.fromkeys(nodes, y)
        y += max(scene.cards[node].height for node in nodes)
        turns |= dict.fromkeys(nodes, y)
        y += _BRANCH_HEIGHT + _STRAIGHT_END + 3
        nodes = [child for node in nodes for child in scene.children.get(node, ())]
    return tops, turns


def _draw_branches(
    painter: Painter,
    scene: Scene,
    pair: list[int],
    start: tuple[float, float],
    turn: float,
    ends: list[tuple[float, float]],
) -> None:
    """Two branches that leave a split side by side; over them, the marked row's flow."""
    pair = [max(child, ~child) for child in pair]
    shares = scene.fitted.row_share
    shares = shares[pair] / shares[scene.tops[0]]
    plain = [mixed(scene.colours[child], GREY, 0.12) for child in pair]
    layers: list[tuple[np.ndarray, list[Any], float]] = [(shares, plain, 0.0)]
    if scene.row is not None:
        pale = mixed(FAINT, "white", 0.45)
        layers = [
            (shares, [pale] * 2, 0.0),
            (0.6 * scene.membership[pair], [ACCENT] * 2, 0.6 * MIN_SHOWN_SHARE),
        ]
    for amounts, colours, min_amount in layers:
        thicknesses = np.maximum(_MAX_THICKNESS * amounts, _MIN_THICKNESS)
        thicknesses[amounts <= min_amount] = 0
        lefts = start[0] + np.array([-thicknesses[1], thicknesses[0]]) / 2
        for left, (x, y), thickness, colour in zip(lefts, ends, thicknesses, colours, strict=True):
            # A cubic Bézier curve that leaves and arrives vertically.
            across = left + (x - left) * _ALONG**2 * (3 - 2 * _ALONG)
            down = turn + _BRANCH_HEIGHT * _ALONG * (2.1 - 3.3 * _ALONG + 2.2 * _ALONG**2)
            points = [left, *across, x], [start[1] - 4, *down, y]
            painter.stroke(*points, thickness, colour, zorder=1)


def _centres(scene: Scene, widths: dict[int, float]) -> dict[int, float]:
    """Each node's centre, with the leftmost edge at zero. `widths` lists parents first.

    Siblings are pushed together until their outlines are `_SPACE` apart, so a chain stays narrow.
    """
    tops, children = scene.tops, scene.children
    outlines: dict[int, Outline] = {}
    offsets: dict[int, float] = {}
    for node in reversed(widths):
        lefts = rights = np.empty(0)
        if node in children:
            left, right = children[node]
            shift, (lefts, rights) = _joined(outlines.pop(left), outlines.pop(right), _SPACE)
            offsets[left], offsets[right] = -shift / 2, shift / 2
            lefts, rights = lefts - shift / 2, rights - shift / 2
        outlines[node] = np.append(-widths[node] / 2, lefts), np.append(widths[node] / 2, rights)
    places, forest = {tops[0]: 0.0}, outlines[tops[0]]
    for top in tops[1:]:
        places[top], forest = _joined(forest, outlines[top], 3 * _SPACE)
    for node in filter(children.__contains__, widths):
        places |= {child: places[node] + offsets[child] for child in children[node]}
    return {node: place - forest[0].min() for node, place in places.items()}


def _joined(left: Outline, right: Outline, space: float) -> tuple[float, Outline]:
    """How far to move `right` to clear `left`, and the outline of both."""
    shared = min(len(left[0]), len(right[0]))
    shift = float((left[1][:shared] - right[0][:shared]).max()) + space
    lefts = np.append(left[0], right[0][shared:] + shift)
    return shift, (lefts, np.append(right[1] + shift, left[1][shared:]))
