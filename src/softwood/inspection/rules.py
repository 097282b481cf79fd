"""A tree as tables: one of its leaves with their rules, and one of its tests."""

from typing import Any

import numpy as np

from softwood.core.tree import LEAF
from softwood.inspection import formatting as fmt
from softwood.inspection.fitted import FittedTree, find_tree
from softwood.inspection.reach import Path, RangeReach, ramp_ends
from softwood.inspection.wording import Wording
from softwood.propagation.intervals import WIDTH_IN_DEVIATIONS

Record = dict[str, Any]


def rules_table(model: Any, *, digits: int = 3) -> list[Record]:
    """One record per leaf, in the order of ``memberships(X)``, ready for a DataFrame.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    digits : int, default=3
        As in `export_text`.

    Returns
    -------
    list of dict
        ``rule`` holds the path's conditions, merged column by column, with the standard error of
        each ramp's position in square brackets if the model has `position_std_`. ``share`` is the
        leaf's share of the training rows. A regressor has ``value``; a classifier has ``class``
        and a ``P(label)`` per class. A sum of trees gives those with the other trees at their
        means, and also has ``tree`` and the ``effect`` that the leaf adds to the output.
    """
    wording = Wording(find_tree(model), digits)
    tree = wording.tree
    rules = {
        node: wording.rule(path, standard_errors=True)
        for node, path in wording.paths.walk()
        if tree.column[node] == LEAF
    }
    return [leaf_record(wording.fitted, node, rules[node]) for node in tree.leaves.tolist()]


def splits_table(model: Any, *, digits: int = 3) -> list[Record]:
    """One record per test, in the order of `position_std_`, ready for a DataFrame.

    Parameters
    ----------
    model : fitted softwood tree or forest, or a Pipeline or search that ends in one
    digits : int, default=3
        As in `export_text`. It affects ``left`` and ``right`` alone.

    Returns
    -------
    list of dict
        ``node``, ``depth``, ``column``, what the ``left`` and ``right`` branches take, the
        ``share`` of the training rows that reach the test, and the ``missing_share`` that goes
        right. A test on numbers, dates or durations has its unrounded ``start``, ``position`` and
        ``end``, and ``position_std`` if the model has `position_std_`; other tests have None.
        A dual-bagged test is crisp, and has the standard deviation of its ``noise``.
    """
    wording = Wording(find_tree(model), digits)
    records = [
        _split_record(wording, node, path)
        for node, path in wording.paths.walk()
        if wording.tree.column[node] != LEAF
    ]
    return sorted(records, key=lambda record: record["node"])


def leaf_record(fitted: FittedTree, node: int, rule: str) -> Record:
    record: Record = {"leaf": int(fitted.tree.leaves.searchsorted(node))}
    if fitted.is_sum:
        record["tree"] = _tree_number(fitted, node)
    record |= {"rule": rule, "share": float(fitted.row_share[node])}
    values = fitted.predictions[node].tolist()
    if fitted.classes:
        record["class"] = fitted.classes[int(np.argmax(values))]
        record |= {f"P({label})": p for label, p in zip(fitted.classes, values, strict=True)}
    else:
        record |= _per_output(fitted, "value", values)
    if fitted.is_sum:
        record |= _per_output(fitted, "effect", fitted.effects[node, fitted.shown_outputs].tolist())
    return record


def _tree_number(fitted: FittedTree, node: int) -> int:
    """As `export_text` counts, from one; zero for a lone leaf, which only holds a constant."""
    root = fitted.tree.root_of[node]
    return fitted.grown_roots.index(root) + 1 if fitted.tree.column[root] != LEAF else 0


def _per_output(fitted: FittedTree, key: str, values: list[float]) -> Record:
    if len(values) == 1:
        return {key: values[0]}
    return {f"{key}({name})": x for name, x in zip(fitted.output_names, values, strict=True)}


def _split_record(wording: Wording, node: int, path: Path) -> Record:
    tree, column = wording.tree, wording.column(node)
    left, right = wording.branches(node, path)
    start, end = ramp_ends(wording.paths.tree, node)
    places = {"start": start, "position": tree.position[node], "end": end}
    measures = {key: fmt.native(column, x) for key, x in places.items()}
    if tree.noise:
        measures["noise"] = fmt.native_length(column, tree.width[node] / WIDTH_IN_DEVIATIONS)
    if hasattr(wording.fitted.estimator, "position_std_"):
        error = wording.position_std[node]
        measures["position_std"] = fmt.native_length(column, error) if np.isfinite(error) else None
    if not isinstance(wording.paths.reach(node, path), RangeReach) or start == np.inf:
        measures = dict.fromkeys(measures)
    return {
        "node": node,
        **({"tree": _tree_number(wording.fitted, node)} if wording.fitted.is_sum else {}),
        "depth": int(tree.depth[node]),
        "column": column.name,
        "left": ", ".join(left),
        "right": ", ".join(right),
        **measures,
        "missing_share": float(tree.missing_share[node]),
        "share": float(wording.fitted.row_share[node]),
    }
