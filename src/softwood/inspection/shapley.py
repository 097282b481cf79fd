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

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from softwood.core.tree import LEAF, Tree
from softwood.inspection.dependence import MAX_CELLS, branch_shares, row_shares
from softwood.utils.blocks import CACHE_CELLS

# Deep trees need larger blocks, over which to spread the cost of a step per depth.
_CELLS_PER_DEPTH = CACHE_CELLS // 32


@dataclass(frozen=True)
class _Structure:
    """What the passes need of a tree, whatever the rows.

    Attributes
    ----------
    previous : (n_nodes,) int
        The previous branch on the same column, or a root, where s = p = q = 1.
    splits_by_depth : list of int arrays
        The splits at each depth.
    repeats : list of int arrays
        The branches that are the second on their column, then the third, and so on.
    prior : (n_nodes,) float
        p, as it stands after each branch.
    points, weights : float arrays
        The quadrature rule on [0, 1].
    credit : sparse (n_columns, n_nodes)
        Sums the branches of each column.
    """

    previous: np.ndarray
    splits_by_depth: list[np.ndarray]
    repeats: list[np.ndarray]
    prior: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    credit: sparse.csr_array


def shapley_values(tree: Tree, values: np.ndarray, leaf_effects: np.ndarray) -> np.ndarray:
    """The contributions of encoded rows' columns, as (n_rows, n_columns, n_outputs).

    `leaf_effects` holds the outputs to explain, one row per leaf of `tree.leaves`.
    """
    result = np.zeros((*values.shape, leaf_effects.shape[1]))
    if not len(tree.splits):
        return result
    structure = _structure(tree, values.shape[1])
    cells = min(_CELLS_PER_DEPTH * max(len(structure.splits_by_depth), 16), MAX_CELLS)
    size = max(cells // (tree.n_nodes * len(structure.points)), 1)
    for start in range(0, len(values), size):
        rows = slice(start, start + size)
        products, changes = _forward(tree, structure, _passed(tree, structure, values[rows]))
        for output, effects in enumerate(leaf_effects.T):
            sums = _backward(tree, structure, products * effects[:, None, None])
            result[rows, :, output] = (structure.credit @ np.einsum("ntr,ntr->nr", sums, changes)).T
    return result


def _structure(tree: Tree, n_columns: int) -> _Structure:
    previous, repeat, max_columns = _column_histories(tree)
    branches = np.flatnonzero(tree.parent >= 0)
    repeats = _grouped(branches, repeat[branches])[1:]
    prior = branch_shares(tree, tree.training_share[tree.splits])
    for nodes in repeats:
        prior[nodes] *= prior[previous[nodes]]
    points, weights = np.polynomial.legendre.leggauss((max_columns + 1) // 2)
    credit = sparse.csr_array(
        (np.ones(len(branches)), (tree.column[tree.parent[branches]], branches)),
        shape=(n_columns, tree.n_nodes),
    )
    by_depth = _grouped(tree.splits, tree.depth[tree.splits])
    # A training share can round to zero beside a far heavier branch.
    prior = np.maximum(prior, 1e-100)
    return _Structure(previous, by_depth, repeats, prior, (points + 1) / 2, weights / 2, credit)


def _column_histories(tree: Tree) -> tuple[np.ndarray, np.ndarray, int]:
    """Each branch's previous branch and number of earlier ones; and the most columns on a path."""
    previous, repeat = list(range(tree.n_nodes)), [0] * tree.n_nodes
    children, column = tree.children.tolist(), tree.column.tolist()
    max_columns = 0
    stack: list[tuple[int, dict[int, int]]] = [(root, {}) for root in tree.roots.tolist()]
    while stack:
        node, latest = stack.pop()
        max_columns = max(max_columns, len(latest))
        tested = column[node]
        if tested == LEAF:
            continue
        for child in children[node]:
            previous[child] = latest.get(tested, 0)
            repeat[child] = repeat[latest[tested]] + 1 if tested in latest else 0
            stack.append((child, {**latest, tested: child}))
    return np.array(previous), np.array(repeat), max_columns


def _grouped(nodes: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    return np.split(nodes[np.argsort(keys, kind="stable")], np.bincount(keys).cumsum()[:-1])


def _passed(tree: Tree, structure: _Structure, values: np.ndarray) -> np.ndarray:
    """s, as it stands after each branch, as (n_nodes, n_rows)."""
    passed = row_shares(tree, values)
    for nodes in structure.repeats:
        passed[nodes] *= passed[structure.previous[nodes]]
    return passed


def _forward(
    tree: Tree, structure: _Structure, passed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """prod(q) at each leaf, and each branch's change in (s - p) / q times the quadrature weight.

    Both are indexed by node, quadrature point and row.
    """
    surprise = (passed - structure.prior[:, None])[:, None, :]
    q = surprise * structure.points[:, None]
    q += structure.prior[:, None, None]
    changes = surprise / q
    if structure.repeats:
        repeated = np.concatenate(structure.repeats)
        changes[repeated] -= changes[structure.previous[repeated]]
        q[repeated] /= q[structure.previous[repeated]]
    changes *= structure.weights[:, None]
    for splits in structure.splits_by_depth[1:]:
        q[tree.children[splits]] *= q[splits, None]
    return q[tree.leaves], changes


def _backward(tree: Tree, structure: _Structure, at_leaves: np.ndarray) -> np.ndarray:
    """The sum of `at_leaves` over the leaves below each node."""
    sums = np.empty((tree.n_nodes, *at_leaves.shape[1:]))
    sums[tree.leaves] = at_leaves
    for splits in reversed(structure.splits_by_depth):
        left, right = tree.children[splits].T
        sums[splits] = sums[left] + sums[right]
    return sums
