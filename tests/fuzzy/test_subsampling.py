import numpy as np
import pytest

from softwood.fuzzy.subsampling import Subsampler
from softwood.fuzzy.tree import WorkingTree
from tests.sample_fits import random_sample


def test_a_subsample_keeps_the_worst_rows_and_estimates_the_whole():
    whole = random_sample(0, n_rows=40_000)
    part = Subsampler.at(WorkingTree.single_leaf(whole.best_constant), whole).draw(4000)
    assert len(part) == pytest.approx(4000, rel=0.05)
    assert set(whole.rows[np.abs(whole.target[0]).argsort()[-3:]]) <= set(part.rows)
    assert part.total_weight == pytest.approx(whole.total_weight, rel=0.04)
    assert part.null_deviance == pytest.approx(whole.null_deviance, rel=0.04)
