"""The driver that interleaves the four stages, for a tree, a fold of it, or a forest's member.

Rounds of growing, each followed by a few steps of backfitting, go on until no test pays. A large
table is met gradually: the subsample widens with the tree, and whenever growth stalls, until it has
all rows or all that could show a test worth having. The pruned tree is backfitted again, and its
leaves are refitted on all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from softwood.core.tree import Tree
from softwood.fuzzy.backfitting import BackfittingMixin, HeldOutError
from softwood.fuzzy.growing.mixin import GrowingMixin
from softwood.fuzzy.growing.rounds import Search
from softwood.fuzzy.growing.screening import Ramps
from softwood.fuzzy.optimiser.objective import Objective
from softwood.fuzzy.optimiser.shares import refit_shares
from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.pruning.mixin import PruningMixin
from softwood.fuzzy.refitting import RefittingMixin
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.working.constraints import Constraints
from softwood.fuzzy.working.freezing import freeze, gains
from softwood.fuzzy.working.passes import BlockedPass, ForwardPass, Pass
from softwood.fuzzy.working.sample import Sample
from softwood.fuzzy.working.subsampling import (
    Subsampler,
    first_rows,
    is_worth_subsampling,
    is_worth_widening,
    most_rows,
    rows_wanted,
)
from softwood.fuzzy.working.supports import snapped
from softwood.fuzzy.working.tree import WorkingTree

# A full tree grows again while that removes this share of the deviance.
_REGROWTH_GAIN = 0.01
# Growth resumes if finishing the ramps leaves under this share of it, since they hid tests.
_UNFINISHED = 0.85


class Stop(Enum):
    """Why growth on one set of rows ended."""

    STALLED = auto()
    FULL = auto()
    OUTGROWN = auto()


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


@dataclass(frozen=True)
class Fitter(GrowingMixin, RefittingMixin, PruningMixin, BackfittingMixin):
    """Fits fuzzy trees to samples. `report` is told of the state after each round."""

    settings: Settings
    constraints: Constraints
    refits: bool = True
    backfits: bool = True
    prunes: bool = True
    scores_locally: bool = False
    report: Callable[[State], None] | None = None

    def grown(self, whole: Sample, seed: int | np.random.Generator = 0) -> State:
        """A tree that is somewhat too large, on as many rows as its growth needed."""
        search = Search(Ramps.of(whole.inputs, self.settings), np.random.default_rng(seed))
        leaf, sample, subsampler = WorkingTree.single_leaf(whole.best_constant), whole, None
        n_rows: float = first_rows(whole, self.constraints.max_leaves)
        if is_worth_subsampling(whole, n_rows):
            subsampler = Subsampler.at(leaf, whole)
            sample = subsampler.draw(n_rows)
        state = State.of(leaf, sample, self.settings, self.constraints, self.settings.ridge)
        while True:
            state, stop = self._grow_on_sample(state, whole, search)
            if stop is Stop.FULL:
                return self._matured(self._regrown(state, whole, search))
            if stop is Stop.STALLED:
                if not self._can_widen(state, whole):
                    before, state = state.rows.deviance, self._matured(state)
                    # The deviance of classes that can be separated falls without end.
                    has_settled = whole.loss.has_fixed_dispersion
                    if has_settled or state.rows.deviance >= _UNFINISHED * before:
                        return state
                    continue
                state = self.pruned(state)
                subsampler = Subsampler.at(state.tree, whole)
            assert subsampler is not None
            n_rows = self._rows_wanted(state, whole, stop is Stop.STALLED)
            state = self.settled(self._on_rows(state, subsampler.draw(n_rows)), 1)

    def settled(self, state: State, n_steps: int, error_of: HeldOutError | None = None) -> State:
        """Backfit; first refit, unless backfitting can start from the leaves as they are."""
        if self.scores_locally or not (self.backfits and self.refits and n_steps):
            state = state.moved_to(self.refit(state.rows, state.objective))
        return self.backfit(state, n_steps, error_of)

    def pruned(self, state: State) -> State:
        """The subtree with the least criterion."""
        pruner = self.pruner(state)
        return state.on(pruner.tree(min(pruner.subtrees(), key=pruner.criterion)))

    def finished(self, state: State, whole: Sample, error_of: HeldOutError | None = None) -> Fit:
        """Backfit once more, remove what a reader could not use, and refit on all rows."""
        n_rows = most_rows(state.tree)
        if is_worth_widening(state.sample, n_rows):
            state = self._on_rows(state, Subsampler.at(state.tree, whole).draw(n_rows))
        if self.settings.final_steps:
            state = self.settled(state, self.settings.final_steps, error_of)
        state, with_shares = _snapped(state), self.backfits
        while True:
            fit = self._refitted(self.remove_void_tests(_by_importance(state)), whole, with_shares)
            state, with_shares = self.remove_void_tests(fit.state), False
            if state.tree.tests is fit.state.tree.tests:
                return fit

    def _grow_on_sample(self, state: State, whole: Sample, search: Search) -> tuple[State, Stop]:
        n_idle_rounds = 0
        while state.tree.topology.n_leaves < self.constraints.max_leaves:
            if self._is_outgrown(state, whole):
                return state, Stop.OUTGROWN
            grown = self.grow(state, search)
            if grown is None:
                return state, Stop.STALLED
            larger, pays = grown
            n_idle_rounds = 0 if pays else n_idle_rounds + 1
            patience = 0 if self._can_widen(state, whole) else self.settings.patience
            if n_idle_rounds > patience and self.prunes and not self.scores_locally:
                return state, Stop.STALLED
            state = _adapted(self.settled(larger, self.settings.round_steps))
            if self.report:
                self.report(state)
        return state, Stop.FULL

    def _matured(self, state: State) -> State:
        """Finish the ramps, so that tests which only made up for them show as useless."""
        return state if self.scores_locally else self.settled(state, self.settings.final_steps)

    def _regrown(self, state: State, whole: Sample, search: Search) -> State:
        """Trade a full tree's weakest tests for better ones."""
        # A tree that had to widen its subsample to fill up has only faint tests left to find.
        has_more = state.sample.n_drawn < 2 * self._rows_wanted(state, whole, is_stalled=False)
        may_regrow = self.prunes and not self.scores_locally and has_more
        for _ in range(self.settings.regrowths if may_regrow else 0):
            thinned = self.settled(self.thin(state), 0)
            regrown, _ = self._grow_on_sample(thinned, whole, search)
            gain = 1 - regrown.rows.deviance / (state.rows.deviance + 1e-30)
            state = regrown if gain > 0 else state
            if gain < _REGROWTH_GAIN:
                break
        return state

    def _rows_wanted(self, state: State, whole: Sample, is_stalled: bool) -> float:
        return rows_wanted(state.rows, whole, self.settings.rows_per_leaf, is_stalled)

    def _is_outgrown(self, state: State, whole: Sample) -> bool:
        return is_worth_widening(state.sample, self._rows_wanted(state, whole, is_stalled=False))

    def _can_widen(self, state: State, whole: Sample) -> bool:
        return is_worth_widening(state.sample, self._rows_wanted(state, whole, is_stalled=True))

    def _on_rows(self, state: State, sample: Sample) -> State:
        return state.on(state.tree, replace(sample, loss=state.sample.loss))

    def _refitted(self, state: State, whole: Sample, with_shares: bool) -> Fit:
        """Set the shares and the leaves on all rows, with each test shrunk for its selection."""
        objective = state.objective
        rows: Pass = state.rows
        if state.sample.inclusion is not None:
            dispersion = objective.dispersion / state.noise.inflation
            objective = replace(objective, dispersion=dispersion)
            rows = BlockedPass(state.tree, replace(whole, loss=state.sample.loss), rows.gap_matrix)
        if with_shares:
            rows = refit_shares(rows, objective, state.least_rows, is_last=True)
        objective = replace(objective, test_ridges=rows.tree.tests.level_ridge)
        if self.settings.selection_bias and len(state.tree.tests):
            noise = self.pruner(state).noise
            objective = objective.with_shrinkage(rows, noise)
        rows = self.refit(rows, objective)
        held = rows if isinstance(rows, ForwardPass) else state.rows.moved_to(rows.tree)
        return Fit(replace(state, rows=held), objective, rows.leaf_weights)


def _adapted(state: State) -> State:
    sample = state.sample
    loss = sample.loss.adapted(state.rows.output, sample.target, sample.weight)
    return state if loss is sample.loss else state.on(state.tree, replace(sample, loss=loss))


def _snapped(state: State) -> State:
    """Put the ends of ramps on values of the data, which read better."""
    tests, ramps = state.tree.tests, state.rows.ramps
    start, width = tests.start.copy(), tests.width.copy()
    start[ramps], width[ramps] = snapped(
        state.sample, tests.feature[ramps], start[ramps], width[ramps]
    )
    return replace(state, rows=state.rows.moved_to(state.tree.with_tests(start=start, width=width)))


def _by_importance(state: State) -> State:
    """Put the trees of a sum in order of what they account for."""
    tree, topology = state.tree, state.tree.topology
    if len(topology.roots) == 1:
        return state
    importances = np.bincount(topology.tree_of[: topology.n_tests], gains(state.rows))
    order = np.argsort(-importances.astype(np.float32), kind="stable")
    if (order == np.arange(len(order))).all():
        return state
    # The first tree carries the baseline.
    baseline = state.objective.contrasts[topology.n_tests] @ tree.values
    moved = np.subtract(*topology.below[[topology.roots[order[0]], 0]], dtype=float)
    return state.on(
        tree.with_values(tree.values + np.outer(moved, baseline)).reordered(order.tolist())
    )
