"""Backfitting: the ramps, the shares and the leaves together."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice

from softwood.fuzzy.optimiser.cuts import recut
from softwood.fuzzy.optimiser.descent import descend
from softwood.fuzzy.optimiser.shares import refit_shares
from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.working.passes import ForwardPass

HeldOutError = Callable[[ForwardPass], float]


class BackfittingMixin:
    """Tunes the tests. The host has `backfits`, and `refits`, without which the leaves stay."""

    backfits: bool
    refits: bool

    def backfit(self, state: State, n_steps: int, error_of: HeldOutError | None = None) -> State:
        """Take up to `n_steps`; with `error_of`, stop before the first that raises that error."""
        rows = state.rows
        if not self.backfits:
            return state
        shared = recut(rows, state.objective)
        shared = refit_shares(shared, state.objective, state.least_rows)
        objective = replace(state.objective, test_ridges=shared.tree.tests.level_ridge)
        steps = descend(shared, objective, moves_ramps=True, moves_leaves=self.refits)
        least = error_of(rows) if error_of else 0.0
        for step in chain([shared], islice(steps, n_steps)):
            error = error_of(step) if error_of else 0.0
            if error > least:
                break
            rows, least = step, error
        return state.moved_to(rows)
