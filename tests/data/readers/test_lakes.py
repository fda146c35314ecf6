import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, save
from tests.data.readers.reading import cells, opened


def rows(start, end, **more):
    numbers = range(start, end)
    columns = {"n": list(numbers), "place": [["a/b c", "de", None][n % 3] for n in numbers]}
    return pa.table(columns | {"click": [n % 2 for n in numbers]} | more)


@pytest.fixture
def table(tmp_path):
    """Overwritten, appended to, compacted and deleted from. The rows from 100 to 157 are live."""
    path = tmp_path / "lake" / "my log"
    write_deltalake(path, rows(0, 30), partition_by=["place"])
    write_deltalake(path, rows(100, 130), mode="overwrite")
    write_deltalake(path, rows(130, 160), mode="append")
    DeltaTable(path).optimize.compact()
    DeltaTable(path).delete("n >= 158")
    return path


def places(origin):
    found = cells(opened(origin))
    return sorted(zip(map(int, found["n"]), found["place"], strict=True))


def test_only_live_rows_are_read_however_the_table_is_named(table):
    live = [(n, ["a/b c", "de", ""][n % 3]) for n in range(100, 158)]
    (link := table.parent.parent / "link").symlink_to(table / "place=de")
    for origin in (
        table,
        table.parent,
        f"{table}/*",
        f"{table}/**/*.parquet",
        list(table.glob("*/*.parquet")),
    ):
        assert places(origin) == live
    assert places(save(table, {"n": [1], "place": ["x"]})) == [(1, "x")]
    assert places(table) == live
    assert places(table / "place=de") == places(link) == [row for row in live if row[1] == "de"]


def test_the_dataset_follows_the_tables_version(table):
    def size():
        return len(load_dataset(DataConfig(path=str(table), valid=str(table))).train)

    assert size() == 58
    DeltaTable(table).restore(0)  # no file of rows is written
    assert size() == 30


def test_appended_rows_come_last_and_may_have_more_columns(tmp_path):
    for start in (0, 4):
        write_deltalake(tmp_path / "log", rows(start, start + 4), mode="append")
    more = rows(8, 10, user=[{"age": 3}, {"age": 4}])
    write_deltalake(tmp_path / "log", more, mode="append", schema_mode="merge")
    found = cells(opened(tmp_path / "log"))
    assert (found["n"], found["user.age"]) == (list(map(str, range(10))), [""] * 8 + ["3", "4"])


def test_a_side_table_may_be_a_delta_table(tmp_path):
    for colour in ("red", "blue"):
        items = pa.table({"item": [0, 1], "colour": [colour, "green"]})
        write_deltalake(tmp_path / "items", items, mode="overwrite")
    log = save(tmp_path, {"item": [0, 1, 0, 1], "click": [0, 0, 1, 1]})
    dataset = load_dataset(
        DataConfig(path=log, valid=log, find_copies=False, joins=[f"{tmp_path / 'items'}:item"])
    )
    assert decoded(dataset, "colour") == ["blue", "green"] * 2


def test_what_cannot_be_read_rightly_is_refused(table, tmp_path, monkeypatch):
    live = DeltaTable(table).file_uris()
    dead = [one for one in table.glob("place=de/*") if str(one) not in live]
    with pytest.raises(AutoCTRError, match="no live rows"):
        opened(dead[0])
    write_deltalake(tmp_path / "masked", rows(0, 4), configuration={"delta.enableDeletionVectors": "true"})
    with pytest.raises(AutoCTRError, match=r"deletion vectors.*Export"):
        opened(tmp_path / "masked")
    next(one for one in table.glob("place=de/*") if one not in dead).unlink()
    with pytest.raises(AutoCTRError, match="which is missing"):
        opened(table)
    max((table / "_delta_log").glob("*.json")).write_text("{")
    with pytest.raises(AutoCTRError, match="Cannot read the log"):
        opened(table)
    monkeypatch.setitem(sys.modules, "deltalake.exceptions", None)
    with pytest.raises(AutoCTRError, match=r"pip install 'autoctr\[delta\]'"):
        opened(table)


@pytest.mark.parametrize(
    ("marker", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")]
)
def test_iceberg_and_hudi_are_refused(tmp_path, marker, name):
    save(tmp_path / "log", "{}", marker)
    (tmp_path / "log/data").mkdir()
    pq.write_table(rows(0, 4), tmp_path / "log/data/part.parquet")
    for origin in (tmp_path, tmp_path / "log", tmp_path / "log/data", f"{tmp_path}/log/*/*.parquet"):
        with pytest.raises(AutoCTRError, match=f"{name} table.*Export"):
            opened(origin)
