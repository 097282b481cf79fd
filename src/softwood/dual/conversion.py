"""scikit-learn's fitted trees and forests, as a `Tree`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn import tree as sklearn_tree
from sklearn.base import is_classifier

from softwood.core.columns import Columns
from softwood.core.subtrees import levels_of_tests
from softwood.core.tree import LEAF, Tree

# Exact types: a subclass may predict in a way of its own.
_TREES = (
    sklearn_tree.DecisionTreeClassifier,
    sklearn_tree.DecisionTreeRegressor,
    sklearn_tree.ExtraTreeClassifier,
    sklearn_tree.ExtraTreeRegressor,
)
_FORESTS = (
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)


def is_convertible(estimator: Any) -> bool:
    return type(estimator) in _TREES + _FORESTS


def convert(estimator: Any) -> Tree:
    """A `Tree` that predicts the same. A forest becomes a sum of trees."""
    members = estimator.estimators_ if type(estimator) in _FORESTS else [estimator]
    parts = [member.tree_ for member in members]

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in parts])

    sizes = [part.node_count for part in parts]
    first = np.repeat(np.cumsum(sizes) - sizes, sizes)
    children = np.column_stack([joined("children_left"), joined("children_right")])
    is_test = children[:, 0] >= 0
    children = np.where(is_test[:, None], children + first[:, None], LEAF)
    weight = joined("weighted_n_node_samples")
    impurity = joined("impurity") * weight
    value = joined("value")[:, 0, :] if is_classifier(estimator) else joined("value")[:, :, 0]
    tree = Tree(
        children=children,
        column=np.where(is_test, joined("feature"), LEAF),
        position=np.where(is_test, _float64_positions(joined("threshold")), 0.0),
        width=np.zeros(len(weight)),
        missing_share=(is_test & (joined("missing_go_to_left") == 0)).astype(np.float64),
        level_offsets=np.zeros(len(weight) + 1, dtype=np.intp),
        level_codes=np.empty(0, dtype=np.intp),
        level_shares=np.empty(0),
        value=value / len(parts),
        weight=weight,
        gain=np.where(is_test, np.maximum(impurity - impurity[children].sum(axis=1), 0), 0.0),
    )
    _average_children(tree)
    return tree


def as_numbers(columns: Columns) -> Columns:
    """The columns as scikit-learn's trees read them: numbered categories are plain numbers."""
    return Columns(
        tuple(
            replace(column, kind="number", labels=(), shares=(), quantiles=(), is_free=False)
            if column.labels
            else replace(column, is_free=False)
            for column in columns
        )
    )


def _float64_positions(thresholds: np.ndarray) -> np.ndarray:
    """The greatest float64 whose rounding to float32 does not exceed each threshold."""
    low = thresholds.astype(np.float32)
    low = np.where(low > thresholds, np.nextafter(low, np.float32(-np.inf)), low)
    low = np.where(np.isinf(thresholds), np.float32(0), low)
    middle = (low.astype(np.float64) + np.nextafter(low, np.float32(np.inf))) / 2
    position = np.where(middle.astype(np.float32) > low, np.nextafter(middle, -np.inf), middle)
    return np.where(np.isinf(thresholds), thresholds, position)


def _average_children(tree: Tree) -> None:
    """Give each test the mean of its children, which a median or a constrained value is not."""
    for level in levels_of_tests(tree)[::-1]:
        left, right = tree.value[tree.children[level].T]
        tree.value[level] = left + tree.training_share[level, None] * (right - left)
