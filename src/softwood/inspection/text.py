"""A tree as indented text."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from softwood.core.tree import LEAF
from softwood.inspection import formatting as fmt
from softwood.inspection.fitted import find_tree
from softwood.inspection.labels import LabelLists
from softwood.inspection.reach import Path
from softwood.inspection.scorecard import scorecard, scorecard_roots
from softwood.inspection.wording import Wording
from softwood.utils.parameters import check_count

# Deeper nodes continue in a section of their own, so that the text is linear in the tree's size.
_SECTION_DEPTH = 24


def export_text(
    model: Any, *, max_depth: int | None = None, max_labels: int | None = 8, digits: int = 3
) -> str:
    """A fitted tree's tests and leaves as text, in the user's own names, labels and units.

    Each line is a branch: the values that it takes, then the test or the leaf that it leads to.
    ``age: from 8 to 15`` sends a row left up to 8, right from 15, and shares it out in between.
    ``75% of Q`` is the share of such a row that takes the branch; the rest takes the other.
    In a sum, all trees that read one column alone print as one table of points.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    max_depth : int, optional
        Fold what lies below this many tests.
    max_labels : int or None, default=8
        A branch with more labels names about this many, the commonest, and counts the rest.
    digits : int, default=3
        Significant digits of a ramp's width, of the gap between the training values around a crisp
        threshold, and of the spread of the leaves. 17 gives every number in full.

    Returns
    -------
    str
    """
    check_count("max_depth", max_depth, 0, optional=True)
    check_count("max_labels", max_labels, 1, optional=True)
    fitted = find_tree(model)
    wording = Wording(fitted, digits, LabelLists(max_labels))
    tables = scorecard_roots(fitted)
    blocks = ["\n".join(wording.notes())]
    for number, root in enumerate(fitted.grown_roots, 1):
        table = tables.get(fitted.tree.column[root], [])
        if root not in table:
            title = f"Tree {number}\n" if fitted.is_sum else ""
            sections: deque[tuple[int, Path, str]] = deque([(root, {}, title)])
            while sections:
                blocks.append("\n".join(_section_lines(wording, sections, max_depth)))
        elif root == table[0]:
            blocks.append(scorecard(wording, table))
    return "\n\n".join(filter(None, blocks))


def _section_lines(
    wording: Wording,
    sections: deque[tuple[int, Path, str]],
    max_depth: int | None,
) -> Iterator[str]:
    """The lines of the first waiting section, whose deepest nodes join the queue."""
    tree, sizes = wording.tree, wording.fitted.n_leaves_below
    top, path, title = sections.popleft()
    stack = [(top, path, title, "")]
    while stack:
        node, path, lead, indent = stack.pop()
        if tree.column[node] == LEAF or tree.depth[node] == max_depth:
            folded = f", {sizes[node]} leaves folded" if sizes[node] > 1 else ""
            share = fmt.percent(wording.fitted.row_share[node])
            yield f"{lead}{', '.join(wording.outcome(node))}  [{share} of rows{folded}]"
        elif tree.depth[node] - tree.depth[top] == _SECTION_DEPTH:
            yield f"{lead}see node {node}"
            sections.append((node, path, f"Node {node}\n"))
        else:
            yield lead + wording.test(node, path)
            taken = wording.branches(node, path)
            for side, elbow, bar in ((1, "└─", "   "), (0, "├─", "│  ")):
                lead = f"{indent}{elbow} {'; '.join(taken[side])} → "
                below = wording.paths.below(node, path, side)
                stack.append((tree.children[node, side], below, lead, indent + bar))
