"""Removing an inner test, by lifting one of its subtrees into its place."""

import numpy as np

from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.working.tree import WorkingTree


def best_lift(state: State, costs: np.ndarray) -> tuple[WorkingTree, float] | None:
    """The lift that seems to lower the criterion most, and the `costs` of the tests that it saves.

    Keeping only a test's left subtree changes the output by minus its slope times its share. The
    rise in the objective is that of this change, less what the other leaves can make up.
    """
    rows, topology, objective = state.rows, state.tree.topology, state.objective
    inner = np.flatnonzero(~topology.is_twig)
    if not len(inner):
        return None
    shares = rows.shares[inner]
    rises = np.zeros(2 * len(inner))
    hessian = rows.leaf_equations.leaf_hessian + objective.precision * objective.dispersion
    for output, (gradients, hessians) in enumerate(zip(*rows.derivatives, strict=True)):
        slopes = rows.slopes[output, inner]
        changes = np.concatenate([-slopes * shares, slopes * (1 - shares)])
        weighted = changes * hessians
        overlap = (rows.at_leaves @ weighted.T).astype(float)
        # The leaves below the test change their meaning, and may not make up for it.
        overlap *= np.tile(~topology.below[inner].T, 2)
        made_up = np.vecdot(overlap.T, np.linalg.solve(hessian[output], overlap).T)
        own = np.vecdot(changes, weighted)
        rises += own - np.minimum(made_up, own) + 2 * changes @ gradients
    heirs, dropped = topology.pairs[inner].T.ravel(), topology.pairs[inner, ::-1].T.ravel()
    tests = np.tile(inner, 2)
    is_dropped = (topology.below[: topology.n_tests] <= topology.below[dropped, None]).all(axis=2)
    saved = is_dropped @ costs + costs[tests]
    profits = np.where(heirs < topology.n_tests, saved - rises / objective.dispersion / 2, -np.inf)
    best = profits.argmax()
    if profits[best] <= 0:
        return None
    return state.tree.contracted({int(tests[best]): int(heirs[best])}), float(saved[best])
