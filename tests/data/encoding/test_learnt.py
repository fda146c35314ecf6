"""The record of rows alone, on made-up hashes. Each case says which rows truly were learnt."""

import numpy as np
import pytest

from autoctr.data.encoding import learnt
from autoctr.data.encoding.learnt import LEARNT, TESTED, UNSEEN, VALIDATED, LearntRows
from autoctr.data.encoding.row_keys import RowKeys
from autoctr.data.parsing.identity import mixed


def log(rows, values, moments=None, seed=0):
    """Rows that differ only in one of so many values, and perhaps in one of so many times."""
    random = np.random.default_rng(seed)
    times = np.arange(rows) * (moments or 0) // rows
    hashes = mixed((times * values + random.integers(values, size=rows) + 1).astype(np.uint64))
    return RowKeys(hashes, times * 1.0 if moments else np.full(rows, -np.inf), random.random(rows) < 0.2)


def record_of(*runs):
    record = LearntRows()
    for rows in runs:
        record = record.with_run(rows, np.zeros(len(rows), np.int8))
    return record


def is_learnt(record, rows):
    return record.uses_of(rows) == LEARNT


ROWS = np.arange(6000)
KINDS = [(values, moments) for values in (3, 300, 10_000, 10**9) for moments in (None, 7, 10**6)]


@pytest.mark.parametrize(("values", "moments"), KINDS)
def test_a_repeat_is_known_in_any_order_and_new_rows_are_new_however_alike(values, moments):
    for seed in range(5):
        rows = log(6000, values, moments, seed)
        record = record_of(rows[ROWS[:3000]])
        assert is_learnt(record, rows[np.random.default_rng(0).permutation(3000)]).all()
        for end in (3020, 3300, 6000):
            assert not is_learnt(record, rows[ROWS[3000:end]]).any()


@pytest.mark.parametrize(("values", "moments"), KINDS)
@pytest.mark.parametrize("start", [0, 1500, 2800])
def test_a_rolling_window_loses_just_its_old_rows(values, moments, start):
    rows = log(6000, values, moments)
    record = record_of(rows[ROWS[:1000]], rows[ROWS[1000:3000]])
    np.testing.assert_array_equal(is_learnt(record, rows[ROWS[start:]]), ROWS[start:] < 3000)


@pytest.mark.parametrize("moments", [None, 7, 10**6])
def test_late_rows_are_new_and_corrected_labels_are_not(moments):
    rows, random = log(6000, 10**9, moments), np.random.default_rng(1)
    is_late = random.random(6000) < 0.1
    corrected = RowKeys(rows.hashes, rows.times, rows.clicks | (random.random(6000) < 0.1))
    order = random.permutation(6000)
    np.testing.assert_array_equal(is_learnt(record_of(rows[~is_late]), corrected[order]), ~is_late[order])


def test_the_same_users_on_another_day_without_times_are_new():
    rows = log(3000, 10**9)
    again = RowKeys(rows.hashes, rows.times, log(3000, 1, seed=1).clicks)
    assert not is_learnt(record_of(rows), again).any()


def test_a_row_has_the_most_that_any_run_made_of_it(tmp_path):
    rows, uses = log(6000, 10**9, 10**6), np.repeat([LEARNT, VALIDATED, TESTED, UNSEEN], 1500).astype(np.int8)
    LearntRows().with_run(rows[ROWS[:4500]], uses[:4500]).save(tmp_path)
    record = LearntRows.load(tmp_path)
    np.testing.assert_array_equal(record.uses_of(rows), uses)
    assert is_learnt(record.with_run(rows[ROWS[1500:]], np.zeros(4500, np.int8)), rows).all()


@pytest.mark.parametrize("moments", [None, 10**6])
def test_a_full_record_stays_bounded_and_still_knows_every_day(monkeypatch, moments):
    monkeypatch.setattr(learnt, "MOST_ENTRIES", 20_000)
    rows, days = log(205_000, 10**9, moments), np.arange(205_000).reshape(41, -1)
    record = record_of(*(rows[day] for day in days[:-1]))
    assert sum(len(one.entries) for one in record.sketches) <= 20_000 and record.count == 200_000
    for day in (0, 20, 39):
        assert is_learnt(record, rows[days[day]]).all()
    np.testing.assert_array_equal(is_learnt(record, rows[days[-3:].ravel()]), np.arange(15_000) < 10_000)
