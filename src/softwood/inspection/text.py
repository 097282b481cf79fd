"""A tree as indented text, and a sum's one-column trees as tables of points."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from softwood.additive.trees import tree_of
from softwood.core.terms import Term
from softwood.core.tree import LEAF, Tree
from softwood.fitted import find_tree
from softwood.inspection import formatting as fmt
from softwood.inspection.maps import map_tables
from softwood.inspection.reach import fixed_values, knots
from softwood.inspection.wording import LabelLists, Wording
from softwood.propagation.dense import soft_outputs
from softwood.utils.parameters import check_count, check_flag

# Deeper nodes continue in a section of their own, so that the text is linear in the tree's size.
_SECTION_DEPTH = 24

# Nested ramps multiply, and factors are exponentials, so an effect can bend between two knots. It
# is tried at these fractions.
_BETWEEN_KNOTS = np.arange(1, 64)[:, None] / 64
_ROUNDING_ERROR = 1e-9
_MAX_ALIGNED_WIDTH = 40

# The values that a line of a table stands for, and their effect on each output.
_Entry = tuple[str, np.ndarray]


def export_text(
    model: Any,
    *,
    max_depth: int | None = None,
    max_labels: int | None = 8,
    digits: int = 3,
    node_ids: bool = False,
) -> str:
    """A fitted tree's splits and leaves as text, in the user's own names, labels and units.

    Each line is a branch: the values that it takes, then the split or the leaf that it leads to.
    ``age: from low at 8 to high at 15`` sends a row to the branch ``low`` up to 8, to ``high`` from
    15, and shares it out in between. ``75% of Q`` is the share of such a row that takes the branch;
    the rest takes the other. In a sum, all trees that read one column alone print as one table of
    points. An additive model prints as one such table for each column, and a grid for each map.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    max_depth : int, optional
        Fold what lies below this many splits.
    max_labels : int or None, default=8
        A branch with more labels names about this many, the commonest, and counts the rest.
    digits : int, default=3
        Significant digits of a ramp's width, of the spacing of the training values around a crisp
        threshold, and of the spread of the leaves. Beyond 3, percentages gain decimals too, and
        a leaf names all classes. 17 gives every number in full.
    node_ids : bool, default=False
        Whether each split and leaf shows the number that edits take. A sum then prints as trees.

    Returns
    -------
    str
    """
    check_count("max_depth", max_depth, 0, optional=True)
    check_count("max_labels", max_labels, 1, optional=True)
    check_flag("node_ids", node_ids)
    fitted = find_tree(model)
    wording = Wording(fitted, digits, LabelLists(max_labels))
    tables = {} if node_ids else fitted.one_column_roots
    blocks = ["\n".join(wording.notes())]
    if fitted.terms and not node_ids:
        for term in fitted.terms:
            is_curve = len(term.columns) == 1
            blocks += (
                [_scorecard(wording, tables[term.columns[0]], term)]
                if is_curve
                else map_tables(wording, term)
            )
        return "\n\n".join(blocks)
    for number, root in enumerate(fitted.grown_roots, 1):
        table = tables.get(fitted.tree.column[root], [])
        if root not in table:
            title = f"Tree {number}\n" if fitted.is_sum else ""
            sections = deque([(root, title)])
            while sections:
                blocks.append("\n".join(_section_lines(wording, sections, max_depth, node_ids)))
        elif root == table[0]:
            blocks.append(_scorecard(wording, table))
    if len(fitted.grown_roots) > sum(map(len, tables.values())):
        blocks.append("\n".join(_key_lines(wording)))
    return "\n\n".join(filter(None, blocks))


def _key_lines(wording: Wording) -> Iterator[str]:
    yield from wording.interval_key()
    if wording.fitted.training_rows is not None:
        yield "In brackets: the training rows that belong most to a leaf, and their prediction."


def _section_lines(
    wording: Wording, sections: deque[tuple[int, str]], max_depth: int | None, node_ids: bool
) -> Iterator[str]:
    """The lines of the first waiting section, whose deepest nodes join the queue."""
    tree, sizes = wording.tree, wording.fitted.n_leaves_below
    top, title = sections.popleft()
    stack = [(top, title, "")]
    while stack:
        node, lead, indent = stack.pop()
        lead += f"#{node} " * node_ids
        if tree.column[node] == LEAF or tree.depth[node] == max_depth:
            outcome, notes = (
                wording.outcome(node),
                wording.members(node, wording.fitted.training_rows),
            )
            if interval := wording.interval(node):
                outcome[0] += f" ({interval})"
            notes += [f"{sizes[node]} leaves folded"] * int(sizes[node] > 1)
            yield f"{lead}{', '.join(outcome)}  [{', '.join(notes)}]"
        elif tree.depth[node] - tree.depth[top] == _SECTION_DEPTH:
            yield f"{lead}see node {node}"
            sections.append((node, f"Node {node}\n"))
        else:
            yield lead + wording.split(node)
            taken = wording.branches(node)
            for side, elbow, bar in ((1, "└─", "   "), (0, "├─", "│  ")):
                lead = f"{indent}{elbow} {'; '.join(taken[side])} → "
                stack.append((int(tree.children[node, side]), lead, indent + bar))


def _scorecard(wording: Wording, roots: list[int], term: Term | None = None) -> str:
    """The sum of the trees below `roots`, which all read one column."""
    tree, column = wording.tree, wording.column(roots[0])
    splits = tree.splits[np.isin(tree.root_of[tree.splits], roots)]
    # The part takes a table of its one column, and gives what it adds to the baseline.
    whole = part = _on_first_column(wording.fitted.part(roots))
    title, codes, special = fmt.name(column.name), fixed_values(column), []
    if term is not None and len((own := term.partitions[0]).knots) and len(own.cases):
        plain, slots = replace(own, cases=own.cases[:0]), [*range(len(own.knots)), -1]
        curve = Term((plain,), term.values[:, slots], term.weights[slots])
        part = _on_first_column(
            tree_of(0 * tree.value[0], [curve], wording.fitted.columns, tree.link, 1)
        )
        codes, special = None, own.cases.tolist()
    if codes is None:
        lines, has_slope = _number_lines(wording, part, splits)
        title += " (linear between the lines)" if has_slope else ""
    else:
        lines = _label_lines(wording, part, roots[0], codes)
    lines += [
        (f"code {fmt.value(column, x, 0, 15)}", _effects(whole, np.array([x]))[0]) for x in special
    ]
    lines.append(("missing", _effects(whole, np.array([np.nan]))[0]))
    width = max((len(text) for text, _ in lines if len(text) <= _MAX_ALIGNED_WIDTH), default=0)
    rows = [f"  {text:<{width}} → {', '.join(wording.effect(effect))}" for text, effect in lines]
    return "\n".join([title, *rows])


def _on_first_column(part: Tree) -> Tree:
    return replace(part, column=np.minimum(part.column, 0))


def _effects(part: Tree, x: np.ndarray) -> np.ndarray:
    """What a tree on one column adds at each value, as (n_values, n_outputs)."""
    return soft_outputs(part, x[:, None])


def _label_lines(wording: Wording, part: Tree, root: int, codes: np.ndarray) -> list[_Entry]:
    """Labels with equal points share a line. Categories come by falling points."""
    column, effects = wording.column(root), _effects(part, codes)
    order = np.arange(len(codes))
    if not column.has_order:
        order = np.argsort(-effects[:, -1], kind="stable")
    lines = []
    for _, equals in groupby(order.tolist(), lambda index: wording.effect(effects[index])):
        group = sorted(equals)
        names = wording.lists.names(column, codes[group], wording.lists.max_labels)
        lines.append((", ".join(names), effects[group[0]]))
    return lines


def _number_lines(wording: Wording, part: Tree, splits: np.ndarray) -> tuple[list[_Entry], bool]:
    """One line per corner or flat stretch, and whether the effect slopes between any two."""
    split_at = knots(wording.tree, splits)
    if not split_at:
        return [("present", _effects(part, np.zeros(1))[0])], False
    as_factors = wording.fitted.has_factors
    x = _with_bends(part, np.array(sorted(split_at)), as_factors)
    effects = _effects(part, x)
    # An error in a logarithm is a share of the prediction, however wide the range.
    spread = np.minimum(np.ptp(effects, axis=0), 1 if as_factors else np.inf)
    tolerance = spread * max(5 * 10.0**-wording.digits, _ROUNDING_ERROR)
    kept = _corners(x, effects, tolerance, as_factors)
    points, effects = x[kept].tolist(), effects[kept]
    widest = splits[wording.tree.width[splits].argmax()]

    def follows_step(index: int) -> bool:
        return index > 0 and points[index] == np.nextafter(points[index - 1], np.inf)

    def place(index: int) -> str:
        point = points[index - 1] if follows_step(index) else points[index]
        return wording.point(split_at.get(point, widest), point)

    lines, has_slope = [], False
    for _, equals in groupby(range(len(points)), lambda index: wording.effect(effects[index])):
        flat = list(equals)
        first, last = flat[0], flat[-1]
        start = f"> {place(first)}" if follows_step(first) else place(first)
        if first == 0:
            text = "present" if last == len(points) - 1 else f"≤ {place(last)}"
        elif last == len(points) - 1:
            text = start if follows_step(first) else f"≥ {start}"
        else:
            text = start if first == last else f"{start} to {place(last)}"
        has_slope |= first > 0 and not follows_step(first)
        lines.append((text, effects[first]))
    return lines, has_slope


def _read_between(
    start: np.ndarray, end: np.ndarray, fraction: np.ndarray, as_factors: bool
) -> np.ndarray:
    """The effect that a reader gets by going part of the way from one printed line to the next."""
    if not as_factors:
        return start + fraction * (end - start)
    with np.errstate(divide="ignore"):
        return np.logaddexp(start + np.log1p(-fraction), end + np.log(fraction))


def _with_bends(part: Tree, x: np.ndarray, as_factors: bool) -> np.ndarray:
    """Ascending knots, and more points between any two that no straight line joins."""
    effects = _effects(part, x)
    between = (x[:-1] * (1 - _BETWEEN_KNOTS) + x[1:] * _BETWEEN_KNOTS).clip(x[:-1], x[1:])
    found = _effects(part, between.ravel()).reshape(*between.shape, effects.shape[1])
    read = _read_between(effects[:-1], effects[1:], _BETWEEN_KNOTS[:, :, None], as_factors)
    is_bent = (np.abs(found - read) > _ROUNDING_ERROR * np.ptp(effects, axis=0)).any(axis=(0, 2))
    return np.union1d(x, between[:, is_bent])


def _corners(x: np.ndarray, y: np.ndarray, tolerance: np.ndarray, as_factors: bool) -> list[int]:
    """A few points through which straight lines pass within `tolerance` of all the others.

    This is the Ramer-Douglas-Peucker algorithm on vertical distances. `y` is (n_points, n_outputs).
    """
    tolerance = np.where(tolerance > 0, tolerance, np.inf)
    kept, waiting = {0, len(x) - 1}, [(0, len(x) - 1)]
    while waiting:
        first, last = waiting.pop()
        if last - first < 2:
            continue
        inner = slice(first + 1, last)
        fractions = (x[inner] / 2 - x[first] / 2) / (x[last] / 2 - x[first] / 2)
        line = _read_between(y[first], y[last], fractions[:, None], as_factors)
        errors = (np.abs(y[inner] - line) / tolerance).max(axis=1)
        if errors.max() > 1:
            worst = first + 1 + int(errors.argmax())
            kept.add(worst)
            waiting += [(first, worst), (worst, last)]
    return sorted(kept)
