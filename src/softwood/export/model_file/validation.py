"""Checks that a fitted state from a file is one that fitting could have left."""

import math
from typing import Any, get_args

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch

from softwood.core.columns import Column, Columns, Kind
from softwood.core.links import IDENTITY, LOG, LOGISTIC
from softwood.core.tree import LEAF, Noise, Tree
from softwood.estimators.base import TreeModel
from softwood.estimators.dual_bagging import DualBaggingWrapper
from softwood.estimators.fuzzy import FuzzyTreeRegressor
from softwood.uncertainty.noise import SCORES
from softwood.uncertainty.scale import N_KNOTS


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def is_fitted_model(value: Any) -> bool:
    return isinstance(value, TreeModel) and value.__sklearn_is_fitted__()


def check_fitted_state(estimator: Any) -> None:
    """Raise a ValueError unless everything that predicting and inspecting rely on is consistent."""
    state = vars(estimator)
    if isinstance(estimator, DualBaggingWrapper):
        _check_wrapper(estimator)
        if "offsets_" in state:
            return
    tree, columns = state.get("tree_"), state.get("columns_")
    if not isinstance(tree, Tree) or not isinstance(columns, Columns):
        raise ValueError("it lacks a `tree_` or its `columns_`")
    for column in columns:
        _check_column(column)
    _check_names(state, columns)
    _check_arrays(tree)
    _check_structure(tree, len(columns))
    _check_categories(tree, columns)
    with np.errstate(over="ignore", invalid="ignore"):
        _check_numbers(tree)
        if is_classifier(estimator):
            _check_classes(state, tree)
        else:
            _check_outputs(state, tree)
    if "position_std_" in state:
        _check_array("position_std_", state["position_std_"], "f", (len(tree.splits),))
    if isinstance(estimator, FuzzyTreeRegressor) or "covariance_root_" in state:
        _check_covariance(state, tree)
    if isinstance(estimator, FuzzyTreeRegressor) or "noise_model_" in state:
        _check_noise(state, tree.value.shape[1], len(columns))


def _check_wrapper(wrapper: DualBaggingWrapper) -> None:
    """The wrapped models were checked when they were read."""
    state = vars(wrapper)
    given = _thawed(wrapper.estimator)
    fitted = _thawed(state.get("estimator_"))
    require(is_fitted_model(fitted) and type(given) is type(fitted), "it wraps no fitted model")
    for name in ("n_features_in_", "feature_names_in_", "classes_"):
        own, wrapped = state.get(name, ()), getattr(fitted, name, ())
        is_same = type(own) is type(wrapped) and np.array_equal(own, wrapped)
        require(is_same, f"`{name}` differs from the wrapped model's")
    if "offsets_" in state:
        offsets, n_columns = state["offsets_"], state["n_features_in_"]
        n_draws = max(np.size(offsets) // n_columns, 1)
        _check_array("offsets_", offsets, "f", (n_draws, n_columns))
        require(np.isfinite(offsets).all() and "tree_" not in state, "`offsets_` is not valid")


def _thawed(model: Any) -> Any:
    return model.estimator if isinstance(model, FrozenEstimator) else model


def _check_array(name: str, array: Any, kinds: str, shape: tuple[int, ...]) -> None:
    require(
        isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.shape == shape,
        f"`{name}` is not an array of the right type and of shape {shape}",
    )


def _check_column(column: Column) -> None:
    fault = f"column {column.name!r:.80} has inconsistent"
    flags = {type(column.has_missing), type(column.is_free)}
    is_typed = type(column.name) is str and flags == {bool} and type(column.n_distinct) is int
    require(is_typed and column.kind in get_args(Kind), f"{fault} properties")
    labels, quantiles, shares = column.labels, column.quantiles, column.shares
    require(
        _is_tuple_of(labels, str, int, float, bool)
        and len(set(labels)) == len(labels)
        and bool(labels) == (column.kind in ("category", "ordered")),
        f"{fault} labels",
    )
    require(
        _is_tuple_of(shares, int, float)
        and len(shares) == len(labels)
        and all(0 <= share <= 1 for share in shares),
        f"{fault} shares",
    )
    require(
        _is_tuple_of(quantiles, int, float)
        and all(map(math.isfinite, quantiles))
        and list(quantiles) == sorted(quantiles)
        and 0 <= column.n_distinct < 2**63
        and bool(labels or quantiles) == (column.n_distinct > 0),
        f"{fault} quantiles",
    )


def _is_tuple_of(items: Any, *types: type) -> bool:
    return type(items) is tuple and set(map(type, items)) <= set(types)


def _check_names(state: dict[str, Any], columns: Columns) -> None:
    count = state.get("n_features_in_")
    require(type(count) is int and count == len(columns) > 0, "`n_features_in_` does not fit")
    if "feature_names_in_" in state:
        _check_array("feature_names_in_", state["feature_names_in_"], "O", (len(columns),))
        require(
            state["feature_names_in_"].tolist() == [column.name for column in columns],
            "`feature_names_in_` differs from the names of the columns",
        )


def _check_arrays(tree: Tree) -> None:
    n_nodes, n_listed = np.size(tree.column), np.size(tree.level_codes)
    n_outputs = np.size(tree.value) // max(n_nodes, 1)
    require(n_outputs, "the tree has no nodes or no outputs")
    shapes = {
        "children": (n_nodes, 2),
        "level_offsets": (n_nodes + 1,),
        "level_codes": (n_listed,),
        "level_shares": (n_listed,),
        "value": (n_nodes, n_outputs),
    }
    for name in ("column", "children", "level_offsets", "level_codes"):
        _check_array(name, getattr(tree, name), "i", shapes.get(name, (n_nodes,)))
    for name in ("position", "width", "missing_share", "level_shares", "value", "weight", "gain"):
        _check_array(name, getattr(tree, name), "f", shapes.get(name, (n_nodes,)))
    require(tree.noise in (None, *get_args(Noise)), f"unknown noise {tree.noise!r:.80}")


def _check_structure(tree: Tree, n_columns: int) -> None:
    require(_within(tree.column, LEAF, n_columns - 1), "a test's column is out of range")
    require((tree.children[tree.leaves] == LEAF).all(), "a leaf has children")
    children = tree.children[tree.splits]
    require(_within(children, 0, tree.n_nodes - 1), "a child's index is out of range")
    require((children > tree.splits[:, None]).all(), "a child precedes its parent, as in a cycle")
    require(len(np.unique(children)) == children.size, "a node has two parents")


def _check_categories(tree: Tree, columns: Columns) -> None:
    offsets = tree.level_offsets
    require(
        offsets[0] == 0
        and offsets[-1] == len(tree.level_codes)
        and (offsets[1:] >= offsets[:-1]).all()
        and not tree.is_categorical[tree.leaves].any(),
        "`level_offsets` does not divide the listed categories among the tests",
    )
    n_labels = columns.n_categories[tree.column.repeat(np.diff(offsets))]
    require(_within(tree.level_codes, 0, n_labels - 1), "a category's code is out of range")
    require((np.diff(tree.level_keys) > 0).all(), "a test's categories are not in ascending order")


def _check_numbers(tree: Tree) -> None:
    shares = np.append(tree.missing_share, tree.level_shares)
    require(_within(shares, 0, 1), "a share is not between 0 and 1")
    on_missingness = (tree.position == np.inf) & (tree.width == 0)
    is_ramp = np.isfinite(np.abs(tree.position) + tree.width / 2) & (tree.width >= 0)
    require((is_ramp | on_missingness).all(), "a test's position or width is not valid")
    weights = tree.weight[tree.children[tree.splits]].sum(axis=1)
    is_weighed = (tree.weight > 0).all() and np.isfinite([*weights, tree.weight.max()]).all()
    require(is_weighed, "a node's weight is not a positive number")
    require(np.isfinite(tree.gain).all(), "a test's gain is not finite")
    require(np.isfinite(np.abs(tree.value).max() * len(tree.roots)), "a value is not finite")


def _check_outputs(state: dict[str, Any], tree: Tree) -> None:
    require(tree.link in (IDENTITY, LOG) and "classes_" not in state, "a regressor has classes")
    n_outputs = tree.value.shape[1]
    require(state.get("n_outputs_", n_outputs) == n_outputs, "`n_outputs_` does not fit the tree")


def _check_covariance(state: dict[str, Any], tree: Tree) -> None:
    """A leaf has one parameter and, unless there are more than two classes, a split has two."""
    has_ramps = len(state.get("classes_", ())) <= 2
    size = len(tree.leaves) + (2 * len(tree.splits) if has_ramps else 0)
    root: Any = state.get("covariance_root_")
    _check_array("covariance_root_", root, "f", (tree.value.shape[1], size, size))
    require(np.isfinite(root).all(), "`covariance_root_` is not finite")


def _check_noise(state: dict[str, Any], n_outputs: int, n_columns: int) -> None:
    _check_array("noise_std_", state.get("noise_std_"), "f", (n_outputs,))
    require(_within(state["noise_std_"], 0, np.finfo(float).max), "`noise_std_` is not valid")
    check_noise_model(state.get("noise_model_"), n_outputs, n_columns)


def _check_classes(state: dict[str, Any], tree: Tree) -> None:
    require(tree.link != LOG, "a classifier has the log link")
    require(tree.link != LOGISTIC or tree.value.shape[1] == 1, "the logistic link needs one output")
    n_classes = tree.link.probabilities(np.ones_like(tree.value[:1])).shape[1]
    _check_array("classes_", state.get("classes_"), "biufUTOMm", (n_classes,))
    require(len(set(state["classes_"].tolist())) == n_classes, "`classes_` repeats a class")
    if tree.link == IDENTITY:
        least = np.full(tree.n_nodes, np.inf)
        np.minimum.at(least, tree.root_of[tree.leaves], tree.value[tree.leaves].sum(axis=1))
        require(0 < least[tree.roots].sum() < np.inf, "a row could get no probability at all")


def _within(array: np.ndarray, low: Any, high: Any) -> bool:
    return bool(((array >= low) & (array <= high)).all())


def check_noise_model(model: Any, n_outputs: int, n_columns: int) -> None:
    """Raise a ValueError unless the model gives finite quantiles that never cross."""
    if not (
        isinstance(model, Bunch)
        and _are_columns(model.get("tested"), n_columns)
        and _are_noises(model.get("outputs"), n_outputs, n_columns)
        and (
            model.get("by_exposure") == []
            or _are_noises(model.get("by_exposure"), n_outputs, n_columns + 1)
        )
    ):
        raise ValueError("`noise_model_` is not valid")


def _are_noises(noises: Any, n_outputs: int, n_columns: int) -> bool:
    if not isinstance(noises, list) or len(noises) != n_outputs:
        return False
    return all(_is_noise(noise, n_columns) for noise in noises)


def _is_noise(noise: Any, n_columns: int) -> bool:
    if not isinstance(noise, Bunch) or not _are_columns(noise.get("columns"), n_columns):
        return False
    n_terms = 1 + len(noise.columns)
    shapes = {
        "knots": (n_terms, N_KNOTS),
        "coefficients": (2, 1 + n_terms * N_KNOTS),
        "side_stds": (2, N_KNOTS),
        "quantiles": (N_KNOTS, len(SCORES)),
    }
    return bool(
        all(_is_array(noise.get(name), "f", shape) for name, shape in shapes.items())
        and all(np.isfinite(noise[name]).all() for name in shapes)
        and (noise.quantiles[:, 1:] >= noise.quantiles[:, :-1]).all()
        and _is_array(noise.get("support"), "f", (2,))
        and noise.support[0] <= noise.support[1]
    )


def _are_columns(indices: Any, n_columns: int) -> bool:
    if not _is_array(indices, "i", (np.size(indices),)):
        return False
    return bool(((indices >= 0) & (indices < n_columns)).all())


def _is_array(array: Any, kind: str, shape: tuple[int, ...]) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind == kind and array.shape == shape
