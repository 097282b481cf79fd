from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from softwood.core.columns import Column, Columns
from softwood.data.constraints import check_target_domain, read_interactions, read_monotonic

COLUMNS = Columns(
    (
        Column("debt"),
        Column("grade", "ordered", ("low", "high")),
        Column("town", "category", ("Ely", "Ayr")),
        Column("age"),
    )
)


@pytest.mark.parametrize(
    "given",
    [
        [1, -1, 0, 0],
        np.array([1.0, -1, 0, 0]),
        {"grade": -1, "debt": 1, "town": 0},
        {0: 1, 1: -1},
        pd.Series({"grade": -1, "debt": 1, "town": 0, "age": 0}),
    ],
)
def test_directions_are_read_by_place_or_by_name(given):
    assert_array_equal(read_monotonic(given, COLUMNS, 1), [1, -1, 0, 0])


@pytest.mark.parametrize(
    ("given", "n_outputs", "message"),
    [
        ([1, 0], 1, "each of the 4 columns"),
        ("increasing", 1, "each of the 4 columns"),
        ({"dept": 1}, 1, "'dept', which is not a column"),
        ({"age": 2}, 1, "got 2 for 'age'"),
        ({"age": "up"}, 1, "got 'up' for 'age'"),
        ({"town": 1}, 1, "'town', whose categories have no order"),
        ({"age": 1}, 3, "one target or two classes"),
    ],
)
def test_a_bad_direction_is_named(given, n_outputs, message):
    with pytest.raises(ValueError, match=message):
        read_monotonic(given, COLUMNS, n_outputs)


def test_no_direction_suits_any_target():
    assert not read_monotonic(None, COLUMNS, 3).any()
    assert not read_monotonic([0, 0, 0, 0], COLUMNS, 3).any()


def test_a_number_that_names_one_column_and_indexes_another_is_refused():
    numbered = Columns((Column("1"), Column("2"), Column("3")))
    assert_array_equal(read_monotonic({3: 1, "1": -1}, numbered, 1), [-1, 0, 1])
    with pytest.raises(ValueError, match="name of one column and the index of another"):
        read_monotonic({1: 1}, numbered, 1)


@pytest.mark.parametrize(
    ("given", "sets"),
    [
        ("no_interactions", [{0}, {1}, {2}, {3}]),
        ("pairwise", list(map(set, combinations(range(4), 2)))),
        ([{"debt", 1}], [{0, 1}, {2, 3}]),
        ([[0, 1], (1, 2, 3)], [{0, 1}, {1, 2, 3}]),
        ([], [{0, 1, 2, 3}]),
    ],
)
def test_a_column_is_allowed_if_one_set_holds_it_and_the_path(given, sets):
    interactions = read_interactions(given, COLUMNS)
    for used in np.array(list(product([False, True], repeat=4))):
        path = set(np.flatnonzero(used))
        if any(path <= members for members in sets):
            expected = [any(path | {index} <= members for members in sets) for index in range(4)]
            assert interactions.allowed(used[None])[0].tolist() == expected


@pytest.mark.parametrize("given", ["pairs", [0, 1], ["debt", "age"], [[0, 9]], [["dept"]], 2])
def test_bad_interactions_are_refused(given):
    with pytest.raises(ValueError, match="`interaction_cst`"):
        read_interactions(given, COLUMNS)


def test_a_target_outside_the_domain_names_the_users_row():
    kept = np.array([False, True, True, True])
    with pytest.raises(ValueError, match=r"must not be negative; row 3 has -2\.0"):
        check_target_domain(np.array([0.0, 1, -2]), "poisson", kept=kept)
    with pytest.raises(ValueError, match=r"must be positive; row 0 has 0\.0"):
        check_target_domain(np.array([0.0, 1]), "gamma", strict=True)
    with pytest.raises(ValueError, match="zero in all rows"):
        check_target_domain(np.array([[1.0, 0], [2, 0]]), "poisson")
