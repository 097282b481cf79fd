"""Looking ahead over pairs of tests, for patterns such as XOR, where no single test gains."""

import numpy as np

from softwood.fuzzy.draft import Draft, Graft, grafted
from softwood.fuzzy.features import N_KNOTS
from softwood.fuzzy.flow import Flow
from softwood.fuzzy.prior import Prior

TESTS_PER_PAIR = 3
# Pairs are sought within groups of this many features, which keeps the cost linear.
_GROUP = 512
_NARROWING = 0.3


def with_best_pair(flow: Flow, prior: Prior, most_leaves: int) -> Draft | None:
    """Split leaves by the two features whose product best fits the residual, if beyond chance."""
    sample, draft = flow.sample, flow.draft
    n_pairs = (most_leaves - draft.shape.n_leaves) // TESTS_PER_PAIR
    if len(sample.knots) < 2 or not n_pairs:
        return None
    residuals, curvatures = flow.derivatives
    output = np.argmax(np.square(residuals) @ (1 / sample.weight))
    residual, curvature = residuals[output], curvatures[output] * prior.dispersion
    halves, cuts = _halves(flow)
    gain, pair = 0.0, (0, 0)
    for first in range(0, len(halves), _GROUP):
        group = halves[first : first + _GROUP]
        gains = np.triu(np.square((group * residual) @ group.T), 1) / curvature.sum()
        if gains.max() > gain:
            row, column = divmod(int(gains.argmax()), len(group))
            gain, pair = gains.max(), (first + row, first + column)
    cost = TESTS_PER_PAIR * prior.settings.test_cost
    if gain < cost + 4 * np.log(len(halves)):
        return None
    product = halves[pair[0]] * halves[pair[1]]
    by_leaf = np.square(flow.at_leaves @ (product * residual))
    by_leaf /= np.square(flow.at_leaves) @ curvature + 1e-9
    leaves = np.argsort(-by_leaf, kind="stable")[: min(max((by_leaf > cost).sum(), 1), n_pairs)]
    chosen = np.isin(np.arange(draft.shape.n_leaves), leaves)
    for feature in pair:
        draft = _split(draft, flow, np.flatnonzero(chosen), feature, cuts[feature])
        chosen = chosen.repeat(1 + chosen)
    return draft


def _halves(flow: Flow) -> tuple[np.ndarray, np.ndarray]:
    """Each number's side of its mean knot, centred, and the first knot of the upper side."""
    sample = flow.sample
    weight = sample.weight / sample.total_weight
    present = sample.bins < N_KNOTS
    means = ((sample.bins * present) @ weight) / (present @ weight + 1e-9)
    cuts = np.minimum(means + 1.001, N_KNOTS - 1).astype(np.intp)
    halves = ((sample.bins >= cuts[:, None]) * 2 - 1).astype(weight.dtype) * present
    halves -= (halves @ weight)[:, None]
    return halves, cuts


def _split(draft: Draft, flow: Flow, leaves: np.ndarray, feature: int, cut: int) -> Draft:
    low, high = flow.sample.knots[feature, cut - 1 : cut + 1]
    width = max(high - low, _NARROWING)
    start = (low + high - width) / 2
    places = np.array([0.0, start + width / 2]) if feature in flow.sample.levels else None
    grafts = [
        Graft(draft.shape.n_tests + leaf, feature, start, width, places, 0.0, draft.values[leaf])
        for leaf in leaves.tolist()
    ]
    return grafted(draft, grafts)
