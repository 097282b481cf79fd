"""Refusing an edit that breaks what the model's parameters, or any readable tree, promise."""

from typing import Any

import numpy as np

from softwood.core.tree import Tree, ordered_pairs
from softwood.data.constraints import read_interactions
from softwood.data.dataset import Dataset
from softwood.fitted import FittedTree
from softwood.propagation.dense import node_memberships, shares_at_splits
from softwood.propagation.prediction import leaf_sums
from softwood.utils.blocks import row_blocks

_ROUNDING = 1e-3


def check_limits(fitted: FittedTree, tree: Tree, train: Dataset, placed: list[int]) -> None:
    """`tree` is to replace the model's. Sizes are checked at and below the `placed` splits."""
    parameters = fitted.estimator.get_params()
    _check_order(fitted, tree, placed)
    if len(tree.leaves) > len(fitted.tree.leaves):
        for name, size in (("max_leaf_nodes", len(tree.leaves)), ("max_depth", tree.depth.max())):
            _require(size <= (parameters[name] or size), parameters, name, f"give it {size}")
        _check_interactions(fitted, tree, placed[0], parameters)
    check_sizes(fitted, tree, train, placed)


def check_sizes(fitted: FittedTree, tree: Tree, train: Dataset, nodes: list[int]) -> None:
    """Those of the leaves and the overlaps, at and below some nodes."""
    parameters, changed = fitted.estimator.get_params(), tree.at_or_below(nodes)
    _check_leaves(tree, train, np.isin(tree.leaves, changed), parameters)
    if parameters.get("max_overlap", 1) < 1:
        _check_overlaps(tree, train, np.isin(tree.splits, changed), parameters)


def _require(condition: Any, parameters: dict[str, Any], name: str, outcome: str) -> None:
    if not condition:
        raise ValueError(
            f"The model has `{name}={parameters[name]!r}`, but this edit would {outcome}. "
            "To allow it, change that with `set_params` first."
        )


def _check_order(fitted: FittedTree, tree: Tree, placed: list[int]) -> None:
    for lower, higher in ordered_pairs(tree):
        if (lower in placed or higher in placed) and tree.end[lower] > tree.start[higher]:
            name = fitted.columns[tree.column[lower]].name
            raise ValueError(
                f"On column {name!r}, the split at node {lower} must end before the one at node "
                f"{higher} starts, or a leaf would need {name!r} to be both low and high. Move the "
                f"other one first, or cut node {max(lower, higher)}."
            )


def _check_interactions(
    fitted: FittedTree, tree: Tree, split: int, parameters: dict[str, Any]
) -> None:
    interactions = read_interactions(parameters.get("interaction_cst"), fitted.estimator.columns_)
    if interactions is None:
        return
    used, node = np.zeros((1, len(fitted.columns)), dtype=bool), split
    while (node := tree.parent[node]) >= 0:
        used[0, tree.column[node]] = True
    outcome = f"join {fitted.columns[tree.column[split]].name!r} to the columns above it"
    is_allowed = interactions.allowed(used)[0, tree.column[split]]
    _require(is_allowed, parameters, "interaction_cst", outcome)


def _check_leaves(
    tree: Tree, train: Dataset, is_changed: np.ndarray, parameters: dict[str, Any]
) -> None:
    weight = train.loss_weight()
    sums = leaf_sums(tree, train.values, np.column_stack([train.counts, weight / weight.sum()]))
    if not sums.all():
        leaf = tree.leaves[sums.all(axis=1).argmin()]
        raise ValueError(
            f"No row would reach node {leaf}, a leaf of the split at node {tree.parent[leaf]}. "
            "Cut that split, or place the splits among the rows."
        )
    for name, sizes in zip(("min_samples_leaf", "min_weight_fraction_leaf"), sums.T, strict=True):
        least = sizes.min(initial=np.inf, where=is_changed)
        is_enough = least >= (parameters.get(name) or 0) * (1 - _ROUNDING)
        _require(is_enough, parameters, name, f"leave a leaf with {least:.3g}")


def _check_overlaps(
    tree: Tree, train: Dataset, is_changed: np.ndarray, parameters: dict[str, Any]
) -> None:
    values, counts = train.values, train.counts
    divided, reaching = np.zeros((2, len(tree.splits)))
    for rows in row_blocks(len(values), tree.n_nodes):
        shares = shares_at_splits(tree, values[rows])
        memberships = node_memberships(tree, shares)[tree.splits]
        is_known = np.isfinite(values[rows].T[tree.column[tree.splits]])
        divided += (memberships * (is_known & (shares % 1 > 0))) @ counts[rows]
        reaching += memberships @ counts[rows]
    overlaps = np.append(0, divided / reaching * is_changed)
    node = np.append(0, tree.splits)[overlaps.argmax()]
    outcome = f"divide {overlaps.max():.0%} of the rows at node {node}"
    is_within = overlaps.max() <= parameters["max_overlap"] * (1 + _ROUNDING)
    _require(is_within, parameters, "max_overlap", outcome)
