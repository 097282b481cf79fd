"""A quick search, on histograms, for the best split of every feature at many nodes at once.

A node is searched for one output at a time, and so may be listed several times. With g and h each
row's gradient and hessian in the node's value, a share v gains
``sum(g (v - c))**2 / (sum(h (v - c)**2) + ridge)``, where c is the mean of v under h. With rows
rounded to bins, two histograms give this for every ramp between knots, for every cut between fine
bins, and for an effect per level of a category.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softwood.fuzzy.bounds import ROUNDING, ramp_bounds, supports
from softwood.fuzzy.criterion import WIDTH_COST, min_noise
from softwood.fuzzy.features import N_KNOTS, Inputs
from softwood.fuzzy.objective import narrowness
from softwood.fuzzy.refitting import local_means
from softwood.fuzzy.sample import in_order
from softwood.fuzzy.settings import Settings
from softwood.fuzzy.shares import level_df, limited, rounded, rounded_missing, whole_sides
from softwood.fuzzy.state import State
from softwood.fuzzy.tree import NEW_ROOT, Splits

# The knots at which each ramp starts and ends: a few lengths, and all that reach an extreme.
_FIRST, _LAST = np.array(
    [
        (first, last)
        for first in range(N_KNOTS)
        for last in range(first + 1, N_KNOTS)
        if last - first in (1, 2, 4, 6) or first == 0 or last == N_KNOTS - 1
    ]
).T

# The leaves searched in a round of a small tree, and the outputs searched for a new root.
_SEARCHED_LEAVES, _SEARCHED_ROOTS = 24, 4
# Screening clips residuals at this many standard deviations, so that wild rows cannot fill the
# short list. Rescoring sees them whole.
_CLIPPING = 3.0

# A ramp starts a little outside its knots, so that the rows at them have a gradient.
_OVERHANG = 0.02
# Labels that leave less than this share of a node's variance are distinct cases, never blended.
_DISTINCT_LABELS = 0.1
# Nor are this few, since a further leaf does the same and reads more plainly.
_MAX_WHOLE_LABELS = 3


@dataclass(frozen=True)
class Ramps:
    """The ramps that are tried on each numeric feature.

    Attributes
    ----------
    start, end, cost : (n_numeric, n_ramps) float
        The cost is infinite between equal knots.
    shares, squares : (n_numeric, N_KNOTS, n_ramps) float
        Each ramp's share at each knot, and its square.
    """

    start: np.ndarray
    end: np.ndarray
    cost: np.ndarray
    shares: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, inputs: Inputs, settings: Settings) -> "Ramps":
        knots, dtype = inputs.knots, inputs.numbers.dtype
        start, end = knots[:, _FIRST], knots[:, _LAST]
        width = np.where(end > start, end - start, 1)
        shares = ((knots[:, :, None] - start[:, None]) / width[:, None]).clip(0, 1).astype(dtype)
        cost = np.where(end > start, WIDTH_COST * narrowness(width, 1.0, settings), np.inf)
        return cls(start, end, cost.astype(dtype), shares, np.square(shares))


@dataclass(frozen=True)
class NodeResiduals:
    """Nodes to search at, and what their rows leave unexplained.

    Attributes
    ----------
    nodes : (n_nodes,) int
    memberships, gradients, hessians : (n_nodes, n_rows) float
        The derivatives are those of half the deviance over the dispersion.
    noise : (n_nodes,) float
        The variance of a sum of gradients, over the sum of their hessians.
    ridge : float
    directions : (n_features,) int or None
        The sign that a split's increment must have, or zero.
    """

    nodes: np.ndarray
    memberships: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray
    noise: np.ndarray
    ridge: float
    directions: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def stacked(self) -> np.ndarray:
        """The gradients and then the hessians, as (n_rows, 2 n_nodes)."""
        stacked = np.empty((self.gradients.shape[1], 2 * len(self)), self.gradients.dtype)
        stacked[:, : len(self)], stacked[:, len(self) :] = self.gradients.T, self.hessians.T
        return stacked


@dataclass(frozen=True)
class Screen:
    """The best split of each feature at each searched node.

    Attributes
    ----------
    gain : (n_features, n_nodes) float
        Less the cost of its width or of its levels.
    ramp : (n_numeric, n_nodes) int
    gradients, hessians : (n_levels of all categories, n_nodes) float
        Each level's sums; the gradients of a category add up to zero.
    precision : (n_categories, n_nodes) float
        That of the levels' effects.
    """

    gain: np.ndarray
    ramp: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray
    precision: np.ndarray


def screen(
    inputs: Inputs, ramps: Ramps, residuals: NodeResiduals, design_effects: np.ndarray
) -> Screen:
    n_nodes, n_numeric = len(residuals), len(inputs.numbers)
    gain, ramp = np.empty((n_numeric, n_nodes)), np.empty((n_numeric, n_nodes), dtype=np.intp)
    for block, histograms in inputs.knot_binning.histograms(residuals.stacked):
        by_knot = histograms.reshape(-1, N_KNOTS + 1, 2 * n_nodes)[:, :N_KNOTS].swapaxes(1, 2)
        gains = _ramp_gains(ramps, block, by_knot[:, :n_nodes], by_knot[:, n_nodes:], residuals)
        gains -= ramps.cost[block, None] * residuals.noise[:, None].astype(gains.dtype)
        ramp[block], gain[block] = gains.argmax(axis=2), gains.max(axis=2)
    if n_numeric == len(inputs.features):
        return Screen(gain, ramp, *np.zeros((3, 0, n_nodes)))
    by_block = [sums for _, sums in inputs.level_binning.histograms(residuals.stacked)]
    by_level = np.concatenate(by_block, dtype=np.float64)
    noise = np.outer(design_effects[n_numeric:], residuals.noise)
    evidence, *sums = _level_effects(
        by_level[:, :n_nodes], by_level[:, n_nodes:], inputs.level_offsets, residuals.ridge, noise
    )
    return Screen(np.concatenate([gain, evidence]), ramp, *sums)


def screen_cuts(inputs: Inputs, residuals: NodeResiduals, min_shares: np.ndarray) -> np.ndarray:
    """The gain of the best sharp cut, as (n_features, n_nodes); -inf without a ramp.

    Each side must have `min_shares` of its node's hessians.
    """
    n_nodes, features = len(residuals), np.flatnonzero(inputs.has_ramp)
    gain = np.full((len(inputs.features), n_nodes), -np.inf)
    for block, histograms in inputs.fine_binning.histograms(residuals.stacked):
        at = features[block]
        left = histograms.reshape(len(at), -1, 2 * n_nodes)[:, :-1].cumsum(axis=1)
        gradients, hessians = left[:, :, :n_nodes], left[:, :, n_nodes:]
        directions = None if residuals.directions is None else residuals.directions[at, None, None]
        gains = cut_gains(gradients, hessians, residuals.ridge, directions)
        least = (min_shares * hessians[:, -1:]).astype(gains.dtype)
        gains *= (hessians >= least) & (hessians <= hessians[:, -1:] - least)
        gain[at] = gains.max(axis=1)
    return gain


def cut_gains(
    gradients: np.ndarray, hessians: np.ndarray, ridge: float, directions: np.ndarray | None = None
) -> np.ndarray:
    """The gain of a cut after each entry, from sums that are cumulative along axis 1."""
    total = hessians[:, -1:] + 1e-20
    share = hessians / total
    # The gradient on the left is minus that on the right, and so has the increment's sign.
    centred = gradients - share * gradients[:, -1:]
    if directions is not None:
        centred *= centred * directions >= 0
    # The last term outweighs rounding.
    return np.square(centred) / (hessians * (1 - share) + (ridge + 1e-5 * total))


def _ramp_gains(
    ramps: Ramps,
    block: slice,
    gradients: np.ndarray,
    hessians: np.ndarray,
    residuals: NodeResiduals,
) -> np.ndarray:
    """From (n_numeric, n_nodes, N_KNOTS) histograms to (n_numeric, n_nodes, n_ramps) gains."""
    total = hessians.sum(axis=2, keepdims=True) + 1e-20
    centred = gradients - hessians * (gradients.sum(axis=2, keepdims=True) / total)
    gains = centred @ ramps.shares[block]
    if residuals.directions is not None:
        gains *= gains * residuals.directions[block, None, None] <= 0
    gains *= gains
    variance = np.ascontiguousarray(hessians) @ ramps.squares[block]
    variance -= np.square((hessians / np.sqrt(total)) @ ramps.shares[block])
    variance += residuals.ridge + 1e-5 * total
    gains /= variance
    return gains


def _level_effects(
    gradients: np.ndarray,
    hessians: np.ndarray,
    offsets: np.ndarray,
    ridge: float,
    noise: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The evidence for a random effect per level, which many levels do not raise by chance."""
    starts, n_levels = offsets[:-1], np.diff(offsets)

    def spread(by_category: np.ndarray) -> np.ndarray:
        return by_category.repeat(n_levels, axis=0)

    gradients[starts] = hessians[starts] = 0
    total = np.add.reduceat(hessians, starts) + 1e-20
    gradients = gradients - hessians * spread(np.add.reduceat(gradients, starts) / total)
    # The effects' variance, by moments, is what the fit of one mean per level has over chance.
    chance = hessians * spread(noise)
    excess = np.add.reduceat((np.square(gradients) - chance) / (hessians + ridge), starts) / noise
    precision = np.maximum(total / np.maximum(excess + 1, 0.5), ridge)
    gains = np.square(gradients) / (hessians + spread(precision))
    occam_factors = np.log1p(hessians / spread(precision))
    evidence = np.add.reduceat(gains - spread(noise) * occam_factors, starts)
    return evidence, gradients, hessians, precision


def global_residuals(state: State) -> NodeResiduals:
    """The nodes and outputs with the most left to explain of the whole model's residuals."""
    rows, sample, dispersion = state.rows, state.sample, state.objective.dispersion
    n_splits, (gradients, hessians) = len(state.tree.splits), rows.derivatives
    deviations = np.sqrt(np.square(gradients) @ (1 / sample.weight) / sample.total_weight)
    limits = _CLIPPING * deviations[:, None] * sample.weight
    clipped = gradients if sample.loss.has_fixed_dispersion else gradients.clip(-limits, limits)
    unexplained = np.square(clipped) / (sample.loss.precision * sample.weight)
    by_leaf = (rows.at_leaves @ unexplained.T) * _can_split(state)[:, None]
    best = np.argsort(-by_leaf.ravel(), kind="stable")[: max(_SEARCHED_LEAVES, n_splits // 3)]
    leaves, outputs = np.divmod(best[by_leaf.flat[best] > 0], len(gradients))
    nodes = leaves + n_splits
    if n_splits and state.constraints.has_room_for_tree(state.tree):
        at_root = np.argsort(-unexplained.sum(axis=1), kind="stable")[:_SEARCHED_ROOTS]
        nodes = np.append(np.full(len(at_root), NEW_ROOT), nodes)
        outputs = np.append(at_root, outputs)
    # The first root's membership is one everywhere, like that of a new root.
    memberships = rows.memberships[np.maximum(nodes, 0)]
    squares = np.square(memberships)
    variances = state.noise.variances * np.square(clipped / np.where(gradients, gradients, 1))
    observed = (squares @ variances.T)[np.arange(len(nodes)), outputs]
    if state.noise.model_variances is not None:
        expected = hessians * (sample.weight / sample.counts)
        observed = np.minimum(observed, np.vecdot(squares, expected[outputs]))
    floor = min_noise(rows, state.noise, squares)
    squares *= (hessians / dispersion)[outputs]
    noise = observed / (squares.sum(axis=1) * dispersion**2 + 1e-30)
    return NodeResiduals(
        nodes,
        memberships,
        memberships * (clipped / dispersion)[outputs],
        squares,
        np.maximum(noise, floor),
        # The prior weighs against all rows, of which a subsample may hold the rarest in full.
        state.settings.ridge / state.noise.inflation,
        state.constraints.directions(sample),
    )


def local_residuals(state: State) -> NodeResiduals:
    """Each leaf by itself, with the variance of the target in its own fuzzy set of rows."""
    rows, sample = state.rows, state.sample
    weights = rows.at_leaves * sample.weight
    offsets = local_means(rows).astype(weights.dtype)[:, :, None] - sample.target
    scatter = np.einsum("ln,lcn->lc", weights, np.square(offsets))
    total = scatter.max(axis=1)
    leaves = np.flatnonzero(_can_split(state) & (total > 1e-9 * sample.total_weight))
    hessians = weights[leaves] / max(total.sum() / sample.total_weight, 1e-12)
    return NodeResiduals(
        leaves + len(state.tree.splits),
        rows.at_leaves[leaves],
        hessians * offsets[leaves, scatter.argmax(axis=1)[leaves]],
        hessians,
        np.ones(len(leaves)),
        state.settings.ridge,
        state.constraints.directions(sample),
    )


def _can_split(state: State) -> np.ndarray:
    has_rows = state.rows.at_leaves @ state.sample.sizes >= 2 * state.min_leaf_rows
    return has_rows & state.constraints.can_split(state.tree)[len(state.tree.splits) :]


@dataclass(frozen=True)
class Candidates:
    """Splits, each with its index among the searched nodes and the narrowness of its ramp."""

    splits: Splits
    at_node: np.ndarray
    narrowness: np.ndarray

    def __len__(self) -> int:
        return len(self.at_node)

    def __getitem__(self, which: np.ndarray) -> "Candidates":
        return Candidates(self.splits[which], self.at_node[which], self.narrowness[which])

    def __add__(self, other: "Candidates") -> "Candidates":
        at_node, narrow = (
            np.append(self.at_node, other.at_node),
            np.append(self.narrowness, other.narrowness),
        )
        return Candidates(self.splits + other.splits, at_node, narrow)


def screened_candidates(
    state: State,
    residuals: NodeResiduals,
    ramps: Ramps,
    found: Screen,
    feature: np.ndarray,
    at_node: np.ndarray,
) -> Candidates:
    """The best ramp or shares of each given feature at its node."""
    inputs, splits = state.sample.inputs, Splits.on(feature)
    at = np.flatnonzero(inputs.has_ramp[feature])
    ramp = feature[at], found.ramp[feature[at], at_node[at]]
    overhang = _OVERHANG * (ramps.end[ramp] - ramps.start[ramp])
    splits.start[at] = ramps.start[ramp] - overhang
    splits.width[at] = ramps.end[ramp] + overhang - splits.start[at]
    for index in np.flatnonzero(feature >= len(inputs.numbers)).tolist():
        _fill_shares(splits, index, state, residuals, found, at_node[index])
    return _fitted_to_nodes(state, residuals, splits, at_node)


def cut_candidates(
    state: State, residuals: NodeResiduals, feature: np.ndarray, at_node: np.ndarray
) -> Candidates:
    """The best sharp cut of each given feature at its node, and a ramp around that cut."""
    sample = state.sample
    sizes = np.square(residuals.memberships[at_node]) * sample.sizes
    gradients, hessians, sizes = (
        in_order(sample, feature, values).cumsum(axis=1)
        for values in (residuals.gradients[at_node], residuals.hessians[at_node], sizes)
    )
    numbers = sample.inputs.sorted_numbers(feature)
    directions = None if residuals.directions is None else residuals.directions[feature, None]
    gains = cut_gains(gradients, hessians, residuals.ridge, directions)[:, :-1]
    smaller_side = np.minimum(sizes, sizes[:, -1:] - sizes)[:, :-1]
    gains *= (numbers[:, 1:] > numbers[:, :-1]) & (smaller_side >= state.min_leaf_rows)
    each, cut = np.arange(len(feature)), gains.argmax(axis=1)
    # The sharp ramp joins two of the node's own rows, and the wide one takes half the smaller side.
    left, reach = sizes[each, cut, None], smaller_side[each, cut, None]
    starts, ends = [], []
    for margin in (0.01, reach / 2):
        starts.append(numbers[each, (sizes >= left - margin).argmax(axis=1)])
        ends.append(numbers[each, (sizes > left + margin).argmax(axis=1)])
    splits = Splits.on(np.tile(feature, 2))
    splits.start[:] = np.concatenate(starts)
    splits.width[:] = np.concatenate(ends) - splits.start
    return _fitted_to_nodes(state, residuals, splits, np.tile(at_node, 2))


def _fitted_to_nodes(
    state: State, residuals: NodeResiduals, splits: Splits, at_node: np.ndarray
) -> Candidates:
    """Cut each ramp back to its node's rows, and drop those of which nothing is left."""
    at = np.flatnonzero(state.sample.inputs.has_ramp[splits.feature])
    memberships = residuals.memberships[at_node[at]]
    nodes = residuals.nodes[at_node[at]]
    low, high = ramp_bounds(
        state.tree, nodes, splits[at], state.sample, memberships, state.settings, are_new=True
    )
    widths = splits.width[at]
    end = np.minimum(splits.start[at] + widths, high)
    splits.start[at] = np.maximum(splits.start[at], low)
    splits.width[at] = end - splits.start[at]
    narrow = np.zeros(len(splits))
    narrow[at] = narrowness(np.maximum(splits.width[at], 1e-30), high - low, state.settings)
    has_room = splits.width > 0
    has_room[at] &= splits.width[at] > ROUNDING * widths
    # In a node with one of two values, a split could only part off the missing ones.
    pairs = np.flatnonzero(np.isin(splits.feature, state.sample.inputs.pairs_with_missing))
    if state.settings.is_read:
        memberships = residuals.memberships[at_node[pairs]]
        has_room[pairs] = np.less(*supports(state.sample, splits.feature[pairs], memberships))
    # A missing number starts where the median goes.
    median_share = (-splits.start[at] / np.maximum(splits.width[at], 1e-30)).clip(0, 1)
    splits.missing_share[at] = median_share
    splits.missing_share[:] = rounded_missing(splits.missing_share, state.settings)
    return Candidates(splits, at_node, narrow)[has_room]


def _fill_shares(
    splits: Splits, index: int, state: State, residuals: NodeResiduals, found: Screen, at_node: int
) -> None:
    """Spread a category's shrunken effects from 0 to 1."""
    inputs, feature = state.sample.inputs, splits.feature[index]
    category = feature - len(inputs.numbers)
    levels = slice(*inputs.level_offsets[category : category + 2])
    gradients, hessians = found.gradients[levels, at_node], found.hessians[levels, at_node]
    precision = found.precision[category, at_node]
    effects = -gradients / (hessians + precision)
    sizes = np.square(residuals.memberships[at_node]) * state.sample.sizes
    sizes = np.bincount(inputs.levels[feature], sizes, len(effects))
    lowest, highest = whole_sides(effects, sizes, state.min_leaf_rows)
    spread = effects[highest] - effects[lowest]
    if spread <= 1e-12:
        splits.width[index] = 0
        return
    shares = ((effects - effects[lowest]) / spread).clip(0, 1)
    information = hessians / precision
    splits.level_df[index] = level_df(information, np.zeros(1, np.intp))[0]
    are_few = np.count_nonzero(sizes[1:] > 1e-3) <= _MAX_WHOLE_LABELS
    if state.settings.is_read and (are_few or _are_distinct(state, residuals, at_node, feature)):
        order = effects.argsort(kind="stable")
        sums = gradients[None, order].cumsum(axis=1), hessians[None, order].cumsum(axis=1)
        cut = effects[order[cut_gains(*sums, residuals.ridge).argmax()]]
        is_right = effects > np.clip(cut, effects[lowest], np.nextafter(effects[highest], -np.inf))
        splits.level_df[index] = 0 if are_few else splits.level_df[index]
        splits.level_shares[index] = is_right.astype(float)
        return
    splits.level_shares[index] = limited(
        rounded(shares, state.settings), sizes, state.settings.max_overlap
    )
    splits.level_variance[index] = 1 / precision
    splits.level_ridge[index] = precision * np.square(shares - shares[0]).sum()


def _are_distinct(state: State, residuals: NodeResiduals, at_node: int, feature: int) -> bool:
    """Whether a category's rows scatter far less within its levels than between them."""
    levels = state.sample.inputs.levels[feature]
    gradients, hessians = residuals.gradients[at_node], residuals.hessians[at_node] + 1e-30
    total = np.square(gradients) @ (1 / hessians)
    between = np.square(np.bincount(levels, gradients)) @ (
        1 / (np.bincount(levels, hessians) + 1e-30)
    )
    counts = np.bincount(levels, np.square(residuals.memberships[at_node]) * state.sample.counts)
    df_within = np.maximum(counts - 1, 0).sum()
    return bool(
        2 * df_within >= counts.sum()
        and (total - between) / df_within < _DISTINCT_LABELS * total / counts.sum()
    )
