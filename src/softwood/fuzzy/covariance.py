"""The covariance of a fitted tree's leaves and ramps, with its structure taken as given.

It is the inverse of the objective's Gauss-Newton matrix, in the parameters that
`softwood.uncertainty.standard_errors` describes.
"""

from dataclasses import replace

import numpy as np

from softwood.core.tree import Tree
from softwood.fuzzy.refitting import Fit
from softwood.fuzzy.solver import Cholesky


def covariances(fit: Fit, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The standard error of each split's position, and a root of each output's covariance."""
    rows = fit.state.rows
    # The gap penalty is no evidence about the leaves.
    objective = replace(fit.objective, gap_weights=None)
    factors = Cholesky.stable(objective.system(rows, rows.equations), 1e-5)
    n_leaves, n_splits, n_ramps = len(tree.leaves), len(tree.splits), len(rows.ramps)
    # A ramp's shift moves the share at both ends, and its steepening moves them apart.
    of_split = np.eye(n_splits)[rows.ramps]
    of_ramps = np.block([[of_split / 2, -of_split], [of_split / 2, of_split]])
    shifts = factors.whiten(0, np.zeros((n_leaves, n_splits)), of_ramps[:, :n_splits])
    width = tree.width[tree.splits]
    position_std = np.where(width > 0, width * np.linalg.norm(shifts, axis=0), np.nan)

    # With many classes, a covariance with the ramps would outweigh the tree many times.
    with_ramps = rows.sample.data.n_classes <= 2
    size = n_leaves + 2 * n_splits if with_ramps else n_leaves
    of_ramps = np.hstack([np.zeros((2 * n_ramps, n_leaves)), of_ramps])[:, :size]
    scale = rows.sample.loss.scale
    roots = np.zeros((len(scale), size, size))
    for output, root in enumerate(roots):
        whitened = factors.whiten(output, np.eye(n_leaves, size), of_ramps)
        if not with_ramps:
            whitened = np.asarray(np.linalg.qr(whitened, mode="r"))
        root[: len(whitened)] = whitened
        root[:, :n_leaves] *= scale[output]
    # Of two classes' probabilities, each is one less the other.
    return position_std, roots.repeat(tree.value.shape[1] // len(roots), axis=0)
