"""Turning a working tree into a `Tree` in the user's units."""

import numpy as np

from softwood.core.tree import LEAF, Tree
from softwood.fuzzy.features import FeatureKind
from softwood.fuzzy.passes import ForwardPass
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.tree import Topology


def node_means(topology: Topology, leaf_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's weight, and the (n_nodes, n_leaves) matrix that averages the leaves below it."""
    means = topology.below * (np.maximum(leaf_weights, 0) + 1e-9)
    weights = means.sum(axis=1)
    return weights, means / weights[:, None]


def gains(rows: ForwardPass) -> np.ndarray:
    """The mean squared change of the output if a split sent every row its average way."""
    topology, weight = rows.tree.topology, rows.sample.weight
    weights, _ = node_means(topology, rows.leaf_weights)
    mean_share = weights[topology.pairs[:, 1]] / weights[: topology.n_splits]
    squares = sum(np.square(block.in_shares).sum(axis=0) for block in rows.slopes())
    offsets = rows.shares - mean_share.astype(weight.dtype)[:, None]
    return (squares * np.square(offsets)) @ weight / rows.sample.total_weight


def freeze(rows: ForwardPass, leaf_weights: np.ndarray | None = None) -> Tree:
    """The tree of a pass. `leaf_weights` are those of all rows, if the pass has only some."""
    splits, topology, sample = rows.tree.splits, rows.tree.topology, rows.sample
    n_splits, n_nodes = topology.n_splits, topology.n_splits + topology.n_leaves
    weight, means = node_means(
        topology, rows.leaf_weights if leaf_weights is None else leaf_weights
    )
    children, column = np.full((n_nodes, 2), LEAF), np.full(n_nodes, LEAF)
    start, end, missing_share, gain = np.zeros((4, n_nodes))
    children[:n_splits], column[:n_splits] = topology.pairs, sample.inputs.columns[splits.feature]
    missing_share[:n_splits] = weight[topology.pairs[:, 1]] / weight[:n_splits]
    gain[:n_splits] = gains(rows)
    codes, shares = [np.zeros(0, np.intp)], [np.zeros(0)]
    n_listed = np.zeros(n_nodes + 1, np.intp)
    for split, index in enumerate(splits.feature.tolist()):
        feature = sample.inputs.features[index]
        n_labels = sample.data.columns.n_categories[feature.column]
        if feature.kind is FeatureKind.MISSING:
            missing_share[split] = 1
        elif sample.data.columns[feature.column].has_missing:
            by_level = splits.level_shares[split]
            missing_share[split] = splits.missing_share[split] if by_level is None else by_level[-1]
        if feature.level_of is not None and feature.codes is not None:
            codes.append(feature.codes)
            shares.append(splits.level_shares[split][feature.level_of[feature.codes]])
        elif n_labels:
            codes.append(np.arange(n_labels))
            shares.append(feature.numbers(codes[-1]).astype(float))
        elif feature.kind is FeatureKind.MISSING:
            start[split] = end[split] = np.inf
        elif feature.kind is FeatureKind.BINARY:
            start[split] = end[split] = _between(*feature.extremes)
        else:
            start[split], end[split] = _ramp(
                sample, index, splits.start[split], splits.width[split]
            )
        n_listed[split + 1] = len(codes[-1]) if n_labels else 0
    tree = Tree(
        children=children,
        column=column,
        position=start,
        width=np.zeros(n_nodes),
        missing_share=missing_share,
        level_offsets=n_listed.cumsum(),
        level_codes=np.concatenate(codes),
        level_shares=np.concatenate(shares),
        value=sample.loss.decode(means @ rows.tree.values, topology.tree_of == 0),
        weight=weight * (sample.data.weight.sum() / weight[0]),
        gain=gain,
        link=sample.loss.link,
    )
    ramps = np.flatnonzero(start < end)
    return tree.with_ramps(ramps, start[ramps], end[ramps])


def _between(low: float, high: float) -> float:
    """A position that `high` exceeds and `low` does not, even if they are adjacent floats."""
    middle = low / 2 + high / 2
    return middle if middle < high else low


def _ramp(sample: Sample, feature: int, start: float, width: float) -> tuple[float, float]:
    """A ramp's start and end in its column's units."""
    low, high = (_unscaled(sample, feature, end) for end in (start, start + width))
    if not np.isfinite(high - low):
        name = sample.data.columns[sample.inputs.features[feature].column].name
        raise ValueError(
            f"Column {name!r} is too near the largest float to hold a ramp. Rescale it."
        )
    x = sample.inputs.numbers[feature]
    if not ((x > x.dtype.type(start)) & (x < x.dtype.type(start + width))).any():
        # No row lies on the ramp, so it is a sharp cut.
        low = high = _between(low, high)
    return low, high


def _unscaled(sample: Sample, index: int, number: float) -> float:
    """A scaled number in its column's units; exactly a row's value if it stands for that."""
    feature, numbers = sample.inputs.features[index], sample.inputs.numbers[index]
    row = np.abs(numbers - numbers.dtype.type(number)).argmin()
    value = sample.data.values[sample.rows[row], feature.column]
    if abs(numbers[row] - number) > 1e-12 * abs(number) or np.isnan(value):
        value = feature.centre + float(number) * feature.scale
    return min(max(float(value), feature.extremes[0]), feature.extremes[1])
