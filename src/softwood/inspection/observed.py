"""What a user's rows say about each leaf, to set beside what the leaf says."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from softwood.data.dataset import (
    class_indices,
    read_class_target,
    read_numeric_target,
    read_weights,
)
from softwood.inspection.fitted import FittedTree, subtree_sums
from softwood.propagation import prediction
from softwood.utils.blocks import row_blocks


@dataclass(frozen=True, eq=False)
class Observed:
    """The rows that belong mostly to each leaf; at a test, those of all leaves below it.

    In each tree, a row counts for the one leaf in which its membership is greatest.

    Attributes
    ----------
    n_rows : (n_nodes,) int
    predicted : (n_nodes, n_outputs or n_classes) float
        The model's mean prediction for those rows, or NaN if there are none.
    observed : like `predicted`, or None without a target
        Their mean target, or their class shares.
    """

    n_rows: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray | None


def observe(fitted: FittedTree, values: np.ndarray, y: Any, sample_weight: Any) -> Observed:
    """Sort encoded rows into the leaves. `y` and `sample_weight` are the user's, or None."""
    tree = fitted.tree
    weight = read_weights(sample_weight, len(values))
    weight = weight / weight.max()
    owners = _main_leaves(fitted, values)
    rows = np.arange(len(values)).repeat(owners.shape[1])
    members = sparse.csr_array(
        (np.ones(len(rows)), (owners.ravel(), rows)), shape=(tree.n_nodes, len(values))
    )
    node_weight = subtree_sums(tree, members @ weight)

    def node_means(per_row: np.ndarray) -> np.ndarray:
        sums = subtree_sums(tree, members @ (per_row * weight[:, None]))
        return sums / np.where(node_weight > 0, node_weight, np.nan)[:, None]

    return Observed(
        n_rows=subtree_sums(tree, members @ (weight > 0)).astype(np.intp),
        predicted=node_means(fitted.predict(prediction.outputs(tree, values))),
        observed=None if y is None else node_means(_read_target(fitted, y, len(values))),
    )


def check_data(X: Any, y: Any, sample_weight: Any) -> None:
    if X is None and (y is not None or sample_weight is not None):
        raise ValueError("`y` and `sample_weight` describe the rows of `X`; pass `X` too.")


def _main_leaves(fitted: FittedTree, values: np.ndarray) -> np.ndarray:
    """The leaf of each tree in which each row's membership is greatest, as (n_rows, n_trees)."""
    tree = fitted.tree
    trees = [np.flatnonzero(tree.root_of[tree.leaves] == root) for root in tree.roots]
    places = np.empty((len(values), len(trees)), dtype=np.intp)
    for rows in row_blocks(len(values), len(tree.leaves)):
        memberships = prediction.leaf_memberships(tree, values[rows])
        for index, own in enumerate(trees):
            places[rows, index] = own[memberships[:, own].argmax(axis=1)]
    return tree.leaves[places]


def _read_target(fitted: FittedTree, y: Any, n_rows: int) -> np.ndarray:
    """The target as the tree saw it: (n_rows, n_outputs), or one indicator per class."""
    if fitted.classes:
        indices = class_indices(read_class_target(y, n_rows), fitted.estimator.classes_)
        return indices[:, None] == np.arange(len(fitted.classes))
    target = read_numeric_target(y, n_rows).reshape(n_rows, -1)
    for transformer in fitted.target_transformers:
        target = np.reshape(transformer.transform(target), (n_rows, -1))
    n_outputs = fitted.tree.value.shape[1]
    if target.shape[1] != n_outputs:
        raise ValueError(f"y has {target.shape[1]} outputs, but the model has {n_outputs}.")
    return target
