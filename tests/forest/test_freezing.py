import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from softwood.core.losses import SquaredError
from softwood.data.dataset import Dataset
from softwood.data.learning import learn_columns
from softwood.forest.bins import Codes
from softwood.forest.boosting import Booster, freeze_round
from softwood.forest.fitting import draw_bags
from softwood.fuzzy.sample import prepare
from softwood.propagation.prediction import outputs


@pytest.mark.parametrize(("n_rows", "n_outputs"), [(60, 1), (900, 3), (40_000, 1)])
def test_frozen_rounds_output_what_boosting_added(n_rows, n_outputs):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "number": generator.normal(size=n_rows),
            "constant": 1.0,
            "present": 1.0,
            "flag": generator.integers(2, size=n_rows),
            "label": generator.choice(list("abcde"), n_rows),
        }
    )
    table = table.mask(generator.random(table.shape) < [0.2, 0, 0.5, 0, 0.1])
    signal = table.number.fillna(3) + table.present.isna() + table.flag * (table.label == "c")
    target = signal.to_numpy()[:, None] + generator.normal(0, 0.1, (n_rows, n_outputs))
    columns, values = learn_columns(table)
    sample, _ = prepare(
        Dataset(values, target, np.ones(n_rows), columns).counted(), SquaredError.of
    )
    codes = Codes.of(values, sample.rows, columns)
    bags = draw_bags(sample, 4, 0.75, seed=0)
    booster = Booster(sample, codes, bags, np.zeros(len(codes), int), 0.7, None, generator)
    boosted = booster.fit(np.zeros((n_outputs, *bags.shape), bags.dtype), 3)

    trees = [freeze_round(one, codes, sample) for one in boosted.rounds]
    assert [len(tree.roots) for tree in trees] == [4, 4, 4]
    assert all(tree.weight.min() > 0 for tree in trees)
    total = sum(outputs(tree, values[sample.rows]) for tree in trees)
    assert_allclose(total, boosted.outputs.sum(axis=1).T * sample.loss.scale, atol=1e-5)
