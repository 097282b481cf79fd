"""Backfitting: the ramps, the shares and the leaves together."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from softwood.fuzzy.objective import Objective, narrowness
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.sample import in_order, snapped
from softwood.fuzzy.shares import refit_shares
from softwood.fuzzy.solver import descend
from softwood.fuzzy.state import Stages, State

HeldOutError = Callable[[ForwardPass], float]


class BackfittingMixin(Stages):
    """Tunes the splits. Without `refits`, the leaves stay where they are."""

    def backfit(self, state: State, n_steps: int, error_of: HeldOutError | None = None) -> State:
        """Take up to `n_steps`; with `error_of`, stop before the first that raises that error."""
        if self.scores_locally or not (self.backfits and self.refits and n_steps):
            # Otherwise the steps themselves fit the leaves.
            state = state.moved_to(self.refit(state.rows, state.objective))
        if not self.backfits:
            return state
        rows = state.rows
        shared = recut(rows, state.objective)
        shared = refit_shares(shared, state.objective, state.min_leaf_rows)
        objective = state.objective.with_ridges_of(shared)
        steps = descend(shared, objective, moves_ramps=True, moves_leaves=self.refits)
        min_error = error_of(rows) if error_of else 0.0
        for step in chain([shared], islice(steps, n_steps)):
            error = error_of(step) if error_of else 0.0
            if error > min_error:
                break
            rows, min_error = step, error
        return state.moved_to(rows)


def recut(rows: ForwardPass, objective: Objective) -> ForwardPass:
    """Move narrow ramps to the best sharp cut, which descent cannot do: few rows lie on them.

    With the leaves held, the output is linear in a split's share. So each row's loss for going
    wholly left and wholly right is known to second order, and cumulative sums give every cut's.
    """
    splits, sample = rows.tree.splits, rows.sample
    narrow = np.flatnonzero(objective.is_narrow(rows))
    if not len(narrow):
        return rows
    at, each = rows.ramps[narrow], np.arange(len(narrow))
    shares, (gradients, quadratic) = rows.shares[at], rows.share_derivatives(at)
    linear = 2 * gradients
    going_right = (1 - shares) * (linear + (1 - shares) * quadratic)
    if sample.inputs.missing is not None:
        going_right *= ~sample.inputs.missing[splits.feature[at]]
    left_less_right = (2 * shares - 1) * quadratic - linear
    rises = in_order(sample, splits.feature[at], left_less_right).cumsum(axis=1)[:, :-1]
    numbers = sample.inputs.sorted_numbers(splits.feature[at])
    low, high = objective.low[narrow, None], objective.high[narrow, None]
    is_cut = (
        (numbers[:, 1:] > numbers[:, :-1]) & (numbers[:, :-1] >= low) & (numbers[:, 1:] <= high)
    )
    rises[~is_cut] = np.inf
    cut = rises.argmin(axis=1)
    start, width = splits.start.copy(), splits.width.copy()
    new_width = np.maximum(numbers[each, cut + 1].astype(float) - numbers[each, cut], 1e-30)
    rise = (rises[each, cut] + going_right.sum(axis=1)) / objective.dispersion
    before, after = narrowness(np.array([width[at], new_width]), (high - low).T, objective.settings)
    rise += objective.settings.narrow_cost * (after - before)
    pays = rise < -1
    if not pays.any():
        return rows
    start[at[pays]], width[at[pays]] = numbers[each, cut][pays], new_width[pays]
    trial = rows.moved_to(rows.tree.with_splits(start=start, width=width))
    return trial if objective(trial) < objective(rows) else rows


def with_snapped_ramps(state: State) -> State:
    """Put the ends of ramps on values of the data, which read better."""
    splits, ramps = state.tree.splits, state.rows.ramps
    start, width = splits.start.copy(), splits.width.copy()
    start[ramps], width[ramps] = snapped(
        state.sample, splits.feature[ramps], start[ramps], width[ramps]
    )
    return replace(
        state, rows=state.rows.moved_to(state.tree.with_splits(start=start, width=width))
    )
