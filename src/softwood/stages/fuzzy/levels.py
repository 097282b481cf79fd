"""The share of each category, and of missing values, at each test."""

from dataclasses import replace

import numpy as np

from softwood.stages.fuzzy.flow import Flow
from softwood.stages.fuzzy.prior import Prior


def refit_levels(flow: Flow, prior: Prior) -> Flow:
    draft, sample = flow.draft, flow.sample
    tests = [test for test, place in enumerate(draft.places) if place is not None]
    if not tests:
        return flow
    residual, curvature = flow.derivatives
    residual = residual.copy()
    places, freedom = list(draft.places), draft.freedom.copy()
    start, width = draft.start.copy(), draft.width.copy()
    precision = prior.settings.level_precision * prior.dispersion
    for test in tests:
        levels, slope = sample.levels[draft.feature[test]], flow.slopes[:, test]
        bent = slope * curvature
        size = len(places[test])
        pull = np.bincount(levels, (slope * residual).sum(axis=0), size)
        stiffness = np.bincount(levels, (slope * bent).sum(axis=0), size)
        old = ((places[test] - start[test]) / width[test]).clip(0, 1)
        mean = prior.right_share[test]
        new = ((stiffness * old + pull + precision * mean) / (stiffness + precision)).clip(0, 1)
        if sample.is_category[draft.feature[test]]:
            new[0] = mean
            places[test], start[test], width[test] = new, 0, 1
        else:
            new[0] = old[0]
            places[test] = np.array([0, start[test] + new[1] * width[test]])
        freedom[test] = (stiffness / (stiffness + precision))[1:].sum()
        if sample.is_category[draft.feature[test]]:
            freedom[test] = max(freedom[test] - 2, 0)
        residual -= bent * (new - old).astype(bent.dtype).take(levels)
    return flow.moved_to(replace(draft, places=places, start=start, width=width, freedom=freedom))
