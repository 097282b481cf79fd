import numpy as np

from softwood.stages.fuzzy.backfitting import descend
from softwood.stages.fuzzy.draft import Draft, contracted
from softwood.stages.fuzzy.flow import Flow
from softwood.stages.fuzzy.growing import grow
from softwood.stages.fuzzy.levels import refit_levels
from softwood.stages.fuzzy.prior import Prior, criterion, size_cost, test_costs, novelty_costs
from softwood.stages.fuzzy.screening import Ramps


def settle(draft, sample, S, ridge, steps):
    flow = Flow(draft, sample) if isinstance(draft, Draft) else draft
    prior = Prior.at(flow, S, ridge)
    if S.refit_first:
        flow = descend(flow, prior, S.refit_first, ramps=False)
        prior = Prior.at(flow, S, ridge)
    flow = refit_levels(flow, prior)
    if flow.draft.shape.n_tests:
        flow = descend(flow, prior, steps, ramps=True)
    prior = Prior.at(flow, S, ridge)
    cov = prior.covariance(flow)
    return flow, prior, cov, criterion(flow, prior, cov)


def prune(flow, prior, cov, force=0):
    draft, sample, S = flow.draft, flow.sample, prior.settings
    K = draft.shape.n_tests
    D = prior.increments
    V = D @ cov @ D.T
    W = D @ cov
    d = (D @ draft.values).T
    values = draft.values.T.copy()
    heirs = {}
    is_leaf = np.arange(K + len(draft.values)) >= K
    cost = test_costs(S, sample, draft.feature, draft.freedom)
    nov = novelty_costs(S, sample)
    pairs = draft.shape.pairs
    n = sample.total_weight
    cost *= n / max(n - S.small * K, n / 4)
    while len(heirs) < K:
        counts = np.bincount(draft.feature[~is_leaf[:K]], minlength=len(sample.features))
        var = np.maximum(V.diagonal(axis1=1, axis2=2), 1e-30)
        loss = (d * d / var).sum(0) - S.prune * (cost + (counts[draft.feature] == 1) * nov[(counts > 0).sum() - 1])
        loss[is_leaf[:K] | ~is_leaf[pairs].all(1)] = np.inf
        t = int(loss.argmin())
        if loss[t] > 0 and len(heirs) >= force:
            break
        col = V[:, :, t] / var[:, t, None]
        values -= W[:, t] * (d[:, t] / var[:, t])[:, None]
        d = d - col * d[:, t, None]
        W = W - col[:, :, None] * W[:, None, t]
        V = V - col[:, :, None] * V[:, None, t]
        heirs[t] = int(pairs[t, 0])
        is_leaf[t] = True
    if not heirs:
        return None
    return contracted(draft.with_values(values.T.clip(sample.loss.lower, sample.loss.upper)), heirs)


def fit(sample, S, max_leaves=64, max_trees=1, rng=None):
    mean = (sample.target @ sample.weight) / sample.total_weight
    draft = Draft.single_leaf(sample.loss.output_for(mean.astype(float)))
    ramps = Ramps.of(sample, S)
    state = best = settle(draft, sample, S, S.ridge, 0)
    bad, cycles = 0, S.cycles
    while bad < S.patience:
        flow, prior, cov, _ = state
        ridge = prior.with_evidence(flow, cov).ridge
        if flow.draft.shape.n_leaves >= max_leaves:
            if not cycles:
                break
            cycles -= 1
            state = settle(prune(flow, prior, cov, max_leaves // 6), sample, S, ridge, 1)
            continue
        draft, score = grow(flow, prior, cov, ramps, max_leaves, max_trees, rng)
        if draft is None:
            break
        state = settle(draft, sample, S, ridge, S.steps)
        bad += 1
        if state[3] < best[3]:
            best, bad = state, 0
    outs = []
    for st in [best] + ([state] if S.prune_last and state is not best else []):
        for _ in range(2):
            draft = prune(*st[:3])
            if draft is None:
                break
            new = settle(draft, sample, S, st[1].ridge, S.steps)
            if new[3] > st[3] + 2:
                break
            st = new
        outs.append(st)
    flow, prior, cov, _ = min(outs, key=lambda s: s[3])
    if S.final_steps:
        flow, prior, cov, _ = settle(flow, sample, S, prior.with_evidence(flow, cov).ridge, S.final_steps)
    return flow, prior
