"""One round of growth: screen all features, rescore a short list, and take the best greedily."""

from dataclasses import dataclass

import numpy as np

from softwood.fuzzy.criterion import first_use_costs
from softwood.fuzzy.growing.candidates import Candidates, cut_candidates, screened_candidates
from softwood.fuzzy.growing.probing import global_probes, local_probes
from softwood.fuzzy.growing.rescoring import Rescoring
from softwood.fuzzy.growing.screening import Probes, Ramps, screen, screen_cuts
from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.working.passes import NormalEquations, right_shares, values_read
from softwood.fuzzy.working.tree import NEW_ROOT, Tests, WorkingTree

# The short list has each probe's best few features, and so many entries beyond three per new test.
_FEATURES_PER_PROBE, _SPARE_CANDIDATES = 3, 12
# About what the best of the many cuts of a feature gains by chance.
_CUT_CHANCE = 8.0
# A side is rare below this share of all rows or, if a flag, below the rows of so many leaves.
_RARE_SHARE, _RARE_LEAVES = 1e-3, 4
# A test that removes this share of the deviance is grown at any cost. Much of the noise was its own
# signal, so only pruning can judge it.
_TELLING_SHARE = 0.15


@dataclass(frozen=True)
class Search:
    """What all rounds of one fit share. `generator` draws the features that a round may use."""

    ramps: Ramps
    generator: np.random.Generator


@dataclass(frozen=True)
class Round:
    """A grown tree, and whether any of its new tests is expected to pay its cost."""

    tree: WorkingTree
    pays: bool


def grow_globally(state: State, equations: NormalEquations, search: Search) -> Round | None:
    """Score tests against the residuals of the whole model. None if no test gains anything."""
    probes, n_wanted = global_probes(state), _round_size(state)
    if not len(probes):
        return None
    first_use = _first_use(state)
    candidates = _short_list(state, probes, search, first_use, _SPARE_CANDIDATES + 3 * n_wanted)
    if not len(candidates):
        return None
    tests, nodes = candidates.tests, probes.nodes[candidates.probe]
    scores = Rescoring(state, equations, candidates, probes)
    prices = scores.prices
    topology, constraints = state.tree.topology, state.constraints
    n_leaves, n_trees = topology.n_leaves, len(topology.roots)
    is_open, pays = scores.smaller_side >= state.least_rows, False
    is_last_chance = _parts_off_few(state, tests, scores.smaller_side)
    max_cost = _TELLING_SHARE * state.rows.deviance / state.objective.dispersion
    max_cost = np.inf if state.sample.loss.has_fixed_dispersion else max_cost
    taken: list[int] = []
    values: list[np.ndarray] = []
    while len(taken) < n_wanted and n_leaves < constraints.max_leaves:
        if n_trees == constraints.max_trees or n_leaves + 2 > constraints.max_leaves:
            is_open &= nodes != NEW_ROOT
        gains = scores.gains()
        is_open &= gains > prices.least_gains
        if not is_open.any():
            break
        costs = prices.costs + prices.noise * first_use[tests.feature]
        profits = gains - np.minimum(costs, max_cost)
        is_urgent = is_open & is_last_chance & (profits > 0)
        best = _first_best(np.where(is_urgent if is_urgent.any() else is_open, profits, -np.inf))
        if pays and profits[best] < 0:
            break
        pays = pays or profits[best] > 0
        first_use[tests.feature[best]] = 0
        taken.append(best)
        values.append(scores.take(best))
        if nodes[best] == NEW_ROOT:
            is_open &= (nodes != NEW_ROOT) | (tests.feature != tests.feature[best])
            n_leaves, n_trees = n_leaves + 2, n_trees + 1
        else:
            is_open &= nodes != nodes[best]
            values[-1] += state.tree.values[nodes[best] - topology.n_tests]
            n_leaves += 1
    if not taken:
        return None
    return Round(state.tree.split(nodes[taken].tolist(), tests[taken], np.array(values)), pays)


def grow_locally(state: State, search: Search) -> Round | None:
    """Score each leaf's tests by the variance that they remove from its own fuzzy set of rows."""
    probes, sample = local_probes(state), state.sample
    if not len(probes):
        return None
    no_costs = np.zeros(len(sample.inputs.features))
    candidates = _short_list(state, probes, search, no_costs, _FEATURES_PER_PROBE * len(probes))
    tests, probe = candidates.tests, candidates.probe
    shares = right_shares(sample.inputs, tests, values_read(sample.inputs, tests))
    right = (shares * probes.memberships[probe]) @ sample.sizes
    smaller_side = np.minimum(right, probes.memberships[probe] @ sample.sizes - right)
    hessians = probes.hessians[probe]
    shares -= (np.vecdot(shares, hessians) / hessians.sum(axis=1))[:, None]
    gains = np.square(np.vecdot(shares, probes.gradients[probe]))
    gains /= np.vecdot(np.square(shares), hessians) + probes.ridge + tests.level_ridge
    profits = gains - state.settings.width_cost * candidates.narrowness - 2 * tests.level_df
    order = np.argsort(-profits.astype(np.float32), kind="stable")
    order = order[smaller_side[order] >= state.least_rows]
    best_of_leaf = np.sort(np.unique(probe[order], return_index=True)[1])
    taken = order[best_of_leaf][: _round_size(state)]
    if not len(taken):
        return None
    nodes = probes.nodes[probe[taken]]
    values = state.tree.values[nodes - len(state.tree.tests), None].repeat(2, axis=1)
    tree = state.tree.split(nodes.tolist(), tests[taken], values)
    return Round(tree, profits[taken[0]] > _CUT_CHANCE)


def _round_size(state: State) -> int:
    topology = state.tree.topology
    wanted = max(int(np.ceil(state.settings.growth_rate * topology.n_tests)), 1)
    return min(wanted, state.constraints.max_leaves - topology.n_leaves)


def _first_use(state: State) -> np.ndarray:
    """What the first use of each feature would cost now."""
    is_new = np.ones(len(state.sample.inputs.features), dtype=bool)
    is_new[state.tree.tests.feature] = False
    n_used = np.count_nonzero(~is_new)
    return np.where(is_new, first_use_costs(state.sample, state.settings)[n_used], 0)


def _short_list(
    state: State, probes: Probes, search: Search, first_use: np.ndarray, size: int
) -> Candidates:
    """The best ramps and shares, and the sharp cuts that beat the ramps on their feature."""
    sample, settings = state.sample, state.settings
    design_effects = state.noise.design_effects
    costs = np.outer((first_use + settings.test_cost) * design_effects, probes.noise)
    costs[~_allowed(state, probes.nodes, search)] = np.inf
    found = screen(sample.inputs, search.ramps, probes, design_effects)
    profits = found.gain - costs
    candidates = screened_candidates(
        state, probes, search.ramps, found, *_best_entries(profits, probes.nodes, size)
    )
    least_shares = state.least_rows / (np.square(probes.memberships) @ sample.sizes + 1e-30)
    cut_profits = screen_cuts(sample.inputs, probes, least_shares) - costs
    chance = _CUT_CHANCE * np.outer(design_effects, probes.noise)
    # Where the ramp fell outside its node's rows, or was not listed, the cut has no rival.
    rivals = np.zeros(profits.shape)
    listed = candidates.tests.feature, candidates.probe
    rivals[listed] = profits[listed]
    cut_profits[(cut_profits <= chance) | (cut_profits < rivals)] = -np.inf
    feature, probe = _best_entries(cut_profits, probes.nodes, size // 3)
    return candidates + cut_candidates(state, probes, feature, probe) if len(probe) else candidates


def _allowed(state: State, nodes: np.ndarray, search: Search) -> np.ndarray:
    """Whether each feature may be tested at each node, as (n_features, n_nodes)."""
    allowed = state.constraints.allowed(state.tree, state.sample, nodes)
    if state.settings.merges_trees and (nodes == NEW_ROOT).any():
        allowed[np.ix_(_features_with_own_tree(state), nodes == NEW_ROOT)] = False
    n_hidden = int(len(allowed) * (1 - state.settings.feature_share))
    if n_hidden:
        allowed[search.generator.permutation(len(allowed))[:n_hidden]] = False
    return allowed


def _features_with_own_tree(state: State) -> np.ndarray:
    """The ramp features that have a tree to themselves, in which they can be refined."""
    topology, feature = state.tree.topology, state.tree.tests.feature
    tree_of, root_feature = topology.tree_of, feature[topology.roots]
    is_open = state.sample.inputs.has_ramp[root_feature]
    is_open[tree_of[: len(feature)][feature != root_feature[tree_of[: len(feature)]]]] = False
    is_open[tree_of[~state.constraints.can_split(state.tree)]] = False
    return root_feature[is_open]


def _best_entries(
    profits: np.ndarray, nodes: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The features and probes of each probe's best few entries, best first."""
    # Rounded, so that features which split the rows alike tie in any units, and the first wins.
    ranked = -profits.astype(np.float32)
    is_listed = np.zeros(profits.shape, dtype=bool)
    best = ranked.argsort(axis=0, kind="stable")[:_FEATURES_PER_PROBE]
    is_listed[best, np.arange(len(nodes))] = True
    is_listed[:, nodes == NEW_ROOT] = True
    entries = np.flatnonzero(is_listed & np.isfinite(profits))
    entries = entries[ranked.ravel()[entries].argsort(kind="stable")[:size]]
    return np.divmod(entries, len(nodes))


def _parts_off_few(state: State, tests: Tests, smaller_side: np.ndarray) -> np.ndarray:
    """Which tests one tree must take now, before others scatter their few rows over its leaves."""
    is_flag = ~state.sample.inputs.has_ramp[tests.feature]
    is_few = is_flag & (smaller_side < _RARE_LEAVES * state.least_rows)
    is_few |= smaller_side < _RARE_SHARE * state.sample.total_weight
    return is_few & (state.constraints.max_trees == 1)


def _first_best(scores: np.ndarray) -> int:
    return int(np.argmax(scores >= scores.max() - 1e-6 * abs(scores.max())))
