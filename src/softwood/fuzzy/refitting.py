"""Refitting: all leaves at once, with the tests held still."""

from itertools import islice

import numpy as np

from softwood.fuzzy.descent import Moves, Rows, descend
from softwood.fuzzy.flow import Passage
from softwood.fuzzy.prior import Prior

_MOST_NEWTON_STEPS = 4


class RefittingMixin:
    """Sets the leaves. The host has `refit`."""

    refit: bool

    def _refit(self, flow: Rows, prior: Prior) -> Rows:
        if not self.refit:
            values = flow.sample.loss.output_for(local_means(flow))
            return flow.moved_to(flow.draft.with_values(values))
        return refit_leaves(flow, prior)


def refit_leaves(flow: Rows, prior: Prior) -> Rows:
    """Ridge least squares within the bounds; for log loss, a few Newton steps of it."""
    exact = flow.sample.loss.is_quadratic
    steps = descend(flow, prior, Moves(ramps=False, exact=exact))
    return [flow, *islice(steps, 1 if exact else _MOST_NEWTON_STEPS)][-1]


def local_means(flow: Passage) -> np.ndarray:
    """The mean target in each leaf, weighted by membership, as (n_leaves, n_outputs)."""
    (sums,) = flow.total(lambda f: (f.at_leaves @ (f.sample.target * f.sample.weight).T,))
    return sums / np.maximum(flow.leaf_mass, 1e-30)[:, None]
