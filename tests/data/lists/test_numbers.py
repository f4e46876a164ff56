import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwr import InputError
from mwr.data.lists.numbers import decimal_mark, number_text, parse_number


def parsed(*column):
    return [parse_number(text, decimal_mark(column)) for text in column]


@pytest.mark.parametrize(
    ("column", "numbers"),
    [
        ("25.0 30.5 3.05e1 .5 -2 1e-05", [25, 30.5, 30.5, 0.5, -2, 1e-5]),
        ("25,5 1,250 7", [25.5, 1.25, 7]),
        ("1.250 3.417", [1.25, 3.417]),
        ("950 1,250 1,250,000", [950, 1250, 1250000]),
        ("1,299.99 1,250", [1299.99, 1250]),
        ("1.299,99 1.250", [1299.99, 1250]),
        ("nan inf 1.2.3 12,34,5 $5 1_0", [None] * 6),
    ],
)
def test_numbers_as_people_write_them(column, numbers):
    assert repr(parsed(*column.split())) == repr(numbers)


@pytest.mark.parametrize("column", ["950 1.250", "1,250 3,417", "1.000 2.000", "0.5 0,5 1.250"])
def test_a_mark_that_could_be_either_is_refused(column):
    with pytest.raises(InputError, match="decimals or for thousands"):
        parsed(*column.split())


def test_a_huge_number_is_refused():
    with pytest.raises(InputError, match="limit of 1e15"):
        parsed("1e99")


@given(st.integers(-(10**7), 10**7), st.integers(0, 9))
def test_what_we_write_is_read_back(digits, decimals):
    number = digits / 10**decimals
    assert parsed(number_text(number), "2") == [number, 2]
