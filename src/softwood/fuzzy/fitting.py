"""The driver that interleaves the four stages, for a plain fit, a fold or a forest's member.

Rounds of growing, each followed by a few steps of backfitting, go on until the criterion stops
falling. Many rows are met gradually: a small tree is grown on a few thousand, the sample widens
with the tree or when growth stalls, and the pruned tree is polished on all of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np
from sklearn.utils import Bunch

from softwood.core.columns import Columns
from softwood.core.losses import Loss
from softwood.core.pruning import PruningMixin, pruning_path
from softwood.data.dataset import Dataset, FitData
from softwood.fuzzy.backfitting import BackfittingMixin
from softwood.fuzzy.criterion import criterion
from softwood.fuzzy.draft import Draft
from softwood.fuzzy.flow import Flow, Passage, Stream
from softwood.fuzzy.freezing import freeze
from softwood.fuzzy.growing import MOST_LEAVES, GrowingMixin, Search
from softwood.fuzzy.lookahead import with_best_pair
from softwood.fuzzy.prior import Prior
from softwood.fuzzy.refitting import RefittingMixin
from softwood.fuzzy.sample import Sample, prepare
from softwood.fuzzy.schedule import first_rows, polishing_plan, wider_rows
from softwood.fuzzy.screening import Ramps
from softwood.fuzzy.sequence import FuzzySequence, Pruner
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.tidying import narrowed, without_idle_tests
from softwood.propagation import prediction

# A full tree is worth regrowing while a round still removes this share of the deviance.
_HUNGER = 0.01


@dataclass(frozen=True, eq=False)
class Fit:
    """A draft on some rows, with the prior that goes with it."""

    flow: Flow
    prior: Prior

    @classmethod
    def of(cls, draft: Draft, sample: Sample, settings: Settings, ridge: float) -> "Fit":
        flow = Flow(draft, sample)
        return cls(flow, Prior.at(flow, settings, ridge))

    def on(self, draft: Draft, sample: Sample | None = None) -> "Fit":
        return Fit.of(draft, sample or self.flow.sample, self.prior.settings, self.prior.ridge)

    @cached_property
    def score(self) -> float:
        return criterion(self.flow, self.prior)


class FuzzyFittingMixin(GrowingMixin, RefittingMixin, PruningMixin, BackfittingMixin):
    """Fits a fuzzy tree. The host has what the four stages need, and `verbose`."""

    verbose: int

    def _fit_tree(
        self, data: FitData, make_loss: Callable[[Dataset], Loss], settings: Settings
    ) -> tuple[Fit, Bunch]:
        """The finished tree, with a prior at the weights of all rows, and its pruning path."""
        columns = data.train.columns
        by_criterion = self.pruning == "criterion" and data.validation is None
        if self._scores_locally:
            # Local scores do not see what the rest of the tree explains. They need a full tree to
            # prune from, and that is backfitted only at the end.
            settings = replace(
                settings, patience=MOST_LEAVES, round_steps=0, final_steps=30, regrowths=0
            )
        if not by_criterion:
            # Held-out rows choose the size, so growth must go well past it.
            settings = replace(settings, test_cost=settings.test_cost / 3)

        def grown_sequence(train: Dataset) -> tuple[Sample, Fit, FuzzySequence]:
            sample, _ = prepare(train, make_loss(train))
            best, last = self._grown(sample, settings)
            fit = best if by_criterion and not settings.prunes_last_round else last
            if not self._scores_locally:
                # Tests that only made up for unfinished ramps now show as useless.
                fit = self._settled(fit, settings.final_steps)
            if (draft := without_idle_tests(fit.flow)) is not fit.flow.draft:
                fit = fit.on(draft)
            return sample, fit, self._sequence(fit, columns)

        sample, fit, sequence = grown_sequence(data.train)
        scores = None
        if by_criterion:
            scores = sequence.criteria()
        elif self.pruning:
            scores = self._held_out_errors(sequence, data, lambda fold: grown_sequence(fold)[2])
        path = pruning_path(sequence.n_leaves, sequence.training_errors(), scores)
        path.train_error, path.pruning_error = map(
            sample.loss.in_error_units, (path.train_error, path.pruning_error)
        )
        if path.chosen < len(sequence.stages) - 1:
            fit = fit.on(sequence.pruner.draft(sequence.stages[path.chosen]))
        error = None
        if data.validation is not None:
            error = partial(_held_out_error, data.validation, fit)
        return self._finished(fit, sample, error), path

    def _grown(
        self, sample: Sample, settings: Settings, seed: int | np.random.Generator = 0
    ) -> tuple[Fit, Fit]:
        """The round with the best criterion, and the last round."""
        search = self._search(Ramps.of(sample, settings), np.random.default_rng(seed))
        leaf = Draft.single_leaf(sample.best_constant * (sample.offset is None))
        best = fit = Fit.of(leaf, first_rows(sample), settings, settings.ridge)
        idle_rounds, regrowths = 0, settings.regrowths if self.pruning and self.refit else 0
        is_hungry = False
        while True:
            n_rows, n_leaves = len(fit.flow.sample), fit.flow.draft.shape.n_leaves
            is_full = n_leaves >= search.most_leaves
            is_stalled = idle_rounds >= settings.patience and self.pruning is not None
            if rows := wider_rows(
                sample, n_rows, n_leaves, search.most_leaves, is_stalled, settings
            ):
                best = fit = self._settled(fit.on(best.flow.draft, rows), 1)
                idle_rounds = 0
            elif is_stalled or (is_full and not (regrowths and is_hungry)):
                return best, fit
            elif is_full:
                fit, regrowths = self._thinned(fit), regrowths - 1
            elif grown := self._next_round(fit, search):
                fit, idle_rounds = grown, idle_rounds + 1
                is_hungry = best.flow.deviance > (1 + _HUNGER) * fit.flow.deviance
                if fit.score < best.score or self.pruning is None:
                    best, idle_rounds = fit, 0
                self._report(fit.flow)
            elif self.pruning is None:
                return best, fit
            else:
                idle_rounds = settings.patience

    def _next_round(self, fit: Fit, search: Search) -> Fit | None:
        flow, is_global = fit.flow, not self._scores_locally
        equations = flow.equations if self.backfit and is_global else flow.leaf_equations
        prior = fit.prior.with_evidence(flow.draft, equations)
        fit, n_steps = Fit(flow, prior), prior.settings.round_steps
        grown = self._grow(flow, prior, equations, search)
        paired = None if grown and grown.pays else with_best_pair(flow, prior, search.most_leaves)
        if paired:
            return self._settled(fit.on(paired), n_steps, has_values=False)
        return self._settled(fit.on(grown.draft), n_steps, is_global) if grown else None

    def _settled(self, fit: Fit, n_steps: int, has_values: bool = True) -> Fit:
        """Backfit; first refit, unless growth has left values that backfitting can start from."""
        flow, prior = fit.flow, fit.prior
        if not (has_values and self.backfit and self.refit):
            flow = self._refit(flow, prior)
        flow = self._backfit(flow, prior, n_steps)
        return Fit(flow, Prior.at(flow, prior.settings, prior.ridge))

    def _thinned(self, fit: Fit) -> Fit:
        """Make room in a full tree, for better tests than its weakest."""
        pruner = Pruner(fit.flow, fit.prior, self.refit)
        *_, stage = islice(pruner.stages(), 2 + fit.flow.draft.shape.n_tests // 6)
        return self._settled(fit.on(pruner.draft(stage)), 0, has_values=False)

    def _sequence(self, fit: Fit, columns: Columns) -> FuzzySequence:
        # Only held-out rows need the frozen tree, and they come in many blocks.
        frozen = cache(partial(freeze, fit.flow, fit.prior, columns))

        def memberships(values: np.ndarray) -> np.ndarray:
            return prediction.leaf_memberships(frozen(), values)

        return FuzzySequence(Pruner(fit.flow, fit.prior, self.refit), memberships)

    def _finished(
        self, fit: Fit, sample: Sample, held_out_error: Callable[[Passage], float] | None = None
    ) -> Fit:
        """Polish on all rows, and tidy."""
        settings, ridge, grown_on = fit.prior.settings, fit.prior.ridge, fit.flow.sample
        flow: Passage = fit.flow
        for rows, n_steps in polishing_plan(sample, grown_on, flow.draft.shape.n_leaves, settings):
            flow = flow if rows is grown_on else Stream(flow.draft, rows)
            flow = self._backfit(flow, Prior.at(flow, settings, ridge), n_steps, held_out_error)
        if (draft := without_idle_tests(flow)) is not flow.draft:
            flow = type(flow)(draft, sample)
        prior = Prior.at(flow, settings, ridge).doubting_weak_tests(flow.draft, flow.leaf_equations)
        flow = self._refit(flow, prior)
        if self.refit:
            flow = flow.moved_to(narrowed(flow))
        self._report(flow)
        held = flow if isinstance(flow, Flow) else Flow(flow.draft, grown_on)
        return Fit(held, Prior.at(flow, settings, ridge))

    def _report(self, flow: Passage) -> None:
        if self.verbose:
            sample = flow.sample
            error = sample.loss.in_error_units(np.array(flow.deviance / sample.total_weight))
            n_leaves = flow.draft.shape.n_leaves
            print(f"{n_leaves:4} leaves on {len(sample):,} rows: training error {error:.5g}")


def _held_out_error(held_out: Dataset, like: Fit, flow: Passage) -> float:
    fit = like.on(flow.draft)
    tree = freeze(fit.flow, fit.prior, held_out.columns)
    # The draft's own values are still in the units of the loss.
    tree = replace(tree, value=fit.prior.means @ flow.draft.values)
    loss, output = flow.sample.loss, prediction.outputs(tree, held_out.values)
    return loss.deviance(output.T, loss.encode(held_out.target), held_out.loss_weight())
