"""Standard errors from the curvature of backfitting's objective, with the tree's shape as given."""

import numpy as np

from softwood.core.tree import Tree
from softwood.fuzzy.flow import Flow, NormalEquations
from softwood.fuzzy.prior import Prior
from softwood.fuzzy.solver import Factors

# A test that was searched for hides more noise than its three parameters would.
_NOISE_HIDDEN_PER_TEST = 6.0


def curvature_factors(flow: Flow, prior: Prior) -> Factors:
    """The posterior given all rows, of which the flow may hold a part."""
    scale = prior.mass[0] / flow.sample.total_weight
    equations = NormalEquations(*(part * scale for part in flow.equations))
    free = np.zeros(flow.draft.values.T.shape, dtype=bool)
    return Factors.stable(prior.posterior(flow.draft, equations), 1e-5, free)


def position_stds(tree: Tree, factors: Factors) -> np.ndarray:
    """One per test, in its column's encoded units; NaN for a test without a position."""
    n_leaves, n_tests = len(tree.leaves), len(tree.tests)
    shifts = np.eye(n_leaves + 2 * n_tests, n_tests, -n_leaves)
    width = tree.width[tree.tests]
    return np.where(width > 0, width * np.linalg.norm(factors.whiten(0, shifts), axis=0), np.nan)


def relative_noise(flow: Flow, prior: Prior) -> np.ndarray:
    """The noise of each output in a new row, as a share of the target's standard deviation."""
    sample, n_rows = flow.sample, prior.mass[0]
    hidden = _NOISE_HIDDEN_PER_TEST * flow.draft.shape.n_tests + flow.draft.freedom.sum() + 1
    squares = np.square(sample.target - flow.output) @ sample.weight / sample.total_weight
    return np.sqrt(squares.astype(np.float64) * n_rows / max(n_rows - hidden, n_rows / 4))


def covariance_roots(factors: Factors, dispersion: float, noise_std: np.ndarray) -> np.ndarray:
    """For each output, the root that `softwood.uncertainty.standard_errors` reads."""
    n_leaves, n_ramps = factors.system.cross_gram.shape[1:]
    units = np.diag(np.append(np.full(n_leaves, dispersion**-0.5), np.ones(n_ramps)))
    roots = np.array([factors.whiten(output, units) for output in range(len(noise_std))], float)
    roots[:, :, :n_leaves] *= noise_std[:, None, None]
    roots[noise_std == 0] = 0
    return roots
