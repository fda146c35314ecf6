from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoctr.data.parsing.cells import CellError, Cells, texts
from autoctr.data.parsing.numbers import MIXED, proven_mark, read_numbers
from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, load_whole


def read(spellings, decimal=None):
    cells = Cells.of(texts(spellings))
    numbers = read_numbers(cells, proven_mark(cells.values) or decimal)
    return numbers.values[cells.codes].tolist(), numbers.is_text[cells.codes].tolist()


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["1", " -2.5 ", "+3", ".5", "1E3", "1e999", "-inf"], [1, -2.5, 3, 0.5, 1000, inf, -inf]),
        (["", "NA", "n/a", "NaN", "null", "#DIV/0!", "\\N", " --", "—", "< 10%"], [nan] * 10),
        (["12,5", "1.234,5", "1\u00a0234,5", "1.234", "1,234"], [12.5, 1234.5, 1234.5, 1234, 1.234]),
        (["12.5", "1,234.5", "1'234.5", "1.234", "1,234"], [12.5, 1234.5, 1234.5, 1.234, 1234]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["−3.5", "(3.5)", "3.5-", "１２.５"], [-3.5, -3.5, -3.5, 12.5]),
        (["$1,200.50", "-$3", "4 €", "12.5%", "7"], [1200.5, -3, 4, 0.125, 7]),
    ],
)
def test_spellings(spellings, expected):
    numbers, is_text = read(spellings)
    np.testing.assert_array_equal(numbers, expected)
    assert not any(is_text)


def test_text_is_never_a_number():
    assert all(read(["12 kg", "about 3", "1.2.3", "2024-01-31", "0x1F", "1,2,3", "--1", "٣x"])[1])


@given(st.lists(st.floats(allow_nan=False), min_size=1))
@pytest.mark.slow
def test_floats_survive_their_text(numbers):
    assert read([repr(number) for number in numbers])[0] == numbers
    assert read([repr(number).replace(".", ",") for number in numbers], ",")[0] == numbers


@given(st.lists(st.text("0123456789.,-+e ()$%'−٣", max_size=8), min_size=1))
def test_no_text_causes_a_crash(spellings):
    cells = Cells.of(texts(spellings))
    assert proven_mark(cells.values) in (".", ",", MIXED, None)
    assert len(read_numbers(cells, ".").values) == len(cells.values)


def test_a_comma_before_three_digits_needs_evidence_or_a_setting(tmp_path):
    with pytest.raises(CellError):
        read(["5", "1,234"])
    lines = ["price;click", "5;0", "1,234;1", "7;1"]
    with pytest.raises(AutoCTRError, match=r"line 3, column 'price'.*data\.decimal"):
        load_whole(tmp_path, lines)
    assert decoded(load_whole(tmp_path, lines, decimal="."), "price") == [5, 1234, 7]
    assert decoded(load_whole(tmp_path, lines, decimal=","), "price") == [5, 1.234, 7]
    neighbour = ["price;rate;click", "5;0,5;0", "1.234;2;1", "7;3;1"]
    assert decoded(load_whole(tmp_path, neighbour), "price") == [5, 1234, 7]
