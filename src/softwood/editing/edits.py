"""The edits. Each changes a tree's splits, and returns a copy of the model fitted to the result."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from softwood.core.tree import LEAF, Tree, subtree
from softwood.data.dataset import Dataset
from softwood.data.tables import column_index
from softwood.editing.limits import check_limits, check_sizes
from softwood.editing.places import read_labels, read_place, read_step
from softwood.editing.terms import refit_terms
from softwood.estimators.base import EditableTree
from softwood.fitted import FittedTree, find_tree
from softwood.inspection.reach import fixed_values
from softwood.propagation.prediction import leaf_sums
from softwood.utils.parallel import one_blas_thread
from softwood.utils.parameters import check_choice, check_count


class _Edit(NamedTuple):
    """A new tree, with the splits that were just set by hand, and those that were before."""

    tree: Tree
    placed: list[int]
    fixed: np.ndarray


def cut_branch(
    model: Any, X: Any, y: Any, *, node: int, sample_weight: Any = None, groups: Any = None
) -> Any:
    """Turn a split into a leaf, and fit all leaves again.

    Parameters
    ----------
    model : fitted crisp or fuzzy tree, or a Pipeline or search that ends in one
        It is not changed.
    X, y, sample_weight, groups : as in `fit`
        The training rows, or others with the same columns and classes.
    node : int
        As `export_text(model, node_ids=True)` and the tables show it. The nodes that remain are
        numbered anew.

    Returns
    -------
    A fitted copy of `model`.
    """

    def edit(fitted: FittedTree, train: Dataset, fixed: np.ndarray) -> _Edit:
        tree = fitted.tree
        _check_node(tree, node, is_leaf=False)
        splits = np.setdiff1d(tree.splits, tree.at_or_below([node]))
        # A sum needs no tree that is one leaf.
        roots = np.intersect1d(tree.roots, splits) if len(splits) else tree.roots[:1]
        kept = np.union1d(tree.children[splits], roots)
        fixed = kept.searchsorted(np.intersect1d(fixed, splits))
        return _Edit(subtree(tree, splits, roots), [], fixed)

    return _edited(model, X, y, sample_weight, groups, edit)


def move_split(
    model: Any, X: Any, y: Any, *, node: int, to: Any, sample_weight: Any = None, groups: Any = None
) -> Any:
    """Put a split somewhere else on its column, and fit all leaves again.

    Parameters
    ----------
    model, X, y, sample_weight, groups, node : as in `cut_branch`
    to : value, (start, end) or list of labels
        As `at` in `split_leaf`. Missing values go where they went.

    Returns
    -------
    A fitted copy of `model`.
    """

    def edit(fitted: FittedTree, train: Dataset, fixed: np.ndarray) -> _Edit:
        tree = fitted.tree
        _check_node(tree, node, is_leaf=False)
        if tree.position[node] == np.inf:
            raise ValueError(f"Node {node} only parts missing values from others, and cannot move.")
        return _Edit(_placed(fitted, tree, node, to, "to"), [node], fixed)

    return _edited(model, X, y, sample_weight, groups, edit)


def round_splits(
    model: Any, X: Any, y: Any, *, steps: Any, sample_weight: Any = None, groups: Any = None
) -> Any:
    """Round the thresholds and the ends of the ramps on some columns, and fit all leaves again.

    Parameters
    ----------
    model, X, y, sample_weight, groups : as in `cut_branch`
    steps : dict
        For each column, by name or index, the number or the duration to whose multiples it is
        rounded. A ramp whose two ends round alike becomes a threshold.

    Returns
    -------
    A fitted copy of `model`.
    """

    def edit(fitted: FittedTree, train: Dataset, fixed: np.ndarray) -> _Edit:
        if not isinstance(steps, Mapping):
            raise ValueError(f"`steps` must be a dict such as {{'age': 5}}; got {steps!r}.")
        tree = fitted.tree
        placed: list[int] = []
        for key, given in steps.items():
            index = column_index(key, fitted.columns.names, "steps")
            column = fitted.columns[index]
            if fixed_values(column) is not None:
                raise ValueError(f"Column {column.name!r} has labels or two values: none to round.")
            nodes = np.flatnonzero((tree.column == index) & np.isfinite(tree.position))
            step, ends = read_step(column, given), np.array([tree.start, tree.end])[:, nodes]
            # Halves go down, so that `x <= 9.5` keeps its whole numbers as `x <= 9`.
            multiples = np.ceil(ends / step - 0.5 - 1e-9) * step
            start, end = np.strings.mod("%.15g", multiples).astype(float)
            tree, placed = tree.with_ramps(nodes, start, end), [*placed, *nodes]
        return _Edit(tree, placed, fixed)

    return _edited(model, X, y, sample_weight, groups, edit)


def split_leaf(
    model: Any,
    X: Any,
    y: Any,
    *,
    node: int,
    column: str | int,
    at: Any,
    missing: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> Any:
    """Force a split at a leaf, and fit all leaves again.

    Parameters
    ----------
    model, X, y, sample_weight, groups : as in `cut_branch`
    node : int
        The leaf. Every node keeps its number, and the two new leaves get the next ones.
    column : str or int
    at : value, (start, end) or list of labels
        The greatest value that goes left, or in a fuzzy tree the two ends of a ramp. For an
        unordered category, the labels that go right.
    missing : {"left", "right"}, optional
        Where missing values go. By default they follow most of the leaf's rows.

    Returns
    -------
    A fitted copy of `model`.
    """

    def edit(fitted: FittedTree, train: Dataset, fixed: np.ndarray) -> _Edit:
        _check_node(fitted.tree, node, is_leaf=True)
        check_choice("missing", missing, ("left", "right", None))
        index = column_index(column, fitted.columns.names, "column")
        tree = _placed(fitted, _with_children(fitted.tree, node, index), node, at, "at")
        left, right = leaf_sums(tree, train.values, train.weight[:, None])[-2:, 0]
        missing_share = tree.missing_share.copy()
        if fitted.columns[index].has_missing:
            missing_share[node] = missing == "right" if missing else right > left
        elif missing:
            name = fitted.columns[index].name
            raise ValueError(
                f"`missing` is given, but column {name!r} had no missing value in fit."
            )
        return _Edit(replace(tree, missing_share=missing_share), [node], fixed)

    edited = _edited(model, X, y, sample_weight, groups, edit)
    if len(find_tree(edited).tree.leaves) <= len(find_tree(model).tree.leaves):
        raise ValueError(f"`monotonic_cst` would give the leaves below node {node} one value.")
    return edited


def refit(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, offset: Any = None
) -> Any:
    """Fit the leaves again, and the ramps that were not set by hand, with the tree's shape kept.

    Thresholds and the shares of labels stay, so in a crisp tree only the leaves change. In an
    additive model, all terms that were not set by hand are fitted again around those that were, and
    none is added.

    Parameters
    ----------
    model, X, y, sample_weight, groups : as in `cut_branch`
    offset : array, optional
        For an additive model, as in `fit`.

    Returns
    -------
    A fitted copy of `model`.
    """
    fitted = find_tree(model)
    if fitted.terms is not None:
        return refit_terms(model, X, y, sample_weight, groups, offset)
    fitted.offset(X, offset)  # refuses one
    return _edited(model, X, y, sample_weight, groups, None)


def _edited(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    edit: Callable[[FittedTree, Dataset, np.ndarray], _Edit] | None,
) -> Any:
    """Without an `edit`, the ramps move."""
    estimator = find_tree(model).estimator
    if not isinstance(estimator, EditableTree):
        raise TypeError(f"This edit takes a crisp or a fuzzy tree; got {type(estimator).__name__}.")
    model = deepcopy(model)
    fitted = find_tree(model)
    estimator = fitted.estimator
    fixed = vars(estimator).get("fixed_splits_", np.zeros(0, np.intp))
    with one_blas_thread():
        X, y = fitted.transform_inputs(X), fitted.transform_target(y)
        data = estimator._read_more_data(X, y, sample_weight, groups)
        placed: list[int] = []
        if edit is None:
            check_limits(fitted, fitted.tree, data.train, placed)
            tree = estimator._with_moved_ramps(data, fixed)
            check_sizes(fitted, tree, data.train, tree.roots.tolist())
        else:
            tree, placed, fixed = edit(fitted, data.train, fixed)
            check_limits(fitted, tree, data.train, placed)
        estimator._refit_leaves(
            tree, data, np.union1d(fixed, placed).astype(np.intp), sample_weight
        )
    vars(estimator).pop("pruning_path_", None)
    return model


def _check_node(tree: Tree, node: int, is_leaf: bool) -> None:
    check_count("node", node, 0, tree.n_nodes - 1)
    if (tree.column[node] == LEAF) != is_leaf:
        found, wanted = ("split", "leaf") if is_leaf else ("leaf", "split")
        raise ValueError(
            f"Node {node} is a {found}, but this edit takes a {wanted}. "
            "`export_text(model, node_ids=True)` shows the numbers."
        )


def _with_children(tree: Tree, leaf: int, column: int) -> Tree:
    """The tree with two copies of a leaf below it, for `_placed` to tell apart."""
    nodes = np.append(np.arange(tree.n_nodes), [leaf, leaf])
    names = "children", "column", "position", "width", "missing_share", "value", "weight", "gain"
    arrays: dict[str, Any] = {name: getattr(tree, name)[nodes] for name in names}
    arrays["children"][leaf], arrays["column"][leaf] = tree.n_nodes + np.arange(2), column
    arrays["weight"][-2:] /= 2
    arrays["missing_share"][leaf] = 0.5
    return replace(tree, level_offsets=np.pad(tree.level_offsets, (0, 2), "edge"), **arrays)


def _placed(fitted: FittedTree, tree: Tree, node: int, place: Any, parameter: str) -> Tree:
    column = fitted.columns[tree.column[node]]
    if column.kind != "category":
        start, end = read_place(column, place, parameter)
        if start < end and not fitted.estimator._has_ramps:
            raise ValueError(f"A crisp tree has no ramps: `{parameter}` must be one value.")
        return tree.with_ramps(np.array([node]), np.array([start]), np.array([end]))
    codes = np.arange(len(column.labels))
    shares = np.isin(codes, read_labels(column, place, parameter)).astype(float)
    first, last = tree.level_offsets[node : node + 2]
    is_later = np.arange(tree.n_nodes + 1) > node
    return replace(
        tree,
        level_offsets=tree.level_offsets + is_later * (len(codes) - (last - first)),
        level_codes=np.concatenate([tree.level_codes[:first], codes, tree.level_codes[last:]]),
        level_shares=np.concatenate([tree.level_shares[:first], shares, tree.level_shares[last:]]),
    )
