"""Refitting: all leaves at once, with the splits held still."""

from itertools import islice

import numpy as np

from softwood.fuzzy.objective import Objective
from softwood.fuzzy.passes import Pass
from softwood.fuzzy.solver import Rows, descend

_MAX_NEWTON_STEPS = 4


class RefittingMixin:
    """Sets the leaves. The host has `refits`, without which each is the mean of its own rows."""

    refits: bool

    def refit(self, rows: Rows, objective: Objective) -> Rows:
        """Ridge least squares within the bounds or, for other losses, a few Newton steps of it."""
        if not self.refits:
            values = rows.sample.loss.output_for(local_means(rows))
            values = objective.order.restored(values) if objective.order else values
            return rows.moved_to(rows.tree.with_values(values))
        for step in islice(descend(rows, objective, moves_ramps=False), _MAX_NEWTON_STEPS):
            rows = step
        return rows


def local_means(rows: Pass) -> np.ndarray:
    """The mean target in each leaf, weighted by membership, as (n_leaves, n_outputs)."""
    (sums,) = rows.total(
        lambda part: (part.at_leaves @ (part.sample.target * part.sample.weight).T,)
    )
    return sums / np.maximum(rows.leaf_weights, 1e-30)[:, None]
