"""Turning a finished draft into a `Tree` in the user's units."""

import numpy as np

from softwood.core.columns import Columns
from softwood.core.tree import LEAF, Tree
from softwood.stages.fuzzy.features import Role
from softwood.stages.fuzzy.flow import Flow
from softwood.stages.fuzzy.prior import Prior


def freeze(flow: Flow, prior: Prior, columns: Columns) -> Tree:
    draft, sample = flow.draft, flow.sample
    shape = draft.shape
    n_tests, n_nodes = shape.n_tests, shape.n_tests + shape.n_leaves
    children, column = np.full((n_nodes, 2), LEAF), np.full(n_nodes, LEAF)
    position, width, missing_share, gain = np.zeros((4, n_nodes))
    children[:n_tests] = shape.pairs
    missing_share[:n_tests] = prior.right_share
    codes, shares, counts = [np.zeros(0, np.intp)], [np.zeros(0)], np.zeros(n_nodes + 1, np.intp)
    for test, index in enumerate(draft.feature):
        feature, start, span = sample.features[index], draft.start[test], draft.width[test]
        column[test] = feature.column
        places = draft.places[test]
        if feature.role is Role.GAP:
            position[test], missing_share[test] = np.inf, np.clip(-start / span, 0, 1)
        elif feature.role is Role.CATEGORY:
            by_level = ((places - start) / span).clip(0, 1)
            listed = np.flatnonzero(feature.level_of[:-1])
            codes.append(listed)
            shares.append(by_level[feature.level_of[listed]])
            counts[test + 1], missing_share[test] = len(listed), by_level[-1]
        elif columns.n_categories[feature.column]:
            codes.append(np.arange(2))
            shares.append(((feature.read(np.arange(2.0))[0] - start) / span).clip(0, 1))
            counts[test + 1] = 2
        else:
            position[test] = feature.centre + (start + span / 2) * feature.scale
            width[test] = span * feature.scale
            if places is not None:
                missing_share[test] = np.clip((places[1] - start) / span, 0, 1)
    if n_tests:
        moves = np.square(flow.slopes).sum(axis=0) * np.square(flow.shares - prior.right_share[:, None])
        gain[:n_tests] = moves @ sample.weight
    is_first = shape.below @ shape.below[shape.roots[0]] > 0
    value = sample.loss.decode(prior.means @ draft.values, is_first)
    return Tree(
        children, column, position, width, missing_share, np.cumsum(counts),
        np.concatenate(codes), np.concatenate(shares), value, prior.mass, gain, sample.loss.link,
    )
