"""Checks that a fitted state from a file is one that fitting could have left."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch

from softwood.additive.trees import tree_of
from softwood.core.columns import Column, Columns, Kind
from softwood.core.links import IDENTITY, LOG, LOGISTIC
from softwood.core.terms import Partition, Term
from softwood.core.tree import LEAF, Noise, Tree
from softwood.estimators.additive import AdditiveModel
from softwood.estimators.base import TreeModel
from softwood.estimators.dual_bagging import DualBaggingWrapper
from softwood.estimators.fuzzy import FuzzyTreeRegressor
from softwood.uncertainty.noise import SCORES
from softwood.uncertainty.scale import N_KNOTS

_MAX_FLOAT = np.finfo(float).max
_FINITE = (-_MAX_FLOAT, _MAX_FLOAT)


class _Array(NamedTuple):
    """NumPy's kinds that an array may be of, its shape, and the fault of leaving its `bounds`."""

    kinds: str
    shape: tuple[int, ...]
    bounds: tuple[Any, Any] | None = None
    fault: str = ""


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
    count = state.get("n_features_in_")
    require(type(count) is int and count == len(columns) > 0, "`n_features_in_` does not fit")
    with np.errstate(over="ignore", invalid="ignore"):
        _check_tree(tree, columns)
        if is_classifier(estimator):
            _check_classes(state, tree)
        else:
            _check_outputs(state, tree)
    _check_attributes(estimator, tree, columns)
    if isinstance(estimator, AdditiveModel):
        _check_terms(state, tree, columns)
    else:
        require("terms_" not in state, "only an additive model has `terms_`")


def check_noise_model(model: Any, n_outputs: int, n_columns: int) -> None:
    """Raise a ValueError unless the model gives finite quantiles that never cross."""
    try:
        require(isinstance(model, Bunch), "it is not a Bunch")
        _check_arrays(model, {"tested": _indices(model.get("tested"), n_columns)})
        _check_noises(model.get("outputs"), n_outputs, n_columns)
        if model.get("by_exposure") != []:
            _check_noises(model.get("by_exposure"), n_outputs, n_columns + 1)
    except ValueError as error:
        raise ValueError("`noise_model_` is not valid") from error


def _check_arrays(found: Mapping[str, Any], table: dict[str, _Array]) -> None:
    for name, (kinds, shape, bounds, fault) in table.items():
        array: Any = found.get(name)
        require(
            isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.shape == shape,
            f"`{name}` is not an array of the right type and of shape {shape}",
        )
        require(bounds is None or _within(array, *bounds), fault or f"`{name}` is not valid")


def _check_wrapper(wrapper: DualBaggingWrapper) -> None:
    """The wrapped models were checked when they were read."""
    state = vars(wrapper)
    given, fitted = (
        model.estimator if isinstance(model, FrozenEstimator) else model
        for model in (wrapper.estimator, state.get("estimator_"))
    )
    require(is_fitted_model(fitted) and type(given) is type(fitted), "it wraps no fitted model")
    for name in ("n_features_in_", "feature_names_in_", "classes_"):
        own, wrapped = state.get(name, ()), getattr(fitted, name, ())
        is_same = type(own) is type(wrapped) and np.array_equal(own, wrapped)
        require(is_same, f"`{name}` differs from the wrapped model's")
    if "offsets_" in state:
        n_columns = state["n_features_in_"]
        n_draws = max(np.size(state["offsets_"]) // n_columns, 1)
        _check_arrays(state, {"offsets_": _Array("f", (n_draws, n_columns), _FINITE)})
        require("tree_" not in state, "`offsets_` is not valid")


def _check_column(column: Column) -> None:
    fault = f"column {column.name!r:.80} has inconsistent"
    flags = {type(column.has_missing), type(column.is_free)}
    is_typed = (
        _is_tuple_of((column.name, column.padding), str)
        and flags == {bool}
        and type(column.n_distinct) is int
    )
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


def _check_tree(tree: Tree, columns: Columns) -> None:
    """Each check relies on those before it."""
    n_nodes, n_listed = np.size(tree.column), np.size(tree.level_codes)
    n_outputs = np.size(tree.value) // max(n_nodes, 1)
    require(n_outputs, "the tree has no nodes or no outputs")
    nodes, not_a_share = (n_nodes,), "a share is not between 0 and 1"
    table = {
        "column": _Array("i", nodes, (LEAF, len(columns) - 1), "a split's column is out of range"),
        "children": _Array("i", (n_nodes, 2)),
        "level_offsets": _Array("i", (n_nodes + 1,)),
        "level_codes": _Array("i", (n_listed,)),
        "level_shares": _Array("f", (n_listed,), (0, 1), not_a_share),
        "missing_share": _Array("f", nodes, (0, 1), not_a_share),
        "position": _Array("f", nodes),
        "width": _Array("f", nodes),
        "value": _Array("f", (n_nodes, n_outputs)),
        "weight": _Array("f", nodes),
        "gain": _Array("f", nodes, _FINITE, "a split's gain is not finite"),
    }
    _check_arrays(vars(tree), table)
    require(tree.noise in (None, *get_args(Noise)), f"unknown noise {tree.noise!r:.80}")

    children = tree.children[tree.splits]
    require((tree.children[tree.leaves] == LEAF).all(), "a leaf has children")
    require(_within(children, 0, n_nodes - 1), "a child's index is out of range")
    require((children > tree.splits[:, None]).all(), "a child precedes its parent, as in a cycle")
    require(len(np.unique(children)) == children.size, "a node has two parents")

    offsets = tree.level_offsets
    require(
        offsets[0] == 0
        and offsets[-1] == n_listed
        and (offsets[1:] >= offsets[:-1]).all()
        and not tree.is_categorical[tree.leaves].any(),
        "`level_offsets` does not divide the listed categories among the splits",
    )
    n_labels = columns.n_categories[tree.column.repeat(np.diff(offsets))]
    require(_within(tree.level_codes, 0, n_labels - 1), "a category's code is out of range")
    require((np.diff(tree.level_keys) > 0).all(), "a split's categories are not in ascending order")

    on_missingness = (tree.position == np.inf) & (tree.width == 0)
    is_ramp = np.isfinite(np.abs(tree.position) + tree.width / 2) & (tree.width >= 0)
    require((is_ramp | on_missingness).all(), "a split's position or width is not valid")
    weights = np.append(tree.weight, tree.weight[children].sum(axis=1))
    require(((weights > 0) & (weights < np.inf)).all(), "a node's weight is not a positive number")
    require(np.isfinite(np.abs(tree.value).max() * len(tree.roots)), "a value is not finite")


def _check_classes(state: dict[str, Any], tree: Tree) -> None:
    require(tree.link != LOG, "a classifier has the log link")
    require(tree.link != LOGISTIC or tree.value.shape[1] == 1, "the logistic link needs one output")
    n_classes = tree.link.probabilities(np.ones_like(tree.value[:1])).shape[1]
    _check_arrays(state, {"classes_": _Array("biufUTOMm", (n_classes,))})
    require(len(set(state["classes_"].tolist())) == n_classes, "`classes_` repeats a class")
    if tree.link == IDENTITY:
        lowest = np.full(tree.n_nodes, np.inf)
        np.minimum.at(lowest, tree.root_of[tree.leaves], tree.value[tree.leaves].sum(axis=1))
        require(0 < lowest[tree.roots].sum() < np.inf, "a row could get no probability at all")


def _check_outputs(state: dict[str, Any], tree: Tree) -> None:
    require(tree.link in (IDENTITY, LOG) and "classes_" not in state, "a regressor has classes")
    n_outputs = tree.value.shape[1]
    require(state.get("n_outputs_", n_outputs) == n_outputs, "`n_outputs_` does not fit the tree")


def _check_attributes(estimator: Any, tree: Tree, columns: Columns) -> None:
    """Check the attributes that not every estimator has."""
    state, n_outputs = vars(estimator), tree.value.shape[1]
    # A leaf has one parameter and, unless there are more than two classes, a split has two.
    size = len(tree.leaves) + (2 * len(tree.splits) if len(state.get("classes_", ())) <= 2 else 0)
    n_predicted = len(state.get("classes_", ())) or n_outputs
    not_finite = "`covariance_root_` is not finite"
    table = {
        "feature_names_in_": _Array("O", (len(columns),)),
        "position_std_": _Array("f", (len(tree.splits),)),
        "covariance_root_": _Array("f", (n_outputs, size, size), _FINITE, not_finite),
        "leaf_rows_": _Array("f", (len(tree.leaves),), (0, _MAX_FLOAT)),
        "leaf_predictions_": _Array("f", (len(tree.leaves), n_predicted)),
        "fixed_splits_": _indices(state.get("fixed_splits_"), tree.n_nodes),
        "noise_std_": _Array("f", (n_outputs,), (0, _MAX_FLOAT)),
        "mean_prediction_": _Array("f", (n_predicted,), (0, _MAX_FLOAT)),
    }
    expected = set(state)
    if isinstance(estimator, FuzzyTreeRegressor):
        expected |= {"covariance_root_", "noise_model_"}
    if "leaf_rows_" in expected:
        expected.add("leaf_predictions_")
    if "misfit_std_" in expected:
        expected.add("covariance_root_")
        misfit = state["misfit_std_"]
        require(0 < state.get("n_observations_", 0) < np.inf, "`n_observations_` is not valid")
        require(type(misfit) is float and 0 <= misfit < np.inf, "`misfit_std_` is not valid")
    if "noise_model_" in expected:
        expected.add("noise_std_")
    _check_arrays(state, {name: array for name, array in table.items() if name in expected})
    if "noise_model_" in expected:
        check_noise_model(state.get("noise_model_"), n_outputs, len(columns))
    require(type(state.get("target_name_", "")) is str, "`target_name_` is not text")
    names = list(state.get("feature_names_in_", columns.names))
    require(names == columns.names, "`feature_names_in_` differs from the names of the columns")


def _check_terms(state: dict[str, Any], tree: Tree, columns: Columns) -> None:
    terms, n_outputs = state.get("terms_"), tree.value.shape[1]
    require(_is_tuple_of(terms, Term), "it lacks terms")
    assert terms is not None
    df, n_observations = state.get("effective_df_"), state.get("n_observations_")
    require(
        type(df) is type(n_observations) is float and 0 <= df < np.inf,
        "`effective_df_` is not valid",
    )
    require(type(state.get("has_offset_")) is bool, "`has_offset_` is not valid")
    for name in ("fixed_terms_", "fixed_knots_"):
        indices = state.get(name, [])
        require(
            type(indices) is list and set(indices) <= set(range(len(columns))),
            f"`{name}` is not valid",
        )
    for term in terms:
        is_typed = _is_tuple_of(term.partitions, Partition) and _is_tuple_of(term.columns, int)
        require(is_typed and len(term.columns) in (1, 2), "a term lacks its partitions")
        require(
            (np.diff([-1, *term.columns, len(columns)]) > 0).all(), "a term's column is not valid"
        )
        for one in term.partitions:
            arrays = {
                name: _Array("f", (np.size(vars(one)[name]),), _FINITE)
                for name in ("knots", "cases")
            }
            _check_arrays(vars(one), arrays)
            codes = np.arange(columns.n_categories[one.column])
            fits = (
                np.array_equal(one.points[:-1], codes) and not len(one.knots)
                if len(codes)
                else len(one.knots)
            )
            is_ordered = (np.diff(one.knots) > 0).all() and (np.diff(one.cases) > 0).all()
            require(fits and is_ordered, "a partition does not fit its column")
        shape = tuple(map(len, term.partitions))
        table = {
            "values": _Array("f", (n_outputs, *shape), _FINITE),
            "weights": _Array("f", shape, (0, 2)),
        }
        if term.errors is not None:
            table["errors"] = _Array("f", (n_outputs, shape[0]), (0, _MAX_FLOAT))
        _check_arrays(vars(term), table)
    built = tree_of(tree.value[0], terms, columns, tree.link, 1.0)
    for name in (
        "children",
        "column",
        "position",
        "width",
        "missing_share",
        "level_shares",
        "value",
    ):
        own, expected = getattr(tree, name), getattr(built, name)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0) * (name != "position")
        require(
            own.shape == expected.shape and np.allclose(own, expected, 1e-12, 1e-9 * scale),
            "its `tree_` and its `terms_` differ",
        )


def _check_noises(noises: Any, n_outputs: int, n_columns: int) -> None:
    require(isinstance(noises, list) and len(noises) == n_outputs, "an output has no noise")
    for noise in noises:
        require(isinstance(noise, Bunch), "a noise is not a Bunch")
        n_terms = 1 + np.size(noise.get("columns"))
        table = {
            "columns": _indices(noise.get("columns"), n_columns),
            "knots": _Array("f", (n_terms, N_KNOTS), _FINITE),
            "coefficients": _Array("f", (2, 1 + n_terms * N_KNOTS), _FINITE),
            "side_stds": _Array("f", (2, N_KNOTS), _FINITE),
            "quantiles": _Array("f", (N_KNOTS, len(SCORES)), _FINITE),
            "support": _Array("f", (2,)),
        }
        _check_arrays(noise, table)
        require((noise.quantiles[:, 1:] >= noise.quantiles[:, :-1]).all(), "the quantiles cross")
        require(noise.support[0] <= noise.support[1], "the support is empty")


def _indices(found: Any, n_columns: int) -> _Array:
    """Any number of columns' indices."""
    return _Array("i", (np.size(found),), (0, n_columns - 1))


def _is_tuple_of(items: Any, *types: type) -> bool:
    return type(items) is tuple and set(map(type, items)) <= set(types)


def _within(array: np.ndarray, low: Any, high: Any) -> bool:
    return bool(((array >= low) & (array <= high)).all())
