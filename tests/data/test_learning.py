import numpy as np
import pandas as pd
import pytest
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


def test_declaring_a_column_categorical_lifts_the_checks_of_its_text(frame):
    table = frame({"code": [f"{row:05}" for row in range(50)]})
    with pytest.raises(ValueError, match="numbers as text"):
        learn_columns(table)
    assert learn_columns(table, ["code"])[0][0].labels[:2] == ("00000", "00001")
    with pytest.warns(UserWarning, match="'CO' and 'Co'"):
        learn_columns(frame({"c": ["Co", "CO"]}), ["c"])


@pytest.mark.parametrize("order", "CF")
def test_summaries_see_every_row_of_a_long_array(order):
    values = np.zeros((10_001, 4), order=order)
    values[::2, :2], values[7, 1], values[-1, 2], values[3, 2] = 1, 0.5, -9, np.nan
    columns, encoded = learn_columns(values)
    assert np.shares_memory(encoded, values)
    assert [column.n_distinct for column in columns] == [2, 3, 2, 1]
    assert [column.has_missing for column in columns] == [False, False, True, False]
    assert columns[2].quantiles[::20] == (-9, 0)
