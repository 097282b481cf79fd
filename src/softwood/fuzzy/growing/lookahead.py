"""Looking ahead over pairs of tests, for patterns such as XOR, where no single test gains."""

import numpy as np

from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.working.features import N_KNOTS
from softwood.fuzzy.working.sample import Sample
from softwood.fuzzy.working.tree import Tests, WorkingTree

# A pair takes three tests, and must gain about what they cost.
_TESTS_PER_PAIR, _PAIR_COST = 3, 12.0
# Pairs are sought within groups of this many features, which keeps the cost linear.
_GROUP = 512


def with_best_pair(state: State) -> WorkingTree | None:
    """Split leaves by the two features whose product best fits the gradients, if beyond chance."""
    rows, sample, tree = state.rows, state.sample, state.tree
    n_pairs = (state.constraints.max_leaves - tree.topology.n_leaves) // _TESTS_PER_PAIR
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
        nodes = leaves + len(tree.tests)
        is_allowed = state.constraints.allowed(tree, sample, nodes)[feature]
        if not (is_allowed & state.constraints.can_split(tree)[nodes]).all():
            return None
        tests = Tests.on(np.full(len(leaves), feature))
        low, high = sample.inputs.knots[feature, cuts[feature] - 1 : cuts[feature] + 1]
        tests.start[:], tests.width[:] = low, (high - low) or 1
        tree = tree.split(nodes.tolist(), tests, tree.values[leaves, None].repeat(2, axis=1))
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
