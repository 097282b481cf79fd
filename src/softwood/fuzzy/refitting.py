"""Refitting: all leaves at once, with the splits held still."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from softwood.core.tree import Tree
from softwood.fuzzy.freezing import freeze
from softwood.fuzzy.objective import Objective
from softwood.fuzzy.passes import BlockedPass, ForwardPass, Pass
from softwood.fuzzy.pruning import Pruner
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.shares import refit_shares
from softwood.fuzzy.solver import Rows, descend
from softwood.fuzzy.state import Stages, State

_MAX_NEWTON_STEPS = 4


@dataclass(frozen=True)
class Fit:
    """A finished tree on some rows, with the objective and leaf weights of all rows."""

    state: State
    objective: Objective
    leaf_weights: np.ndarray

    def frozen(self) -> Tree:
        return freeze(self.state.rows, self.leaf_weights)

    def balanced(self, whole: Sample) -> "Fit":
        """Shift the first tree, so that the rows of `whole` get their total or their quantile."""
        rows, loss = self.state.rows, self.state.sample.loss
        if not loss.needs_balancing:
            return self
        output = BlockedPass(rows.tree, whole).output
        shift = loss.balancing_shift(output, whole.target, whole.weight)
        values = rows.tree.values + np.outer(rows.tree.topology.below[0], shift)
        tree = rows.tree.with_values(values.clip(loss.lower, loss.upper))
        return replace(self, state=replace(self.state, rows=rows.moved_to(tree)))


class RefittingMixin(Stages):
    """Sets the leaves. Without `refits`, each is the mean of its own rows."""

    def refit(self, rows: Rows, objective: Objective) -> Rows:
        """Ridge least squares within the bounds or, for other losses, a few Newton steps of it."""
        if not self.refits:
            values = rows.sample.loss.output_for(local_means(rows))
            values = objective.order.restored(values) if objective.order else values
            return rows.moved_to(rows.tree.with_values(values))
        for step in islice(descend(rows, objective, moves_ramps=False), _MAX_NEWTON_STEPS):
            rows = step
        return rows

    def refit_on_all_rows(
        self, state: State, whole: Sample, with_shares: bool, is_given: np.ndarray | bool = False
    ) -> Fit:
        """Set the shares and the leaves on all rows, with each split shrunk for its selection.

        A split that `is_given` by the user owes nothing to selection.
        """
        objective = state.objective
        rows: Pass = state.rows
        if state.sample.inclusion is not None:
            dispersion = objective.dispersion / state.noise.inflation
            objective = replace(objective, dispersion=dispersion)
            rows = BlockedPass(state.tree, replace(whole, loss=state.sample.loss), rows.gap_matrix)
        if with_shares:
            rows = refit_shares(rows, objective, state.min_leaf_rows, is_last=True)
        objective = objective.with_ridges_of(rows)
        if self.settings.selection_bias and len(state.tree.splits):
            noise = np.where(is_given, 1e-9, Pruner(state, self.refits).noise)
            objective = objective.with_shrinkage(rows, noise)
        rows = self.refit(rows, objective)
        held = rows if isinstance(rows, ForwardPass) else state.rows.moved_to(rows.tree)
        return Fit(replace(state, rows=held), objective, rows.leaf_weights)


def local_means(rows: Pass) -> np.ndarray:
    """The mean target in each leaf, weighted by membership, as (n_leaves, n_outputs)."""
    (sums,) = rows.total(
        lambda part: (part.at_leaves @ (part.sample.target * part.sample.weight).T,)
    )
    return sums / np.maximum(rows.leaf_weights, 1e-30)[:, None]
