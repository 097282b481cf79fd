"""A tree as tables: its leaves with their rules and what rows say of them, and its splits."""

from typing import Any

import numpy as np

from softwood.core.tree import LEAF, subtree_sums
from softwood.data.dataset import (
    class_indices,
    read_class_target,
    read_numeric_target,
    read_weights,
)
from softwood.fitted import FittedTree, Observed, find_tree
from softwood.inspection import formatting as fmt
from softwood.inspection.reach import RangeReach, ramp_ends
from softwood.inspection.wording import Wording
from softwood.propagation import prediction
from softwood.propagation.input_noise import WIDTH_IN_DEVIATIONS

Record = dict[str, Any]


def rules_table(
    model: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None, digits: int = 3
) -> list[Record]:
    """One record per leaf, in the order of ``memberships(X)``, ready for a DataFrame.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    X, y : optional
        Rows, and their targets, to set beside the leaves.
    sample_weight : array of shape (n_rows,), optional
        Weighs the means of those rows.
    digits : int, default=3
        As in `export_text`.

    Returns
    -------
    list of dict
        ``rule`` holds the path's conditions, merged column by column, with the standard error of
        each ramp's position in square brackets if the model has `position_std_`. ``share`` is the
        leaf's share of the training rows. A regressor has ``value``; a classifier has ``class``
        and a ``P(label)`` per class. A sum of trees gives those with the other trees at their
        means, and also has ``tree`` and the ``effect`` that the leaf adds to the output; under
        the log link, also the ``factor`` by which it multiplies the prediction.

        A fuzzy classifier has a 90 % interval from ``low(label)`` to ``high(label)``.

        ``rows`` counts the rows of `X` that belong more to this leaf than to any other of its tree,
        and ``predicted`` is the model's mean prediction for them. Without `X`, a fuzzy tree gives
        both for its training rows. With `y`, ``observed`` is their mean target. A classifier has
        ``predicted(label)`` and ``observed(label)``. ``node`` is the number that edits take.
    """
    check_data(X, y, sample_weight)
    fitted = find_tree(model)
    wording = Wording(fitted, digits)
    data = (
        fitted.training_rows if X is None else observe(fitted, fitted.encode(X), y, sample_weight)
    )
    return [
        leaf_record(fitted, node, wording.rule(node, standard_errors=True))
        | _interval_record(fitted, node)
        | _data_record(fitted, node, data)
        | {"node": node}
        for node in fitted.tree.leaves.tolist()
    ]


def splits_table(model: Any, *, digits: int = 3) -> list[Record]:
    """One record per split, in the order of `position_std_`, ready for a DataFrame.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    digits : int, default=3
        As in `export_text`. It affects ``left`` and ``right`` alone.

    Returns
    -------
    list of dict
        ``node``, ``depth``, ``column``, what the ``left`` and ``right`` branches take, the
        ``share`` of the training rows that reach the split, and the ``missing_share`` that goes
        right. A split on numbers, dates or durations has its unrounded ``start``, ``position`` and
        ``end``, and ``position_std`` if the model has `position_std_`; other splits have None.
        A dual-bagged split is crisp, and has the standard deviation of its ``noise``.
    """
    wording = Wording(find_tree(model), digits)
    return [_split_record(wording, node) for node in wording.tree.splits.tolist()]


def observe(fitted: FittedTree, values: np.ndarray, y: Any, sample_weight: Any) -> Observed:
    """Sort encoded rows into the leaves. `y` and `sample_weight` are the user's, or None."""
    tree = fitted.tree
    weight = read_weights(sample_weight, len(values))
    weight = weight / weight.max()
    members = prediction.leaf_members(tree, values)
    node_weight = subtree_sums(tree, members @ weight)

    def node_means(per_row: np.ndarray) -> np.ndarray:
        sums = subtree_sums(tree, members @ (per_row * weight[:, None]))
        return sums / np.where(node_weight > 0, node_weight, np.nan)[:, None]

    return Observed(
        n_rows=subtree_sums(tree, members @ (weight > 0)).astype(np.intp),
        predicted=node_means(fitted.predict(prediction.outputs(tree, values))),
        observed=None if y is None else node_means(read_target(fitted, y, len(values))),
    )


def check_data(X: Any, y: Any, sample_weight: Any) -> None:
    if X is None and (y is not None or sample_weight is not None):
        raise ValueError("`y` and `sample_weight` describe the rows of `X`; pass `X` too.")


def leaf_record(fitted: FittedTree, node: int, rule: str) -> Record:
    record: Record = {"leaf": int(fitted.tree.leaves.searchsorted(node))}
    if fitted.is_sum:
        record["tree"] = _tree_number(fitted, node)
    record |= {"rule": rule, "share": float(fitted.row_share[node])}
    if fitted.classes:
        values = fitted.predictions[node].tolist()
        record["class"] = fitted.classes[int(np.argmax(values))]
        record |= {f"P({label})": p for label, p in zip(fitted.classes, values, strict=True)}
    else:
        record |= per_output(fitted, "value", fitted.predictions[node])
    if fitted.is_sum:
        record |= effect_record(fitted, fitted.effects[node, fitted.shown_outputs])
    return record


def effect_record(fitted: FittedTree, effects: np.ndarray) -> Record:
    """What is added to each of the shown outputs and, under the log link, that as a factor."""
    record = per_output(fitted, "effect", effects)
    if fitted.has_factors:
        record |= per_output(fitted, "factor", np.exp(effects))
    return record


def per_output(fitted: FittedTree, key: str, values: np.ndarray) -> Record:
    """One field or, with several shown outputs, ``key(name)`` for each."""
    return {key: values.item()} if len(values) == 1 else _by_name(fitted, key, values)


def read_target(fitted: FittedTree, y: Any, n_rows: int) -> np.ndarray:
    """The target as the tree saw it: (n_rows, n_outputs), or one indicator per class."""
    if fitted.classes:
        indices = class_indices(read_class_target(y, n_rows), fitted.estimator.classes_)
        return indices[:, None] == np.arange(len(fitted.classes))
    target = fitted.transform_target(read_numeric_target(y, n_rows).reshape(n_rows, -1))
    n_outputs = fitted.tree.value.shape[1]
    if target.shape[1] != n_outputs:
        raise ValueError(f"y has {target.shape[1]} outputs, but the model has {n_outputs}.")
    return target


def _by_name(fitted: FittedTree, key: str, values: np.ndarray) -> Record:
    pairs = zip(fitted.output_names, values.tolist(), strict=True)
    return {f"{key}({name})": x for name, x in pairs}


def _interval_record(fitted: FittedTree, node: int) -> Record:
    if fitted.intervals is None:
        return {}
    bounds = fitted.intervals[fitted.tree.leaves.searchsorted(node)].tolist()
    return {
        f"{side}({label})": bound
        for label, pair in zip(fitted.classes, bounds, strict=True)
        for side, bound in zip(("low", "high"), pair, strict=True)
    }


def _data_record(fitted: FittedTree, node: int, data: Observed | None) -> Record:
    if data is None:
        return {}
    record: Record = {"rows": round(data.n_rows[node])}
    fields = _by_name if fitted.classes else per_output
    for key, means in (("predicted", data.predicted), ("observed", data.observed)):
        if means is not None:
            record |= fields(fitted, key, means[node, fitted.shown_outputs])
    return record


def _tree_number(fitted: FittedTree, node: int) -> int:
    """As `export_text` counts, from one; zero for a lone leaf, which only holds a constant."""
    root = fitted.tree.root_of[node]
    return fitted.grown_roots.index(root) + 1 if fitted.tree.column[root] != LEAF else 0


def _split_record(wording: Wording, node: int) -> Record:
    tree, column = wording.tree, wording.column(node)
    left, right = wording.branches(node)
    start, end = ramp_ends(wording.paths.tree, node)
    places = {"start": start, "position": tree.position[node], "end": end}
    has_places = isinstance(wording.paths.reach(node), RangeReach) and start < np.inf
    measures = {key: fmt.native(column, x) if has_places else None for key, x in places.items()}
    if tree.noise:
        measures["noise"] = fmt.native_length(column, tree.width[node] / WIDTH_IN_DEVIATIONS)
    if hasattr(wording.fitted.estimator, "position_std_"):
        error = wording.position_std[node]
        measures["position_std"] = fmt.native_length(column, error) if np.isfinite(error) else None
    if not has_places:
        measures = dict.fromkeys(measures)
    return {
        "node": node,
        **({"tree": _tree_number(wording.fitted, node)} if wording.fitted.is_sum else {}),
        "depth": int(tree.depth[node]),
        "column": column.name,
        "left": "; ".join(left),
        "right": "; ".join(right),
        **measures,
        "missing_share": float(tree.missing_share[node]),
        "share": float(wording.fitted.row_share[node]),
    }
