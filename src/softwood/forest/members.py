"""The smooth part of each member of a forest: a sum of fuzzy trees, fitted on the member's bag."""

from dataclasses import dataclass, replace

import numpy as np

from softwood.core.tree import Tree
from softwood.fuzzy.fitting import Fitter
from softwood.fuzzy.growing.rounds import Search
from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.working.constraints import MOST_LEAVES, Constraints
from softwood.fuzzy.working.features import N_KNOTS, Feature
from softwood.fuzzy.working.passes import BlockedPass
from softwood.fuzzy.working.sample import Sample
from softwood.utils.threads import one_blas_thread

# Nobody reads a member, so it is free of the rules for true trees. Shrinking and averaging do the
# work of pruning, so it grows in a few large rounds.
REGRESSION = Settings(
    gap_penalty=0.0,
    size_cost=0.0,
    least_chi_square=0.0,
    share_steps=None,
    keeps_ramps_in_node=False,
    usual_width=1.3,
    selection_bias=1.5,
    test_cost=2.0,
    occam_cost=0.3,
    interaction_cost=1.5,
    output_cost=0.0,
    search_cost=0.3,
    growth_rate=1.0,
    regrowths=0,
    rows_per_leaf=200,
    round_steps=1,
    final_steps=1,
)
CLASSIFICATION = replace(REGRESSION, ridge=0.02, selection_bias=0.0, growth_rate=0.7, round_steps=2)

# A sum has room for this many leaves, and one more for each so many observations.
_FIRST_LEAVES, _ROWS_PER_LEAF = 12, 14
# Beyond this, boosting adds detail more cheaply.
_USUAL_MOST_LEAVES = 48
_KNOT_ROWS = 2000


class _MemberFitter(Fitter):
    def grow(self, state: State, search: Search) -> tuple[State, bool] | None:
        """Offer all features at first, and after a round that may have failed for lack of one."""
        if not len(state.tree.tests):
            state = _with_feature_share(state, 1.0)
        grown = super().grow(state, search)
        if grown is None and state.settings.feature_share < 1:
            grown = super().grow(_with_feature_share(state, 1.0), search)
        if grown is None:
            return None
        larger, pays = grown
        return _with_feature_share(larger, self.settings.feature_share if pays else 1.0), pays


def _with_feature_share(state: State, share: float) -> State:
    settings = replace(state.settings, feature_share=share)
    return replace(state, objective=replace(state.objective, settings=settings))


@dataclass(frozen=True)
class SmoothFitter:
    """All that a worker needs to fit the sum of any member."""

    sample: Sample
    bags: np.ndarray
    settings: Settings
    most_leaves: int | None
    monotonic: np.ndarray
    seed: int

    def fit(self, member: int) -> tuple[Tree, np.ndarray]:
        """A member's sum, and its (n_outputs, n_rows) output on the whole sample."""
        generator = np.random.default_rng([self.seed, 2, member])
        rows = _with_random_knots(self._bag(member), generator)
        affordable = min(_FIRST_LEAVES + rows.n_observations // _ROWS_PER_LEAF, rows.n_observations)
        n_leaves = min(self.most_leaves or _USUAL_MOST_LEAVES, int(affordable))
        constraints = Constraints(n_leaves, MOST_LEAVES, min_rows=1, monotonic=self.monotonic)
        fitter = _MemberFitter(self.settings, constraints)
        with one_blas_thread():
            fit = fitter.finished(fitter.grown(rows, generator), rows)
            return fit.frozen(), BlockedPass(fit.state.tree, self.sample).output

    def _bag(self, member: int) -> Sample:
        kept = np.flatnonzero(self.bags[member])
        rows, parts = self.sample.take(kept), self.bags[member, kept]
        return replace(rows, weight=rows.weight * parts, counts=rows.counts * parts)


def _with_random_knots(sample: Sample, generator: np.random.Generator) -> Sample:
    """Members that try different ramps make different errors."""
    features = list(sample.inputs.features)
    for index, numbers in enumerate(sample.inputs.numbers):
        features[index] = _with_knots_among(features[index], numbers[:_KNOT_ROWS], generator)
    return replace(sample, inputs=replace(sample.inputs, features=features))


def _with_knots_among(
    feature: Feature, numbers: np.ndarray, generator: np.random.Generator
) -> Feature:
    distinct = np.unique(numbers).astype(np.float64)
    if len(distinct) <= N_KNOTS:
        return feature
    inner = (np.arange(N_KNOTS - 2) + generator.random(N_KNOTS - 2)) / (N_KNOTS - 2)
    levels = 0.005 + 0.99 * np.concatenate([[0], inner, [1]])
    return replace(feature, knots=distinct[(levels * len(distinct)).astype(int)])
