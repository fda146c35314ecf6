from datetime import UTC, date, datetime
from decimal import Decimal
from functools import reduce
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from autoctr.config.data import DataConfig
from autoctr.config.reading import Reading
from autoctr.data.dataset import load_dataset
from autoctr.data.parsing.cells import as_keys, texts
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.source import Source
from autoctr.errors import AutoCTRError
from tests.data.logs import assert_same_dataset, decoded, load, read_all, sample_columns, with_label

ID = UUID("0a1b2c3d-0000-4000-8000-00000000abcd")


def keys(table, name="x"):
    source = Source(table, Reading())
    source.open(ReaderHints())
    spelt = [key for batch in source.batches([name]) for key in batch.columns[name].to_arrow().to_pylist()]
    return [as_keys(texts([key.lstrip("\x1f").replace("\x1f", "|")]))[0].as_py() for key in spelt]


CELLS = [
    (7, "7"),
    (7.0, "7"),
    (12.345, "12.345"),
    (2**70, str(2**70)),
    (2**53 + 1, str(2**53 + 1)),
    (np.float32(0.1), "0.1"),
    (np.int8(3), "3"),
    (True, "true"),
    (np.False_, "false"),
    ("word", "word"),
    (b"word", "word"),
    (b"two\twords", "two\twords"),
    (b"\xff\x00", "ff00"),
    (b"\x00\x05", "0005"),
    (ID, str(ID)),
    (Decimal("1.50"), "1.5"),
    (Decimal("100.000"), "100"),
    (date(2024, 5, 1), "2024-05-01"),
    (datetime(2024, 5, 1, 10, 30), "2024-05-01 10:30:00"),
    (pd.Timestamp("2024-05-01 10:30+02:00"), "2024-05-01 10:30:00+02:00"),
    (datetime(2024, 5, 1, 10, 30, 0, 500_000, UTC), "2024-05-01 10:30:00.5"),
    (pd.Period("2024-05"), "2024-05"),
    (pd.Interval(0, 5), "(0, 5]"),
    (["a", 1, b"b", None], "a|1|b|"),
    (np.array([0.1, 2], np.float32), "0.1|2"),
    ({"b", "a"}, "a|b"),
    *((missing, "") for missing in (None, np.nan, pd.NA, pd.NaT)),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        lambda cells: [{"x": cell} for cell in cells],
        lambda cells: pd.DataFrame({"x": pd.Series(cells, dtype=object)}),
    ],
    ids=["dicts", "pandas"],
)
def test_a_python_object_has_one_key_beside_any_other(form):
    for cell, key in CELLS:
        for other, other_key in CELLS:
            assert keys(form([cell, other])) == [key, other_key]


def test_a_list_of_dicts_gives_the_dataset_of_its_csv_file(tmp_path):
    columns = sample_columns()
    columns["user"][0] = columns["price"][3] = None
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    rows[0] = {"user": None, "item_id": rows[0]["item_id"]} | rows[0]
    del rows[3]["price"]
    rows[5]["item_id"] = str(rows[5]["item_id"])
    assert_same_dataset(load_dataset(DataConfig(), table=rows), load(tmp_path, columns))


def test_nested_dicts_become_dotted_columns():
    rows = [{"a": {"b": 1, "c": {"d": "x"}}}, {"a": "flat"}, {}, {"a": {"b": "two"}}]
    assert keys(rows, "a.b") == ["1", "", "", "two"]
    assert keys(rows, "a.c.d") == ["x", "", "", ""]
    assert keys(rows, "a") == ["", "flat", "", ""]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.arrays.SparseArray([0, 3, 0]), ["0", "3", "0"]),
        (pd.arrays.SparseArray([np.nan, 0.5]), ["", "0.5"]),
        (pd.arrays.SparseArray([False, True]), ["false", "true"]),
        (pd.arrays.SparseArray(["a", None]), ["a", ""]),
        (pd.cut([1, 7, 99], [0, 5, 10]), ["(0, 5]", "(5, 10]", ""]),
        (pd.cut([0.2], [0, 0.5], right=False), ["[0.0, 0.5)"]),
        (pd.interval_range(0, 2), ["(0, 1]", "(1, 2]"]),
        (pd.PeriodIndex(["2024-05", None], freq="M"), ["2024-05", ""]),
        (pd.Categorical(pd.PeriodIndex(["2024Q2"], freq="Q")), ["2024Q2"]),
        (pd.Categorical([1, "a", None]), ["1", "a", ""]),
        (pd.Categorical(["a", None]), ["a", ""]),
        (pd.Categorical([None, None]), ["", ""]),
        (pd.array([1, None], "Int8"), ["1", ""]),
        (np.array([1.5, np.nan], np.float16), ["1.5", ""]),
    ],
)
def test_pandas_columns(column, expected):
    assert keys(pd.DataFrame({"x": column})) == expected


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        ([["a", "b"], None, ["b"]], pl.List(pl.Categorical), ["a|b", "", "b"]),
        ([["a", "b"], None], pl.Array(pl.Enum(["b", "a"]), 2), ["a|b", ""]),
        (["a", None], pl.Enum(["b", "a"]), ["a", ""]),
        ([2**100, None, -1], pl.Int128, [str(2**100), "", "-1"]),
        ([[2**100, 1]], pl.List(pl.Int128), [f"{2**100}|1"]),
        ([ID, None], pl.Object, [str(ID), ""]),
        ([b"\xff", b"a", None], pl.Binary, ["ff", "a", ""]),
        ([None], pl.Null, [""]),
    ],
)
def test_polars_columns(cells, kind, expected):
    assert keys(pl.DataFrame([pl.Series("x", cells, kind)])) == expected


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([ID.bytes, None], pa.uuid()), [str(ID), ""]),
        (
            pa.array([Decimal("1.5"), Decimal(20), Decimal("1e-8")], pa.decimal128(38, 18)),
            ["1.5", "20", "0.00000001"],
        ),
        (pa.array([[("a", 0.5), ("b", 1)], None], pa.map_(pa.string(), pa.float32())), ["a:0.5|b:1", ""]),
        (pa.array([[9], [1, 2], None], pa.list_view(pa.int8()))[1:], ["1|2", ""]),
        (pa.array([[9, 9], None, [1, 2]], pa.list_(pa.int8(), 2))[1:], ["", "1|2"]),
        (pa.RunEndEncodedArray.from_arrays([2], ["a"]), ["a", "a"]),
        (pa.array([1, 0], pa.bool8()), ["true", "false"]),
    ],
)
def test_arrow_columns(column, expected):
    assert keys(pa.table({"x": column})) == expected


def test_sparks_vectors_are_vectors_whether_dense_or_sparse(tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [0.5, 1.5, -2.0]}
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [7.0]}
    zeros = sparse | {"indices": [], "values": []}
    table = pa.table(with_label(x=[dense, sparse, zeros, None] * 5))
    pq.write_table(table, path := tmp_path / "log.parquet")
    dataset = load_dataset(DataConfig(path=str(path), valid=str(path)))
    expected = [[0.5, 1.5, -2], [0, 0, 7], [0, 0, 0], [np.nan] * 3] * 5
    np.testing.assert_array_equal(dataset.train.vectors, expected)
    for form in (table.to_pandas(), table.to_pylist(), pl.from_arrow(table)):
        np.testing.assert_array_equal(read_all(dataset.encoder, form).vectors, expected)
    for row in range(4):
        alone = read_all(dataset.encoder, table.to_pylist()[row : row + 1])
        np.testing.assert_array_equal(alone.vectors[0], expected[row])
    with pytest.raises(AutoCTRError, match="'x' holds sparse vectors of 262,144 numbers"):
        keys(pa.table({"x": [sparse | {"size": 2**18}]}))


def test_a_cell_that_is_nested_too_deeply_is_refused():
    deep = reduce(lambda inner, _: [inner], range(5000), [])
    with pytest.raises(AutoCTRError, match="nested too deeply"):
        load_dataset(DataConfig(), table=[{"x": deep, "click": 1}])


def test_versions_stored_as_strings_are_categories():
    versions = [f"2.{n % 14}" for n in range(200)]
    table = pa.table(with_label(build=versions))
    assert (
        len(set(decoded(load_dataset(DataConfig(), table=table, valid=table), "build", as_keys=True))) == 14
    )
