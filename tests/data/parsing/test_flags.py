"""A flag is the same however training and scoring spell it."""

import numpy as np
import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from autoctr.data.preprocessing.refit import BaseEncoder
from tests.data.logs import assert_same_rows, decoded, load_whole, read_all, save, with_label

SPELLINGS = [(1, 0), (True, False), ("true", "FALSE"), (1.0, 0.0), ("Yes", "no"), ("t", "f")]
CROSSED = {"crosses": {"both": ["member", "site"]}}
USES = {
    "inferred": CROSSED,
    "hashed": {"columns": {"member": {"kind": "categorical", "hash_buckets": 99}}},
    "a number": {"columns": {"member": "numeric"}},
    "only crossed": CROSSED | {"ignore": ["member"]},
}


def log(on, off):
    return with_label(member=[on, off, off, ""] * 3, site="abc" * 4)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("trained", SPELLINGS[:2], ids=str)
def test_files_and_requests_may_spell_it_otherwise(tmp_path, trained, use):
    dataset = load_whole(tmp_path, log(*trained), **USES[use])
    for columns in (log(*spelling) for spelling in SPELLINGS):
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        assert_same_rows(
            read_all(dataset.encoder, save(tmp_path, columns, "new.csv"), labelled=True), dataset.train
        )
        request = dataset.encoder.read(rows).encoded
        np.testing.assert_array_equal(request.ids, dataset.train.ids)
        np.testing.assert_array_equal(request.values, dataset.train.values)


@pytest.mark.parametrize("use", USES)
def test_an_update_may_spell_it_otherwise(tmp_path, use):
    first, path = load_whole(tmp_path, log(1, 0), **USES[use]), save(tmp_path, log(True, False), "new.csv")
    later = load_dataset(
        DataConfig(path=path, valid=path, min_count=1, find_copies=False, **USES[use]),
        BaseEncoder(first.encoder),
    )
    assert later.schema == first.schema
    assert_same_rows(later.train, first.train)


def test_spellings_in_one_log_are_merged_but_codes_are_not(tmp_path):
    dataset = load_whole(tmp_path, with_label(flag=[1, True, "false", 0.0], size=["T", "Y", "F", "N"]))
    assert decoded(dataset, "flag") == ["1", "1", "0", "0"]
    assert decoded(dataset, "size") == ["T", "Y", "F", "N"]
    assert read_all(dataset.encoder, [{"flag": "maybe", "size": True}]).ids.tolist() == [[0, 0]]
