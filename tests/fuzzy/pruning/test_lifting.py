from functools import partial

import numpy as np

from softwood.fuzzy.fit import Fitter
from softwood.fuzzy.tree import Splits
from tests.sample_fits import N_NUMBERS, random_state


def test_a_root_whose_subtrees_say_the_same_is_removed():
    state = random_state(0, n_splits=1)
    state = state.on(state.tree.with_splits(feature=np.array([1])))
    tests = Splits.on(np.full(2, N_NUMBERS))
    tests.level_shares[0] = tests.level_shares[1] = np.array([0.5, 0, 0.25, 0.5, 0.75, 1, 0.5])
    fitter = Fitter(state.settings, state.constraints)
    state = fitter.settled(state.on(state.tree.split([1, 2], tests, np.zeros((2, 2, 1)))), 0)
    lifted = fitter.lift(state, partial(fitter.settled, n_steps=1))
    assert lifted.tree.splits.feature.tolist() == [N_NUMBERS]
