"""The share of each category, and of missing values, at each test.

These can be thousands, so they stay out of the normal equations. Each takes its own Newton step,
shrunk toward the share of the whole node: a level of few rows follows the crowd.
"""

from dataclasses import replace

import numpy as np

from softwood.fuzzy.descent import Rows
from softwood.fuzzy.flow import Flow
from softwood.fuzzy.prior import Prior

# A shift and a scale of a category's shares are the ramp's own parameters, and already paid for.
RAMP_PARAMETERS = 2
_SHARE_PRECISION = 60.0


def refit_levels(flow: Rows, prior: Prior) -> Rows:
    draft = flow.draft
    placed = {test: place for test, place in enumerate(draft.places) if place is not None}
    if not placed:
        return flow
    tests, sizes = np.array(list(placed)), [len(place) for place in placed.values()]
    offsets, owner = np.cumsum([0, *sizes]), tests.repeat(sizes)
    pull, stiffness = flow.total(lambda block: _by_level(block, tests, sizes))
    precision = _SHARE_PRECISION * prior.dispersion
    places = np.concatenate(list(placed.values()))
    old = ((places - draft.start[owner]) / draft.width[owner]).clip(0, 1)
    mean = prior.right_share[owner]
    pull[offsets[:-1]] = stiffness[offsets[:-1]] = 0
    new = ((stiffness * old + pull + precision * mean) / (stiffness + precision)).clip(0, 1)

    is_category = flow.sample.is_category[draft.feature]
    determined = np.bincount(owner, stiffness / (stiffness + precision), len(is_category))
    freedom = np.maximum(determined - RAMP_PARAMETERS * is_category, 0)
    start, width = np.where(is_category, 0, draft.start), np.where(is_category, 1, draft.width)
    is_learnt = is_category[owner] | (np.arange(len(owner)) > offsets[:-1].repeat(sizes))
    before = flow.deviance + precision * np.square(old - mean) @ is_learnt
    # Tests that share rows overshoot when all move at once.
    for shares in (new, (old + new) / 2):
        places = (start[owner] + shares * width[owner]) * is_learnt
        moved = dict(zip(placed, np.split(places, offsets[1:-1]), strict=True))
        all_places = [moved.get(test) for test in range(len(start))]
        trial = flow.moved_to(
            replace(draft, places=all_places, start=start, width=width, freedom=freedom)
        )
        if trial.deviance + precision * np.square(shares - mean) @ is_learnt <= before:
            return trial
    return flow


def _by_level(flow: Flow, tests: np.ndarray, sizes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the curvature in each level's share."""
    slopes, (residual, curvature) = flow.slopes[:, tests], flow.derivatives
    levels = [flow.sample.levels[feature] for feature in flow.draft.feature[tests].tolist()]
    pulls = np.einsum("ctn,cn->tn", slopes, residual)
    slopes *= slopes
    stiffness = np.einsum("ctn,cn->tn", slopes, curvature)
    return (
        np.concatenate(list(map(np.bincount, levels, pulls, sizes))),
        np.concatenate(list(map(np.bincount, levels, stiffness, sizes))),
    )
