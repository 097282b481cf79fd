"""The growing stage."""

from dataclasses import replace

from softwood.fuzzy.growing.lookahead import with_best_pair
from softwood.fuzzy.growing.rounds import Round, Search, grow_globally, grow_locally
from softwood.fuzzy.optimiser.state import State


class GrowingMixin:
    """Adds tests. The host has `scores_locally` and `backfits`."""

    scores_locally: bool
    backfits: bool

    def grow(self, state: State, search: Search) -> tuple[State, bool] | None:
        """One round, and whether it is expected to pay; None if no test gains anything."""
        rows = state.rows
        if not rows.sample.inputs.features:
            return None
        adapts_ramps = self.backfits and not self.scores_locally
        equations = rows.equations if adapts_ramps else rows.leaf_equations
        state = replace(state, objective=state.objective.with_estimated_ridge(rows.tree, equations))
        if self.scores_locally:
            grown = grow_locally(state, search)
        else:
            grown = grow_globally(state, equations, search)
        if grown is None or not grown.pays:
            paired = with_best_pair(state)
            grown = Round(paired, pays=True) if paired else grown
        return (state.on(grown.tree), grown.pays) if grown else None
