"""Impressions and clicks by value and time, and the features of recency that a row gets from them.

A row at time t sees only events before t - delay. Later events may be in the log, and change nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from autoctr.config.base import Settings
from autoctr.data.parsing.cells import Cells, Floats, Integers, Mask
from autoctr.data.parsing.identity import Hashes, key_hashes, number_hashes, row_hashes
from autoctr.data.timeline import Span, Timeline, first_and_last, known_times

OLDEST_AGE = 2  # in longest windows. Without a limit, ages would soon leave the range that training saw
_LARGEST = 10.0  # of a standardised feature
_SEGMENT_RATIO = 8
_REPEATED_SHARE = 0.95
_FEWEST_ALIKE, _FEWEST_TO_JUDGE, _LATEST = 10, 100, 1000  # events
_ROWS_PER_STEP = 65_536
KEPT_EVENTS = 100_000  # a scorer forgets nothing that these latest events, taken as rows, would count
KEPT_VALUES = 500_000  # of each column, those whose age a scorer still knows when they have left every window
NO_ID = 0


class RecencyPlan(Settings):
    """Times and lengths are in seconds, or in the time column's own unit if it holds plain numbers."""

    time: str  # the column
    columns: tuple[str, ...]
    delay: float
    windows: tuple[float, ...]  # longest first
    click_rate: float
    first_time: float  # of the training rows
    last_time: float
    longest_pause: float  # a longer time without any event means that events are missing
    means: tuple[float, ...] = ()  # of each feature in the training rows
    spreads: tuple[float, ...] = ()
    id: str | None = None  # the column that tells an event from a second delivery of it
    needs_id: bool = False  # whether events must have it

    @property
    def kept_from(self) -> float:
        """Rows after the training rows count no event before this time."""
        return self.last_time - self.delay - self.windows[0]


@dataclass(frozen=True)
class Events:
    keys: Sequence[Cells]  # for each followed column
    times: Floats  # [N]
    counts: Floats  # [N,2]: impressions and clicks
    ids: Hashes | None = None  # [N], or NO_ID. They are not stored

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Mask | Integers) -> Events:
        ids = None if self.ids is None else self.ids[rows]
        return Events(
            [keys[rows].compacted() for keys in self.keys], self.times[rows], self.counts[rows], ids
        )

    @property
    def all_ids(self) -> Hashes:
        return np.full(len(self), NO_ID, np.uint64) if self.ids is None else self.ids

    @classmethod
    def joined(cls, parts: Sequence[Events]) -> Events:
        keys = [_joined_cells(column) for column in zip(*(part.keys for part in parts), strict=True)]
        times, counts = np.hstack([one.times for one in parts]), np.vstack([one.counts for one in parts])
        return cls(keys, times, counts, np.hstack([one.all_ids for one in parts]))

    def since(self, start: float, most_values: int | None = None) -> Events:
        """The events from `start` on, and without counts the earlier ones that first showed a value.

        With `most_values`, only for so many values of each column: those that were seen last.
        """
        is_recent, order = self.times >= start, np.argsort(self.times, kind="stable")
        kept = is_recent.copy()
        for keys in self.keys:
            timeline = Timeline(keys.codes[order], len(keys.values))
            begin, end = timeline.whole()
            places, is_used = timeline.arranged(np.arange(len(order))), end > begin
            latest = np.argsort(-places[end[is_used] - 1])[:most_values]
            kept[order[places[begin[is_used][latest]]]] = True
        return replace(self, counts=self.counts * is_recent[:, None])[kept]

    def _hashes(self) -> Hashes:
        keys = ((str(place), key_hashes(cells)) for place, cells in enumerate(self.keys))
        return row_hashes([("time", number_hashes(self.times)), *keys], len(self))

    def _shared_with(self, other: Events) -> tuple[Integers, Floats, Floats]:
        """For each distinct time and keys: one of these events, and their counts here and in `other`."""
        _, firsts, codes = np.unique(
            np.r_[self._hashes(), other._hashes()], return_index=True, return_inverse=True
        )
        ours, theirs = (
            np.column_stack([np.bincount(own, counts, len(firsts)) for counts in events.counts.T])
            for events, own in ((self, codes[: len(self)]), (other, codes[len(self) :]))
        )
        is_ours = firsts < len(self)
        return firsts[is_ours], ours[is_ours].astype(float), theirs[is_ours].astype(float)

    def are_repeated_by(self, other: Events) -> bool:
        """Whether `other` holds these again, in the moments that it has, and not by chance."""
        own = self[np.isin(self.times, other.times)]
        firsts, ours, theirs = own._shared_with(other)
        shared = np.minimum(ours, theirs)[:, 0].sum()
        if len(firsts) >= _REPEATED_SHARE * len(own) or len(own) < _FEWEST_ALIKE:  # so a part of them will do
            return bool(shared >= _REPEATED_SHARE * min(ours[:, 0].sum(), other.counts[:, 0].sum()))
        return bool(shared >= _REPEATED_SHARE * ours[:, 0].sum())

    def without(self, other: Events) -> Events:
        firsts, ours, theirs = self._shared_with(other)
        left = (ours - theirs).clip(0)
        return replace(self[firsts], counts=left)[np.flatnonzero(left.any(1))]

    def save(self, path: Path) -> None:
        columns = {"time": self.times, "impressions": self.counts[:, 0], "clicks": self.counts[:, 1]}
        columns |= {f"key_{number}": keys.to_arrow() for number, keys in enumerate(self.keys)}
        pq.write_table(pa.table(columns), path, compression="zstd")

    @classmethod
    def load(cls, path: Path) -> Events:
        times, impressions, clicks, *keys = (one.combine_chunks() for one in pq.ParquetFile(path).read())
        return cls(list(map(Cells.of, keys)), times.to_numpy(), np.column_stack([impressions, clicks]))


def row_counts(labels: Integers, weights: NDArray[np.float32] | None) -> Floats:
    """[N,2]: the impressions and clicks of rows that each stand for `weights` impressions."""
    impressions = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    return np.column_stack([impressions, impressions * (labels == 1)])


def _joined_cells(parts: Sequence[Cells]) -> Cells:
    merged = Cells.of(pa.concat_arrays([part.values for part in parts]))
    starts = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
    return merged[np.hstack([part.codes + start for part, start in zip(parts, starts, strict=True)])]


class _Index:
    """One timeline for the values of all columns. A window is the difference between two cutoffs."""

    def __init__(self, events: Events) -> None:
        order = np.argsort(events.times, kind="stable")
        starts = np.cumsum([0, *(len(cells.values) for cells in events.keys)]).tolist()
        self._unseen = starts.pop()
        self._codes = [
            {key: code for code, key in enumerate(cells.values.to_pylist(), start)}
            for cells, start in zip(events.keys, starts, strict=True)
        ]
        codes = [cells.codes[order] + start for cells, start in zip(events.keys, starts, strict=True)]
        self._timeline = timeline = Timeline(np.column_stack(codes).ravel(), self._unseen)
        each = order.repeat(len(codes))
        self._moments, self._times = events.times[order], timeline.arranged(events.times[each])
        self._sums = np.column_stack([timeline.running(counts[each]) for counts in events.counts.T])

    def has_any(self, column: int, keys: Cells) -> bool:
        return not self._codes[column].keys().isdisjoint(keys.values.to_pylist())

    def look_up(self, keys: Sequence[Cells], edges: Floats) -> tuple[Floats, Floats, Floats]:
        """For C columns of N rows, and `edges` [1+W,N] that hold each row's cutoff and its windows' starts:

        the first and last time of each value before the cutoff, both [C,N], and its counts [W,C,N,2].
        """
        codes = np.vstack(
            [
                np.array([known.get(key, self._unseen) for key in cells.values.to_pylist()])[cells.codes]
                for known, cells in zip(self._codes, keys, strict=True)
            ]
        )
        begin, ends = self._timeline.before(codes, len(keys) * np.searchsorted(self._moments, edges)[:, None])
        sums = self._sums.take(ends, 0)
        return *first_and_last(self._times, Span(begin, ends[0])), sums[0] - sums[1:]


@dataclass(frozen=True)
class _Segment:
    events: Events

    @cached_property
    def _ids(self) -> Hashes:
        return np.sort(self.events.all_ids)

    def holds(self, ids: Hashes) -> Mask:
        return self._ids.take(np.searchsorted(self._ids, ids), mode="clip") == ids

    @cached_property
    def index(self) -> _Index:
        return _Index(self.events)


@dataclass(frozen=True)
class EventLog:
    """It never changes, so threads can share it. Adding events gives a new log."""

    plan: RecencyPlan
    segments: tuple[_Segment, ...]  # the model's own events, then supplied ones in ever smaller parts
    spans: Floats  # [S,2]: the first and last time of each stretch of events that has no long pause
    most_events: int = 0  # how many supplied events `bounded` lets pass
    held_out: Events | None = None  # those after the training rows, which only a warm start uses
    # Once supplied events overlap the model's own: those of its last moment that are yet to come again.
    unrepeated: Events | None = None

    @classmethod
    def of(cls, plan: RecencyPlan, events: Events, held_out: Events | None = None) -> EventLog:
        spans = _spans(np.empty((0, 2)), events, plan.longest_pause)
        return cls(plan, (_Segment(events),), spans, held_out=held_out)

    @property
    def own_events(self) -> Events:
        return self.segments[0].events

    def with_events(self, events: Events) -> EventLog:
        """Those of the period that the model's own cover are left out. Its last moment may have more."""
        times, last = events.times, self.plan.last_time
        is_covered, is_last = (times >= self.plan.kept_from) & (times < last), times == last
        new, expected = events[~is_covered & ~is_last], self.unrepeated
        if is_covered.any() or is_last.any():
            given, own = (
                self._first_deliveries(events[is_last]),
                self.own_events[self.own_events.times == last],
            )
            if expected is None and (is_covered.any() or own.are_repeated_by(given)):
                expected = own
            parts = [given]
            if expected is not None:  # without their counts, the given events still keep their ids
                parts = [replace(given, counts=0 * given.counts), replace(given.without(expected), ids=None)]
                expected = expected.without(given)
            new = Events.joined([new, *parts])
        return replace(self.with_new_events(new), unrepeated=expected)

    def with_new_events(self, events: Events) -> EventLog:
        """Events without a time are left out."""
        events = self._first_deliveries(events[np.isfinite(events.times)])
        if not len(events):
            return self
        segments, spans = list(self.segments), _spans(self.spans, events, self.plan.longest_pause)
        # Merging only parts of like size keeps them few, and a small addition cheap.
        while len(segments) > 1 and len(segments[-1].events) < _SEGMENT_RATIO * len(events):
            events = Events.joined([segments.pop().events, events])
        return replace(self, segments=(*segments, _Segment(events)), spans=spans)

    def _first_deliveries(self, events: Events) -> Events:
        if not (ids := events.all_ids).any():
            return events
        is_first = np.zeros(len(ids), bool)
        is_first[np.unique(ids, return_index=True)[1]] = True
        for segment in self.segments[1:]:
            is_first &= ~segment.holds(ids)
        return events[is_first | (ids == NO_ID)]

    def bounded(self) -> EventLog:
        """Without the supplied events that only rows of the past would count, once they have piled up."""
        supplied = [segment.events for segment in self.segments[1:]]
        if sum(map(len, supplied)) <= max(self.most_events, 2 * KEPT_EVENTS):
            return self
        events = Events.joined(supplied)
        present = np.partition(events.times, -KEPT_EVENTS)[-KEPT_EVENTS]  # which no stray date can move
        start = present - self.plan.delay - self.plan.windows[0]
        events = events.since(start, KEPT_VALUES)
        spans = np.maximum(self.spans[self.spans[:, 1] >= start], start)
        return replace(
            self, segments=(self.segments[0], _Segment(events)), spans=spans, most_events=2 * len(events)
        )

    def useless_warnings(self, events: Events) -> list[str]:
        """For events that are about to be added, if they can reach no row."""
        if not np.isfinite(events.times).any():
            return [f"No event has a time in '{self.plan.time}', so they have no effect on the scores."]
        if len(events) < _FEWEST_TO_JUDGE:
            return []
        # Values such as articles may all be new after a pause, but not in every column.
        follows = np.nanmin(events.times) <= self.spans[-1, 1] + self.plan.longest_pause
        unknown = [
            place
            for place, keys in enumerate(events.keys)
            if not any(one.index.has_any(place, keys) for one in self.segments)
        ]
        return [
            f"The events have none of the model's values of '{self.plan.columns[place]}'. If they are "
            "written otherwise than in the rows to score, those rows get nothing from them."
            for place in unknown
            if (follows or len(unknown) == len(events.keys)) and self._recurs(place)
        ]

    def _recurs(self, column: int) -> bool:
        """Whether most of the latest events had a value that was seen before, which a request's id is not."""
        own = self.own_events
        codes, latest = own.keys[column].codes, np.argsort(own.times)[-_LATEST:]
        firsts = np.full(codes.max() + 1, np.inf)
        np.minimum.at(firsts, codes, own.times)
        return bool(np.mean(firsts[codes[latest]] < own.times[latest]) > 0.25)

    def lacks_events(self, times: Floats) -> Mask:
        """Which rows have a longest window that the known events do not cover."""
        plan, cutoffs = self.plan, times - self.plan.delay
        starts = np.maximum(cutoffs - plan.windows[0], plan.first_time)
        span = np.searchsorted(self.spans[:, 0], starts + plan.longest_pause, side="right") - 1
        return np.isfinite(times) & ((span < 0) | (cutoffs > self.spans[span, 1] + plan.longest_pause))

    def lacking_warning(self, rows: int) -> str:
        return (
            f"Events are missing before {rows:,} of the rows, so their values look idle and their scores are "
            "worse than the test score suggests. The model keeps only its last training rows' events. Give "
            "the log up to these rows with --events, or in Python with `events` or `add_events`."
        )

    def features(self, keys: Sequence[Cells], times: Floats) -> NDArray[np.float32]:
        """[N, C·(2+3W)], standardised."""
        features = np.empty((len(times), len(self.plan.means)), np.float32)
        for start in range(0, len(times), _ROWS_PER_STEP):
            part = slice(start, start + _ROWS_PER_STEP)
            own = keys if len(times) <= _ROWS_PER_STEP else [one[part].compacted() for one in keys]
            standard = (self.raw_features(own, times[part]) - self.plan.means) / self.plan.spreads
            features[part] = standard.clip(-_LARGEST, _LARGEST)
        return features

    def raw_features(self, keys: Sequence[Cells], times: Floats) -> Floats:
        """For each column its value's age and idle time, then each window's impressions, clicks and rate."""
        plan, longest = self.plan, self.plan.windows[0]
        cutoffs = known_times(times) - plan.delay  # no time, so no events
        edges = cutoffs - np.array([0, *plan.windows])[:, None]
        firsts, lasts, counts = zip(*(one.index.look_up(keys, edges) for one in self.segments), strict=True)
        impressions, clicks = np.moveaxis(sum(counts[1:], counts[0]), -1, 0)  # [W,C,N]
        features = np.empty((2 + 3 * len(plan.windows), len(keys), len(times)))
        unit = plan.windows[-1] / 10
        features[0] = np.log1p((cutoffs - np.min(firsts, 0)).clip(0, OLDEST_AGE * longest) / unit)
        features[1] = np.log1p((cutoffs - np.max(lasts, 0)).clip(0, longest) / unit)
        features[2::3], features[3::3] = np.log1p(impressions), np.log1p(clicks)
        features[4::3] = features[3::3] - np.log1p(impressions * plan.click_rate)
        return features.T.reshape(len(times), -1)


def _spans(known: Floats, events: Events, longest_pause: float) -> Floats:
    moments = np.unique(events.times[events.counts[:, 0] > 0])
    spans = np.vstack([known, np.column_stack([moments, moments])])
    starts, ends = spans[np.argsort(spans[:, 0], kind="stable")].T
    ends = np.maximum.accumulate(ends)
    breaks = starts[1:] - ends[:-1] > longest_pause
    return np.column_stack([starts[np.r_[True, breaks]], ends[np.r_[breaks, True]]])
