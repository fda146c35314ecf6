import itertools

import pytest

from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, kinds, load_whole, warnings, with_label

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
