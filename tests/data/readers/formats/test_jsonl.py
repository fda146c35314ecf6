import json

import pytest

from autoctr.errors import AutoCTRError
from tests.data.logs import (
    assert_same_rows,
    decoded,
    load_whole,
    read_all,
    save,
)
from tests.data.readers.reading import cells, opened

ROWS = range(60)


def json_lines(records):
    return [json.dumps(record) for record in records]


def test_a_json_record_without_a_key_is_read_alone_as_among_others(tmp_path):
    records = [{"site": f"s{n % 3}", "price": n + 0.5, "click": n % 2} for n in ROWS]
    del records[0]["price"], records[1]["site"]
    encoder = load_whole(tmp_path, json_lines(records)).encoder
    together = read_all(encoder, save(tmp_path, json_lines(records), "all"))
    for row, key in enumerate(["price", "site"]):
        path = save(tmp_path, json_lines([records[row]]), "one")
        assert_same_rows(read_all(encoder, path), together[row : row + 1])
        list(stream := encoder.read(path))
        assert f"read as empty: '{key}'" in stream.warnings[0]
    with pytest.raises(AutoCTRError, match="lacks the columns 'site', 'price'"):
        read_all(encoder, save(tmp_path, ['{"other": 1}'], "other"))


def test_a_whole_json_number_leaves_the_decimal_comma_of_the_strings_beside_it(tmp_path):
    dataset = load_whole(tmp_path, json_lines({"price": f"{n},5", "click": n % 2} for n in ROWS))
    path = save(tmp_path, json_lines([{"price": "1,500"}, {"price": 2}]), "new")
    assert decoded(dataset, "price", read_all(dataset.encoder, path)) == [1.5, 2]


def test_a_json_key_that_only_a_later_part_has_is_a_column(tmp_path):
    paths = [save(tmp_path, ['{"a": 1}'], "one"), save(tmp_path, ['{"b": "x", "a": 2}'], "two")]
    assert cells(opened(paths)) == {"a": ["1", "2"], "b": ["", "x"]}


def test_json_lines_keep_late_keys_nested_keys_and_long_ids(tmp_path):
    lines = ['{"id": 12345678901234567890123, "ad": {"size": "s"}, "click": 1}', "", '{"id": 2, "click": 0}']
    dataset = load_whole(tmp_path, [*lines, '{"id": 2, "click": true, "late": "x"}'])
    assert decoded(dataset, "id") == ["12345678901234567890123", "2", "2"]
    assert decoded(dataset, "ad.size") == ["s", "", ""]
    assert decoded(dataset, "late") == ["", "", "x"]


@pytest.mark.parametrize("bad", ['{"a": "x", "click"', "[1]", '{"a": "\\ud800"}', '{"a":' * 5000])
def test_a_malformed_json_line_is_refused_or_skipped(tmp_path, bad):
    lines = ['{"a": "x", "click": 1}', bad, '{"a": "y", "click": 0}']
    with pytest.raises(AutoCTRError, match="line 2: this row is not one JSON object"):
        load_whole(tmp_path, lines)
    assert decoded(load_whole(tmp_path, lines, skip_bad_rows=True), "a") == ["x", "y"]


def test_a_comment_above_json_lines_is_named_as_the_fault(tmp_path):
    with pytest.raises(AutoCTRError, match="line 1: this row is not one JSON object"):
        load_whole(tmp_path, ["// exported", '{"a": "x", "click": 1}', '{"a": "y", "click": 0}'])
