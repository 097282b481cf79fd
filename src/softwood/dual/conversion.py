"""scikit-learn's fitted trees and forests, as a `Tree`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn import tree as sklearn_tree
from sklearn.base import is_classifier

from softwood.core.columns import Columns
from softwood.core.subtrees import levels_of_tests
from softwood.core.sums import weighted_sum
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
    trees = [_converted(member.tree_, is_classifier(estimator)) for member in members]
    tree = weighted_sum(trees, np.full(len(trees), 1 / len(trees)))
    _average_children(tree)
    return tree


def _converted(source: Any, holds_classes: bool) -> Tree:
    children = np.column_stack([source.children_left, source.children_right])
    is_test = children[:, 0] >= 0
    impurity = source.impurity * source.weighted_n_node_samples
    gain = np.maximum(impurity - impurity[children].sum(axis=1), 0)
    return Tree(
        children=np.where(is_test[:, None], children, LEAF),
        column=np.where(is_test, source.feature, LEAF),
        position=np.where(is_test, _float64_positions(source.threshold), 0.0),
        width=np.zeros(source.node_count),
        missing_share=np.where(is_test & (source.missing_go_to_left == 0), 1.0, 0.0),
        level_offsets=np.zeros(source.node_count + 1, dtype=np.intp),
        level_codes=np.empty(0, dtype=np.intp),
        level_shares=np.empty(0),
        value=source.value[:, 0, :] if holds_classes else source.value[:, :, 0],
        weight=source.weighted_n_node_samples,
        gain=np.where(is_test, gain, 0.0),
    )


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
