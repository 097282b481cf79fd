"""Growing: each round screens all features, rescores a short list, and takes the best greedily.

Exact gains for the short list of new splits, kept up to date as some are taken.

A split with share v at a node of membership m adds the basis function ``m (v - c)``, where c is the
node's mean share. It is scored by what it gains after every other parameter has adapted, that is,
orthogonalised against the tree's Jacobian and against the splits that were taken before it.
"""

from dataclasses import dataclass, replace

import numpy as np

from softwood.core.links import IDENTITY
from softwood.fuzzy.criterion import clipped_evidence, first_use_costs, noise_around, prices
from softwood.fuzzy.features import N_KNOTS
from softwood.fuzzy.passes import NormalEquations, right_shares, values_read
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.screening import (
    Candidates,
    Probes,
    Ramps,
    cut_candidates,
    global_probes,
    local_probes,
    screen,
    screen_cuts,
    screened_candidates,
)
from softwood.fuzzy.solver import Cholesky, gradient_of, pushing, step_bounds
from softwood.fuzzy.state import State
from softwood.fuzzy.tree import NEW_ROOT, Splits, WorkingTree

# Ramps adapt less freely than their linear model says.
_DAMPING = 0.03
# Toward a rare class or count, a Newton step overshoots without limit.
_MAX_FIRST_INCREMENT = 4.0
# Above this many times the mean noise, a few wild rows may be hiding the evidence for a split.
_NOISY = 15.0

# The short list has each probe's best few features, and so many entries beyond three per new split.
_FEATURES_PER_PROBE, _SPARE_CANDIDATES = 3, 12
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


class Rescoring:
    """The gains of candidate splits.

    Attributes
    ----------
    gradient : (n_outputs, n_candidates) float
    hessian : (n_outputs, n_candidates, n_candidates) float
        In the candidates' increments, after the other parameters have adapted.
    prices : Prices
    smaller_side : (n_candidates,) float
        The observations on the side that has fewer.
    """

    gradient: np.ndarray
    hessian: np.ndarray
    unadapted: np.ndarray

    def __init__(
        self, state: State, equations: NormalEquations, candidates: Candidates, probes: Probes
    ) -> None:
        sample, self.state, splits = state.sample, state, candidates.splits
        memberships = probes.memberships[candidates.probe]
        basis = right_shares(sample.inputs, splits, values_read(sample.inputs, splits))
        basis *= memberships
        right_size, size = basis @ sample.sizes, memberships @ sample.sizes
        self.centre = (basis @ sample.weight) / (memberships @ sample.weight + 1e-30)
        basis -= memberships * self.centre[:, None]
        self.smaller_side = np.minimum(right_size, size - right_size)
        self.ridges = state.objective.ridge + splits.level_ridge
        directions = state.constraints.directions(sample)
        self.directions = None if directions is None else directions[splits.feature]
        self._orthogonalise(basis, equations)
        judged = state.rows, state.noise, state.objective
        around = noise_around(*judged, basis, self._unexplained(basis))
        noisy = np.flatnonzero(around[0] > _NOISY)
        if len(noisy) and not sample.loss.has_fixed_dispersion:
            splits.clipped_evidence[noisy] = clipped_evidence(state.rows, basis[noisy])
        nodes = probes.nodes[candidates.probe]
        self.prices = prices(*judged, splits, nodes, around, candidates.narrowness)

    def gains(self) -> np.ndarray:
        curvatures = self._curvatures()
        increments = self._limited(self.gradient / curvatures)
        gains = (increments * (2 * self.gradient - curvatures * increments)).sum(axis=0)
        if self.directions is not None:
            gains *= self.gradient[0] * self.directions <= 0
        return gains

    def take(self, index: int) -> np.ndarray:
        """Adapt the others to a candidate. Returns what its (2, n_outputs) leaves add at first."""
        curvature = self._curvatures()[:, index]
        # The other parameters have yet to adapt, so the increment starts short of its goal.
        caution = np.sqrt(min(curvature.sum() / self.unadapted[:, index].sum(), 1))
        increment = self._limited(-caution * self.gradient[:, index] / curvature)
        column = self.hessian[:, :, index] / curvature[:, None]
        self.gradient = self.gradient - column * self.gradient[:, index, None]
        self.hessian = self.hessian - column[:, :, None] * self.hessian[:, None, index]
        centre = float(self.centre[index])
        return np.outer([-centre, 1 - centre], increment)

    def _unexplained(self, basis: np.ndarray) -> np.ndarray | None:
        """The share of each row's squared gradient that each candidate would leave.

        Without this, a split that fits a few rows exactly would take its own signal for noise.
        """
        gradients, hessians = self.state.rows.derivatives
        if len(gradients) > 1:
            return None
        increments = -(basis @ gradients[0]) / (self.unadapted[0] * self.state.objective.dispersion)
        left = basis * increments.astype(basis.dtype)[:, None]
        left *= hessians[0] / np.where(np.abs(gradients[0]) > 1e-9, gradients[0], 1e-9)
        left += 1
        return np.square(left, out=left)

    def _limited(self, increments: np.ndarray) -> np.ndarray:
        if self.state.sample.loss.link == IDENTITY:
            return increments
        return increments.clip(-_MAX_FIRST_INCREMENT, _MAX_FIRST_INCREMENT)

    def _curvatures(self) -> np.ndarray:
        # Below the floor, the diagonal is rounding.
        floor = self.ridges + 1e-5 * self.unadapted
        return np.maximum(self.hessian.diagonal(axis1=1, axis2=2), floor)

    def _orthogonalise(self, basis: np.ndarray, equations: NormalEquations) -> None:
        rows, objective = self.state.rows, self.state.objective
        with_ramps = len(equations.ramp_gradient) > 0
        system = objective.system(rows, equations)
        gradient = gradient_of(system)
        held = pushing(gradient, *step_bounds(rows, objective, with_ramps)) != 0
        factors = Cholesky.stable(system, _DAMPING, held)
        step = -factors.solve(gradient)
        leaf_step = step[: system.leaf_gradient.size].reshape(system.leaf_gradient.shape)
        ramp_step = step[system.leaf_gradient.size :]
        gradients, hessians = rows.derivatives
        self.gradient = (gradients @ basis.T).astype(float) / objective.dispersion
        self.hessian = np.empty((len(gradients), len(basis), len(basis)))
        self.unadapted = np.empty_like(self.gradient)
        for output, hessian in enumerate(hessians / objective.dispersion):
            weighted = (basis * hessian).T
            leaf_overlap = (rows.at_leaves @ weighted).astype(float)
            ramp_overlap = np.zeros((0, len(basis)))
            if with_ramps:
                ramp_overlap = (rows.ramp_jacobian[output] @ weighted).astype(float)
            own = basis @ weighted + np.diag(self.ridges)
            explained = factors.whiten(output, leaf_overlap, ramp_overlap)
            self.unadapted[output] = own.diagonal()
            self.hessian[output] = own - explained.T @ explained
            self.gradient[output] += leaf_step[output] @ leaf_overlap + ramp_step @ ramp_overlap


@dataclass(frozen=True)
class Search:
    """What all rounds of one fit share. `generator` draws the features that a round may use."""

    ramps: Ramps
    generator: np.random.Generator


@dataclass(frozen=True)
class Round:
    """A grown tree, and whether any of its new splits is expected to pay its cost."""

    tree: WorkingTree
    pays: bool


def grow_globally(state: State, equations: NormalEquations, search: Search) -> Round | None:
    """Score splits against the residuals of the whole model. None if no split gains anything."""
    probes, n_wanted = global_probes(state), _round_size(state)
    if not len(probes):
        return None
    first_use = _first_use(state)
    candidates = _short_list(state, probes, search, first_use, _SPARE_CANDIDATES + 3 * n_wanted)
    if not len(candidates):
        return None
    splits, nodes = candidates.splits, probes.nodes[candidates.probe]
    scores = Rescoring(state, equations, candidates, probes)
    prices = scores.prices
    topology, constraints = state.tree.topology, state.constraints
    n_leaves, n_trees = topology.n_leaves, len(topology.roots)
    is_open, pays = scores.smaller_side >= state.min_leaf_rows, False
    is_last_chance = _parts_off_few(state, splits, scores.smaller_side)
    max_cost = _TELLING_SHARE * state.rows.deviance / state.objective.dispersion
    max_cost = np.inf if state.sample.loss.has_fixed_dispersion else max_cost
    taken: list[int] = []
    values: list[np.ndarray] = []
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
        values.append(scores.take(best))
        if nodes[best] == NEW_ROOT:
            is_open &= (nodes != NEW_ROOT) | (splits.feature != splits.feature[best])
            n_leaves, n_trees = n_leaves + 2, n_trees + 1
        else:
            is_open &= nodes != nodes[best]
            values[-1] += state.tree.values[nodes[best] - topology.n_splits]
            n_leaves += 1
    if not taken:
        return None
    return Round(state.tree.split(nodes[taken].tolist(), splits[taken], np.array(values)), pays)


def grow_locally(state: State, search: Search) -> Round | None:
    """Score each leaf's splits by the variance that they remove from its own fuzzy set of rows."""
    probes, sample = local_probes(state), state.sample
    if not len(probes):
        return None
    no_costs = np.zeros(len(sample.inputs.features))
    candidates = _short_list(state, probes, search, no_costs, _FEATURES_PER_PROBE * len(probes))
    splits, probe = candidates.splits, candidates.probe
    shares = right_shares(sample.inputs, splits, values_read(sample.inputs, splits))
    right = (shares * probes.memberships[probe]) @ sample.sizes
    smaller_side = np.minimum(right, probes.memberships[probe] @ sample.sizes - right)
    hessians = probes.hessians[probe]
    shares -= (np.vecdot(shares, hessians) / hessians.sum(axis=1))[:, None]
    gains = np.square(np.vecdot(shares, probes.gradients[probe]))
    gains /= np.vecdot(np.square(shares), hessians) + probes.ridge + splits.level_ridge
    profits = gains - state.settings.width_cost * candidates.narrowness - 2 * splits.level_df
    order = np.argsort(-profits.astype(np.float32), kind="stable")
    order = order[smaller_side[order] >= state.min_leaf_rows]
    best_of_leaf = np.sort(np.unique(probe[order], return_index=True)[1])
    taken = order[best_of_leaf][: _round_size(state)]
    if not len(taken):
        return None
    nodes = probes.nodes[probe[taken]]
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
    state: State, probes: Probes, search: Search, first_use: np.ndarray, size: int
) -> Candidates:
    """The best ramps and shares, and the sharp cuts that beat the ramps on their feature."""
    sample, settings = state.sample, state.settings
    design_effects = state.noise.design_effects
    costs = np.outer((first_use + settings.split_cost) * design_effects, probes.noise)
    costs[~_allowed(state, probes.nodes, search)] = np.inf
    found = screen(sample.inputs, search.ramps, probes, design_effects)
    profits = found.gain - costs
    candidates = screened_candidates(
        state, probes, search.ramps, found, *_best_entries(profits, probes.nodes, size)
    )
    min_shares = state.min_leaf_rows / (np.square(probes.memberships) @ sample.sizes + 1e-30)
    cut_profits = screen_cuts(sample.inputs, probes, min_shares) - costs
    chance = _CUT_CHANCE * np.outer(design_effects, probes.noise)
    # Where the ramp fell outside its node's rows, or was not listed, the cut has no rival.
    rivals = np.zeros(profits.shape)
    listed = candidates.splits.feature, candidates.probe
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
    topology, feature = state.tree.topology, state.tree.splits.feature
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
    output = state.noise.variances.sum(axis=1).argmax()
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


class GrowingMixin:
    """Adds splits. The host has `scores_locally` and `backfits`."""

    scores_locally: bool
    backfits: bool

    def grow(self, state: State, search: Search) -> tuple[State, bool] | None:
        """One round, and whether it is expected to pay; None if no split gains anything."""
        rows = state.rows
        if not rows.sample.inputs.features:
            return None
        adapts_ramps = self.backfits and not self.scores_locally
        equations = rows.equations if adapts_ramps else rows.leaf_equations
        state = replace(state, objective=state.objective.with_estimated_ridge(rows.tree, equations))
        if self.scores_locally:
            grown = grow_locally(state, search)
        else:
            grown = grow_globally(state, equations, search)
        if grown is None or not grown.pays:
            paired = with_best_pair(state)
            grown = Round(paired, pays=True) if paired else grown
        return (state.on(grown.tree), grown.pays) if grown else None
