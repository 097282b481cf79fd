"""Growing: each round screens all features, rescores a short list, and takes the best greedily.

Each round is followed by a few steps of backfitting. Rounds are quick until one does not pay. Its
splits stay on trial, and the search is *thorough* from then on, until another round does not pay.
A thorough round tries sharp cuts beside the ramps, and hides no feature. The first round is always
thorough, and so is every round of a tree that has needed a sharp cut.

A large table is met gradually: the subsample widens with the tree, and whenever growth stalls,
until it has all rows or all that could show a split worth having.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from softwood.fuzzy.criterion import WIDTH_COST, first_use_costs
from softwood.fuzzy.features import N_KNOTS
from softwood.fuzzy.passes import ForwardPass, NormalEquations, right_shares, values_read
from softwood.fuzzy.rescoring import Rescoring
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.screening import (
    Candidates,
    NodeResiduals,
    Ramps,
    cut_candidates,
    global_residuals,
    local_residuals,
    screen,
    screen_cuts,
    screened_candidates,
)
from softwood.fuzzy.state import Stages, State
from softwood.fuzzy.subsampling import (
    Subsampler,
    first_rows,
    is_worth_subsampling,
    is_worth_widening,
    rows_wanted,
)
from softwood.fuzzy.tree import NEW_ROOT, Splits, WorkingTree

# A full tree grows again while that removes this share of the deviance.
_REGROWTH_GAIN = 0.01

# The short list has each node's best few features, and so many entries beyond two per new split.
_FEATURES_PER_NODE, _SPARE_CANDIDATES = 3, 12
# About what the best of the many cuts of a feature gains by chance.
_CUT_CHANCE = 8.0
# A side is rare below this share of all rows or, if a flag, below the rows of so many leaves.
_RARE_SHARE, _RARE_LEAVES = 1e-3, 4
# A split that removes this share of the deviance is grown at any cost. Much of the noise was its
# own signal, so only pruning can judge it.
_TELLING_SHARE = 0.15

# A pair takes three splits, and must gain about what they cost.
_SPLITS_PER_PAIR, _PAIR_COST = 3, 12.0
# Pairs are sought within groups of this many features, which keeps the cost linear.
_GROUP = 512


class Stop(Enum):
    """Why growth on one set of rows ended."""

    STALLED = auto()
    FULL = auto()
    OUTGROWN = auto()


@dataclass(frozen=True)
class Search:
    """What a round may try. `generator` draws the features that a quick round hides."""

    ramps: Ramps
    generator: np.random.Generator
    is_thorough: bool


@dataclass(frozen=True)
class Round:
    """A grown tree, and whether any of its new splits is expected to pay its cost."""

    tree: WorkingTree
    pays: bool


class GrowingMixin(Stages):
    """Adds splits."""

    def grow(self, whole: Sample, seed: int | np.random.Generator = 0) -> State:
        """A tree that is somewhat too large, on as many rows as its growth needed."""
        search = Search(
            Ramps.of(whole.inputs, self.settings), np.random.default_rng(seed), not self._may_stall
        )
        leaf, sample, subsampler = WorkingTree.single_leaf(whole.best_constant), whole, None
        n_rows: float = first_rows(whole, self.constraints.max_leaves)
        if is_worth_subsampling(whole, n_rows):
            subsampler = Subsampler.at(leaf, whole)
            sample = subsampler.draw(n_rows)
        state = State.of(ForwardPass(leaf, sample), self.settings, self.constraints)
        while True:
            state, stop = self._grow_on_sample(state, whole, search)
            if stop is Stop.FULL:
                return self._with_finished_ramps(self._regrown(state, whole, search))
            if stop is Stop.STALLED:
                if not _can_widen(state, whole):
                    return self._with_finished_ramps(state)
                state = self.prune(state)
                subsampler = Subsampler.at(state.tree, whole)
            assert subsampler is not None
            n_rows = rows_wanted(state.rows, whole, stop is Stop.STALLED)
            state = self.backfit(state.on_subsample(subsampler.draw(n_rows)), 1)

    def grow_round(self, state: State, search: Search) -> Round | None:
        """One round of new splits; None if none gains anything."""
        if not state.sample.inputs.features:
            return None
        if self.scores_locally:
            grown = grow_locally(state, search)
        else:
            equations = state.rows.equations if self.backfits else state.rows.leaf_equations
            grown = grow_globally(state, equations, search)
        if grown is None or not grown.pays:
            paired = with_best_pair(state)
            grown = Round(paired, pays=True) if paired else grown
        return grown

    @property
    def _may_stall(self) -> bool:
        """Whether the criterion ends growth, and not just the limits on the tree."""
        return self.prunes and not self.scores_locally

    def _grow_on_sample(self, state: State, whole: Sample, search: Search) -> tuple[State, Stop]:
        n_idle_rounds = 0
        while state.tree.topology.n_leaves < self.constraints.max_leaves:
            if _is_outgrown(state, whole):
                return state, Stop.OUTGROWN
            is_thorough = search.is_thorough or n_idle_rounds > 0 or _calls_for_cuts(state)
            grown = self.grow_round(state, replace(search, is_thorough=is_thorough))
            n_idle_rounds += not (grown and grown.pays)
            patience = 0 if _can_widen(state, whole) else self.settings.patience
            if (self._may_stall and n_idle_rounds > patience) or (is_thorough and grown is None):
                return state, Stop.STALLED
            if grown:
                larger = self.backfit(state.on(grown.tree), self.settings.round_steps)
                # The promised gain may be lost to the bounds, the leaf gaps or rounded shares.
                n_idle_rounds += grown.pays and larger.rows.deviance >= state.rows.deviance
                state = with_adapted_loss(larger)
                if self.report:
                    self.report(state)
        return state, Stop.FULL

    def _with_finished_ramps(self, state: State) -> State:
        """Finish the ramps, so that splits which only made up for them show as useless."""
        return state if self.scores_locally else self.backfit(state, self.settings.final_steps)

    def _regrown(self, state: State, whole: Sample, search: Search) -> State:
        """Trade a full tree's weakest splits for better ones."""
        search = replace(search, is_thorough=True)
        for _ in range(self.settings.regrowths if self._may_stall else 0):
            thinned = self.backfit(self.thin(state), 0)
            regrown, _ = self._grow_on_sample(thinned, whole, search)
            gain = 1 - regrown.rows.deviance / (state.rows.deviance + 1e-30)
            state = regrown if gain > 0 else state
            if gain < _REGROWTH_GAIN:
                break
        return state


def _calls_for_cuts(state: State) -> bool:
    """Whether the tree has no split yet, may not have wide ones, or has met a sharp step."""
    if not len(state.tree.splits) or state.settings.max_overlap < 1:
        return True
    return bool(state.objective.is_narrow(state.rows).any())


def _is_outgrown(state: State, whole: Sample) -> bool:
    return is_worth_widening(state.sample, rows_wanted(state.rows, whole, is_stalled=False))


def _can_widen(state: State, whole: Sample) -> bool:
    return is_worth_widening(state.sample, rows_wanted(state.rows, whole, is_stalled=True))


def with_adapted_loss(state: State) -> State:
    sample = state.sample
    loss = sample.loss.adapted(state.rows.output, sample.target, sample.weight)
    return state if loss is sample.loss else state.on(state.tree, replace(sample, loss=loss))


def grow_globally(state: State, equations: NormalEquations, search: Search) -> Round | None:
    """Score splits against the residuals of the whole model. None if no split gains anything."""
    residuals, n_wanted = global_residuals(state), _round_size(state)
    if not len(residuals):
        return None
    first_use = _first_use(state)
    candidates = _short_list(state, residuals, search, first_use, _SPARE_CANDIDATES + 2 * n_wanted)
    if not len(candidates):
        return None
    splits, nodes = candidates.splits, residuals.nodes[candidates.at_node]
    scores = Rescoring(state, equations, candidates, residuals)
    prices = scores.prices
    topology, constraints = state.tree.topology, state.constraints
    n_leaves, n_trees = topology.n_leaves, len(topology.roots)
    is_open, pays = scores.smaller_side >= state.min_leaf_rows, False
    is_last_chance = _parts_off_few(state, splits, scores.smaller_side)
    max_cost = _TELLING_SHARE * state.rows.deviance / state.objective.dispersion
    max_cost = np.inf if state.sample.loss.has_fixed_dispersion else max_cost
    taken: list[int] = []
    while len(taken) < n_wanted and n_leaves < constraints.max_leaves:
        if n_trees == constraints.max_trees or n_leaves + 2 > constraints.max_leaves:
            is_open &= nodes != NEW_ROOT
        gains = scores.gains()
        is_open &= gains > prices.min_gains
        if not is_open.any():
            break
        costs = prices.costs + prices.noise * first_use[splits.feature]
        profits = gains - np.minimum(costs, max_cost)
        is_urgent = is_open & is_last_chance & (profits > 0)
        best = _first_best(np.where(is_urgent if is_urgent.any() else is_open, profits, -np.inf))
        if pays and profits[best] < 0:
            break
        pays = pays or profits[best] > 0
        first_use[splits.feature[best]] = 0
        taken.append(best)
        scores.take(best)
        if nodes[best] == NEW_ROOT:
            is_open &= (nodes != NEW_ROOT) | (splits.feature != splits.feature[best])
            n_leaves, n_trees = n_leaves + 2, n_trees + 1
        else:
            is_open &= nodes != nodes[best]
            n_leaves += 1
    if not taken:
        return None
    at, values = nodes[taken], scores.first_values(taken)
    values[at != NEW_ROOT] += state.tree.values[at[at != NEW_ROOT] - topology.n_splits, None]
    return Round(state.tree.split(at.tolist(), splits[taken], values), pays)


def grow_locally(state: State, search: Search) -> Round | None:
    """Score each leaf's splits by the variance that they remove from its own fuzzy set of rows."""
    residuals, sample = local_residuals(state), state.sample
    if not len(residuals):
        return None
    no_costs = np.zeros(len(sample.inputs.features))
    candidates = _short_list(
        state, residuals, search, no_costs, _FEATURES_PER_NODE * len(residuals)
    )
    splits, at_node = candidates.splits, candidates.at_node
    shares = right_shares(sample.inputs, splits, values_read(sample.inputs, splits))
    right = (shares * residuals.memberships[at_node]) @ sample.sizes
    smaller_side = np.minimum(right, residuals.memberships[at_node] @ sample.sizes - right)
    hessians = residuals.hessians[at_node]
    shares -= (np.vecdot(shares, hessians) / hessians.sum(axis=1))[:, None]
    gains = np.square(np.vecdot(shares, residuals.gradients[at_node]))
    gains /= np.vecdot(np.square(shares), hessians) + residuals.ridge + splits.level_ridge
    profits = gains - WIDTH_COST * candidates.narrowness - 2 * splits.level_df
    order = np.argsort(-profits.astype(np.float32), kind="stable")
    order = order[smaller_side[order] >= state.min_leaf_rows]
    best_of_leaf = np.sort(np.unique(at_node[order], return_index=True)[1])
    taken = order[best_of_leaf][: _round_size(state)]
    if not len(taken):
        return None
    nodes = residuals.nodes[at_node[taken]]
    values = state.tree.values[nodes - len(state.tree.splits), None].repeat(2, axis=1)
    tree = state.tree.split(nodes.tolist(), splits[taken], values)
    return Round(tree, profits[taken[0]] > _CUT_CHANCE)


def _round_size(state: State) -> int:
    topology = state.tree.topology
    wanted = max(int(np.ceil(state.settings.growth_rate * topology.n_splits)), 1)
    return min(wanted, state.constraints.max_leaves - topology.n_leaves)


def _first_use(state: State) -> np.ndarray:
    """What the first use of each feature would cost now."""
    is_new = np.ones(len(state.sample.inputs.features), dtype=bool)
    is_new[state.tree.splits.feature] = False
    n_used = np.count_nonzero(~is_new)
    return np.where(is_new, first_use_costs(state.sample, state.settings)[n_used], 0)


def _short_list(
    state: State, residuals: NodeResiduals, search: Search, first_use: np.ndarray, size: int
) -> Candidates:
    """The best ramps and shares, and the sharp cuts that beat the ramps on their feature."""
    sample, settings = state.sample, state.settings
    design_effects = state.noise.design_effects
    costs = np.outer((first_use + settings.split_cost) * design_effects, residuals.noise)
    costs[~_allowed(state, residuals.nodes, search)] = np.inf
    found = screen(sample.inputs, search.ramps, residuals, design_effects)
    profits = found.gain - costs
    candidates = screened_candidates(
        state, residuals, search.ramps, found, *_best_entries(profits, residuals.nodes, size)
    )
    if not search.is_thorough:
        return candidates

    min_shares = state.min_leaf_rows / (np.square(residuals.memberships) @ sample.sizes + 1e-30)
    cut_profits = screen_cuts(sample.inputs, residuals, min_shares) - costs
    chance = _CUT_CHANCE * np.outer(design_effects, residuals.noise)
    # Where the ramp fell outside its node's rows, was not listed or may be cut short, the cut has
    # no rival.
    rivals = np.zeros(profits.shape)
    listed = candidates.splits.feature, candidates.at_node
    rivals[listed] = profits[listed] * (settings.max_overlap == 1)
    cut_profits[(cut_profits <= chance) | (cut_profits < rivals)] = -np.inf
    feature, at_node = _best_entries(cut_profits, residuals.nodes, size // 3)
    if not len(at_node):
        return candidates
    return candidates + cut_candidates(state, residuals, feature, at_node)


def _allowed(state: State, nodes: np.ndarray, search: Search) -> np.ndarray:
    """Whether each feature may split each node, as (n_features, n_nodes)."""
    allowed = state.constraints.allowed(state.tree, state.sample, nodes)
    if state.settings.is_read and (nodes == NEW_ROOT).any():
        allowed[np.ix_(_features_with_own_tree(state), nodes == NEW_ROOT)] = False
    n_hidden = int(len(allowed) * (1 - state.settings.feature_share) + 1e-9)
    if n_hidden and not search.is_thorough:
        allowed[search.generator.permutation(len(allowed))[:n_hidden]] = False
    return allowed


def _features_with_own_tree(state: State) -> np.ndarray:
    """The ramp features that have a tree to themselves, in which they can be refined."""
    topology, feature = state.tree.topology, state.tree.splits.feature
    tree_of, root_feature = topology.tree_of, feature[topology.roots]
    is_open = state.sample.inputs.has_ramp[root_feature]
    is_open[tree_of[: len(feature)][feature != root_feature[tree_of[: len(feature)]]]] = False
    is_open[tree_of[~state.constraints.can_split(state.tree)]] = False
    return root_feature[is_open]


def _best_entries(
    profits: np.ndarray, nodes: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The features and node indices of each node's best few entries, best first."""
    # Rounded, so that features which split the rows alike tie in any units, and the first wins.
    ranked = -profits.astype(np.float32)
    is_listed = np.zeros(profits.shape, dtype=bool)
    best = ranked.argsort(axis=0, kind="stable")[:_FEATURES_PER_NODE]
    is_listed[best, np.arange(len(nodes))] = True
    is_listed[:, nodes == NEW_ROOT] = True
    entries = np.flatnonzero(is_listed & np.isfinite(profits))
    entries = entries[ranked.ravel()[entries].argsort(kind="stable")[:size]]
    return np.divmod(entries, len(nodes))


def _parts_off_few(state: State, splits: Splits, smaller_side: np.ndarray) -> np.ndarray:
    """Which splits one tree must take now, before others scatter their few rows over its leaves."""
    is_flag = ~state.sample.inputs.has_ramp[splits.feature]
    is_few = is_flag & (smaller_side < _RARE_LEAVES * state.min_leaf_rows)
    is_few |= smaller_side < _RARE_SHARE * state.sample.total_weight
    return is_few & (state.constraints.max_trees == 1)


def _first_best(scores: np.ndarray) -> int:
    return int(np.argmax(scores >= scores.max() - 1e-6 * abs(scores.max())))


def with_best_pair(state: State) -> WorkingTree | None:
    """Split leaves by the two features whose product best fits the gradients, if beyond chance."""
    rows, sample, tree = state.rows, state.sample, state.tree
    n_pairs = (state.constraints.max_leaves - tree.topology.n_leaves) // _SPLITS_PER_PAIR
    if len(sample.inputs.numbers) < 2 or not n_pairs:
        return None
    # The output that is fitted worst; weighted by its precision, it would be the one fitted best.
    output = (state.noise.variances / np.square(sample.loss.precision)).sum(axis=1).argmax()
    gradients, variances = rows.derivatives[0][output], state.noise.variances[output]
    halves, cuts = _halves(sample)
    gain, pair = 0.0, (0, 0)
    for first in range(0, len(halves), _GROUP):
        group = halves[first : first + _GROUP]
        gains = np.triu(np.square((group * gradients) @ group.T), 1) / (variances.sum() + 1e-30)
        if gains.max() > gain:
            row, column = divmod(int(gains.argmax()), len(group))
            gain, pair = gains.max(), (first + row, first + column)
    noise = state.noise.design_effects[list(pair)].min()
    cost = noise * _PAIR_COST
    # The best of p**2 chi-squares is about 2 log(p**2).
    if gain < cost + noise * 4 * np.log(len(halves)):
        return None
    by_leaf = np.square(rows.at_leaves @ (halves[pair[0]] * halves[pair[1]] * gradients))
    by_leaf /= np.square(rows.at_leaves) @ variances + 1e-30
    n_chosen = min(max((by_leaf > cost).sum(), 1), n_pairs)
    is_chosen = np.isin(np.arange(len(by_leaf)), np.argsort(-by_leaf, kind="stable")[:n_chosen])
    for feature in pair:
        leaves = np.flatnonzero(is_chosen)
        nodes = leaves + len(tree.splits)
        is_allowed = state.constraints.allowed(tree, sample, nodes)[feature]
        if not (is_allowed & state.constraints.can_split(tree)[nodes]).all():
            return None
        splits = Splits.on(np.full(len(leaves), feature))
        low, high = sample.inputs.knots[feature, cuts[feature] - 1 : cuts[feature] + 1]
        splits.start[:], splits.width[:] = low, (high - low) or 1
        tree = tree.split(nodes.tolist(), splits, tree.values[leaves, None].repeat(2, axis=1))
        is_chosen = is_chosen.repeat(np.where(is_chosen, 2, 1))
    return tree


def _halves(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Each number's side of its mean knot, centred, and the first knot of the upper side."""
    bins, weight = sample.inputs.knot_bins, sample.weight / sample.total_weight
    is_present = bins < N_KNOTS
    means = (np.where(is_present, bins, 0) @ weight) / (is_present @ weight + 1e-9)
    cuts = np.minimum(means + 1.001, N_KNOTS - 1).astype(np.intp)
    cuts[~sample.inputs.has_ramp[: len(cuts)]] = 1
    halves = np.where(bins >= cuts[:, None], 1, -1).astype(weight.dtype) * is_present
    halves -= (halves @ weight)[:, None]
    return halves, cuts
