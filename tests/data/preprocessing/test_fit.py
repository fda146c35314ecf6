import hashlib
from collections import Counter

import numpy as np
import pytest

from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, load, load_whole, sample_columns, with_label

LETTERS = with_label(x=[*"ccc", *"bb", *"aa", "", "", "d"])


def test_ids_fall_with_the_count_and_ties_go_by_value(tmp_path):
    dataset = load_whole(tmp_path, LETTERS, min_count=2)
    assert dataset.train.ids[:, 0].tolist() == [1, 1, 1, 4, 4, 3, 3, 2, 2, 0]
    vocabulary = dataset.schema.vocabularies["x"]
    assert (vocabulary.size, vocabulary.frequencies, vocabulary.size_at(3)) == (5, ((3, 1), (2, 3)), 2)


@pytest.mark.parametrize(
    ("settings", "known"),
    [
        ({"max_size": 2}, {"c", ""}),
        ({"columns": {"x": {"kind": "categorical", "max_size": 1}}}, {"c"}),
        ({"columns": {"x": {"kind": "categorical", "min_count": 3}}}, {"c"}),
    ],
)
def test_caps_keep_the_commonest_values(tmp_path, settings, known):
    assert set(decoded(load_whole(tmp_path, LETTERS, **settings), "x")) == {*known, None}


def test_hashing_is_md5(tmp_path):
    dataset = load_whole(tmp_path, LETTERS, columns={"x": {"kind": "categorical", "hash_buckets": 1000}})
    digests = [hashlib.md5(value.encode()).digest()[:8] for value in LETTERS["x"]]
    assert dataset.train.ids[:, 0].tolist() == [1 + int.from_bytes(one, "little") % 1000 for one in digests]
    assert dataset.schema.vocabularies["x"].size == 1001


def test_only_training_rows_are_fitted(tmp_path):
    columns = sample_columns(600)
    columns["user"] = [f"u{n}" for n in np.random.default_rng(1).integers(0, 300, 600)]
    dataset = load(tmp_path, columns, min_count=1, negative_rate=0.5)
    counts = Counter(decoded(dataset, "user"))
    assert None not in counts
    assert None in decoded(dataset, "user", dataset.test)
    assert dict(dataset.schema.vocabularies["user"].frequencies) == Counter(counts.values())
    expected = np.quantile(decoded(dataset, "price"), np.linspace(0, 1, 257), method="nearest")
    np.testing.assert_array_equal(dataset.schema.numeric[0].quantiles, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"crosses": {"c": ["user", "price"]}}, "needs categorical columns, but 'price' is numeric"),
        ({"crosses": {"c": ["user", "click"]}}, "needs categorical columns"),
        ({"crosses": {"c": ["user", "iten_id"]}}, "Did you mean 'item_id'"),
        ({"crosses": {"user": ["user", "item_id"]}}, "name 'user' is taken"),
        ({"columns": {"prize": "numeric"}}, "data.columns names. Did you mean 'price'"),
        ({"group": "click"}, "is the label"),
        ({"histories": {"h": {"user": "user", "item": "item_id"}}}, "needs a time column"),
    ],
)
def test_settings_that_do_not_fit_the_columns_are_refused(tmp_path, settings, message):
    with pytest.raises(AutoCTRError, match=message):
        load(tmp_path, sample_columns(), **settings)


def test_spellings_of_one_value_share_an_id(tmp_path):
    dataset = load_whole(tmp_path, with_label(x=["New York", " New\u00a0York ", "TRUE", "true", "NULL", ""]))
    assert decoded(dataset, "x") == ["New York", "New York", "true", "true", "", ""]
