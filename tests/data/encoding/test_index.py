"""Every way of finding a key, against a list's `index`."""

from zlib import crc32

import pytest

from autoctr.data.encoding import index
from autoctr.data.parsing.cells import texts

VALUES = ["", "é", "plumless", *(f"id{number}" for number in range(5000))]
WORDS = ["id4999", "buckeroo", "", "plumless", "id5000", "é", "id7", "id7", "e"]


@pytest.mark.parametrize("largest_dict", [0, 10_000])
def test_keys_are_found_by_scans_and_then_by_hash(largest_dict, monkeypatch):
    assert crc32(b"plumless") == crc32(b"buckeroo")
    monkeypatch.setattr(index, "_LARGEST_DICT", largest_dict)
    monkeypatch.setattr(index, "_HASHED_AT_ONCE", 999)
    keys = index.KeyIndex(texts(["sliced off", *VALUES])[1:])
    expected = [VALUES.index(word) if word in VALUES else -1 for word in WORDS]
    for _ in range(10):
        assert keys.find(WORDS) == expected
    monkeypatch.setattr(index, "positions_in", None)  # no more scans
    assert keys.find(VALUES) == list(range(len(VALUES)))
    assert keys.find(["absent"]) == [-1] and keys.find([]) == []
