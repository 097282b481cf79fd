"""A whole fit of one tree or sum, whose size the criterion or held-out rows choose."""

from dataclasses import replace
from functools import partial

from sklearn.utils import Bunch

from softwood.core.pruning import held_out_errors, pruning_path
from softwood.data.dataset import Dataset, FitData
from softwood.data.folds import weighted_folds
from softwood.fuzzy.fitting import Fit, Fitter
from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.pruning.path import FuzzyPath
from softwood.fuzzy.working.freezing import freeze
from softwood.fuzzy.working.passes import ForwardPass
from softwood.fuzzy.working.sample import LossFactory, Sample, prepare
from softwood.propagation.prediction import leaf_memberships

# Where held-out rows choose the size, tests are cheap and growth goes well past it.
_OVERGROWTH_PATIENCE = 3
# Local scores leave all backfitting to the end, where it takes this many steps.
_STEPS_AFTER_LOCAL_GROWTH = 30
# Bounds on the leaves have broken a subtree if they multiply its deviance by this much.
_BROKEN_FIT = 2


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
            settings, test_cost=0.0, size_cost=0.0, search_cost=0.0, patience=_OVERGROWTH_PATIENCE
        )
    fitter = replace(fitter, settings=settings)
    sample, _ = prepare(data.train, make_loss)

    def path_of(rows: Sample) -> FuzzyPath:
        state = fitter.grown(rows)
        return FuzzyPath(fitter.pruner(fitter.remove_void_tests(state)), sample.loss)

    sequence, scores = path_of(sample), None
    if by_criterion:
        scores = sequence.criteria()
    elif fitter.prunes:
        folds = [] if cv is None else weighted_folds(cv, random_state, data)
        scores = held_out_errors(
            sequence, data, folds, lambda fold: path_of(prepare(fold, make_loss)[0])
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
