"""Changes that make a finished draft easier to read and leave its training outputs as they are."""

from dataclasses import replace

import numpy as np

from softwood.fuzzy.draft import Draft, contracted
from softwood.fuzzy.flow import Passage

_NEGLIGIBLE = 1e-6


def without_idle_tests(flow: Passage) -> Draft:
    """Remove the tests that send next to nothing one way."""
    shape = flow.draft.shape
    mass = (shape.below @ flow.leaf_mass)[shape.pairs]
    idle = np.flatnonzero(mass.min(axis=1, initial=np.inf) < _NEGLIGIBLE * flow.sample.weight.min())
    heirs = {test: shape.children[test][mass[test].argmax()] for test in idle.tolist()}
    return contracted(flow.draft, heirs) if heirs else flow.draft


def narrowed(flow: Passage) -> Draft:
    """Cut each ramp back to its node's rows where that is free.

    If no row's share is below a, every row takes at least a from the right. When the right child
    is a leaf, that part can be mixed into the leaves on the left instead; and vice versa.
    """
    draft, shape = flow.draft, flow.draft.shape
    least, most = np.ones(shape.n_tests), np.zeros(shape.n_tests)
    for block in flow.blocks():
        is_away = block.memberships[: shape.n_tests] <= 0
        least = np.minimum(least, (block.shares + is_away).min(axis=1))
        most = np.maximum(most, (block.shares - is_away).max(axis=1))
    left, right = shape.pairs.T
    varies = most - least > _NEGLIGIBLE
    least = np.where(varies & (right >= shape.n_tests), least, 0)
    most = np.where(varies & (left >= shape.n_tests), most, 1)
    values = draft.values.copy()
    for test in np.flatnonzero((least > 0) | (most < 1))[::-1]:
        on_left, on_right = shape.below[[left[test], right[test]]] > 0
        left_leaf, right_leaf = values[on_left][0], values[on_right][0]
        values[on_left] += least[test] * (right_leaf - values[on_left])
        values[on_right] += (1 - most[test]) * (left_leaf - values[on_right])
    start, width = draft.start + least * draft.width, (most - least) * draft.width
    return replace(draft, start=start, width=width, values=values)
