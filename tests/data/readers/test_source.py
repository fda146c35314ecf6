import gzip
import itertools
import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRError
from tests.data.logs import (
    as_text,
    assert_same_dataset,
    assert_same_rows,
    decoded,
    kinds,
    load,
    load_whole,
    read_all,
    sample_columns,
    save,
    warnings,
    with_label,
)

FORMS = ["csv", "tsv", "pandas csv", "parquet", "gzipped parquet", "jsonl", "pandas", "polars", "arrow"]


def mixed_columns():
    columns = sample_columns()
    start = datetime(2024, 5, 1, tzinfo=UTC)
    columns["item_id"][3] = columns["price"][4] = columns["user"][5] = None
    columns["mobile"] = [n % 3 == 0 for n in range(200)]
    columns["tags"] = [["a", "b, c", "d"][: n % 4] for n in range(200)]
    zone = timezone(timedelta(hours=2))
    columns["seen"] = [(start + timedelta(minutes=77 * n)).astimezone(zone) for n in range(200)]
    return columns


def in_form(folder, columns, form):
    table = pa.table(columns)
    if form in ("csv", "tsv"):
        return save(folder, as_text(columns, "," if form == "csv" else "\t"), f"log.{form}")
    if form == "pandas csv":
        return save(folder, table.to_pandas().to_csv(index=False), "pandas.csv")
    if form.endswith("parquet"):
        pq.write_table(table, folder / "log.parquet")
        content = (folder / "log.parquet").read_bytes()
        return save(folder, content if form == "parquet" else gzip.compress(content), form)
    if form == "jsonl":
        return save(folder, [json.dumps(row, default=str) for row in table.to_pylist()], "log.jsonl")
    return {"pandas": pd.DataFrame(columns), "polars": pl.from_arrow(table), "arrow": table}[form]


def load_any(source, **settings):
    if isinstance(source, str):
        return load_dataset(DataConfig(path=source, **settings))
    return load_dataset(DataConfig(**settings), table=source)


@pytest.mark.slow
def test_the_same_rows_encode_alike_from_every_form_whichever_was_used_to_train(tmp_path):
    sources = [in_form(tmp_path, mixed_columns(), form) for form in FORMS]
    datasets = [load_any(source) for source in sources]
    assert kinds(datasets[0]) == {
        **dict.fromkeys(["user", "item_id", "mobile"], "categorical"),
        **{"price": "numeric", "click": "label", "tags": "multi", "seen": "time"},
    }
    expected = read_all(datasets[0].encoder, sources[0])
    assert decoded(datasets[0], "tags", expected)[:4] == mixed_columns()["tags"][:4]
    assert decoded(datasets[0], "seen.hour", expected)[:2] == ["0", "1"]
    for dataset in datasets[1:]:
        assert_same_dataset(dataset, datasets[0])
    for dataset, source in itertools.product(datasets[::3], sources):
        assert_same_rows(read_all(dataset.encoder, source), expected)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([7, 12_345_678_901_234, None]),
        pa.array([7.0, 12_345_678_901_234.0, float("nan")]),
        pa.array([Decimal("7.00"), Decimal("12345678901234.00"), None]),
        pa.array(["7.0", " 1.2345678901234E+13", ""]),
        pa.array(["7", "12345678901234", None]).dictionary_encode(),
        pa.array(["7", "12345678901234", None], pa.string_view()),
        pa.array([b"7", b"12345678901234", None]),
    ],
    ids=lambda column: str(column.type),
)
def test_an_id_keeps_its_code_in_any_type(tmp_path, column):
    dataset = load_whole(tmp_path, with_label(ad_id=["7", "12345678901234", "", "007"]))
    rows = read_all(dataset.encoder, pa.table({"ad_id": column}))
    assert decoded(dataset, "ad_id", rows) == ["7", "12345678901234", ""]


def test_awkward_tables_are_read_or_refused_by_name():
    frame = pd.DataFrame(
        {0: ["a", 1, None, 2**70] * 10, "click": [True] * 20 + [False] * 20}, index=range(5, 45)
    )
    frame["wait"] = pd.to_timedelta([1.5, 2, 3, 60] * 10, unit="s")
    frame["nested"] = [{"os": "ios"}, {"os": "web"}] * 20
    dataset = load_dataset(DataConfig(), table=frame, valid=frame)
    assert decoded(dataset, "0")[:4] == ["a", "1", "", str(2**70)]
    assert decoded(dataset, "wait")[:4] == [1.5, 2, 3, 60]
    assert decoded(dataset, "nested.os")[:2] == ["ios", "web"]

    table = pa.table(with_label(a=list("xy" * 10), b=pa.array([[{"k": 1}]] * 20)))
    with pytest.raises(AutoCTRError, match=r"column 'b' has the type list.*data\.ignore"):
        load_any(table)
    assert list(kinds(load_any(table, ignore="b"))) == ["a", "click"]
    with pytest.raises(AutoCTRError, match="pandas, Polars or Arrow table, got list"):
        load_any([1, 2])


def test_parts_of_a_folder_or_glob_are_one_log_in_natural_order(tmp_path):
    columns = sample_columns()
    whole = load(tmp_path, columns)
    for number, start in [(1, 0), (2, 50), (10, 100)]:
        part = {name: values[start : start + 50] for name, values in columns.items()}
        save(tmp_path / "parts", part, f"part-{number}.csv")
    reordered = {name.upper(): values[150:] for name, values in reversed(columns.items())}
    save(tmp_path / "parts", as_text(reordered, ";").replace(".", ","), "part-11.csv")
    for name, content in [("_SUCCESS", ""), (".part-1.crc", "x"), ("part-12.csv", "")]:
        save(tmp_path / "parts", content, name)
    for path in ("parts", "parts/part-*.csv"):
        assert_same_dataset(load_any(str(tmp_path / path)), whole)

    save(tmp_path / "parts", ["user,item_id,price,click", "u1,1,2.5,0", "u1,1,2.5,7"], "part-13.csv")
    with pytest.raises(AutoCTRError, match=r"part-13\.csv, line 3: the label"):
        load_any(str(tmp_path / "parts"))
    save(tmp_path / "parts", ["user,click", "u1,0"], "part-13.csv")
    with pytest.raises(AutoCTRError, match=r"part-13\.csv lacks the columns 'item_id', 'price'"):
        load_any(str(tmp_path / "parts"))
    with pytest.raises(AutoCTRError, match="matches no file"):
        load_any(str(tmp_path / "nothing-*.csv"))


def test_a_reading_key_that_the_format_ignores_is_reported(tmp_path):
    dataset = load_any(in_form(tmp_path, sample_columns(), "parquet"), separator=";")
    assert "data.separator has no effect" in warnings(dataset)
