import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from softwood.fuzzy.shares import refit_shares
from softwood.fuzzy.tree import Splits
from tests.sample_fits import N_NUMBERS, for_seeds, random_state


def with_category_split(seed, **changes):
    state = random_state(seed, n_splits=1, **changes)
    split = Splits.on(np.array([N_NUMBERS]))
    split.level_shares[0], split.level_variance[0] = np.array([0.5, 0, 0.5, 0.5, 0.5, 1, 0.5]), 0.3
    return state.on(state.tree.split([1], split, np.array([[[-0.8], [0.8]]])))


@for_seeds(8)
def test_each_share_is_its_posterior_mode_and_the_extremes_are_whole(seed):
    state = with_category_split(seed, is_read=False)
    rows, objective = state.rows, state.objective
    mean, precision = objective.mean_shares[1], 1.6**2 / 0.3 + 1

    def minus_log_posterior(shares):
        level_shares = rows.tree.splits.level_shares.copy()
        level_shares[1] = np.concatenate([[mean], shares, [mean]])
        trial = rows.moved_to(rows.tree.with_splits(level_shares=level_shares))
        return trial.deviance / objective.dispersion + precision * np.square(shares - mean).sum()

    best = minimize(minus_log_posterior, np.full(5, 0.5), bounds=[(0, 1)] * 5, tol=1e-12).x
    best[[best.argmin(), best.argmax()]] = 0, 1
    # From even shares the whole step pays.
    even = rows.tree.splits.level_shares.copy()
    even[1] = np.array([mean, 1, 0.5, 0.5, 0.5, 0, mean])
    start = rows.moved_to(rows.tree.with_splits(level_shares=even))
    found = refit_shares(start, objective, min_leaf_rows=0).tree.splits.level_shares[1]
    assert_allclose(found[1:-1], best, atol=1e-4)


@for_seeds(4)
def test_shares_are_rounded_to_their_steps(seed):
    state = with_category_split(seed)
    shares = refit_shares(state.rows, state.objective, 3, is_last=True).tree.splits.level_shares[1][
        1:
    ]
    assert {0, 1} <= set(shares) <= {0, 0.25, 0.5, 0.75, 1}
