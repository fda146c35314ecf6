import json

import numpy as np
import pyarrow as pa
import pytest

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.schema import UNKNOWN
from autoctr.errors import AutoCTRError
from tests.data.logs import (
    as_text,
    assert_same_rows,
    decoded,
    load_whole,
    read_all,
    sample_columns,
    save,
    with_label,
)

COLUMNS = sample_columns()


@pytest.fixture
def dataset(tmp_path):
    return load_whole(tmp_path, COLUMNS)


def test_a_reloaded_encoder_gives_the_training_rows(tmp_path):
    columns = {**COLUMNS, "w": [1.5] * 200, "tags": ["a|b", "b", "c|a|b", ""] * 50}
    hashed = {"user": {"kind": "categorical", "hash_buckets": 7}}
    dataset = load_whole(tmp_path, columns, weight="w", group="user", columns=hashed, negative_rate=1)
    dataset.encoder.save(tmp_path / "encoder")
    assert {file.suffix for file in (tmp_path / "encoder").iterdir()} == {".json", ".parquet"}
    encoder = Encoder.load(tmp_path / "encoder")
    assert encoder.schema == dataset.schema
    assert_same_rows(read_all(encoder, save(tmp_path, columns), labelled=True), dataset.train)

    stream = encoder.read(
        save(tmp_path, {name: columns[name] for name in columns if name != "w"}), labelled=True
    )
    assert [chunk.rows.weights for chunk in stream] == [None]
    assert stream.warnings == ["The column 'w' is absent, so the metrics do without it."]


def test_another_version_or_a_damaged_encoder_is_refused(tmp_path, dataset):
    dataset.encoder.save(tmp_path)
    plan = json.loads((tmp_path / "encoder.json").read_text())
    (tmp_path / "vocabularies.parquet").write_bytes(b"PAR1")
    with pytest.raises(AutoCTRError, match="missing or damaged"):
        Encoder.load(tmp_path)
    (tmp_path / "encoder.json").write_text(json.dumps({**plan, "version": 99}))
    with pytest.raises(AutoCTRError, match="has format 99"):
        Encoder.load(tmp_path)


def test_columns_are_matched_by_name_and_new_values_are_unknown(tmp_path, dataset):
    lines = ["PRICE;request;Item ID;user", "2,5;007;3;u1", ";=1+1;3;stranger", "4; x ;999;", "5;y;3;u1"]
    stream = dataset.encoder.read(save(tmp_path, lines, "new.csv"), keep=["Request", "item_id"])
    (chunk,) = stream
    assert decoded(dataset, "user", chunk.rows) == ["u1", None, None, "u1"]
    assert chunk.rows.ids[2, 1] == UNKNOWN
    np.testing.assert_array_equal(chunk.rows.values[:, 0], [2.5, np.nan, 4, 5])
    assert chunk.rows.labels is None
    assert chunk.kept.to_pydict() == {
        "request": ["007", "=1+1", " x ", "y"],
        "Item ID": ["3", "3", "999", "3"],
    }
    assert stream.unseen == {"user": 0.5, "item_id": 0.25}


def test_what_is_missing_or_mistaken_is_named_before_any_row_is_read(tmp_path, dataset):
    path = save(tmp_path, {"item_id": [1], "other": ["x"]}, "new.csv")
    with pytest.raises(AutoCTRError, match="lacks the columns 'user', 'price'"):
        dataset.encoder.read(path)
    with pytest.raises(AutoCTRError, match="Did you mean 'other'"):
        dataset.encoder.read(path, keep=["others"])
    with pytest.raises(AutoCTRError, match=r"data\.seperator.*Did you mean 'separator'"):
        dataset.encoder.read(path, overrides={"seperator": ";"})


def test_overrides_describe_the_new_file(tmp_path, dataset):
    path = save(tmp_path, as_text(COLUMNS, ":").encode("utf-16"), "new.csv")
    rows = read_all(dataset.encoder, path, labelled=True, overrides={"separator": ":", "encoding": "utf-16"})
    assert_same_rows(rows, dataset.train)


def test_a_headerless_file_takes_the_training_names_with_or_without_the_label(tmp_path, dataset):
    unlabelled = {name: values for name, values in COLUMNS.items() if name != "click"}
    for columns in (COLUMNS, unlabelled):
        rows = read_all(dataset.encoder, save(tmp_path, as_text(columns).splitlines()[1:], "new.csv"))
        np.testing.assert_array_equal(rows.ids, dataset.train.ids)


def test_a_row_of_empty_cells_is_scored_so_that_rows_stay_aligned(tmp_path, dataset):
    stream = dataset.encoder.read(
        save(tmp_path, ["user,item_id,price", "u1,1,2.5", ",,", "", "u2,1,3"], "new.csv")
    )
    assert [len(chunk.rows) for chunk in stream] == [3]
    assert "nothing in any cell: 1" in stream.warnings[0]
    single = load_whole(tmp_path, with_label(x=["a", "", "b", "a"]))
    assert decoded(single, "x", read_all(single.encoder, save(tmp_path, "x\na\n\nb\n"))) == ["a", "", "b"]


@pytest.mark.slow
def test_long_inputs_come_in_chunks_that_agree(tmp_path):
    dataset = load_whole(tmp_path, COLUMNS, group="user")
    repeats = 400
    table = pa.concat_tables([pa.table(COLUMNS)] * repeats)
    assert len(list(dataset.encoder.read(table))) > 1
    for source in (table, save(tmp_path, table.to_pydict(), "long.csv")):
        rows = read_all(dataset.encoder, source, labelled=True)
        assert_same_rows(rows, dataset.train[np.tile(np.arange(200), repeats)])
