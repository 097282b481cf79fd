"""Growing."""

from dataclasses import replace

import numpy as np

from softwood.stages.fuzzy.draft import NEW_ROOT, Draft, Graft, grafted
from softwood.stages.fuzzy.features import Role
from softwood.stages.fuzzy.flow import Flow, inputs_of
from softwood.stages.fuzzy.prior import Prior, novelty_costs, test_costs
from softwood.stages.fuzzy.screening import Ramps, screen


def grow(flow: Flow, prior: Prior, covariance, ramps: Ramps, max_leaves: int, max_trees: int, rng=None):
    draft, sample, S = flow.draft, flow.sample, prior.settings
    shape = draft.shape
    K, L, n = shape.n_tests, shape.n_leaves, len(sample)
    dtype = flow.output.dtype
    residual, curvature = flow.derivatives
    residual, curvature = residual / prior.dispersion, curvature / prior.dispersion
    C = len(residual)
    curvature_all = np.broadcast_to(curvature, residual.shape)
    potential = flow.memberships @ (residual**2 / sample.weight).T
    new_root = K > 0 and len(shape.roots) < max_trees and L + 2 <= max_leaves
    leaf_probe = np.argsort(-potential[K:].ravel(), kind="stable")[: S.leaf_probes] + K * C
    test_probe = np.argsort(-potential[:K].ravel(), kind="stable")[: 0 if new_root else S.test_probes]
    nodes, outputs = np.divmod(np.concatenate([leaf_probe, test_probe]), C)
    M = flow.memberships[nodes]
    if new_root:
        ro = np.argsort(-potential[0])[:4]
        nodes, outputs = np.r_[np.full(len(ro), NEW_ROOT), nodes], np.r_[ro, outputs]
        M = np.vstack([np.ones((len(ro), n), dtype), M])
    found = screen(sample, ramps, M * residual[outputs], M * M * curvature_all[outputs], prior.ridge, len(test_probe), S)
    used = np.zeros(len(sample.features), bool)
    used[draft.feature] = True
    novelty = novelty_costs(S, sample)[used.sum()] * ~used
    gain = found.gain - novelty[:, None]
    n_add = min(int(np.ceil(max(S.rate * K, 1))), max_leaves - L)
    if rng is not None:
        gain[rng.random(len(gain)) > S.colsample] -= 1e9
    rank = np.argsort(-gain, axis=0, kind="stable")
    keep = np.zeros(gain.shape, bool)
    np.put_along_axis(keep, rank[: S.top], True, axis=0)
    keep[:, nodes == NEW_ROOT] = True
    flat = np.flatnonzero(keep & np.isfinite(gain))
    flat = flat[np.argsort(-gain.ravel()[flat], kind="stable")[: 12 + 3 * n_add]]
    if not len(flat):
        return None, -np.inf
    feature, probe = np.divmod(flat, len(nodes))
    node = nodes[probe]
    n_numbers = len(sample.knots)
    N = len(flat)
    start, width, freedom = np.zeros(N), np.ones(N), np.zeros(N)
    open_left, open_right = np.ones(N, bool), np.ones(N, bool)
    narrow = np.zeros(N)
    num = feature < n_numbers
    at = feature[num], found.ramp[feature[num], probe[num]]
    start[num], width[num] = ramps.start[at], ramps.width[at]
    open_left[num], open_right[num], narrow[num] = ramps.open_left[at], ramps.open_right[at], ramps.cost[at]
    start -= S.overhang * width
    width *= 1 + 2 * S.overhang
    places = [None] * N
    for i in range(N):
        f = sample.features[feature[i]]
        if f.role is Role.CATEGORY:
            lo, hi = sample.bin_offsets[feature[i] : feature[i] + 2] - sample.bin_offsets[n_numbers]
            e = found.effects[lo:hi, probe[i]]
            places[i] = (e - e.min()) / (e.max() - e.min() + 1e-300)
            freedom[i] = max(found.determined[lo:hi, probe[i]].sum() - 2, 0)
            narrow[i] = max(0, ((e * e * 0).sum()))
        elif f.role is Role.GAP:
            open_left[i] = False
        elif f.n_levels:
            places[i] = np.array([0, np.clip(0, start[i], start[i] + width[i])])
    V = inputs_of(sample, feature, places)
    V -= start.astype(dtype)[:, None]
    V /= width.astype(dtype)[:, None]
    V.clip(0, 1, out=V)
    Mc = M[probe]
    mass = Mc @ sample.weight + 1e-9
    B = Mc * V
    c = (B @ sample.weight) / mass
    B -= Mc * c[:, None]
    # orthogonalise against the leaves
    Q = np.empty((len(curvature), N, N))
    X = np.empty((len(curvature), N, L))
    for k, h in enumerate(curvature):
        Bh = B * h
        Q[k], X[k] = Bh @ B.T, Bh @ flow.at_leaves.T
    XC = X @ covariance
    raw = Q.diagonal(axis1=1, axis2=2).copy()
    Q = Q - XC @ X.swapaxes(1, 2)
    pull = flow.leaf_equations.leaf_gradient / prior.dispersion - draft.values.T @ prior.precision
    free = (draft.values > sample.loss.lower) & (draft.values < sample.loss.upper)
    g = (residual @ B.T).astype(float) - (XC @ (pull * free.T)[:, :, None])[:, :, 0] * PULL
    ridge = prior.ridge * np.ones(N)
    if S.mass_power:
        ridge *= (4 * c * (1 - c) * mass / sample.total_weight + 1e-3) ** S.mass_power
    Q += np.diag(ridge)
    floor = ridge + 1e-5 * raw
    means = prior.means @ draft.values
    mean = np.where(node[:, None] >= 0, means[node], 0)
    cost = narrow + test_costs(S, sample, feature, freedom)
    inner = np.flatnonzero((node >= 0) & (node < K))
    lin, quad = np.zeros(N), np.zeros(N)
    for nd in np.unique(node[inner]):
        rows = inner[node[inner] == nd]
        dev = ((draft.values - means[nd]) * shape.below[nd][:, None]).T.astype(dtype) @ flow.at_leaves
        if sample.loss.link == "softmax":
            dev -= (dev * curvature).sum(0) / curvature.sum(0)
        Vc = V[rows] - c[rows, None]
        lin[rows] = Vc @ (dev * residual).sum(0)
        quad[rows] = Vc**2 @ (dev * dev * curvature).sum(0)
    alive = np.ones(N, bool)
    grafts, values, best_score = [], draft.values.copy(), None
    n_roots, n_leaves = len(shape.roots), L
    lower, upper = sample.loss.lower, sample.loss.upper
    is_inner = (node >= 0) & (node < K)
    # share of the rows that the new leaf would take at full strength, by side (right, left)
    take = np.array([c, 1 - c]).astype(float)
    sign = np.array([1.0, -1.0])[:, None]
    closed = np.where([open_right, open_left], 0, np.inf)
    for _ in range(n_add):
        q = np.maximum(Q.diagonal(axis1=1, axis2=2), floor)
        delta = g / q
        score = (g * delta).sum(0) - cost - novelty[feature]
        if len(inner):
            d = sign[:, :, None] * delta.T
            room = S.room * np.where(d > 0, upper - mean, mean - lower) + 1e-9
            kappa = np.minimum((np.abs(d) / room).max(axis=2) + 0.02, 1e3)
            kappa = np.minimum(kappa, 1 / np.maximum(1 - take, 1e-3))
            eps = kappa / (1 + kappa * take)
            harm = 2 * kappa * sign * lin + S.damage * kappa**2 * quad + closed
            side = harm.argmin(axis=0)
            score -= np.where(is_inner, harm.min(axis=0), 0)
            score[is_inner & (score < 0)] = -np.inf
        score[~alive] = -np.inf
        i = int(score.argmax())
        if best_score is None:
            best_score = score[i]
        if not score[i] + cost[i] + novelty[feature[i]] > 1e-6 or n_leaves >= max_leaves:
            break
        dl = delta[:, i]
        s, w, right, other = start[i], width[i], True, None
        if node[i] == NEW_ROOT:
            value, other = dl * (1 - c[i]), (-dl * c[i]).clip(lower, upper)
            n_roots += 1
            n_leaves += 1
        elif is_inner[i]:
            right = side[i] == 0
            e, t = eps[side[i], i], take[side[i], i]
            value = (mean[i] + sign[side[i], 0] * dl / kappa[side[i], i]).clip(lower, upper)
            s, w = (s if right else s + w - w / e), w / e
            sub = shape.below[node[i]] > 0
            values[sub] = (values[sub] - e * t * value) / (1 - e * t)
        else:
            value = values[node[i] - K] + dl * (1 - c[i])
            values[node[i] - K] -= dl * c[i]
        n_leaves += 1
        grafts.append(Graft(int(node[i]), feature[i], s, w, places[i], freedom[i], right, value.clip(lower, upper), other))
        col = Q[:, :, i] / q[:, i, None]
        g = g - col * g[:, i, None]
        Q = Q - col[:, :, None] * Q[:, None, i]
        alive[i] = False
        novelty[feature[i]] = 0
        if node[i] != NEW_ROOT:
            alive[node == node[i]] = False
        if n_roots >= max_trees or n_leaves + 2 > max_leaves:
            alive[node == NEW_ROOT] = False
    if not grafts:
        return None, -np.inf
    return grafted(draft.with_values(values.clip(lower, upper)), grafts), best_score

PULL = 1
