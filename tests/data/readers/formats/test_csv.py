import csv
import gzip

import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.readers.base import LONGEST_CELL, MOST_COLUMNS
from autoctr.errors import AutoCTRError
from tests.data.logs import (
    as_text,
    assert_same_dataset,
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
from tests.data.readers.reading import cells, opened

COLUMNS = sample_columns()
CLEAN = as_text(COLUMNS)
LINES = CLEAN.splitlines()

SAME_AS_CLEAN = {
    "tabs": as_text(COLUMNS, "\t"),
    "semicolons": as_text(COLUMNS, ";"),
    "pipes": as_text(COLUMNS, "|"),
    "decimal commas": as_text(COLUMNS, ";").replace(".", ","),
    "decimal commas below a title": "Clicks, May\n" + as_text(COLUMNS, ";").replace(".", ","),
    "all quoted": as_text(COLUMNS, quoting=csv.QUOTE_ALL),
    "spaces around cells": CLEAN.replace(",", " , "),
    "separator after the last cell": CLEAN.replace("\n", ",\n"),
    "byte order mark": "\ufeff" + CLEAN,
    "utf-16 with its mark": ("Clicks in May\n" + as_text(COLUMNS, "\t")).encode("utf-16"),
    "big-endian utf-16, packed": gzip.compress(("\ufeff" + CLEAN).encode("utf-16-be")),
    "utf-32 with its mark": CLEAN.encode("utf-32"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 50),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Clicks in May\n" + CLEAN,
    "title and blank line": "Clicks in May\n\n" + CLEAN,
    "padded title": "Clicks in May,,,\n,,,\n" + CLEAN,
    "export details": "Exported by,reports,,\nDate,2024-05-01,,\nRows,200,,\n" + CLEAN,
    "group names": "Who,What,Money,Outcome\n" + CLEAN,
    "excel's separator line": "sep=;\n" + as_text(COLUMNS, ";"),
    "blank lines": ["", *LINES[:5], "", "   ", ",,,", *LINES[5:], ",,,", "", ""],
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
@pytest.mark.slow
def test_a_file_as_people_save_it_gives_the_clean_files_rows(tmp_path, form):
    assert_same_dataset(load(tmp_path, SAME_AS_CLEAN[form], "other.CSV"), load(tmp_path, CLEAN))


def test_names_match_despite_letter_case_and_spaces(tmp_path):
    dataset = load(tmp_path, [" User ,ITEM_ID,Price, Click", *LINES[1:]], label="click", ignore="user")
    assert kinds(dataset) == {"ITEM_ID": "categorical", "Price": "numeric", "Click": "label"}


def test_names_that_differ_only_in_case_stay_apart(tmp_path):
    dataset = load_whole(tmp_path, with_label(a=list("xyxy"), A=list("ppqq")))
    assert (decoded(dataset, "a"), decoded(dataset, "A")) == (list("xyxy"), list("ppqq"))


@pytest.mark.parametrize(
    ("line", "row"),
    [(2, "u1,3"), (2, "Total"), (3, "u1,3,2.5,1,extra"), (150, "u1,3"), (len(LINES) + 1, "Total")],
)
def test_a_ragged_row_is_refused_with_its_line(tmp_path, line, row):
    lines = [*LINES[: line - 1], row, *LINES[line - 1 :]]
    with pytest.raises(AutoCTRError, match=rf"log.csv, line {line}: this row has \d fields.*skip_bad_rows"):
        load(tmp_path, lines)
    skipped = load(tmp_path, lines, skip_bad_rows=True)
    assert_same_dataset(skipped, load(tmp_path, CLEAN))
    assert f"Malformed rows skipped: 1 (line {line})" in warnings(skipped)


def test_line_numbers_count_titles_blank_lines_and_cells_that_span_lines(tmp_path):
    lines = ["Title", "", LINES[0], '"two', 'lines",1,2.5,0', "", ",,,", *LINES[1:4]]
    with pytest.raises(AutoCTRError, match=r"line 11: this row.*Malformed lines: 11, 13"):
        load(tmp_path, [*lines, "a,b", LINES[4], "c", *LINES[5:]])
    with pytest.raises(AutoCTRError, match="line 11: the label"):
        load(tmp_path, [*lines, "u1,1,2.5,maybe", *LINES[5:]])


def test_a_totals_line_is_never_a_row(tmp_path):
    total = f"Total,,12345.5,{sum(COLUMNS['click'])}"
    assert_same_dataset(load(tmp_path, [*LINES, total], "other.csv"), load(tmp_path, CLEAN))


def test_a_short_first_row_of_a_headerless_file_is_not_taken_for_a_title(tmp_path):
    with pytest.raises(AutoCTRError, match="line 1: this row has 2 fields"):
        load(tmp_path, ["u1,3", *LINES[1:]], label="column4")


@pytest.mark.slow
def test_late_surprises_are_read_exactly(tmp_path):
    rows = 120_000
    columns = with_label(
        amount=[n % 97 for n in range(rows)] + [0.4, 1],
        code=[n % 7 for n in range(rows)] + ["007", "a,b"],
        both=[n % 5 for n in range(rows)] + [0.4, "a,b"],
    )
    dataset = load_whole(tmp_path, columns)
    assert decoded(dataset, "amount") == columns["amount"]
    assert decoded(dataset, "code") == [str(value) for value in columns["code"]]
    assert decoded(dataset, "both")[-2] == 0.4
    assert "first 'a,b' at line 120003. Read as missing." in warnings(dataset)


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "utf-16-le"])
@pytest.mark.parametrize("first_accent", [0, 3000])
def test_other_encodings_must_be_named(tmp_path, encoding, first_accent):
    columns = with_label(town=["Bern", "Oslo"] * first_accent + ["Zürich", "Malmö"] * 5)
    content = as_text(columns).encode(encoding)
    with pytest.raises(AutoCTRError, match=r"not utf-8 text. Set data\.encoding"):
        load(tmp_path, content)
    assert decoded(load_whole(tmp_path, content, encoding=encoding), "town") == columns["town"]


def test_a_headerless_file_keeps_its_first_row(tmp_path):
    dataset = load_whole(tmp_path, LINES[1:], label="column4")
    assert decoded(dataset, "column1") == COLUMNS["user"]


def test_a_file_of_text_alone_has_its_header_found(tmp_path):
    lines = ["red,yes", "blue,no", "red,no", "blue,yes", "red,yes", "red,no"]
    assert len(load_whole(tmp_path, ["colour,bought", *lines], label="bought").train) == 6
    assert len(load_whole(tmp_path, lines, label="column2").train) == 6


def test_settings_overrule_detection(tmp_path):
    lines = ["a b c", "10 20 30", *[f"{n % 3} {n % 5} {n % 2}" for n in range(30)]]
    dataset = load_whole(tmp_path, lines, separator="space", skip_lines=1, header=True, label=30)
    assert list(kinds(dataset)) == ["10", "20", "30"]
    assert len(dataset.train) == 30


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (LINES[0], "has no rows"),
        (LINES[0] + "\n\n", "has no rows"),
        (CLEAN.replace(",", ":"), "read as the one column.*data.separator"),
        (CLEAN.replace("price", "user"), "more than one column named 'user'"),
        (CLEAN.replace("click", "clicks"), "no column 'click'.*Did you mean 'clicks'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-200], "damaged or cut short"),
        (b"PK\x03\x04rest", "zip archive or a spreadsheet"),
        (b"PAR1rest", "damaged or cut short"),
        ('[{"click": 1}]', "JSON Lines"),
        (as_text({f"c{n}": [1] for n in range(MOST_COLUMNS + 1)}), "the limit is 2,000"),
        (CLEAN + "x" * (LONGEST_CELL + 1) + ",1,2.5,0\n", "line 202.*'user' is past the limit"),
        (CLEAN + "x" * 200_000 + ",1,2.5,0\n", "line 202.*past the limit"),
        (CLEAN + "x" * 5_000_000, "line 202: longer than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unusable_files_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(AutoCTRError, match=message):
        load(tmp_path, content, label="click")


def test_names_and_paths_stay_text(tmp_path):
    name = "a\"'); DROP TABLE cells; --"
    columns = with_label(**{name: ["2024-01-13 10:00", "2024-01-14 11:00", "2024-01-15 12:00"] * 4})
    path = save(tmp_path / "it's [1] 数据", columns)
    dataset = load_dataset(DataConfig(path=path, valid=path, find_copies=False))
    assert decoded(dataset, f"{name}.hour")[:3] == ["10", "11", "12"]


ROWS = range(60)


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
