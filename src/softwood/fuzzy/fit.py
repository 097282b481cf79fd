"""A whole fit: grow a tree that is too large, prune it, backfit it, and refit it on all rows."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.utils import Bunch

from softwood.core.pruning import pruning_path
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import weighted_folds
from softwood.fuzzy.backfitting import BackfittingMixin, HeldOutError, with_snapped_ramps
from softwood.fuzzy.freezing import freeze, gains
from softwood.fuzzy.growing import GrowingMixin
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.pruning import FuzzyPath, PruningMixin
from softwood.fuzzy.refitting import Fit, RefittingMixin
from softwood.fuzzy.sample import LossFactory, Sample, prepare
from softwood.fuzzy.state import State
from softwood.fuzzy.subsampling import Subsampler, is_worth_widening, max_rows
from softwood.propagation.prediction import leaf_memberships

# Where held-out rows choose the size, splits are cheap and growth goes well past it.
_OVERGROWTH_PATIENCE = 3
# Local scores leave all backfitting to the end, where it takes this many steps.
_STEPS_AFTER_LOCAL_GROWTH = 30


class Fitter(GrowingMixin, RefittingMixin, PruningMixin, BackfittingMixin):
    """Fits fuzzy trees to samples: a user's tree, a fold of it, or a forest's member."""

    def finish(self, state: State, whole: Sample, error_of: HeldOutError | None = None) -> Fit:
        """Backfit once more, remove what a reader could not use, and refit on all rows."""
        n_rows = max_rows(state.tree)
        if is_worth_widening(state.sample, n_rows):
            state = state.on_subsample(Subsampler.at(state.tree, whole).draw(n_rows))
        state = with_snapped_ramps(self.backfit(state, self.settings.final_steps, error_of))
        with_shares = self.backfits
        while True:
            state = self.remove_useless_splits(_by_importance(state))
            fit = self.refit_on_all_rows(state, whole, with_shares)
            # The refit's shrinking and shares can make further splits useless.
            state, with_shares = self.remove_useless_splits(fit.state), False
            if state.tree.has_splits_of(fit.state.tree):
                return fit


def fit_tree(
    fitter: Fitter, data: FitData, make_loss: LossFactory, cv: object, random_state: object
) -> tuple[Fit, Bunch]:
    """The finished tree and its pruning path. `cv` is None unless folds choose the size."""
    by_criterion = fitter.prunes and cv is None and data.validation is None
    fitter = _adjusted(fitter, by_criterion)
    sample, _ = prepare(data.train, make_loss)

    def grow_fold(fold: Dataset) -> FuzzyPath:
        return fitter.path(fitter.grow(prepare(fold, make_loss)[0]), sample.loss)

    path, scores = fitter.path(fitter.grow(sample), sample.loss), None
    if by_criterion:
        scores = path.criteria()
    elif fitter.prunes:
        folds = [] if cv is None else weighted_folds(cv, random_state, data)
        scores = path.held_out_errors(data, folds, grow_fold)
    sizes = pruning_path(path.n_leaves, path.training_errors, scores, sample.loss.error_unit)

    state = path.pruner.state
    if by_criterion and fitter.refits:
        state, sizes.chosen = fitter.prune_within_bounds(path, sizes.chosen)
        state = fitter.lift(state)
    elif sizes.chosen < len(path.subtrees) - 1:
        state = state.on(path.pruner.tree(path.subtrees[sizes.chosen]))

    error_of = None if data.validation is None else partial(_held_out_error, data.validation)
    fit = fitter.finish(state, sample, error_of)
    return fit.balanced(sample) if fitter.refits else fit, sizes


def _adjusted(fitter: Fitter, by_criterion: bool) -> Fitter:
    """The fitter with the settings that the user's options need."""
    settings = fitter.settings
    if fitter.scores_locally:
        settings = replace(settings, round_steps=0, final_steps=_STEPS_AFTER_LOCAL_GROWTH)
    if not by_criterion:
        settings = replace(
            settings, split_cost=0.0, size_cost=0.0, search_cost=0.0, patience=_OVERGROWTH_PATIENCE
        )
    return replace(fitter, settings=settings)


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


def _held_out_error(held_out: Dataset, rows: ForwardPass) -> float:
    output = leaf_memberships(freeze(rows), held_out.values) @ rows.tree.values
    loss = rows.sample.loss
    return loss.error(output.T, loss.encode(held_out.target), held_out.loss_weight())
