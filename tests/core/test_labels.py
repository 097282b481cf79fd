import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softwood.core.labels import LabelIndex, as_label
from softwood.core.splits import NEW_LABEL


def find(cell, known):
    code = LabelIndex("c", known).find(as_label(cell))
    return None if code == NEW_LABEL else known[code]


@pytest.mark.parametrize(
    ("cell", "known", "expected"),
    [
        (" Teacher ", ["nurse", "teacher"], "teacher"),
        ("\ufeffOslo\0", ["Oslo"], "Oslo"),
        ("M", ["f", "m"], "m"),
        ("A", ["a", "A"], "A"),
        ("cafe\u0301\xa0 noir", ["Café noir"], "Café noir"),
        ("male", ["male "], "male "),
        (2134, ["02134", "10001"], "02134"),
        ("2134.0", ["02134", "10001"], "02134"),
        (999, ["02134", "10001"], None),
        ("10.0", [10, 20], 10),
        ("30", [10, 20], None),
        (np.float32(0.1), [0.1, 0.2], 0.1),
        (0.1, [float(np.float32(0.1))], float(np.float32(0.1))),
        ("1e-05", [1e-5], 1e-5),
        (1.1, ["1.10", "1.2"], "1.10"),
        ("1.10", ["1.1", "1.2"], None),
        ("12E3", ["12000", "12A3"], None),
        ("true", [False, True], True),
        (False, ["FALSE", "TRUE"], "FALSE"),
        (2**53 + 1, [2**53], None),
        (str(2**53 + 1), [2**53, 2**53 + 1], 2**53 + 1),
    ],
    ids=ascii,
)
def test_a_cell_is_the_one_known_label_that_it_spells(cell, known, expected):
    assert find(cell, known) == expected


@pytest.mark.parametrize(
    ("cell", "known", "message"),
    [
        ("co", ["CO", "Co"], "'c' holds 'co', which could be 'CO' or 'Co'"),
        (1, ["01", "1"], "'c' holds 1, which could be '01' or '1'"),
        (0, ["female", "male"], "'c' held text in fit, .* now holds numbers, such as 0"),
        ("male", [0, 1], "'c' held numbers in fit, .* now holds text, such as 'male'"),
    ],
)
def test_an_ambiguous_cell_or_one_of_another_type_is_refused(cell, known, message):
    with pytest.raises(ValueError, match=message):
        find(cell, known)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(-(10**30), 10**30), min_size=1, unique=True))
def test_integers_and_their_numerals_find_each_other(numbers):
    numerals = [f"{number:08}" for number in numbers]
    assert [find(numeral, numbers) for numeral in numerals] == numbers
    assert [find(number, numerals) for number in numbers] == numerals
