import random
from pathlib import Path

import pytest

from autoctr.data.readers import streams
from autoctr.errors import AutoCTRError
from tests.data.logs import as_text, assert_same_rows, load_whole, read_all, save
from tests.data.readers.reading import cells, opened


@pytest.fixture(params=[50, 1 << 20], ids=["many chunks", "one chunk"], autouse=True)
def chunk_size(request, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_CHARACTERS", request.param)


def unquoted(folder, queries, separator="\t", order=("site", "query", "click"), header=True):
    columns = {
        "site": [f"s{n % 3}" for n in range(40)],
        "query": [queries.get(n, "desk") for n in range(40)],
        "click": [str(n % 2) for n in range(40)],
    }
    rows = [order] * header + list(zip(*(columns[name] for name in order), strict=True))
    return save(folder, "\n".join(map(separator.join, rows))), columns


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("order", ["site query click", "query site click", "site click query"])
@pytest.mark.parametrize(
    "queries",
    [{5: '"red shoes', 25: 'tv 55"'}, {0: '"red'}, {39: '"red'}, {5: '"a', 6: '"b'}, {3: '"', 30: '"'}],
    ids=str,
)
def test_stray_quotes_are_text_and_swallow_no_rows(tmp_path, queries, order, separator):
    path, columns = unquoted(tmp_path, queries, separator, order.split())
    source = opened(path)
    assert cells(source) == columns
    assert f"(line {min(queries) + 2}" in source.warnings[0]
    assert source.line(39) == "line 41"


def test_a_stray_quote_in_the_first_line_of_a_headerless_file(tmp_path):
    path, columns = unquoted(tmp_path, {0: '"red', 39: 'tv 55"'}, header=False)
    assert list(cells(opened(path)).values()) == list(columns.values())


def test_where_both_readings_are_plausible_the_line_is_named_and_a_key_decides(tmp_path):
    path, columns = unquoted(tmp_path, {5: '"red', 6: '55"'})
    with pytest.raises(AutoCTRError, match=r"line 7: a quote opens here and closes on line 8.*data\.quoting"):
        cells(opened(path, skip_bad_rows=True))
    assert cells(opened(path, quoting=False)) == columns
    assert cells(opened(path, quoting=True))["query"][4:7] == ["desk", "red\t1\ns0\t55", "desk"]


def test_the_key_keeps_every_quote_or_demands_pairs(tmp_path):
    path, columns = unquoted(tmp_path, {1: '"exact phrase"', 9: '"open'})
    assert cells(opened(path))["query"][1] == "exact phrase"
    assert cells(opened(path, quoting=False)) == columns
    with pytest.raises(AutoCTRError, match="line 11: a quote is never closed"):
        cells(opened(path, quoting=True))


@pytest.mark.parametrize("position", range(3))
@pytest.mark.slow
def test_quoted_line_breaks_of_real_csv_are_kept(tmp_path, position):
    rng = random.Random(position)
    words = ["Main St", ", ", ", ", "\n", "\r\n", 'say "hi"', "Bern"]
    notes = ["x" + "".join(rng.choices(words, k=6)) + "y" for _ in range(300)]
    items = [("user", [f"u{n}" for n in range(300)]), ("click", [str(n % 2) for n in range(300)])]
    columns = dict([*items[:position], ("note", notes), *items[position:]])
    source = opened(save(tmp_path, columns))
    assert (cells(source), source.warnings) == (columns, [])


def test_a_short_row_with_a_quoted_comma_is_malformed(tmp_path):
    text = as_text({"a": ["x"] * 5, "b": ["y"] * 5, "click": [1] * 5}) + '"x,y",1\n'
    with pytest.raises(AutoCTRError, match="line 7: this row has 2 fields"):
        cells(opened(save(tmp_path, text)))


def test_a_model_trained_without_quoting_reads_new_files_so(tmp_path):
    path, _ = unquoted(tmp_path, {1: '"desk"', 5: '"red', 6: '55"'})
    dataset = load_whole(tmp_path, Path(path).read_text(), quoting=False)
    assert_same_rows(read_all(dataset.encoder, path, labelled=True), dataset.train)
