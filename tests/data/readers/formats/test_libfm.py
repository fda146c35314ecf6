import pytest

from autoctr.errors import AutoCTRError
from tests.data.logs import (
    decoded,
    load_whole,
    read_all,
    save,
)


def test_libfm_with_one_index_per_field_gives_categorical_fields(tmp_path):
    dataset = load_whole(tmp_path, ["1 0:1 5:1 9:0.5", "-1 1:1 6:1", "1 0:1 6:1 9:1"])
    assert decoded(dataset, "field1") == ["0", "1", "0"]
    assert decoded(dataset, "value9") == [0.5, 0, 1]
    unlabelled = read_all(dataset.encoder, save(tmp_path, ["1:1 7:1 9:1"], "new"))
    assert [decoded(dataset, name, unlabelled) for name in ("field1", "field2", "value9")] == [
        ["1"],
        [None],
        [1],
    ]
    with pytest.raises(
        AutoCTRError, match="line 1: this row has 1 categories where the training rows have 2"
    ):
        read_all(dataset.encoder, save(tmp_path, ["0 1:1"], "new"))


def test_libfm_with_varying_rows_gives_one_list(tmp_path):
    lines = ["1 qid:1 0:1 5:1 # note", "0 qid:2 1:1", "1 qid:2 0:1 1:1 6:1"]
    assert decoded(load_whole(tmp_path, lines), "features") == [["0", "5"], ["1"], ["0", "1", "6"]]
    with pytest.raises(AutoCTRError, match="line 4: this row is not a label followed by index:value"):
        load_whole(tmp_path, [*lines, "1 3:x"])
    regular = load_whole(tmp_path, ["1 0:1 5:1", "0 1:1 6:1"], columns={"features": "multi"})
    assert decoded(regular, "features") == [["0", "5"], ["1", "6"]]
