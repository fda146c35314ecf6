import json

import numpy as np
import pytest

from autoctr.errors import AutoCTRError
from tests.data.logs import (
    as_text,
    assert_same_rows,
    decoded,
    kinds,
    load_whole,
    read_all,
    sample_columns,
    save,
)
from tests.data.readers.reading import cells, opened

ROWS = range(60)


def json_lines(records):
    return [json.dumps(record) for record in records]


VOWPAL = [
    f"{n % 2 * 2 - 1} {1 + n % 3} 'r{n}|s site=s{n % 3} |n price:{n}.5 |tags a b{n % 5} |user u{n % 5}"
    for n in ROWS
]
LIBFFM = [f"{n % 2} 0:{n % 3}:1 1:{5 + n % 3}:1 1:9:1 2:14:{n}.5 3:{20 + n % 3}:0.5" for n in ROWS]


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
    assert decoded(dataset, "tags") == [["a", f"b{n % 5}"] for n in ROWS]


def test_vowpal_wabbit_scales_namespaces_and_keeps_their_names_apart(tmp_path):
    found = cells(opened(save(tmp_path, ["1 |ad:2 age:3 |user age:40", "0 |user age:1"])))
    assert found == {"label": ["1", "0"], "ad.age": ["6.0", ""], "user.age": ["40.0", "1"]}


def test_vowpal_wabbit_weights_of_namespaces_text_values_and_initial_predictions(tmp_path):
    lines = [f"{n % 2} {'1 0.25 ' * (n % 3 % 2)}|w:2 w{n % 7} |u gender:{'mf'[n % 3 // 2]}" for n in ROWS]
    dataset = load_whole(tmp_path, lines)
    assert kinds(dataset) == {
        "label": "label",
        "gender": "categorical",
        "initial_prediction": "numeric",
        "w": "multi",
    }
    assert decoded(dataset, "w") == [[f"w{n % 7}"] for n in ROWS]
    assert decoded(dataset, "gender") == ["mf"[n % 3 // 2] for n in ROWS]
    assert decoded(dataset, "initial_prediction") == [n % 3 % 2 / 4 for n in ROWS]


@pytest.mark.parametrize(
    ("line", "layout"),
    [
        ("{n}\tU{n}\t11/13/2019 8:36:57 AM\tN1 N2\tN3-0 N{n}-1", "MIND's layout"),
        ("{n}\tU{n}\t11/13/2019 8:36:57 AM\t\tN3-0 N{n}-1", "MIND's layout"),
        ("click:1 dense:0.3 dense:0.{n} 1:{n} 2:7", "PaddleRec's layout"),
        ("history:3 history:{n} label:0", "PaddleRec's layout"),
    ],
)
def test_a_layout_that_is_not_read_is_named(tmp_path, line, layout):
    with pytest.raises(AutoCTRError, match=f"{layout}.*SQL"):
        load_whole(tmp_path, [line.format(n=n) for n in ROWS])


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
