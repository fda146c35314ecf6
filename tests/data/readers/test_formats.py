import bz2
import gzip
import io
import json
import lzma
import unicodedata
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest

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
    with_label,
)
from tests.data.readers.reading import cells, opened

ROWS = range(60)
TEXT = as_text(sample_columns()).encode()


def json_lines(records):
    return [json.dumps(record) for record in records]


def feather(**options):
    file = io.BytesIO()
    pyarrow.feather.write_feather(pa.table(sample_columns()), file, **options)
    return file.getvalue()


def arrow_stream():
    file, table = io.BytesIO(), pa.table(sample_columns())
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write(table)
    return file.getvalue()


PACKED = {
    "bzip2 -1": bz2.compress(TEXT, 1),
    "bzip2 in two streams": bz2.compress(TEXT[:99]) + bz2.compress(TEXT[99:]),
    "xz": lzma.compress(TEXT),
    "lzma": lzma.compress(TEXT, lzma.FORMAT_ALONE),
    "lz4": pa.compress(TEXT, "lz4", asbytes=True),
    "feather": feather(chunksize=70),
    "gzipped feather": gzip.compress(feather()),
    "arrow stream": arrow_stream(),
}


@pytest.mark.parametrize("form", PACKED)
def test_a_packed_file_gives_the_rows_of_the_plain_one_unless_it_is_cut_short(tmp_path, form):
    assert_same_dataset(load(tmp_path, PACKED[form], "packed"), load(tmp_path, TEXT))
    with pytest.raises(AutoCTRError, match="damaged or cut short"):
        load(tmp_path, PACKED[form][:-40], "packed")


def test_a_format_that_is_not_read_is_named(tmp_path):
    archive, array = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("log.csv", TEXT)
    np.save(array, np.arange(3))
    for content, name in ((archive, "a zip archive"), (array, "a NumPy array")):
        with pytest.raises(AutoCTRError, match=name):
            load(tmp_path, content.getvalue())


def test_json_strings_of_digits_and_dots_stay_text(tmp_path):
    versions = [["2.1", "2.10", "2.2"][n % 3] for n in ROWS]
    records = [{"build": one, "price": n + 0.5, "click": n % 2} for n, one in enumerate(versions)]
    dataset = load_whole(tmp_path, json_lines(records))
    assert (kinds(dataset)["build"], kinds(dataset)["price"]) == ("categorical", "numeric")
    assert decoded(dataset, "build") == versions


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


def test_a_recbole_header_declares_the_kinds(tmp_path):
    columns = {
        "channel:token": [n * 37 % 50 for n in ROWS],
        "discount:float": [n % 3 for n in ROWS],
        "title:token_seq": [f"a,b w{n % 4}" for n in ROWS],
        "taste:float_seq": [f"{n % 5} 0.{n}" for n in ROWS],
        "label:float": [n % 2 for n in ROWS],
    }
    dataset = load_whole(tmp_path, as_text(columns, "\t"), label="label")
    assert list(kinds(dataset).values()) == ["categorical", "numeric", "multi", "vector", "label"]
    assert decoded(dataset, "title:token_seq")[1] == ["a,b", "w1"]
    plain = save(tmp_path, {name.split(":")[0]: column for name, column in columns.items()}, "plain")
    assert_same_rows(read_all(dataset.encoder, plain, labelled=True), dataset.train)
    overruled = load_whole(tmp_path, as_text(columns, "\t"), columns={"discount": "categorical"})
    assert kinds(overruled)["discount:float"] == "categorical"


VOWPAL = [
    f"{n % 2 * 2 - 1} {1 + n % 3} 'r{n}|s site=s{n % 3} |n price:{n}.5 |tags a b{n % 4} |user u{n % 5}"
    for n in ROWS
]
LIBFFM = [f"{n % 2} 0:{n % 3}:1 1:{5 + n % 4}:1 1:9:1 2:14:{n}.5 3:{20 + n % 3}:0.5" for n in ROWS]


def test_vowpal_wabbit(tmp_path):
    dataset = load_whole(tmp_path, VOWPAL)
    assert kinds(dataset) == {
        "label": "label",
        "importance": "weight",
        "site": "categorical",
        "price": "numeric",
        "tags": "multi",
        "user": "categorical",
    }
    assert dataset.train.labels.tolist() == [n % 2 for n in ROWS]
    np.testing.assert_allclose(dataset.train.weights[:3] / dataset.train.weights[0], [1, 2, 3])
    assert decoded(dataset, "site") == [f"s{n % 3}" for n in ROWS]
    assert decoded(dataset, "price") == [n + 0.5 for n in ROWS]
    assert decoded(dataset, "tags") == [["a", f"b{n % 4}"] for n in ROWS]


def test_vowpal_wabbit_scales_namespaces_and_keeps_their_names_apart(tmp_path):
    found = cells(opened(save(tmp_path, ["1 |ad:2 age:3 |user age:40", "0 |user age:1"])))
    assert found == {"label": ["1", "0"], "ad.age": ["6.0", ""], "user.age": ["40.0", "1"]}


def test_libffm(tmp_path):
    dataset = load_whole(tmp_path, LIBFFM)
    assert kinds(dataset) == {
        "label": "label",
        "field0": "categorical",
        "field1": "multi",
        "value2": "numeric",
        "field3": "multi",
    }
    assert decoded(dataset, "field0") == [str(n % 3) for n in ROWS]
    assert decoded(dataset, "value2") == [n + 0.5 for n in ROWS]
    assert decoded(dataset, "field3") == [[str(20 + n % 3)] for n in ROWS]


@pytest.mark.parametrize(
    ("lines", "label_ends"), [(VOWPAL, "'"), (LIBFFM, "0:")], ids=["Vowpal Wabbit", "libffm"]
)
def test_a_sparse_line_is_read_alone_and_unlabelled_as_among_others(tmp_path, lines, label_ends):
    encoder = load_whole(tmp_path, lines).encoder
    together = read_all(encoder, str(tmp_path / "log.csv"))
    for line in (lines[7], lines[7][lines[7].index(label_ends) :]):
        assert_same_rows(read_all(encoder, save(tmp_path, [line], "one")), together[7:8])


@pytest.mark.parametrize("separator", ["|", " | "])
def test_a_file_separated_by_bars_is_not_vowpal_wabbit(tmp_path, separator):
    rows = [separator.join([str(n % 2), "red shoes", f"s{n % 3}"]) for n in ROWS]
    assert opened(save(tmp_path, rows)).columns == ["column1", "column2", "column3"]
    header = separator.join(["click", "query", "site"])
    assert opened(save(tmp_path, [header, *rows])).columns == ["click", "query", "site"]


def test_movielens_double_colons(tmp_path):
    lines = ['1::"Great, The" (1995)::Drama|War', "2::Alien: Two, The (1986)::Horror", "3::Up (2009)::A|B"]
    assert cells(opened(save(tmp_path, lines))) == {
        "column1": ["1", "2", "3"],
        "column2": ['"Great, The" (1995)', "Alien: Two, The (1986)", "Up (2009)"],
        "column3": ["Drama|War", "Horror", "A|B"],
    }
    ratings = [f"{n % 7}::{n % 5}::{1 + n % 5}::{978300000 + 977 * n}" for n in ROWS]
    dataset = load_whole(tmp_path, ratings, label="column3", positive_from=4)
    assert dataset.train.labels.tolist() == [n % 5 >= 3 for n in ROWS]


def test_the_category_total_is_no_line_of_totals(tmp_path):
    columns = with_label(brand=["Shell", "Esso"] * 30 + ["Total"], price=[n + 0.5 for n in range(61)])
    dataset = load_whole(tmp_path, columns)
    assert decoded(dataset, "brand") == columns["brand"]
    stream = dataset.encoder.read(str(tmp_path / "log.csv"))
    assert (sum(len(chunk.rows) for chunk in stream), stream.warnings) == (61, [])


@pytest.mark.parametrize("header", [True, False])
def test_a_file_of_one_column_of_lists(tmp_path, header):
    tags = [f"a|b{n % 3}|c{n % 4}" for n in ROWS]
    dataset = load_whole(tmp_path, with_label(tags=tags))
    path = save(tmp_path, ["tags"] * header + tags, "new")
    rows = read_all(dataset.encoder, path, overrides=None if header else {"header": False})
    assert decoded(dataset, "tags", rows) == [one.split("|") for one in tags]


@pytest.mark.parametrize(
    "lines",
    [
        as_text(sample_columns()).splitlines(),
        json_lines({"site": f"s{n % 3}", "click": n % 2} for n in ROWS),
        VOWPAL,
        LIBFFM,
    ],
    ids=["CSV", "JSON Lines", "Vowpal Wabbit", "libffm"],
)
def test_a_malformed_row_keeps_its_place_when_scoring(tmp_path, lines):
    encoder = load_whole(tmp_path, lines).encoder
    whole = read_all(encoder, str(tmp_path / "log.csv"))
    path = save(tmp_path, [*lines[:-2], "x,y", lines[-1]], "broken")
    with pytest.raises(AutoCTRError, match=f"line {len(lines) - 1}: this row"):
        read_all(encoder, path)
    chunks = list(
        stream := encoder.read([str(tmp_path / "log.csv"), path], overrides={"skip_bad_rows": True})
    )
    scores = np.concatenate([chunk.blanked(np.ones(len(chunk.rows))) for chunk in chunks])
    assert (len(scores), np.flatnonzero(np.isnan(scores)).tolist()) == (2 * len(whole), [2 * len(whole) - 2])
    assert_same_rows(chunks[-1].rows[-1:], whole[-1:])
    assert "kept in place" in stream.warnings[0]


@pytest.mark.parametrize(
    ("lines", "gap", "other_gap"),
    [
        (LIBFFM, " ", "\t"),
        ([f"{n % 2} {n % 3}:1 7:{n}.5" for n in ROWS], " ", "\t"),
        ([f"{n % 2} |s site=s{n % 3} |n price:{n}.5" for n in ROWS], " |", "|"),
    ],
    ids=["libffm", "libFM", "Vowpal Wabbit"],
)
def test_sparse_lines_may_be_spaced_otherwise_but_stay_split_for_models_trained_so(
    tmp_path, lines, gap, other_gap
):
    path = save(tmp_path, [line.replace(gap, other_gap) for line in lines], "other")
    assert cells(opened(path)) == cells(opened(save(tmp_path, lines)))
    numbered = [f"column{n + 1}" for n in range(lines[0].count(gap) + 1)]
    assert opened(path, numbered, "column1").columns == numbered


@pytest.mark.parametrize(("trained", "scored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_may_be_written_apart_from_their_letters(tmp_path, trained, scored):
    cities = [["Zürich", "서울", "Bern"][n % 3] for n in ROWS]
    text = as_text(with_label(city=cities, visited=[f"{city}|São Paulo|x" for city in cities]))
    dataset = load_whole(tmp_path, unicodedata.normalize(trained, text))
    path = save(tmp_path, unicodedata.normalize(scored, text), "new")
    assert_same_rows(read_all(dataset.encoder, path, labelled=True), dataset.train)
