"""Growing: each round adds a share more tests, chosen on membership-weighted rows."""

from dataclasses import dataclass

import numpy as np

from softwood.fuzzy.candidates import Candidates
from softwood.fuzzy.criterion import costs_of_tests, leniency, novelty_costs
from softwood.fuzzy.draft import NEW_ROOT, Draft, Graft, grafted
from softwood.fuzzy.flow import Flow, NormalEquations
from softwood.fuzzy.prior import Prior
from softwood.fuzzy.refitting import local_means
from softwood.fuzzy.rescoring import Rescoring
from softwood.fuzzy.screening import Ramps, screen

MOST_LEAVES = 1024
_LEAF_PROBES, _INNER_PROBES, _ROOT_PROBES = 24, 4, 4
_FEATURES_PER_PROBE = 2
_LEAST_GAIN = 1e-6


@dataclass(frozen=True)
class Search:
    """What all rounds of one fit share. `generator` draws the features that a round may use."""

    ramps: Ramps
    most_leaves: int
    most_trees: int
    generator: np.random.Generator


@dataclass(frozen=True)
class Round:
    """A grown draft, and whether any of its new tests was expected to pay its cost."""

    draft: Draft
    pays: bool


class GrowingMixin:
    """Adds tests. The host has `max_leaf_nodes`, `max_trees`, `split_score` and `refit`."""

    max_leaf_nodes: int | None
    max_trees: int | None
    split_score: str
    refit: bool

    @property
    def _scores_locally(self) -> bool:
        # A global residual is of no use to leaves that are not fitted together.
        return self.split_score == "local" or not self.refit

    def _search(self, ramps: Ramps, generator: np.random.Generator) -> Search:
        limits = self.max_leaf_nodes or MOST_LEAVES, self.max_trees or MOST_LEAVES
        return Search(ramps, *limits, generator)

    def _grow(
        self, flow: Flow, prior: Prior, equations: NormalEquations, search: Search
    ) -> Round | None:
        """None if no test gains anything."""
        if not flow.sample.features:
            return None
        if self._scores_locally:
            return grow_locally(flow, prior, search)
        return grow_globally(flow, prior, equations, search)


def grow_globally(
    flow: Flow, prior: Prior, equations: NormalEquations, search: Search
) -> Round | None:
    """Score tests against the residual of the whole model."""
    sample, shape = flow.sample, flow.draft.shape
    residual, curvature = (part / prior.dispersion for part in flow.derivatives)
    nodes, outputs, n_closed = _probes(flow, search)
    # The first root's membership is one everywhere, like that of a new root.
    memberships = flow.memberships[np.maximum(nodes, 0)]
    pulls, stiffness = memberships * residual[outputs], memberships * curvature[outputs]
    stiffness *= memberships
    found = screen(sample, search.ramps, pulls, stiffness, prior.ridge, n_closed)
    novelty, n_wanted = _novelty(flow, prior), _round_size(flow, prior, search)
    entries = _short_list(found.gain - novelty[:, None], nodes, prior, search)[: 12 + 3 * n_wanted]
    if not len(entries):
        return None
    candidates = Candidates.of(sample, search.ramps, found, nodes, entries)
    scores = Rescoring(flow, prior, equations, candidates, memberships[entries % len(nodes)])
    costs = costs_of_tests(prior.settings, sample, candidates.feature, candidates.freedom)
    costs += candidates.ramp_cost
    factor = leniency(flow, prior.settings)
    grafts: list[Graft] = []
    is_free, pays = np.ones(len(entries), dtype=bool), False
    n_leaves, n_trees = shape.n_leaves, len(shape.roots)
    while len(grafts) < n_wanted and n_leaves < search.most_leaves:
        if n_trees == search.most_trees or n_leaves + 2 > search.most_leaves:
            is_free &= candidates.node != NEW_ROOT
        gains = scores.gains()
        profits = gains - factor * (costs + novelty[candidates.feature])
        # A test at a leaf may open the way for others, and is easily pruned; an inner one is not.
        allowed = is_free & (np.where(scores.is_inner, profits, gains) > _LEAST_GAIN)
        if not allowed.any():
            break
        best = _first_best(np.where(allowed, profits, -np.inf))
        grafts.append(graft := scores.take(best))
        pays, novelty[graft.feature], is_free[best] = pays or profits[best] > 0, 0, False
        if starts_tree := graft.node == NEW_ROOT:
            n_trees += 1
        else:
            is_free &= candidates.node != graft.node
        n_leaves += 1 + starts_tree
    values = scores.values.clip(sample.loss.lower, sample.loss.upper)
    return Round(grafted(flow.draft.with_values(values), grafts), pays) if grafts else None


def grow_locally(flow: Flow, prior: Prior, search: Search) -> Round | None:
    """Score each leaf's tests by the variance that they remove from its own fuzzy set of rows."""
    sample, draft = flow.sample, flow.draft
    masses = flow.at_leaves * sample.weight
    offsets = sample.target - local_means(flow).astype(masses.dtype)[:, :, None]
    spreads = np.einsum("ln,lcn->lc", masses, offsets * offsets)
    leaves, outputs = np.arange(len(masses)), spreads.argmax(axis=1)
    masses /= max(spreads.max(axis=1).sum() / sample.total_weight, 1e-12)
    pulls = masses * offsets[leaves, outputs]
    found = screen(sample, search.ramps, pulls, masses, prior.ridge, len(leaves))
    gains = found.gain.max(axis=0)
    chosen = np.argsort(-gains, kind="stable")[: _round_size(flow, prior, search)]
    chosen = chosen[spreads.max(axis=1)[chosen] > _LEAST_GAIN]
    chosen = chosen[np.isfinite(gains[chosen])]
    if not len(chosen):
        return None
    entries = found.gain.argmax(axis=0)[chosen] * len(leaves) + chosen
    candidates = Candidates.of(sample, search.ramps, found, leaves + draft.shape.n_tests, entries)
    grafts = [candidates.graft(index, draft.values[leaf]) for index, leaf in enumerate(chosen)]
    return Round(grafted(draft, grafts), gains.max() > prior.settings.test_cost)


def _probes(flow: Flow, search: Search) -> tuple[np.ndarray, np.ndarray, int]:
    """The nodes and outputs with the most left to explain, and how many are not inner nodes."""
    shape, residual = flow.draft.shape, flow.derivatives[0]
    n_outputs, n_tests = len(residual), shape.n_tests
    unexplained = (flow.memberships @ (residual * residual / flow.sample.weight).T).ravel()
    order = np.argsort(-unexplained, kind="stable")
    at_leaves = order[order >= n_tests * n_outputs][: max(_LEAF_PROBES, n_tests // 3)]
    has_room = len(shape.roots) < search.most_trees and shape.n_leaves + 2 <= search.most_leaves
    if n_tests and has_room:
        # A new tree adds a main effect more plainly than a test above an inner node does.
        probes = np.append(order[order < n_outputs][:_ROOT_PROBES] - n_outputs, at_leaves)
        return *np.divmod(probes, n_outputs), len(probes)
    probes = np.append(at_leaves, order[order < n_tests * n_outputs][:_INNER_PROBES])
    return *np.divmod(probes, n_outputs), len(at_leaves)


def _novelty(flow: Flow, prior: Prior) -> np.ndarray:
    """What the first use of each feature would cost now."""
    is_new = np.ones(len(flow.sample.features), dtype=bool)
    is_new[flow.draft.feature] = False
    n_used = len(is_new) - is_new.sum()
    # The more often the tests have come back to the same features, the less likely a new one is.
    habit = np.log((len(flow.draft.feature) + 1) / (n_used + 1)) * prior.settings.habit_cost
    return (novelty_costs(prior.settings, flow.sample)[n_used] + habit) * is_new


def _round_size(flow: Flow, prior: Prior, search: Search) -> int:
    shape = flow.draft.shape
    wanted = max(int(np.ceil(prior.settings.growth_rate * shape.n_tests)), 1)
    return min(wanted, search.most_leaves - shape.n_leaves)


def _short_list(gain: np.ndarray, nodes: np.ndarray, prior: Prior, search: Search) -> np.ndarray:
    """The flat entries of each probe's best few features, best first."""
    if (share := prior.settings.feature_share) < 1:
        n_hidden = int(len(gain) * (1 - share))
        gain[search.generator.permutation(len(gain))[:n_hidden]] = -np.inf
    # Rounded, so that features which split the rows alike tie in any units, and the first wins.
    ranked = -gain.astype(np.float32)
    is_listed = np.zeros(gain.shape, dtype=bool)
    best = ranked.argsort(axis=0, kind="stable")[:_FEATURES_PER_PROBE]
    is_listed[best, np.arange(len(nodes))] = True
    is_listed[:, nodes == NEW_ROOT] = True
    entries = np.flatnonzero(is_listed & np.isfinite(gain))
    return entries[ranked.ravel()[entries].argsort(kind="stable")]


def _first_best(scores: np.ndarray) -> int:
    return int(np.argmax(scores >= scores.max() - 1e-6 * abs(scores.max())))
