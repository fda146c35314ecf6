"""The decimal mark is settled in training, and a scored file cannot change it."""

import json

import numpy as np
import pandas as pd
import pytest

from autoctr.data.encoding.encoder import Encoder
from autoctr.errors import AutoCTRError
from tests.data.logs import load_whole, read_all, save

EURO = "views;price;click\n" + "".join(f"{1 + n % 4}.{n:03};{n % 9},{n % 7}5;{n % 2}\n" for n in range(60))


def read(encoder, folder, lines, **reading):
    stream = encoder.read(save(folder, ["views;price", *lines], "new.csv"), overrides=reading)
    (chunk,) = stream
    return chunk.rows.values.tolist(), " ".join(stream.warnings)


def test_a_number_reads_alike_alone_and_beside_others(tmp_path):
    encoder = load_whole(tmp_path, EURO).encoder
    assert read(encoder, tmp_path, ["3.500;4"]) == ([[3500, 4]], "")
    assert read(encoder, tmp_path, ["3.500;4", "12;4,50"]) == ([[3500, 4], [12, 4.5]], "")
    values, warnings = read(encoder, tmp_path, ["3.500;4", "12.5;4.5"])
    assert values == [[3500, 4], [12.5, 4.5]] and "'views' is written with a decimal point" in warnings
    assert read(encoder, tmp_path, ["3.500;4"], decimal=".") == ([[3.5, 4]], "")
    assert read_all(encoder, pd.DataFrame({"views": [3.512], "price": [4]})).values.tolist() == [[3.512, 4]]


@pytest.mark.parametrize(("other", "value"), [("", np.nan), ("n/a", np.nan), ("3", 3), ("3,5", 3.5)])
def test_numbers_beside_text_show_no_mark(tmp_path, other, value):
    encoder = load_whole(tmp_path, EURO).encoder
    rows = [{"views": 1, "price": price} for price in (1.234, 12.5, other)]
    path = save(tmp_path, list(map(json.dumps, rows)), "new.jsonl")
    for given in (rows, pd.DataFrame(rows), rows * 400, path):
        (chunk,) = stream = encoder.read(given)
        np.testing.assert_array_equal(chunk.rows.values[:3, 1], [1.234, 12.5, value])
        assert stream.warnings == []


def test_a_declared_mark_beats_what_the_file_suggests(tmp_path):
    lines = ["views;price;click", "3.500;1,5;0", "12,5;2,5;1"]
    dataset = load_whole(tmp_path, lines, decimal=".")
    assert dataset.train.values[0, 0] == 3.5
    values, warnings = read(dataset.encoder, tmp_path, ["3.500;4", "12,5;4,50"])
    assert values[0] == [3.5, 4] and "decimal comma" in warnings


def test_a_comma_is_refused_when_training_showed_no_mark(tmp_path):
    encoder = load_whole(tmp_path, ["views;price;click", "3;1;0", "12;2;1", "7;3;0"]).encoder
    for others in ([], ["12,5;4"], ["12.5;4"]):
        with pytest.raises(AutoCTRError, match=r"line 2, column 'views'.*data\.decimal"):
            read(encoder, tmp_path, ["3,500;4", *others])


def test_an_encoder_of_version_1_stored_no_marks_and_still_reads_its_files(tmp_path):
    dataset = load_whole(tmp_path, EURO)
    dataset.encoder.save(tmp_path / "old")
    stored = json.loads((tmp_path / "old" / "encoder.json").read_text())
    del stored["decimals"]
    (tmp_path / "old" / "encoder.json").write_text(json.dumps(stored | {"version": 1}))
    old = Encoder.load(tmp_path / "old")
    np.testing.assert_array_equal(read_all(old, tmp_path / "log.csv").values, dataset.train.values)
    assert read(old, tmp_path, ["3.500;4"]) == ([[3500, 4]], "")
    assert read(old, tmp_path, ["12;1,250", "12;4,50"])[0] == [[12, 1.25], [12, 4.5]]
