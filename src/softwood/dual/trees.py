"""The soft tree that averages a crisp one over noise, be that ours or scikit-learn's."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn import tree as sklearn_tree
from sklearn.base import is_classifier

from softwood.core.columns import Columns
from softwood.core.links import IDENTITY
from softwood.core.tree import LEAF, Noise, Tree, weighted_sum, with_averaged_splits
from softwood.data.encoding import encode
from softwood.data.learning import learn_columns
from softwood.data.tables import read_columns, take_rows
from softwood.dual.inner import averaged_method
from softwood.propagation.input_noise import WIDTH_IN_DEVIATIONS
from softwood.propagation.prediction import outputs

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
_MAX_COMPARED_ROWS = 2000


def soften(tree: Tree, deviations: np.ndarray, noise: Noise) -> Tree:
    """A crisp tree under noise of the given standard deviation in each column."""
    cuts = tree.splits[np.isfinite(tree.position[tree.splits])]
    width = np.zeros(tree.n_nodes)
    width[cuts] = WIDTH_IN_DEVIATIONS * deviations[tree.column[cuts]]
    return replace(tree, width=width, noise=noise)


def with_mean_values(tree: Tree) -> Tree:
    """A tree whose leaves hold predictions, with no link, and whose splits hold their means.

    Dual bagging averages predictions. A median or a logarithm at a split is not that average.
    """
    return with_averaged_splits(replace(tree, value=tree.link.inverse(tree.value), link=IDENTITY))


def converts_faithfully(estimator: Any, table: Any) -> bool:
    """Whether `convert` gives a tree that predicts as the fitted estimator does on a table's rows.

    The comparison guards against whatever a later scikit-learn may add to its trees.
    """
    if type(estimator) not in _TREES + _FORESTS:
        return False
    # These read codes or units of their own, which a few rows might not reveal.
    has_times = any(
        raw.kind in ("datetime", "duration") for raw in read_columns(take_rows(table, np.arange(1)))
    )
    if has_times or getattr(estimator, "is_categorical_", None) is not None:
        return False
    n_rows = table.shape[0]
    rows = take_rows(table, np.arange(0, n_rows, math.ceil(n_rows / _MAX_COMPARED_ROWS)))
    expected = averaged_method(estimator)(rows).reshape(rows.shape[0], -1)
    found = outputs(convert(estimator), encode(numeric_columns(rows), rows))
    tolerance = 1e-9 * np.ptp(expected, axis=0) + 1e-12 * np.abs(expected).max(axis=0)
    return found.shape == expected.shape and bool((np.abs(found - expected) <= tolerance).all())


def convert(estimator: Any) -> Tree:
    """A `Tree` that predicts the same. A forest becomes a sum of trees."""
    members = estimator.estimators_ if type(estimator) in _FORESTS else [estimator]
    trees = [_converted(member.tree_, is_classifier(estimator)) for member in members]
    return with_averaged_splits(weighted_sum(trees, np.full(len(trees), 1 / len(trees))))


def numeric_columns(table: Any) -> Columns:
    """The columns as scikit-learn's trees read them: numbered categories are plain numbers."""
    return Columns(
        tuple(
            replace(column, kind="number", labels=(), shares=(), quantiles=(), is_free=False)
            if column.labels
            else replace(column, is_free=False)
            for column in learn_columns(table)[0]
        )
    )


def _converted(source: Any, holds_classes: bool) -> Tree:
    children = np.column_stack([source.children_left, source.children_right])
    is_split = children[:, 0] >= 0
    impurity = source.impurity * source.weighted_n_node_samples
    gain = np.maximum(impurity - impurity[children].sum(axis=1), 0)
    return Tree(
        children=np.where(is_split[:, None], children, LEAF),
        column=np.where(is_split, source.feature, LEAF),
        position=np.where(is_split, _float64_positions(source.threshold), 0.0),
        width=np.zeros(source.node_count),
        missing_share=np.where(is_split & (source.missing_go_to_left == 0), 1.0, 0.0),
        level_offsets=np.zeros(source.node_count + 1, dtype=np.intp),
        level_codes=np.empty(0, dtype=np.intp),
        level_shares=np.empty(0),
        value=source.value[:, 0, :] if holds_classes else source.value[:, :, 0],
        weight=source.weighted_n_node_samples,
        gain=np.where(is_split, gain, 0.0),
    )


def _float64_positions(thresholds: np.ndarray) -> np.ndarray:
    """The greatest float64 whose rounding to float32 does not exceed each threshold."""
    low = thresholds.astype(np.float32)
    low = np.where(low > thresholds, np.nextafter(low, np.float32(-np.inf)), low)
    low = np.where(np.isinf(thresholds), np.float32(0), low)
    middle = (low.astype(np.float64) + np.nextafter(low, np.float32(np.inf))) / 2
    position = np.where(middle.astype(np.float32) > low, np.nextafter(middle, -np.inf), middle)
    return np.where(np.isinf(thresholds), thresholds, position)
