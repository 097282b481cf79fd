"""What refitting and backfitting minimise: twice a negative log posterior.

    (deviance + gap penalty) / dispersion  +  ridge on increments  +  cost of narrow ramps

A node's value is the mean of the leaves below it, by weight, and a split's *increment* is its right
child's value less its left child's, so the ridge shrinks each child to its parent. The cost of a
ramp grows only linearly in the log of its width, so that data can make a split as crisp as it
likes.

A leaf's *core* is the rows that belong to it most, and its *gap* is its value less its tree's mean
output on the core. Without a penalty on that, a leaf that no row reaches wholly could take any
value, and would read as an outcome that nobody has. With C the matrix that averages over each core
and J the output's Jacobian, the gaps are ``values - C output``, and their Jacobian is
``[I, 0] - C J``. So the penalty both draws leaves in and narrows the ramps above them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softwood.fuzzy.constraints import LeafOrder
from softwood.fuzzy.passes import Cores, ForwardPass, NormalEquations, Pass
from softwood.fuzzy.settings import Settings

# The first tree's mean is all but free. In a sum, the other trees are held to a mean of zero.
_BASELINE_PRECISION, _LATER_ROOT_RIDGES = 1e-4, 100
# The precision that holds the end of a ramp near where it is, if few rows touch it.
_ANCHOR = 6.0
# A ramp is nearly a sharp cut below this share of its node's stretch.
_NARROW = 0.15
# A ramp that is this many e-folds narrower than usual is a sharp cut, and pays for no more.
_SHARP = 6.0
# No increment is shrunk by more than this share for having been chosen.
_MAX_SHRINKAGE = 0.7

# A core has this share of its leaf's summed membership, and at least so many rows if it has them.
_CORE_SHARE, _MIN_CORE_ROWS = 0.05, 3


@dataclass(frozen=True, eq=False)
class Objective:
    """The objective of trees of one topology, at the node weights where it was made.

    Attributes
    ----------
    split_ridges : (n_splits,) float
        What each split adds to the precision of its increment.
    contrasts : (n_leaves, n_leaves) float
        Takes the leaves to each split's increment, followed by each root's value.
    mean_shares : (n_splits,) float
        The share of each split's weight that goes right.
    low, high : (n_ramps,) float
        The bounds on each ramp's ends.
    gap_weights : (n_outputs, n_leaves) float or None
    order : LeafOrder or None
        What monotonic constraints ask of the leaves.
    """

    settings: Settings
    dispersion: float
    split_ridges: np.ndarray
    contrasts: np.ndarray
    mean_shares: np.ndarray
    low: np.ndarray
    high: np.ndarray
    gap_weights: np.ndarray | None
    order: LeafOrder | None

    @cached_property
    def contrast_precision(self) -> np.ndarray:
        n_splits = len(self.split_ridges)
        precision = np.full(len(self.contrasts), self.settings.ridge * _LATER_ROOT_RIDGES)
        precision[:n_splits] = self.settings.ridge + self.split_ridges
        precision[n_splits] = _BASELINE_PRECISION
        return precision

    @cached_property
    def precision(self) -> np.ndarray:
        """The prior precision of one output's leaves."""
        return (self.contrasts.T * self.contrast_precision) @ self.contrasts

    def __call__(self, rows: Pass) -> float:
        values, misfit = rows.tree.values, rows.deviance
        if self.gap_weights is not None:
            misfit += gap_penalty(rows, self.gap_weights)
        ridges = np.vdot(values, self.precision @ values)
        widths = self.settings.narrow_cost * (np.hypot(1, self.narrowness(rows)) - 1).sum()
        return float(misfit / self.dispersion + ridges + widths)

    def system(self, rows: Pass, equations: NormalEquations) -> NormalEquations:
        """The Gauss-Newton model of half the objective, from that of half the deviance."""
        system = NormalEquations(*(part / self.dispersion for part in equations))
        system.leaf_gradient[...] += rows.tree.values.T @ self.precision
        system.leaf_hessian[...] += self.precision
        if self.gap_weights is not None:
            add_gaps(system, rows, self.gap_weights / self.dispersion)
        n_ramps = len(system.ramp_gradient) // 2
        if n_ramps:
            # A step narrows a ramp by q - p e-folds.
            narrowness = self.narrowness(rows)
            curvature = self.settings.narrow_cost / 2 / np.hypot(1, narrowness)
            curvature *= narrowness < _SHARP
            system.ramp_gradient[:n_ramps] -= curvature * narrowness
            system.ramp_gradient[n_ramps:] += curvature * narrowness
            blocks = np.einsum("aibi->abi", system.ramp_hessian.reshape(2, n_ramps, 2, n_ramps))
            blocks += [[curvature + _ANCHOR, -curvature], [-curvature, curvature + _ANCHOR]]
        return system

    def chi_squares(self, rows: Pass) -> np.ndarray:
        """Each split's squared increment over its variance, summed over the outputs."""
        increments, variances = self._increments(rows)
        return (np.square(increments) / variances).sum(axis=0)

    def with_ridges_of(self, rows: Pass) -> "Objective":
        """The objective after the labels' shares have moved, and their ridges with them."""
        return replace(self, split_ridges=rows.tree.splits.level_ridge)

    def with_shrinkage(self, rows: Pass, noise: np.ndarray) -> "Objective":
        """Shrink each increment by the part of its chi-square that selection may have supplied.

        `noise` is the dispersion around each split, over the mean.
        """
        of_outputs = rows.sample.loss.precision
        increments, variances = self._increments(rows)
        chi_squares = (np.square(increments) / variances).sum(axis=0) / noise
        shrinkage = np.minimum(self.settings.selection_bias / (chi_squares + 1e-9), _MAX_SHRINKAGE)
        precision = self.contrast_precision[: len(self.split_ridges)]
        # The outputs share the ridge, so it is sized for the noisiest.
        relative = np.min(of_outputs) / of_outputs
        from_data = (np.maximum(1 / variances - precision, 0) * relative).mean(axis=0)
        return replace(
            self, split_ridges=self.split_ridges + from_data * shrinkage / (1 - shrinkage)
        )

    def _increments(self, rows: Pass) -> tuple[np.ndarray, np.ndarray]:
        """The increments and their posterior variances, both (n_outputs, n_splits)."""
        contrasts = self.contrasts[: len(self.split_ridges)]
        hessian = rows.leaf_equations.leaf_hessian / self.dispersion + self.precision
        np.einsum("cii->ci", hessian)[...] *= 1 + 1e-6
        variances = np.vecdot(contrasts @ np.linalg.inv(hessian), contrasts)
        return (contrasts @ rows.tree.values).T, np.maximum(variances, 1e-30)

    def is_narrow(self, rows: Pass) -> np.ndarray:
        """Whether each ramp is nearly a sharp cut."""
        return rows.tree.splits.width[rows.ramps] < _NARROW * np.minimum(self.high - self.low, 1)

    def narrowness(self, rows: Pass) -> np.ndarray:
        """That of each ramp."""
        width = rows.tree.splits.width[rows.ramps]
        return narrowness(width, self.high - self.low, self.settings)


def narrowness(width: np.ndarray, stretch: np.ndarray | float, settings: Settings) -> np.ndarray:
    """The e-folds by which ramps fall short of the usual share of their node's stretch."""
    # A long tail does not make a ramp over the bulk of its column narrow.
    usual = settings.usual_width * np.minimum(stretch, 1)
    return np.minimum(np.log(np.maximum(usual / width, 1)), _SHARP)


def cores_of(rows: ForwardPass) -> Cores:
    memberships = rows.at_leaves
    leaf_sizes = memberships @ rows.sample.sizes + 1e-30
    core_sizes = np.maximum(_CORE_SHARE * leaf_sizes, np.minimum(_MIN_CORE_ROWS, leaf_sizes))
    # A merged row may stand for many observations.
    n_rows = (core_sizes / leaf_sizes * memberships.sum(axis=1)).clip(1, len(rows.sample))
    least = np.sort(memberships, axis=1)[np.arange(len(n_rows)), -(n_rows + 0.01).astype(np.intp)]
    # The slack keeps rounding from choosing among rows that belong equally.
    is_in_core = memberships >= least[:, None] * (1 - 1e-5)
    found = np.flatnonzero(is_in_core.any(axis=0))
    # Picking most of the rows would cost more than it saves.
    in_any: np.ndarray | slice = found if 2 * len(found) < len(rows.sample) else slice(None)
    weights = is_in_core[:, in_any] * rows.sample.weight[in_any]
    return Cores(in_any, weights / weights.sum(axis=1, keepdims=True))


def gap_weights(rows: ForwardPass, leaf_weights: np.ndarray) -> np.ndarray:
    """The deviance, as (n_outputs, n_leaves), if all of a leaf's rows were off by one."""
    assert rows.cores is not None
    return rows.cores.of(rows.derivatives[1] / rows.sample.weight).T * leaf_weights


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
    assert rows.cores is not None
    in_ramps = -np.concatenate([rows.cores.of(of.in_ramps) for of in rows.slopes()], dtype=float)
    topology = rows.tree.topology
    if len(topology.roots) > 1:
        tree_of = topology.tree_of
        in_ramps *= tree_of[topology.n_splits :, None] == np.tile(tree_of[rows.ramps], 2)
    system.cross_hessian[...] += weighted_leaves @ in_ramps
    stacked = in_ramps.reshape(weights.size, -1)
    system.ramp_gradient[...] += weighted_gaps.ravel() @ stacked
    system.ramp_hessian[...] += (stacked.T * weights.ravel()) @ stacked
