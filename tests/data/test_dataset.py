import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softwood.core.columns import Columns
from softwood.data.dataset import (
    Dataset,
    class_indices,
    find_classes,
    read_class_target,
    read_numeric_target,
    read_weights,
)


def test_whole_weights_are_counts_and_others_sum_to_their_effective_size():
    assert_array_equal(read_weights([1000.0, 0, 2], 3), [1000, 0, 2])
    for scale in (1e-300, 0.5, 1e300):
        assert_allclose(read_weights(np.array([1, 3]) * scale, 2), [0.4, 1.2])


@pytest.mark.parametrize(
    ("weight", "message"),
    [(np.ma.masked_equal([1, 2], 2), "contains NaN"), (["1", "a"], "must hold numbers")],
)
def test_weights_that_are_no_numbers_are_refused(weight, message):
    with pytest.raises(ValueError, match=f"sample_weight {message}"):
        read_weights(weight, 2)


def test_class_weights_move_weight_but_keep_its_total():
    data = Dataset(np.ones((3, 1)), np.array([0, 0, 1]), np.ones(3), Columns(()), 2, np.r_[1, 4])
    assert_allclose(data.loss_weight(), [0.5, 0.5, 2])


def test_targets_are_read_from_either_library(frame):
    table = frame({"a": [1, 2], "b": [0.5, 1.5], "c": ["y", "x"], "missing": ["y", None]})
    assert_array_equal(read_numeric_target(table[["a", "b"]], 2), [[1, 0.5], [2, 1.5]])
    assert read_class_target(table["c"], 2).tolist() == ["y", "x"]
    with pytest.raises(ValueError, match=r"missing value.*row 1"):
        read_class_target(table["missing"], 2)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", np.nan], "missing value.*row 1"),
        (["a", " "], "missing value.*row 1"),
        (np.array(["a", ""], dtype=object), "missing value.*row 1"),
        (np.array(["2024-01-01", "NaT"], dtype="M8[D]"), "missing value.*row 1"),
        ([1, "a"], "mixes text with other labels"),
        ([0.5, 1.25], "continuous"),
        (pd.cut([1, 2], 2), "holds Interval"),
        (["yes", "Yes "], "both 'Yes ' and 'yes'"),
    ],
)
def test_unusable_classes_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        find_classes(read_class_target(y, 2))


@pytest.mark.parametrize("y", [["1,5"], np.array([1], "M8[D]"), pd.cut([1], 1)], ids=str)
def test_a_regression_target_must_be_numbers(y):
    with pytest.raises(ValueError, match=r"^y .*numbers"):
        read_numeric_target(y, 1)


@pytest.mark.parametrize("dtype", [int, float, str, object])
def test_labels_become_their_places_among_the_classes(dtype):
    labels = np.array([5, 1, 5, 3]).astype(dtype)
    classes = find_classes(labels)
    assert class_indices(labels, classes).tolist() == [2, 0, 2, 1]
    for stranger in (2, 9):
        with pytest.raises(ValueError, match=f"y_val holds the class '?{stranger}"):
            class_indices(np.array([1, stranger]).astype(dtype), classes, "y_val")


def test_too_many_classes_suggest_a_regressor():
    with pytest.raises(ValueError, match=r"1,001 classes.*regressor"):
        find_classes(np.arange(1001))
