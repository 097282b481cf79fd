"""The driver that interleaves the four stages, for a tree, a fold of it, or a forest's member.

Rounds of growing, each followed by a few steps of backfitting, go on until no split pays. A large
table is met gradually: the subsample widens with the tree, and whenever growth stalls, until it has
all rows or all that could show a split worth having. The pruned tree is backfitted again, and its
leaves are refitted on all rows.

The covariance of a fitted tree's leaves and ramps, with its structure taken as given.

It is the inverse of the objective's Gauss-Newton matrix, in the parameters that
`softwood.uncertainty.standard_errors` describes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import numpy as np
from sklearn.utils import Bunch

from softwood.core.pruning import pruning_path
from softwood.core.tree import Tree
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import weighted_folds
from softwood.fuzzy.backfitting import BackfittingMixin, HeldOutError
from softwood.fuzzy.constraints import Constraints
from softwood.fuzzy.freezing import freeze, gains
from softwood.fuzzy.growing import GrowingMixin, Search
from softwood.fuzzy.objective import Objective
from softwood.fuzzy.passes import BlockedPass, ForwardPass, Pass
from softwood.fuzzy.pruning import FuzzyPath, PruningMixin
from softwood.fuzzy.refitting import RefittingMixin
from softwood.fuzzy.sample import LossFactory, Sample, prepare, snapped
from softwood.fuzzy.screening import Ramps
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.shares import refit_shares
from softwood.fuzzy.solver import Cholesky
from softwood.fuzzy.state import State
from softwood.fuzzy.subsampling import (
    Subsampler,
    first_rows,
    is_worth_subsampling,
    is_worth_widening,
    max_rows,
    rows_wanted,
)
from softwood.fuzzy.tree import WorkingTree
from softwood.propagation.prediction import leaf_memberships

# A full tree grows again while that removes this share of the deviance.
_REGROWTH_GAIN = 0.01
# Growth resumes if finishing the ramps leaves under this share of it, since they hid splits.
_UNFINISHED = 0.85

# Where held-out rows choose the size, splits are cheap and growth goes well past it.
_OVERGROWTH_PATIENCE = 3
# Local scores leave all backfitting to the end, where it takes this many steps.
_STEPS_AFTER_LOCAL_GROWTH = 30
# Bounds on the leaves have broken a subtree if they multiply its deviance by this much.
_BROKEN_FIT = 2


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
        n_rows = max_rows(state.tree)
        if is_worth_widening(state.sample, n_rows):
            state = self._on_rows(state, Subsampler.at(state.tree, whole).draw(n_rows))
        if self.settings.final_steps:
            state = self.settled(state, self.settings.final_steps, error_of)
        state, with_shares = _snapped(state), self.backfits
        while True:
            fit = self._refitted(self.remove_void_splits(_by_importance(state)), whole, with_shares)
            state, with_shares = self.remove_void_splits(fit.state), False
            if state.tree.splits is fit.state.tree.splits:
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
        """Finish the ramps, so that splits which only made up for them show as useless."""
        return state if self.scores_locally else self.settled(state, self.settings.final_steps)

    def _regrown(self, state: State, whole: Sample, search: Search) -> State:
        """Trade a full tree's weakest splits for better ones."""
        # A tree that had to widen its subsample to fill up has only faint splits left to find.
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
        """Set the shares and the leaves on all rows, with each split shrunk for its selection."""
        objective = state.objective
        rows: Pass = state.rows
        if state.sample.inclusion is not None:
            dispersion = objective.dispersion / state.noise.inflation
            objective = replace(objective, dispersion=dispersion)
            rows = BlockedPass(state.tree, replace(whole, loss=state.sample.loss), rows.gap_matrix)
        if with_shares:
            rows = refit_shares(rows, objective, state.min_leaf_rows, is_last=True)
        objective = replace(objective, split_ridges=rows.tree.splits.level_ridge)
        if self.settings.selection_bias and len(state.tree.splits):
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
    splits, ramps = state.tree.splits, state.rows.ramps
    start, width = splits.start.copy(), splits.width.copy()
    start[ramps], width[ramps] = snapped(
        state.sample, splits.feature[ramps], start[ramps], width[ramps]
    )
    return replace(
        state, rows=state.rows.moved_to(state.tree.with_splits(start=start, width=width))
    )


def _by_importance(state: State) -> State:
    """Put the trees of a sum in order of what they account for."""
    tree, topology = state.tree, state.tree.topology
    if len(topology.roots) == 1:
        return state
    importances = np.bincount(topology.tree_of[: topology.n_splits], gains(state.rows))
    order = np.argsort(-importances.astype(np.float32), kind="stable")
    if (order == np.arange(len(order))).all():
        return state
    # The first tree carries the baseline.
    baseline = state.objective.contrasts[topology.n_splits] @ tree.values
    moved = np.subtract(*topology.below[[topology.roots[order[0]], 0]], dtype=float)
    return state.on(
        tree.with_values(tree.values + np.outer(moved, baseline)).reordered(order.tolist())
    )


def fit_tree(
    fitter: Fitter, data: FitData, make_loss: LossFactory, cv: object, random_state: object
) -> tuple[Fit, Bunch]:
    """The finished tree and its pruning path. `cv` is None unless folds choose the size."""
    by_criterion = fitter.prunes and cv is None and data.validation is None
    settings = fitter.settings
    if fitter.scores_locally:
        settings = replace(settings, round_steps=0, final_steps=_STEPS_AFTER_LOCAL_GROWTH)
    if not by_criterion:
        settings = replace(
            settings, split_cost=0.0, size_cost=0.0, search_cost=0.0, patience=_OVERGROWTH_PATIENCE
        )
    fitter = replace(fitter, settings=settings)
    sample, _ = prepare(data.train, make_loss)

    def path_of(rows: Sample) -> FuzzyPath:
        state = fitter.grown(rows)
        return FuzzyPath(fitter.pruner(fitter.remove_void_splits(state)), sample.loss)

    sequence, scores = path_of(sample), None
    if by_criterion:
        scores = sequence.criteria()
    elif fitter.prunes:
        folds = [] if cv is None else weighted_folds(cv, random_state, data)
        scores = sequence.held_out_errors(
            data, folds, lambda fold: path_of(prepare(fold, make_loss)[0])
        )
    path = pruning_path(sequence.n_leaves, sequence.training_errors, scores, sample.loss.error_unit)
    state = sequence.pruner.state
    if by_criterion and fitter.refits:
        state, path.chosen = _safely_pruned(fitter, sequence, path.chosen)
        state = fitter.lift(state, partial(fitter.settled, n_steps=2))
    elif path.chosen < len(sequence.subtrees) - 1:
        state = state.on(sequence.pruner.tree(sequence.subtrees[path.chosen]))
    error_of = None if data.validation is None else partial(_held_out_error, data.validation)
    fit = fitter.finished(state, sample, error_of)
    return fit.balanced(sample) if fitter.refits else fit, path


def _safely_pruned(fitter: Fitter, sequence: FuzzyPath, chosen: int) -> tuple[State, int]:
    """The chosen subtree, settled; or a larger one, if it needed leaves beyond their bounds."""
    pruner, last = sequence.pruner, len(sequence.subtrees) - 1
    grown = pruner.state
    while chosen < last:
        subtree = sequence.subtrees[chosen]
        state = fitter.settled(grown.on(pruner.tree(subtree)), 1)
        rise = (state.rows.deviance - grown.rows.deviance) / grown.objective.dispersion
        saved = pruner.cost(sequence.subtrees[last]) - pruner.cost(subtree)
        if rise <= saved or state.rows.deviance < _BROKEN_FIT * subtree.deviance:
            return state, chosen
        chosen = (chosen + last + 1) // 2
    return fitter.settled(grown, 1), last


def _held_out_error(held_out: Dataset, rows: ForwardPass) -> float:
    output = leaf_memberships(freeze(rows), held_out.values) @ rows.tree.values
    loss = rows.sample.loss
    return loss.error(output.T, loss.encode(held_out.target), held_out.loss_weight())


def covariances(fit: Fit, tree: Tree, with_ramps: bool) -> tuple[np.ndarray, np.ndarray]:
    """The standard error of each split's position, and a root of each output's covariance."""
    rows = fit.state.rows
    # The gap penalty is no evidence about the leaves.
    objective = replace(fit.objective, gap_weights=None)
    factors = Cholesky.stable(objective.system(rows, rows.equations), 1e-5)
    n_leaves, n_splits, n_ramps = len(tree.leaves), len(tree.splits), len(rows.ramps)
    # A ramp's shift moves the share at both ends, and its steepening moves them apart.
    of_split = np.eye(n_splits)[rows.ramps]
    of_ramps = np.block([[of_split / 2, -of_split], [of_split / 2, of_split]])
    shifts = factors.whiten(0, np.zeros((n_leaves, n_splits)), of_ramps[:, :n_splits])
    width = tree.width[tree.splits]
    position_std = np.where(width > 0, width * np.linalg.norm(shifts, axis=0), np.nan)

    size = n_leaves + 2 * n_splits if with_ramps else n_leaves
    of_ramps = np.hstack([np.zeros((2 * n_ramps, n_leaves)), of_ramps])[:, :size]
    scale = rows.sample.loss.scale
    roots = np.zeros((len(scale), size, size))
    for output, root in enumerate(roots):
        whitened = factors.whiten(output, np.eye(n_leaves, size), of_ramps)
        if not with_ramps:
            whitened = np.asarray(np.linalg.qr(whitened, mode="r"))
        root[: len(whitened)] = whitened
        root[:, :n_leaves] *= scale[output]
    # Of two classes' probabilities, each is one less the other.
    return position_std, roots.repeat(tree.value.shape[1] // len(roots), axis=0)
