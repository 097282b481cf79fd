"""How much a tree itself varies between learning sets, and which of its parts are to blame."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.class_weight import compute_sample_weight

from softwood.core.splits import right_shares
from softwood.core.tree import LEAF, Tree
from softwood.data.encoding import encode
from softwood.fitted import find_tree
from softwood.inspection.bias_variance.decomposition import Experiment
from softwood.propagation import prediction
from softwood.utils.parallel import run_all
from softwood.utils.parameters import check_count

_SETS_PER_REFERENCE = 5


def threshold_spread(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    n_sets: int = 200,
    n_train: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool | None = None,
) -> Bunch:
    """How the position of a tree's first split varies over learning sets.

    The estimator is a crisp or fuzzy tree, alone or at the end of a Pipeline. The other arguments
    are those of `bias_variance`.

    Returns
    -------
    Bunch
        `column`, the name of the numeric column that the root reads most often, and `share`, how
        often; `positions` and `widths` of those splits, in the column's units; and the `mean` and
        standard deviation `std` of the positions.
    """
    check_count("n_sets", n_sets, 2)
    experiment = Experiment.plan(estimator, X, y, n_train, n_test=1, random_state=random_state)
    roots = run_all(partial(_root_cut, experiment, estimator), n_sets, n_jobs, verbose)
    cuts = [root for root in roots if root is not None]
    names = [name for name, _, _ in cuts]
    column = max(sorted(set(names)), key=names.count, default="")
    if names.count(column) < 2:
        raise ValueError("No numeric column is cut at the root in two of the learning sets.")
    positions, widths = np.array([cut[1:] for cut in cuts if cut[0] == column]).T
    return Bunch(
        column=column,
        share=len(positions) / n_sets,
        positions=positions,
        widths=widths,
        mean=float(positions.mean()),
        std=float(positions.std(ddof=1)),
    )


def variance_sources(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    n_sets: int = 50,
    n_train: int | None = None,
    n_test: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool | None = None,
) -> Bunch:
    """Split a crisp tree's prediction variance among its leaf values, thresholds and structure.

    A reference tree, grown on a learning set of its own, is refitted on five others: first its
    leaf values alone, then its thresholds too. The variance of the first is due to the leaves, and
    what the second adds, to the thresholds. What trees grown from scratch add is due to the
    structure: their shape, the column of each split, and any subsets of categories. The result is
    the mean over ``n_sets // 5`` references. Being differences, parts can come out negative.

    The arguments are those of `bias_variance`.

    Returns
    -------
    Bunch
        The `variance`, and the shares of it due to `thresholds`, `structure` and `leaves`.
    """
    check_count("n_sets", n_sets, _SETS_PER_REFERENCE)
    if not {"threshold", "pruning"} <= estimator.get_params(deep=False).keys():
        raise TypeError(f"`variance_sources` needs a crisp tree; got {type(estimator).__name__}.")
    experiment = Experiment.plan(estimator, X, y, n_train, n_test, random_state=random_state)
    task = partial(_nested_variances, experiment, estimator)
    found = run_all(task, n_sets // _SETS_PER_REFERENCE, n_jobs, verbose)
    variances = np.mean(found, axis=0)
    leaves, thresholds, structure = (np.diff(variances, prepend=0) / (variances[-1] or 1)).tolist()
    return Bunch(
        variance=float(variances[-1]), thresholds=thresholds, structure=structure, leaves=leaves
    )


def _root_cut(
    experiment: Experiment, estimator: Any, index: int
) -> tuple[str, float, float] | None:
    fitted = find_tree(experiment.fit(estimator, index))
    tree, root = fitted.tree, fitted.grown_roots[0]
    if not _is_cut(tree, root):
        return None
    return fitted.columns[tree.column[root]].name, tree.position[root], tree.width[root]


def _is_cut(tree: Tree, node: int) -> bool:
    is_numeric = tree.column[node] != LEAF and not tree.is_categorical[node]
    return bool(is_numeric and np.isfinite(tree.position[node]))


def _nested_variances(experiment: Experiment, estimator: Any, group: int) -> np.ndarray:
    """The variance as one reference tree learns its leaves, its thresholds too, then everything."""
    first = group * (_SETS_PER_REFERENCE + 1)
    reference = experiment.fit(estimator, first)
    points = encode(reference.columns_, experiment.X_test)
    outputs = []
    for index in range(first + 1, first + 1 + _SETS_PER_REFERENCE):
        X, y = experiment.learning_set(index)
        target = y.reshape(len(y), -1) if experiment.classes is None else experiment.indicators(y)
        refitted = [_refitted(reference, X, y, target, cuts_too) for cuts_too in (False, True)]
        regrown = experiment.outputs(experiment.fit(estimator, index)).reshape(len(points), -1)
        outputs.append([*(prediction.outputs(tree, points) for tree in refitted), regrown])
    return np.var(outputs, axis=0, ddof=1).sum(axis=2).mean(axis=1)


def _refitted(model: Any, X: Any, y: np.ndarray, target: np.ndarray, cuts_too: bool) -> Tree:
    """A model's tree with the values, and perhaps the thresholds, that other rows give it."""
    old, values = model.tree_, encode(model.columns_, X)
    position, value = old.position.copy(), np.empty((old.n_nodes, target.shape[1]))
    # The tree views these two arrays, which are filled in from the root down.
    tree = replace(old, position=position, value=value)
    stump = clone(model).set_params(max_depth=1, pruning=None, categorical_features="from_dtype")
    weight = np.ones(len(y))
    if getattr(model, "class_weight", None) is not None:
        weight, stump.class_weight = compute_sample_weight(model.class_weight, y), None
    reached = {0: np.flatnonzero(weight)}
    for node in range(tree.n_nodes):
        rows = reached.pop(node)
        if len(rows):
            value[node] = np.average(target[rows], axis=0, weights=weight[rows])
        else:
            value[node] = value[tree.parent[node]]
        if tree.column[node] == LEAF:
            continue
        x = values[rows, tree.column[node]]
        known = ~np.isinf(x)
        if cuts_too and _is_cut(tree, node) and known.sum() > 1:
            found = stump.fit(x[known, None], y[rows[known]], weight[rows[known]]).tree_
            if _is_cut(found, 0):
                position[node] = found.position[0]
        goes_right = right_shares(tree, np.full(len(rows), node), x) > 0.5
        reached.update(zip(tree.children[node], (rows[~goes_right], rows[goes_right]), strict=True))
    return tree
