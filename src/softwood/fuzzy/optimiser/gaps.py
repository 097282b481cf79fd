"""The penalty that keeps each leaf's value close to what its own rows are predicted.

A leaf's *core* is the rows that belong to it most, and its *gap* is its value less its tree's mean
output on the core. A leaf that no row reaches wholly could otherwise take any value, and would
read as an outcome that nobody has. With C the matrix that averages over each core and J the
output's Jacobian, the gaps are ``values - C output``, and their Jacobian is ``[I, 0] - C J``. So
the penalty both draws leaves in and narrows the ramps above them.
"""

import numpy as np

from softwood.fuzzy.working.passes import ForwardPass, NormalEquations, Pass

# A core has this share of its leaf's summed membership, and at least so many rows if it has them.
_CORE_SHARE, _FEWEST_CORE_ROWS = 0.05, 3


def cores_of(rows: ForwardPass) -> np.ndarray:
    """The (n_leaves, n_rows) matrix that averages over each leaf's core."""
    memberships = rows.at_leaves
    leaf_sizes = memberships @ rows.sample.sizes + 1e-30
    core_sizes = np.maximum(_CORE_SHARE * leaf_sizes, np.minimum(_FEWEST_CORE_ROWS, leaf_sizes))
    # A merged row may stand for many observations.
    n_rows = (core_sizes / leaf_sizes * memberships.sum(axis=1)).clip(1, len(rows.sample))
    least = np.sort(memberships, axis=1)[np.arange(len(n_rows)), -(n_rows + 0.01).astype(np.intp)]
    # The slack keeps rounding from choosing among rows that belong equally.
    cores = (memberships >= least[:, None] * (1 - 1e-5)) * rows.sample.weight
    cores /= cores.sum(axis=1, keepdims=True)
    return cores


def gap_weights(rows: ForwardPass, leaf_weights: np.ndarray) -> np.ndarray:
    """The deviance, as (n_outputs, n_leaves), if all of a leaf's rows were off by one."""
    assert rows.cores is not None
    return (rows.derivatives[1] / rows.sample.weight) @ rows.cores.T * leaf_weights


def gap_penalty(rows: Pass, weights: np.ndarray) -> float:
    assert rows.gap_matrix is not None
    return float(np.vdot(weights.T, np.square(rows.gap_matrix @ rows.tree.values)))


def add_gaps(system: NormalEquations, rows: Pass, weights: np.ndarray) -> None:
    """Add the Gauss-Newton model of half the penalty."""
    in_leaves = rows.gap_matrix
    assert in_leaves is not None
    weighted_gaps = weights * (in_leaves @ rows.tree.values).T
    weighted_leaves = in_leaves.T * weights[:, None]
    system.leaf_gradient[...] += weighted_gaps @ in_leaves
    system.leaf_hessian[...] += weighted_leaves @ in_leaves
    if not len(system.ramp_gradient):
        return
    assert isinstance(rows, ForwardPass)
    in_ramps = -(rows.cores @ rows.ramp_jacobian.swapaxes(1, 2)).astype(float)
    topology = rows.tree.topology
    if len(topology.roots) > 1:
        tree_of = topology.tree_of
        in_ramps *= tree_of[topology.n_tests :, None] == np.tile(tree_of[rows.ramps], 2)
    system.cross_hessian[...] += weighted_leaves @ in_ramps
    stacked = in_ramps.reshape(weights.size, -1)
    system.ramp_gradient[...] += weighted_gaps.ravel() @ stacked
    system.ramp_hessian[...] += (stacked.T * weights.ravel()) @ stacked
