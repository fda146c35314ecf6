"""A value has one key in every batch and format, and keys that the first release stored are still found."""

import json
import unicodedata
from datetime import datetime
from decimal import Decimal
from hashlib import md5
from uuid import UUID

import pyarrow as pa
import pyarrow.feather
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.encoding.encoder import Encoder
from autoctr.serving.encoders import read_encoder, write_encoders
from tests.data.logs import (
    as_text,
    assert_same_rows,
    load_whole,
    read_all,
    save,
    with_label,
)

UUIDS = [UUID(bytes=md5(bytes([n])).digest()) for n in range(3)]
DECIMALS = pa.array([Decimal("1.5"), Decimal("2.25"), Decimal(30)], pa.decimal128(9, 2))
BYTES = pa.array([b"abcd", b"\xff\x00\x01\x02", b"\x00\x00\x00\x05"])
TIMES = pa.array([datetime(2024, 5, day, 10) for day in (1, 2, 3)], pa.timestamp("ms"))
# The typed column, its text in a CSV file, and the keys that the first release made of the typed column.
VALUES = {
    "uuid": (
        pa.array([one.bytes for one in UUIDS], pa.uuid()),
        list(map(str, UUIDS)),
        [one.hex for one in UUIDS],
    ),
    "decimal": (DECIMALS, ["1.50", "2.25", "30.00"], ["1.50", "2.25", "30"]),
    "bytes": (BYTES, ["abcd", "ff000102", "00000005"], ["61626364", "ff000102", "00000005"]),
    "zoned time": (
        TIMES.cast(pa.timestamp("ms", "Asia/Tokyo")),
        [f"2024-05-0{n}T12:00:00+02:00" for n in "123"],
        [f"2024-05-0{n} 10:00:00.000" for n in "123"],
    ),
    "time": (
        TIMES,
        [f"2024-05-0{n}T10:00:00Z" for n in "123"],
        [f"2024-05-0{n} 10:00:00.000" for n in "123"],
    ),
}


def trained(column, **own):
    table = pa.table(with_label(x=pa.concat_arrays([column] * 20), site=["a"] * 60))
    config = DataConfig(columns={"x": {"kind": "categorical", **own}}, crosses={"both": ["x", "site"]})
    return load_dataset(config, table=table).encoder


def ids(encoder, column):
    return read_all(encoder, pa.table({"x": column, "site": ["a"] * len(column)})).ids.tolist()


def exported(encoder, folder):
    return read_encoder(folder, json.loads(json.dumps(write_encoders(encoder, folder))) | {"version": 1})


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("trained_on", ["typed", "text"])
def test_a_value_has_one_id_in_every_batch_and_format(kind, trained_on, tmp_path):
    typed, text, _ = VALUES[kind]
    own = typed if trained_on == "typed" else pa.array(text)
    encoder = trained(own)
    expected = ids(encoder, own)
    assert [sorted(column) for column in zip(*expected, strict=True)] == [[1, 2, 3]] * 2
    for one in (encoder, exported(encoder, tmp_path)):
        assert ids(one, typed) == expected
        assert [ids(one, typed[row : row + 1])[0] for row in range(3)] == expected
        assert read_all(one, save(tmp_path, {"x": text, "site": "aaa"})).ids.tolist() == expected


def as_first_release(encoder, folder):
    encoder.save(folder)
    plan = json.loads((folder / "encoder.json").read_text())
    del plan["raw_keys"], plan["number_keys"]
    (folder / "encoder.json").write_text(json.dumps(plan | {"version": 1}))
    return Encoder.load(folder)


@pytest.mark.parametrize("kind", VALUES)
def test_keys_of_the_first_release_are_found(kind, tmp_path):
    typed, _, stored = VALUES[kind]
    old = as_first_release(trained(pa.array(stored)), tmp_path)
    expected = ids(old, stored)
    assert sorted(row[0] for row in expected) == [1, 2, 3]
    for one in (old, exported(old, tmp_path)):
        assert ids(one, typed) == expected
        assert [ids(one, typed[row : row + 1])[0] for row in range(3)] == expected


@pytest.mark.parametrize("kind", ["uuid", "decimal", "time"])
def test_hashed_keys_of_the_first_release_keep_their_buckets(kind, tmp_path):
    typed, _, stored = VALUES[kind]
    old = as_first_release(trained(pa.array(stored), hash_buckets=1000), tmp_path)
    buckets = [1 + int.from_bytes(md5(key.encode()).digest()[:8], "little") % 1000 for key in stored]
    assert [row[0] for row in ids(old, typed)] == buckets


def test_versions_stay_apart():
    encoder = trained(pa.array(["2.1", "2.10", "2.2"]))
    *known, unseen = (row[0] for row in ids(encoder, ["2.1", "2.10", "2.2", "2.20"]))
    assert (sorted(known), unseen) == ([1, 2, 3], 0)


@pytest.mark.parametrize(("trained", "scored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_may_be_written_apart_from_their_letters(tmp_path, trained, scored):
    cities = [["Zürich", "서울", "Bern"][n % 3] for n in range(60)]
    text = as_text(with_label(city=cities, visited=[f"{city}|São Paulo|x" for city in cities]))
    dataset = load_whole(tmp_path, unicodedata.normalize(trained, text))
    path = save(tmp_path, unicodedata.normalize(scored, text), "new")
    assert_same_rows(read_all(dataset.encoder, path, labelled=True), dataset.train)
