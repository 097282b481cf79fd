"""Exact Shapley values of a soft tree, in time linear in its size and in the columns on a path.

A set S of known columns is worth the tree's output when every split on another column sends the
row down both branches by their training shares. For one leaf and one column j, let s_j be the
share of the row that the path's splits on j let through, and p_j the product of their training
shares. Then::

    worth(S) = sum over leaves of value * prod(s_j for j in S) * prod(p_j for j not in S)

The Shapley value is the integral of a derivative of the game's multilinear extension along its
diagonal (Owen's formula). With q_j(t) = p_j + t (s_j - p_j)::

    phi_j = integral over t in [0, 1] of  sum over leaves of value * prod(q) * (s_j - p_j) / q_j

The integrand is a polynomial of degree below D, the most columns on one path, so Gauss-Legendre
quadrature with ceil(D / 2) points is exact. Each q_j is positive, as p_j is and as t < 1.

Name a branch by the node that it leads to. A branch replaces the q of the *previous* branch on
the same column, so a forward pass gets prod(q) at every leaf by one ratio per branch. A backward
pass sums value * prod(q) over the leaves below each branch, and the branch credits its column
with that sum times the change that it makes to (s - p) / q.
"""

import numpy as np
from scipy import sparse
from scipy.special import roots_sh_legendre

from softwood.core.tree import Tree, per_tree, subtree_sums
from softwood.inspection.products import (
    branch_shares,
    latest_branches,
    path_products,
    row_shares,
    tree_groups,
)
from softwood.utils.blocks import CACHE_CELLS, slices

# A training share can round to zero beside a far heavier branch, and q must stay positive.
_MIN_PRIOR = 1e-100
# About the number of quadrature points.
_CELLS_PER_NODE = 4


def shapley_values(tree: Tree, values: np.ndarray, node_effects: np.ndarray) -> np.ndarray:
    """The contributions of encoded rows' columns, as (n_rows, n_columns, n_outputs).

    `node_effects` is (n_nodes, n_outputs). Its entries at the leaves are the outputs to explain.
    """
    result = np.zeros((*values.shape, node_effects.shape[1]))
    for group, nodes in tree_groups(tree, len(values), _CELLS_PER_NODE):
        if len(group.splits):
            _add_contributions(group, values, node_effects[nodes], result)
    return result


def _add_contributions(
    tree: Tree, values: np.ndarray, leaf_effects: np.ndarray, result: np.ndarray
) -> None:
    leaf_effects[tree.splits] = 0
    previous, max_columns = _previous_branches(tree)
    repeats = np.flatnonzero(previous[tree.parent])
    replaced = previous[tree.parent[repeats]]
    prior = path_products(tree, branch_shares(tree, tree.training_share[tree.splits]), previous)
    prior = np.maximum(prior, _MIN_PRIOR)[:, None, None]
    points, weights = roots_sh_legendre((max_columns + 1) // 2)
    branches = np.flatnonzero(tree.parent >= 0)
    credit = sparse.csr_array(
        (np.ones(len(branches)), (tree.column[tree.parent[branches]], branches)),
        shape=(values.shape[1], tree.n_nodes),
    )

    for rows in slices(len(values), max(CACHE_CELLS // (tree.n_nodes * len(points)), 1)):
        # These arrays are indexed by branch, quadrature point and row. The excess is s - p.
        excess = path_products(tree, row_shares(tree, values[rows]), previous)[:, None] - prior
        q = excess * points[:, None]
        q += prior
        changes = excess / q
        changes[repeats] -= changes[replaced]
        changes *= weights[:, None]
        q[repeats] /= q[replaced]
        products = path_products(tree, q)
        for output, effects in enumerate(leaf_effects.T):
            sums = subtree_sums(tree, products * effects[:, None, None])
            result[rows, :, output] += (credit @ np.einsum("ntr,ntr->nr", sums, changes)).T


@per_tree
def _previous_branches(tree: Tree) -> tuple[np.ndarray, int]:
    """The previous branch on each split's column, and the most columns on one path.

    Where there is none, node zero stands in: it is a root, at which s = p = q = 1.
    """
    previous, max_columns = np.zeros(tree.n_nodes, dtype=np.intp), 0
    for split, column, latest in latest_branches(tree):
        previous[split] = latest.get(column, 0)
        max_columns = max(max_columns, len(latest) + (column not in latest))
    return previous, max_columns
