"""The shortcuts of large logs, taken on small ones, against the general paths."""

import hashlib
import os
import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from autoctr.config.data import DataConfig
from autoctr.data import cache, fingerprint, progress
from autoctr.data.dataset import load_dataset
from autoctr.data.encoding import vocabulary
from autoctr.data.encoding.learnt import LearntRows
from autoctr.data.parsing import compiled
from autoctr.data.parsing.cells import texts
from autoctr.data.preprocessing import merging, staging
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.data.readers import streams
from autoctr.data.readers.formats import csv
from autoctr.data.threads import in_parallel
from autoctr.errors import AutoCTRError
from tests.data.logs import assert_same_dataset, assert_same_rows, read_all, save
from tests.data.readers.reading import cells, opened

PLAIN = ["", "a", "b", "7", "12345678", "123456789", "12345678a", "é", "x" * 70, "x" * 69 + "y", "a\0", " "]
QUOTED = ['""', '"a"', '"a,b"', '"' + "long, " * 20 + '"']
AWKWARD = ['"', 'a"b', '"a""b"', '"a\nb"', '"a"b', ' "a"', "a,b", "\r", "\n", "\n,,\n", "\n , ,\u00a0\n"]


@pytest.fixture
def three_threads():
    before = pa.cpu_count()
    pa.set_cpu_count(3)
    yield
    pa.set_cpu_count(before)


@pytest.fixture
def small_batches(monkeypatch, three_threads):
    monkeypatch.setattr(streams, "CHUNK_CHARACTERS", 150)
    for module in (csv, staging):
        monkeypatch.setattr(module, "BATCH_ROWS", 40)


def outcome(path, **keys):
    try:
        source = opened(path, separator=",", header=True, **keys)
        found = cells(source)
        return found, source.warnings, source.parts[0].malformed, source.line(len(found["a"]) - 1)
    except AutoCTRError as error:
        return str(error)


@pytest.mark.slow
def test_a_large_csv_file_reads_as_a_small_one(tmp_path, monkeypatch, small_batches):
    draw, shortcut, taken = random.Random(0), compiled.plain_cells, []
    monkeypatch.setattr(compiled, "plain_cells", lambda *one: taken.append(shortcut(*one)) or taken[-1])
    for number in range(44):
        words, end = PLAIN + QUOTED * (number % 2), "\r\n" if number % 3 else "\n"
        rows = [[draw.choice(PLAIN[1:7]), *draw.choices(words, k=2)] for _ in range(90)]
        draw.choice(rows[5:])[draw.randrange(3)] = AWKWARD[number % len(AWKWARD)]
        path = save(tmp_path, "".join(",".join(row) + end for row in ["abc", *rows]))
        keys = {
            "scoring": draw.random() < 0.5,
            "skip_bad_rows": draw.random() < 0.7,
            "quoting": draw.choice([None, None, True, False]),
        }
        monkeypatch.setattr(compiled, "FEWEST_BYTES", 1 << 30)
        expected = outcome(path, **keys)
        monkeypatch.setattr(compiled, "FEWEST_BYTES", 0)
        assert outcome(path, **keys) == expected, number
    assert 30 < taken.count(None) < len(taken) - 30


@pytest.mark.slow
def test_values_are_merged_as_arrow_would():
    draw = random.Random(0)
    words = [*PLAIN, *("".join(draw.choices("ab\0", k=draw.randrange(20))) for _ in range(3000))]
    pieces = [texts(draw.choices(words, k=size))[1:] for size in (2, 500, 5000)]
    fast, usual = (compiled.merged(pieces, is_large=is_large) for is_large in (True, False))
    assert fast.values.equals(usual.values)
    np.testing.assert_array_equal(fast.codes, usual.codes)


def messy_log(folder, rows=600):
    rng = np.random.default_rng(0)
    return save(
        folder,
        {
            "item_id": rng.choice(["7", "7.0", " 7", "a", "b", "", "NULL", *"0123456"], rows),
            "user": [f"u{one}" for one in rng.zipf(1.3, rows)],
            "count": rng.choice(["1", "2", "3", "4.0", "n/a", ""], rows),
            "price": np.where(np.arange(rows) % 250 == 200, "free", rng.lognormal(3, 1, rows).round(2)),
            "tags": rng.choice(["a|b", "b", "a|c|d", ""], rows),
            "shown": np.datetime64("2024-03-01T00:00:00") + rng.integers(0, 900_000, rows),
            "click": (rng.random(rows) < 0.4).astype(int),
        },
    )


@pytest.mark.slow
@pytest.mark.parametrize("split", ["time", "random"])
def test_many_batches_on_many_threads_encode_as_one_does(tmp_path, monkeypatch, request, split):
    config = DataConfig(path=messy_log(tmp_path), split=split, crosses={"pair": ("item_id", "count")})
    expected = load_dataset(config)
    scored = read_all(expected.encoder, config.path)
    request.getfixturevalue("small_batches")
    monkeypatch.setattr(compiled, "FEWEST_BYTES", 0)
    monkeypatch.setattr(merging, "_MOST_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr("autoctr.data.store._MOST_BLOCKS", 10)
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "other"))
    reports = []
    with progress.reporting_to(reports.append):
        found = load_dataset(config)
    assert_same_dataset(found, expected)
    assert (found.summary, found.encoder.plan) == (expected.summary, expected.encoder.plan)
    assert "2 rows, first 'free' at line 202" in "".join(found.summary.warnings)
    np.testing.assert_array_equal(*(one.encoder.learnt.sketches[0].entries for one in (found, expected)))
    assert_same_rows(read_all(found.encoder, config.path), scored)
    assert {"reading: 600 rows", "fitting: 7 of 7 columns", "encoding: 600 of 600 rows"} <= set(reports)


def test_threads_keep_the_order_of_results_and_errors(three_threads):
    def items():
        yield from (4, 2, 1, 0, 1)
        raise KeyError

    results = in_parallel(lambda one: 4 // one, items())
    assert [next(results) for _ in range(3)] == [1, 2, 4]
    with pytest.raises(ZeroDivisionError):
        next(results)
    with pytest.raises(KeyError):
        list(in_parallel(str, items()))


def long_tailed(folder, name="log.csv", new=()):
    """A twentieth of the rows have a rare item. Every user is rare."""
    items = [*(f"common{n % 10}" for n in range(1140)), *(f"rare{n // 3}" for n in range(60)), *new]
    users = [f"u{n % 400}" for n in range(len(items))]
    clicks = np.random.default_rng(len(items)).integers(0, 2, len(items))
    path = save(folder, {"item": items, "user": users, "click": clicks}, name)
    return DataConfig(path=path, request=False, find_copies=False)


def rare_items(dataset):
    return sum("common" not in one for one in dataset.encoder.vocabularies["item"].values.to_pylist())


def test_a_very_large_vocabulary_does_without_rare_values_of_few_rows(tmp_path, monkeypatch):
    config = long_tailed(tmp_path)
    earlier = load_dataset(config)
    monkeypatch.setattr(vocabulary, "_MANY_IDS", 12)
    monkeypatch.setenv("AUTOCTR_CACHE", str(tmp_path / "other"))
    trimmed = load_dataset(config)
    assert rare_items(earlier) > 10 and rare_items(trimmed) == 0
    assert trimmed.schema.vocabularies["user"] == earlier.schema.vocabularies["user"]
    assert "very large vocabularies: item 4." in "".join(trimmed.summary.notes)
    assert_same_dataset(load_dataset(earlier.pinned(config)), earlier)
    assert load_dataset(config.model_copy(update={"max_size": 10**6})).schema == earlier.schema
    assert (
        rare_items(load_dataset(trimmed.pinned(config), BaseEncoder(trimmed.encoder, trains_all_rows=True)))
        == 0
    )
    later = long_tailed(tmp_path, "later.csv", [f"new{n // 3}" for n in range(60)])
    warm = load_dataset(later, BaseEncoder(replace(earlier.encoder, learnt=LearntRows()), "digest"))
    assert rare_items(warm) == rare_items(earlier)  # none loses its id, and none so rare gains one


def test_a_large_log_is_hashed_again_only_once_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "_REMEMBERED_BYTES", 0)
    monkeypatch.setattr(fingerprint, "_CLOCK_STEP_NS", -(10**9))
    path = save(tmp_path, "a,b\n1,2\n")
    os.utime(path, (1, 1))
    first = fingerprint.content_digest(opened(path), ())
    assert first == hashlib.sha256(hashlib.sha256(b"a,b\n1,2\n").digest()).hexdigest()
    with monkeypatch.context() as patch:
        patch.setattr(fingerprint, "_sha256", None)
        assert fingerprint.content_digest(opened(path), ()) == first
    assert fingerprint.content_digest(opened(save(tmp_path, "a,b\n1,3\n")), ()) != first


@pytest.mark.parametrize("damage", ["cut short", "zeroed"])
def test_damage_to_a_large_cached_file_is_noticed(tmp_path, damage):
    (tmp_path / "built").mkdir()
    (tmp_path / "built" / "rows").write_bytes(b"x" * (17 << 20))
    cache.publish(tmp_path / "built", tmp_path / "kept")
    cache.verify(tmp_path / "kept")
    with (tmp_path / "kept" / "rows").open("rb+") as file:
        file.seek(9 << 20)
        file.truncate() if damage == "cut short" else file.write(bytes(1 << 20))
    with pytest.raises(ValueError, match="damaged"):
        cache.verify(tmp_path / "kept")
