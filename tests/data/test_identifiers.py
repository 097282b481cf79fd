import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from softwood.core.columns import OTHER_LABEL
from softwood.data.dataset import Dataset
from softwood.data.encoding import encode
from softwood.data.learning import learn_columns, pool_unique_labels

NAMES = [f"name {row}" for row in range(60)]


def pooled(labels, weight=1):
    table = pd.DataFrame({"c": labels, "x": np.arange(len(labels))})
    columns, values = learn_columns(table)
    data = Dataset(values, np.zeros((len(table), 1)), np.ones(len(table)) * weight, columns)
    return pool_unique_labels(data.counted())


def test_unique_labels_and_new_ones_share_a_code():
    data = pooled([*NAMES, *["none"] * 30, *[None] * 10])
    assert data.columns[0].labels == ("none", OTHER_LABEL)
    assert_allclose(data.columns[0].shares, [0.3, 0.6])
    assert_array_equal(data.values[[0, 60, 90], 0], [1, 0, np.nan])
    new = pd.DataFrame({"c": ["name 1", "new", "None", None], "x": 0})
    for times in (1, 100):
        found = encode(data.columns, pd.concat([new] * times))
        assert_array_equal(found[:4, 0], [1, 1, 0, np.nan])


def test_survey_weights_do_not_make_identifiers_common():
    assert pooled(NAMES, 1000 + np.arange(60)).columns[0].labels == (OTHER_LABEL,)


def test_a_column_of_mostly_repeated_labels_is_left_alone():
    assert pooled(NAMES + NAMES[:31]).columns[0].labels == tuple(sorted(NAMES))
