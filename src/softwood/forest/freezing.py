"""Turning rounds of boosting into one `Tree` in the user's units."""

import numpy as np

from softwood.core.tree import LEAF, Tree
from softwood.forest.bins import MISSING, Codes
from softwood.forest.boosting import Round
from softwood.forest.growing import NO_TEST
from softwood.fuzzy.working.sample import Sample


def freeze_round(fitted: Round, codes: Codes, sample: Sample) -> Tree:
    """The sum of a round's trees, without the nodes that do not split or that no row reaches."""
    n_trees = len(fitted.trees.thresholds[0])
    thresholds = np.concatenate(fitted.trees.thresholds)
    weight, value = _node_means(fitted)
    # In the complete trees, with one depth after another, node i has these two children.
    children = n_trees + np.arange(2 * len(thresholds)).reshape(-1, 2)
    is_test = thresholds != NO_TEST
    stands_for = np.arange(len(weight))
    for _ in fitted.trees.thresholds:
        stands_for[: len(is_test)][~is_test] = stands_for[children[~is_test, 0]]
    tests = np.flatnonzero(is_test)
    leaves = len(is_test) + np.flatnonzero(fitted.weights > 0)
    kept = np.concatenate([tests, leaves])
    pairs = kept.searchsorted(stands_for[children[tests]])
    weight, value = weight[kept], value[kept]

    left, right = pairs.T
    training_share = weight[right] / weight[: len(tests)]
    root_weight = fitted.weights.sum() / n_trees
    spread = np.square(value[right] - value[left]).sum(axis=1)
    gain = spread * training_share * weight[left] / root_weight

    drawn = np.concatenate(fitted.trees.features)[tests]
    feature = fitted.features[drawn]
    goes_right = fitted.bins[drawn] > thresholds[tests, None]
    is_code = np.arange(1, goes_right.shape[1]) <= codes.n_codes[feature, None]
    last_left = np.count_nonzero(is_code & ~goes_right[:, 1:], axis=1)
    is_category = codes.is_category[feature]
    listed = is_code & is_category[:, None]
    listing, code = listed.nonzero()
    missing_share = np.where(codes.has_missing[feature], goes_right[:, MISSING], training_share)

    def with_leaves(of_tests: np.ndarray, fill: int = 0) -> np.ndarray:
        of_leaves = np.full((len(leaves), *of_tests.shape[1:]), fill, of_tests.dtype)
        return np.concatenate([of_tests, of_leaves])

    return Tree(
        children=with_leaves(pairs, LEAF),
        column=with_leaves(codes.column[feature], LEAF),
        position=with_leaves(np.where(is_category, 0, codes.cuts[feature, last_left])),
        width=np.zeros(len(kept)),
        missing_share=with_leaves(missing_share),
        level_offsets=np.append(0, with_leaves(listed.sum(axis=1)).cumsum()),
        level_codes=codes.cuts[feature[listing], code + 1].astype(np.intp),
        level_shares=goes_right[:, 1:][listed].astype(float),
        value=value * sample.loss.scale,
        weight=weight * (sample.data.weight.sum() / root_weight),
        gain=with_leaves(gain),
        link=sample.loss.link,
    )


def _node_means(fitted: Round) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the (n_nodes, n_outputs) mean value of each node of the complete trees."""
    weights, values = [fitted.weights], [fitted.values.T]
    for _ in fitted.trees.thresholds:
        weight, value = weights[0], values[0]
        total = weight[::2] + weight[1::2]
        share = weight[1::2] / np.where(total > 0, total, 1)
        weights.insert(0, total)
        values.insert(0, value[::2] + share[:, None] * (value[1::2] - value[::2]))
    return np.concatenate(weights), np.concatenate(values)
