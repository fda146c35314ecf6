import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoctr.errors import AutoCTRError
from tests.data.logs import assert_same_rows, load_whole, read_all, with_label

WORDS = [
    "a",
    "é b",
    "7",
    "007",
    "7.0",
    "7.5",
    "1e+03",
    "1000",
    "true",
    "True",
    "NA",
    "",
    " a",
    "a\n",
    "-3",
    "-0",
]
CELLS = [
    st.sampled_from(WORDS),
    st.sampled_from([7, -3, 0, 1000, 2**53 + 1]),
    st.sampled_from([7.0, 7.5, -0.0, 1000.0, 1e15, float("nan"), float("inf")]),
    st.booleans(),
]
MAKERS = [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns).convert_dtypes()]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    words = WORDS * 3
    columns = with_label(word=words, bucket=words[::-1], price=[n / 3 for n in range(len(words))])
    kinds = {"word": "categorical", "bucket": {"kind": "categorical", "hash_buckets": 97}, "price": "numeric"}
    return load_whole(
        tmp_path_factory.mktemp("log"), columns, columns=kinds, crosses={"both": ["word", "bucket"]}
    ).encoder


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.data(), st.integers(1, 2), st.sampled_from(MAKERS))
def test_the_short_way_gives_the_same_rows_or_none(encoder, data, rows, make):
    def column(kinds):
        return data.draw(
            st.lists(data.draw(st.sampled_from(kinds)) | st.none(), min_size=rows, max_size=rows)
        )

    table = make({"price": column(CELLS[1:3]), "bucket": column(CELLS), "word": column(CELLS)})
    if (quick := encoder.few_rows.encode(table)) is not None:
        assert_same_rows(quick, read_all(encoder, table))


@pytest.mark.parametrize("make", MAKERS[:3])
def test_ordinary_rows_take_the_short_way(encoder, make):
    table = make(
        {"word": ["a", "new", None], "bucket": [7, 8, 9], "price": [1.5, None, 3.0], "other": [1, 2, 3]}
    )
    assert_same_rows(encoder.few_rows.encode(table), read_all(encoder, table))


def test_a_missing_column_is_left_to_the_usual_error(encoder):
    table = pd.DataFrame({"word": ["a"], "price": [1.0]})
    assert encoder.few_rows.encode(table) is None
    with pytest.raises(AutoCTRError, match="bucket"):
        read_all(encoder, table)
