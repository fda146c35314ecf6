import itertools

import pandas as pd
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, kinds, load_whole, read_all, warnings, with_label

LISTS = [list(entries) for size in range(4) for entries in itertools.combinations("abcdef", size)]
NUMBERS = [[str(ord(entry)) for entry in entries] for entries in LISTS]


@pytest.mark.parametrize("lists", [LISTS, NUMBERS], ids=["words", "numbers"])
@pytest.mark.parametrize(
    "spell", ["|".join, "; ".join, ", ".join, "^".join, " ".join, str, lambda e: f"[{', '.join(e)}]"]
)
def test_lists_are_found_in_any_spelling(tmp_path, lists, spell):
    assert (
        decoded(load_whole(tmp_path, with_label(tags=[spell(entries) for entries in lists])), "tags") == lists
    )


def test_names_with_spaces_and_commas_are_not_lists(tmp_path):
    countries = ["United States", "Spain", "United Kingdom", "Korea, Republic of", "New Zealand", "Peru"]
    sizes = ["top left", "top right", "bottom left", "bottom right", "top", "bottom"]
    found = kinds(load_whole(tmp_path, with_label(country=countries * 5, place=sizes * 5)))
    assert found["country"] == found["place"] == "categorical"


def test_a_multi_keeps_its_first_entries_and_a_history_its_last(tmp_path):
    cells = ["a/b/c", "", "c", "z/a"]
    columns = {
        "tags": {"kind": "multi", "separator": "/", "length": 2},
        "past": {"kind": "history", "separator": "/", "length": 2, "target": "item"},
    }
    dataset = load_whole(tmp_path, with_label(tags=cells, past=cells, item=list("abab")), columns=columns)
    assert decoded(dataset, "tags") == [["a", "b"], [], ["c"], ["z", "a"]]
    assert decoded(dataset, "past") == [["b", "c"], [], ["c"], ["z", "a"]]
    assert dataset.encoder.vocabularies["item"].values.to_pylist() == ["a", "b", "c", "z"]
    assert [field.target for field in dataset.schema.sequences if field.kind == "history"] == ["item"]
    with pytest.raises(AutoCTRError, match="must be a categorical feature"):
        load_whole(
            tmp_path, with_label(tags=cells, past=cells, item=cells), columns={**columns, "item": "numeric"}
        )


def test_cutting_lists_by_default_is_reported(tmp_path):
    dataset = load_whole(tmp_path, with_label(tags=["a|b", "|".join("a" * 300), "b", "a"]))
    assert dataset.schema.sequences[0].length == 256
    assert "more than 256 entries in 'tags'" in warnings(dataset)


@pytest.mark.parametrize(
    "cells",
    [
        ["a:0.5|b:2", "b:1.5|c:0|d", ""],
        ["a:0.5 b:2", "b:1.5 c:0 d:1", ""],
        ['{"a": 0.5, "b": 2}', "{'b': 1.5, 'c': 0, 'd': 1}", "{}"],
        ['["a:0.5", "b:2"]', '["b:1.5", "d:1e0"]', "[]"],
        ["a=0,5;b=2", "b=1,5;d=1", ""],
    ],
)
@pytest.mark.parametrize("declared", [{}, {"x": "multi"}])
def test_weighted_entries(cells, declared, tmp_path):
    dataset = load_whole(tmp_path, with_label(x=cells * 2), columns=declared)
    assert decoded(dataset, "x")[:3] == [["a", "b"], ["b", "d"], []]
    assert dataset.train.entry_weights[:3].tolist() == [[0.5, 2], [1.5, 1], [0, 0]]


@pytest.mark.parametrize(
    "cells",
    [["genre:12|genre:5", "genre:5"], ["colour:3|size:5", "colour:4|size:5"], ["12:30|13:05", "9:15"]],
)
def test_ids_after_a_colon_are_no_weights(cells, tmp_path):
    dataset = load_whole(tmp_path, with_label(x=cells * 2), columns={"x": "multi"})
    assert decoded(dataset, "x")[0] == cells[0].split("|") and dataset.train.entry_weights is None


def test_text_for_typed_lists_is_split_by_what_the_vocabulary_allows():
    dataset = load_dataset(DataConfig(), table=pd.DataFrame(with_label(x=[["a", "b;c"], ["a"], ["d"]] * 20)))
    for cells in (["a|b;c"], ["a|b;c", "x;y", "y;z"]):
        assert decoded(dataset, "x", read_all(dataset.encoder, pd.DataFrame({"x": cells})))[0] == ["a", "b;c"]
