"""Features of recency, against a loop over earlier events."""

import math
from dataclasses import replace

import numpy as np
import pytest

from autoctr.data.encoding import event_log
from autoctr.data.encoding.event_log import EventLog, Events, RecencyPlan
from autoctr.data.parsing.cells import Cells, texts

RANDOM = np.random.default_rng(0)
TIMES = np.sort(RANDOM.integers(100, size=300)).astype(float)  # many rows share a moment
KEYS = [
    [str(int(time / 10 + RANDOM.integers(3))) for time in TIMES],
    list(RANDOM.choice(["a", "b", ""], 300)),
]
COUNTS = np.column_stack([shown := RANDOM.integers(1, 4, 300), RANDOM.binomial(shown, 0.3)]).astype(float)
EVENTS = Events([Cells.of(texts(keys)) for keys in KEYS], TIMES, COUNTS)


def plan_with(delay, last_time=99):
    times = {"first_time": 0, "last_time": last_time, "longest_pause": 4}
    return RecencyPlan(time="t", columns=("x", "y"), delay=delay, windows=(20, 5), click_rate=0.3, **times)


def by_loop(row, delay):
    cutoff, features = TIMES[row] - delay, []
    for keys in KEYS:
        seen = [other for other in range(300) if keys[other] == keys[row] and TIMES[other] < cutoff]
        age = min(cutoff - TIMES[seen[0]], 40) if seen else 0
        idle = min(cutoff - TIMES[seen[-1]], 20) if seen else 20
        features += [math.log(1 + age / 0.5), math.log(1 + idle / 0.5)]
        for window in (20, 5):
            shown, clicks = COUNTS[[other for other in seen if TIMES[other] >= cutoff - window]].sum(0)
            features += map(math.log, (1 + shown, 1 + clicks, (1 + clicks) / (1 + 0.3 * shown)))
    return features


@pytest.mark.parametrize("delay", [0, 3, 7.5])
def test_a_row_counts_only_the_events_older_than_the_delay(delay):
    found = EventLog.of(plan_with(delay), EVENTS).raw_features(EVENTS.keys, TIMES)
    np.testing.assert_allclose(found, [by_loop(row, delay) for row in range(300)], atol=1e-12)


def test_stored_events_and_others_added_in_any_order_are_the_whole_log(tmp_path):
    plan = plan_with(3, last_time=60)
    EVENTS[TIMES <= 60].since(plan.kept_from).save(tmp_path / "events")
    log = EventLog.of(plan, Events.load(tmp_path / "events"))
    assert len(log.own_events) < (TIMES <= 60).sum() / 2
    for rows, scored in (
        (TIMES > 50, TIMES >= 60),
        (TIMES <= 50, TIMES >= 0),
    ):  # both overlap the stored ones
        for part in np.array_split(RANDOM.permutation(np.flatnonzero(rows)), 40):
            log = log.with_events(EVENTS[part])
        found = log.raw_features(EVENTS.keys, TIMES)[scored]
        np.testing.assert_allclose(found, [by_loop(row, 3) for row in np.flatnonzero(scored)], atol=1e-12)
    assert len(log.segments) <= 4


def test_rows_whose_window_the_events_do_not_cover_are_found():
    plan = plan_with(3, last_time=40)
    log = EventLog.of(plan, EVENTS[TIMES <= 40].since(plan.kept_from))
    times = np.array([1, 30, 41, 46, 50, 75, 90, 120, np.nan])

    def lacking(events):
        return times[log.with_events(events).lacks_events(times)].tolist()

    assert lacking(EVENTS[:0]) == [1, 30, 50, 75, 90, 120]
    assert lacking(EVENTS[TIMES >= 65]) == [1, 30, 50, 75, 120]
    assert lacking(EVENTS) == [120]


def test_an_event_that_is_delivered_again_counts_once():
    plan, named = plan_with(3, last_time=0), replace(EVENTS, ids=np.arange(1, 301, dtype=np.uint64))
    log = EventLog.of(plan, EVENTS[TIMES <= 0])
    for part in np.array_split(RANDOM.permutation(np.r_[:300, :300, :50]), 30):
        log = log.with_events(named[part])
    found = log.raw_features(EVENTS.keys, TIMES)
    np.testing.assert_allclose(found, [by_loop(row, 3) for row in range(300)], atol=1e-12)


def test_a_bounded_log_stays_small_and_scores_the_present_as_the_whole_log_does(monkeypatch):
    monkeypatch.setattr(event_log, "KEPT_EVENTS", 20)
    monkeypatch.setattr(event_log, "KEPT_VALUES", 15)
    whole = log = EventLog.of(plan_with(3), EVENTS)
    log = log.with_events(replace(EVENTS[:1], times=np.array([1e9])))  # a stray date
    for lap in range(1, 30):  # the first column's values never come back
        keys = [Cells.of(texts([f"{lap} {key}" for key in KEYS[0]])), EVENTS.keys[1]]
        events = Events(keys, TIMES + 100 * lap, COUNTS)
        whole, log = whole.with_events(events), log.with_events(events).bounded()
        assert sum(len(one.events) for one in log.segments[1:]) < 300
        found, expected = (one.raw_features(keys, events.times)[-15:] for one in (log, whole))
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert log.lacks_events(np.array([2950.0, 2999.0])).tolist() == [True, False]
