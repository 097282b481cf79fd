"""Where a round of growth searches, and for what."""

import numpy as np

from softwood.fuzzy.criterion import least_noise
from softwood.fuzzy.growing.screening import Probes
from softwood.fuzzy.optimiser.state import State
from softwood.fuzzy.refitting import local_means
from softwood.fuzzy.working.tree import NEW_ROOT

# The leaves searched in a round of a small tree, and the outputs searched for a new root.
_LEAF_PROBES, _ROOT_PROBES = 24, 4
# Screening clips residuals at this many standard deviations, so that wild rows cannot fill the
# short list. Rescoring sees them whole.
_CLIPPING = 3.0


def global_probes(state: State) -> Probes:
    """The nodes and outputs with the most left to explain of the whole model's residuals."""
    rows, sample, dispersion = state.rows, state.sample, state.objective.dispersion
    n_tests, (gradients, hessians) = len(state.tree.tests), rows.derivatives
    deviations = np.sqrt(np.square(gradients) @ (1 / sample.weight) / sample.total_weight)
    limits = _CLIPPING * deviations[:, None] * sample.weight
    clipped = gradients if sample.loss.has_fixed_dispersion else gradients.clip(-limits, limits)
    unexplained = np.square(clipped) / (sample.loss.precision * sample.weight)
    by_leaf = (rows.at_leaves @ unexplained.T) * _can_split(state)[:, None]
    best = np.argsort(-by_leaf.ravel(), kind="stable")[: max(_LEAF_PROBES, n_tests // 3)]
    leaves, outputs = np.divmod(best[by_leaf.flat[best] > 0], len(gradients))
    nodes = leaves + n_tests
    if n_tests and state.constraints.has_room_for_tree(state.tree):
        at_root = np.argsort(-unexplained.sum(axis=1), kind="stable")[:_ROOT_PROBES]
        nodes = np.append(np.full(len(at_root), NEW_ROOT), nodes)
        outputs = np.append(at_root, outputs)
    # The first root's membership is one everywhere, like that of a new root.
    memberships = rows.memberships[np.maximum(nodes, 0)]
    squares = np.square(memberships)
    variances = state.noise.variances * np.square(clipped / np.where(gradients, gradients, 1))
    observed = (squares @ variances.T)[np.arange(len(nodes)), outputs]
    if state.noise.model_variances is not None:
        expected = hessians * (sample.weight / sample.counts)
        observed = np.minimum(observed, np.vecdot(squares, expected[outputs]))
    floor = least_noise(rows, state.noise, squares, state.settings)
    squares *= (hessians / dispersion)[outputs]
    noise = observed / (squares.sum(axis=1) * dispersion**2 + 1e-30)
    return Probes(
        nodes,
        memberships,
        memberships * (clipped / dispersion)[outputs],
        squares,
        np.maximum(noise, floor),
        # The prior weighs against all rows, of which a subsample may hold the rarest in full.
        state.objective.ridge / state.noise.inflation,
        state.constraints.directions(sample),
    )


def local_probes(state: State) -> Probes:
    """Each leaf by itself, with the variance of the target in its own fuzzy set of rows."""
    rows, sample = state.rows, state.sample
    weights = rows.at_leaves * sample.weight
    offsets = local_means(rows).astype(weights.dtype)[:, :, None] - sample.target
    scatter = np.einsum("ln,lcn->lc", weights, np.square(offsets))
    total = scatter.max(axis=1)
    leaves = np.flatnonzero(_can_split(state) & (total > 1e-9 * sample.total_weight))
    hessians = weights[leaves] / max(total.sum() / sample.total_weight, 1e-12)
    return Probes(
        leaves + len(state.tree.tests),
        rows.at_leaves[leaves],
        hessians * offsets[leaves, scatter.argmax(axis=1)[leaves]],
        hessians,
        np.ones(len(leaves)),
        state.objective.ridge,
        state.constraints.directions(sample),
    )


def _can_split(state: State) -> np.ndarray:
    has_rows = state.rows.at_leaves @ state.sample.sizes >= 2 * state.least_rows
    return has_rows & state.constraints.can_split(state.tree)[len(state.tree.tests) :]
