"""Turning a draft into a `Tree` in the user's units."""

import numpy as np

from softwood.core.columns import Columns
from softwood.core.tree import LEAF, Tree
from softwood.fuzzy.features import Feature, Role
from softwood.fuzzy.flow import Flow
from softwood.fuzzy.prior import Prior


def freeze(flow: Flow, prior: Prior, columns: Columns) -> Tree:
    """The flow's draft, with the node weights of `prior`."""
    draft, sample, shape = flow.draft, flow.sample, flow.draft.shape
    n_tests, n_nodes = shape.n_tests, shape.n_tests + shape.n_leaves
    children, column = np.full((n_nodes, 2), LEAF), np.full(n_nodes, LEAF)
    position, width, missing_share, gain = np.zeros((4, n_nodes))
    children[:n_tests], missing_share[:n_tests] = shape.pairs, prior.right_share
    codes, shares = [np.zeros(0, np.intp)], [np.zeros(0)]
    n_listed = np.zeros(n_nodes + 1, np.intp)
    for test, places in enumerate(draft.places):
        feature = sample.features[draft.feature[test]]
        start, span, column[test] = draft.start[test], draft.width[test], feature.column
        if places is not None:
            missing_share[test] = _share(places[-1], start, span)
        if feature.role is Role.GAP:
            position[test], missing_share[test] = np.inf, _share(np.zeros(()), start, span)
        elif n_labels := columns.n_categories[feature.column]:
            listed = np.arange(n_labels)
            inputs, levels = feature.read(listed.astype(np.float64))
            if places is not None and levels is not None:
                listed, inputs = listed[levels > 0], places[levels[levels > 0]]
            codes.append(listed)
            shares.append(_share(inputs, start, span))
            n_listed[test + 1] = len(listed)
        else:
            position[test], width[test] = _in_units(
                feature, float(start), float(span), columns[feature.column].name
            )
    gain[:n_tests] = _gains(flow, prior)
    is_first = (shape.below @ shape.below[shape.roots[0]] > 0) & (sample.offset is None)
    return Tree(
        children=children,
        column=column,
        position=position,
        width=width,
        missing_share=missing_share,
        level_offsets=n_listed.cumsum(),
        level_codes=np.concatenate(codes),
        level_shares=np.concatenate(shares),
        value=sample.loss.decode(prior.means @ draft.values, is_first),
        weight=prior.mass,
        gain=gain,
        link=sample.loss.link,
    )


def _in_units(feature: Feature, start: float, width: float, name: str) -> tuple[float, float]:
    """A ramp's position and width."""
    position, width = (
        float(feature.centre) + (start + width / 2) * feature.scale,
        width * feature.scale,
    )
    if not np.isfinite(abs(position) + width / 2):
        raise ValueError(
            f"Column {name!r} is too near the largest float to hold a ramp. Rescale it."
        )
    return position, width


def _share(inputs: np.ndarray, start: float, width: float) -> np.ndarray:
    """Rounded, so that a share which narrowing took to 0 or 1 is exactly that."""
    return np.round(np.clip((inputs - start) / width, 0, 1), 6)


def _gains(flow: Flow, prior: Prior) -> np.ndarray:
    """The mean squared change of the output if a test sent every row its average way."""
    changes = flow.slopes * (flow.shares - prior.right_share.astype(flow.shares.dtype)[:, None])
    return np.square(changes).sum(axis=0) @ flow.sample.weight / flow.sample.total_weight
