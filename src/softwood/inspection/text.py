"""A tree as indented text."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from softwood.core.tree import LEAF
from softwood.inspection import formatting as fmt
from softwood.inspection.fitted import find_tree
from softwood.inspection.reach import Path
from softwood.inspection.wording import Wording
from softwood.plotting.folding import leaves_below
from softwood.utils.parameters import check_count

# Deeper nodes continue in a section of their own, so that the text is linear in the tree's size.
_SECTION_DEPTH = 24


def export_text(model: Any, *, max_depth: int | None = None, digits: int = 3) -> str:
    """A fitted tree's tests and leaves as text, in the user's own names, labels and units.

    Each line is a branch: the values that it takes, then the test or the leaf that it leads to.
    ``age: from 8 to 15`` sends a row left up to 8, right from 15, and shares it out in between.
    A percentage after a value is the share that takes the branch; the rest takes the other.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    max_depth : int, optional
        Fold what lies below this many tests.
    digits : int, default=3
        Significant digits of a ramp's width, of the gap between the training values around a crisp
        threshold, and of the spread of the leaves. 17 gives every number in full.

    Returns
    -------
    str
    """
    if max_depth is not None:
        check_count("max_depth", max_depth, 0)
    wording = Wording(find_tree(model), digits)
    roots = wording.fitted.grown_roots
    sizes = leaves_below(wording.tree)
    blocks = ["\n".join(wording.notes())]
    for number, root in enumerate(roots, 1):
        title = f"Tree {number} of {len(roots)}\n" if len(roots) > 1 else ""
        sections: deque[tuple[int, Path, str]] = deque([(root, {}, title)])
        while sections:
            blocks.append("\n".join(_section_lines(wording, sections, sizes, max_depth)))
    return "\n\n".join(filter(None, blocks))


def _section_lines(
    wording: Wording,
    sections: deque[tuple[int, Path, str]],
    sizes: np.ndarray,
    max_depth: int | None,
) -> Iterator[str]:
    """The lines of the first waiting section, whose deepest nodes join the queue."""
    tree = wording.tree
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
                lead = f"{indent}{elbow} {', '.join(taken[side])} → "
                below = wording.paths.below(node, path, side)
                stack.append((tree.children[node, side], below, lead, indent + bar))
