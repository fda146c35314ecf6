import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.readers.formats import csv
from autoctr.errors import AutoCTRError
from tests.data.logs import as_text, decoded, load_whole, read_all, save, with_label

BOTH_MARKS = r"line \d+, column 'x'.*some use a decimal point and some a decimal comma.*data\.decimal"
POINTS, COMMAS = ["0.5", "1.5"] * 150, ["2,5", "3,5"] * 150
LATE_COMMA = [*map(str, range(299)), "0,5"]


@pytest.fixture(params=[100, 1000], ids=["many batches", "one batch"], autouse=True)
def batch_size(request, monkeypatch, tmp_path):
    monkeypatch.setattr(csv, "BATCH_ROWS", request.param)
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "cache"))


def log(**columns):
    return as_text(with_label(**columns), ";")


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("others", [{"a": POINTS, "b": COMMAS}, {"a": LATE_COMMA, "b": POINTS}])
@pytest.mark.slow
def test_an_ambiguous_column_beside_both_marks_is_refused(tmp_path, mark, others):
    text = log(x=[f"1{mark}234", f"2{mark}345"] * 150, **others)
    with pytest.raises(AutoCTRError, match=BOTH_MARKS):
        load_whole(tmp_path, text)
    assert decoded(load_whole(tmp_path, text, decimal=mark), "x")[0] == 1.234
    assert decoded(load_whole(tmp_path, text, columns={"x": "categorical"}), "x")[0] == f"1{mark}234"


def test_a_column_of_both_marks_is_refused_only_for_an_ambiguous_cell(tmp_path):
    assert decoded(load_whole(tmp_path, log(x=POINTS + COMMAS)), "x") == [0.5, 1.5] * 150 + [2.5, 3.5] * 150
    with pytest.raises(AutoCTRError, match=BOTH_MARKS):
        load_whole(tmp_path, log(x=["1.234", *POINTS, *COMMAS]))


def test_a_columns_own_mark_wins_however_late_it_shows(tmp_path):
    dataset = load_whole(tmp_path, log(x=["1.234", *LATE_COMMA[1:]], a=POINTS))
    assert decoded(dataset, "x")[0] == 1234


def test_weights_are_refused_too_when_evaluating(tmp_path):
    encoder = load_whole(tmp_path, log(x=POINTS, a=POINTS, b=POINTS), weight="x").encoder
    path = save(tmp_path, log(x=["1.234"] * 300, a=POINTS, b=COMMAS), "new.csv")
    with pytest.raises(AutoCTRError, match=BOTH_MARKS):
        read_all(encoder, path, labelled=True)


def test_a_file_that_shows_no_mark_takes_that_of_the_others_if_they_agree(tmp_path):
    columns = {"points": POINTS, "commas": COMMAS, "unsure": ["1.234", "2.345"]}
    points, commas, unsure = (save(tmp_path, log(x=cells), name) for name, cells in columns.items())
    dataset = load_dataset(DataConfig(path=commas, valid=unsure))
    assert decoded(dataset, "x", dataset.valid) == [1234, 2345]
    with pytest.raises(AutoCTRError, match=BOTH_MARKS):
        load_dataset(DataConfig(path=[points, commas, unsure]))
