"""The criterion that sizes a fuzzy tree: its deviance plus what its tests cost.

A test costs more than its three parameters, as it was the best of many. The k-th of p features
to be used costs a further multiple of log(p / k): with few useful columns among many that keeps
chance out, and with many useful ones it fades.
"""

import numpy as np

from softwood.fuzzy.flow import Passage
from softwood.fuzzy.prior import Prior
from softwood.fuzzy.sample import Sample
from softwood.fuzzy.settings import Settings

_THRESHOLD_COST = 1.0
_LEVEL_COST = 2.0
_COIN_DEVIANCE = 2 * np.log(2)
_CLEAR_SHARE, _MOST_LENIENT = 0.36, 0.2
_WIDE_TABLE_COST = 5.0


def costs_of_tests(
    settings: Settings, sample: Sample, features: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """What each test must gain, apart from the first use of its feature."""
    cost = settings.test_cost - _THRESHOLD_COST * sample.is_two_valued[features]
    # A handful of rows could never pay the full cost.
    cost = np.minimum(cost, np.log(sample.total_weight))
    return cost + settings.output_cost * (len(sample.target) - 1) + _LEVEL_COST * freedom


def novelty_costs(settings: Settings, sample: Sample) -> np.ndarray:
    """The cost of the first feature to be used, of the second, and so on; then zero."""
    n_features = len(sample.features)
    rivals = np.maximum(n_features / np.arange(1, n_features + 2), 1)
    # A column that is chosen by chance does the more harm, the fewer the rows.
    wideness = n_features / (n_features + sample.total_weight / 2)
    return (settings.search_cost + _WIDE_TABLE_COST * wideness) * np.log(rivals)


def crowding(sample: Sample, n_tests: int) -> float:
    """A factor on all costs, as the noise seems ever smaller when parameters near the rows."""
    n_rows = sample.total_weight
    return n_rows / max(n_rows - n_tests, n_rows / 4)


def leniency(flow: Passage, settings: Settings) -> float:
    """A factor on all costs. Where classes barely overlap, a test has little noise to fit."""
    if not settings.leniency:
        return 1.0
    # A rare class has a small deviance without being any easier to tell.
    baseline = min(flow.sample.null_deviance, _COIN_DEVIANCE * flow.sample.total_weight) + 1e-9
    overlap = min(flow.deviance / (_CLEAR_SHARE * baseline), 1)
    return max(overlap**settings.leniency, _MOST_LENIENT)


def criterion(flow: Passage, prior: Prior) -> float:
    draft, sample, settings = flow.draft, flow.sample, prior.settings
    cost = costs_of_tests(settings, sample, draft.feature, draft.freedom).sum()
    cost += novelty_costs(settings, sample)[: len(set(draft.feature.tolist()))].sum()
    return (
        sample.loss.criterion(flow.deviance, sample.total_weight)
        + settings.prior_weight * prior.penalty(draft)
        + cost * leniency(flow, settings) * crowding(sample, draft.shape.n_tests)
    )
