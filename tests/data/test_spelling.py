import pytest

from softwood.data.spelling import find_respelling, refuse_disguised_values, refuse_unsplit_lines

COUNT = range(30)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["1,5", "2"], "numbers as text, such as '1,5'"),
        (["1", "2", "?"], r"numbers as text, such as '\?'"),
        (["$1,200", "$30"], "numbers as text"),
        (["1.234.567,8", "12 345", "1'200.5", "12,34,567"], "numbers as text"),
        (["31.01.24", "01.02.24"], "dates as text"),
        (["1/31/24", "2/1/24"], "dates as text"),
        (["5%", "12.5 %"], "numbers as text"),
        ([*map(str, COUNT), "#DIV/0!"], "numbers as text, such as '#DIV/0!'"),
        ([f"{n}.5 mm" for n in COUNT], "numbers with a unit, such as '0.5 mm'"),
        ([f"{n}°C" for n in COUNT], "numbers with a unit, such as '0°C'"),
        (["31.01.2024", "n/a"], "dates as text, such as '31.01.2024'"),
        (["Jan 5, 2024", "5 March 2024", "2024-01-05T10:00:00Z"], "dates as text"),
    ],
)
def test_numbers_and_dates_as_text_are_refused(labels, message):
    with pytest.raises(ValueError, match=f"Column 'c' holds {message}"):
        refuse_disguised_values("c", labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "3+"],
        ["1st", "2nd", "3rd"],
        ["36 months", "60 months"],
        ["none", "?"],
        ["Jan", "Feb"],
        ["1.0.1", "1.2.0", "2.10.3"],
        ["10.15.7", "11.2.3", "10.0.19041"],
        [f"{n}.{n % 7}.{n % 13}" for n in COUNT],
        [f"{n}{seat}" for n in COUNT for seat in "ABC"],
        [f"A{n}" for n in COUNT],
    ],
    ids=lambda labels: labels[0],
)
def test_plausible_categories_pass(labels):
    assert refuse_disguised_values("c", labels) is None


@pytest.mark.parametrize(
    "pair",
    [("male", "Male "), ("New York", "New\xa0 York"), ("café", "cafe\u0301"), (1, "1")],
    ids=ascii,
)
def test_two_spellings_of_a_label_are_found(pair):
    assert find_respelling(["other", *pair]) == pair


def test_single_letters_may_differ_by_case():
    assert find_respelling(["a", "A"]) is None


def test_a_separator_must_be_in_the_name_and_in_many_labels():
    lines = [f"{n};x" for n in COUNT]
    refuse_unsplit_lines("a;b", lines[:3])
    refuse_unsplit_lines("tags", lines)
    with pytest.raises(ValueError, match="wrong separator"):
        refuse_unsplit_lines("a;b", lines)
